"""Packages that publish no wheel, or that come from an address: how they are locked, and how they are installed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlpin.errors import MlpinError
from mlpin.locking.adapt import is_unpinned_repository
from mlpin.locking.result import note
from mlpin.matrix.conditions import installs_on, marker_holds
from mlpin.matrix.finding import Finding
from mlpin.matrix.wording import listed
from mlpin.solver.closure import Entry
from mlpin.solver.order import as_of
from mlpin.solver.plan import Plan
from mlpin.solver.writers import public


def unbuilt(plan: Plan) -> dict[str, str]:
    """The planned releases that have only an sdist. The catalog knows their requirements, so none is built to ask."""
    addressed = {demand.wanted.name for demand in plan.request.demands if demand.wanted.url or demand.supplied}
    axes = {
        name: plan.matrix.axis(name) for name, version in plan.versions.items() if version and name not in addressed
    }
    releases = {name: axis.release(axis.bit(plan.versions[name])) for name, axis in axes.items() if axis.covered}
    return {
        name: release.version
        for name, release in releases.items()
        if release.date and not (release.wheels and installs_on(release, plan.request.target))
    }


def requirements_of(plan: Plan, name: str) -> Iterator[str]:
    axis, extras = plan.matrix.axis(name), plan.matrix.context.extras.get(name, ())
    for need in plan.matrix.knowledge.catalog(name).requires:
        applies = axis.mask(need.releases) & axis.bit(plan.versions[name]) and (not need.extra or need.extra in extras)
        if applies and marker_holds(need.marker, plan.request.target):
            yield need.name + (f"[{','.join(need.extras)}]" if need.extras else "") + need.specifier


def sdist_entry(name: str, version: str, index_url: str) -> Entry:
    from mlpin.lab.index import DEFAULT_URL, Index

    for release in Index(index_url or DEFAULT_URL).releases(name):
        if release.version == version:
            file = release.representative
            hashes = {"sha256": file.sha256} if file.sha256 else {}
            return {"name": name, "version": version, "sdist": {"url": file.url, "hashes": hashes}}
    raise MlpinError(f"the package index has no {name} {version}")


def later_steps(plan: Plan, entries: Mapping[str, Entry], folder: Path) -> dict[str, tuple[str, ...]]:
    """Arguments for `pip install` for each package that cannot be in the hashed file. Paths are from `folder`."""
    wanted = {demand.wanted.name: demand.wanted for demand in plan.request.demands if demand.wanted.url}
    steps = {}
    for name, entry in entries.items():
        local = (entry.get("directory") or entry.get("archive") or {}).get("path")
        if vcs := entry.get("vcs"):
            address = f"{vcs['type']}+{public(vcs['url']).removeprefix(vcs['type'] + '+')}@{vcs['commit-id']}"
            words = [f"{name} @ {address}" + (f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else "")]
        elif local:
            path = Path(os.path.relpath(local, folder)).as_posix()
            words = ["-e"] * (name in wanted and wanted[name].editable) + [
                path if path.startswith(".") else f"./{path}"
            ]
        elif _imports_torch_to_build(plan, name) and "sdist" in entry and "wheels" not in entry:
            words = [f"{name}=={entry['version']}"]
        else:
            continue
        steps[name] = ("--no-deps", *["--no-build-isolation"] * _imports_torch_to_build(plan, name), *words)
    return steps


def build_tools(plan: Plan) -> Iterator[str]:
    """What must be installed already for the packages that build without isolation."""
    for name in plan.versions:
        if not any(
            demand.wanted.name == name and demand.wanted.url.endswith(".whl") for demand in plan.request.demands
        ):
            yield from plan.matrix.knowledge.packages.get(name, {}).get("builds-with", ())


def notes(plan: Plan, entries: Mapping[str, Entry]) -> Iterator[Finding]:
    """What will compile and what that needs, and the release that could stand in for an unpinned repository."""
    known = plan.matrix.knowledge.packages
    sdists = [name for name, entry in entries.items() if "sdist" in entry and "wheels" not in entry]
    for name in sdists:
        if how := known.get(name, {}).get("compiles"):
            yield note(f"{name}-compiles", f"{name} {entries[name]['version']} is built from source", name, why=how)
    if others := [name for name in sdists if "compiles" not in known.get(name, {})]:
        message = f"{listed(others, most=12)}: no wheel for this target, so pip builds from source"
        yield note(
            "source-builds", message, *others, why="Any that holds C code needs a compiler and Python's headers."
        )
    yield from unpinned_repositories(plan)


def unpinned_repositories(plan: Plan) -> Iterator[Finding]:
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


def _imports_torch_to_build(plan: Plan, name: str) -> bool:
    return "builds-with" in plan.matrix.knowledge.packages.get(name, {})
