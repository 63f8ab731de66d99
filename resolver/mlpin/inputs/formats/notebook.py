"""What a notebook's `%pip install` and `!pip install` lines leave installed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from mlpin.errors import Location
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.formats.installs import run_install, split_commands
from mlpin.inputs.model import Dependencies, Selection, Wanted


def read_installs(path: Path, shell: Iterable[tuple[str, int, int | None, bool]]) -> Dependencies:
    """`shell` holds the rows of `source.Shell`."""
    draft = Draft(selection=Selection())
    installed: dict[str, list[Wanted]] = {}

    def locate(name: str) -> Path | None:
        return found if len(name) < 250 and (found := path.parent / name).exists() else None

    for text, line, cell, conditional in shell:
        where = Location(str(path), line, cell)
        for command in split_commands(text, "", where):
            if conditional:
                draft.skip(text, "runs only under a condition", where)
            elif any(word == "--no-deps" for word, _ in command.words):
                draft.skip(text, "sets aside what its packages require", where)
            else:
                run_install(draft, command, installed, locate)
    draft.requirements = [wanted for same_name in installed.values() for wanted in same_name]
    return draft.finish(path, "notebook")
