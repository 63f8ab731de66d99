"""The errors that mean "mlpin could not do the job". The CLI prints them and exits 2."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a user's file. `path` is as the user would type it."""

    path: str
    line: int | None = None
    cell: int | None = None
    """In a notebook, where `line` counts within the cell."""

    def __str__(self) -> str:
        return ":".join(map(str, filter(None, (self.path, self.cell and f"cell {self.cell}", self.line))))


class MlpinError(Exception):
    """The root of every error that mlpin raises on purpose."""


class InputError(MlpinError):
    """A file, option or requirement that cannot be used."""

    def __init__(self, message: str, where: Location | None = None) -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.where = where


def unknown(kind: str, name: str, known: Iterable[str], where: Location | None = None) -> InputError:
    """The error for a misspelt name, with the likeliest spellings."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(name, names):
        return InputError(f"unknown {kind} {name!r}; did you mean {' or '.join(close)}?", where)
    return InputError(
        f"unknown {kind} {name!r}" + (f"; choose from {', '.join(names)}" if 0 < len(names) <= 20 else ""), where
    )
