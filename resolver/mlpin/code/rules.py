"""The needs of many scripts as rules, so that `check` and `lock` weigh the code as they weigh any other fact."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlpin.code.model import Need
from mlpin.code.read import Script
from mlpin.errors import Location
from mlpin.matrix.axis import Axis
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Versions
from mlpin.matrix.rule import Rule
from mlpin.matrix.verdict import in_order
from mlpin.matrix.wording import listed


class Asked(NamedTuple):
    """A need, at the first of the lines that have it."""

    need: Need
    where: Location
    rule: Rule


@dataclass(frozen=True, slots=True)
class Code:
    asked: Sequence[Asked]
    reached: Collection[str]

    @classmethod
    def of(cls, scripts: Sequence[Script], ignore: Collection[str] = ()) -> Code:
        groups: dict[object, list[tuple[Need, Location]]] = {}
        for script in scripts:
            for need in script.reading.needs:
                if need.id not in ignore:
                    groups.setdefault((need.id, *need.when.items()), []).append((need, script.where(need)))
        reached = {name for script in scripts for name in script.reading.reached}
        return cls([_asked(lines) for lines in groups.values()], reached)

    @property
    def certain(self) -> set[str]:
        """The needs whose lines are sure to run. One that no release meets must not steer the solver."""
        return {asked.need.id for asked in self.asked if asked.need.certain and not asked.need.hopeless}

    def added_to(self, context: Context, binding: Collection[str]) -> Context:
        """The needs that are not `binding` give warnings."""
        fatal = [asked.rule.breaks[0] for asked in self.asked if asked.need.id in binding]
        rules = [asked.rule for asked in self.asked]
        return replace(context, rules=[*context.rules, *rules], uses=[*context.uses, *self.reached, *fatal])

    def explained(
        self, found: Iterable[Finding], versions: Versions, knowledge: Knowledge, altered: Collection[str] = ()
    ) -> Iterator[Finding]:
        """Each finding on the code once, with its line and the new spelling. Others pass through.

        `altered` are the packages whose installed code is not a release's, and so may have what no release has.
        """
        by_id: dict[str, list[Asked]] = {}
        for asked in self.asked:
            by_id.setdefault(asked.rule.id, []).append(asked)
        told = set()
        for finding in in_order(found):
            own = [asked for asked in by_id.get(finding.id, ()) if finding.message.endswith(asked.rule.breaks[0])]
            if not own:
                yield finding
            elif finding.id not in told:
                told.add(finding.id)
                yield _explained(finding, own[0], versions, knowledge, altered)


def _asked(lines: Sequence[tuple[Need, Location]]) -> Asked:
    need, where = min(lines, key=lambda line: not line[0].certain)
    others = list(dict.fromkeys(str(place) for _, place in lines if place != where))
    rule = Rule(
        id=need.id,
        when=need.when,
        breaks=(f"{need.label} at {where}",),
        why=need.why + (f" Also at {listed(others)}." if others else ""),
        error=need.error,
        evidence=need.evidence,
        source=need.source,
        remedy=need.remedy,
    )
    return Asked(need, where, rule)


def _explained(
    finding: Finding, asked: Asked, versions: Versions, knowledge: Knowledge, altered: Collection[str]
) -> Finding:
    from mlpin.code.spelling import new_spelling

    need = asked.need
    remedy = finding.remedy or new_spelling(need.symbol, versions, knowledge)
    finding = replace(finding, where=asked.where, remedy=remedy, fix=() if need.hopeless else finding.fix)
    package = finding.packages[0]
    if need.hopeless and need.certain and package not in altered and _is_known(package, versions, knowledge):
        return replace(finding, severity="error")
    return finding


def _is_known(package: str, versions: Versions, knowledge: Knowledge) -> bool:
    axis, version = Axis(knowledge.catalog(package).releases), versions.get(package, "")
    return ".dev" not in version and axis.bit(version) != axis.unknown
