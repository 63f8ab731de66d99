"""Which releases to try first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import cache

from mlpin.matrix.axis import Axis
from mlpin.matrix.matrix import Matrix
from mlpin.solver.problem import Order


def day(text: str) -> int:
    return date.fromisoformat(text).toordinal()


def day_of(axis: Axis, bit: int) -> int:
    """When a release came out. An unknown version counts as the newest."""
    return axis.days[min(bit.bit_length(), len(axis.days)) - 1] if axis.days else 0


def ordering(matrix: Matrix, first: Mapping[str, int], rest: Callable[[str], list[int]]) -> Order:
    """A package's bit in `first`, or else absence; then what `rest` lists; an unknown version last."""
    ranked = cache(rest)

    def order(name: str, mask: int) -> Iterator[int]:
        axis = matrix.axis(name)
        for bit in (first.get(name, 0), axis.absent):
            if mask & bit:
                mask ^= bit
                yield bit
        if mask & axis.listed:
            yield from filter(mask.__and__, ranked(name))
        if mask & axis.unknown:
            yield axis.unknown

    return order


def as_of(axis: Axis, when: str) -> list[int]:
    """The newest release of that day, then older ones, then later ones."""
    late = [release.date > when for release in axis.releases]
    positions = range(len(late))
    return [1 << at for at in reversed(positions) if not late[at]] + [1 << at for at in positions if late[at]]


def around(axis: Axis, bit: int, pull: int | None = None) -> list[int]:
    """The nearest patches of a release, then the series nearest in time, each with its last patch first.

    `pull` is the date of the rest of the stack. A step away from it counts threefold: few have gone that way.
    """
    series = [version.split(".", 2)[:2] for version in axis.versions]
    starts = [0] * len(series)
    for at in range(len(series)):
        starts[at] = starts[at - 1] if at and series[at] == series[at - 1] else day_of(axis, 1 << at)
    here = bit.bit_length() - 1

    def distance(at: int) -> tuple[int, int, int]:
        if series[at] == series[here]:
            return 0, abs(at - here), -at
        astray = max(0, abs(starts[at] - pull) - abs(starts[here] - pull)) if pull else 0
        return 1, abs(starts[at] - starts[here]) + 2 * astray, -at

    return [1 << at for at in sorted(range(len(series)), key=distance)]


def staying_near(matrix: Matrix, current: Mapping[str, int], when: str = "9999") -> Order:
    """Keep `current`, or move as little as possible. What it lacks is taken as of a date, by default the newest."""
    listed = {
        name: bit for name, bit in current.items() if matrix.axis(name).covered and bit & matrix.axis(name).listed
    }

    def rest(name: str) -> list[int]:
        if name not in listed:
            return as_of(matrix.axis(name), when)
        others = [other for other in listed if other not in (name, "torch") and not matrix.is_indirect(other)]
        days = sorted(day_of(matrix.axis(other), listed[other]) for other in others)
        return around(matrix.axis(name), listed[name], days[len(days) // 2] if days else None)

    return ordering(matrix, current, rest)
