"""Puts the kinds of answer in order, from the most to the least particular."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from mlpin.explain import pattern, rules, signatures, symbols
from mlpin.explain.absent import not_installed
from mlpin.explain.model import Cause, Scene, callers, passes_through
from mlpin.explain.shadows import shadowing
from mlpin.inputs.log import Failure
from mlpin.inputs.text import brief
from mlpin.linker.shipped import shipped_space
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix

MOST = 3
_MISSING = ("cannot import name", "No module named", "AttributeError: module")


def explain(scene: Scene, knowledge: Knowledge) -> list[Cause]:
    """The likeliest cause of each failure in the log, the one that ended the run first. Empty when none is known."""
    explainer = _Explainer(scene, knowledge)
    found: dict[str, Cause] = {}
    for failure in scene.log.failures:
        for cause in islice(explainer.causes(failure), 1):
            line = brief(" ".join(str(failure).split())) if failure.kind else ""
            found.setdefault(cause.id, replace(cause, error=line))
        if len(found) == MOST:
            break
    return list(found.values())


class _Explainer:
    def __init__(self, scene: Scene, knowledge: Knowledge) -> None:
        self.scene, self.knowledge = scene, knowledge
        self.matrix = Matrix(knowledge, scene.target, Context(seen=scene.versions))
        self.rules = rules.quoted_rules(self.matrix, scene)
        self.space = shipped_space(knowledge)

    @cached_property
    def curated(self) -> list[signatures.Signature]:
        return signatures.load(self.knowledge)

    def causes(self, failure: Failure) -> Iterator[Cause]:
        """Lazy, since the first is nearly always enough and the later ones load more knowledge."""
        scene, matrix = self.scene, self.matrix
        yield from shadowing(failure, self.knowledge.packages)

        candidates = rules.candidates(self.rules, failure, matrix, scene)
        plausible = [each for each in candidates if not _blames_a_bystander(each, failure)]
        yield from (rules.cause_of(each, matrix, scene) for each in plausible if each.confirmed)
        signed = signatures.matches(self.curated, failure, scene)
        if any(signature.kind == "hardware" for signature, _ in signed):
            yield from self._hardware(failure)
        yield from (
            rules.cause_of(each, matrix, scene) for each in plausible if each.supported and _asked(each, failure)
        )
        yield from (self._with_declared(cause) for signature, cause in signed if not signature.last_resort)

        unrefuted = [each for each in candidates if not each.refuted]
        if symbol := symbols.missed(failure, self.space, matrix, scene):
            needers = list(dict.fromkeys(each.rule.packages[0] for each in unrefuted))
            needers = [name for name in needers if name != symbol.package]
            if cause := symbols.cause_of(symbol, failure, needers, matrix, scene):
                yield cause
        yield from (rules.cause_of(each, matrix, scene) for each in plausible if not each.refuted)
        yield from (self._with_declared(cause) for signature, cause in signed if signature.last_resort)

        yield from not_installed(failure, self.knowledge, scene)
        yield from rules.behind_lazy_import(failure, matrix, scene)
        if symbol:
            yield from symbols.stale(symbol, failure, matrix, scene)
        yield from (rules.cause_of(each, matrix, scene) for each in plausible if each.rule.evidence != "derived")

    def _hardware(self, failure: Failure) -> Iterator[Cause]:
        from mlpin.machine.diagnose import hardware_findings

        scene = self.scene
        for finding in hardware_findings(scene.versions, scene.target, self.knowledge, scene.environment):
            if finding.error and pattern.search(finding.error, str(failure)) is not None:
                yield rules.from_finding(finding, "hardware")

    def _with_declared(self, cause: Cause) -> Cause:
        unmet = rules.unmet(cause.packages, self.matrix, self.scene) if cause.kind == "version" else []
        return replace(cause, why=f"{unmet[0].message}.", fix=unmet[0].fix, confirmed=True) if unmet else cause


def _blames_a_bystander(candidate: rules.Candidate, failure: Failure) -> bool:
    """Many packages miss the same name in the same words, so a rule's own must be the one that asked."""
    rule = candidate.rule
    about_a_name = rule.evidence == "derived" or any(words in rule.error for words in _MISSING)
    if not about_a_name or passes_through(failure, rule.packages[0]):
        return False
    return any(frame.library or frame.source for frame in callers(failure)[:1])


def _asked(candidate: rules.Candidate, failure: Failure) -> bool:
    """Whether there is any sign of the package that a derived rule says is broken."""
    rule = candidate.rule
    return rule.evidence != "derived" or bool(candidate.holds[0]) or passes_through(failure, rule.packages[0])
