"""Causes from the matrix: the rules that predict the error, as far as the known versions allow them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mlpin.explain import pattern
from mlpin.explain.model import Cause, Kind, Scene, is_own, passes_through
from mlpin.inputs.log import Failure
from mlpin.matrix.axis import satisfies
from mlpin.matrix.conditions import on_target
from mlpin.matrix.finding import Finding
from mlpin.matrix.matrix import Conflict, Matrix
from mlpin.matrix.rule import BUILD_SUBJECTS, MACHINE_SUBJECTS, Rule, canonical
from mlpin.matrix.verdict import describe, findings
from mlpin.matrix.wording import bounds_around, releases

_MASKED = (
    "Could not import module {name}",
    "Failed to import {name} because",
    "name nn is not defined",
    "name torch is not defined",
    "name LRScheduler is not defined",
)
_FAULTY_NAME = re.compile(
    r"No module named '(\w{5,})'|no attribute '(\w+_\w+)'|\.([a-z]\w*_\w+)\(\) (?:takes|missing|got)"
)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A rule that predicts the error in the log."""

    rule: Rule
    holds: tuple[bool | None, ...]
    """For each term that can be judged from versions. None where the version is not known."""
    in_frames: int
    """How many of its packages the traceback passes through."""
    is_there: bool
    """Whether its versions or its frames show the package that the rule says is broken."""
    open_ended: bool
    """Whether it turns on a package that is not covered, and of which nothing is known."""

    @property
    def confirmed(self) -> bool:
        return all(self.holds)

    @property
    def refuted(self) -> bool:
        return False in self.holds

    @property
    def supported(self) -> bool:
        """Whether anything but the wording of the error speaks for it."""
        unasked = self.rule.evidence == "derived" and not self.is_there
        return not (self.refuted or self.open_ended or unasked) and (any(self.holds) or self.in_frames > 1)


def quoted_rules(matrix: Matrix, scene: Scene) -> list[Rule]:
    """The few rules whose error is anywhere in the log."""
    text = "\n".join(map(str, scene.log.failures))
    rules = [rule for rule in matrix.knowledge.all_rules() if rule.error]
    errors = {error for error in {rule.error for rule in rules} if _occurs(pattern.without_class(error), text)}
    return [rule for rule in rules if rule.error in errors]


def candidates(rules: list[Rule], failure: Failure, matrix: Matrix, scene: Scene) -> list[Candidate]:
    """Likeliest first."""
    found, text = [], str(failure)
    for rule in rules:
        exact = _occurs(rule.error, text)
        if not exact and not _occurs(pattern.without_class(rule.error), text):
            continue
        candidate = _candidate(rule, failure, matrix, scene)
        if rule.when.get("gpu", "none") != "none":  # one CUDA error has many causes, which the card tells apart
            if on_target({"gpu": rule.when["gpu"]}, scene.target) and not candidate.refuted:
                found.append(candidate)
        elif exact and not pattern.is_generic(rule.error):
            found.append(candidate)
        elif not candidate.refuted:
            elsewhere = any(frame.library for frame in failure.frames) and not candidate.in_frames
            borne_out = candidate.confirmed if pattern.is_generic(rule.error) else candidate.holds[0]
            if passes_through(failure, rule.packages[0]) or (borne_out and not elsewhere):
                found.append(candidate)
    return sorted(found, key=lambda each: _rank(each, list(matrix.knowledge.packages)))


def _rank(candidate: Candidate, covered: list[str]) -> tuple[int, ...]:
    """Other things equal, more people meet a failed import than a part that fails, and the core of the stack."""
    package = candidate.rule.packages[0]
    is_narrow = package.replace("-", "_") not in candidate.rule.breaks
    place = covered.index(package) if package in covered else len(covered)
    return not candidate.confirmed, -candidate.in_frames, -candidate.holds.count(True), is_narrow, place


def by_name(failure: Failure, matrix: Matrix, scene: Scene) -> Iterator[Candidate]:
    """One fault shows in many wordings, so a rule that the versions support may match by a name that it mentions."""
    found = _FAULTY_NAME.search(failure.message[:300])
    name = found and found[found.lastindex or 0]
    if not name or canonical(name) in matrix.knowledge.packages:
        return
    for rule in matrix.knowledge.all_rules():
        if rule.error and rule.evidence != "derived" and name in re.findall(r"\w+", rule.why):
            candidate = _candidate(rule, failure, matrix, scene)
            if not candidate.refuted and candidate.is_there:
                yield candidate


def _candidate(rule: Rule, failure: Failure, matrix: Matrix, scene: Scene) -> Candidate:
    in_frames = sum(passes_through(failure, package) for package in rule.packages)
    strangers = set(rule.packages[1:]) - matrix.knowledge.packages.keys() - scene.versions.keys()
    holds = tuple(_holds(rule, matrix, scene))
    is_there = any(holds[:1]) or passes_through(failure, rule.packages[0])
    return Candidate(rule, holds, in_frames, is_there, bool(strangers) and not scene.closed)


