"""Asks one question of many combinations of releases at once.

A question is ordinary code that looks at a `World`. Where the releases in that world would answer differently, the
world splits and the question is asked again of each part. Sets of releases are bit masks, oldest first, with one
more bit for "not installed".
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from mlpin.matrix.rule import ABSENT
from mlpin.matrix.spans import term_for

T = TypeVar("T", bound=Hashable)

Cube = Mapping[str, int]
"""A set of releases for each package that matters."""

MODULE = ""
"""The name under which a module's table says how far the table can be trusted:"""
CLOSED, OPEN, OPAQUE = "closed", "open", "opaque"
"""It lists every name; it may have more; it may have more, and submodules too."""
SERVED = "<modules>"
"""The name under which a package lists words that may name submodules without a file."""

PYTHON = "python"
PYTHONS = tuple(f"3.{minor}" for minor in range(8, 16))
MAX_WORLDS = 2000


class Provider(Protocol):
    @property
    def versions(self) -> Sequence[str]: ...

    def cases(self, module: str, name: str) -> Mapping[str, int]:
        """The releases in which a name has each shape. The rest do not bind it."""


class Undecided(Exception):
    """The question has no certain answer in this world."""


class _Split(BaseException):
    def __init__(self, package: str, parts: Iterable[int]) -> None:
        self.package, self.parts = package, parts


def top_modules(package: str) -> tuple[str, ...]:
    return (package.replace("-", "_"), *(["pkg_resources"] if package == "setuptools" else []))


class Space:
    """All the combinations of the packages that can be linked against."""

    def __init__(self, packages: Iterable[str], provider: Callable[[str], Provider]) -> None:
        self.owners = {top: package for package in packages for top in top_modules(package)}
        self._make = provider
        self._providers: dict[str, Provider] = {}

    def owner(self, dotted: str) -> str | None:
        return self.owners.get(dotted.partition(".")[0])

    def provider(self, package: str) -> Provider:
        if package not in self._providers:
            self._providers[package] = self._make(package)
        return self._providers[package]

    def versions(self, package: str) -> Sequence[str]:
        return PYTHONS if package == PYTHON else self.provider(package).versions

    def installed(self, package: str) -> int:
        return (1 << len(self.versions(package))) - 1

    def anything(self, package: str) -> int:
        return self.installed(package) if package == PYTHON else self.installed(package) * 2 + 1

    def chosen(self, package: str, mask: int) -> list[str]:
        return [version for at, version in enumerate(self.versions(package)) if mask >> at & 1]

    def term(self, package: str, mask: int) -> str:
        spans = term_for(self.versions(package), set(self.chosen(package, mask)))
        return " || ".join(filter(None, [spans, ABSENT if mask > self.installed(package) else ""]))

    def explore(self, question: Callable[[World], T]) -> dict[T, list[Cube]]:
        """Where each answer holds. Worlds in which the question is undecided are left out."""
        answers: dict[T, list[Cube]] = {}
        waiting: list[Cube] = [{}]
        for _ in range(MAX_WORLDS):
            if not waiting:
                break
            cube = waiting.pop()
            try:
                answers.setdefault(question(World(self, cube)), []).append(cube)
            except _Split as split:
                waiting += [{**cube, split.package: part} for part in split.parts]
            except (Undecided, RecursionError):
                continue
        return {answer: self.merged(cubes) for answer, cubes in answers.items()}

    def merged(self, cubes: Sequence[Cube]) -> list[Cube]:
        """The same combinations in fewer cubes."""
        packages = sorted({package for cube in cubes for package in cube})
        rows = [tuple(cube.get(package, self.anything(package)) for package in packages) for cube in cubes]
        count = len(rows) + 1
        while len(rows) < count:
            count = len(rows)
            for at in range(len(packages)):
                joined: dict[tuple[int, ...], int] = {}
                for row in rows:
                    rest = row[:at] + row[at + 1 :]
                    joined[rest] = joined.get(rest, 0) | row[at]
                rows = [(*rest[:at], mask, *rest[at:]) for rest, mask in joined.items()]
        rows = sorted(set(rows))
        widest = [
            row
            for row in rows
            if not any(other != row and all(a & b == a for a, b in zip(row, other, strict=True)) for other in rows)
        ]
        return [
            {package: mask for package, mask in zip(packages, row, strict=True) if mask != self.anything(package)}
            for row in widest
        ]


def both(these: Iterable[Cube], those: Sequence[Cube]) -> list[Cube]:
    products = (
        {**one, **{package: mask & one.get(package, mask) for package, mask in other.items()}}
        for one in these
        for other in those
    )
    return [cube for cube in products if all(cube.values())]


class World:
    def __init__(self, space: Space, cube: Cube) -> None:
        self.space, self._cube = space, cube
        self.looks = 0
        """How often it has been consulted: an answer that never did so holds in every world."""

    def mask(self, package: str) -> int:
        self.looks += 1
        return self._cube.get(package) or self.space.anything(package)

    def pick(self, package: str, cases: Iterable[tuple[T, int]], otherwise: T) -> T:
        """The one answer that this world's releases of `package` give."""
        rest = self.mask(package)
        answers: dict[T, int] = {}
        for answer, mask in cases:
            if held := mask & rest:
                answers[answer] = answers.get(answer, 0) | held
                rest &= ~held
        if rest:
            answers[otherwise] = answers.get(otherwise, 0) | rest
        if len(answers) > 1:
            raise _Split(package, answers.values())
        return next(iter(answers))

    def has(self, package: str) -> bool:
        return self.pick(package, [(True, self.space.installed(package))], False)

    def shape(self, module: str, name: str, view: Callable[[str], T]) -> T | None:
        """What `view` makes of a name's shape, or None if it is unbound. The less it keeps, the fewer the splits."""
        package = self.space.owner(module)
        if package is None or not self.has(package):
            raise Undecided
        cases = self.space.provider(package).cases(module, name)
        answers: list[tuple[T | None, int]] = [(view(shape), mask) for shape, mask in cases.items()]
        return self.pick(package, answers, None)
