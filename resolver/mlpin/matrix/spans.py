"""Sets of releases, written as terms."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import groupby


def term_for(versions: Sequence[str], chosen: Container[str]) -> str:
    """The term that picks `chosen` out of `versions` (oldest first).

    A span that reaches either end is left open there, so that a new release changes no line unless it differs.
    """
    spans, start = [], 0
    for inside, group in groupby(versions, chosen.__contains__):
        end = start + sum(1 for _ in group)
        if inside:
            bounds = [f">={versions[start]}"] if start else []
            bounds += [f"<{versions[end]}"] if end < len(versions) else []
            spans.append(",".join(bounds) or "*")
        start = end
    return " || ".join(spans)
