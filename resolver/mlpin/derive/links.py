"""Writes `derived/rules/` and `derived/symbols/` by linking every release against every other."""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from mlpin.derive.shelf import Listings, Shelf
from mlpin.derive.store import read_code
from mlpin.files import write_atomically
from mlpin.index.releases import Index
from mlpin.linker.shipped import FOLDER
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule

MAX_WORKERS = 4
"""Each holds the summaries of the largest packages, about 2 GB."""


class _Derived(NamedTuple):
    package: str
    rules: list[Rule]
    symbols: dict[str, str]
    linked: int
    """How many releases the cache could not answer for."""


def _listings(knowledge: Knowledge, index: Index, until: str) -> Listings:
    listings = {}
    for package in knowledge.linked:
        if rows := knowledge.catalog(package).releases:
            readable = {row.version for row in rows if row.state != "unread"}
            published = [each for each in index.releases(package, "", until) if each.version in readable]
            files, _ = read_code(index, published)
            listings[package] = {row.version: files.get(row.version, {}) for row in rows}
    return listings


_shelf: Shelf
"""Of a worker process."""


def _open_shelf(root: Path, listings: Listings) -> None:
    global _shelf
    gc.disable()  # millions of summaries' objects live to the end, and scanning them would take a third of the time
    _shelf = Shelf(Knowledge(root), listings)


def _derive(package: str) -> _Derived:
    rules, linked = _shelf.rules(package)
    symbols = _shelf.symbols(package)
    _shelf.save()
    return _Derived(package, rules, symbols, linked)


def derive(root: Path, index: Index, until: str, progress: Callable[[str], None]) -> None:
    """Links all that the catalogs under `root` list, since a new release of one package may break any other."""
    listings = _listings(Knowledge(root), index, until)
    largest_first = sorted(listings, key=lambda package: -sum(map(len, listings[package].values())))
    workers = min(os.cpu_count() or 1, MAX_WORKERS, len(listings) or 1)
    done = []
    with ProcessPoolExecutor(workers, get_context("spawn"), _open_shelf, (root, listings)) as pool:
        for job in as_completed([pool.submit(_derive, package) for package in largest_first]):
            done.append(each := job.result())
            progress(f"{each.package}: {len(each.rules)} rules; {each.linked} releases linked")
    for each in done:
        write_atomically(root / f"derived/rules/{each.package}.json", _render(each.rules))
    # The symbols say which releases are linked, which is true of none until every package's rules are in place.
    for each in done:
        _replace_folder(root / FOLDER / each.package, each.symbols)


def _replace_folder(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        write_atomically(folder / name, text)
    for stale in {path.name for path in folder.glob("*.json")} - files.keys():
        (folder / stale).unlink()


def _render(rules: Iterable[Rule]) -> str:
    rows = ({key: value for key, value in asdict(rule).items() if value and key != "evidence"} for rule in rules)
    lines = sorted(json.dumps(row, separators=(",", ":")) for row in rows)
    return "[\n" + ",\n".join(lines) + "\n]\n" if lines else "[]\n"
