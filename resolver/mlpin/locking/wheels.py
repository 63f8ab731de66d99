"""Requirements that the index cannot serve on the target, and the nearest releases that it can. Nothing is built."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest

from mlpin.errors import InputError, MlpinError
from mlpin.inputs.model import Wanted
from mlpin.locking.client import Client
from mlpin.locking.result import Fault, fault
from mlpin.machine.markers import ASSUMED_GLIBC, oldest_glibc
from mlpin.machine.model import Target, is_flavor
from mlpin.matrix.axis import as_release, satisfies
from mlpin.matrix.matrix import Matrix
from mlpin.solver.closure import BuildFailure, Entry, Unsatisfiable, is_source_only
from mlpin.solver.demands import Demand


def unserved(matrix: Matrix, demands: Sequence[Demand], client: Client, proven: Collection[str]) -> Iterator[Fault]:
    """Of the bounds that the catalog cannot speak for. On the `proven` Pythons, the author did get them built."""
    lines = {d.wanted.name: d.wanted for d in demands if d.installs and d.negotiable and _is_foreign(matrix, d.wanted)}
    target = matrix.target
    entries, failures = _files({name: wanted.specifier for name, wanted in lines.items()}, target, client)
    for name, error in failures.items():
        wanted = lines[name]
        if error.missing and not wanted.where:
            raise InputError(f"the package index has no package named {name}")
        other = _nearest_wheel(name, anchor(wanted), target, client) or _nearest(name, anchor(wanted), target, client)
        message = f"the package index has no package named {name}" if error.missing else error.gist
        yield fault(wanted, "unavailable", message, other or None)
    for name, entry in entries.items():
        if f"=={target.python}.*" not in proven and (other := _stand_in(entry, target, client)):
            wanted = lines[name]
            if not satisfies(other, wanted.specifier):
                yield fault(wanted, "no-wheel", f"{name} {entry['version']} has no wheel for {_place(target)}", other)


def stand_ins(versions: Mapping[str, str], target: Target, client: Client) -> dict[str, str]:
    """For each of these releases that has wheels, but none for the target, the nearest that has one."""
    entries, failures = _files({name: f"=={version}" for name, version in versions.items()}, target, client)
    found = {name: _nearest_wheel(name, versions[name], target, client) for name in failures}
    found |= {name: _stand_in(entry, target, client) for name, entry in entries.items()}
    return {name: version for name, version in found.items() if version}


def nearest(name: str, version: str, attempt: Callable[[str, str], Mapping[str, Entry]]) -> str:
    """The release nearest to `version` on either side that `attempt(requirement, uv's option)` finds, if any."""
    found = []
    for side, strategy in ((">=", "lowest-direct"), ("<=", "highest")):
        with suppress(Unsatisfiable, BuildFailure):
            found.append(attempt(f"{name}{side}{version}", f"--resolution={strategy}")[name]["version"])
    return min(found, key=lambda other: distance(version, other), default="")


def distance(one: str, other: str) -> tuple[int, int]:
    """How early two versions differ, and by how much there."""
    for at, (a, b) in enumerate(zip_longest(as_release(one).release, as_release(other).release, fillvalue=0)):
        if a != b:
            return -at, abs(a - b)
    return -9, 0


def anchor(wanted: Wanted) -> str:
    """The highest release that a requirement names."""
    named = (clause.lstrip("<>=!~").removesuffix(".*") for clause in wanted.specifier.split(","))
    return str(max(map(as_release, named)))


def _is_foreign(matrix: Matrix, wanted: Wanted) -> bool:
    axis, local = matrix.axis(wanted.name), (wanted.pin or "").partition("+")[2]
    if wanted.url or not wanted.specifier or wanted.specifier.startswith("===") or is_flavor(local):
        return False
    return not axis.covered or bool(wanted.pin and (local or not axis.release(axis.bit(wanted.pin)).date))


def _files(
    specifiers: Mapping[str, str], target: Target, client: Client
) -> tuple[dict[str, Entry], dict[str, Unsatisfiable]]:
    """uv stops at the first requirement that it cannot meet, so each of those is set aside in turn."""
    left = dict(specifiers)
    failures: dict[str, Unsatisfiable] = {}
    while left:
        try:
            return client.files((name + specifier for name, specifier in left.items()), target), failures
        except Unsatisfiable as error:
            if (name := next((name for name in sorted(error.among(left)) if error.asks_for(name)), None)) is None:
                raise
            failures[name] = error
            del left[name]
    return {}, failures


def _stand_in(entry: Entry, target: Target, client: Client) -> str:
    """An sdist alone is how some packages are published. Beside wheels for others, it means a long or failing build."""
    if not is_source_only(entry):
        return ""
    from mlpin.index.releases import Index

    name, version = entry["name"], entry["version"]
    try:
        releases = Index(client.indexes.main).releases(name)
    except MlpinError:  # it is on another index, which only uv knows how to ask
        return ""
    compiled = any(file.supports for release in releases if release.version == version for file in release.files)
    return _nearest_wheel(name, version, target, client) if compiled else ""


def _nearest_wheel(name: str, version: str, target: Target, client: Client) -> str:
    return _nearest(name, version, target, client, f"--only-binary={name}")


def _nearest(name: str, version: str, target: Target, client: Client, *options: str) -> str:
    return nearest(name, version, lambda line, strategy: client.files([line], target, strategy, *options))


def _place(target: Target) -> str:
    glibc = oldest_glibc(target) or ASSUMED_GLIBC
    return f"Python {target.python} on {target.platform}" + (f" with glibc {glibc}" if glibc != ASSUMED_GLIBC else "")
