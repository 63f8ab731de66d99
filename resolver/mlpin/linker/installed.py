"""Links what is installed but not in the knowledge: newer releases, git builds, and anyone's package.

This runs on every `check`, so the linker itself is imported only when there is something new to link.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from mlpin.errors import MlpinError
from mlpin.files import cache_dir, write_atomically
from mlpin.inputs.installed import origin_of
from mlpin.inputs.model import Environment, Installed
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule, canonical

FORMAT = 1
"""Raise this when the same files would give other rules."""

TOO_LARGE = frozenset({"torch"})
"""Importing it runs a thousand modules and needs little from others, so it is read only for what it provides."""


class Links(NamedTuple):
    rules: list[Rule]
    replaces: list[str]
    """The covered packages for whose release these rules stand in place of the shipped ones."""


def link_installed(environment: Environment, knowledge: Knowledge) -> Links:
    covered = knowledge.linked
    stack = {name for name in covered if not knowledge.packages[name].get("indirect")} | {"huggingface-hub"}
    if stack.isdisjoint(environment.packages):
        return Links([], [])
    unknown, editable = set(), set()
    for name, package in environment.packages.items():
        if _is_editable(package):
            editable.add(name)
        elif name in covered:
            known = (release.version for release in knowledge.catalog(name).releases if release.state != "unread")
            if package.version.partition("+")[0] not in known or origin_of(package).get("vcs_info"):
                unknown.add(name)
        elif not stack.isdisjoint(_declared(package)):
            unknown.add(name)
    if not (unknown := unknown | editable):
        return Links([], [])
    in_play = [package for name, package in sorted(environment.packages.items()) if name in unknown or name in covered]
    state = [FORMAT, knowledge.date, str(knowledge.root), *_stamps(str(package.metadata_dir) for package in in_play)]
    path = cache_dir() / "links" / f"{zlib.crc32(os.fsencode(environment.interpreter)):08x}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        cached = json.loads(path.read_bytes())
        if cached["state"] == state and cached["stamps"] == _stamps(cached["watched"]):
            rules = [Rule(**{**rule, "breaks": tuple(rule["breaks"])}) for rule in cached["rules"]]
            return Links(rules, cached["replaces"])
    links, watched = _link(in_play, knowledge, unknown, editable)
    rows = [{key: getattr(rule, key) for key in Rule.__slots__} for rule in links.rules]
    entry = {"state": state, "watched": watched, "stamps": _stamps(watched), "rules": rows, "replaces": links.replaces}
    with suppress(MlpinError):
        write_atomically(path, json.dumps(entry))
    return links


def _link(
    in_play: list[Installed], knowledge: Knowledge, unknown: set[str], editable: set[str]
) -> tuple[Links, list[str]]:
    """Also gives the files and folders of editable packages on which the answer rests."""
    from mlpin.linker.disk import DiskSources, release_on_disk
    from mlpin.linker.outline import without_collector
    from mlpin.linker.unknown import link_unknown

    sources = {package.name: DiskSources() for package in in_play}
    releases = {package.name: release_on_disk(package, sources[package.name]) for package in in_play}
    unknown = {name for name in unknown if releases[name].files}
    needers = {
        package.name: _declared(package)
        for package in in_play
        if package.name not in TOO_LARGE and (package.name in unknown or concerns(knowledge, package.name, unknown))
    }
    with without_collector():
        rules = list(link_unknown(knowledge, releases, unknown, needers))
    opened = {path for name in editable for path in sources[name].opened}
    watched = sorted(opened | {os.path.dirname(path) for path in opened})  # noqa: PTH120
    return Links(rules, sorted(unknown & set(knowledge.packages))), watched


def concerns(knowledge: Knowledge, package: str, providers: set[str]) -> bool:
    """Whether any release of a covered package is known to need one of `providers`."""
    declared = (line.name for line in knowledge.catalog(package).requires)
    found = (name for rule in knowledge.rules(package) for name in rule.packages[1:])
    return not providers.isdisjoint(declared) or not providers.isdisjoint(found)


def _declared(package: Installed) -> set[str]:
    return {canonical(name[0]) for line in package.requires if (name := re.match(r"[\w.-]+", line))}


def _is_editable(package: Installed) -> bool:
    """`setup.py develop` leaves the metadata in the project's own folder."""
    if package.metadata_dir.suffix == ".egg-info":
        return package.metadata_dir.parent.name not in ("site-packages", "dist-packages")
    folder = origin_of(package).get("dir_info")
    return isinstance(folder, dict) and bool(folder.get("editable"))


def _stamps(paths: Iterable[str]) -> list[str]:
    stamps = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            stamps.append(f"{path} {status.st_mtime_ns} {status.st_size}")
    return stamps
