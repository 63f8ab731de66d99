"""Two sides, a verdict on each cell between them, and the findings behind the verdicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Literal

from mlpin.matrix.axis import Axis, bits
from mlpin.matrix.finding import Finding

State = Literal["ran-good", "links-clean", "default-build", "index-build", "bad", "unknown"]
GPU = "gpu"

MEANINGS: Mapping[State, str] = {
    "ran-good": "a recorded run with both passed, and no rule forbids them",
    "links-clean": "the source of both was read and no rule forbids them, but no run of the two has passed",
    "default-build": "the default index's wheel has kernels for it, but has not been run on it",
    "index-build": "a build on the PyTorch index has kernels for it, but has not been run on it",
    "bad": "an install, an import or a main use fails",
    "unknown": "nothing says that it works, and nothing that it fails",
}


@dataclass(frozen=True, slots=True)
class Side:
    """The releases of a package, oldest first, or GPUs. Bit i of a mask stands for the i-th label."""

    name: str
    labels: Sequence[str]
    details: Sequence[str]
    """The date of each release, or the cards of each architecture."""
    asked: int

    @classmethod
    def of_releases(cls, name: str, axis: Axis) -> Side:
        dates = [", ".join(filter(None, (release.date, release.state))) for release in axis.releases]
        return cls(name, axis.versions, dates, axis.listed)

    @property
    def positions(self) -> list[int]:
        return [bit.bit_length() - 1 for bit in bits(self.asked)]


@dataclass(frozen=True, slots=True)
class Reason:
    """A finding and its cells. An error makes them bad, a warning is a caveat, and a note speaks in their favour."""

    finding: Finding
    rows: int
    columns: int

    @property
    def is_run(self) -> bool:
        return self.finding.severity == "note" and self.finding.evidence == "ran"


@dataclass(frozen=True, slots=True)
class Ground:
    """Cells that are in `state`, unless an error or a run says otherwise."""

    state: State
    rows: int
    columns: int


@dataclass(frozen=True, slots=True)
class Grid:
    rows: Side
    columns: Side
    reasons: Sequence[Reason]
    grounds: Sequence[Ground]

    def states(self, row: int) -> dict[State, int]:
        """The columns of a row, each in exactly one state. Bad overrules a run, which may have missed the fault."""
        claims: list[tuple[State, int]] = [
            ("bad", self.columns_with(row, "error")),
            ("ran-good", union(reason.columns for reason in self.reasons if reason.is_run and reason.rows >> row & 1)),
            *((ground.state, ground.columns) for ground in self.grounds if ground.rows >> row & 1),
            ("unknown", -1),
        ]
        found, left = dict.fromkeys(MEANINGS, 0), self.columns.asked
        for state, columns in claims:
            found[state] |= columns & left
            left &= ~columns
        return {state: columns for state, columns in found.items() if columns}

    def columns_with(self, row: int, severity: str) -> int:
        return union(r.columns for r in self.reasons if r.rows >> row & 1 and r.finding.severity == severity)

    def caveats(self, row: int) -> int:
        """The columns that are not bad, and to which a warning applies."""
        return self.columns_with(row, "warning") & ~self.columns_with(row, "error")

    def counts(self) -> dict[State, int]:
        total = dict.fromkeys(MEANINGS, 0)
        for row in self.rows.positions:
            for state, columns in self.states(row).items():
                total[state] += columns.bit_count()
        return total

    def narrowed(self, rows: int, columns: int) -> Grid:
        cut = (Reason(reason.finding, reason.rows & rows, reason.columns & columns) for reason in self.reasons)
        return Grid(
            replace(self.rows, asked=self.rows.asked & rows),
            replace(self.columns, asked=self.columns.asked & columns),
            [reason for reason in cut if reason.rows and reason.columns],
            self.grounds,
        )


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
