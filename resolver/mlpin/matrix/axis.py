"""The releases of one package as bits, so that any set of them is an integer."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from packaging.version import InvalidVersion, Version

from mlpin.errors import InputError
from mlpin.matrix import plain
from mlpin.matrix.catalog import Release
from mlpin.matrix.rule import ABSENT


@cache
def as_release(version: str) -> Version:
    """The final release that a version stands for: `2.4.0a0+07cecf4168.nv24.05` is 2.4.0, `4.45.0.dev0` is 4.45.0."""
    parsed = Version(version)
    if parsed.is_prerelease:
        return Version(parsed.base_version)
    return Version(parsed.public) if parsed.local else parsed


def is_version(text: str) -> bool:
    try:
        as_release(text)
    except InvalidVersion:
        return False
    return True


@cache
def satisfies(version: str, term: str) -> bool:
    """Whether one version meets a term, by the letter of PEP 440. Words such as `none` or `amd` match no version."""
    return any(
        part in ("*", f"=={version}") or (not part.isalpha() and _meets(version, part)) for part in alternatives(term)
    )


def _meets(version: str, specifiers: str) -> bool:
    if (answer := plain.meets(version, specifiers)) is not None:
        return answer
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(specifiers).contains(version, prereleases=True)
    except InvalidSpecifier:
        raise InputError(f"{specifiers!r} is not a set of versions such as '>=4.43,<5'") from None


def alternatives(term: str) -> list[str]:
    return [part.strip() for part in term.split("||")]


def bits(mask: int) -> Iterator[int]:
    """The single bits of a mask, lowest (oldest) first."""
    while mask:
        yield (lowest := mask & -mask)
        mask ^= lowest


class Axis:
    """Bit i is the i-th oldest release. Two more follow: installed at an unknown version, and absent."""

    def __init__(self, releases: Iterable[Release], seen: Iterable[str] = ()) -> None:
        """`seen` are versions in play, which get a bit of their own if the catalog lacks them."""
        self.releases = list(releases)
        self.covered = bool(self.releases)
        self.source_only = 2 * sum(not release.wheels for release in self.releases) > len(self.releases)
        """Whether the package is usually built from its sdist, whatever wheels it has for some platform."""
        self.versions = [release.version for release in self.releases]
        for version in filter(is_version, seen):
            if not self._equal(version):
                at = bisect_left(self.versions, as_release(version), key=as_release)
                self.versions.insert(at, str(as_release(version)) if self.covered else version)
                self.releases.insert(at, Release(self.versions[at], "", "", [], "unread"))
        self.unknown = 1 << len(self.versions)
        self.absent = self.unknown << 1
        self.listed = self.unknown - 1
        self.installed = self.listed | self.unknown
        self._position = {version: at for at, version in enumerate(self.versions)}
        self._masks: dict[str, int] = {"*": self.installed, "": self.installed, ABSENT: self.absent}

    def bit(self, version: str) -> int:
        if (at := self._position.get(version)) is not None:
            return 1 << at
        return (is_version(version) and self._equal(version)) or self.unknown

    def release(self, bit: int) -> Release:
        return self.releases[bit.bit_length() - 1]

    def version(self, bit: int) -> str:
        return self.versions[bit.bit_length() - 1]

    def mask(self, term: str) -> int:
        """The states in which a term holds. `not SPECIFIERS` is what a declared requirement forbids."""
        found = self._masks.get(term)
        if found is None:
            if term.startswith("not "):
                found = self.listed & ~self.mask(term[4:]) | self.absent
            elif "||" in term:
                found = 0
                for part in alternatives(term):
                    found |= self.mask(part)
            else:
                found = self.listed
                for clause in term.split(","):
                    found &= self._clause(clause.strip())
            self._masks[term] = found
        return found

    @cached_property
    def choosable(self) -> int:
        """The releases that may be chosen unasked: not yanked, not unread, and no sdist where others have wheels."""
        return self.where(not release.state and (release.wheels or self.source_only) for release in self.releases)

    @cached_property
    def days(self) -> list[int]:
        """When each release came out, as an ordinal. One that the catalog lacks takes the date of a neighbour."""
        from datetime import date

        dates = [release.date for release in self.releases]
        nearest = (dates[at] or next(filter(None, dates[at:] + dates[::-1]), "2000-01-01") for at in range(len(dates)))
        return [date.fromisoformat(text).toordinal() for text in nearest]

    def where(self, flags: Iterable[object]) -> int:
        """The mask of the releases whose flag is true."""
        return sum(1 << at for at, flag in enumerate(flags) if flag)

    def _clause(self, clause: str) -> int:
        bound = clause.lstrip("<>=").lstrip()
        operator = clause.removesuffix(bound).strip()
        if not (
            self.covered and operator in ("<", ">=", "==", "<=") and (bound in self._position or is_version(bound))
        ):
            return self.where(satisfies(version, clause) for version in self.versions)
        same, at = self.bit(bound) & self.listed, self._position.get(bound)
        older = (1 << (bisect_left(self.versions, as_release(bound), key=as_release) if at is None else at)) - 1
        return {"<": older, "<=": older | same, "==": same, ">=": self.listed & ~older}[operator]

    def _equal(self, version: str) -> int:
        release = as_release(version)
        start = bisect_left(self.versions, release, key=as_release)
        return (1 << bisect_right(self.versions, release, start, key=as_release)) - (1 << start)
