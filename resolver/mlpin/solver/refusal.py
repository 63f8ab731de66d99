"""Why no set of versions meets a request, in plain words, and the nearest pins that do work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mlpin.matrix.finding import Finding
from mlpin.matrix.matrix import Domains, Matrix
from mlpin.matrix.verdict import describe
from mlpin.matrix.wording import listed, releases
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.mend import relevant, smallest_change
from mlpin.solver.order import staying_near
from mlpin.solver.problem import Problem, Step, versions_of

MOST_CLASHES = 8
MOST_REASONS = 6


def loosened(matrix: Matrix, demands: Sequence[Demand]) -> Domains:
    """The domains if every negotiable bound were lifted."""
    held = asked.domains(matrix, demands)
    fixed = asked.domains(matrix, [demand for demand in demands if not demand.negotiable])
    return {
        name: mask | fixed.get(name, matrix.axis(name).choosable or matrix.axis(name).unknown)
        for name, mask in held.items()
    }


def clashes(problem: Problem, demands: Sequence[Demand]) -> list[Finding]:
    """For each set of demands that cannot stand together: the set, and then the chain of reasons.

    `problem` must be as wide as `loosened` makes it.
    """
    matrix, found = problem.matrix, []
    order = staying_near(matrix, {})
    held = {name: mask for name, mask in asked.domains(matrix, demands).items() if mask != problem.domains[name]}
    for _ in range(MOST_CLASHES):
        if problem.solve(held, order) is not None:
            break
        core = {name: mask for name, mask in held.items() if name in problem.entangled or not mask}
        for name in list(core):
            rest = {other: mask for other, mask in core.items() if other != name}
            if problem.solve(rest, order) is None:
                core = rest
        steps: list[Step] = []
        chain = [] if problem.narrow(core, steps) or not all(core.values()) else list(relevant(steps))
        involved = core.keys() | {name for step in chain for name in (step.package, *step.given)}
        bounds = [d for d in demands if d.wanted.name in (core if d.negotiable else involved) and d.wanted.specifier]
        found += _headline(bounds, [_reason(matrix, step) for step in _weightiest(matrix, chain)])
        if not core:
            break
        held = {name: mask for name, mask in held.items() if name not in core}
    return found


def nearest(problem: Problem, demands: Sequence[Demand]) -> dict[str, str]:
    """New versions for the fewest of the bounded packages, with which the request has an answer."""
    matrix = problem.matrix
    held = {name: mask for name, mask in asked.domains(matrix, demands).items() if mask != problem.domains[name]}
    newest = {name: 1 << (mask & matrix.axis(name).listed).bit_length() >> 1 for name, mask in held.items()}
    answer = smallest_change(problem, {name: bit for name, bit in newest.items() if bit}, held, firmness=10) or {}
    return versions_of(matrix, {name: bit for name, bit in answer.items() if not bit & held.get(name, bit)})


def _weightiest(matrix: Matrix, chain: list[Step]) -> list[Step]:
    """The last step and those that ruled out most releases, in the order in which they were taken."""
    told: dict[tuple[str, ...], Step] = {}
    for step in chain:  # each torch release has a conflict of its own with the GPU; one speaks for all
        if not told or step.removed & matrix.axis(step.package).listed:
            told.setdefault((step.package, *step.given, step.conflicts[0].rule.id), step)
    steps = list(told.values())
    kept = steps[:1] + sorted(steps[1:], key=lambda step: -step.removed.bit_count())[: MOST_REASONS - 1]
    return [step for step in reversed(chain) if step in kept]


def _reason(matrix: Matrix, step: Step) -> Finding:
    """A step, told through the one conflict that accounts for most of it."""
    involved = {**step.given, step.package: step.removed & matrix.axis(step.package).listed or step.removed}

    def share(masks: Domains) -> tuple[int, int]:
        covered = [(mask & involved[name]).bit_count() for name, mask in masks.items()]
        return all(covered) * sum(covered), (masks[step.package] & involved[step.package]).bit_length()

    conflict = max(step.conflicts, key=lambda conflict: share(dict(conflict.masks)))
    labels = {}
    for name in conflict.rule.packages:
        axis = matrix.axis(name)
        mask = conflict.masks.get(name, axis.absent) & involved.get(name, -1)
        labels[name] = releases(axis, mask) if mask & axis.installed else None
    finding = describe(matrix, conflict, labels, "error")
    name = conflict.rule.packages[0]
    if rest := involved.get(name, 0) & matrix.axis(name).listed & ~conflict.masks.get(name, -1):
        others = f"Other limits rule out {name} {releases(matrix.axis(name), rest)}."
        return replace(finding, why=f"{finding.why} {others}".strip())
    return finding


def _headline(bounds: list[Demand], reasons: list[Finding]) -> list[Finding]:
    where = next((demand.wanted.where for demand in bounds if demand.wanted.where), None)
    names = [f"{demand.wanted.name}{demand.wanted.specifier}" for demand in bounds]
    origins = [f"{d.origin} ({d.wanted.specifier}: {d.reason})" if d.reason else d.origin for d in bounds]
    origins = list(dict.fromkeys(origins))
    headline = Finding(
        id="no-working-set",
        severity="error",
        packages=tuple(dict.fromkeys(demand.wanted.name for demand in bounds)),
        message=f"no working set has {listed(names, most=6)}" if names else "no working set exists for this target",
        why=f"Asked for by {listed(origins, most=6)}." if bounds else "",
        evidence=reasons[-1].evidence if reasons else "declared",
        where=where,
    )
    places = asked.places(bounds)
    placed = (replace(f, where=next(filter(None, map(places.get, f.packages)), where)) for f in reasons)
    return [headline, *dict.fromkeys(placed)]
