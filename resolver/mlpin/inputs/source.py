"""Scripts and notebooks, as plain Python and the shell lines that install packages."""

from __future__ import annotations

import json
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from mlpin.errors import InputError, Location
from mlpin.files import parse_toml
from mlpin.inputs.text import read_text
from mlpin.linker.outline import parse

MAX_CODE = 2 * 2**20
"""Characters of Python in one file. A notebook's outputs do not count."""

_ESCAPE = re.compile(
    r"^([ \t]*)(?:(?:[\w, ]{1,200}= *)?(?:!(?!=)|%(?=[A-Za-z%])|\?)|(?=pip3? +(?:un)?install |(?:cd|ls) +[\w./~-]+$))"
    r"((?:.*\\\n)*.*)|^([ \t]*)[\w.]+\?\??$",
    re.MULTILINE,
)
"""A line for IPython, not Python: a shell escape, a magic with or without its sign, or a call for help."""
_RUNS_PYTHON = ("capture", "time", "timeit", "prun", "python", "python3", "wandb")
_RUNS_SHELL = ("bash", "sh", "shell", "system", "sx")


class Shell(NamedTuple):
    """Commands that mention an installer. `line` counts within the cell."""

    text: str
    line: int
    cell: int | None
    conditional: bool


@dataclass(slots=True)
class Source:
    text: str = ""
    """Every cell in order, with each line where it was."""
    cells: list[tuple[int, int]] = field(default_factory=list)
    """The line of `text` at which each code cell starts, and its number among all the cells. Empty for a script."""
    shell: list[Shell] = field(default_factory=list)
    broken: list[int] = field(default_factory=list)
    """The cells that are not Python, and were left out."""

    def place(self, line: int) -> tuple[int, int | None]:
        """A line of `text`, as a line of the file or of a cell."""
        if not self.cells:
            return line, None
        start, number = self.cells[bisect_right(self.cells, line, key=lambda cell: cell[0]) - 1]
        return line - start + 1, number


def read_source(path: Path) -> Source:
    text, where, source = read_text(path), Location(str(path)), Source()
    is_notebook = path.suffix.lower() == ".ipynb"
    cells = list(_code_cells(text, where)) if is_notebook else [(0, text)]
    if sum(len(code) for _, code in cells) > MAX_CODE:
        raise InputError(f"holds more than the limit of {MAX_CODE >> 20} MB of code", where)
    if not is_notebook:  # one that was exported from a notebook may still have its magics
        has_magics = re.search(r"(?m)^[ \t]*[!%][A-Za-z]", text) and not parse(text)
        source.text = _without_escapes(text, None, source.shell) if has_magics else text
        source.shell += _inline_dependencies(text, path)
        return source
    parts, start = [], 1
    for number, code in cells:
        python = _cell_python(code, number, source.shell)
        if not parse(python):
            source.broken.append(number)
            continue
        source.cells.append((start, number))
        parts.append(python)
        start += python.count("\n") + 1
    source.text = "\n".join(parts)
    return source


def _inline_dependencies(text: str, path: Path) -> list[Shell]:
    """Those of PEP 723, as the command that would install them. A block that is not valid declares nothing."""
    block = re.search(r"(?m)^# /// script\n((?:#(?: (?!///).*)?\n)+)# ///$", text)
    with suppress(InputError, TypeError):
        if block and (wanted := parse_toml(re.sub(r"(?m)^# ?", "", block[1]), str(path)).get("dependencies")):
            return [Shell(shlex.join(["pip", "install", *wanted]), text.count("\n", 0, block.start()) + 1, None, False)]
    return []


def _code_cells(text: str, where: Location) -> Iterator[tuple[int, str]]:
    try:
        for number, cell in enumerate(json.loads(text)["cells"], 1):
            if cell["cell_type"] == "code":
                yield number, re.sub(r"\r\n?", "\n", "".join(cell.get("source") or ""))
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError("is not a notebook in Jupyter's format 4", where) from None


def _cell_python(code: str, number: int, shell: list[Shell]) -> str:
    magic = re.match(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+).*", code)
    if magic:
        code = "\n" * magic[0].count("\n") + code[magic.end() :]
        if magic[1] in _RUNS_SHELL and "install" in code:
            shell.append(Shell(code, 1, number, False))
        if magic[1] not in _RUNS_PYTHON:
            return ""
    code = dedent(code)
    return code if parse(code) else _without_escapes(code, number, shell)


def _without_escapes(code: str, cell: int | None, shell: list[Shell]) -> str:
    line, counted = 1, 0

    def blank(found: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + code.count("\n", counted, found.start()), found.start()
        indent = found[1] or found[3] or ""
        if "install" in (found[2] or ""):
            shell.append(Shell(found[2], line, cell, bool(indent)))
        return f"{indent}pass" + "\n" * found[0].count("\n")

    return _ESCAPE.sub(blank, code)
