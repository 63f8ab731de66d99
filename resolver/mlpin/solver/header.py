"""What a lock records about how it was made. This is a stored format: later releases must open it."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mlpin.errors import InputError, Location
from mlpin.files import parse_toml
from mlpin.inputs.text import read_text
from mlpin.machine.model import TargetOptions
from mlpin.tables import Table

FORMAT = 1
FIRST_LINE = "# Written by `mlpin lock`. Do not edit: change its inputs and run the command again."
FIRST_LINE_OF_CONSTRAINTS = "# Constraints from `mlpin lock`. Do not edit: change its inputs and run the command again."
"""Unlike the other, this does not tell a reader that the file lists everything."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Recipe:
    """What the user asked of `lock`. In a stored one, paths are relative to the lock."""

    inputs: tuple[str, ...] = ()
    """Files, folders and requirements."""
    tasks: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    target: TargetOptions = field(default_factory=TargetOptions)
    as_of: str = ""
    keep: tuple[str, ...] = ()
    """Pins of installed packages that the lock is fitted round, and leaves out."""
    index_url: str = ""
    extra_index_urls: tuple[str, ...] = ()
    torch_index: str = ""
    repair: bool = False
    no_hashes: bool = False
    constraints_only: bool = False

    def over(self, other: Recipe) -> Recipe:
        """This recipe, with what it leaves unsaid taken from `other`."""
        merged: dict[str, Any] = {name: getattr(self, name) or getattr(other, name) for name in self.__slots__}
        return Recipe(**{**merged, "target": self.target.over(other.target)})


@dataclass(frozen=True, kw_only=True, slots=True)
class Header:
    recipe: Recipe
    target: TargetOptions
    """The target as it was resolved, which stands wherever the lock is read."""
    tasks: tuple[str, ...]
    digest: str
    """Of everything that the inputs asked for, to tell whether the lock still matches them."""
    status: str
    steps: tuple[tuple[str, ...], ...] = ()
    """Arguments for `pip install`, after the lock itself, for what a hashed file cannot hold."""
    later: tuple[str, ...] = ()
    """The pins of the packages whose version the lock's own lines do not show."""
    commits: tuple[str, ...] = ()
    """`NAME ADDRESS COMMIT` for each repository, which stays at that commit until it is upgraded."""
    build_constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """Packages on which the project overrules what others declare."""
    direct: tuple[str, ...] = ()
    """The packages that were asked for by name, which `verify` imports."""
    linked_on: str = ""
    """The date of the knowledge against which the project's code was linked, if it has any."""
    contents: str = ""
    """A digest of the lock's own lines, to tell whether they were edited or cut short."""

    def to_dict(self) -> dict[str, Any]:
        return _without_defaults(asdict(self))


def is_pylock(path: Path) -> bool:
    return path.name.startswith("pylock") and path.suffix == ".toml"


def read_header(path: Path) -> Header | None:
    """None if mlpin did not write the file."""
    text, where = read_text(path), Location(str(path))
    if is_pylock(path):
        table = parse_toml(text, str(path))
        if table.get("created-by") != "mlpin":
            return None
        stored = Table(table, where, "lock").table("tool").table("mlpin").data
        version, record = stored.get("format"), stored.get("record", "")
    elif text.startswith((FIRST_LINE, FIRST_LINE_OF_CONSTRAINTS)):
        fields = dict(re.findall(r"^# (format|record): +(.*)", text, re.MULTILINE))
        version, record = fields.get("format"), fields.get("record", "")
    else:
        return None
    if str(version).strip().isdigit() and int(str(version)) > FORMAT:
        raise InputError(f"this lock has format {version}, which needs a newer mlpin", where)
    try:
        return _header(Table(json.loads(record), where, "record"))
    except (ValueError, TypeError, RecursionError):
        raise InputError("the lock's record is damaged; delete the lock and make it again", where) from None


def _header(table: Table) -> Header:
    recipe = table.table("recipe", Recipe.__slots__)
    return Header(
        recipe=Recipe(**{**_like(Recipe(), recipe), "target": _target(recipe)}),
        target=_target(table),
        tasks=table.texts("tasks"),
        digest=table.text("digest"),
        status=table.text("status"),
        steps=tuple(tuple(map(str, step)) for step in table.data.get("steps", ())),
        later=table.texts("later"),
        commits=table.texts("commits"),
        build_constraints=table.texts("build_constraints"),
        overrides=table.texts("overrides"),
        direct=table.texts("direct"),
        linked_on=table.text("linked_on", ""),
        contents=table.text("contents", ""),
    )


def _target(parent: Table) -> TargetOptions:
    return TargetOptions(**_like(TargetOptions(), parent.table("target", TargetOptions.__slots__)))


def _like(defaults: object, table: Table) -> dict[str, Any]:
    """The values of a table, each of the type that its default has."""
    readers: dict[type, Any] = {tuple: table.texts, bool: lambda key: table.data[key] is True}
    return {key: readers.get(type(getattr(defaults, key)), table.text)(key) for key in table.data.keys() - {"target"}}


def _without_defaults(data: dict[str, Any]) -> dict[str, Any]:
    trimmed = {key: _without_defaults(value) if isinstance(value, dict) else value for key, value in data.items()}
    return {key: value for key, value in trimmed.items() if value}
