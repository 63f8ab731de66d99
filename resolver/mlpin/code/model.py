"""What is kept of one source file. Plain tuples, so that the cache can hold them as JSON."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from mlpin.matrix.rule import Evidence

PREFIX = "code-"
"""The start of the id of every finding on the user's code."""


class Need(NamedTuple):
    """Something that one line asks for, and the releases that fail it."""

    id: str
    symbol: str
    """A dotted name, `callable(keyword=)` or `callable(keyword="value")`."""
    label: str
    """How a message names it."""
    when: dict[str, str]
    why: str
    error: str
    evidence: Evidence
    source: str
    remedy: str
    hopeless: bool
    """Whether no known release meets it, so that no pin can help."""
    certain: bool
    """False under a condition that a run may not meet."""
    line: int
    cell: int | None


class Import(NamedTuple):
    name: str
    """A module, with the next part of the name if the line has one."""
    required: bool
    """False under a condition."""
    lazy: bool
    """Whether it waits for a function to be called."""
    line: int
    cell: int | None


class Reading(NamedTuple):
    needs: list[Need]
    imports: list[Import]
    reached: list[str]
    """The entry points and features that the code uses, as rules name them."""
    implied: list[Import]
    """Distributions that it needs without importing them, as Trainer needs accelerate."""
    shell: list[tuple[str, int, int | None, bool]]
    skipped: list[tuple[str, int | None]]
    """Why the file, or a cell of it, was not read."""

    @classmethod
    def unread(cls, reason: str) -> Reading:
        return cls([], [], [], [], [], [(reason, None)])

    @classmethod
    def from_json(cls, row: Any) -> Reading:
        needs, imports, reached, implied, shell, skipped = row
        needs, imports, implied = map(Need._make, needs), map(Import._make, imports), map(Import._make, implied)
        return cls(list(needs), list(imports), reached, list(implied), shell, skipped)


@lru_cache(8192)
def public(name: str) -> str:
    """A class under the name that its package exports: `trl.trainer.DPOTrainer().train` is `trl.DPOTrainer().train`."""
    return re.sub(r"^(?!torch\.|numpy\.)(\w+)(?:\.[a-z_]\w*)+(?=\.[A-Z][A-Z0-9]*[a-z])", r"\1", name)
