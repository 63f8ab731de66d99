"""From the paths that the user gave to their dependency files and source, and what is installed with what."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlpin.errors import InputError, Location, unknown
from mlpin.inputs.discover import home_of, is_environment, is_source, is_unread, kind_by_name, walk
from mlpin.inputs.formats import read_file
from mlpin.inputs.model import Dependencies, Selection, Skipped
from mlpin.inputs.pairing import constrained, constraints_path, is_lock, lock_paths, together
from mlpin.matrix.rule import canonical

_BEST_INPUT = ("requirements.in", "pyproject.toml", "requirements.txt", "setup.cfg", "setup.py", "environment.yml")


@dataclass(frozen=True, kw_only=True, slots=True)
class Project:
    files: tuple[Dependencies, ...]
    """One for each dependency file that is not merely included by another."""
    sources: tuple[Path, ...]
    """Scripts and notebooks."""
    skipped: tuple[Skipped, ...]
    """Whole files and folders. What was skipped inside a file is in its own `skipped`."""
    given: tuple[Path, ...]
    included: tuple[Dependencies, ...]
    """The files that were found but left out of `files`, since another includes them."""
    selection: Selection


def read_project(paths: Sequence[Path], *, extras: Iterable[str] = (), groups: Iterable[str] = ()) -> Project:
    selection = Selection(frozenset(map(canonical, extras)), frozenset(map(canonical, groups)))
    offered: dict[str, set[str]] = {"extra": set(), "group": set()}
    files, sources = [], []
    skipped: list[Skipped] = []
    for path, origin in _candidates(paths, skipped):
        if is_source(path):
            sources.append(path)
        elif is_unread(path):
            skipped.append(Skipped(path.name, "mlpin does not read this format", Location(str(path))))
        else:
            try:
                file = read_file(path, selection, offered)
            except InputError as error:
                if origin in (path, path.parent):
                    raise
                # Deeper down, it may be a template or a test's sample, and must not hide the project's own report.
                skipped.append(Skipped(path.name, f"not read: {error}", Location(str(path))))
                continue
            if file.requirements or file.constraints or file.skipped:
                files.append(file)
            elif origin == path:
                files.append(
                    replace(file, skipped=(Skipped(path.name, "declares no dependencies", Location(str(path))),))
                )
    for kind, chosen in (("extra", selection.extras), ("group", selection.groups)):
        if strangers := chosen - offered[kind]:
            raise unknown(kind, min(strangers), offered[kind])
    covered: set[str] = set()
    for file in sorted(files, key=lambda file: -len(file.includes)):
        if os.path.realpath(file.path) not in covered:
            covered.update(map(os.path.realpath, file.includes))
    return Project(
        files=tuple(file for file in files if os.path.realpath(file.path) not in covered),
        sources=tuple(sources),
        skipped=tuple(skipped),
        given=tuple(paths),
        included=tuple(file for file in files if os.path.realpath(file.path) in covered),
        selection=selection,
    )


def units(project: Project) -> list[tuple[Dependencies, ...]]:
    """The sets of files that are installed together, for `check` to judge one by one.

    A lock beside a loose file takes its place, and is read now if the user named only the loose file.
    """
    by_path = {os.path.realpath(file.path): file for file in (*project.included, *project.files)}
    beside = {file.path: path for file in project.files if (path := constraints_path(file))}
    files = [
        constrained(file, read_file(beside[file.path], project.selection)) if file.path in beside else file
        for file in project.files
        if Path(file.path) not in beside.values()
    ]
    locks = {}
    for file in files:
        paths = {os.path.realpath(path): path for path in lock_paths(file)}
        by_path |= {real: read_file(path, project.selection) for real, path in paths.items() if real not in by_path}
        locks[file.path] = [by_path[real] for real in paths if is_lock(by_path[real])]
    return together(files, locks)


def lock_inputs(project: Project) -> tuple[Dependencies, ...]:
    """What `lock` starts from: each file named and, of each folder, the one file that best states its needs."""
    named = set(project.given)
    chosen = [file for file in project.files if Path(file.path) in named]
    for folder in filter(Path.is_dir, project.given):
        usable = [
            file for file in (*project.included, *project.files) if file.requirements and file.generator != "mlpin"
        ]
        own = [file for file in usable if Path(file.path).parent == folder]
        if not own and project.sources and not any(home_of(Path(file.path)) == folder for file in usable):
            continue  # the code says what it needs
        if not own:
            others = f"; name one of {', '.join(file.path for file in usable[:5])}" if usable else ""
            raise InputError(f"has no dependency file at its top{others}", Location(str(folder)))
        chosen.append(min(own, key=_rank))
    return tuple(chosen)


def _rank(file: Dependencies) -> tuple[bool, int, bool]:
    name = Path(file.path).name
    return (
        is_lock(file),
        _BEST_INPUT.index(name) if name in _BEST_INPUT else len(_BEST_INPUT),
        file.kind == "dockerfile",
    )


def _candidates(paths: Sequence[Path], skipped: list[Skipped]) -> list[tuple[Path, Path]]:
    """Each file once, with the path that led to it."""
    found: dict[str, tuple[Path, Path]] = {}
    vendored: list[Path] = []
    for given in paths:
        if re.match(r"[\w+]{2,}:/", given.as_posix()):
            raise InputError("mlpin reads files and folders, not addresses; download it first")
        if is_environment(given) and not any(map(kind_by_name, given.iterdir())):
            raise InputError(f"is an environment, which --python {given} names", Location(str(given)))
        if not given.exists():
            raise InputError("no such file or folder", Location(str(given)))
        if not given.is_dir():
            found[os.path.realpath(given)] = given, given
            continue
        for path in walk(given, vendored):
            if (is_source(path) or kind_by_name(path) or is_unread(path)) and path.is_file():
                found.setdefault(os.path.realpath(path), (path, given))
    skipped += [Skipped(f"{path.name}/", "holds other projects' code", Location(str(path))) for path in vendored]
    return list(found.values())
