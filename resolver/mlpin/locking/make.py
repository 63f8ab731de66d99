"""Makes a new plan or lock from inputs that have been read."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mlpin.errors import MlpinError
from mlpin.inputs.environment import find_environment
from mlpin.inputs.model import Settings
from mlpin.inputs.requirement import parse_requirement
from mlpin.locking.inputs import Inputs
from mlpin.locking.newer import newer_than_known, with_links
from mlpin.locking.result import LockResult, note
from mlpin.locking.stack import Stack, stacks
from mlpin.locking.summary import describe_plan
from mlpin.machine.builds import build_of
from mlpin.machine.model import Target
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Versions
from mlpin.matrix.run import Run
from mlpin.solver.demands import Demand, pins
from mlpin.solver.plan import Refusal, Request

if TYPE_CHECKING:
    from mlpin.locking.complete import Completed
    from mlpin.locking.finish import Finished
    from mlpin.locking.resolver import Resolver


@dataclass(frozen=True)
class Making:
    inputs: Inputs
    target: Target
    settings: Settings
    knowledge: Knowledge
    existing: Versions
    python: str | None
    """The user's interpreter or environment, if they named one."""
    python_fixed: bool
    progress: Callable[[str], None]
    bans: tuple[Demand, ...] = ()
    """What `--verify` has ruled out."""
    links: Context = field(default_factory=Context)
    """What has been read from releases newer than the knowledge."""

    def planned(self) -> LockResult:
        refusals = []
        for outcome in self._stacks(Context()):
            if isinstance(outcome, Stack):
                result = describe_plan(outcome, self.inputs)
                return replace(result, findings=[*self._python_note(result.target), *result.findings])
            refusals.append(outcome)
        return self._refused(*refusals[0])

    def written(self, path: Path) -> LockResult:
        from mlpin.locking.finish import write

        outcome = self.finishing(path)
        return outcome if isinstance(outcome, LockResult) else write(outcome(None), path)

    def finishing(self, path: Path) -> Callable[[Run | None], Finished] | LockResult:
        """A refusal, or what makes the lock's text, given the run that it has just passed if there is one."""
        from mlpin.locking.complete import as_refusal
        from mlpin.solver.closure import BuildFailure, Unsatisfiable, versions_in

        refusals: list[tuple[Target, Refusal]] = []
        failures: list[BuildFailure] = []
        for outcome in self._stacks(self.links):
            if not isinstance(outcome, Stack):
                refusals.append(outcome)
                continue
            request = outcome.plan.request
            resolver, repairs = self._resolver(request.target), dict(outcome.repairs)
            try:
                completed = self._complete(outcome, resolver, repairs)
            except Unsatisfiable as error:
                refusals.append((request.target, as_refusal(error, request.demands)))
                if "Python" not in str(error):
                    break
            except BuildFailure as error:  # as old pins do on a Python that is too new for them
                failures.append(error)
            else:
                versions = versions_in(completed.entries)
                links = with_links(self.links, versions, self.knowledge, resolver.indexes.main, self.progress)
                if links is not self.links:
                    return replace(self, links=links).finishing(path)
                return partial(self._finish, completed, repairs, resolver, path)
        newer = newer_than_known(pins(self.inputs.demands(self.target)), self.knowledge)
        if newer and not self.links.own_links:  # what breaks the last known release may have been mended since
            return replace(self, links=replace(self.links, own_links=newer.keys())).finishing(path)
        if failures:
            raise MlpinError(f"{failures[0]}\nIt has no wheel for this target; a newer pin, or --repair, may avoid it.")
        return self._refused(*refusals[0])

    def _finish(
        self, completed: Completed, repairs: Versions, resolver: Resolver, path: Path, passed: Run | None
    ) -> Finished:
        from mlpin.locking.finish import finish

        target = replace(self.target, python=completed.plan.request.target.python)
        done = finish(completed, self.inputs, repairs, resolver.build_constraints, path, target, self.settings, passed)
        return replace(done, result=replace(done.result, findings=[*self._python_note(target), *done.result.findings]))

    def _complete(self, stack: Stack, resolver: Resolver, repairs: dict[str, str]) -> Completed:
        from mlpin.locking.complete import complete, repaired

        self.progress(f"Resolving for Python {stack.plan.request.target.python} on {self.target.platform}")
        return repaired(stack.plan, resolver, repairs) if self.inputs.recipe.repair else complete(stack.plan, resolver)

    def _stacks(self, context: Context) -> Iterator[Stack | tuple[Target, Refusal]]:
        kept = {wanted.name: wanted.pin or "" for wanted in map(parse_requirement, self.inputs.recipe.keep)}
        builds = {"torch": build_of(kept["torch"], self.target, self.knowledge)} if "torch" in kept else {}
        request = Request(
            target=self.target,
            demands=self.bans,
            tasks=self.inputs.tasks,
            context=replace(context, builds=builds),
            existing=self.existing,
            as_of=self.inputs.recipe.as_of,
        )
        return stacks(self.inputs, request, self.knowledge, python_fixed=self.python_fixed)

    def _resolver(self, target: Target) -> Resolver:
        from mlpin.locking.resolver import Resolver
        from mlpin.matrix.conditions import marker_holds
        from mlpin.solver.indexes import choose_indexes

        return Resolver(
            indexes=choose_indexes(self.inputs.index_options),
            interpreter=str(find_environment(self.python).interpreter) if self.python else sys.executable,
            torch_index=self.inputs.recipe.torch_index,
            overrides=[w for file in self.inputs.files for w in file.overrides if marker_holds(w.marker, target)],
            progress=self.progress,
            preferences=dict(self.existing),
        )

    def _python_note(self, target: Target) -> list[Finding]:
        if target.python == self.target.python:
            return []
        message = f"this project needs Python {target.python}, not the {self.target.python} that was found"
        why = f"--python-version {self.target.python} shows the pins that would have to move."
        return [note("python-chosen", message, why=why)]

    def _refused(self, target: Target, refusal: Refusal) -> LockResult:
        fix = [name + (version and f"=={version}") for name, version in refusal.fix.items()]
        found = self.inputs.from_code.refused(refusal.findings) if self.inputs.from_code else refusal.findings
        hints = []
        if self.inputs.files and not self.inputs.recipe.repair:
            hints.append(note("try-repair", "--repair moves as few pins as it can, and lists each change"))
        return LockResult(status="refused", target=target, findings=[*found, *hints], fix=fix)
