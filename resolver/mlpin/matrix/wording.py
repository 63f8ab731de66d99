"""Sets of releases and lists of things, in the words that a person would use."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from mlpin.matrix.axis import Axis


def listed(items: Sequence[str], most: int = 3, last: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`, `a, b, c and 4 more`."""
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def spans(axis: Axis, mask: int) -> list[tuple[int, int]]:
    """The first and last position of each unbroken stretch of releases in a mask."""
    stretches = groupby(range(len(axis.versions)), lambda at: mask >> at & 1)
    return [(ats[0], ats[-1]) for inside, group in stretches if inside and (ats := list(group))]


def releases(axis: Axis, mask: int) -> str:
    """`4.43.0`, `up to 4.42.4`, `0.14.0 to 0.17.1`, `from 5.3.0`; empty for every release."""
    words = []
    for first, last in spans(axis, _bridged(axis, mask)):
        low, high = axis.versions[first], axis.versions[last]
        if first == last:
            words.append(low)
        elif last == len(axis.versions) - 1:
            words.append(f"from {low}" if first else "")
        else:
            words.append(f"{low} to {high}" if first else f"up to {high}")
    return listed(words)


def _bridged(axis: Axis, mask: int) -> int:
    """With the gaps closed that hold only what nobody would install, such as a yanked release."""
    passed_over = axis.where(release.date for release in axis.releases) & ~axis.choosable & ~mask
    for first, last in spans(axis, passed_over):
        if first and mask >> first - 1 & mask >> last + 1 & axis.listed >> last + 1 & 1:
            mask |= (2 << last) - (1 << first)
    return mask


def bounds_around(axis: Axis, mask: int, bit: int) -> list[str]:
    """The specifiers that leave the stretch of `mask` that holds `bit`: downwards, upwards, or both."""
    at = bit.bit_length() - 1
    for first, last in spans(axis, mask):
        if first <= at <= last:
            below = [f"<{_short(axis.versions[first])}"] if first else []
            return below + ([f">={_short(axis.versions[last + 1])}"] if last + 1 < len(axis.versions) else [])
    return []


def _short(version: str) -> str:
    return version.removesuffix(".0") if version.count(".") == 2 else version
