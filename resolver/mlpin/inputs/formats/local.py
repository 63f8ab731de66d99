"""A requirement that is a folder on this machine, such as `-e .`: its name and needs, from its static metadata."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from mlpin.errors import Location
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.formats.pyproject import read_pyproject
from mlpin.inputs.formats.setuptools import read_setup_cfg, read_setup_py
from mlpin.inputs.model import Selection, Wanted
from mlpin.inputs.requirement import all_of
from mlpin.inputs.text import MAX_DEPTH, read_text, too_deep

_METADATA = {"pyproject.toml": read_pyproject, "setup.cfg": read_setup_cfg, "setup.py": read_setup_py}


def require_local(draft: Draft, wanted: Wanted) -> None:
    """The requirement's address becomes a path from the working directory."""
    where = wanted.where or Location("")
    address = wanted.url.partition("#")[0]
    given = unquote(address.removeprefix("file:").removeprefix("//")) if address.startswith("file:") else address
    # pip starts from the folder in which it is run. For requirements/dev.txt, that is the one above.
    beside = Path(where.path).parent
    places = (os.path.normpath(folder / given.replace("\\", "/")) for folder in (beside, beside / "..", Path()))
    found = next(filter(_is_installable, places), None)
    if found is None:
        draft.requirements.append(wanted)
        return
    folder = Path(found).resolve()
    if len(draft.reading) > MAX_DEPTH:
        raise too_deep(where)
    inner = Draft(
        selection=Selection(frozenset(wanted.extras)),
        as_dependency=True,
        seen={entry for entry in draft.seen if isinstance(entry[1], Selection)},
        local_names=draft.local_names,
    )
    if (folder, inner.selection) not in draft.seen:
        inner.seen.add((folder, inner.selection))
        for name, reader in _METADATA.items():
            if (path := Path(found, name)).is_file():
                inner.reading = [folder] * len(draft.reading) + [folder / name]  # the depth counts; a cycle is legal
                reader(inner, path, read_text(path))
        draft.seen |= {entry for entry in inner.seen if isinstance(entry[1], Selection)}
        draft.local_names[folder] = inner.name
    url = found if Path(found).is_absolute() or found.startswith(".") else f"./{found}"
    if folder in draft.local_names:  # else it is still being read, and has referred to itself
        draft.requirements.append(replace(wanted, name=draft.local_names[folder] or wanted.name, url=url))
    draft.requirements += [replace(need, marker=all_of(wanted.marker, need.marker)) for need in inner.requirements]
    draft.skipped += inner.skipped
    draft.python = draft.python or inner.python


def _is_installable(path: str) -> bool:
    return any(map(os.path.isfile, (path, *(f"{path}/{name}" for name in _METADATA))))
