"""Every grid as one page that needs no network. The verdicts are made here; the page's script only shows them."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Hashable, Sequence
from hashlib import sha256
from itertools import combinations, groupby
from pathlib import Path
from string import Template
from typing import Any

from mlpin.errors import InputError, Location
from mlpin.files import write_atomically
from mlpin.matrix.axis import bits
from mlpin.matrix.cards import gpu_evidence, gpu_grid
from mlpin.matrix.finding import Finding
from mlpin.matrix.grid import GPU, MEANINGS, Grid, Side
from mlpin.matrix.survey import Survey
from mlpin.matrix.verdict import in_order
from mlpin.report.data import finding_data
from mlpin.report.matrix import setting
from mlpin.report.text import EVIDENCE

_SIGNATURE = b'<meta name="generator" content="mlpin matrix">'
_FIELDS = ("id", "severity", "message", "why", "error", "evidence", "source", "fix", "remedy")
_FIRST_PAIR = ("peft", "transformers")


class _Pool:
    """Numbers each distinct value, so that the page holds it once."""

    def __init__(self) -> None:
        self.values: dict[Hashable, int] = {}
        self._findings: dict[Finding, int] = {}

    def add(self, value: Hashable) -> int:
        return self.values.setdefault(value, len(self.values))

    def add_finding(self, finding: Finding) -> int:
        if finding not in self._findings:
            data = finding_data(finding)
            self._findings[finding] = self.add(tuple(self.add(data[field]) for field in _FIELDS))
        return self._findings[finding]


def write_page(path: Path, survey: Survey, opening: Sequence[Side]) -> None:
    """The page opens on the sides in `opening`, and on their cell if they leave only one."""
    real = path.resolve()
    if real.exists() and not (real.is_file() and _is_ours(real)):
        raise InputError(
            "is not a page that mlpin wrote, so it is left alone; choose another name", Location(str(path))
        )
    parts = {kind: (Path(__file__).parent / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")}
    # With `<` escaped, no text of a user's rule can end the element that holds the data.
    data = json.dumps(_data(survey, opening), separators=(",", ":")).replace("<", "\\u003c")
    digest = b64encode(sha256(parts["js"].encode()).digest()).decode()
    write_atomically(path, Template(parts["html"]).substitute(parts, data=data, digest=digest))


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(512)
    return not head or _SIGNATURE in head


def _data(survey: Survey, opening: Sequence[Side]) -> dict[str, Any]:
    pool, cards = _Pool(), gpu_grid(survey)
    sides = [*map(survey.side, survey.packages), cards.rows]
    related = {side.name: survey.related(side.name, side.asked) for side in sides if side.name != GPU}
    grids = [*(survey.grid(first, second) for first, second in combinations(survey.packages, 2)), cards]
    start = [f"{s.name}=={s.labels[s.positions[0]]}" if len(s.positions) == 1 else s.name for s in opening]
    return {
        "setting": f"{setting(survey)} · knowledge of {survey.knowledge.date}",
        "start": ",".join(start or _FIRST_PAIR),
        "states": MEANINGS,
        "evidence": EVIDENCE,
        "gpuEvidence": gpu_evidence(cards),
        "fields": _FIELDS,
        "sides": {side.name: {"labels": side.labels, "details": side.details} for side in sides},
        "related": {**related, "torch": [*related.get("torch", ()), GPU], GPU: ["torch"]},
        "grids": {f"{grid.rows.name},{grid.columns.name}": _grid(grid, pool) for grid in grids},
        "pool": list(pool.values),
    }


def _grid(grid: Grid, pool: _Pool) -> dict[str, Any]:
    rank = {finding: at for at, finding in enumerate(in_order(reason.finding for reason in grid.reasons))}
    return {
        "rows": [pool.add(_row(grid, row)) for row in grid.rows.positions],
        "reasons": [
            [pool.add_finding(reason.finding), pool.add(hex(reason.rows)), pool.add(hex(reason.columns))]
            for reason in sorted(grid.reasons, key=lambda reason: rank[reason.finding])
        ],
    }


def _row(grid: Grid, row: int) -> tuple[tuple[int, int, int], ...]:
    """Stretches of like cells: their number, their place in MEANINGS, and 1 where there is a caveat."""
    states, caveats = grid.states(row), grid.caveats(row)
    cells = [(0, 0)] * len(grid.columns.labels)
    for number, state in enumerate(MEANINGS):
        for bit in bits(states.get(state, 0)):
            cells[bit.bit_length() - 1] = number, int(bool(caveats & bit))
    return tuple((len(list(stretch)), *cell) for cell, stretch in groupby(cells))
