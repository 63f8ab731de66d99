"""Why each covered package is not at its newest release."""

from __future__ import annotations

from mlpin.matrix.axis import bits
from mlpin.matrix.matrix import Versions
from mlpin.matrix.verdict import describe
from mlpin.solver.plan import Plan


def held_back(plan: Plan, versions: Versions) -> dict[str, str]:
    """One line for each version that mlpin, and not the user, held back. Also for each package that it added."""
    added = plan.added.keys() - {demand.wanted.name for demand in plan.request.demands if demand.installs}
    reasons = {name: f"added: {plan.added[name]} imports it without declaring it" for name in sorted(added)}
    for name, version in versions.items():
        axis = plan.matrix.axis(name)
        newer = plan.matrix.axis(name).choosable & -(axis.bit(version) << 1) if axis.covered else 0
        if newer and (reason := _reason(plan, versions, name, newer)):
            reasons[name] = "; ".join(filter(None, (reasons.get(name), f"held back: {reason}")))
    return {name: reason for name, reason in reasons.items() if name in versions}


def _reason(plan: Plan, versions: Versions, name: str, newer: int) -> str:
    matrix, axis = plan.matrix, plan.matrix.axis(name)
    for demand in (demand for demand in plan.request.demands if demand.wanted.name == name):
        newer &= axis.mask(demand.wanted.specifier)
        if not newer or demand.wanted.url:
            return str(demand) if demand.reason else ""
    obstacles = list(matrix.obstacles(name, newer))
    runnable = newer & ~sum(conflict.masks[name] for conflict in obstacles)
    if not runnable:
        following = next(bits(newer))
        conflict = next(conflict for conflict in obstacles if conflict.masks[name] & following)
        return describe(matrix, conflict, {name: axis.version(following)}, "error").message
    trial = {**versions, name: axis.version(1 << runnable.bit_length() - 1)}
    struck = [conflict for conflict in matrix.broken(trial, closed=True) if name in conflict.masks]
    before = {conflict.rule.id for conflict in matrix.broken(versions, closed=True)}

    def is_real(other: str) -> bool:  # a newer release may well need newer libraries, which is no reason
        return other == name or not matrix.is_indirect(other)

    real = [
        c for c in struck if c.rule.id not in before and (c.rule.evidence != "declared" or all(map(is_real, c.masks)))
    ]
    if real:
        conflict = min(real, key=lambda conflict: not conflict.fatal)
        return describe(matrix, conflict, {other: trial.get(other) for other in conflict.masks}, "error").message
    if plan.request.existing.get(name, "").partition("+")[0] == versions[name].partition("+")[0]:
        return "kept from the earlier lock; --upgrade lets it move"
    if plan.guide and plan.guide.freeze.get(name) == versions[name].partition("+")[0]:
        return f"as in the recorded run nearest to this request ({plan.guide.id})"
    return f"the release of {plan.request.as_of}" if plan.request.as_of else "nearest in time to the rest of the stack"
