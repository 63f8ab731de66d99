"""Picks the stack: a release of each covered package, and the torch build. Offline.

Among the sets that no rule forbids it prefers the user's existing lock, then a recorded good run, then the set
nearest to a recorded run or, failing that, nearest in time to the pins.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from itertools import islice

from mlpin.machine.model import Build, Target
from mlpin.matrix.axis import bits
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import PREBUILT, Conflict, Context, Domains, Matrix, Versions
from mlpin.matrix.run import Run
from mlpin.matrix.task import Task
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.guide import probes_of, ranked, stack_day, vouches
from mlpin.solver.mend import smallest_change
from mlpin.solver.order import day_of, staying_near
from mlpin.solver.problem import Problem, strikes, undeclared_needs, versions_of
from mlpin.solver.refusal import clashes, loosened, nearest

RUNS_TRIED = 30
WARNINGS_TRIED = 6
DETOUR = 183
"""The most days by which the stack may age to avoid a warning about a fault that announces itself."""
NEARBY = 120
"""The most days by which a recorded run may differ from a stack of its time, and still be followed."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    target: Target
    demands: Sequence[Demand]
    tasks: Sequence[Task] = ()
    context: Context = field(default_factory=Context)
    existing: Versions = field(default_factory=dict)
    """The versions of an earlier lock, which move only where they must."""
    as_of: str = ""
    """Take the stack of this day."""
    era: str = ""
    """The project's own date, which settles what its requirements leave open."""
    of_its_time: bool = False
    """Keep to that date, or to the newest releases allowed: code relies on more than the names that were linked."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Plan:
    request: Request
    matrix: Matrix
    versions: Versions
    """Without local versions. Empty for a package whose release the installer will settle."""
    allowed: Domains
    """What else each package could have been."""
    build: Build | None
    guide: Run | None
    followed: bool
    """Whether every covered release is the guide's."""
    added: Versions
    """Packages that are imported without being declared, each with the one that imports it."""

    @property
    def recorded(self) -> Run | None:
        """The run that answered this very request on this target, so that nothing is left to search."""
        run, request = self.guide, self.request
        if run is None or not self.followed or run.as_of or request.existing:
            return None
        names = {d.wanted.name for d in request.demands if d.installs and not d.supplied}
        fits = all(
            d.supplied or ((self.matrix.axis(d.wanted.name).covered or not d.wanted.specifier) and not d.wanted.url)
            for d in request.demands
        ) and not any(d.wanted.extras for d in request.demands)
        same = names <= set(run.requested) <= names | self.added.keys() and self.added.keys() <= run.freeze.keys()
        default = self.build is None or self.build.backend == "pypi"
        return run if fits and same and default and ran_here(run, request) else None


@dataclass(frozen=True, slots=True)
class Refusal:
    findings: Sequence[Finding]
    fix: Versions = field(default_factory=dict)
    """The nearest pins that do work."""


def ran_here(run: Run, request: Request) -> bool:
    """Whether a run passed the request's probes on its Python and platform."""
    here = (run.python, run.platform) == (request.target.python, request.target.platform)
    return here and vouches(run, probes_of(request.tasks))


def plan(request: Request, knowledge: Knowledge) -> Plan | Refusal:
    context = replace(
        request.context,
        seen={**asked.pins(request.demands), **request.context.seen},
        uses=[*request.context.uses, *(use for task in request.tasks for use in task.uses)],
        extras=asked.extras(request.demands),
        rules=[*request.context.rules, *asked.built_for(request.demands)],
    )
    asked_for = (rule for name in {d.wanted.name for d in request.demands} for rule in knowledge.rules(name))
    if any(PREBUILT in rule.breaks for rule in asked_for):
        prebuilt = Matrix(knowledge, request.target, replace(context, uses=[*context.uses, PREBUILT]))
        if found := _Planner(request, prebuilt).best():
            return found
    matrix = Matrix(knowledge, request.target, context)
    if found := _Planner(request, matrix).best():
        return found
    problem = Problem(matrix, loosened(matrix, request.demands))
    return Refusal(clashes(problem, request.demands), nearest(problem, request.demands))


