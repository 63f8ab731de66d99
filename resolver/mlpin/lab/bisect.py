"""Finds the release of a package with which a command starts, or stops, failing."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from mlpin.checking.subject import of_environment
from mlpin.errors import InputError, MlpinError, unknown
from mlpin.explain import pattern
from mlpin.index.releases import Index, Published
from mlpin.inputs.model import Environment
from mlpin.lab.blame import blamed, last_words
from mlpin.lab.overlay import changes, overlaid
from mlpin.lab.process import run_command
from mlpin.lab.sandbox import InstallError
from mlpin.lab.search import Verdict, boundary
from mlpin.machine.model import TargetOptions
from mlpin.machine.target import resolve_target
from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Conflict, Matrix, is_import
from mlpin.matrix.rule import Rule
from mlpin.report.style import clean, command
from mlpin.solver.closure import BuildFailure, Unsatisfiable
from mlpin.solver.indexes import Indexes
from mlpin.solver.python import pythons_near

CANNOT_TELL = 125
"""The exit code with which a command asks to skip a release, as with `git bisect run`."""
_SCRIPTS = "bin"
"""Where uv puts the programs of a --target folder, on every platform."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    version: str
    verdict: Verdict
    reason: str = ""
    """The error, or why it was skipped."""
    moved: dict[str, str] = field(default_factory=dict)
    """The other installed packages that had to change with it."""
    known: tuple[str, ...] = ()
    """The ids of the rules that foretell this failure."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Break:
    package: str
    words: Sequence[str]
    good: Trial
    bad: Trial
    between: Sequence[Trial]
    """Skipped releases, any of which may be where the change is."""

    @property
    def is_fix(self) -> bool:
        """Whether it is the older releases that fail."""
        return Version(self.good.version) > Version(self.bad.version)

    @property
    def pin(self) -> str:
        if self.is_fix:
            return f"{self.package}>={self.good.version}"
        return self.package + (f"<={self.good.version}" if self.between else f"<{self.bad.version}")

    @property
    def rule(self) -> Rule:
        """It claims nothing of the skipped releases."""
        return Rule(
            id=f"{self.package}-{self.bad.version}-bisected",
            when={self.package: ("<=" if self.is_fix else ">=") + self.bad.version},
            breaks=(),
            why=clean(f"`{command(self.words)}` fails with {self.bad.version} and passes with {self.good.version}."),
            error=clean(self.bad.reason),
            evidence="ran",
        )


@dataclass(kw_only=True)
class Bisection:
    package: str
    words: Sequence[str]
    base: Environment
    knowledge: Knowledge
    indexes: Indexes
    scratch: Path
    seconds: float | None
    progress: Callable[[str], None]
    trials: dict[str, Trial] = field(default_factory=dict)
    _harmless: set[str] = field(default_factory=set)
    """The rules that name no error, and strike even where the command passes."""
    _hunted: set[str] = field(default_factory=set)
    """The rules that strike where it fails, even if another error gets in first. Such a fault is no passing one."""

    def run(self, good: str | None, bad: str | None) -> Break | None:
        """None if no release was found that passes, or none that fails. The installed one stands in for an end."""
        installed, published = self._installed(), Index(self.indexes.main).releases(self.package)
        spelt = {Version(release.version): release.version for release in published}
        spelt |= {Version(installed): installed} if installed else {}
        ends = {verdict: self._spelling(text, spelt) for verdict, text in (("good", good), ("bad", bad)) if text}
        if len(set(ends.values())) < len(ends):
            raise InputError("--good and --bad name the same release")
        usable = {spelt[Version(one.version)] for one in published if not one.yanked and self._runs_here(one)}
        versions = sorted({*usable, *ends.values(), *filter(None, [installed])}, key=Version)
        for verdict, version in ends.items():
            if (trial := self._trial(version)).verdict != verdict:
                outcome = {"good": "passes", "bad": "fails", "skipped": "cannot be judged"}[trial.verdict]
                said = f"--{verdict} {version}: the command {outcome} with it"
                raise InputError(f"{said}: {trial.reason}" if trial.reason else said)
        if len(ends) < 2 and installed:
            ends.setdefault(self._trial(installed).verdict, installed)
        if not ends.keys() & {"good", "bad"}:
            judged = next((version for version in reversed(versions) if self._trial(version).verdict != "skipped"), "")
            if not judged:
                raise MlpinError(f"no release of {self.package} could be judged with Python {self.base.python}")
            ends[self.trials[judged].verdict] = judged
        known = (versions.index(ends[verdict]) if verdict in ends else None for verdict in ("good", "bad"))
        found = boundary(lambda at: self._trial(versions[at]).verdict, len(versions), *known)
        if found is None:
            return None
        passing, failing = (self.trials[versions[at]] for at in found)
        between = [self.trials[version] for version in versions[min(found) + 1 : max(found)]]
        return Break(package=self.package, words=self.words, good=passing, bad=failing, between=between)

    def _installed(self) -> str:
        found = self.base.packages.get(self.package)
        return str(as_release(found.version)) if found and is_version(found.version) else ""

    def _spelling(self, text: str, spelt: dict[Version, str]) -> str:
        if not is_version(text) or as_release(text) not in spelt:
            raise unknown(f"{self.package} release", text, spelt.values())
        return spelt[as_release(text)]

    def _runs_here(self, release: Published) -> bool:
        try:
            return self.base.python in pythons_near(self.base.python, [release.files[0].python])
        except InputError:  # old metadata such as `>=3.6.*`
            return True

    def _trial(self, version: str) -> Trial:
        if version not in self.trials:
            trial = self.trials[version] = self._attempt(version)
            moved = f" (with {', '.join(map(' '.join, trial.moved.items()))})" if trial.moved else ""
            self.progress(f"{trial.verdict:8}{self.package} {version}{moved}" + (trial.reason and f": {trial.reason}"))
        return self.trials[version]

    def _attempt(self, version: str) -> Trial:
        target, options = resolve_target(TargetOptions(), self.base.python, detect_gpu=True), self.indexes.uv_options
        try:
            pins = {} if version == self._installed() else changes(self.base, target, self.package, version, options)
            with overlaid(self.base, pins, options, self.scratch) as environment:
                subject = of_environment(environment, target, self.knowledge)
                conflicts = Matrix(self.knowledge, target, subject.context).broken(subject.versions, closed=True)
                trial = self._judged(version, environment, conflicts)
        except (Unsatisfiable, BuildFailure, InstallError) as error:
            if isinstance(error, InstallError) and error.is_outage:
                raise MlpinError(f"cannot install {self.package} {version}: {error.summary}") from None
            why = error.summary if isinstance(error, InstallError) else str(error).partition(", we can conclude")[0]
            return Trial(version=version, verdict="skipped", reason=f"cannot be installed: {why[:300]}")
        before = {name: one.version for name, one in self.base.packages.items() if name != self.package}
        return replace(trial, moved={name: pin for name, pin in pins.items() if before.get(name, pin) != pin})

    def _judged(self, version: str, environment: Environment, conflicts: Sequence[Conflict]) -> Trial:
        """A release that the matrix calls bad is still run: its fault may be the one being hunted, or out of reach."""
        layer = environment.site_dirs[0]
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, (str(layer), os.environ.get("PYTHONPATH")))),
            "PYTHONPYCACHEPREFIX": str(self.scratch / "bytecode"),
        }
        done = run_command(self.words, environment.interpreter, Path(), self.seconds, variables, layer / _SCRIPTS)
        if done.code == 0:
            self._harmless.update(conflict.rule.id for conflict in conflicts if not conflict.rule.error)
            return Trial(version=version, verdict="good")
        if done.code == CANNOT_TELL:
            return Trial(version=version, verdict="skipped", reason=f"the command exited with {CANNOT_TELL}")
        if done.code is None:
            return Trial(version=version, verdict="bad", reason=f"still running after {self.seconds:g} seconds")
        error = last_words(done.output) or f"exit {done.code}"
        culprits = blamed(done.output, environment)
        rules = (conflict.rule for conflict in conflicts if _foretells(conflict, done.output, culprits))
        known = tuple(dict.fromkeys(rule.id for rule in rules if rule.id not in self._harmless))
        errors = {trial.reason for trial in self.trials.values() if trial.verdict == "bad"}
        if known and errors and error not in errors and self._hunted.isdisjoint(known):
            return Trial(version=version, verdict="skipped", reason=f"known bad for another reason ({known[0]})")
        self._hunted.update(conflict.rule.id for conflict in conflicts)
        return Trial(version=version, verdict="bad", reason=error, known=known)


def _foretells(conflict: Conflict, output: str, culprits: Sequence[str]) -> bool:
    """Whether the output is what a rule predicts: its own error or, lacking one, any in the package that it breaks."""
    rule = conflict.rule
    if rule.error and not pattern.is_generic(rule.error):
        return pattern.search(rule.error, pattern.plain(output[-10_000:])) is not None
    return conflict.fatal and (is_import(rule) or rule.evidence == "declared") and rule.packages[0] in culprits
