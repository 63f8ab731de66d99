"""A reader for each format of dependency file. Each has the form `read(draft, path, text)`."""

from __future__ import annotations

import os
import re
from importlib import import_module
from pathlib import Path

from mlpin.inputs.discover import kind_of
from mlpin.inputs.formats.draft import Draft, Reader
from mlpin.inputs.model import Dependencies, Selection
from mlpin.inputs.text import read_text

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in a listing that was saved from a terminal
# By name, so that `check` imports only the readers that it needs.
_READERS = {
    "requirements": ("requirements", "read_requirements"),
    "pyproject": ("pyproject", "read_pyproject"),
    "setup.cfg": ("setuptools", "read_setup_cfg"),
    "setup.py": ("setuptools", "read_setup_py"),
    "pylock": ("locks", "read_pylock"),
    "uv.lock": ("locks", "read_uv_lock"),
    "poetry.lock": ("locks", "read_poetry_lock"),
    "conda-environment": ("conda", "read_environment_yml"),
    "conda-list": ("conda", "read_conda_list"),
    "pip-list": ("pip_list", "read_pip_list"),
    "dockerfile": ("dockerfile", "read_dockerfile"),
}


def read_file(path: Path, selection: Selection, offered: dict[str, set[str]] | None = None) -> Dependencies:
    """The names of the file's extras and groups are added to `offered`."""
    text = _COLOUR.sub("", read_text(path))
    kind = kind_of(path, text)
    module, function = _READERS[kind]
    reader: Reader = getattr(import_module(f"{__name__}.{module}"), function)
    draft = Draft(selection=selection, reading=[Path(os.path.realpath(path))])
    draft.offered = offered or draft.offered
    reader(draft, path, text)
    pinned = path.with_name(".python-version")  # what uv and pyenv run in this folder
    if not draft.python.startswith("==") and kind != "dockerfile" and pinned.is_file():
        version = re.search(r"^(?:cpython[-@])?(3\.[0-9]+)", read_text(pinned), re.MULTILINE)
        draft.python = f"=={version[1]}.*" if version else draft.python
    return draft.finish(path, kind)
