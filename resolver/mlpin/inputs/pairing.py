"""Which of a project's files are installed together, and which lock speaks for which loose file."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mlpin.errors import Location
from mlpin.inputs.model import Dependencies, Skipped, Wanted

_LOCKS = ("pylock", "uv.lock", "poetry.lock")
_PROJECT_FILES = ("pyproject", "setup.cfg", "setup.py")
_SUPPLEMENT = re.compile(r"requirements[-_.].+\.(txt|in)|.+[-_]requirements\.(txt|in)")


def is_lock(file: Dependencies) -> bool:
    """Whether a tool wrote this file from another."""
    return file.kind in _LOCKS or bool(file.generator) or file.hashed or file.path.endswith(".lock")


def lock_paths(file: Dependencies) -> list[Path]:
    """The files beside a loose file that may be its lock. Whether requirements.txt is one, only reading it tells."""
    if is_lock(file) or file.kind == "dockerfile":
        return []
    path = Path(file.path)
    names = [f"{path.stem}.lock", "requirements.lock", *sorted(lock.name for lock in path.parent.glob("pylock*.toml"))]
    names += ["uv.lock", "poetry.lock", "requirements.txt"] if file.kind in _PROJECT_FILES else []
    names += [f"{path.stem}.txt"] if path.suffix == ".in" else []
    return [lock for name in dict.fromkeys(names) if (lock := path.with_name(name)).is_file()]


def constraints_path(file: Dependencies) -> Path | None:
    """The constraints.txt beside a loose file that does not name it. It is for `-c`, and installs nothing itself."""
    path = Path(file.path).with_name("constraints.txt")
    if file.kind not in ("requirements", *_PROJECT_FILES) or is_lock(file) or "constraints" in Path(file.path).name:
        return None
    return path if path.is_file() and path.resolve() not in (Path(name).resolve() for name in file.includes) else None


def constrained(file: Dependencies, constraints: Dependencies) -> Dependencies:
    note = Skipped("constraints.txt", f"read as constraints on {Path(file.path).name}", Location(constraints.path))
    bounds = (*file.constraints, *constraints.requirements, *constraints.constraints)
    return replace(file, constraints=bounds, skipped=(*file.skipped, note))


def together(
    files: Sequence[Dependencies], locks: Mapping[str, Sequence[Dependencies]]
) -> list[tuple[Dependencies, ...]]:
    """`locks` gives the locks that lie beside each file."""
    judged = {file.path: file for file in files}
    for file in files:
        beside = locks.get(file.path, ())
        current = [lock for lock in beside if not _contradiction(file, lock)]
        complete = [lock for lock in current if not _missing(file, lock)]
        if complete:
            del judged[file.path]
            for lock in complete:
                judged[lock.path] = _in_place_of(file, judged.get(lock.path, lock))
        elif current:  # such as development tools on top of the lock
            judged[file.path] = replace(file, constraints=(*file.constraints, *current[0].requirements))
        elif beside and (wanted := _contradiction(file, beside[0])):
            note = Skipped(
                beside[0].path,
                f"not used for this file: it does not meet {wanted}",
                wanted.where or Location(file.path),
            )
            judged[file.path] = replace(file, skipped=(*file.skipped, note))
    return _with_bases(list(judged.values()))


def _in_place_of(file: Dependencies, lock: Dependencies) -> Dependencies:
    note = Skipped(Path(file.path).name, f"{Path(lock.path).name} is judged in its place", Location(file.path))
    overrides = lock.overrides or file.overrides
    return replace(lock, stands_for=(*lock.stands_for, file), skipped=(*lock.skipped, note), overrides=overrides)


def _with_bases(files: list[Dependencies]) -> list[tuple[Dependencies, ...]]:
    """requirements-dev.txt adds to requirements.txt. requirements-cpu.txt, with the same names, replaces it."""
    by_path = {Path(file.path): file for file in files if not is_lock(file)}
    grouped: list[tuple[Dependencies, ...]] = []
    for file in files:
        path = Path(file.path)
        base = by_path.get(path.with_name(f"requirements{path.suffix}")) if _SUPPLEMENT.fullmatch(path.name) else None
        if base and path in by_path and not _names(base) & _names(file):
            grouped.append((base, file))
        else:
            grouped.append((file,))
    bases = {unit[0].path for unit in grouped if len(unit) > 1}
    return [unit for unit in grouped if len(unit) > 1 or unit[0].path not in bases]


def _names(file: Dependencies) -> set[str]:
    return {wanted.name for wanted in file.requirements}


def _missing(file: Dependencies, lock: Dependencies) -> set[str]:
    return {wanted.name for wanted in file.requirements if not wanted.marker and not wanted.url} - _names(lock)


def _contradiction(file: Dependencies, lock: Dependencies) -> Wanted | None:
    """A requirement that no version in the lock meets, which shows the lock to be stale or another file's."""
    from packaging.specifiers import SpecifierSet

    pins: dict[str, list[str]] = {}
    for locked in lock.requirements:
        pins.setdefault(locked.name, []).extend([locked.pin] if locked.pin else [])
    overridden = {wanted.name for wanted in file.overrides}
    for wanted in file.requirements:
        if wanted.specifier and pins.get(wanted.name) and not wanted.marker and wanted.name not in overridden:
            allowed = SpecifierSet(wanted.specifier)
            if not any(allowed.contains(pin, prereleases=True) for pin in pins[wanted.name]):
                return wanted
    return None
