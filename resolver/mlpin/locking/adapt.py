"""Fits a project's own pins to the target: another platform's builds, its Python, its date, and repairs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from mlpin.inputs.model import Wanted
from mlpin.locking.inputs import Inputs
from mlpin.machine.model import Target, is_flavor
from mlpin.matrix.axis import as_release, bits
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix, comes_with_torch
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.order import day, day_of

OLD = 365
"""Days after which a project is held to its own date."""
SETTLING = 60
"""Days from the newest release that a project asks for to the date that this suggests."""


def portable(demands: Sequence[Demand]) -> tuple[list[Demand], list[str]]:
    """Without what a freeze says only about its author's machine. Also returns the builds that it named."""
    has_torch = any(demand.wanted.name == "torch" for demand in demands)
    kept, builds = [], []
    for demand in demands:
        wanted = demand.wanted
        release, _, local = (wanted.pin or "").partition("+")
        if wanted.where and has_torch and wanted.pin and comes_with_torch(wanted.name):
            continue
        if wanted.where and is_flavor(local) and (not wanted.url or "download.pytorch.org" in wanted.url):
            builds.append(local)
            demand = replace(demand, wanted=replace(wanted, specifier=f"=={release}", url=""))
        kept.append(demand)
        builds += re.findall(r"^(cu\d{3})\.?torch", local)
    return kept, builds


def targets(target: Target, builds: Sequence[str]) -> Iterator[Target]:
    """The target with the project's own torch build, if that may serve, and then with whichever runs."""
    build = next(iter(builds), None)
    no_gpu = all(machine.gpus == () for machine in target.machines)
    if build and not target.torch_backend and not target.platform.startswith("macos") and no_gpu == (build == "cpu"):
        yield replace(target, torch_backend=build)
    yield target


def is_stray(wanted: Wanted) -> bool:
    """Whether a line points into a build folder on another machine, as conda leaves them in a freeze."""
    if not wanted.url.startswith("file:"):
        return False
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    return not Path(url2pathname(urlsplit(wanted.url).path)).exists()


def is_unpinned_repository(url: str) -> bool:
    return url.startswith("git+") and "@" not in url.partition("://")[2].partition("/")[2].partition("#")[0]


def unreachable_pins(matrix: Matrix, demands: Sequence[Demand]) -> dict[Demand, Finding]:
    """The lines that no index can serve."""
    found = {}
    for demand in (demand for demand in demands if not demand.supplied):
        wanted, axis = demand.wanted, matrix.axis(demand.wanted.name)
        if is_stray(wanted):
            problem = f"{wanted.name} points at a folder on another machine"
        elif axis.covered and wanted.pin and not wanted.url and ".dev" in wanted.pin:
            problem = f"{wanted.name} {wanted.pin} was built from source and never published"
        else:
            continue
        fix = (f"{wanted.name}=={_published(matrix, wanted)}",) if wanted.pin else (wanted.name,)
        found[demand] = Finding(
            id=f"{wanted.name}-unpublished",
            severity="error",
            packages=(wanted.name,),
            message=problem,
            evidence="declared",
            fix=fix,
            where=wanted.where,
        )
    return found


def _published(matrix: Matrix, wanted: Wanted) -> str:
    axis, release = matrix.axis(wanted.name), as_release(wanted.pin or "")
    real = [entry.version for entry in axis.releases if not entry.state] or [str(release)]
    return next((version for version in real if as_release(version) >= release), real[-1])


def era(inputs: Inputs, target: Target, knowledge: Knowledge) -> str:
    """The date of an old project, by its last commit or else its pins. Empty for a current one."""
    if not inputs.paths:
        return ""
    found = _last_commit(inputs) or _by_pins(asked.of_files(inputs.files, target), target, knowledge)
    return found if found and day(knowledge.date) - day(found) > OLD else ""


def _last_commit(inputs: Inputs) -> str:
    """Of the code or the dependency files. A file with uncommitted changes is being worked on, so it has no date."""
    import subprocess

    folder = inputs.paths[0] if inputs.paths[0].is_dir() else inputs.paths[0].parent
    files = [str(Path(file.path).resolve()) for file in inputs.files]
    if not any((parent / ".git").exists() for parent in (folder.resolve(), *folder.resolve().parents)):
        return ""

    def git(*words: str) -> str:
        safe = ("-c", "core.fsmonitor=false", "-c", "log.showSignature=false", "--no-optional-locks")
        try:
            return subprocess.run(
                ["git", *safe, *words], cwd=folder, capture_output=True, text=True, check=False
            ).stdout.strip()
        except FileNotFoundError:
            return ""

    if files and not git("ls-files", "--", *files):
        return ""
    return git("log", "-1", "--format=%cs", "--", "*.py", "*.ipynb", *files)


def _by_pins(demands: Sequence[Demand], target: Target, knowledge: Knowledge) -> str:
    """A project is as new as its newest floor, but only a cap says that it is no newer."""
    matrix = Matrix(knowledge, target, Context(seen=asked.pins(demands)))
    floors, capped = [], False
    for wanted in (demand.wanted for demand in demands if demand.wanted.specifier):
        axis = matrix.axis(wanted.name)
        if axis.covered and (mask := axis.mask(wanted.specifier) & axis.listed):
            floors.append(day_of(axis, next(bits(mask))))
            capped |= mask.bit_length() < len(axis.versions) and not matrix.is_indirect(wanted.name)
    outsiders = any(not matrix.axis(demand.wanted.name).covered for demand in demands)
    return date.fromordinal(max(floors) + SETTLING).isoformat() if capped and outsiders else ""
