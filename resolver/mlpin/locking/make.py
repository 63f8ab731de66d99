"""Makes a new plan or lock from inputs that have been read."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mlpin.inputs.environment import find_environment
from mlpin.inputs.model import Settings
from mlpin.inputs.requirement import parse_requirement
from mlpin.locking.inputs import Inputs
from mlpin.locking.newer import newer_than_known, with_links
from mlpin.locking.result import LockResult, note
from mlpin.locking.stack import Stack, Survey, stacks
from mlpin.locking.summary import describe_plan
from mlpin.machine.builds import build_of
from mlpin.machine.model import Target
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Versions
from mlpin.matrix.run import Run
from mlpin.solver.demands import Demand, pins
from mlpin.solver.plan import Request

if TYPE_CHECKING:
    from mlpin.locking.client import Client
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
    commits: Mapping[str, str]
    """Those of the existing lock, by the address of each repository."""
    bans: tuple[Demand, ...] = ()
    """What `--verify` has ruled out."""
    links: Context = field(default_factory=Context)
    """What has been read from releases newer than the knowledge."""

    def planned(self) -> LockResult:
        stack = next(self._stacks(Context(), None))
        if stack.plan is None or (stack.faults and not self.inputs.recipe.repair):
            return self._refused(stack)
        result = describe_plan(stack.plan, self.inputs, stack.repairs)
        return replace(result, findings=[*self._python_note(result.target), *result.findings])

    def written(self, path: Path) -> LockResult:
        from mlpin.locking.finish import write

        outcome = self.finishing(path)
        return outcome if isinstance(outcome, LockResult) else write(outcome(None), path)

    def finishing(self, path: Path) -> Callable[[Run | None], Finished] | LockResult:
        """A refusal, or what makes the lock's text, given the run that it has just passed if there is one."""
        from mlpin.locking.client import Client
        from mlpin.locking.mending import settled
        from mlpin.locking.wheels import unserved
        from mlpin.solver.closure import versions_in
        from mlpin.solver.indexes import choose_indexes

        interpreter = str(find_environment(self.python).interpreter) if self.python else sys.executable
        client = Client(choose_indexes(self.inputs.index_options), interpreter)
        proven = [file.python for file in self.inputs.files if file.kind.startswith("conda") or file.generator]
        found = self._stacks(self.links, partial(unserved, client=client, proven=proven))
        stack, resolver, completed = settled(found, partial(self._resolver, client), self.inputs.recipe.repair)
        if completed is None:
            newer = newer_than_known(pins(self.inputs.demands(self.target)), self.knowledge)
            if newer and not self.links.own_links:  # what breaks the last known release may have been mended since
                return replace(self, links=replace(self.links, own_links=newer.keys())).finishing(path)
            return self._refused(stack)
        links = with_links(
            self.links, versions_in(completed.entries), self.knowledge, client.indexes.main, self.progress
        )
        if links is not self.links:
            return replace(self, links=links).finishing(path)
        return partial(self._finish, completed, stack.repairs, resolver, path)

    def _finish(
        self, completed: Completed, repairs: Versions, resolver: Resolver, path: Path, passed: Run | None
    ) -> Finished:
        from mlpin.locking.finish import finish

        target = replace(self.target, python=completed.plan.request.target.python)
        done = finish(completed, self.inputs, repairs, resolver, path, target, self.settings, passed)
        return replace(done, result=replace(done.result, findings=[*self._python_note(target), *done.result.findings]))

    def _stacks(self, context: Context, survey: Survey | None) -> Iterator[Stack]:
        kept = {wanted.name: wanted.pin or "" for wanted in map(parse_requirement, self.inputs.recipe.keep)}
        builds = {"torch": build_of(kept["torch"], self.target, self.knowledge)} if "torch" in kept else {}
        request = Request(
            target=self.target,
            demands=self.bans,
            tasks=self.inputs.tasks,
            context=replace(context, builds=builds, ignored=self.settings.ignore),
            existing=self.existing,
            as_of=self.inputs.recipe.as_of,
        )
        return stacks(self.inputs, request, self.knowledge, survey, python_fixed=self.python_fixed)

    def _resolver(self, client: Client, stack: Stack) -> Resolver:
        from mlpin.locking.resolver import Resolver
        from mlpin.matrix.conditions import marker_holds

        target = stack.request.target
        return Resolver(
            client=client,
            torch_index=self.inputs.recipe.torch_index,
            overrides=[w for file in self.inputs.files for w in file.overrides if marker_holds(w.marker, target)],
            progress=self.progress,
            preferences={**self.existing, **stack.loosened},
            commits=self.commits,
        )

    def _python_note(self, target: Target) -> list[Finding]:
        if target.python == self.target.python:
            return []
        message = f"this project needs Python {target.python}, not the {self.target.python} that was found"
        why = f"--python-version {self.target.python} shows the pins that would have to move."
        return [note("python-chosen", message, why=why)]

    def _refused(self, stack: Stack) -> LockResult:
        moves = stack.moves if stack.plan else {}
        fix = [name + (version and f"=={version}") for name, version in moves.items() if version is not None]
        found = self.inputs.from_code.refused(stack.findings) if self.inputs.from_code else stack.findings
        hints = []
        if self.inputs.files and moves and not self.inputs.recipe.repair:
            hints.append(note("try-repair", "--repair moves as few pins as it can, and lists each change"))
        return LockResult(status="refused", target=stack.request.target, findings=[*found, *hints], fix=fix)
