"""Choosing one state for each package so that no conflict strikes.

Every two-package conflict works in both directions. What can be ruled out without choosing is ruled out
first, which also records the reasons; resolvelib chooses among the rest. Conflicts with more terms are checked
on its answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver

from mlpin.matrix.matrix import Conflict, Domains, Matrix, Versions

Order = Callable[[str, int], Iterable[int]]
"""The bits of a package's mask, most wanted first."""


class Step(NamedTuple):
    """States of a package that were ruled out, given what was then open to the others."""

    package: str
    removed: int
    given: Domains
    conflicts: Sequence[Conflict]


class Problem:
    def __init__(self, matrix: Matrix, domains: Domains, counts: Callable[[Conflict], bool] = lambda c: c.fatal):
        """Covered packages that these may pull in join the problem, free to stay absent. The rest are absent."""
        self.matrix, self.domains = matrix, dict(domains)
        gathered: list[Conflict] = []
        for package in (waiting := list(domains)):
            mask = self.domains[package]
            for conflict in filter(counts, chain(matrix.obstacles(package, mask), matrix.conflicts(package, mask))):
                gathered.append(conflict)
                for name, mask in conflict.masks.items():
                    if name not in self.domains and (axis := matrix.axis(name)).covered and mask & axis.absent:
                        self.domains[name] = matrix.axis(name).choosable | axis.absent
                        waiting.append(name)
        rank = {name: at for at, name in enumerate(matrix.knowledge.packages)}
        self.domains = dict(sorted(self.domains.items(), key=lambda item: rank.get(item[0], len(rank))))

        self._pairs: dict[tuple[str, str], list[Conflict]] = {}
        self._others: list[Conflict] = []
        for conflict in filter(None, map(self.restricted, gathered)):
            if len(conflict.masks) == 2:
                first, second = sorted(conflict.masks)
                self._pairs.setdefault((first, second), []).append(conflict)
            else:
                self._others.append(conflict)
        self._rows = {pair: self._tabulate(*pair) for pair in self._pairs}
        self.entangled = {name for names in (*self._pairs, *(c.masks for c in self._others)) for name in names}
        """The packages that some conflict names. A freeze may have thousands of others."""

    def restricted(self, conflict: Conflict) -> Conflict | None:
        """The conflict in terms of this problem's packages alone, or None if it cannot strike."""
        masks = {}
        for name, mask in conflict.masks.items():
            if name in self.domains:
                masks[name] = mask
            elif conflict.rule.evidence == "declared" or not mask & self.matrix.axis(name).absent:
                return None  # an installer meets what is declared of the packages outside
            elif len(conflict.masks) == 2:
                return None  # and an undeclared one is simply added
        return conflict._replace(masks=masks) if all(self.domains[n] & mask for n, mask in masks.items()) else None

    def narrow(self, domains: Domains, steps: list[Step] | None = None) -> Domains | None:
        """Without the states that nothing open to the others allows. None if a package has none left."""
        left = {name: mask & domains.get(name, mask) for name, mask in self.domains.items()}

        def remove(package: str, mask: int, causes: Iterable[str], conflicts: Sequence[Conflict]) -> bool:
            if removed := left[package] & mask:
                if steps is not None:
                    steps.append(Step(package, removed, {n: left[n] for n in causes if n != package}, conflicts))
                left[package] ^= removed
                changed.add(package)
            return bool(left[package])

        changed = set(left)
        while changed:
            recent, changed = changed, set()
            for conflict in self._others:
                undecided = [name for name, mask in conflict.masks.items() if left[name] & ~mask]
                last = undecided[0] if undecided else next(iter(conflict.masks))
                if len(undecided) <= 1 and not remove(last, conflict.masks[last], conflict.masks, [conflict]):
                    return None
            for pair, rows in self._rows.items():
                if pair[0] in recent or pair[1] in recent:
                    for package, kept in zip(pair, _supported(rows, left[pair[0]], left[pair[1]]), strict=True):
                        if not remove(package, ~kept, pair, self._pairs[pair]):
                            return None
        return left if all(left.values()) else None

    def solve(self, domains: Domains, order: Order, avoid: Sequence[Conflict] = ()) -> Domains | None:
        """The first answer in `order`, settling the packages as `packages.toml` lists them."""
        left = self.narrow(domains)
        if left is None:
            return None
        # Narrowing has fitted the rest round each settled package, and one that is in no conflict needs no search.
        undecided = [(name, mask) for name, mask in left.items() if mask & mask - 1 and name in self.entangled]
        try:
            result = Resolver(_Provider(self._rows, left, order), BaseReporter()).resolve(undecided, len(undecided) + 2)
        except (ResolutionImpossible, ResolutionTooDeep):
            # Its backjumps can pass over an answer, and can thrash. So it gets about one round for each package, and
            # then one package is settled here and the rest narrowed, which alone may say that there is no answer.
            package = undecided[0][0]
            struck = {package: next(iter(order(package, left[package])))}
            branches = [struck, {package: left[package] ^ struck[package]}]
        else:
            answer = {
                name: result.mapping[name][1] if name in result.mapping else next(iter(order(name, mask)))
                for name, mask in left.items()
            }
            conflict = next((c for c in (*self._others, *avoid) if strikes(c, answer)), None)
            if conflict is None:
                return answer
            names = [name for name in left if name in conflict.masks]
            branches = [  # the package that is settled last gives way first
                {**{n: left[n] & conflict.masks[n] for n in names[at + 1 :]}, name: left[name] & ~conflict.masks[name]}
                for at, name in reversed(list(enumerate(names)))
            ]
        return next(filter(None, (self.solve({**left, **branch}, order, avoid) for branch in branches)), None)

    def _tabulate(self, first: str, second: str) -> list[tuple[int, int]]:
        """Rows of: states of the first package that behave alike, and the states of the second that they allow."""
        rows = {-1: -1}
        for conflict in self._pairs[first, second]:
            own, other = conflict.masks[first], conflict.masks[second]
            split: dict[int, int] = {}
            for allowed, states in rows.items():
                for key, part in ((allowed & ~other, states & own), (allowed, states & ~own)):
                    if part:
                        split[key] = split.get(key, 0) | part
            rows = split
        return [(states, allowed) for allowed, states in rows.items()]


