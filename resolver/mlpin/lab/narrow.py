"""Narrows a recorded failure to the release of one package at which it begins. Every step is recorded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from mlpin.errors import InputError
from mlpin.lab.sandbox import InstallError
from mlpin.lab.search import Verdict, close_in
from mlpin.lab.sweep import Lab, Trial
from mlpin.matrix.run import SMOKE, Run


@dataclass(frozen=True, slots=True)
class Boundary:
    good: Run
    bad: Run
    between: tuple[str, ...]
    """Releases that gave no verdict: they cannot be installed, or fail before they reach the stage."""


def narrow(lab: Lab, failed: Run, package: str, good: str, guess: str | None, seen: Callable[[Run], None]) -> Boundary:
    """Move `package` from the release in `failed` towards `good`, holding the other requested packages.

    `guess` is the likely last failing release on that way. If it is right, two more runs settle the matter.
    """
    probe, stage = _symptom(failed)
    versions = _way(lab, failed, package, good)
    if guess is not None and guess not in versions[:-1]:
        raise InputError(f"--guess {guess} is not a release on the way from {versions[0]} to {good}")
    held = tuple(f"{name}=={failed.freeze[name]}" for name in failed.requested if name != package)
    runs = {0: failed}

    @cache
    def judge(at: int) -> Verdict:
        try:
            run = lab.run(Trial(failed.python, (*held, f"{package}=={versions[at]}"), failed.as_of), (probe,))
        except InstallError as error:
            if error.is_outage:
                raise
            return "skipped"
        runs[at] = run
        seen(run)
        if run.passed(probe):
            return "good"
        return "bad" if probe in run.probes and stage in run.probes[probe].failed else "skipped"

    ends = {"good": len(versions) - 1, "bad": 0}
    if judge(ends["good"]) != "good":
        raise InputError(f"the probe {probe} does not pass with {package} {good} either")
    for at in (versions.index(guess), versions.index(guess) + 1) if guess else ():
        if ends["bad"] < at < ends["good"]:
            ends[judge(at)] = at
    passing, failing = close_in(judge, ends["good"], ends["bad"])
    return Boundary(runs[passing], runs[failing], tuple(versions[failing + 1 : passing]))


def _symptom(run: Run) -> tuple[str, str]:
    """The first stage that failed, and its probe."""
    for probe in sorted(run.probes, key=lambda name: name != SMOKE):
        for stage in run.probes[probe].failed:
            return probe, stage
    raise InputError(f"nothing failed in run {run.id}")


def _way(lab: Lab, failed: Run, package: str, good: str) -> list[str]:
    """The releases from the failing one to the good one, in whichever direction that is."""
    if package not in failed.freeze:
        raise InputError(f"{package} is not installed in run {failed.id}")
    ends = failed.freeze[package], good
    versions = [r.version for r in lab.knowledge.catalog(package).releases if not r.state or r.version in ends]
    for version in ends:
        if version not in versions:
            raise InputError(f"the knowledge lists no release {version} of {package}")
    start, stop = map(versions.index, ends)
    return versions[start : stop + 1] if start <= stop else versions[stop : start + 1][::-1]
