"""From the paths that the user gave to their dependency files and source, and what is installed with what."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from mlpin.errors import InputError, Location, unknown
from mlpin.inputs.discover import is_source, is_unread, kind_by_name, kind_of, walk
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.model import Dependencies, Selection, Skipped
from mlpin.inputs.text import read_text
from mlpin.matrix.rule import canonical

_READERS = {
    "requirements": "requirements.read_requirements",
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Project:
    files: tuple[Dependencies, ...]
    """One for each dependency file that is not merely included by another."""
    sources: tuple[Path, ...]
    """Scripts and notebooks."""
    skipped: tuple[Skipped, ...]
    """Whole files and folders. What was skipped inside a file is in its own `skipped`."""
    selection: Selection


def read_project(paths: Sequence[Path], *, extras: Iterable[str] = (), groups: Iterable[str] = ()) -> Project:
    selection = Selection(frozenset(map(canonical, extras)), frozenset(map(canonical, groups)))
    files, sources = [], []
    for path in paths:
        for found in walk(path, []) if path.is_dir() else [path]:
            if is_source(found):
                sources.append(found)
            elif found is path or kind_by_name(found) == "requirements":
                draft = Draft(selection=selection, reading=[found.resolve()])
                from mlpin.inputs.formats.requirements import read_requirements

                read_requirements(draft, found, read_text(found))
                files.append(draft.finish(found, "requirements"))
    return Project(files=tuple(files), sources=tuple(sources), skipped=(), selection=selection)


def units(project: Project) -> list[tuple[Dependencies, ...]]:
    return [(file,) for file in project.files]
