"""The recorded good run that a request should follow."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache
from operator import itemgetter

from mlpin.matrix.matrix import Domains, Matrix
from mlpin.matrix.run import SMOKE, Run
from mlpin.matrix.task import Task
from mlpin.solver.order import day, day_of
from mlpin_knowledge.probes import VERSIONS

_WEIGHTS = {"transformers": 3.0, "trl": 2.0, "torch": 0.5}
"""How much the date of a package says about the rest of the stack. Others count 1, and indirect ones a fifth."""
_A_MISS = 30
"""Days added for any release that a run does not share with the request."""


def probes_of(tasks: Iterable[Task]) -> list[str]:
    return list(dict.fromkeys([SMOKE, *(probe for task in tasks for probe in _probes(task))]))


def _probes(task: Task) -> tuple[str, ...]:
    return (*task.probes, task.command_probe) if task.command else task.probes


def vouches(run: Run, probes: Iterable[str]) -> bool:
    """Whether a run passed these probes as they are today."""
    return all(run.passed(probe) and run.probes[probe].version == VERSIONS.get(probe, 1) for probe in probes)


def stack_day(matrix: Matrix, run: Run) -> int:
    """The date of the package that sets the pace of a run's stack."""
    name = next((name for name in _WEIGHTS if name in run.freeze), None)
    return day_of(matrix.axis(name), matrix.axis(name).bit(run.freeze[name])) if name else day(run.date)


def ranked(
    matrix: Matrix, runs: Iterable[Run], domains: Domains, probes: Sequence[str], era: str
) -> list[tuple[float, Run]]:
    """Good runs with their distance from what the domains allow, which is 0 for one that meets them. Best first.

    Among equals: one that passed the tasks, on this Python, and then the newest or else the nearest to `era`.
    """
    wanted = {name: mask for name, mask in domains.items() if not mask & matrix.axis(name).absent}
    primary = [name for name in wanted if not matrix.is_indirect(name)]

    @cache
    def dated(name: str, version: str) -> int:
        return day_of(matrix.axis(name), matrix.axis(name).bit(version))

    @cache
    def open_days(name: str) -> list[int]:
        return sorted(when for at, when in enumerate(matrix.axis(name).days) if wanted[name] >> at & 1)

    @cache
    def gap(name: str, version: str) -> float:
        axis = matrix.axis(name)
        if not axis.covered or axis.bit(version) & wanted[name] or not wanted[name] & axis.listed:
            return 0
        when, allowed = dated(name, version), open_days(name)
        at = bisect_left(allowed, when)
        days = min(abs(near - when) for near in allowed[max(at - 1, 0) : at + 1])
        return (days + _A_MISS) * (0.2 if matrix.is_indirect(name) else _WEIGHTS.get(name, 1))

    @cache
    def lag(name: str, when: int) -> float:
        """For a package that a run lacks: how long its newest allowed release had been superseded by then."""
        axis, after = matrix.axis(name), 1 << (wanted[name] & matrix.axis(name).listed).bit_length()
        return max(0, when - day_of(axis, after)) if after & axis.listed and after > 1 else 0

    def score(run: Run) -> tuple[float, bool, int, bool, float, bool, str]:
        when = stack_day(matrix, run)
        shared = [name for name in primary if name in run.freeze]
        lacking = [name for name in primary if name not in run.freeze]
        distance = sum(gap(name, run.freeze[name]) for name in wanted if name in run.freeze)
        distance += sum(lag(name, when) for name in lacking)
        days = {name: dated(name, run.freeze[name]) for name in shared}
        if distance:  # far from any run, a stack of one age is the safer model
            distance += sum(abs(days[name] - when) for name in shared if name != "torch") / 10
        if era:
            age = sum(_WEIGHTS.get(name, 1) * max(3 * (d - day(era)), day(era) - d) for name, d in days.items())
        else:
            age = -sum(_WEIGHTS.get(name, 1) * d for name, d in days.items())
        elsewhere = run.python != matrix.target.python
        return distance, not vouches(run, probes), len(lacking), elsewhere, age, run.as_of is not None, run.id

    good = [run for run in runs if vouches(run, [SMOKE]) and any(name in run.freeze for name in primary)]
    # A run says nothing of a package that it lacks, so that is forgiven only for those that few runs have.
    usual = {name for name in primary if 4 * sum(name in run.freeze for run in good) >= len(good)}
    whole = [run for run in good if usual <= run.freeze.keys()] or good
    return [(key[0], run) for key, run in sorted(((score(run), run) for run in whole), key=itemgetter(0))]
