"""The plainest specifiers and markers, answered without packaging's parsers.

Importing those takes a quarter of `check`'s time. Each function gives None for anything less plain, and the caller
then asks packaging; property tests hold the two in step.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from operator import eq, ge, gt, le, lt, ne
from typing import Any

_NUMBERS = r"[0-9]{1,12}(?:\.[0-9]{1,12})*"
_CLAUSE = re.compile(rf" *([<>=!~]=|[<>]) *({_NUMBERS})(\.\*)? *")
_COMPARISON = re.compile(r"""(\w+) ?([<>=!]=|[<>]) ?["']([\w.*-]*)["']""")
_SETTLED = ("<false>", "<true>")
_ORDER: dict[str, Callable[[Any, Any], bool]] = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}


def meets(version: str, specifiers: str) -> bool | None:
    """For a version and bounds that are only numbers."""
    clauses = [_CLAUSE.fullmatch(clause) for clause in specifiers.split(",")]
    if not re.fullmatch(_NUMBERS, version):
        return None
    answers = [clause and _compare(version, *clause.groups()) for clause in clauses]
    return None if None in answers else all(answers)


def _compare(version: str, sign: str, bound: str, wildcard: str | None) -> bool | None:
    own, other = ([int(part) for part in text.split(".")] for text in (version, bound))
    own += [0] * (len(other) - len(own))
    if wildcard:
        return _ORDER[sign](own[: len(other)], other) if sign in ("==", "!=") else None
    padded = other + [0] * (len(own) - len(other))
    if sign == "~=":
        return own >= padded and own[: len(other) - 1] == other[:-1] if len(other) > 1 else None
    return _ORDER[sign](own, padded)


def holds(marker: str, environment: Mapping[str, str]) -> bool | None:
    """For comparisons joined by `and` and `or`."""
    while inner := re.search(r"\(([^()]*)\)", marker):
        if (answer := holds(inner[1], environment)) is None:
            return None
        marker = marker.replace(inner[0], _SETTLED[answer])
    groups = [[_comparison(part, environment) for part in group.split(" and ")] for group in marker.split(" or ")]
    return None if any(None in group for group in groups) else any(map(all, groups))


def _comparison(text: str, environment: Mapping[str, str]) -> bool | None:
    if text in _SETTLED:
        return bool(_SETTLED.index(text))
    found = _COMPARISON.fullmatch(text)
    if not found or found[1] not in environment:
        return None
    name, sign, value = found.groups()
    if name in ("python_version", "python_full_version"):
        return meets(environment[name], sign + value)
    return _ORDER[sign](environment[name], value) if sign in ("==", "!=") and not value[:1].isdigit() else None
