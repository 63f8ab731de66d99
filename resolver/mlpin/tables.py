"""Typed access to a TOML or JSON table that a person wrote. Errors name the file and the key."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from mlpin.errors import InputError, Location, unknown


class Table:
    def __init__(self, data: object, where: Location, label: str, keys: Iterable[str] | None = None) -> None:
        """`label` names the table in messages. With `keys`, any other key is an error."""
        if not isinstance(data, dict):
            raise InputError(f"{label} must be a table", where)
        self.data: dict[str, Any] = data
        self.where, self.label = where, label
        if keys is not None and (strangers := sorted(data.keys() - set(keys))):
            raise unknown(f"{label} key", strangers[0], keys, where)

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.label}: {key} {problem}", self.where)

    def text(self, key: str, default: str | None = None) -> str:
        """Without a default, the key is required."""
        value = self.data.get(key, default)
        if not isinstance(value, str):
            raise self.error(key, "is missing" if value is None else "must be a string, in quotes")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """A list of strings; one string counts as a list of one."""
        value = self.data.get(key, [])
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise self.error(key, "must be a list of strings")
        return tuple(items)

    def table(self, key: str, keys: Iterable[str] | None = None) -> Table:
        return Table(self.data.get(key, {}), self.where, f"{self.label}.{key}", keys)
