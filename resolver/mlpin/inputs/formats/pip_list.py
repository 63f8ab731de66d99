"""The table that `pip list` prints, as people paste it: with the prompt above and pip's notices below."""

from __future__ import annotations

import re
from pathlib import Path

from mlpin.errors import Location
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import NAME, valid_specifier
from mlpin.matrix.rule import canonical

_ROW = re.compile(rf"({NAME})\s+([0-9]\S*)(?:\s.*)?")


def read_pip_list(draft: Draft, path: Path, text: str) -> None:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        where = Location(str(path), number)
        if (row := _ROW.fullmatch(line)) and (specifier := valid_specifier(f"=={row[2]}")):
            draft.requirements.append(Wanted(name=canonical(row[1]), specifier=specifier, where=where))
        elif line.split()[:2] == ["Package", "Version"]:
            draft.listing = "Latest" not in line  # a table that went through grep, or of outdated packages, is partial
        elif python := re.match(r"Using Python ([0-9]+\.[0-9]+)", line):
            draft.python = f"=={python[1]}.*"
        elif any(map(str.isalnum, line)) and not line.startswith("#"):
            draft.skip(line, "not a row of the listing", where)
