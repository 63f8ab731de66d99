"""The fewest of the user's bounds that must move, and how little, for uv to find an answer.

Each failure of uv names some bounds, of which at least one must go. The cheapest choice that takes one from every
such clash is tried next, so the first choice that works is also the smallest.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mlpin.errors import MlpinError
from mlpin.locking.resolver import Resolver
from mlpin.locking.result import Fault
from mlpin.locking.wheels import anchor, distance, nearest
from mlpin.matrix.axis import satisfies
from mlpin.matrix.finding import Finding
from mlpin.solver import demands as asked
from mlpin.solver.closure import BuildFailure, Entry, Job, Unsatisfiable, versions_in
from mlpin.solver.demands import Demand
from mlpin.solver.plan import Plan, Refusal, plan
from mlpin.solver.problem import Problem

MOST_CLASHES = 40


@dataclass(frozen=True, slots=True)
class _Clash:
    bounds: frozenset[str]
    error: Unsatisfiable | BuildFailure


def faults_of(first: Plan, error: Unsatisfiable | BuildFailure, resolver: Resolver) -> list[Fault]:
    """Every clash among the bounds of a plan that uv has refused. If no move helps, none of them has moves."""
    return _Search(first, resolver).faults(error)


def cheapest(clashes: Sequence[frozenset[str]], price: Mapping[str, float]) -> frozenset[str]:
    """The cheapest set with a member in each of the clashes. Those that share no member are settled apart."""
    if not clashes:
        return frozenset()
    names = set(clashes[0])
    while more := {name for clash in clashes if clash & names for name in clash} - names:
        names |= more
    linked = [clash for clash in clashes if clash & names]
    choices = (
        cheapest([clash for clash in linked if name not in clash], price) | {name}
        for name in sorted(sorted(linked, key=len)[0])
    )
    best = min(choices, key=lambda choice: sum(price[name] for name in choice))
    return best | cheapest([clash for clash in clashes if not clash & names], price)


class _Search:
    def __init__(self, first: Plan, resolver: Resolver) -> None:
        self._first, self._resolver, self._target = first, resolver, first.request.target
        movable = (d.wanted for d in first.request.demands if d.negotiable and d.origin != "mlpin")
        self._bounds = {wanted.name: wanted for wanted in movable if wanted.specifier and not wanted.url}
        self._clashes: list[_Clash] = []

    def faults(self, error: Unsatisfiable | BuildFailure) -> list[Fault]:
        freed: frozenset[str] = frozenset()
        while len(self._clashes) < MOST_CLASHES:
            named = self._named(error, freed) if isinstance(error, Unsatisfiable) else {error.package}
            clash = _Clash(frozenset(named & self._bounds.keys() - freed), error)
            if not clash.bounds:
                if isinstance(error, BuildFailure) and not self._clashes:
                    raise MlpinError(f"{error}\nIts requirements cannot be read: name a wheel or a release of it.")
                return [Fault([self._finding(each)], {}) for each in self._clashes or [clash]]
            self._clashes.append(clash)
            freed = cheapest([each.bounds for each in self._clashes], self._prices())
            self._resolver.progress(f"Trying again without the bounds on {', '.join(sorted(freed))}")
            try:
                return list(self._told(self._shortest(self._moves(freed))))
            except (Unsatisfiable, BuildFailure) as next_error:
                error = next_error
        raise MlpinError(
            f"gave up after {MOST_CLASHES} conflicts among the pins. The last: {self._finding(clash).message}"
        )

    def _named(self, error: Unsatisfiable, freed: Collection[str]) -> set[str]:
        """uv sees the matrix only as ranges, so the bounds that narrowed a range in its chain belong to the clash."""
        matrix = self._first.matrix
        held = {name for name in self._bounds if name not in freed and matrix.axis(name).covered}
        ranged = error.among(name for name in self._first.allowed if name not in held)

        def ranges(loose: Collection[str]) -> list[int | None]:
            allowed = Problem(matrix, asked.domains(matrix, self._without(loose))).narrow({}) or {}
            return [allowed.get(name) for name in ranged]

        before = ranges(freed) if ranged else []
        return error.among(self._bounds) | {name for name in held if ranged and ranges([*freed, name]) != before}

    def _without(self, freed: Collection[str]) -> list[Demand]:
        return [asked.unbound(d) if d.negotiable and d.wanted.name in freed else d for d in self._first.request.demands]

    def _prices(self) -> dict[str, float]:
        """One for a pin. Among equals, what is depended on gives way first, the stack later, and torch last of all."""
        errors = (clash.error for clash in self._clashes if isinstance(clash.error, Unsatisfiable))
        dependents, matrix = {name for error in errors for name in error.dependents}, self._first.matrix
        return {
            name: 1 + 0.01 * (name in dependents) + 0.02 * (not matrix.is_indirect(name)) + 1.5 * (name == "torch")
            for name in self._bounds
        }

    def _moves(self, freed: Collection[str]) -> dict[str, str]:
        """The nearest release of each freed package that lets all the other bounds stand."""
        job = self._job(freed)
        found = versions_in(self._resolver.client.resolve(job, self._target))
        moves: dict[str, str] = {}
        for name in sorted(found.keys() & freed):
            others = {other: version for other, version in found.items() if other != name and version}
            settled = [*job.constraints, *(f"{other}=={version}" for other, version in moves.items())]
            moves[name] = self._nearest(name, replace(job, constraints=settled, preferences=others)) or found[name]
        return {
            name: version for name, version in moves.items() if not satisfies(version, self._bounds[name].specifier)
        }

    def _nearest(self, name: str, job: Job) -> str:
        def attempt(line: str, strategy: str) -> dict[str, Entry]:
            bounded = replace(job, requirements=[*job.requirements, line], options=[strategy, f"--only-binary={name}"])
            return self._resolver.client.resolve(bounded, self._target)

        return nearest(name, anchor(self._bounds[name]), attempt)

    def _shortest(self, moves: dict[str, str]) -> dict[str, str]:
        """Where a pin leaves its series, another in the same clash may do as well with a shorter step."""
        for name in sorted(moves):
            own = [clash.bounds for clash in self._clashes if clash.bounds & moves.keys() == {name}]
            rivals = frozenset.intersection(*own) - {name, "torch"} if own else frozenset()
            for rival in sorted(rivals):
                if name in moves and self._steps({name: moves[name]})[0][0] > -2:
                    with suppress(Unsatisfiable, BuildFailure):
                        other = self._moves(moves.keys() - {name} | {rival})
                        moves = min(moves, other, key=self._steps)
        return moves

    def _steps(self, moves: Mapping[str, str]) -> list[tuple[int, int]]:
        return sorted((distance(anchor(self._bounds[name]), version) for name, version in moves.items()), reverse=True)

    def _job(self, freed: Collection[str]) -> Job:
        looser = plan(replace(self._first.request, demands=self._without(freed)), self._first.matrix.knowledge)
        job = self._resolver.loose_job(self._first if isinstance(looser, Refusal) else looser)
        return replace(job, preferences={**job.preferences, **{name: anchor(self._bounds[name]) for name in freed}})

    def _told(self, moves: Mapping[str, str]) -> Iterator[Fault]:
        for clash in self._clashes:
            yield Fault([self._finding(clash)], {name: moves[name] for name in sorted(clash.bounds & moves.keys())})

    def _finding(self, clash: _Clash) -> Finding:
        error, bounds = clash.error, [self._bounds[name] for name in sorted(clash.bounds)]
        lines = ", ".join(
            wanted.name + wanted.specifier + (f" ({wanted.where})" if wanted.where else "") for wanted in bounds
        )
        return Finding(
            id="no-working-set",
            severity="error",
            packages=tuple(wanted.name for wanted in bounds),
            message=error.gist if isinstance(error, Unsatisfiable) else str(error),
            why=f"Asked for: {lines}." if bounds else str(error),
            evidence="declared",
            where=next((wanted.where for wanted in bounds if wanted.where), None),
        )
