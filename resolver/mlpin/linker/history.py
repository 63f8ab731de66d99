"""What all the releases of a package provide, read from their files as it is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mlpin.linker.release import Release
from mlpin.linker.space import MODULE, OPAQUE


class History:
    def __init__(self, releases: Sequence[Release]) -> None:
        """Oldest first. A release without files is one of which nothing is known."""
        self.releases = releases
        self.versions = [release.version for release in releases]
        self._cases: dict[tuple[str, str], dict[str, int]] = {}

    def tables(self, module: str) -> list[tuple[Mapping[str, str], int]]:
        """Each distinct table of a module, with the releases that have it."""
        groups: dict[int, list[int]] = {}
        for at, release in enumerate(self.releases):
            if module in release.modules:
                groups.setdefault(id(release.summary(module) if release.is_plain(module) else release), []).append(at)
        found = [(self.releases[ats[0]].table(module), sum(1 << at for at in ats)) for ats in groups.values()]
        unread = sum(1 << at for at, release in enumerate(self.releases) if not release.files and "." not in module)
        return [*found, ({MODULE: OPAQUE}, unread)] if unread else found

    def cases(self, module: str, name: str) -> Mapping[str, int]:
        if (module, name) not in self._cases:
            found: dict[str, int] = {}
            for at, release in enumerate(self.releases):
                unread = not release.files and name == MODULE and "." not in module
                if (shape := OPAQUE if unread else release.shape(module, name)) is not None:
                    found[shape] = found.get(shape, 0) | 1 << at
            self._cases[module, name] = found
        return self._cases[module, name]
