"""Completes a plan with uv and checks the result against the matrix, planning again with whatever that teaches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from mlpin.errors import MlpinError
from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import parse_requirement
from mlpin.locking.resolver import Resolver
from mlpin.locking.summary import judged
from mlpin.machine.builds import label
from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.finding import Finding
from mlpin.matrix.matrix import Versions
from mlpin.solver.closure import Entry, Unsatisfiable, versions_in
from mlpin.solver.demands import Demand
from mlpin.solver.plan import Plan, Refusal, plan

ROUNDS = 12

Lessons = tuple[Demand, ...]


@dataclass(frozen=True, slots=True)
class Completed:
    plan: Plan
    entries: Mapping[str, Entry]


def complete(first: Plan, resolver: Resolver) -> Completed:
    """Raises Unsatisfiable if no set meets the request, by what the packages declare, and MlpinError if it gives up."""
    request, knowledge = first.request, first.matrix.knowledge
    waiting: list[Lessons] = [()]
    tried: set[Lessons] = set()
    trouble, doubtful = "", None
    while waiting and len(tried) < ROUNDS:
        if (lessons := waiting.pop()) in tried:
            continue
        tried.add(lessons)
        chosen = plan(replace(request, demands=[*request.demands, *lessons]), knowledge) if lessons else first
        if isinstance(chosen, Refusal):
            trouble = "; ".join(finding.message for finding in chosen.findings[:3])
            continue
        try:
            outcome, trouble = _attempt(chosen, resolver)
        except Unsatisfiable as error:
            if not lessons:
                raise
            trouble = str(error)
            continue
        if isinstance(outcome, Completed):
            if doubtful or not (revealed := _revealed(outcome)):
                return outcome
            doubtful, outcome = outcome, [revealed]
        waiting += (tuple(dict.fromkeys((*lessons, *more))) for more in reversed(outcome))
    if doubtful:
        return doubtful
    raise MlpinError(f"gave up after {len(tried)} sets, which does not mean that none works. The last: {trouble}")


def _attempt(chosen: Plan, resolver: Resolver) -> tuple[Completed | list[Lessons], str]:
    """The finished set, or else what to try instead, likeliest first, and why."""
    try:
        entries = _with_files(chosen, resolver)
    except Unsatisfiable as error:
        moved = resolver.client.resolve(resolver.loose_job(chosen), chosen.request.target)
        return list(_follow(chosen, versions_in(moved))), str(error)
    if isinstance(entries, Demand):
        return [(entries,)], entries.reason

    versions = versions_in(entries)
    matrix = chosen.matrix
    unplanned = [name for name in versions if name not in chosen.versions and matrix.axis(name).covered]
    found = judged(chosen, versions, closed=True)
    errors = [finding for finding in found if finding.severity == "error"]
    troubled = {name for finding in errors for name in finding.packages}
    if late := [name for name in unplanned if name in troubled or not matrix.is_indirect(name)]:
        return [tuple(map(_needed, late))], f"other packages bring in {', '.join(late)}"
    if errors:
        return list(_ways_round(chosen, errors[0], versions)), errors[0].message
    return Completed(chosen, entries), ""


def _revealed(done: Completed) -> Lessons:
    """The versions that turned out to be in repositories, where the matrix has doubts about them in this set."""
    versions = versions_in(done.entries)
    unknown = [name for name, version in done.plan.versions.items() if not version and versions.get(name)]
    addressed = {demand.wanted.name for demand in done.plan.request.demands if demand.wanted.url}.intersection(unknown)
    found = judged(done.plan, versions, closed=True) if addressed else []
    doubted = addressed & {name for finding in found for name in finding.packages}
    return tuple(_given(name, versions[name]) for name in sorted(doubted))


def _with_files(chosen: Plan, resolver: Resolver) -> dict[str, Entry] | Demand:
    """Or else a ban on the release that the PyTorch index lacks."""
    if chosen.build is None or chosen.build.backend == "pypi":
        return resolver.exactly(chosen)
    from mlpin.solver.torch_index import NotOnTorchIndex, TorchIndexUnreachable

    try:
        return resolver.exactly(chosen)
    except NotOnTorchIndex as error:
        return _bound(error.package, f"!={chosen.versions.get(error.package, '0')}", str(error))
    except TorchIndexUnreachable as error:
        target = replace(chosen.request.target, torch_backend="pypi")
        other = plan(replace(chosen.request, target=target), chosen.matrix.knowledge)
        offer = "No build on the default index suits this request and target."
        if isinstance(other, Plan) and other.build:
            offer = f"From the default index, {label(other.build)} runs on this target: --torch-backend pypi takes it."
        raise MlpinError(f"{error}\n--torch-index URL names a mirror. {offer}") from None


def _follow(chosen: Plan, moved: Versions) -> Iterator[Lessons]:
    """Packages outside the matrix limit those inside. uv shows how far: first follow it all the way, then in part."""
    bounds = []
    for name, planned in chosen.versions.items():
        if planned and is_version(found := moved.get(name, "")) and as_release(found) != as_release(planned):
            older = as_release(found) < as_release(planned)
            bounds.append(_bound(name, f"<={found}" if older else f">={found}", "another requirement limits it"))
    if bounds:
        yield tuple(bounds)
        yield from ((bound,) for bound in bounds)
        yield from ((_bound(b.wanted.name, f"!={chosen.versions[b.wanted.name]}", b.reason),) for b in bounds)


def _ways_round(chosen: Plan, error: Finding, versions: Versions) -> Iterator[Lessons]:
    """Move a package that the plan did not settle; or take it as given, and plan the rest round it."""
    outsiders = [name for name in error.packages if not chosen.versions.get(name)]
    addressed = {demand.wanted.name for demand in chosen.request.demands if demand.wanted.url}
    for wanted in map(parse_requirement, error.fix):
        if wanted.name in set(outsiders) - addressed and (wanted.specifier or len(error.packages) == 2):
            yield (Demand(wanted, "mlpin", error.message, installs=not wanted.specifier),)
    if given := [name for name in outsiders if versions.get(name)]:
        yield tuple(_given(name, versions[name]) for name in given)


def _bound(name: str, specifier: str, reason: str) -> Demand:
    return Demand(Wanted(name=name, specifier=specifier), "mlpin", reason, installs=False)


def _given(name: str, version: str) -> Demand:
    return Demand(Wanted(name=name, specifier=f"=={version}"), "another requirement")


def _needed(name: str) -> Demand:
    return Demand(Wanted(name=name), "another requirement")
