"""Turns the breaks of a package's releases into few rules: the ones that a user could meet, and meet first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mlpin.linker.link import Break, Linker
from mlpin.linker.space import PYTHON, Cube, Space
from mlpin.matrix.rule import ABSENT, Rule
from mlpin.matrix.spans import term_for


class Claim(NamedTuple):
    """A rule about one release."""

    symbol: str
    terms: tuple[tuple[str, str], ...]
    breaks: tuple[str, ...]
    why: str
    error: str
    source: str


def claims(linker: Linker, breaks: Iterable[Break]) -> list[Claim]:
    """A break is left out where metadata forbids it, or where an earlier or graver one always strikes first."""
    space, declared, tops, main = linker.space, linker.declared, linker.tops, linker.main
    ranked: list[tuple[int, Break, list[str]]] = []
    for found in breaks:
        ranks = {entry: 0 if entry in tops else 1 if entry in main else 2 for entry in found.entries}
        for rank in sorted(set(ranks.values())):
            ranked.append((rank, found, [entry for entry in ranks if ranks[entry] == rank]))
    struck: dict[str, list[Cube]] = {}
    kept: dict[Claim, set[str]] = {}
    for rank, found, entries in sorted(ranked, key=lambda row: row[0]):
        cube = {package: mask for package, mask in found.cube.items() if declared.allowed(package) & ~mask}
        if found.failure.package in found.cube:
            cube[found.failure.package] = found.cube[found.failure.package]
        possible = {package: mask & declared.allowed(package) for package, mask in cube.items()}
        if not all(possible.values()):
            continue
        if found.absent:
            possible.setdefault(found.absent, 1)
        graver = [cube for entry in (*tops, *(main if rank == 2 else ())) for cube in struck.get(entry, [])]
        blamed = found.failure.package
        if _is_within(possible, blamed, graver):
            continue
        if not (entries := [entry for entry in entries if not _is_within(possible, blamed, struck.get(entry, []))]):
            continue
        for entry in entries:
            struck.setdefault(entry, []).append(
                {**cube, found.absent: possible[found.absent]} if found.absent else cube
            )
        terms = {blamed: ABSENT} if found.absent else {blamed: _term(space, blamed, cube[blamed])}
        others = sorted(set(cube) - {blamed}, key=lambda package: (package == PYTHON, package))
        terms |= {package: space.term(package, cube[package]) for package in others}
        fault = found.failure.fault
        claim = Claim(fault.symbol, tuple(terms.items()), (), found.failure.why, fault.error, found.source)
        same = next((other for other in kept if other[:2] == claim[:2]), claim)
        kept.setdefault(same, set()).update(entries)
    made = [claim._replace(breaks=tuple(sorted(entries))) for claim, entries in kept.items()]
    return [claim for claim in made if not any(_implies(other, claim) for other in made)]


def _term(space: Space, package: str, mask: int) -> str:
    """A release that was read on its own says nothing about any other."""
    versions = space.versions(package)
    return f"=={versions[0]}" if len(versions) == 1 else space.term(package, mask)


def _implies(wider: Claim, narrower: Claim) -> bool:
    same = wider.symbol == narrower.symbol and set(wider.breaks) >= set(narrower.breaks)
    return same and set(wider.terms) < set(narrower.terms)


def _is_within(cube: Cube, package: str, others: Iterable[Cube]) -> bool:
    rest = cube[package]
    for other in others:
        if all(name == package or (name in cube and not cube[name] & ~mask) for name, mask in other.items()):
            rest &= ~other.get(package, rest)
    return not rest


def rules_of(package: str, versions: Sequence[str], by_version: Mapping[str, Iterable[Claim]]) -> Iterator[Rule]:
    """One rule for each claim, over all the releases that make it. Wording and source are the newest release's."""
    groups: dict[tuple[object, ...], dict[str, Claim]] = {}
    for version in versions:
        for claim in by_version.get(version, ()):
            groups.setdefault(claim[:3], {})[version] = claim
    taken: Counter[str] = Counter()
    for group in groups.values():
        *_, claim = group.values()
        name = f"{package}:{claim.symbol.replace('(', '.').removesuffix('=)')}"
        if taken[name]:
            name += f"@{next(iter(group))}"
        taken[name] += 1
        yield Rule(
            id=name if taken[name] == 1 else f"{name}-{taken[name]}",
            when={package: term_for(versions, group) if len(versions) > 1 else f"=={versions[0]}", **dict(claim.terms)},
            breaks=claim.breaks,
            why=claim.why,
            error=claim.error,
            evidence="derived",
            source=claim.source,
        )