def strikes(conflict: Conflict, answer: Mapping[str, int]) -> bool:
    return all(answer.get(name, 0) & mask for name, mask in conflict.masks.items())


def declared_needs(matrix: Matrix, versions: Versions) -> set[str]:
    """The packages that an installer brings in for these, on every platform."""
    return {
        need.name
        for package, version in versions.items()
        for need in matrix.knowledge.catalog(package).requires
        if not (need.extra or need.marker)
        and matrix.axis(package).mask(need.releases) & matrix.axis(package).bit(version)
    }


def undeclared_needs(matrix: Matrix, versions: Versions) -> dict[str, str]:
    """The packages that these need without saying so, each with the one that needs it."""
    needs = {}
    for package, version in versions.items():
        for rule, masks, fatal in matrix.conflicts(package, matrix.axis(package).bit(version)):
            lacking = [name for name, mask in masks.items() if mask & matrix.axis(name).absent]
            if fatal and rule.evidence != "declared" and len(lacking) == 1:
                others = masks.keys() - lacking
                if all(name in versions and masks[name] & matrix.axis(name).bit(versions[name]) for name in others):
                    needs[lacking[0]] = package
    return needs


def versions_of(matrix: Matrix, answer: Domains) -> dict[str, str]:
    """The packages that an answer installs."""
    axes = {name: matrix.axis(name) for name in answer}
    return {
        name: axes[name].version(bit) if bit & axes[name].listed else ""
        for name, bit in answer.items()
        if bit != axes[name].absent
    }


def _supported(rows: list[tuple[int, int]], first: int, second: int) -> tuple[int, int]:
    """The states of each side of a pair that some open state of the other allows."""
    firsts = seconds = 0
    for states, allowed in rows:
        if states & first and allowed & second:
            firsts |= states
            seconds |= allowed
    return firsts, seconds


_Choice = tuple[str, int]


class _Provider(AbstractProvider[_Choice, _Choice, str]):
    """A requirement is a package and a mask; a candidate is a package and one bit."""

    def __init__(self, rows: Mapping[tuple[str, str], list[tuple[int, int]]], domains: Domains, order: Order) -> None:
        self._rows, self._domains, self._order = rows, domains, order
        self._rank = {name: at for at, name in enumerate(domains)}

    def identify(self, requirement_or_candidate: _Choice) -> str:
        return requirement_or_candidate[0]

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> int:
        return self._rank[identifier]

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[_Choice]],
        incompatibilities: Mapping[str, Iterator[_Choice]],
    ) -> Callable[[], Iterator[_Choice]]:
        mask = self._domains[identifier]
        for _, allowed in requirements[identifier]:
            mask &= allowed
        for _, bit in incompatibilities[identifier]:
            mask &= ~bit
        return lambda: ((identifier, bit) for bit in self._order(identifier, mask))

    def is_satisfied_by(self, requirement: _Choice, candidate: _Choice) -> bool:
        return bool(requirement[1] & candidate[1])

    def get_dependencies(self, candidate: _Choice) -> Iterator[_Choice]:
        name, bit = candidate
        for (first, second), rows in self._rows.items():
            if name in (first, second):
                other = second if name == first else first
                allowed = _supported(rows, bit, -1)[1] if name == first else _supported(rows, -1, bit)[0]
                if self._domains[other] & ~allowed:
                    yield other, allowed
