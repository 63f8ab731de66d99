"""Holds the rules against the recorded runs. Users are shown both as true, so they must agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlpin.lab.sweep import ACCUMULATION, serves
from mlpin.machine.model import Machine, Target
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Conflict, Context, Matrix
from mlpin.matrix.run import SMOKE, Run
from mlpin.matrix.task import Task
from mlpin.solver.guide import vouches


@dataclass(frozen=True, slots=True)
class Comparison:
    run: Run
    subject: str
    """`smoke`, `accumulation` or a task."""
    errors: tuple[str, ...]
    """What the probes found."""
    rules: tuple[str, ...]
    """The ids of the rules by which it should fail."""

    @property
    def is_hole(self) -> bool:
        return bool(self.errors) and not self.rules

    @property
    def is_false_alarm(self) -> bool:
        return bool(self.rules) and not self.errors


def conflicts(knowledge: Knowledge, run: Run, uses: Sequence[str] = ()) -> list[Conflict]:
    """What the matrix has against the environment of a run."""
    machine = Machine(platform=run.platform, gpus=() if run.device == "cpu" else None)
    target = Target(python=run.python, machines=(machine,), torch_backend="pypi")
    return Matrix(knowledge, target, Context(seen=run.freeze, uses=uses)).broken(run.freeze, closed=True)


def compare(knowledge: Knowledge, run: Run, tasks: Sequence[Task] = ()) -> Iterator[Comparison]:
    """Smoke first and, where that passed, accumulation and each of `tasks` that was probed."""
    struck = conflicts(knowledge, run)
    # Smoke does not import every package, so it may be a task's probe that meets the foretold error.
    foretold = tuple(conflict.rule.error for conflict in struck if conflict.fatal and conflict.rule.error)
    later = tuple(error for error in _errors(run, list(run.probes)) if error.startswith(foretold))
    yield Comparison(run, SMOKE, _errors(run, [SMOKE]) or later, _fatal(struck))
    if not run.passed(SMOKE) or _fatal(struck):
        return
    # A trainer that crashes is its task's failure. Rules may also foresee what this probe does not try.
    if wrong := tuple(error for error in _errors(run, [ACCUMULATION]) if "accumulation steps" in error):
        rules = (c.rule.id for c in struck if any("gradient accumulation" in entry for entry in c.rule.breaks))
        yield Comparison(run, ACCUMULATION, wrong, tuple(rules))
    for task in tasks:
        probed = _errors(run, task.probes) or vouches(run, task.probes)
        if task.probes and probed and serves(run.freeze, task):
            uses = [entry for entry in task.uses if "gradient accumulation" not in entry]
            rules_for_task = _fatal(conflicts(knowledge, run, uses)) if struck else ()
            yield Comparison(run, task.name, _errors(run, task.probes), rules_for_task)


def _errors(run: Run, probes: Sequence[str]) -> tuple[str, ...]:
    outcomes = (run.probes[probe] for probe in probes if probe in run.probes)
    return tuple(dict.fromkeys(error for outcome in outcomes for error in outcome.failed.values()))


def _fatal(struck: Sequence[Conflict]) -> tuple[str, ...]:
    """A broken triton fails a probe only through a package that imports it, which then has a rule of its own."""
    return tuple(dict.fromkeys(c.rule.id for c in struck if c.fatal and c.rule.packages[0] != "triton"))
