"""Keeps the Python files of published releases in the cache, each distinct file once."""

from __future__ import annotations

import json
import marshal
import sqlite3
import sys
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any, cast

from mlpin.files import cache_dir
from mlpin.index.archives import open_archive, read_each
from mlpin.index.releases import File, Index, Published
from mlpin.linker.release import Sources, is_code, is_read
from mlpin.linker.space import top_modules
from mlpin.linker.summary import FORMAT, Summary
from mlpin.linker.uses import Use


class Store:
    """One package's files. Several processes may share it, each through its own `Store`."""

    def __init__(self, package: str) -> None:
        self._package, path = package, cache_dir() / "sources" / f"{package}.db"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, timeout=600)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS item (key TEXT PRIMARY KEY, value BLOB)"
        )

    def close(self) -> None:
        self._database.close()

    def get(self, key: str) -> bytes | None:
        row = self._database.execute("SELECT value FROM item WHERE key = ?", (key,)).fetchone()
        return zlib.decompress(row[0]) if row else None

    def put(self, items: Iterable[tuple[str, bytes]]) -> None:
        rows = [(key, zlib.compress(value, 1)) for key, value in items]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO item VALUES (?, ?)", rows)

    def listing(self, index: Index, file: File) -> dict[str, str]:
        """The digest of each file of code, by path; empty for one that is listed but not read.

        Downloads what is missing. The listing is stored last, so an interrupted run resumes.
        """
        key = f"listing {file.name} {file.sha256}"
        if (stored := self.get(key)) is not None:
            known: dict[str, str] = json.loads(stored)
            return known
        archive, folders = open_archive(index, file), tuple(f"{top}/" for top in top_modules(self._package))
        digests = {
            path: f"{member.crc:08x}{member.size:x}" if is_read(path) else ""
            for path, member in sorted(archive.members.items())
            if path.startswith(folders) and is_code(path)
        }
        new = {digest: path for path, digest in digests.items() if digest and not self._has(digest)}
        self.put((digests[path], content) for path, content in archive.read(new.values()).items())
        self.put([(key, json.dumps(digests).encode())])
        return digests

    def _has(self, key: str) -> bool:
        return self._database.execute("SELECT 1 FROM item WHERE key = ?", (key,)).fetchone() is not None


class StoredSources(Sources):
    """Also keeps the summary of each file, which is what takes the time."""

    def __init__(self, store: Store) -> None:
        super().__init__(lambda digest: store.get(digest) or b"")
        self._store = store
        self._unsaved: list[tuple[str, bytes]] = []

    def summarise(self, path: str, digest: str) -> Summary:
        key = f"summary {FORMAT} {sys.implementation.cache_tag} {path} {digest}"
        if (stored := self._store.get(key)) is not None:
            summary = Summary._make(marshal.loads(stored))
            return summary._replace(uses=list(map(Use._make, summary.uses)))
        summary = super().summarise(path, digest)
        plain: Any = tuple(summary._replace(uses=cast("Any", list(map(tuple, summary.uses)))))
        self._unsaved.append((key, marshal.dumps(plain)))
        if len(self._unsaved) >= 200:
            self.save()
        return summary

    def save(self) -> None:
        self._store.put(self._unsaved)
        self._unsaved.clear()


def files_of(index: Index, release: Published) -> dict[str, str]:
    with closing(Store(release.package)) as store:
        return store.listing(index, release.representative)


def read_code(index: Index, releases: Sequence[Published]) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
    """Brings one package's code into the cache. Gives each version's files, and the trouble with any unreadable one."""
    if releases:
        Store(releases[0].package).close()  # made once, before the threads race to
    files, troubles = read_each(partial(files_of, index), releases, 3)
    return {each.version: files[each] for each in files}, {each.version: troubles[each] for each in troubles}