def cause_of(candidate: Candidate, matrix: Matrix, scene: Scene) -> Cause:
    rule = candidate.rule
    terms = {name: term for name, term in rule.when.items() if name not in MACHINE_SUBJECTS | BUILD_SUBJECTS}
    masks, labels, fix = {}, {}, []
    for name, term in terms.items():
        axis, version = matrix.axis(name), scene.versions.get(name, "")
        masks[name] = mask = axis.mask(term)
        known = bool(version and mask & axis.bit(version))
        words = version if known else releases(axis, mask) if axis.covered else term.strip("*")
        labels[name] = None if mask == axis.absent else words
        newest = 1 << (mask & axis.listed).bit_length() >> 1
        bounds = bounds_around(axis, mask, axis.bit(version) if known else newest) if axis.covered else _outside(term)
        fix += [name] if mask == axis.absent else [name + bound for bound in bounds]
    finding = describe(matrix, Conflict(replace(rule, when=terms), masks, False), labels, "error")
    caveat = " The known versions are not those, so the process may have run with others." * candidate.refuted
    kind: Kind = "hardware" if rule.when.keys() & {"gpu", "driver"} else "version"
    finding = replace(finding, packages=rule.packages, why=finding.why + caveat, fix=tuple(fix))
    return from_finding(finding, kind, confirmed=candidate.confirmed)


def _outside(term: str) -> list[str]:
    """The ways out of one range, for a package whose releases are not listed."""
    bounds = re.findall(r"(>=|<)([\w.]+)", term) if "||" not in term else []
    return [("<" if operator == ">=" else ">=") + version for operator, version in bounds]


def from_finding(finding: Finding, kind: Kind, *, confirmed: bool = True) -> Cause:
    return Cause(
        id=finding.id,
        kind=kind,
        packages=finding.packages,
        message=finding.message,
        why=finding.why,
        fix=finding.fix,
        remedy=finding.remedy,
        evidence=finding.evidence,
        source=finding.source,
        confirmed=confirmed,
    )


def unmet(packages: tuple[str, ...], matrix: Matrix, scene: Scene) -> list[Finding]:
    """What these packages declare of each other, and do not get."""
    versions = {name: scene.versions[name] for name in packages if name in scene.versions}
    broken = matrix.broken(versions, closed=False) if len(versions) > 1 else []
    return findings(matrix, (conflict for conflict in broken if conflict.rule.evidence == "declared"), versions)


def behind_lazy_import(failure: Failure, matrix: Matrix, scene: Scene) -> Iterator[Cause]:
    """A lazy importer replaces the real error by its own, and then only the versions can say what it was."""
    text = pattern.plain(str(failure))
    if not any(_occurs(mask, text) for mask in _MASKED) or (failure.kind == "NameError" and is_own(failure)):
        return
    lazy = {name for name in scene.versions if name.replace("-", "_") in text or passes_through(failure, name)}
    conflicts = [
        conflict
        for conflict in matrix.broken(scene.versions, closed=scene.closed)
        if _stops_an_import(conflict) and not {"torchvision", *(lazy or ["transformers"])}.isdisjoint(conflict.masks)
    ]
    paths = " ".join(frame.path for frame in failure.frames)
    conflicts.sort(
        key=lambda each: (not (each.rule.source and each.rule.source.split(":")[0] in paths), not each.fatal)
    )
    for finding in findings(matrix, conflicts[:1], scene.versions):
        yield from_finding(replace(finding, why=f"{finding.why} A lazy import hid that error.".strip()), "version")


def _stops_an_import(conflict: Conflict) -> bool:
    rule = conflict.rule
    if rule.evidence == "declared":
        return rule.packages[0] in ("torchvision", "torchaudio")
    return bool(rule.error) and (conflict.fatal or rule.evidence == "derived")


def _occurs(quoted: str, text: str) -> bool:
    return pattern.search(quoted, text) is not None


def _holds(rule: Rule, matrix: Matrix, scene: Scene) -> Iterator[bool | None]:
    """The GPU is judged apart. Of the platform and the build, the error is better evidence than the target is."""
    for name, term in rule.when.items():
        if name == "python" and scene.python:
            yield satisfies(scene.python, term)
        elif name == "driver" and any(machine.driver for machine in scene.target.machines):
            yield on_target({name: term}, scene.target)
        elif name not in MACHINE_SUBJECTS | BUILD_SUBJECTS:
            axis = matrix.axis(name)
            if version := scene.versions.get(name):
                yield bool(axis.mask(term) & axis.bit(version))
            else:
                yield bool(axis.mask(term) & axis.absent) if scene.closed and name != "setuptools" else None
