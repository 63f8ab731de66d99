"""From inputs to a planned stack, choosing the Python and the torch build where the user left them open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mlpin.errors import InputError
from mlpin.inputs.requirement import parse_requirement
from mlpin.locking import adapt
from mlpin.locking.inputs import Inputs
from mlpin.machine.model import Target
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix, Versions
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.plan import Plan, Refusal, Request, plan
from mlpin.solver.python import has_wheels, pythons_near

PYTHONS_TRIED = 4


@dataclass(frozen=True, kw_only=True, slots=True)
class Stack:
    plan: Plan
    repairs: Versions = field(default_factory=dict)
    """Why each of the user's pins that was moved had to be."""


def stacks(
    inputs: Inputs, base: Request, knowledge: Knowledge, *, python_fixed: bool
) -> Iterator[Stack | tuple[Target, Refusal]]:
    """The outcome on each Python that is in question, nearest to the detected one first."""
    stated = [file.python for file in inputs.files]
    pythons = [base.target.python] if python_fixed else pythons_near(base.target.python, stated)
    if not pythons:
        raise InputError(f"no Python meets {' and '.join(filter(None, stated))}")
    if not python_fixed:
        demands = inputs.demands(base.target)
        matrix = Matrix(knowledge, base.target, Context(seen=asked.pins(demands)))
        pythons.sort(key=lambda python: not has_wheels(matrix, demands, python))
    era = "" if base.as_of else adapt.era(inputs, base.target, knowledge)
    for python in pythons[:PYTHONS_TRIED]:
        target = replace(base.target, python=python)
        demands, builds = adapt.portable([*inputs.demands(target), *base.demands])
        builds = [*filter(None, [asked.backend_of(inputs.files, target)]), *builds]
        overridden = {wanted.name for file in inputs.files for wanted in file.overrides}
        request = replace(
            base,
            demands=demands,
            era=era,
            of_its_time=bool(inputs.from_code),
            context=replace(base.context, overridden=overridden),
        )
        *preferred, plain = adapt.targets(target, builds)
        code, repair = inputs.from_code, inputs.recipe.repair
        outcomes = (
            _stack(replace(request, target=each, context=context), knowledge, repair)
            for each in (*preferred, plain)
            for context in (code.contexts(request.context, repair=repair) if code else [request.context])
        )
        refusal = Refusal([])
        for outcome in outcomes:
            if isinstance(outcome, Stack):
                yield outcome
                break
            refusal = outcome
        else:
            yield target, refusal


def _stack(request: Request, knowledge: Knowledge, repair: bool) -> Stack | Refusal:
    matrix = Matrix(knowledge, request.target, Context(seen=asked.pins(request.demands)))
    tips = [
        d for d in request.demands if adapt.is_unpinned_repository(d.wanted.url) and matrix.axis(d.wanted.name).covered
    ]
    released = {demand.wanted.name: "a release instead of a repository's tip" for demand in tips if repair}
    request = replace(request, demands=[asked.unbound(d) if repair and d in tips else d for d in request.demands])
    unreachable = adapt.unreachable_pins(matrix, request.demands)
    request = replace(
        request, demands=[_instead(d, unreachable[d].fix[0]) if d in unreachable else d for d in request.demands]
    )
    found: list[Finding] = list(unreachable.values())
    outcome = plan(request, knowledge)
    fix = {f.packages[0]: f.fix[0].partition("==")[2] for f in found}
    if isinstance(outcome, Refusal):
        found += outcome.findings
        fix |= outcome.fix
        if repair and outcome.fix:
            outcome = plan(replace(request, demands=_repaired(request.demands, outcome.fix)), knowledge)
    if isinstance(outcome, Refusal) or (found and not repair):
        return Refusal(found, fix)
    told = sorted(found, key=lambda finding: finding.id != "no-working-set")
    return Stack(plan=outcome, repairs=released | {name: f.message for f in told for name in f.packages if name in fix})


def _repaired(demands: Sequence[Demand], fix: Versions) -> list[Demand]:
    def mend(demand: Demand) -> Demand:
        version = fix[demand.wanted.name]
        return _instead(demand, demand.wanted.name + (version and f"=={version}"))

    return [mend(demand) if demand.wanted.name in fix and demand.negotiable else demand for demand in demands]


def _instead(demand: Demand, requirement: str) -> Demand:
    return replace(demand, wanted=replace(demand.wanted, url="", specifier=parse_requirement(requirement).specifier))
