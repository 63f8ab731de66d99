"""Turns a request into the environment that the matrix believes will run. If it then fails, the matrix has a hole."""

from __future__ import annotations

from mlpin.inputs.requirement import parse_requirement
from mlpin.lab.plan import Request
from mlpin.lab.sweep import Trial
from mlpin.machine.model import Machine, Target
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix
from mlpin.solver import plan as locking
from mlpin.solver.demands import Demand, domains
from mlpin.solver.order import as_of, ordering
from mlpin.solver.problem import Problem, undeclared_needs, versions_of


def predict(knowledge: Knowledge, request: Request, machine: Machine) -> Trial | None:
    """None if the matrix knows of no answer."""
    target = Target(python=request.python, machines=(machine,), torch_backend="pypi")
    matrix = Matrix(knowledge, target, Context(uses=request.uses))
    demands = [Demand(parse_requirement(line), "the lab") for line in request.requirements]
    wanted = domains(matrix, demands)
    first = {}
    if request.guided:
        planned = locking.plan(locking.Request(target=target, demands=demands), knowledge)
        if isinstance(planned, locking.Refusal):
            return None
        first = {name: matrix.axis(name).bit(planned.versions[name]) for name in wanted}

    def newest_first(name: str) -> list[int]:
        dated = request.when if request.held or not matrix.is_indirect(name) else None
        return as_of(matrix.axis(name), dated or knowledge.date)

    answer = Problem(matrix, wanted).solve(wanted, ordering(matrix, first, newest_first))
    if answer is None:
        return None
    versions = versions_of(matrix, answer)
    added = sorted(undeclared_needs(matrix, versions))
    pins = tuple(f"{name}=={version}" for name, version in versions.items() if version)
    return Trial(request.python, (*request.requirements, *added), request.when if request.held else None, pins)
