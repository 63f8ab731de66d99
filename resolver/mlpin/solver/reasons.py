"""Why each covered package is not at its newest release."""

from __future__ import annotations

from mlpin.matrix.axis import bits
from mlpin.matrix.matrix import Conflict, Versions
from mlpin.matrix.verdict import describe
from mlpin.solver.plan import Plan
from mlpin.solver.problem import declared_needs


def held_back(plan: Plan, versions: Versions) -> dict[str, str]:
    """One line for each version that mlpin, and not the user, held back. Also for each package that it added."""
    added = plan.added.keys() - {demand.wanted.name for demand in plan.request.demands if demand.installs}
    added -= declared_needs(plan.matrix, plan.versions)
    reasons = {name: f"added: {plan.added[name]} imports it without declaring it" for name in sorted(added)}
    before = {conflict.rule.id for conflict in plan.matrix.broken(versions, closed=False)}
    for name, version in versions.items():
        axis = plan.matrix.axis(name)
        newer = axis.choosable & -(axis.bit(version) << 1) if axis.covered else 0
        if newer and (reason := _reason(plan, versions, name, newer, before)):
            reasons[name] = "; ".join(filter(None, (reasons.get(name), f"held back: {reason}")))
    return {name: reason for name, reason in reasons.items() if name in versions}


def _reason(plan: Plan, versions: Versions, name: str, newer: int, before: set[str]) -> str:
    """`before` are the ids of the rules that strike `versions` already."""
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
    newest = 1 << runnable.bit_length() - 1
    trial = {**versions, name: axis.version(newest)}
    struck = [c for c in matrix.broken(trial, closed=False) if name in c.masks and c.rule.id not in before]

    def is_reason(conflict: Conflict) -> bool:
        """A newer release may well need newer libraries. That counts only where they cannot be had."""
        others = conflict.masks.keys() - {name}
        follows = conflict.rule.evidence == "declared" and all(map(matrix.is_indirect, others))
        return not follows or any(not plan.allowed.get(other, -1) & ~conflict.masks[other] for other in others)

    if reasons := [c for c in struck if is_reason(c) or next(iter(c.masks)) != name]:
        conflict = min(
            reasons,
            key=lambda conflict: (
                not conflict.fatal,
                conflict.rule.evidence == "declared",
                -(conflict.masks[name] & newer).bit_count(),
            ),
        )
        return describe(matrix, conflict, {other: trial.get(other) for other in conflict.masks}, "error").message
    if plan.request.existing.get(name, "").partition("+")[0] == versions[name].partition("+")[0]:
        return "kept from the earlier lock; --upgrade lets it move"
    if plan.guide and plan.guide.freeze.get(name) == versions[name].partition("+")[0]:
        return f"as in the recorded run nearest to this request ({plan.guide.id})"
    return f"the release of {plan.request.as_of}" if plan.request.as_of else "nearest in time to the rest of the stack"
