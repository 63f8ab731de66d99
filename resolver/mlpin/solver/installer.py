"""What pip or uv would pick, knowing only what packages declare."""

from __future__ import annotations

from collections.abc import Sequence

from mlpin.inputs.model import Wanted
from mlpin.machine.hardware import hardware_of
from mlpin.matrix.axis import as_release
from mlpin.matrix.matrix import UNINSTALLABLE, Conflict, Matrix, Versions
from mlpin.solver.demands import Demand, domains
from mlpin.solver.order import staying_near
from mlpin.solver.problem import Problem, versions_of


def declared_only(conflict: Conflict) -> bool:
    return conflict.rule.evidence == "declared" and UNINSTALLABLE in conflict.rule.breaks


def installer_picks(matrix: Matrix, demands: Sequence[Demand], *, wheels: bool = True) -> dict[str, str] | None:
    """The newest releases of the covered packages that metadata allows. `wheels`: must they exist for the target?"""
    allowed = domains(matrix, demands)
    if "torch" in allowed and matrix.target.torch_backend:
        allowed["torch"] = allowed["torch"] & _served(matrix) or allowed["torch"]
    problem = Problem(matrix, allowed, lambda c: declared_only(c) and (wheels or len(c.masks) > 1))
    answer = problem.solve({}, staying_near(matrix, {}))
    return None if answer is None else versions_of(matrix, answer)


def _served(matrix: Matrix) -> int:
    """The torch releases on the chosen part of the PyTorch index. Each part stops at some release."""
    backend, hardware = matrix.target.torch_backend, hardware_of(matrix.knowledge)
    return sum(
        1 << at
        for at, version in enumerate(matrix.axis("torch").versions)
        if any(build.backend == backend for build in hardware.index_builds(version, matrix.target.platform))
    )


def steering(matrix: Matrix, demands: Sequence[Demand], goal: Versions) -> dict[str, str]:
    """Bounds towards `goal`, added one at a time until an installer's picks break no rule."""
    bounds: dict[str, str] = {}
    while True:
        steered = [
            d
            for d in demands
            if d.wanted.name not in bounds
            or matrix.axis(d.wanted.name).mask(d.wanted.specifier) & matrix.axis(d.wanted.name).bit(goal[d.wanted.name])
        ]
        steered += [Demand(Wanted(name=name, specifier=bound), "a bound") for name, bound in bounds.items()]
        picks = installer_picks(matrix, steered) or {}
        troubled = {
            name for conflict in matrix.broken(picks, closed=False) if conflict.fatal for name in conflict.masks
        }
        troubled |= {n for n, v in picks.items() if any(matrix.obstacles(n, matrix.axis(n).bit(v)))}
        astray = [
            name
            for name in matrix.knowledge.packages
            if name in goal and name not in bounds and picks.get(name, goal[name]) != goal[name]
        ]
        if not (troubled and astray):
            return bounds
        name = min(astray, key=lambda name: name not in troubled)
        older = as_release(goal[name]) < as_release(picks[name])
        bounds[name] = f"<={goal[name]}" if older else f">={goal[name]}"
