"""Writes `derived/rules/` and `derived/symbols/` by linking every release against every other."""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import asdict
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from mlpin.derive.store import Store, StoredSources
from mlpin.derive.symbols import write_symbols
from mlpin.errors import MlpinError
from mlpin.files import cache_dir, write_atomically
from mlpin.index.releases import Index, Published, Unreadable
from mlpin.linker.declared import Declarations
from mlpin.linker.history import History
from mlpin.linker.installed import TOO_LARGE, concerns
from mlpin.linker.link import Linker
from mlpin.linker.needs import Needs
from mlpin.linker.release import Release
from mlpin.linker.rules import Claim, claims, rules_of
from mlpin.linker.shipped import FOLDER, linked
from mlpin.linker.space import Space, top_modules
from mlpin.linker.unknown import link_unknown
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule

Listings = Mapping[str, Mapping[str, Mapping[str, str]]]
"""By package and version, the digest of each file."""

MAX_WORKERS = 4
"""Each holds the summaries of the largest packages, about 2 GB."""


def _store(package: str) -> Store:
    return Store(cache_dir() / "sources" / f"{package}.db")


def _listing(index: Index, release: Published) -> dict[str, str]:
    with closing(_store(release.package)) as store:
        return store.listing(index, release.representative, top_modules(release.package))


def read_code(index: Index, releases: Sequence[Published]) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
    """Brings one package's code into the cache. Gives each version's files, and the trouble with any unreadable one."""
    listings, unread = {}, {}
    for release in releases[:1]:
        _store(release.package).close()  # made once, before the threads race to
    pool = ThreadPoolExecutor(3)
    try:
        for release, job in [(release, pool.submit(_listing, index, release)) for release in releases]:
            try:
                listings[release.version] = job.result()
            except Unreadable as error:
                unread[release.version] = str(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return listings, unread


def _listings(knowledge: Knowledge, index: Index, until: str) -> Listings:
    listings = {}
    for package in linked(knowledge):
        if rows := knowledge.catalog(package).releases:
            readable = {row.version for row in rows if row.state != "unread"}
            files, _ = read_code(
                index, [each for each in index.releases(package, "", until) if each.version in readable]
            )
            listings[package] = {row.version: files.get(row.version, {}) for row in rows}
    return listings


class Shelf:
    """Every release's code, as one process sees it."""

    def __init__(self, knowledge: Knowledge, listings: Listings) -> None:
        self.knowledge, self._listings = knowledge, listings
        self._sources = {package: StoredSources(_store(package)) for package in listings}
        self.history = cache(self._history)
        self.needs = Needs(Space(listings, self.history))
        self._requires = cache(self._declared)
        self._brings = cache(self._brought_by)

    def _history(self, package: str) -> History:
        sources = self._sources[package]
        return History([Release(package, *release, sources) for release in self._listings[package].items()])

    def save(self) -> None:
        for sources in self._sources.values():
            sources.save()

    def rules(self, package: str) -> list[Rule]:
        dates = {release.version: release.date for release in self.knowledge.catalog(package).releases}
        history = self.history(package)
        found = {release.version: self.claims(release, dates[release.version]) for release in history.releases}
        return list(rules_of(package, history.versions, found))

    def claims(self, release: Release, date: str) -> list[Claim]:
        main = self.knowledge.packages[release.package].get("main", [])
        specifiers = self._requires(release.package, release.version)
        guaranteed = {name for each in specifiers.items() for name in self._brings(*each)}
        declared = Declarations(self.needs.space, specifiers, guaranteed)
        linker = Linker(self.needs, release, declared, main, cache(lambda top: self._current(top, date)))
        # A name that no release has ever had is likelier made in a way that the linker misses than never tried.
        breaks = [found for found in (*linker.main_breaks(), *linker.other_breaks()) if found.failure.ever_met]
        return claims(linker, breaks)

    def _current(self, top: str, date: str) -> Release | None:
        """The newest release on that day of the package that holds `top`."""
        if package := self.needs.space.owner(top):
            rows = zip(self.knowledge.catalog(package).releases, self.history(package).releases, strict=True)
            return next((release for row, release in reversed(list(rows)) if row.date <= date), None)
        return None

    def _declared(self, package: str, version: str) -> dict[str, str]:
        specifiers: dict[str, str] = {}
        for line in self.knowledge.catalog(package).requires:
            if not line.extra and not line.marker and satisfies(version, line.releases):
                specifiers[line.name] = ",".join(filter(None, [specifiers.get(line.name), line.specifier]))
        return specifiers

    def _brought_by(self, package: str, specifier: str) -> set[str]:
        """A package, and what all of its fitting releases require."""
        versions = [release.version for release in self.knowledge.catalog(package).releases]
        each = [set(self._requires(package, version)) for version in versions if satisfies(version, specifier or "*")]
        return {package, *(set.intersection(*each) if each else ())}


_shelf: Shelf
"""Of a worker process."""


def _open_shelf(root: Path, listings: Listings) -> None:
    global _shelf
    gc.disable()  # millions of summaries' objects live to the end, and scanning them would take a third of the time
    _shelf = Shelf(Knowledge(root), listings)


def _derive(package: str) -> str:
    root, rules = _shelf.knowledge.root, _shelf.rules(package)
    write_atomically(root / f"derived/rules/{package}.json", render(rules))
    write_symbols(root / FOLDER / package, package, _shelf.history(package), _shelf.needs.space)
    _shelf.save()
    return f"{package}: {len(rules)} rules"


def derive(root: Path, index: Index, until: str, progress: Callable[[str], None]) -> None:
    """Links all that the catalogs under `root` list, since a new release of one package may break any other."""
    listings = _listings(Knowledge(root), index, until)
    largest_first = sorted(listings, key=lambda package: -sum(map(len, listings[package].values())))
    workers = min(os.cpu_count() or 1, MAX_WORKERS, len(listings) or 1)
    with ProcessPoolExecutor(workers, get_context("spawn"), _open_shelf, (root, listings)) as pool:
        for job in as_completed([pool.submit(_derive, package) for package in largest_first]):
            progress(job.result())


def link_release(
    package: str, version: str, knowledge: Knowledge, index_url: str, beside: Mapping[str, str]
) -> list[Rule]:
    """The rules for a release that the knowledge lacks: what it needs, and what the releases `beside` it miss in it."""
    index, unknown = Index(index_url), {package}
    wanted = {name: pin for name, pin in beside.items() if name in linked(knowledge) and name not in TOO_LARGE}
    wanted = {name: pin for name, pin in wanted.items() if concerns(knowledge, name, unknown)} | {package: version}
    releases, needers = {}, {}
    for name, pin in wanted.items():
        published = next((each for each in index.releases(name) if satisfies(pin, f"=={each.version}")), None)
        if published is None:
            raise MlpinError(f"the index has no final release {name} {pin}")
        sources = StoredSources(_store(name))
        releases[name] = Release(name, pin, _listing(index, published), sources)
        lines = knowledge.catalog(name).requires
        needers[name] = {line.name for line in lines if not line.extra and satisfies(pin, line.releases)}
    return list(link_unknown(knowledge, releases, unknown, needers, thorough=True))


def render(rules: Iterable[Rule]) -> str:
    rows = ({key: value for key, value in asdict(rule).items() if value and key != "evidence"} for rule in rules)
    lines = sorted(json.dumps(row, separators=(",", ":")) for row in rows)
    return "[\n" + ",\n".join(lines) + "\n]\n" if lines else "[]\n"
