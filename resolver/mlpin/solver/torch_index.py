"""Finds wheels on the PyTorch index, or a mirror of it, each with its true hash.

A lock names these wheels by address. Adding the index as a second one would let its stale copies of other packages in.
"""

from __future__ import annotations

import hashlib
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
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
from pypi_simple import DistributionPackage, NoSuchProjectError
from requests.adapters import Retry

from mlpin.errors import InputError, MlpinError
from mlpin.index.connection import Connection, failing_as, without_credentials
from mlpin.index.tags import supported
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
    url = _backend_url(base or PYTORCH_INDEX, build)
    with closing(Connection(url, Retry(2, connect=1, backoff_factor=0.2), TIMEOUT)) as connection:
        index = _Index(connection, progress)
        wanted = [(name, SpecifierSet(f"=={version.partition('+')[0]}")) for name, version in versions.items()]
        wheels: dict[str, IndexWheel] = {}
        for name, specifier in wanted:  # grows as dependencies are found
            if name in wheels:
                continue
            listed, version = _best(index.listing(name), specifier, build, target, name in versions)
            if not listed:
                place = f"Python {target.python} on {target.platform}"
                raise NotOnTorchIndex(f"{connection} has no wheel of {name}{specifier} for {place}", name)
            private = connection.signed(listed.url)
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

    def __init__(self, connection: Connection, progress: Callable[[str], None]) -> None:
        self._connection, self._progress = connection, progress

    def listing(self, package: str) -> list[DistributionPackage]:
        with self._answering():
            try:
                return self._connection.listing(package)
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
                response = self._connection.get(listed.metadata_url)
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
            with self._answering(), self._connection.get(listed.url) as answer:
                answer.raise_for_status()
                file.writelines(answer.iter_content(1 << 20))
            if not zipfile.is_zipfile(file):  # cut short, or a proxy's error page: either would hash without complaint
                message = f"{self._connection} sent something other than a wheel for {listed.filename}"
                raise TorchIndexUnreachable(message)
            file.seek(0)
            yield file

    def _answering(self) -> AbstractContextManager[None]:
        return failing_as(TorchIndexUnreachable, f"cannot use the PyTorch index at {self._connection}")
