"""What an installer already rules out, and so needs no rule."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from mlpin.linker.space import Cube, Space


class Declarations:
    """What one release's metadata asks for, unconditionally."""

    def __init__(self, space: Space, specifiers: Mapping[str, str], guaranteed: Collection[str]) -> None:
        """`guaranteed` holds the packages that come with it, directly or not."""
        self.space, self.specifiers, self.guaranteed = space, specifiers, guaranteed
        self.allowed = cache(self._allowed)

    def permit(self, cube: Cube) -> bool:
        return all(mask & self.allowed(package) for package, mask in cube.items())

    def _allowed(self, package: str) -> int:
        if package not in self.specifiers and package not in self.guaranteed:
            return self.space.anything(package)
        return _matching(tuple(self.space.versions(package)), self.specifiers.get(package, ""))


@cache
def _matching(versions: tuple[str, ...], specifier: str) -> int:
    try:
        wanted = SpecifierSet(specifier, prereleases=True)
    except InvalidSpecifier:
        wanted = SpecifierSet()
    return sum(1 << at for at, version in enumerate(versions) if wanted.contains(version))
