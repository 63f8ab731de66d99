"""Every release's code as one process sees it, and what linking made of it, which is kept between runs.

A release is linked again when its own files or metadata change, or the linker does, or when any package that its
package has consulted gains or loses a release.
"""

from __future__ import annotations

import json
import marshal
import sys
from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import packaging

from mlpin.derive.store import Store, StoredSources
from mlpin.derive.symbols import symbol_files
from mlpin.linker.declared import Declarations
from mlpin.linker.history import History
from mlpin.linker.link import Linker
from mlpin.linker.needs import Needs
from mlpin.linker.release import Release
from mlpin.linker.rules import Claim, claims, rules_of
from mlpin.linker.space import Space
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule

Listings = Mapping[str, Mapping[str, Mapping[str, str]]]
"""By package and version, the digest of each file."""

_CODE = ("derive/*.py", "linker/*.py", "matrix/axis.py", "matrix/rule.py", "matrix/spans.py")
"""All of mlpin on which a result of linking rests."""


class Shelf:
    def __init__(self, knowledge: Knowledge, listings: Listings) -> None:
        self._knowledge, self._listings = knowledge, listings
        self._stores = {package: Store(package) for package in listings}
        self._sources = {package: StoredSources(store) for package, store in self._stores.items()}
        self._history = cache(self._make_history)
        self._state = cache(self._digest_releases)
        self._requires = cache(self._declared)
        self._brings = cache(self._brought_by)
        paths = (path for pattern in _CODE for path in sorted(Path(__file__).parents[1].glob(pattern)))
        code = [path.read_text(encoding="utf-8") for path in paths]
        self._salt = _digest(code, sys.implementation.cache_tag, packaging.__version__, list(listings))

    def save(self) -> None:
        for sources in self._sources.values():
            sources.save()

    def rules(self, package: str) -> tuple[list[Rule], int]:
        """Also says how many of its releases had to be linked."""
        consulted, kept = self._recall(package, "claims")

        def consult(other: str) -> History:
            consulted.add(other)
            return self._history(other)

        # A space of its own, since an answer remembered from another package would hide what it rests on.
        needs, history = Needs(Space(self._listings, consult)), self._history(package)
        main = self._knowledge.packages[package].get("main", [])
        rows, found = {}, {}
        for row, release in zip(self._knowledge.catalog(package).releases, history.releases, strict=True):
            specifiers = self._requires(package, row.version)
            guaranteed = sorted({name for each in specifiers.items() for name in self._brings(*each)})
            key = _digest(row.version, row.date, release.files, main, specifiers, guaranteed)
            if key in kept:
                rows[key] = kept[key]
            else:
                declared = Declarations(needs.space, specifiers, guaranteed)
                linker = Linker(needs, release, declared, main, self._peers(needs.space, consult, row.date))
                rows[key] = list(map(tuple, _claims(linker)))
            found[row.version] = list(map(Claim._make, rows[key]))
        self._remember(package, "claims", consulted, rows)
        return list(rules_of(package, history.versions, found)), len(rows.keys() - kept.keys())

    def symbols(self, package: str) -> dict[str, str]:
        """The text of each file in the package's folder of symbols."""
        _, files = self._recall(package, "symbols")
        if not files:
            files = symbol_files(package, self._history(package), Space(self._listings, self._history))
            self._remember(package, "symbols", {package}, files)
        return files

    def _recall(self, package: str, kind: str) -> tuple[set[str], dict[str, Any]]:
        """The packages on which a kept result rests, and the result. Both are empty if any of them has changed."""
        if stored := self._stores[package].get(f"{kind} {sys.implementation.cache_tag}"):
            salt, states, result = marshal.loads(stored)
            if salt == self._salt and all(self._state(name) == state for name, state in states.items()):
                return set(states), result
        return set(), {}

    def _remember(self, package: str, kind: str, consulted: set[str], result: dict[str, Any]) -> None:
        entry = self._salt, {name: self._state(name) for name in consulted}, result
        self._stores[package].put([(f"{kind} {sys.implementation.cache_tag}", marshal.dumps(entry))])

    def _digest_releases(self, package: str) -> str:
        return _digest(self._listings[package], [row.date for row in self._knowledge.catalog(package).releases])

    def _make_history(self, package: str) -> History:
        sources = self._sources[package]
        return History([Release(package, *release, sources) for release in self._listings[package].items()])

    def _peers(self, space: Space, consult: Callable[[str], History], date: str) -> Callable[[str], Release | None]:
        """For a top module, the newest release on that day of the package that holds it."""

        @cache
        def peer(top: str) -> Release | None:
            if package := space.owner(top):
                rows = zip(self._knowledge.catalog(package).releases, consult(package).releases, strict=True)
                return next((release for row, release in reversed(list(rows)) if row.date <= date), None)
            return None

        return peer

    def _declared(self, package: str, version: str) -> dict[str, str]:
        specifiers: dict[str, str] = {}
        for line in self._knowledge.catalog(package).requires:
            if not line.extra and not line.marker and satisfies(version, line.releases):
                specifiers[line.name] = ",".join(filter(None, [specifiers.get(line.name), line.specifier]))
        return specifiers

    def _brought_by(self, package: str, specifier: str) -> set[str]:
        """A package, and what all of its fitting releases require."""
        versions = [release.version for release in self._knowledge.catalog(package).releases]
        each = [set(self._requires(package, version)) for version in versions if satisfies(version, specifier or "*")]
        return {package, *(set.intersection(*each) if each else ())}


def _claims(linker: Linker) -> list[Claim]:
    # A name that no release has ever had is likelier made in a way that the linker misses than never tried.
    return claims(linker, [each for each in (*linker.main_breaks(), *linker.other_breaks()) if each.failure.ever_met])


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()
