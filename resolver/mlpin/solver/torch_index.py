"""Finds wheels on the PyTorch index, or a mirror of it, each with its true hash.

A lock names these wheels by address. Adding the index as a second one would let its stale copies of other packages in.
"""

from __future__ import annotations

import hashlib
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO
from urllib.parse import unquote, urlsplit

import requests
from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version
from pypi_simple import (
    DistributionPackage,
    NoSuchProjectError,
    PyPISimple,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)
from requests.adapters import HTTPAdapter, Retry

from mlpin.errors import InputError, MlpinError
from mlpin.lab.index import reason, signed, supported, without_credentials
from mlpin.machine.markers import ASSUMED_GLIBC, marker_environment, oldest_glibc
from mlpin.machine.model import PYTORCH_INDEX, Build, Target, is_flavor, numbers
from mlpin.matrix.rule import canonical

TIMEOUT = (10, 60)
"""To connect, and between bytes. A firewall that drops packets should not hold the user for minutes."""

_ONLY_THERE = re.compile(r"pytorch-triton(-.+)?|triton-(rocm|xpu)|rocm-sdk-.+")
"""torch's dependencies that the default index lacks, or holds only as placeholders."""


class TorchIndexUnreachable(MlpinError):
    """The index did not answer properly."""


class NotOnTorchIndex(MlpinError):
    """The index answered, and has no such wheel for the target."""

    def __init__(self, message: str, package: str) -> None:
        super().__init__(message)
        self.package = package


@dataclass(frozen=True, kw_only=True, slots=True)
class IndexWheel:
    name: str
    version: str
    """As the file name has it. Some builds carry no local version, so this may differ from what was asked."""
    url: str
    """Without credentials, query or fragment: the address for a lock."""
    sha256: str
    private_url: str = field(repr=False)
    """The address that can be fetched now. It may hold credentials, so it goes to the resolver and nowhere else."""


