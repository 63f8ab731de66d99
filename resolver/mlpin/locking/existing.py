"""A lock that is already there: what it holds, how it is installed, and whether it still stands. Offline."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mlpin.checking.judge import judge
from mlpin.checking.subject import for_tasks, of_files
from mlpin.errors import InputError, Location
from mlpin.inputs.model import Dependencies, Selection, Settings
from mlpin.locking.inputs import Inputs
from mlpin.locking.result import LockResult
from mlpin.machine.model import Target, is_flavor
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.solver.header import Header, is_pylock, read_header


@dataclass(frozen=True, slots=True)
class Existing:
    path: Path
    header: Header
    file: Dependencies

    @property
    def versions(self) -> dict[str, str]:
        return {wanted.name: wanted.pin for wanted in self.file.requirements if wanted.pin}

    def standing(self, inputs: Inputs, target: Target, settings: Settings, knowledge: Knowledge) -> LockResult:
        """Stale if its inputs have changed or the matrix now forbids it. Newer releases alone change nothing."""
        subject = for_tasks(of_files([self.file], target, knowledge, self.header), inputs.tasks)
        if inputs.from_code:
            near = inputs.from_code.near
            subject = replace(subject, code=near, context=near.added_to(subject.context, near.certain))
        found = (
            list(judge(subject, knowledge, settings.ignore).findings) if not self.header.recipe.constraints_only else []
        )
        if inputs.digest(target, settings, self.header.linked_on) != self.header.digest:
            message = "the lock no longer matches its inputs or its target"
            where = Location(str(self.path))
            remedy = "Run `mlpin lock`, which moves only what it must."
            found.insert(
                0,
                Finding(
                    id="lock-stale",
                    severity="error",
                    packages=(),
                    message=message,
                    evidence="declared",
                    remedy=remedy,
                    where=where,
                ),
            )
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


def open_lock(path: Path, *, must_be_ours: bool) -> Existing | None:
    """None if there is nothing to keep. mlpin never overwrites what it did not write."""
    if is_pylock(path):
        from packaging.pylock import is_valid_pylock_path

        if not is_valid_pylock_path(path):
            raise InputError("installers take only the names pylock.toml and pylock.NAME.toml, with no dot in NAME")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    if header := read_header(path):
        from mlpin.inputs.formats import read_file

        return Existing(path, header, read_file(path, Selection()))
    if must_be_ours:
        raise InputError(
            "mlpin did not write this file, and leaves it alone; move it, or name another with -o", Location(str(path))
        )
    return None


def build_constraints_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.build")


def install_commands(path: Path, header: Header) -> list[list[str]]:
    if header.recipe.constraints_only:
        return []
    pip = ["pip", "install"]
    if header.build_constraints:
        pip += ["--build-constraint", str(build_constraints_path(path))]
    partial = is_pylock(path) or header.recipe.keep or header.overrides
    steps = [[_from_here(word, path) for word in step] for step in header.steps]
    return [[*pip, *["--no-deps"] * bool(partial), "-r", str(path)], *([*pip, *step] for step in steps)]


def _from_here(word: str, path: Path) -> str:
    """A step's paths are stored relative to the lock."""
    if not word.startswith("."):
        return word
    moved = os.path.relpath(path.parent / word)
    return moved if moved.startswith(".") else os.path.join(".", moved)  # noqa: PTH118
