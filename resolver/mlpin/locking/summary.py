"""What there is to say about a stack, whether it is only planned or has been completed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mlpin.locking.inputs import Inputs
from mlpin.locking.result import Change, LockResult, note
from mlpin.locking.sources import unpinned_repositories
from mlpin.machine.builds import companion_version, needs
from mlpin.machine.diagnose import hardware_findings
from mlpin.matrix.axis import satisfies
from mlpin.matrix.finding import Finding
from mlpin.matrix.matrix import Matrix, Versions, comes_with_torch
from mlpin.matrix.run import Run
from mlpin.matrix.verdict import findings, in_order
from mlpin.matrix.wording import listed
from mlpin.solver import demands as asked
from mlpin.solver.guide import probes_of
from mlpin.solver.plan import Plan
from mlpin.solver.reasons import held_back


def describe_plan(plan: Plan, inputs: Inputs, repairs: Versions) -> LockResult:
    versions = {name: version for name, version in plan.versions.items() if version and plan.matrix.axis(name).covered}
    versions |= {name: pin for name, pin in asked.pins(plan.request.demands).items() if pin and name in versions}
    versions |= index_versions(plan)
    result = describe(plan, versions, plan.recorded, inputs, repairs, closed=False)
    return replace(result, findings=[*result.findings, *_taken_on_trust(plan)])


def _taken_on_trust(plan: Plan) -> Iterator[Finding]:
    """Only the index can say whether these exist."""
    for wanted in (d.wanted for d in plan.request.demands if d.installs and d.wanted.specifier and not d.wanted.url):
        axis = plan.matrix.axis(wanted.name)
        if axis.covered and not axis.mask(wanted.specifier) & axis.where(release.date for release in axis.releases):
            message = f"no release known on {plan.matrix.knowledge.date} meets {wanted.name}{wanted.specifier}"
            yield note(f"{wanted.name}-unknown", message, wanted.name, why="The plan assumes that the index has one.")


def describe(
    plan: Plan, versions: Versions, run: Run | None, inputs: Inputs, repairs: Versions, *, closed: bool
) -> LockResult:
    """`run` is the recorded run of these very versions, if there is one."""
    request, knowledge = plan.request, plan.matrix.knowledge
    found = [*judged(plan, versions, closed=closed), *_machine_warnings(plan, versions)]
    found += [note(f"task-{task.name}", task.note) for task in request.tasks if task.note]
    found += unpinned_repositories(plan)
    reasons = held_back(plan, versions)
    if inputs.from_code:
        found, reasons = (
            inputs.from_code.told(found, versions),
            inputs.from_code.reasons(plan.matrix, versions, reasons),
        )
    return LockResult(
        status="verified" if run else "predicted",
        target=request.target,
        packages=versions,
        torch_backend=plan.build.backend if plan.build else None,
        evidence=_evidence(plan, run),
        needs=needs(plan.build, request.target.platform, knowledge) if plan.build else "",
        reasons=reasons,
        changes=list(_changes(plan, versions, inputs, repairs, closed)),
        findings=in_order(found),
    )


def index_versions(plan: Plan) -> dict[str, str]:
    """The planned packages that come from the PyTorch index, with their versions there."""
    if plan.build is None:
        return {}
    settled = {demand.wanted.name for demand in plan.request.demands if demand.wanted.url or demand.supplied}
    platform, knowledge = plan.request.target.platform, plan.matrix.knowledge
    free = {name: version for name, version in plan.versions.items() if version and name not in settled}
    there = {name: companion_version(name, version, plan.build, platform, knowledge) for name, version in free.items()}
    return {name: version for name, version in there.items() if version}


def judged(plan: Plan, versions: Versions, *, closed: bool) -> list[Finding]:
    """What the matrix says of a set. What is declared is left to uv, which reads each file's own metadata."""
    supplied = asked.pins(demand for demand in plan.request.demands if demand.supplied)
    versions = {**supplied, **versions}
    context = replace(plan.matrix.context, seen=versions, builds={"torch": plan.build})
    matrix = Matrix(plan.matrix.knowledge, plan.request.target, context)
    struck = [conflict for conflict in matrix.broken(versions, closed=closed) if conflict.rule.evidence != "declared"]
    struck = asked.without_compiling(struck, plan.request.demands)
    return findings(matrix, struck, versions, asked.places(plan.request.demands))


def _wheels(plan: Plan) -> set[str]:
    """The packages for which the user named a wheel, so that nothing is compiled to install them."""
    return {demand.wanted.name for demand in plan.request.demands if ".whl" in demand.wanted.url}


def _machine_warnings(plan: Plan, versions: Versions) -> list[Finding]:
    known = {name: version for name, version in versions.items() if version}
    found = hardware_findings(known, plan.request.target, plan.matrix.knowledge, None)
    found = [f for f in found if "compile itself" not in f.message or _wheels(plan).isdisjoint(f.packages)]
    return [replace(finding, severity="warning") if finding.severity == "error" else finding for finding in found]


def _evidence(plan: Plan, run: Run | None) -> str:
    if run is None:
        guide = plan.guide
        if guide and plan.followed:
            return f"its stack ran on Python {guide.python} on {guide.platform}, but this very set has not run"
        return "no rule forbids this set, but it has not run"
    probes = probes_of(plan.request.tasks)
    device = "the CPU" if run.device == "cpu" else run.device
    skipped = [f"{stage} ({why})" for probe in probes[1:] for stage, why in run.probes[probe].skipped.items()]
    ran = f"this very set passed {listed(probes, most=9)} on {device} on {run.date}" + (run.id and f" (run {run.id})")
    return f"{ran}; not run: {listed(skipped, most=9)}" if skipped else ran


def _changes(
    plan: Plan, versions: Mapping[str, str], inputs: Inputs, repairs: Versions, closed: bool
) -> Iterator[Change]:
    """The user's own requirements that the result does not meet."""
    stated = [d.wanted for d in inputs.demands(plan.request.target) if not d.supplied]
    installed = {demand.wanted.name for demand in inputs.demands(plan.request.target) if demand.installs}
    for name, wanted in {w.name: w for w in sorted(stated, key=lambda w: bool(w.specifier or w.url))}.items():
        after = versions.get(name)
        before = wanted.pin or wanted.specifier or ("an address" if wanted.url else "any")
        if after is None and not (closed and name in installed):
            continue
        if name in repairs and after != before:
            yield Change(name, before, after or "", repairs[name])
        elif after is None and (comes_with_torch(name) or name == "pip"):
            why = "it installs the lock" if name == "pip" else "this torch build does not use it"
            yield Change(name, before, "", why)
        elif after and wanted.specifier and not satisfies(after, wanted.specifier):
            yield Change(name, before, after, "the build for this target")
