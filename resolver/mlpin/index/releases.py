"""A package's final releases and their files, from a simple index (PEP 503, 691 and 700)."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import requests
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError
from requests.adapters import Retry

from mlpin.errors import MlpinError
from mlpin.index.connection import Connection, failing_as
from mlpin.index.tags import Support, supported
from mlpin.machine.model import PLATFORMS

TIMEOUT = 60
ATTEMPTS = 4
BACKOFF = 0.5


class IndexFailure(MlpinError):
    """The index did not answer properly. This says nothing about a release, so trying later may work."""


class Unreadable(MlpinError):
    """A release's file is broken, gone or too large. The release counts as unknown."""


@dataclass(frozen=True, kw_only=True, slots=True)
class File:
    name: str
    url: str
    size: int | None
    sha256: str
    date: str
    python: str
    yanked: bool
    supports: tuple[Support, ...]
    """Empty for an sdist."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Published:
    """A final release, with its sdist and its wheels for ordinary CPython on `PLATFORMS`."""

    package: str
    version: str
    date: str
    yanked: bool
    files: tuple[File, ...]

    def wheel(self, platform: str) -> File | None:
        """The wheel for the oldest Python: later uploads add newer ones, and must not change the choice."""
        fits = [
            (support.platform == "any", support.minor, file.name, file)
            for file in self.files
            for support in file.supports
            if support.platform in (platform, "any")
        ]
        return min(fits, key=lambda fit: fit[:3])[3] if fits else None

    @property
    def representative(self) -> File:
        """The file that stands for the release: what Linux on x86-64 would install, else any wheel."""
        sdists = [file for file in self.files if not file.supports]
        return next(file for file in (self.wheel("linux"), *sdists, *map(self.wheel, PLATFORMS)) if file)


class Index:
    """May be shared between threads. Each process needs its own."""

    def __init__(self, url: str = "") -> None:
        """The default index, unless `url` names another."""
        self._connection = Connection(url or PYPI_SIMPLE_ENDPOINT, Retry(ATTEMPTS - 1, backoff_factor=BACKOFF), TIMEOUT)

    def releases(self, package: str, since: str = "", until: str | None = None) -> list[Published]:
        """Oldest version first. The dates are inclusive; files uploaded after `until` are left out."""
        with failing_as(IndexFailure, f"cannot list {package} from {self._connection}"):
            try:
                listing = self._connection.listing(package)
            except NoSuchProjectError:
                raise MlpinError(f"{self._connection} has no package named {package}") from None
        by_version: dict[Version, list[File]] = defaultdict(list)
        for version, file in filter(None, map(_file, listing)):
            if (since or until) and not file.date:
                raise MlpinError(f"{self._connection} gives no upload times for {package}")
            if until is None or file.date <= until:
                by_version[version].append(file)
        found = (_published(package, version, files) for version, files in sorted(by_version.items()))
        return [release for release in found if release.date >= since]

    def download(self, file: File, limit: int, span: range | None = None) -> bytes:
        """The file, or just the bytes in `span`. A server that ignores ranges sends the whole file instead."""
        headers = {} if span is None else {"Range": f"bytes={span.start}-{span.stop - 1}"}
        with failing_as(IndexFailure, f"cannot download {file.name} from {self._connection}"):
            for _ in range(ATTEMPTS - 1):
                try:
                    return self._download(file, limit, headers)
                except requests.exceptions.ChunkedEncodingError:  # cut off midway, which `Retry` does not cover
                    continue
            return self._download(file, limit, headers)

    def _download(self, file: File, limit: int, headers: dict[str, str]) -> bytes:
        with self._connection.get(file.url, headers) as response:
            if response.status_code in (404, 410, 416):
                raise Unreadable(f"{file.name} is not there as the index lists it")
            response.raise_for_status()
            content = bytearray()
            for chunk in response.iter_content(1 << 20):
                content += chunk
                if len(content) > limit:
                    raise Unreadable(f"{file.name} is larger than {limit >> 20} MB")
            return bytes(content)


def _published(package: str, version: Version, files: list[File]) -> Published:
    offered = [file for file in files if not file.yanked]
    return Published(
        package=package,
        version=str(version),
        date=min(file.date for file in files),
        yanked=not offered,
        files=tuple(sorted(offered or files, key=lambda file: file.name)),
    )


def _file(listed: DistributionPackage) -> tuple[Version, File] | None:
    supports: set[Support] = set()
    try:
        if listed.filename.endswith(".tar.gz"):
            version = parse_sdist_filename(listed.filename)[1]
        else:
            _, version, _, tags = parse_wheel_filename(listed.filename)
            if not (supports := {support for tag in tags for support in supported(tag)}):
                return None
    except ValueError:  # eggs, zips and installers
        return None
    if version.is_prerelease or version.local:
        return None
    return version, File(
        name=listed.filename,
        url=listed.url,
        size=listed.size,
        sha256=listed.digests.get("sha256", ""),
        date=listed.upload_time.date().isoformat() if listed.upload_time else "",
        python=listed.requires_python or "",
        yanked=listed.is_yanked,
        supports=tuple(sorted(supports)),
    )
