"""The symbol history that ships with mlpin: `derived/symbols/<package>/`.

`index.json` lists the releases and says into how many shards the modules are spread. A shard maps each module to its
names, and each name to its shapes, with the releases of each as positions in that list: `0-4,7-`. A name that has one
shape wherever its module exists is just that shape.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from mlpin.linker.space import MODULE, OPAQUE, Space, top_modules
from mlpin.matrix.knowledge import Knowledge

FOLDER = "derived/symbols"


def shipped_space(knowledge: Knowledge) -> Space:
    """Reads nothing until it is asked."""
    packages = [package for package in knowledge.linked if (knowledge.root / FOLDER / package).is_dir()]
    return Space(packages, lambda package: Shipped(knowledge.root / FOLDER / package))


def releases_read(space: Space, package: str) -> set[str]:
    """The versions that were linked, and whose top module could be read then."""
    top = top_modules(package)[0]
    if not space.owner(top):
        return set()
    cases = space.provider(package).cases(top, MODULE)
    return set(space.chosen(package, sum(mask for shape, mask in cases.items() if shape != OPAQUE)))


def shard_of(module: str, shards: int) -> str:
    return f"{zlib.crc32(module.encode()) % shards}.json"


def write_mask(mask: int, count: int) -> str:
    """A run that reaches the newest release is left open, so that a new release changes only what it must."""
    runs = (list(run) for inside, run in groupby(range(count), lambda at: mask >> at & 1) if inside)
    return ",".join(f"{run[0]}-{run[-1] if run[-1] < count - 1 else ''}" for run in runs)


def read_mask(text: str, count: int) -> int:
    ends = (run.split("-") for run in text.split(","))
    return sum((1 << (int(last) + 1 if last else count)) - (1 << int(first)) for first, last in ends)


class Shipped:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        index = json.loads((folder / "index.json").read_bytes())
        self.versions: list[str] = index["versions"]
        self._count: int = index["shards"]
        self._shards: dict[str, dict[str, dict[str, Any]]] = {}

    def _shard(self, name: str) -> dict[str, dict[str, Any]]:
        if name not in self._shards:
            self._shards[name] = json.loads((self._folder / name).read_bytes())
        return self._shards[name]

    def names(self, module: str) -> Mapping[str, Any]:
        """Every name, and `Class.member`, that a module has ever had."""
        return self._shard(shard_of(module, self._count)).get(module, {})

    def cases(self, module: str, name: str) -> Mapping[str, int]:
        entry = self.names(module).get(name, {})
        if isinstance(entry, str):
            return {entry: sum(self.cases(module, MODULE).values())}
        return {shape: read_mask(text, len(self.versions)) for shape, text in entry.items()}

    def homes(self, name: str) -> Iterator[tuple[str, int]]:
        """Each module that binds a bare name, with the releases in which it does."""
        for shard in (f"{number}.json" for number in range(self._count)):
            if f'"{name}":'.encode() in (self._folder / shard).read_bytes():
                for module, names in self._shard(shard).items():
                    if name in names:
                        yield module, sum(self.cases(module, name).values())
