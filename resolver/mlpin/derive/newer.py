"""Links a release that is newer than the knowledge, straight from the index."""

from __future__ import annotations

from collections.abc import Mapping

from mlpin.derive.store import Store, StoredSources, files_of
from mlpin.errors import MlpinError
from mlpin.index.releases import Index
from mlpin.linker.installed import TOO_LARGE, concerns
from mlpin.linker.release import Release
from mlpin.linker.unknown import link_unknown
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule


def link_release(
    package: str, version: str, knowledge: Knowledge, index_url: str, beside: Mapping[str, str]
) -> list[Rule]:
    """The rules for a release that the knowledge lacks: what it needs, and what the releases `beside` it miss in it."""
    index, unknown = Index(index_url), {package}
    wanted = {name: pin for name, pin in beside.items() if name in knowledge.linked and name not in TOO_LARGE}
    wanted = {name: pin for name, pin in wanted.items() if concerns(knowledge, name, unknown)} | {package: version}
    releases, needers = {}, {}
    for name, pin in wanted.items():
        published = next((each for each in index.releases(name) if satisfies(pin, f"=={each.version}")), None)
        if published is None:
            raise MlpinError(f"the index has no final release {name} {pin}")
        sources = StoredSources(Store(name))
        releases[name] = Release(name, pin, files_of(index, published), sources)
        lines = knowledge.catalog(name).requires
        needers[name] = {line.name for line in lines if not line.extra and satisfies(pin, line.releases)}
    return list(link_unknown(knowledge, releases, unknown, needers, thorough=True))
