"""The releases of one covered package, and what they declare. Stored as `derived/releases/<package>.json`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple


class Release(NamedTuple):
    version: str
    date: str
    python: str
    """Requires-Python, or empty."""
    wheels: list[list[str]]
    """Rows of [platform or "any", lowest glibc or "", Pythons such as "3.9 3.10" or "3.8+"]. No row: source only."""
    state: str
    """Empty, "yanked", or "unread" when its files could not be read, so that nothing is known of it."""


class Declared(NamedTuple):
    """One Requires-Dist line, and the releases that carry it."""

    name: str
    specifier: str
    extras: list[str]
    """The extras that it asks of `name`."""
    marker: str
    """The environment marker, without its `extra == ...` part."""
    extra: str
    """The extra under which it applies, or empty. Kept only where `name` is a covered package."""
    releases: str
    """A term, as in a rule."""


@dataclass(frozen=True, slots=True)
class Catalog:
    releases: tuple[Release, ...]
    """Final releases, oldest version first."""
    requires: tuple[Declared, ...]

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Catalog:
        return cls(tuple(map(Release._make, data["releases"])), tuple(map(Declared._make, data["requires"])))
