"""What is worth running. Each series is a fixed list of requests, so that machines can share it without talking."""

from __future__ import annotations

import calendar
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from mlpin.machine.model import Machine, Target
from mlpin.matrix.catalog import Release
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Matrix
from mlpin.matrix.run import STACK
from mlpin.solver.problem import Problem

FIRST_DAY = date(2023, 1, 1)

BUILDS = {
    "3.11": ("2.4.1", "2.6.0", "2.7.1", "2.9.1", "2.14.1", "2.16.0"),
    "3.10": ("1.13.1", "2.0.1", "2.2.2", "2.14.1"),
    "3.12": ("2.16.0",),
    "3.9": ("2.7.1",),
    "3.13": ("2.16.0",),
}
"""The releases of torch that the lab installs, for each Python. Each costs 2 to 6 GB, so they are a sample."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    """Something to ask the matrix for. Its answer is then run."""

    python: str
    requirements: tuple[str, ...]
    when: str | None = None
    """The day from which to take what is left open; the newest if None."""
    held: bool = False
    """Whether indirect dependencies are of that day too, rather than the newest."""
    uses: tuple[str, ...] = ()
    guided: bool = False
    """Whether to follow recorded runs, as `mlpin lock` does. Requests that explore would only find them again."""

    def __str__(self) -> str:
        dated = f" ({'as of' if self.held else 'the stack of'} {self.when})" if self.when else ""
        return f"Python {self.python}: {' '.join(self.requirements)}{dated}"


def tasks(knowledge: Knowledge, seed: int) -> Iterator[Request]:
    """The newest stack for each task, on every Python and torch."""
    for task in map(knowledge.task, knowledge.task_names()):
        wanted = tuple(text for text, _ in task.bounds())
        for python, torches in BUILDS.items() if task.probes else ():
            for torch in reversed(torches):
                yield Request(python=python, requirements=(*wanted, f"torch=={torch}"), uses=task.uses)


def months(knowledge: Knowledge, seed: int) -> Iterator[Request]:
    """The stack of each month's last day, with the indirect dependencies of then and of today."""
    for day in _month_ends(knowledge):
        for held in (True, False):
            yield _request(*_build_of(knowledge, day), {}, when=day, held=held)


def lines(knowledge: Knowledge, seed: int) -> Iterator[Request]:
    """The last release of each minor line, with the newest of everything else that the matrix allows."""
    for package in STACK[1:]:
        last = {tuple(release.version.split(".")[:2]): release for release in _releases(knowledge, package)}
        for release in reversed(last.values()):
            yield _request(*_build_of(knowledge, knowledge.date), {package: release.version})


def edges(knowledge: Knowledge, seed: int) -> Iterator[Request]:
    """Each month's stack, with each package in turn moved by 3 to 20 months."""
    chance = random.Random(seed)
    for day in _month_ends(knowledge):
        stack = {package: _current(knowledge, package, day) for package in STACK[1:]}
        for package in stack:
            moved = {**stack, package: _current(knowledge, package, _shifted(day, chance))}
            yield _request(*_build_of(knowledge, day), moved, when=day)


def corners(knowledge: Knowledge, seed: int) -> Iterator[Request]:
    """For each two packages, the pairs furthest apart that the matrix allows. The smallest fixes land on them."""
    python = next(iter(BUILDS))
    matrix = Matrix(knowledge, Target(python=python, machines=(Machine(platform="linux", gpus=()),)))
    problem = Problem(matrix, {name: matrix.axis(name).choosable for name in STACK})
    for old in STACK[1:]:
        seen = set()
        for release in _releases(knowledge, old):
            allowed = problem.narrow({old: matrix.axis(old).bit(release.version)}) or {}
            for new in filter(allowed.get, STACK[1:]):
                newest = matrix.axis(new).release(allowed[new])
                if newest.date > release.date and (new, newest.version) not in seen:
                    seen.add((new, newest.version))
                    pins = {old: release.version, new: newest.version}
                    yield _request(*_build_of(knowledge, newest.date), pins, when=newest.date)


def draws(knowledge: Knowledge, seed: int) -> Iterator[Request]:
    """Requests as people make them: one to four pins, most of one time and some of another."""
    chance = random.Random(seed)
    for _ in range(200):
        day = str(FIRST_DAY + timedelta(chance.randrange((date.fromisoformat(knowledge.date) - FIRST_DAY).days)))
        pinned = chance.sample(STACK, chance.randint(1, 4))
        days = {package: day if chance.random() < 0.7 else _shifted(day, chance) for package in pinned}
        python, torch = _build_of(knowledge, days.pop("torch", knowledge.date))
        pins = {package: _current(knowledge, package, days[package]) for package in days}
        yield replace(_request(python, torch, pins), guided=True)


SERIES: dict[str, Callable[[Knowledge, int], Iterator[Request]]] = {
    series.__name__: series for series in (tasks, months, lines, corners, edges, draws)
}
"""In order of value."""


def shard(requests: Sequence[Request], index: int, count: int) -> list[Request]:
    """The `index`-th of `count` parts, from 1. Requests for one torch stay together, so a part installs few."""

    def build(at: int) -> tuple[str, list[str]]:
        return requests[at].python, [line for line in requests[at].requirements if line.startswith("torch==")]

    grouped = sorted(range(len(requests)), key=build)
    part = grouped[len(grouped) * (index - 1) // count : len(grouped) * index // count]
    return [requests[at] for at in sorted(part)]


def _request(python: str, torch: str, pins: dict[str, str], when: str | None = None, held: bool = False) -> Request:
    pins = {"torch": torch, **pins}
    wanted = tuple(f"{name}=={pins[name]}" if name in pins else name for name in STACK)
    return Request(python=python, requirements=wanted, when=when, held=held)


def _releases(knowledge: Knowledge, package: str) -> list[Release]:
    return [r for r in knowledge.catalog(package).releases if r.date >= str(FIRST_DAY) and not r.state]


def _current(knowledge: Knowledge, package: str, day: str) -> str:
    """The newest release on that day, or else the first."""
    releases = _releases(knowledge, package)
    return next((release for release in reversed(releases) if release.date <= day), releases[0]).version


def _build_of(knowledge: Knowledge, day: str) -> tuple[str, str]:
    """The Python and the newest torch that was out on that day, the first Python of BUILDS among equals."""
    released = {release.version: release.date for release in knowledge.catalog("torch").releases}
    builds = [(python, torch) for python in BUILDS for torch in BUILDS[python]]
    out = [build for build in builds if released[build[1]] <= max(day, str(FIRST_DAY))]
    return max(out, key=lambda build: released[build[1]])


def _month_ends(knowledge: Knowledge) -> Iterator[str]:
    for year in range(FIRST_DAY.year, int(knowledge.date[:4]) + 1):
        ends = (str(date(year, month, calendar.monthrange(year, month)[1])) for month in range(1, 13))
        yield from (end for end in ends if end <= knowledge.date)


def _shifted(day: str, chance: random.Random) -> str:
    return str(date.fromisoformat(day) + timedelta(chance.choice((-1, 1)) * chance.randint(3 * 30, 20 * 30)))
