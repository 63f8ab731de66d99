"""A lock that is already there: what it holds, how it is installed, and whether it still stands. Offline."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.inputs.model import Dependencies, Selection, Settings
from mlpin.inputs.requirement import parse_requirement
from mlpin.inputs.text import read_text
from mlpin.locking.adapt import portable
from mlpin.locking.inputs import Inputs
from mlpin.locking.result import LockResult
from mlpin.machine.model import Target, is_flavor
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix
from mlpin.matrix.verdict import findings
from mlpin.solver import demands as asked
from mlpin.solver.header import Header, is_pylock, read_header
from mlpin.solver.installer import installer_picks


@dataclass(frozen=True, slots=True)
class Existing:
    path: Path
    header: Header
    file: Dependencies

    @property
    def versions(self) -> dict[str, str]:
        listed = () if self.header.recipe.constraints_only else self.file.requirements
        return {w.name: w.pin for w in (*listed, *map(parse_requirement, self.header.later)) if w.pin}

    @property
    def names(self) -> set[str]:
        return {*self.versions, *(row.partition(" ")[0] for row in self.header.commits)}

    def commits(self, upgraded: Collection[str]) -> dict[str, str]:
        """By the address of each repository."""
        rows = (row.split(" ") for row in self.header.commits)
        return {row[1]: row[2] for row in rows if len(row) == 3 and row[0] not in upgraded}

    def standing(self, inputs: Inputs, target: Target, settings: Settings, knowledge: Knowledge) -> LockResult:
        """Stale if its inputs have changed or the matrix now forbids it. Newer releases alone change nothing."""

        found = self._judged(inputs, target, settings, knowledge)
        if inputs.digest(target, settings, self.header.linked_on) != self.header.digest:
            found.insert(0, self._stale("the lock no longer matches its inputs or its target"))
        if self.header.contents not in ("", contents_of(read_text(self.path))):
            found.insert(0, self._stale("the lock was edited or cut short after mlpin wrote it"))
        if self.header.build_constraints and not (beside := build_constraints_path(self.path)).is_file():
            found.insert(0, self._stale(f"{beside} is missing, which holds its build constraints"))
        local = self.versions.get("torch", "").partition("+")[2]
        result = LockResult(
            status="verified" if self.header.status == "verified" else "predicted",
            target=target,
            packages=self.versions,
            torch_backend=(local if is_flavor(local) else "pypi") if "torch" in self.versions else None,
            findings=found,
            path=self.path,
            install=install_commands(self.path, self.header),
        )
        return replace(result, status="stale", install=()) if any(f.severity == "error" for f in found) else result

    def _judged(self, inputs: Inputs, target: Target, settings: Settings, knowledge: Knowledge) -> list[Finding]:
        from mlpin.checking.judge import judge
        from mlpin.checking.subject import for_tasks, of_files

        if not self.header.recipe.constraints_only:
            subject = for_tasks(of_files([self.file], target, knowledge, self.header), inputs.tasks)
            if inputs.from_code:
                near = inputs.from_code.near
                subject = replace(subject, code=near, context=near.added_to(subject.context, near.certain))
            return list(judge(subject, knowledge, settings.ignore).findings)
        demands = portable(inputs.demands(target)).demands
        demands += [replace(demand, installs=False) for demand in asked.of_files([self.file], target)]
        uses = [use for task in inputs.tasks for use in task.uses]
        matrix = Matrix(knowledge, target, Context(seen=asked.pins(demands), uses=uses))
        picks = installer_picks(matrix, demands) or {}
        struck = [conflict for conflict in matrix.broken(picks, closed=False) if conflict.rule.evidence != "declared"]
        return [finding for finding in findings(matrix, struck, picks) if finding.id not in settings.ignore]

    def _stale(self, message: str) -> Finding:
        return Finding(
            id="lock-stale",
            severity="error",
            packages=(),
            message=message,
            evidence="declared",
            remedy="Run `mlpin lock`, which moves only what it must.",
            where=Location(str(self.path)),
        )


def open_lock(path: Path, *, must_be_ours: bool) -> Existing | None:
    """None if there is nothing to keep. mlpin never overwrites what it did not write."""
    if str(path) in ("-", "/dev/stdout") or (path.exists() and not path.is_file()):
        raise InputError("-o takes the name of an ordinary file, which mlpin reads again later", Location(str(path)))
    if path.suffix == ".toml":
        from packaging.pylock import is_valid_pylock_path

        if not is_valid_pylock_path(path):
            raise InputError("installers take only the names pylock.toml and pylock.NAME.toml, with no dot in NAME")
    if not path.exists() or not path.stat().st_size:
        return None
    if header := read_header(path):
        from mlpin.inputs.formats import read_file

        try:
            return Existing(path, header, read_file(path, Selection()))
        except InputError as error:
            raise InputError(f"{error}\nRestore the lock, or delete it and run the command in its header.") from None
    if must_be_ours:
        raise InputError(
            "mlpin did not write this file, and leaves it alone; move it, or name another with -o", Location(str(path))
        )
    return None


def contents_of(text: str) -> str:
    """Blind to comments, order and spacing, so that a formatter may tidy a lock."""
    lines = re.sub(r"(?m)(^|\s)#.*|^\s*record\s*=.*", "", text)
    return hashlib.sha256(" ".join(sorted(re.findall(r"[\w.+!]+", lines))).encode()).hexdigest()[:16]


def build_constraints_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.build")


def install_commands(path: Path, header: Header) -> list[list[str]]:
    if header.recipe.constraints_only:
        return []
    pip = ["pip", "install"]
    building = ["--build-constraint", str(build_constraints_path(path))] if header.build_constraints else []
    unhashed = is_pylock(path) and len(header.later) > len(header.steps)
    # The lock is complete. Resolving again, pip would undo overrides and, before 23.3, stumble over extras.
    commands = [[*pip, *building, "--no-deps", *["--no-require-hashes"] * unhashed, "-r", str(path)]]
    for step in header.steps:
        isolated = "--no-build-isolation" not in step
        commands.append([*pip, *building * isolated, *(_from_here(word, path) for word in step)])
    # A new virtual environment has the pip that came with its Python, which knows neither of these.
    floor = "26.3" if unhashed else "26.1" if is_pylock(path) else "25.3" if building else ""
    return [["python", "-m", *pip, f"pip>={floor}"], *commands] if floor else commands


def _from_here(word: str, path: Path) -> str:
    """A step's paths are stored relative to the lock."""
    if not word.startswith("."):
        return word
    moved = os.path.relpath(path.parent / word)
    return moved if moved == "." or Path(moved).parts[0] == ".." else os.path.join(".", moved)  # noqa: PTH118