def _outside(domains: Domains, conflicts: Sequence[Conflict]) -> Domains:
    """Narrowed for each conflict that only one of its packages can escape."""
    left = dict(domains)
    for conflict in conflicts:
        escapes = [name for name, mask in conflict.masks.items() if left[name] & ~mask]
        if len(escapes) <= 1:
            name = escapes[0] if escapes else next(iter(conflict.masks))
            left[name] &= ~conflict.masks[name]
    return left


class _Planner:
    def __init__(self, request: Request, matrix: Matrix) -> None:
        self._request, self._matrix = request, matrix
        self._problem = Problem(matrix, asked.domains(matrix, request.demands))
        self._ranking: list[tuple[float, Run]] = []

    def best(self) -> Plan | None:
        for restriction in (self._on_confirmed_builds(), {}):
            domains = self._problem.narrow(restriction)
            if domains is not None and (chosen := self._choose(domains, [])):
                return self._without_warnings(chosen, domains)
        return None

    def _on_confirmed_builds(self) -> Domains:
        axis, torch = self._matrix.axis("torch"), self._problem.domains.get("torch", 0)
        builds = ((bit, self._matrix.build(bit)) for bit in bits(torch & axis.listed))
        doubtful = sum(bit for bit, build in builds if isinstance(build, Build) and not build.confirmed)
        return {"torch": torch & ~doubtful} if doubtful else {}

    def _without_warnings(self, chosen: Plan, domains: Domains) -> Plan:
        """Steers round each warning that can be avoided without meeting another, and at a fair price."""
        if self._request.existing or self._request.as_of:
            return chosen
        first, warnings = chosen, self._warnings(chosen)
        avoided: list[Conflict] = []
        for conflict in warnings[:WARNINGS_TRIED]:
            detour = [conflict]
            while conflict in warnings and len(detour) <= WARNINGS_TRIED:
                other = self._choose(_outside(domains, detour), [*avoided, *detour])
                if other is None:
                    break
                left = self._warnings(other)
                new = [warning for warning in left if warning not in warnings]
                cheap = self._standing(other) >= self._standing(chosen) and self._aging(first, other) <= DETOUR
                if not new and (cheap or conflict.rule.is_silent):
                    chosen, warnings, domains = other, left, _outside(domains, detour)
                    avoided += detour
                elif not new:
                    break
                detour += new
        return chosen

    def _warnings(self, chosen: Plan) -> list[Conflict]:
        struck = (conflict for conflict in self._matrix.broken(chosen.versions, closed=False) if not conflict.fatal)
        found = filter(None, map(self._problem.restricted, struck))
        return sorted(found, key=lambda conflict: (not conflict.rule.is_silent, conflict.rule.evidence == "derived"))

    def _standing(self, chosen: Plan) -> tuple[bool, bool]:
        return bool(chosen.guide and chosen.followed), bool(chosen.recorded)

    def _aging(self, before: Plan, after: Plan) -> int:
        axes = {name: self._matrix.axis(name) for name in before.versions.keys() & after.versions.keys()}
        return max(
            day_of(axis, axis.bit(before.versions[name])) - day_of(axis, axis.bit(after.versions[name]))
            for name, axis in axes.items()
        )

    def _choose(self, domains: Domains, avoid: Sequence[Conflict]) -> Plan | None:
        matrix, request, guide = self._matrix, self._request, None
        if avoid and self._problem.narrow(domains) is None:
            return None
        if request.existing:
            current = self._bits(request.existing)
            held = {name: bit for name, bit in current.items() if bit & domains[name] and not matrix.is_indirect(name)}
            answer = smallest_change(self._problem, current, held)
        elif request.as_of:
            answer = self._problem.solve(domains, staying_near(matrix, {}, request.as_of), avoid)
        else:
            guide = self._guide(domains, avoid)
            when = request.era or self._reign(domains, guide)
            near = self._bits(guide.freeze if guide else {})
            if request.era:  # the project's other packages may import pkg_resources, which the run did not need
                near.pop("setuptools", None)
            elif guide and not guide.as_of:  # its indirect packages were the newest, so the ones it lacks should be too
                axes = {name: matrix.axis(name) for name in domains if matrix.is_indirect(name) and name not in near}
                needed = {name: axis for name, axis in axes.items() if not domains[name] & axis.absent}
                near |= {name: 1 << axis.choosable.bit_length() >> 1 for name, axis in needed.items()}
            order = staying_near(matrix, near, when)
            answer = self._problem.solve(self._on_a_torch_that_ran(domains), order, avoid)
            answer = answer or self._problem.solve(domains, order, avoid)
        if answer is None:
            return None
        versions = versions_of(matrix, answer)
        build = matrix.build(answer["torch"]) if versions.get("torch") else None
        supplied = {demand.wanted.name for demand in request.demands if demand.supplied}
        covered = [name for name in versions if matrix.axis(name).covered and name not in supplied]
        return Plan(
            request=request,
            matrix=matrix,
            versions=versions,
            allowed=self._problem.narrow({}) or {},
            build=build if isinstance(build, Build) else None,
            guide=guide,
            followed=guide is not None and all(guide.freeze.get(name) == versions[name] for name in covered),
            added=undeclared_needs(matrix, versions),
        )

    def _on_a_torch_that_ran(self, domains: Domains) -> Domains:
        """Torch is the costliest package to be wrong about, and only some of its releases have run at all."""
        if "torch" not in domains:
            return domains
        axis = self._matrix.axis("torch")
        ran = {axis.bit(run.freeze["torch"]) for _, run in self._ranking if "torch" in run.freeze}
        return {**domains, "torch": domains["torch"] & (sum(ran) | axis.absent)}

    def _bits(self, versions: Versions) -> Domains:
        axes = {name: self._matrix.axis(name) for name in self._problem.domains if name in versions}
        return {name: bit for name, axis in axes.items() if (bit := axis.bit(versions[name]) & axis.listed)}

    def _guide(self, domains: Domains, avoid: Sequence[Conflict]) -> Run | None:
        """The best run that the matrix and the request both allow, or else the nearest."""

        def is_open(run: Run) -> bool:
            own = self._bits(run.freeze)
            return all(bit & domains[name] for name, bit in own.items()) and not any(strikes(c, own) for c in avoid)

        pools = self._runs()
        if avoid:  # a detour looks only at the best of the first ranking, and at the best that it leaves open
            still_open = filter(is_open, (run for distance, run in self._ranking[RUNS_TRIED:] if not distance))
            pools = iter([[*(run for _, run in self._ranking[:RUNS_TRIED]), *islice(still_open, RUNS_TRIED)]])
        is_timely = self._timely(domains, avoid) if self._request.of_its_time else None
        for runs in pools:
            probes = probes_of(self._request.tasks)
            best = ranked(self._matrix, filter(is_timely, runs), domains, probes, self._request.era)
            if not avoid:
                self._ranking = best
            for distance, run in best[:RUNS_TRIED]:
                if not distance and is_open(run) and self._problem.narrow({**domains, **self._bits(run.freeze)}):
                    return run
        return best[0][1] if best else None

    def _timely(self, domains: Domains, avoid: Sequence[Conflict]) -> Callable[[Run], bool]:
        """Whether a run is near the set that the date alone would give."""
        matrix, when = self._matrix, self._request.era or self._reign(domains, None)
        ideal = versions_of(matrix, self._problem.solve(domains, staying_near(matrix, {}, when), avoid) or {})

        @cache
        def dated(name: str, version: str) -> int:
            return day_of(matrix.axis(name), matrix.axis(name).bit(version))

        days = {
            name: dated(name, version) for name, version in ideal.items() if version and not matrix.is_indirect(name)
        }
        return lambda run: all(
            abs(dated(n, run.freeze[n]) - days[n]) <= NEARBY for n in days.keys() & run.freeze.keys()
        )

    def _runs(self) -> Iterator[list[Run]]:
        """Those on this Python; then all, read only if none of those will do."""
        yield self._matrix.knowledge.runs(self._request.target.python)
        yield self._matrix.knowledge.runs()

    def _reign(self, domains: Domains, guide: Run | None) -> str:
        """The last day on which the guide's stack, or else every bounded package, was still the newest."""
        ends = []
        for name, mask in domains.items():
            axis = self._matrix.axis(name)
            if guide and name in guide.freeze:
                mask = axis.bit(guide.freeze[name]) if name == "transformers" else 0
            successor = 1 << (mask & axis.listed).bit_length()
            if not self._matrix.is_indirect(name) and not mask & axis.absent and successor & axis.listed & ~1:
                ends.append(day_of(axis, successor))
        if guide and not ends and "transformers" not in guide.freeze:
            ends.append(stack_day(self._matrix, guide))
        return date.fromordinal(min(ends)).isoformat() if ends else "9999"
