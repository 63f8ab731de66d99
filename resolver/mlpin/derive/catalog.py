"""Makes `derived/releases/<package>.json`: each release, where its wheels install, and what it declares."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from packaging.markers import Marker
from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from mlpin.index.archives import Archive
from mlpin.index.releases import File, Published, Unreadable
from mlpin.index.tags import Support
from mlpin.machine.markers import platform_markers
from mlpin.machine.model import PLATFORMS
from mlpin.matrix.catalog import Catalog, Declared, Release
from mlpin.matrix.rule import canonical
from mlpin.matrix.spans import term_for

_EXTRAS = r'extra == "[^"]*"(?: or extra == "[^"]*")*'
_EXTRA_CLAUSE = re.compile(rf" and (?:{_EXTRAS}|\({_EXTRAS}\))$|^(?:{_EXTRAS}|\({_EXTRAS}\))(?: and |$)")


class Need(NamedTuple):
    """A `Declared`, before its releases are known."""

    name: str
    extra: str
    marker: str
    specifier: str
    extras: tuple[str, ...]


def metadata_files(release: Published) -> dict[str, File]:
    """The file that declares the requirements on each platform. They differ: only Linux's torch names CUDA."""
    wheels = {platform: wheel for platform in PLATFORMS if (wheel := release.wheel(platform))}
    return {"linux": release.representative, **wheels}


def requirement_lines(file: File, archive: Archive) -> list[str]:
    """Requires-Dist, or what an sdist from before that field says in its place."""

    def text(pattern: str) -> str | None:
        name = min((name for name in archive.members if re.fullmatch(pattern, name)), default=None)
        return archive.read([name])[name].decode(errors="replace") if name else None

    metadata = text(r"[^/]+\.dist-info/METADATA" if file.supports else "PKG-INFO")
    if metadata is None:
        raise Unreadable(f"{file.name} has no metadata")
    lines = parse_email(metadata)[0].get("requires_dist", [])
    if not lines and not file.supports:
        listed = text(r"[^/]+\.egg-info/requires\.txt") or text(r"(requirements/)?requirements\.txt")
        lines = list(_sectioned(listed or ""))
    try:
        for line in lines:
            _needs(line)
    except InvalidRequirement:
        raise Unreadable(f"{file.name} declares {line!r}, which is not a requirement") from None
    return lines


def build(
    releases: Sequence[Published], lines: Mapping[str, Sequence[str]], covered: Container[str], unread: Container[str]
) -> Catalog:
    """`lines` holds the requirement lines by file name, for every release whose version is not in `unread`."""
    carriers: dict[Need, set[str]] = defaultdict(set)
    for release in releases:
        if release.version not in unread:
            by_platform = {
                platform: {need for line in lines[file.name] for need in _needs(line)}
                for platform, file in metadata_files(release).items()
            }
            for need in _merged(by_platform):
                if not need.extra or need.name in covered:
                    carriers[need].add(release.version)
    versions = [release.version for release in releases]
    return Catalog(
        tuple(_release(release, release.version in unread) for release in releases),
        tuple(
            Declared(need.name, need.specifier, list(need.extras), need.marker, need.extra, term_for(versions, chosen))
            for need, chosen in sorted(carriers.items())
        ),
    )


def render(catalog: Catalog) -> str:
    """One row a line, so that a refresh gives a diff that can be read."""
    releases, requires = (",\n".join(map(json.dumps, rows)) for rows in (catalog.releases, catalog.requires))
    return f'{{"releases": [\n{releases}\n],\n"requires": [\n{requires}\n]}}\n'


def _release(release: Published, unread: bool) -> Release:
    try:
        python = str(SpecifierSet(_repaired(release.representative.python)))
    except InvalidSpecifier:  # installers ignore it too
        python = ""
    state = "yanked" if release.yanked else "unread" if unread else ""
    supports = (support for file in release.files for support in file.supports)
    return Release(release.version, release.date, python, _wheel_rows(supports), state)


def _wheel_rows(supports: Iterable[Support]) -> list[list[str]]:
    lowest: dict[tuple[str, int, bool], str] = {}
    for support in sorted(supports, key=lambda support: Version(support.glibc or "0")):
        lowest.setdefault((support.platform, support.minor, support.and_later), support.glibc)
    rows: dict[tuple[str, str, int | None], list[str]] = defaultdict(list)
    for (platform, minor, and_later), glibc in sorted(lowest.items()):
        rows[platform, glibc, minor if and_later else None].append(f"3.{minor}{'+' * and_later}")
    return [[platform, glibc, " ".join(pythons)] for (platform, glibc, _), pythons in rows.items()]


def _sectioned(text: str) -> Iterator[str]:
    """setuptools' `requires.txt`, where `[extra:marker]` heads the lines that it governs."""
    conditions: list[str] = []
    for line in (line.partition("#")[0].strip() for line in text.splitlines()):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = [f"({marker})"] * bool(marker) + [f'extra == "{extra}"'] * bool(extra)
        elif line and not line.startswith("-"):
            yield f"{line} ; {' and '.join(conditions)}" if conditions else line


def _repaired(text: str) -> str:
    """Old metadata has bounds such as `>=3.6.*`, which installers of the day read as `>=3.6`."""
    return re.sub(r"([<>]=?\s*[\d.]+)\.\*", r"\1", text)


@cache
def _needs(line: str) -> tuple[Need, ...]:
    requirement = Requirement(_repaired(line))
    marker = str(requirement.marker or "")
    extras = re.findall(r'extra == "([^"]*)"', marker) or [""]
    marker = _EXTRA_CLAUSE.sub("", marker)
    if re.search(r"\bextra\b", marker):  # in the midst of other conditions; only an extra can need it
        return ()
    name, asked = canonical(requirement.name), tuple(sorted(map(canonical, requirement.extras)))
    marker = marker and str(Marker(marker))
    return tuple(Need(name, canonical(extra), marker, str(requirement.specifier), asked) for extra in extras)


def _merged(by_platform: Mapping[str, set[Need]]) -> Iterator[Need]:
    """What only some platforms' files declare gets a marker that says so, unless its own marker does."""
    for need in set().union(*by_platform.values()):
        having = [platform for platform, needs in by_platform.items() if need in needs]
        if not any(_can_hold(need.marker, platform) for platform in by_platform if platform not in having):
            yield need
            continue
        only = " or ".join(
            '(sys_platform == "{sys_platform}" and platform_machine == "{platform_machine}")'.format_map(system)
            for system in map(platform_markers, having)
        )
        yield need._replace(marker=str(Marker(f"({need.marker}) and ({only})" if need.marker else only)))


@cache
def _can_hold(marker: str, platform: str) -> bool:
    pythons = ({"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"} for minor in range(6, 20))
    return not marker or any(Marker(marker).evaluate(platform_markers(platform) | python) for python in pythons)
