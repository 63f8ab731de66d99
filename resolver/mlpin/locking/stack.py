"""From inputs to a planned stack, choosing the Python and the torch build where the user left them open."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mlpin.errors import InputError
from mlpin.locking import adapt
from mlpin.locking.era import era
from mlpin.locking.inputs import Inputs
from mlpin.locking.result import Fault, fault
from mlpin.machine.model import Target, numbers
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix, Versions
from mlpin.solver import demands as asked
from mlpin.solver.addresses import is_unpinned_repository
from mlpin.solver.demands import Demand
from mlpin.solver.plan import Plan, Refusal, Request, plan
from mlpin.solver.python import has_wheels, pythons_near

Survey = Callable[[Matrix, Sequence[Demand]], Iterable[Fault]]
"""Finds the faults that only the index can tell."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Stack:
    request: Request
    """With the remedy for each fault applied."""
    plan: Plan | None = None
    """None if no change of the user's pins helps."""
    faults: Sequence[Fault] = ()
    """What is wrong with the request as it was made. Only `--repair` goes on regardless."""
    loosened: Versions = field(default_factory=dict)
    """The pins that only spoke of the author's machine."""

    @property
    def findings(self) -> list[Finding]:
        return list(dict.fromkeys(finding for each in self.faults for finding in each.findings))

    @property
    def moves(self) -> dict[str, str | None]:
        return {name: version for each in self.faults for name, version in each.moves.items()}

    @property
    def repairs(self) -> dict[str, str]:
        """Why each of the user's requirements had to move: the first reason that was found."""
        return {name: each.reason_for(name) for each in reversed(self.faults) for name in each.moves}

    def mended(self, faults: Iterable[Fault], knowledge: Knowledge, *, firm: bool = False) -> Stack:
        """Planned anew with these remedied, and what else the matrix finds. `firm`: it may not undo them."""
        found = list(faults)
        request = _moved(self.request, found, firm)
        outcome = plan(request, knowledge)
        if isinstance(outcome, Refusal):
            found.append(Fault(outcome.findings, outcome.fix))
            request = _moved(request, found[-1:])
            outcome = plan(request, knowledge) if outcome.fix else outcome
        planned = outcome if isinstance(outcome, Plan) else None
        return replace(self, request=request, plan=planned, faults=[*self.faults, *found])


def stacks(
    inputs: Inputs, base: Request, knowledge: Knowledge, survey: Survey | None, *, python_fixed: bool
) -> Iterator[Stack]:
    """A stack for each Python that suits the project, likeliest first. If none does, the one nearest to working."""
    base = replace(base, era="" if base.as_of else era(inputs, base.target, knowledge))
    tried = []
    for python in [base.target.python] if python_fixed else _pythons(inputs, base.target, knowledge):
        stack = _stack(inputs, replace(base, target=replace(base.target, python=python)), knowledge, survey)
        tried.append(stack)
        if not any(map(_turns_on_python, stack.findings)):
            yield stack
    if all(any(map(_turns_on_python, stack.findings)) for stack in tried):
        yield min(tried, key=lambda stack: (stack.plan is None, len(stack.moves)))


def _pythons(inputs: Inputs, target: Target, knowledge: Knowledge) -> list[str]:
    """The detected one, then older ones, then newer: those with wheels of the covered packages, if any has."""
    stated = [file.python for file in inputs.files]
    allowed = pythons_near(target.python, stated)
    if not allowed:
        raise InputError(f"no Python meets {' and '.join(filter(None, stated))}")
    allowed.sort(key=lambda python: numbers(python) > numbers(target.python))
    demands = adapt.portable(inputs.demands(target)).demands
    matrix = Matrix(knowledge, target, Context(seen=asked.pins(demands)))
    return [python for python in allowed if has_wheels(matrix, demands, python)] or allowed[:1]


def _turns_on_python(finding: Finding) -> bool:
    return "Python" in finding.message


def _stack(inputs: Inputs, base: Request, knowledge: Knowledge, survey: Survey | None) -> Stack:
    """With the torch build that the project names, unless that cannot run or the default index has the same."""
    target = base.target
    own = adapt.portable([*inputs.demands(target), *base.demands])
    overridden = {wanted.name for file in inputs.files for wanted in file.overrides}
    code, context = inputs.from_code, replace(base.context, overridden=overridden)
    request = replace(base, demands=own.demands, of_its_time=bool(code or base.era))
    matrix = Matrix(knowledge, target, Context(seen=asked.pins(own.demands)))
    if hopeless := list(adapt.at_odds(matrix, own.demands)):
        return Stack(request=request, faults=hopeless[:1])
    faults = [*adapt.unpublished(matrix, own.demands), *(_tips(matrix, own.demands) if inputs.recipe.repair else ())]
    faults += adapt.unbuildable(matrix, own.demands)
    faults += survey(matrix, _moved(request, faults).demands) if survey else ()

    def planned(on: Target) -> Stack:
        for each in code.contexts(context, repair=inputs.recipe.repair) if code else [context]:
            start = Stack(request=replace(request, target=on, context=each), loosened=own.loosened)
            if len((stack := start.mended(faults, knowledge)).faults) == len(faults):
                break
        return stack

    stack = planned(target)
    build = next(filter(None, [asked.backend_of(inputs.files, target), *own.builds]), None)
    if not build or not adapt.may_serve(build, target) or _flavor(stack) == build:
        return stack
    other = planned(replace(target, torch_backend=build))
    return other if other.plan and (not stack.plan or len(other.moves) <= len(stack.moves)) else stack


def _flavor(stack: Stack) -> str | None:
    return stack.plan.build.flavor if stack.plan and stack.plan.build else None


def _tips(matrix: Matrix, demands: Sequence[Demand]) -> Iterator[Fault]:
    for wanted in (demand.wanted for demand in demands):
        if is_unpinned_repository(wanted.url) and matrix.axis(wanted.name).covered:
            yield fault(wanted, "from-repository", "a release instead of a repository's tip", "")


def _moved(request: Request, faults: Sequence[Fault], firm: bool = False) -> Request:
    moves = {name: version for each in faults for name, version in each.moves.items()}
    demands = []
    for demand in request.demands:
        if demand.wanted.name not in moves or not demand.negotiable:
            demands.append(demand)
        elif (version := moves[demand.wanted.name]) is not None:
            wanted = replace(demand.wanted, url="", editable=False, specifier=version and f"=={version}")
            demands.append(replace(demand, wanted=wanted, negotiable=not firm))
    return replace(request, demands=demands)
