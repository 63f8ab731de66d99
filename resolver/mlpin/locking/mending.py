"""From the planned stacks to a complete set, or else to a full account of what is wrong with the request."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from mlpin.errors import InputError, MlpinError
from mlpin.locking.complete import Completed, complete
from mlpin.locking.repair import faults_of
from mlpin.locking.resolver import Resolver
from mlpin.locking.stack import Stack
from mlpin.solver import demands as asked
from mlpin.solver.closure import BuildFailure, Unsatisfiable
from mlpin.solver.plan import Plan

OTHER_PYTHONS = 3
ROUNDS = 4
"""A move that uv finds may make the matrix move another pin, and that in turn displease uv."""


def settled(
    stacks: Iterator[Stack], resolver_for: Callable[[Stack], Resolver], repair: bool
) -> tuple[Stack, Resolver, Completed | None]:
    """Without `repair`, a stack that has faults is not completed, but it comes back with all of them."""
    stack = next(stacks)
    resolver = resolver_for(stack)
    for _ in range(ROUNDS):
        if (plan := stack.plan) is None:
            return stack, resolver, None
        try:
            if repair or not stack.faults:
                return stack, resolver, _completed(plan, resolver)
            if any(d.wanted.specifier and not plan.matrix.axis(d.wanted.name).covered for d in plan.request.demands):
                resolver.client.resolve(resolver.loose_job(plan), plan.request.target)
            return stack, resolver, None
        except (Unsatisfiable, BuildFailure) as error:
            _reject_slip(error, plan)
            # What a dependency needs of Python shows only now.
            for other in islice(stacks, OTHER_PYTHONS if "Python" in str(error) else 0):
                if other.plan and (repair or not other.faults):
                    with suppress(Unsatisfiable, BuildFailure):
                        return other, (own := resolver_for(other)), _completed(other.plan, own)
            faults = faults_of(plan, error, resolver)
        if not any(fault.moves for fault in faults):
            return replace(stack, plan=None, faults=[*stack.faults, *faults]), resolver, None
        stack = stack.mended(faults, plan.matrix.knowledge, firm=True)
    raise MlpinError(f"gave up after moving {', '.join(stack.moves)}, which does not mean that no set works")


def _completed(plan: Plan, resolver: Resolver) -> Completed:
    resolver.progress(f"Resolving for Python {plan.request.target.python} on {plan.request.target.platform}")
    return complete(plan, resolver)


def _reject_slip(error: Unsatisfiable | BuildFailure, plan: Plan) -> None:
    """A bare name that no index has is a slip of the user's, and no verdict on versions."""
    demands, missing = plan.request.demands, error.missing if isinstance(error, Unsatisfiable) else None
    if missing and any(demand.wanted.name == missing for demand in demands):
        raise InputError(f"the package index has no package named {missing}", asked.places(demands).get(missing))