def find_wheels(
    versions: Mapping[str, str],
    build: Build,
    target: Target,
    base: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> list[IndexWheel]:
    """The wheels of `versions` for `build`, followed by those of torch's dependencies that exist only there."""
    with requests.Session() as session:
        index = _Index(session, _backend_url(base or PYTORCH_INDEX, build), progress)
        wanted = [(name, SpecifierSet(f"=={version.partition('+')[0]}")) for name, version in versions.items()]
        wheels: dict[str, IndexWheel] = {}
        for name, specifier in wanted:  # grows as dependencies are found
            if name in wheels:
                continue
            listed, version = _best(index.listing(name), specifier, build, target, name in versions)
            if not listed:
                raise NotOnTorchIndex(
                    f"{index} has no wheel of {name}{specifier} for Python {target.python} on {target.platform}", name
                )
            private = signed(listed.url, index.url)
            wheels[name] = IndexWheel(
                name=name,
                version=version,
                url=without_credentials(urlsplit(private)._replace(query="", fragment="").geturl()),
                sha256=index.sha256(listed),
                private_url=private,
            )
            if name == "torch" and not build.cuda and build.flavor != "cpu":
                wanted += _own_dependencies(index.requirements(listed), target)
        return list(wheels.values())


def _backend_url(base: str, build: Build) -> str:
    """People give either the root of a mirror or the folder of one backend in it."""
    if not re.match(r"https?://[^/]", base):
        raise InputError(f"--torch-index must be an http or https address, such as {PYTORCH_INDEX}")
    root, _, last = base.rstrip("/").rpartition("/")
    return f"{root if is_flavor(last) else f'{root}/{last}'}/{build.backend}/"


def _best(
    listing: list[DistributionPackage], specifier: SpecifierSet, build: Build, target: Target, per_backend: bool
) -> tuple[DistributionPackage | None, str]:
    """The newest fitting wheel and its version. Like installers, it prefers the higher build tag."""
    found: list[tuple[Version, BuildTag, str, DistributionPackage]] = []
    for listed in listing:
        try:
            _, version, build_tag, tags = parse_wheel_filename(unquote(listed.filename))
        except ValueError:
            continue
        fits = specifier.contains(version) and any(_installs(tag, target) for tag in tags)
        if fits and (not per_backend or _belongs(listed.url, version, build, target)):
            found.append((version, build_tag, listed.filename, listed))
    if not found:
        return None, ""
    version, _, _, listed = max(found, key=lambda each: each[:3])
    return listed, str(version)


def _belongs(url: str, version: Version, build: Build, target: Target) -> bool:
    """Every backend's page also lists the files of the index's root, which are other builds."""
    if version.local:
        return version.local == build.flavor
    in_its_folder = build.flavor in urlsplit(url).path.split("/")
    return in_its_folder or (build.flavor == "cpu" and target.platform not in ("linux", "windows"))


def _installs(tag: Tag, target: Target) -> bool:
    minor, glibc = numbers(target.python)[1], numbers(oldest_glibc(target) or ASSUMED_GLIBC)
    return any(
        support.platform in ("any", target.platform)
        and numbers(support.glibc) <= glibc
        and (support.minor <= minor if support.and_later else support.minor == minor)
        for support in supported(tag)
    )


def _own_dependencies(requirements: list[Requirement], target: Target) -> Iterator[tuple[str, SpecifierSet]]:
    environment = {**marker_environment(target), "extra": ""}
    for requirement in requirements:
        name, marker = canonical(requirement.name), requirement.marker
        only_there = _ONLY_THERE.fullmatch(name) or "+" in str(requirement.specifier)
        if only_there and (marker is None or marker.evaluate(environment)):
            yield name, requirement.specifier


class _Index:
    """The folder of one backend."""

    def __init__(self, session: requests.Session, url: str, progress: Callable[[str], None]) -> None:
        self.url, self._session, self._progress = url, session, progress
        retry = Retry(2, connect=1, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504))
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))

    def __str__(self) -> str:
        return without_credentials(self.url)

    def listing(self, package: str) -> list[DistributionPackage]:
        with self._answering():
            try:
                return PyPISimple(self.url, session=self._session).get_project_page(package, timeout=TIMEOUT).packages
            except NoSuchProjectError:
                return []
            except requests.HTTPError as error:
                # The index says 403 for a package that it lacks. It never lacks torch, so that is a proxy speaking.
                if error.response is not None and error.response.status_code == 403 and package != "torch":
                    return []
                raise

    def sha256(self, listed: DistributionPackage) -> str:
        """From the link's fragment alone: the hash in `data-core-metadata` is that of the metadata file."""
        stated = listed.digests.get("sha256", "").lower()
        if re.fullmatch(r"[0-9a-f]{64}", stated):
            return stated
        digest = hashlib.sha256()
        with self._downloaded(listed, "the index gives no hash for it") as file:
            for chunk in iter(lambda: file.read(1 << 20), b""):
                digest.update(chunk)
        return digest.hexdigest()

    def requirements(self, listed: DistributionPackage) -> list[Requirement]:
        with self._answering():
            if listed.has_metadata:
                response = self._session.get(signed(listed.metadata_url, self.url), timeout=TIMEOUT)
                response.raise_for_status()
                metadata = response.content
            else:
                with self._downloaded(listed, "to read its dependencies") as file, zipfile.ZipFile(file) as wheel:
                    names = (name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
                    metadata = b"".join(map(wheel.read, names))
            return [Requirement(line) for line in parse_email(metadata)[0].get("requires_dist", ())]

    @contextmanager
    def _downloaded(self, listed: DistributionPackage, purpose: str) -> Iterator[IO[bytes]]:
        self._progress(f"downloading {listed.filename}: {purpose}")
        with tempfile.TemporaryFile() as file:
            address, headers = signed(listed.url, self.url), {"Accept-Encoding": "identity"}
            with self._answering(), self._session.get(address, headers=headers, timeout=TIMEOUT, stream=True) as answer:
                answer.raise_for_status()
                file.writelines(answer.iter_content(1 << 20))
            if not zipfile.is_zipfile(file):  # cut short, or a proxy's error page: either would hash without complaint
                raise TorchIndexUnreachable(f"{self} sent something other than a wheel for {listed.filename}")
            file.seek(0)
            yield file

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
            raise TorchIndexUnreachable(f"cannot use the PyTorch index at {self}: {reason(error)}") from None
