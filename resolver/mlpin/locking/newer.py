"""Releases that came out after the knowledge: each is linked against the rest of its lock before it is accepted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Versions


def newer_than_known(versions: Versions, knowledge: Knowledge) -> dict[str, str]:
    """The final releases among `versions` that are later than any in the catalog of a linked package."""
    found = {}
    for name, version in versions.items():
        known, release = knowledge.catalog(name).releases, version.partition("+")[0]
        is_final = known and is_version(version) and release == str(as_release(version))
        if is_final and name in knowledge.linked and as_release(version) > as_release(known[-1].version):
            found[name] = release
    return found


def with_links(
    context: Context, versions: Versions, knowledge: Knowledge, index_url: str, progress: Callable[[str], None]
) -> Context:
    """`context`, with what the source of the newer releases says of this set. The same one if there is no news."""
    newer = newer_than_known(versions, knowledge)
    if not newer:
        return context
    from mlpin.derive.newer import link_release

    rules = {rule.id: rule for rule in context.rules}
    beside = {name: version.partition("+")[0] for name, version in versions.items() if version}
    for name, version in newer.items():
        progress(f"Linking {name} {version}, which is newer than the knowledge of {knowledge.date}")
        rules |= {rule.id: rule for rule in link_release(name, version, knowledge, index_url, beside)}
    seen = {**context.seen, **newer}
    if list(rules.values()) == list(context.rules) and seen == context.seen:
        return context
    return replace(context, rules=list(rules.values()), seen=seen)
