"""What pip or uv would pick, knowing only what packages declare."""

from __future__ import annotations

from collections.abc import Sequence

from mlpin.matrix.matrix import UNINSTALLABLE, Conflict, Matrix
from mlpin.solver.demands import Demand, domains
from mlpin.solver.order import staying_near
from mlpin.solver.problem import Problem, versions_of


def declared_only(conflict: Conflict) -> bool:
    return conflict.rule.evidence == "declared" and UNINSTALLABLE in conflict.rule.breaks


def installer_picks(matrix: Matrix, demands: Sequence[Demand], *, wheels: bool = True) -> dict[str, str] | None:
    """The newest releases of the covered packages that metadata allows. `wheels`: must they exist for the target?"""
    problem = Problem(matrix, domains(matrix, demands), lambda c: declared_only(c) and (wheels or len(c.masks) > 1))
    answer = problem.solve({}, staying_near(matrix, {}))
    return None if answer is None else versions_of(matrix, answer)
