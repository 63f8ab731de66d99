"""A package's final releases and their files, from a simple index (PEP 503, 691 and 700)."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import (
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    NoSuchProjectError,
    PyPISimple,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)
from requests.adapters import HTTPAdapter, Retry

from mlpin.errors import MlpinError
from mlpin.machine.model import PLATFORMS

DEFAULT_URL = PYPI_SIMPLE_ENDPOINT
CONNECTIONS = 16
TIMEOUT = 60
ATTEMPTS = 4
BACKOFF = 0.5

_PLATFORM_TAGS = {
    "any": r"any",
    "linux": r"(many)?linux.*_x86_64",
    "linux-aarch64": r"(many)?linux.*_aarch64",
    "windows": r"win_amd64",
    "macos": r"macosx_.*_(arm64|universal2)",
    "macos-x86_64": r"macosx_.*_(x86_64|universal2?|intel)",
}
_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}  # PEP 600


class IndexFailure(MlpinError):
    """The index did not answer properly. This says nothing about a release, so trying later may work."""


class Unreadable(MlpinError):
    """A release's file is broken, gone or too large. The release counts as unknown."""


@dataclass(frozen=True, order=True, slots=True)
class Support:
    """One place where a wheel installs."""

    platform: str
    """One of `PLATFORMS`, or `any`."""
    glibc: str
    minor: int
    """Of Python 3."""
    and_later: bool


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

    def __init__(self, url: str = DEFAULT_URL) -> None:
        self.url = url
        self._session = requests.Session()
        retry = Retry(ATTEMPTS - 1, backoff_factor=BACKOFF, status_forcelist=(429, 500, 502, 503, 504))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=CONNECTIONS))

    def releases(self, package: str, since: str = "", until: str | None = None) -> list[Published]:
        """Oldest version first. The dates are inclusive; files uploaded after `until` are left out."""
        with self._answering(f"list {package}"):
            try:
                page = PyPISimple(self.url, session=self._session).get_project_page(package, timeout=TIMEOUT)
            except NoSuchProjectError:
                raise MlpinError(f"{without_credentials(self.url)} has no package named {package}") from None
        by_version: dict[Version, list[File]] = defaultdict(list)
        for version, file in filter(None, map(_file, page.packages)):
            if (since or until) and not file.date:
                raise MlpinError(f"{without_credentials(self.url)} gives no upload times for {package}")
            if until is None or file.date <= until:
                by_version[version].append(file)
        found = (_published(package, version, files) for version, files in sorted(by_version.items()))
        return [release for release in found if release.date >= since]

    def download(self, file: File, limit: int, span: range | None = None) -> bytes:
        """The file, or just the bytes in `span`. A server that ignores ranges sends the whole file instead."""
        headers = {"Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        with self._answering(f"download {file.name}"):
            for _ in range(ATTEMPTS - 1):
                try:
                    return self._download(file, limit, headers)
                except requests.exceptions.ChunkedEncodingError:  # cut off midway, which `Retry` does not cover
                    continue
            return self._download(file, limit, headers)

    def _download(self, file: File, limit: int, headers: dict[str, str]) -> bytes:
        with self._session.get(signed(file.url, self.url), headers=headers, timeout=TIMEOUT, stream=True) as response:
            if response.status_code in (404, 410, 416):
                raise Unreadable(f"{file.name} is not there as the index lists it")
            response.raise_for_status()
            content = bytearray()
            for chunk in response.iter_content(1 << 20):
                content += chunk
                if len(content) > limit:
                    raise Unreadable(f"{file.name} is larger than {limit >> 20} MB")
            return bytes(content)

    @contextmanager
    def _answering(self, job: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
            raise IndexFailure(f"cannot {job} from {without_credentials(self.url)}: {reason(error)}") from None


def signed(url: str, index_url: str) -> str:
    """The index's credentials go to its own host, and to no other."""
    index, target = urlsplit(index_url), urlsplit(url)
    same_host = (target.scheme, target.netloc) == (index.scheme, index.netloc.rpartition("@")[2])
    return target._replace(netloc=index.netloc).geturl() if same_host else url


def without_credentials(url: str) -> str:
    return re.sub(r"(^|(?<=://))(?!\w+://).*@", "", url, count=1)


def reason(error: Exception) -> str:
    """In our own words, because the libraries' messages quote addresses, credentials included."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"it answered {error.response.status_code}"
    reasons: dict[type[Exception], str] = {
        requests.exceptions.RetryError: "it keeps answering that it is busy or failing",
        requests.exceptions.SSLError: "its certificate is not trusted",
        requests.exceptions.ChunkedEncodingError: "the answer was cut off",
        requests.Timeout: "it does not answer",
        requests.ConnectionError: "it cannot be reached",
    }
    return next((why for kind, why in reasons.items() if isinstance(error, kind)), "it is not a simple package index")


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


def supported(tag: Tag) -> Iterator[Support]:
    python = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
    if not python or not re.fullmatch(r"none|abi3|cp3\d+m?", tag.abi):
        return
    numbered = re.match(r"manylinux_(\d+)_(\d+)", tag.platform)
    glibc = ".".join(numbered.groups()) if numbered else _LEGACY_GLIBC.get(tag.platform.partition("_")[0], "")
    for platform, pattern in _PLATFORM_TAGS.items():
        if re.fullmatch(pattern, tag.platform):
            yield Support(platform, glibc, int(python[2] or 0), python[1] == "py" or tag.abi == "abi3")
