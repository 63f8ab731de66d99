"""The smallest change that makes a set of versions work."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush

from mlpin.matrix.matrix import Domains
from mlpin.solver.order import day_of, staying_near
from mlpin.solver.problem import Problem, Step

FOLLOWER = 0.4
"""What it costs to move a package that nobody holds, where letting go of a held one costs 1."""
INDIRECT = 0.8
"""People care less for the pin of a package that they do not use themselves."""
TORCH = 2.5
"""Moving torch means gigabytes, and perhaps a driver."""


def smallest_change(problem: Problem, current: Domains, held: Domains, firmness: float = 1) -> Domains | None:
    """The answer nearest to `current` that lets go of the fewest masks in `held`.

    Sets of packages to let go are tried cheapest first, and grow only by a package that is part of the trouble.
    """
    order = staying_near(problem.matrix, current)
    if problem.solve({}, order) is None:
        return None
    price = {name: firmness * _weight(problem, name) for name in held}

    def cost(answer: Domains) -> tuple[float, int]:
        total, days = 0.0, 0
        for name, bit in answer.items():
            axis = problem.matrix.axis(name)
            if bit != current.get(name, axis.absent):
                total += FOLLOWER if bit & held.get(name, bit) else price[name]
                if bit & axis.listed and current.get(name, 0) & axis.listed:
                    days += abs(day_of(axis, bit) - day_of(axis, current[name]))
        return round(total, 3), days

    best: tuple[tuple[float, int], Domains] | None = None
    waiting: list[tuple[float, tuple[str, ...]]] = [(0, ())]
    tried = set()
    while waiting and (best is None or waiting[0][0] <= best[0][0]):
        spent, freed = heappop(waiting)
        kept = {name: mask for name, mask in held.items() if name not in freed}
        steps: list[Step] = []
        suspects = kept.keys() & problem.entangled
        if problem.narrow(kept, steps) is None:
            suspects &= {name for step in relevant(steps) for name in (step.package, *step.given)}
        elif (answer := problem.solve(kept, order)) is not None and (best is None or cost(answer) < best[0]):
            best = cost(answer), answer
        for name in sorted(suspects):
            if (more := tuple(sorted((*freed, name)))) not in tried:
                tried.add(more)
                heappush(waiting, (spent + price[name], more))
    return best[1] if best else None


def _weight(problem: Problem, name: str) -> float:
    return TORCH if name == "torch" else INDIRECT if problem.matrix.is_indirect(name) else 1


def relevant(steps: list[Step]) -> Iterator[Step]:
    """Of the steps that ended with a package having no state left, those that led there. Last first."""
    involved = {steps[-1].package} if steps else set()
    for step in reversed(steps):
        if step.package in involved:
            involved.update(step.given)
            yield step
