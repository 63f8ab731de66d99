"""Packages that publish no wheel: what they require, what their builds need, and what to say of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from mlpin.locking.result import note
from mlpin.matrix.axis import as_release, bits
from mlpin.matrix.conditions import installs_on
from mlpin.matrix.finding import Finding
from mlpin.matrix.wording import listed
from mlpin.solver.addresses import is_unpinned_repository
from mlpin.solver.closure import Entry, is_source_only
from mlpin.solver.order import as_of
from mlpin.solver.plan import Plan

_AFTER_TORCH = "It is installed in a second step, since its build imports torch. Any CUDA code in it needs nvcc."


def descriptions(plan: Plan) -> dict[tuple[str, str], list[str]]:
    """The metadata of each covered release that would otherwise be built to ask for it."""
    knowledge, found = plan.matrix.knowledge, {}
    addressed = {demand.wanted.name for demand in plan.request.demands if demand.wanted.url}
    for name in [name for name, line in knowledge.packages.items() if "compiles" in line and name not in addressed]:
        axis, requires = plan.matrix.axis(name), knowledge.catalog(name).requires
        for bit in bits(axis.listed):
            release = axis.release(bit)
            if release.state == "unread" or (release.wheels and installs_on(release, plan.request.target)):
                continue
            lines = [f"Requires-Python: {release.python}"] if release.python else []
            for need in (need for need in requires if axis.mask(need.releases) & bit):
                extras = f"[{','.join(need.extras)}]" if need.extras else ""
                conditions = [f"({need.marker})"] * bool(need.marker) + [f"extra == '{need.extra}'"] * bool(need.extra)
                marker = f" ; {' and '.join(conditions)}" if conditions else ""
                lines.append(f"Requires-Dist: {need.name}{extras}{need.specifier}{marker}")
            found[name, release.version] = lines
    return found


def imports_torch_to_build(plan: Plan, name: str) -> bool:
    return bool(_builds_with(plan, name))


def build_tools(plan: Plan) -> list[str]:
    """What must be installed already for the packages that build without isolation."""
    tools = [tool for name in plan.versions for tool in _builds_with(plan, name)]
    torch = plan.versions.get("torch")
    if tools and torch and as_release(torch) < as_release("2.2"):
        tools.append("setuptools<70")  # torch.utils.cpp_extension imports pkg_resources.packaging
    return tools


def _builds_with(plan: Plan, name: str) -> list[str]:
    """Nothing, where the user named a wheel, or supplies the package."""
    own = [demand for demand in plan.request.demands if demand.wanted.name == name]
    if any(demand.supplied or ".whl" in demand.wanted.url for demand in own):
        return []
    return list(plan.matrix.knowledge.packages.get(name, {}).get("builds-with", ()))


def notes(plan: Plan, entries: Mapping[str, Entry], after_torch: Collection[str]) -> Iterator[Finding]:
    """What will compile, and what that needs."""
    known = plan.matrix.knowledge.packages
    sdists = [name for name, entry in entries.items() if is_source_only(entry)]
    for name in sdists:
        if how := known.get(name, {}).get("compiles") or (_AFTER_TORCH if name in after_torch else ""):
            yield note(f"{name}-compiles", f"{name} {entries[name]['version']} is built from source", name, why=how)
    if others := [name for name in sdists if "compiles" not in known.get(name, {}) and name not in after_torch]:
        message = f"{listed(others, most=12)}: no wheel for this target, so pip builds from source"
        why = "Any that holds C code needs a compiler and Python's headers."
        yield note("source-builds", message, *others, why=why)


def unpinned_repositories(plan: Plan) -> Iterator[Finding]:
    """For each, the release that could stand in for it."""
    for wanted in (demand.wanted for demand in plan.request.demands):
        axis = plan.matrix.axis(wanted.name)
        if axis.covered and is_unpinned_repository(wanted.url):
            when = plan.request.era or plan.request.as_of or plan.matrix.knowledge.date
            release = axis.version(next(bit for bit in as_of(axis, when) if not axis.release(bit).state))
            yield note(
                f"{wanted.name}-from-repository",
                f"{wanted.name} comes from the tip of a repository, which mlpin cannot vouch for",
                wanted.name,
                why=f"Its release as of {when} is {release}; --repair takes a release instead.",
                fix=[f"{wanted.name}=={release}"],
            )
