"""`--constraints-only`: the few bounds that make another resolver land on a working set."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from mlpin.errors import MlpinError
from mlpin.locking.dated import SECURITY
from mlpin.locking.resolver import Resolver
from mlpin.locking.summary import judged
from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.matrix import Versions
from mlpin.solver.closure import versions_in
from mlpin.solver.installer import steering
from mlpin.solver.plan import Plan


def bounds_for(plan: Plan, versions: Versions, resolver: Resolver) -> dict[str, str]:
    """The tasks' bounds, and more towards `versions` until uv, left to itself, picks a set that no rule forbids."""
    demands = plan.request.demands
    goal = {name: version.partition("+")[0] for name, version in versions.items() if is_version(version)}
    bounds: dict[str, str] = {}

    def add(more: Iterable[tuple[str, str]]) -> None:
        for name, bound in more:
            bounds[name] = ",".join(filter(None, (bounds.get(name), bound)))

    add((d.wanted.name, d.wanted.specifier) for d in demands if d.origin.startswith("task ") and d.wanted.specifier)
    add(steering(plan.matrix, demands, {name: goal[name] for name in plan.versions if name in goal}).items())
    # What mlpin learnt on the way is unknown to the user's resolver.
    own = [demand for demand in demands if demand.origin not in ("mlpin", "another requirement")]
    job = replace(resolver.job(replace(plan, request=replace(plan.request, demands=own))), preferences={})
    while True:
        bounded = replace(job, constraints=[*job.constraints, *(name + bound for name, bound in bounds.items())])
        picks = versions_in(resolver.client.resolve(bounded, plan.request.target))
        astray = [name for name in goal if is_version(picks.get(name, "")) and _side(picks[name], goal[name])]
        errors = [finding for finding in judged(plan, picks, closed=True) if finding.severity == "error"]
        if errors:
            chosen = [name for name in errors[0].packages if name in astray][:1] or astray[:1]
            if not chosen:
                raise MlpinError(f"constraints cannot avoid this: {errors[0].message}")
        elif not (chosen := _drifted(plan, astray, picks, resolver.dated)):
            return bounds
        add((name, _side(picks[name], goal[name]) + goal[name]) for name in chosen)


def _side(pick: str, goal: str) -> str:
    return "" if as_release(pick) == as_release(goal) else "<=" if as_release(goal) < as_release(pick) else ">="


def _drifted(plan: Plan, astray: list[str], picks: Versions, dated: Versions) -> list[str]:
    """In an old project: what it names itself first, and then whatever else has still left its series."""
    goal = {**dated, **plan.versions} if plan.request.as_of or plan.request.era else {}
    held = [name for name in astray if goal.get(name) and name not in SECURITY]
    left = [name for name in held if as_release(picks[name]).release[:2] != as_release(goal[name]).release[:2]]
    named = {demand.wanted.name for demand in plan.request.demands}
    # The matrix already speaks for the covered libraries.
    outside = [name for name in left if not plan.matrix.axis(name).covered]
    return [name for name in left if name in named] or outside
