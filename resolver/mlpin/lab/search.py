"""Finds where releases turn from passing to failing, with few trials and round those that give no verdict. Pure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal

Verdict = Literal["good", "bad", "skipped"]
Judge = Callable[[int], Verdict]
"""The verdict on the release at a position. It may be asked twice."""

BLIND_TRIALS = 16
"""How many verdicts to spend in each direction while looking for any release that passes."""


def boundary(judge: Judge, count: int, good: int | None, bad: int | None) -> tuple[int, int] | None:
    """A good and a bad position with only skipped ones between them, from at least one that is known.

    A missing good one is sought among older releases first, a missing bad one among newer.
    """
    if good is None:
        assert bad is not None
        sides = (range(bad - 1, -1, -1), range(bad + 1, count))
        found = next(filter(None, (_first_pass(judge, bad, side) for side in sides)), None)
        return found and close_in(judge, *found)
    if bad is None:
        newest = next((at for at in range(count - 1, good, -1) if judge(at) != "skipped"), good)
        return close_in(judge, good, newest) if judge(newest) == "bad" else None
    return close_in(judge, good, bad)


def close_in(judge: Judge, good: int, bad: int) -> tuple[int, int]:
    skipped: list[int] = []
    while (at := _middle([good, bad, *(at for at in skipped if min(good, bad) < at < max(good, bad))])) is not None:
        match judge(at):
            case "good":
                good = at
            case "bad":
                bad = at
            case "skipped":
                skipped.append(at)
    return good, bad


def _first_pass(judge: Judge, bad: int, side: range) -> tuple[int, int] | None:
    """A release that passes, with the nearest that fails on the way back to `bad`."""
    failing = [bad]
    for at in map(side.__getitem__, _spread(len(side))):
        verdict = judge(at)
        if verdict == "good":
            return at, min((other for other in failing if abs(other - bad) < abs(at - bad)), key=lambda o: abs(o - at))
        if verdict == "bad":
            failing.append(at)
        if len(failing) > BLIND_TRIALS:
            break
    return None


def _spread(count: int) -> Iterator[int]:
    """Every offset: in strides that grow fourfold, since most breaks are recent, then into the gaps."""
    taken = sorted({*((1 << power) - 1 for power in range(0, count.bit_length(), 2)), *range(count)[-1:]})
    yield from taken
    while (at := _middle(taken)) is not None:
        taken = [*taken, at]
        yield at


def _middle(taken: list[int]) -> int | None:
    """The middle of the widest gap."""
    low, high = max(pairwise(sorted(taken)), key=lambda pair: pair[1] - pair[0], default=(0, 0))
    return (low + high) // 2 if high - low > 1 else None
