"""The date of an old project, which settles what its requirements leave open."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from mlpin.locking.inputs import Inputs
from mlpin.machine.model import Target
from mlpin.matrix.axis import bits
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix
from mlpin.solver import demands as asked
from mlpin.solver.order import day, day_of

OLD = 365
"""Days after which a project is held to its own date."""
SETTLING = 60
"""Days from the newest release that a project asks for to the date that this suggests."""


def era(inputs: Inputs, target: Target, knowledge: Knowledge) -> str:
    """By the project's last commit, or else by its bounds. Empty for a current project."""
    if not inputs.paths:
        return ""
    demands = asked.of_files(inputs.files, target)
    matrix = Matrix(knowledge, target, Context(seen=asked.pins(demands)))
    floors, capped = [0], False
    for wanted in (demand.wanted for demand in demands if demand.wanted.specifier):
        axis = matrix.axis(wanted.name)
        if axis.covered and (mask := axis.mask(wanted.specifier) & axis.listed):
            floors.append(day_of(axis, next(bits(mask))))
            capped |= mask.bit_length() < len(axis.versions) and not matrix.is_indirect(wanted.name)
    # A project is as new as its newest floor, but only a commit or a cap says that it is no newer.
    if committed := _last_commit(inputs.paths[0], [Path(file.path) for file in inputs.files]):
        found = max(day(committed), *floors)
    elif capped and any(not matrix.axis(demand.wanted.name).covered for demand in demands):
        found = max(floors) + SETTLING
    else:
        return ""
    return date.fromordinal(found).isoformat() if day(knowledge.date) - found > OLD else ""


def _last_commit(path: Path, files: Sequence[Path]) -> str:
    """Of the code or the dependency files. Empty unless a repository tracks those files."""
    folder = (path if path.is_dir() else path.parent).resolve()
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return ""
    import subprocess

    def git(*words: str | Path) -> str:
        inert = ("-c", "core.fsmonitor=false", "-c", "log.showSignature=false", "--no-optional-locks")
        try:
            done = subprocess.run(["git", *inert, *words], cwd=folder, capture_output=True, check=False)
        except FileNotFoundError:
            return ""
        return done.stdout.decode(errors="replace").strip()

    tracked = [file.resolve() for file in files]
    if tracked and not git("ls-files", "--", *tracked):
        return ""
    return git("log", "-1", "--format=%cs", "--", "*.py", "*.ipynb", *tracked)
