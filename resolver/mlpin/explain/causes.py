"""Puts the kinds of answer in order, from the most to the least particular."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from mlpin.explain import pattern, rules, signatures, symbols
from mlpin.explain.absent import not_installed
from mlpin.explain.floors import too_old
from mlpin.explain.history import History
from mlpin.explain.lack import Lack, is_asked_elsewhere, lack_in
from mlpin.explain.model import Cause, Scene, callers, is_own, package_of, passes_through
from mlpin.explain.shadows import half_imported, shadowing
from mlpin.inputs.log import Failure
from mlpin.inputs.text import brief
from mlpin.linker.shipped import shipped_space
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix
from mlpin.matrix.rule import ABSENT

MOST = 3
_MISSING = ("cannot import name", "No module named", "AttributeError: module", "init__() got an unexpected")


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
        self.history = History(shipped_space(knowledge), self.matrix, scene)

    @cached_property
    def curated(self) -> list[signatures.Signature]:
        return signatures.load(self.knowledge)

    def causes(self, failure: Failure) -> Iterator[Cause]:
        """Lazy, since the first is nearly always enough and the later ones load more knowledge."""
        scene, matrix, knowledge = self.scene, self.matrix, self.knowledge
        yield from shadowing(failure, knowledge.packages)

        lack, candidates = lack_in(failure), rules.candidates(self.rules, failure, matrix, scene)
        plausible = [each for each in candidates if not self._blames_a_bystander(each, lack, failure)]
        yield from self._worded(each for each in plausible if each.confirmed and "gpu" not in each.rule.when)
        signed = signatures.matches(self.curated, failure, scene)
        if any(cause.kind == "hardware" and "torch" in cause.packages for _, cause in signed[:1]):
            yield from self._hardware(failure)  # nothing runs on a GPU that torch cannot use
        yield from self._worded(each for each in plausible if each.confirmed or each.supported)
        yield from (self._with_declared(cause) for signature, cause in signed if not signature.last_resort)

        missed = list(self.history.symbols(lack, failure)) if lack else []
        needers = list(dict.fromkeys(each.rule.packages[0] for each in candidates if not each.refuted))
        for symbol in missed:
            yield from symbols.cause_of(symbol, failure, needers, self.history)
        plausible = [each for each in plausible if each.is_there or ABSENT not in each.rule.when.values()]
        yield from self._worded(each for each in plausible if not each.refuted)
        yield from (self._with_declared(cause) for signature, cause in signed if signature.last_resort)

        yield from self._worded(rules.by_name(failure, matrix, scene))
        yield from too_old(failure, knowledge, scene)
        yield from not_installed(failure, knowledge, scene)
        yield from rules.behind_lazy_import(failure, matrix, scene)
        yield from half_imported(failure, knowledge.packages)
        for symbol in missed:
            yield from symbols.stale(symbol, failure, self.history)
        yield from self._worded(each for each in plausible if each.rule.evidence != "derived")
        if lack and not missed:
            yield from map(self._with_declared, symbols.without_history(lack, failure, self.history))

    def _worded(self, candidates: Iterable[rules.Candidate]) -> Iterator[Cause]:
        return (rules.cause_of(each, self.matrix, self.scene) for each in candidates)

    def _blames_a_bystander(self, candidate: rules.Candidate, lack: Lack | None, failure: Failure) -> bool:
        """Many packages miss the same name in the same words, so a rule's own must be the one that asked."""
        rule = candidate.rule
        if failure.kind == "NameError":
            return is_own(failure)
        about_a_name = rule.evidence == "derived" or any(words in rule.error for words in _MISSING)
        if not about_a_name or passes_through(failure, rule.packages[0]):
            return False
        last = callers(failure)[:1]
        if lack and last:
            return is_asked_elsewhere(lack, failure, package_of(last[0]) in self.knowledge.packages)
        return any(frame.library or frame.source for frame in last)

    def _hardware(self, failure: Failure) -> Iterator[Cause]:
        from mlpin.machine.diagnose import hardware_findings

        scene = self.scene
        for finding in hardware_findings(scene.versions, scene.target, self.knowledge, scene.environment):
            if finding.error and pattern.search(finding.error, str(failure)) is not None:
                yield rules.from_finding(finding, "hardware")

    def _with_declared(self, cause: Cause) -> Cause:
        unmet = rules.unmet(cause.packages, self.matrix, self.scene) if cause.kind == "version" else []
        return replace(cause, why=f"{unmet[0].message}.", fix=unmet[0].fix, confirmed=True) if unmet else cause
