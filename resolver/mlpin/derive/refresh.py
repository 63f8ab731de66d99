"""Brings the derived knowledge up to date with an index.

What is read from a file is cached under the file's digest, so a second run reads only new releases, and an
interrupted one resumes. The output depends on the index alone, never on the cache.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path

from mlpin.derive import build_facts, catalog, links
from mlpin.derive.store import read_code
from mlpin.errors import unknown
from mlpin.files import cache_dir, write_atomically
from mlpin.index.archives import open_archive, read_each
from mlpin.index.connection import CONNECTIONS
from mlpin.index.releases import File, Index, Published
from mlpin.matrix.knowledge import Knowledge

SINCE = "2022-10-01"


def refresh(
    root: Path, index: Index, packages: Sequence[str], until: str, progress: Callable[[str], None]
) -> list[str]:
    """Refresh `packages`, or all when none is named. Returns why each unreadable release could not be read."""
    knowledge = Knowledge(root)
    covered = knowledge.packages
    for package in packages:
        if package not in covered:
            raise unknown("package", package, covered)
    problems: list[str] = []
    for package in packages or covered:
        releases = index.releases(package, covered[package].get("since", SINCE), until)
        progress(f"{package}: {len(releases)} releases")
        lines, unread = _read_metadata(index, releases)
        if package in knowledge.linked:
            unread |= read_code(index, [release for release in releases if release.version not in unread])[1]
        problems += unread.values()
        built = catalog.build(releases, lines, covered, unread)
        write_atomically(root / f"derived/releases/{package}.json", catalog.render(built))
        if package in build_facts.PACKAGES:
            problems += build_facts.refresh_builds(root, index, package, until)
    links.derive(root, index, until, progress)
    if not packages:
        write_atomically(root / "derived/date.json", json.dumps(until) + "\n")
    return problems


def _read_metadata(index: Index, releases: Sequence[Published]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The requirement lines by file name, and the trouble with each version that cannot be read."""
    versions = {file: release.version for release in releases for file in catalog.metadata_files(release).values()}
    lines, troubles = read_each(partial(_lines, index), versions, CONNECTIONS)
    return {file.name: own for file, own in lines.items()}, {versions[file]: why for file, why in troubles.items()}


def _lines(index: Index, file: File) -> list[str]:
    path = cache_dir() / "requires" / f"{sha256((file.sha256 or file.url).encode()).hexdigest()}.json"
    try:
        lines: list[str] = json.loads(path.read_bytes())
    except (OSError, ValueError):
        lines = catalog.requirement_lines(file, open_archive(index, file))
        write_atomically(path, json.dumps(lines))
    return lines
