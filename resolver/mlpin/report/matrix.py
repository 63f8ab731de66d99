"""Grids for a terminal, and as the values of `--format json`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from mlpin.machine.target import describe
from mlpin.matrix.cards import gpu_evidence
from mlpin.matrix.finding import Finding
from mlpin.matrix.grid import GPU, MEANINGS, Grid, Reason, Side, State, union
from mlpin.matrix.run import STACK
from mlpin.matrix.survey import Survey
from mlpin.matrix.verdict import in_order
from mlpin.matrix.wording import listed
from mlpin.report.data import finding_data
from mlpin.report.style import clean, paint, paragraph, wrap
from mlpin.report.text import render_findings

_ROLES = {"ran-good": "good", "bad": "error", "unknown": "dim", "caveat": "warning"}
_MARGIN = 17
_FEW = 3
"""How many reasons are cited for a range, and how many caveats or builds are named, without --verbose."""
_STACKS = 10


def setting(survey: Survey) -> str:
    """The target and tasks for which the verdicts hold."""
    python, _, rest = describe(survey.target).partition(" · ")
    parts = ("any Python" if survey.any_python else python, rest, survey.target.torch_backend)
    return " · ".join([*filter(None, parts), *(f"task {task.name}" for task in survey.tasks)])


def render_pair(survey: Survey, grid: Grid, *, verbose: bool) -> str:
    blocks = [_heading(survey, f"{_asked(grid.rows)} against {_asked(grid.columns)}")]
    if grid.rows.asked.bit_count() == grid.columns.asked.bit_count() == 1:
        (state,) = grid.states(grid.rows.positions[0])
        found = in_order(r.finding for r in grid.reasons if state != "bad" or r.finding.severity == "error")
        blocks += [_line(state, MEANINGS[state]), *render_findings(found, verbose=verbose)]
        return "\n\n".join([*blocks, *([paragraph(gpu_evidence(grid), role="dim")] if grid.rows.name == GPU else [])])
    cited: list[Finding] = []
    for rows in _alike(grid):
        part = grid.narrowed(rows, -1)
        blocks.append("\n".join([_title(part.rows), *_ranges(part, cited, verbose)]))
    blocks += filter(None, ["\n".join(_footnotes(cited, 0, verbose)), "\n".join(_caveats(grid, verbose))])
    return "\n\n".join([*blocks, _legend([grid], verbose)])


def render_release(survey: Survey, side: Side, grids: Sequence[Grid], *, verbose: bool) -> str:
    """One release against each related package."""
    blocks = [_heading(survey, f"{_asked(side)} ({side.details[side.positions[0]]})")]
    blocks += render_findings(in_order(survey.alone(side.name, side.asked)), verbose=verbose, brief=not verbose)
    cited: list[Finding] = []
    for grid in grids:
        start = len(cited)
        lines = [paint(f"with {grid.columns.name}", "strong"), *_ranges(grid, cited, verbose)]
        blocks.append("\n".join([*lines, *_caveats(grid, verbose), *_footnotes(cited, start, verbose)]))
    return "\n\n".join([*blocks, _legend(grids, verbose)])


def render_overview(survey: Survey, side: Side, grids: Sequence[Grid], *, verbose: bool) -> str:
    """Several releases of one package: how they fare with each related package, and the stacks that ran."""
    states: tuple[State, ...] = ("ran-good", "links-clean", "bad", "unknown")
    counts = {grid.columns.name: grid.counts() for grid in grids}
    table = [["pairs with", *states], *([name, *(str(n[state]) for state in states)] for name, n in counts.items())]
    blocks = [_heading(survey, f"{side.name}: {len(side.positions)} releases, {_words(side, side.asked)}")]
    blocks += [_table(table)] if grids else []

    names = [side.name, *(name for name in STACK if name != side.name and name in survey.packages)][: len(STACK)]
    stacks = []
    for at in reversed(side.positions):
        runs = [ran for _, ran in survey.runs if ran.get(side.name) == 1 << at]
        if newest := max(runs, key=lambda ran: [ran.get(name, 0) for name in names], default=None):
            stacks.append([survey.axis(name).version(newest[name]) if name in newest else "-" for name in names])
    if stacks:
        shown = stacks if verbose else stacks[:_STACKS]
        more = f"\n{len(stacks) - len(shown)} older releases ran too; --verbose lists them." * (shown != stacks)
        blocks.append(f"The newest stack that passed with each release:\n{_table([names, *shown])}{more}")
    example = f"mlpin matrix {side.name}=={stacks[0][0] if stacks else side.labels[side.positions[-1]]}"
    pair = f", or `mlpin matrix {side.name} {grids[0].columns.name}`" if grids else ""
    return "\n\n".join([*blocks, _legend(grids, True), paragraph(f"For ranges and reasons: `{example}`{pair}.")])


def survey_data(survey: Survey) -> dict[str, Any]:
    return {
        "python": None if survey.any_python else survey.target.python,
        "platform": survey.target.platform,
        "tasks": [task.name for task in survey.tasks],
        "knowledge": survey.knowledge.date,
    }


def grid_data(grid: Grid) -> dict[str, Any]:
    def labels(side: Side, mask: int) -> list[str]:
        return [side.labels[at] for at in side.positions if mask >> at & 1]

    return {
        "packages": [grid.rows.name, grid.columns.name],
        "rows": [
            {
                "name": grid.rows.labels[row],
                **{state: labels(grid.columns, columns) for state, columns in grid.states(row).items()},
                "caveats": labels(grid.columns, grid.caveats(row)),
            }
            for row in grid.rows.positions
        ],
        "reasons": [
            finding_data(r.finding) | {"rows": labels(grid.rows, r.rows), "columns": labels(grid.columns, r.columns)}
            for r in grid.reasons
        ],
    }


def _alike(grid: Grid) -> list[int]:
    """Masks of neighbouring rows that differ at most in what happens to have been run."""

    def behaviour(row: int) -> object:
        states = grid.states(row)
        return states if grid.rows.name == GPU else (states.get("bad"), "unknown" in states)

    return [union(1 << row for row in rows) for _, rows in groupby(grid.rows.positions, behaviour)]


def _ranges(grid: Grid, cited: list[Finding], verbose: bool) -> list[str]:
    """The lines for rows that behave alike. What ran is named pair by pair, and does not cut up the other ranges."""
    by_row = {row: grid.states(row) for row in grid.rows.positions}
    ran = {row: states["ran-good"] for row, states in by_row.items() if "ran-good" in states}
    present = [state for state, count in grid.counts().items() if count]
    # A GPU has a reason for every cell, which is too many for a list of all architectures.
    explained = ("bad",) if grid.rows.name != GPU else ("bad", "unknown") * (verbose or len(grid.rows.labels) <= _FEW)
    lines = []
    for state in present:
        columns = union(states.get(state, 0) for states in by_row.values())
        words = _words(grid.columns, columns)
        if state == "ran-good" and len(by_row) > 1:
            words = "; ".join(f"{grid.rows.labels[row]} with {_words(grid.columns, ran[row])}" for row in ran)
        elif ran and (state == "links-clean" or (state == "unknown" and "links-clean" not in present)):
            words = f"the rest of {_words(grid.columns, columns | union(ran.values()))}"
        elif state == "index-build":
            builds = (r for r in grid.reasons if r.finding.severity == "note" and r.columns & columns)
            backends = list(dict.fromkeys(reason.finding.id for reason in builds))
            words += f" ({listed(backends) if len(backends) <= _FEW else f'{backends[0]} to {backends[-1]}'})"
        elif state in explained:
            words = ", ".join(_cite(grid, stretch, cited, verbose) for stretch in _stretches(columns))
        lines.append(_line(state, words))
    return lines


def _cite(grid: Grid, columns: int, cited: list[Finding], verbose: bool) -> str:
    """A range and the numbers of its reasons: all of them, or the few that account for most of it."""
    here = grid.narrowed(-1, columns).reasons
    errors = [r for r in here if r.finding.severity == "error"] or [r for r in here if r.finding.severity == "note"]
    left, chosen = dict.fromkeys(grid.rows.positions, columns), errors if verbose else []

    def gain(reason: Reason) -> tuple[int, bool]:
        cells = sum((reason.columns & rest).bit_count() for row, rest in left.items() if reason.rows >> row & 1)
        return cells, "imported" in reason.finding.message

    while not verbose and any(left.values()) and len(chosen) < (1 if grid.rows.name == GPU else _FEW):
        chosen.append(best := max(errors, key=gain))
        left = {row: rest & ~best.columns if best.rows >> row & 1 else rest for row, rest in left.items()}
    cited += [finding for finding in dict.fromkeys(reason.finding for reason in chosen) if finding not in cited]
    numbers = _ends(union(2 << cited.index(reason.finding) for reason in chosen))
    more = ", ..." if any(left.values()) and not verbose else ""
    return f"{_words(grid.columns, columns)} [{', '.join('-'.join(map(str, ends)) for ends in numbers)}{more}]"


def _footnotes(cited: Sequence[Finding], start: int, verbose: bool) -> list[str]:
    return [_hanging(f"  [{n}]", _sentences(finding, verbose), 7) for n, finding in enumerate(cited[start:], start + 1)]


def _caveats(grid: Grid, verbose: bool) -> list[str]:
    """The warnings on cells that are not bad anyway, those that reach most cells first."""
    open_cells = {row: grid.caveats(row) for row in grid.rows.positions}
    reach: dict[Finding, int] = {}
    for reason in (reason for reason in grid.reasons if reason.finding.severity == "warning"):
        if cells := sum((reason.columns & c).bit_count() for row, c in open_cells.items() if reason.rows >> row & 1):
            reach[reason.finding] = reach.get(reason.finding, 0) + cells
    found = sorted(reach, key=lambda finding: (finding.evidence == "derived", -reach[finding]))
    widest = {finding.id: finding for finding in reversed(found)}
    shown = found if verbose else [finding for finding in found if widest[finding.id] is finding][:_FEW]
    lines = [_line("caveat", _sentences(finding, True) if verbose else finding.message) for finding in shown]
    return lines + ([_line("", f"and {len(found) - len(lines)} more")] if len(found) > len(lines) else [])


def _sentences(finding: Finding, verbose: bool) -> str:
    parts = [f"{finding.message}.", finding.why]
    if verbose:
        parts += [finding.error and f"You would see: {finding.error}.", finding.remedy]
        parts += [f"Fix: {' or '.join(finding.fix)}." if finding.fix else "", finding.source]
    return " ".join([*filter(None, parts), f"({finding.evidence})"])


def _legend(grids: Sequence[Grid], verbose: bool) -> str:
    present = [state for state in MEANINGS if any(grid.counts()[state] for grid in grids)]
    lines = [f"{state}: {MEANINGS[state]}." for state in present]
    lines += [gpu_evidence(grid) for grid in grids if grid.rows.name == GPU]
    lines += [] if verbose else ["--verbose gives every reason and caveat in full."]
    return "\n".join(paragraph(line, role="dim") for line in lines)


def _heading(survey: Survey, subject: str) -> str:
    return paragraph(f"{subject} · {setting(survey)}", role="strong")


def _title(side: Side) -> str:
    if side.name != GPU:
        return paragraph(f"{side.name} {_words(side, side.asked)}", role="strong")
    named = (f"{side.labels[at]} ({side.details[at].partition(';')[0]})" for at in side.positions)
    return paragraph(", ".join(named), role="strong")


def _asked(side: Side) -> str:
    everything = side.asked.bit_count() == len(side.labels)
    return "GPUs" if side.name == GPU else side.name if everything else f"{side.name} {_words(side, side.asked)}"


def _words(side: Side, mask: int) -> str:
    """Every stretch with both of its ends: a verdict says nothing of releases beyond those that are known."""
    return ", ".join(" to ".join(side.labels[end] for end in ends) for ends in _ends(mask))


def _ends(mask: int) -> list[list[int]]:
    """The first and last position of each stretch, or its only one."""
    return [sorted({(part & -part).bit_length() - 1, part.bit_length() - 1}) for part in _stretches(mask)]


def _stretches(mask: int) -> list[int]:
    found = []
    while mask:
        found.append(mask & ~(mask + (mask & -mask)))
        mask ^= found[-1]
    return found


def _line(label: str, text: str) -> str:
    return _hanging(f"  {label}", text, _MARGIN, _ROLES.get(label, ""))


def _hanging(label: str, text: str, indent: int, role: str = "") -> str:
    head = (paint(label, role) if role else label) + " " * max(1, indent - len(label))
    return head + f"\n{' ' * indent}".join(wrap(text, indent))


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join([f"  {paint(lines[0], 'strong')}", *(f"  {clean(line)}" for line in lines[1:])])
