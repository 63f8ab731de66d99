"""Links releases that the knowledge lacks, against the shipped history and against the releases beside them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from mlpin.linker.declared import Declarations
from mlpin.linker.history import History
from mlpin.linker.link import Linker
from mlpin.linker.needs import Needs
from mlpin.linker.release import Release
from mlpin.linker.rules import claims, rules_of
from mlpin.linker.shipped import shipped_space
from mlpin.linker.space import Provider, Space
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule


def link_unknown(
    knowledge: Knowledge,
    releases: Mapping[str, Release],
    unknown: Collection[str],
    needers: Mapping[str, Collection[str]],
    thorough: bool = False,
) -> Iterator[Rule]:
    """The rules under which each of `needers` breaks and an `unknown` release takes part.

    `needers` gives the names that each declares. Unless `thorough`, only imports and main uses are followed.
    """
    shipped = shipped_space(knowledge)

    def provider(package: str) -> Provider:
        return History([releases[package]]) if package in unknown else shipped.provider(package)

    space = Space(set(shipped.owners.values()), provider)
    needs = Needs(space)
    for package, declared in needers.items():
        release, main = releases[package], knowledge.packages.get(package, {}).get("main", [])
        linker = Linker(
            needs, release, Declarations(space, {}, declared), main, lambda top: _peer(space, releases, top)
        )
        breaks = [*linker.main_breaks(), *(linker.other_breaks() if thorough else ())]
        new = [found for found in breaks if package in unknown or not set(found.cube).isdisjoint(unknown)]
        yield from rules_of(package, [release.version], {release.version: claims(linker, new)})


def _peer(space: Space, releases: Mapping[str, Release], top: str) -> Release | None:
    return releases.get(space.owner(top) or "")
