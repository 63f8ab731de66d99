"""Lists and reads the members of a wheel or sdist on an index. Nothing is built, run or unpacked to disk."""

from __future__ import annotations

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, TypeVar

from mlpin.index.releases import File, Index, Unreadable

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_DOWNLOAD = 256 << 20
"""Of one request. A larger wheel is still read, in ranges."""
MAX_MEMBER = 32 << 20
MAX_UNPACKED = 1 << 30
WHOLE = 2 << 20
"""A wheel up to this size is downloaded in one request."""
GAP = 1 << 20
"""Fetching this many unwanted bytes costs less than one more request."""


@dataclass(frozen=True, slots=True)
class Member:
    crc: int
    size: int


class Archive(Protocol):
    members: Mapping[str, Member]
    """By path, as installed. An sdist loses its top folder and `src/`, and keeps its tests and `setup.py`."""

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        """Ask for many at once: neighbours share a request."""


def open_archive(index: Index, file: File) -> Archive:
    """Both this and `read` raise `Unreadable` for a broken or oversized file, and `IndexFailure` for the network."""
    with _intact(file):
        return _Wheel(index, file) if file.supports else _Sdist(index, file)


def read_each(
    read: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> tuple[dict[Item, Result], dict[Item, str]]:
    """What `read` makes of each item, and the trouble with each that is `Unreadable`. Other errors stop all."""
    results, troubles = {}, {}
    pool = ThreadPoolExecutor(threads)
    try:
        for item, job in [(item, pool.submit(read, item)) for item in items]:
            try:
                results[item] = job.result()
            except Unreadable as error:
                troubles[item] = str(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return results, troubles


def spans(wanted: Iterable[range], gap: int, longest: int) -> list[range]:
    """Few ranges that cover `wanted`, joined across gaps of up to `gap` while no longer than `longest`."""
    joined: list[range] = []
    for span in sorted(wanted, key=lambda span: span.start):
        if joined and span.start - joined[-1].stop <= gap and span.stop - joined[-1].start <= longest:
            joined[-1] = range(joined[-1].start, max(span.stop, joined[-1].stop))
        else:
            joined.append(span)
    return joined


@contextmanager
def _intact(file: File) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise Unreadable(f"{file.name} is broken: {error}") from None


def _check_sizes(file: File, members: Mapping[str, Member]) -> None:
    for name, member in members.items():
        if member.size > MAX_MEMBER:
            raise Unreadable(f"{name} in {file.name} is larger than {MAX_MEMBER >> 20} MB")
    if sum(member.size for member in members.values()) > MAX_UNPACKED:
        raise Unreadable(f"{file.name} unpacks to more than {MAX_UNPACKED >> 20} MB")


class _Remote(io.RawIOBase):
    """A file on the index, of which only the parts that are read get downloaded."""

    def __init__(self, index: Index, file: File) -> None:
        self._index, self._file, self._position = index, file, 0
        self._parts: dict[range, bytes] = {}
        if file.size is None or file.size <= WHOLE:
            content = index.download(file, MAX_DOWNLOAD)
            self._size = len(content)
            self._parts[range(self._size)] = content
        else:
            self._size = file.size
            self.fetch(range(max(0, file.size - (1 << 17)), file.size))  # holds the directory of all but the largest

    def fetch(self, span: range) -> tuple[range, bytes]:
        """A part that contains `span`."""
        for held, content in list(self._parts.items()):
            if held.start <= span.start and span.stop <= held.stop:
                return held, content
        content = self._index.download(self._file, MAX_DOWNLOAD, span)
        if len(content) not in (len(span), self._size):
            raise Unreadable(f"{self._file.name} does not have the size that the index lists")
        held = span if len(content) == len(span) else range(self._size)
        self._parts[held] = content
        return held, content

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        span = range(self._position, self._size if size < 0 else min(self._size, self._position + size))
        if not span:
            return b""
        held, content = self.fetch(span)
        self._position = span.stop
        return content[span.start - held.start : span.stop - held.start]


class _Wheel:
    def __init__(self, index: Index, file: File) -> None:
        self._file, self._remote = file, _Remote(index, file)
        self._zip = zipfile.ZipFile(self._remote)
        entries = self._zip.infolist()
        self._ends = dict(pairwise([*sorted(entry.header_offset for entry in entries), self._zip.start_dir]))
        self.members: Mapping[str, Member] = {
            entry.filename: Member(entry.CRC, entry.file_size) for entry in entries if not entry.is_dir()
        }

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        wanted = {name: self.members[name] for name in names}
        _check_sizes(self._file, wanted)
        starts = (self._zip.getinfo(name).header_offset for name in wanted)
        needed = spans((range(start, self._ends[start]) for start in starts), GAP, MAX_MEMBER)
        with _intact(self._file), ThreadPoolExecutor(4) as pool:
            list(pool.map(self._remote.fetch, needed))
            return {name: self._zip.read(name) for name in wanted}


class _Sdist:
    def __init__(self, index: Index, file: File) -> None:
        self._contents: dict[str, bytes] = {}
        unpacked = 0
        with tarfile.open(fileobj=io.BytesIO(index.download(file, MAX_DOWNLOAD)), mode="r:gz") as tar:
            for entry in tar:
                if (unpacked := unpacked + tarfile.BLOCKSIZE + entry.size) > MAX_UNPACKED:
                    raise Unreadable(f"{file.name} unpacks to more than {MAX_UNPACKED >> 20} MB")
                if entry.isfile() and (stream := tar.extractfile(entry)):
                    self._contents[entry.name.partition("/")[2].removeprefix("src/")] = stream.read()
        self._file = file
        self.members: Mapping[str, Member] = {
            name: Member(zlib.crc32(content), len(content)) for name, content in self._contents.items()
        }

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        wanted = {name: self.members[name] for name in names}
        _check_sizes(self._file, wanted)
        return {name: self._contents[name] for name in wanted}
