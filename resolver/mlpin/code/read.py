"""Reads source files through a cache, and tells the project's own modules from the packages that they may hide."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from pathlib import Path

from mlpin.code.model import Import, Need, Reading
from mlpin.errors import InputError, Location, MlpinError
from mlpin.files import cache_dir, write_atomically
from mlpin.inputs.model import Dependencies, Skipped
from mlpin.inputs.text import encoding_of, read_bytes
from mlpin.matrix.knowledge import Knowledge


@dataclass(frozen=True, slots=True)
class Script:
    path: Path
    reading: Reading
    """Without what concerns a module that the project itself provides."""

    def where(self, entry: Need | Import) -> Location:
        return Location(str(self.path), entry.line, entry.cell)

    @property
    def skipped(self) -> list[Skipped]:
        name, path = self.path.name, str(self.path)
        return [Skipped(f"cell {cell}" if cell else name, why, Location(path)) for why, cell in self.reading.skipped]

    def installs(self) -> Dependencies | None:
        if not self.reading.shell:
            return None
        from mlpin.inputs.formats.notebook import read_installs

        return read_installs(self.path, self.reading.shell)


def read_scripts(paths: Sequence[Path], knowledge: Knowledge, *, every_file: bool = False) -> list[Script]:
    """Unless `every_file` is set, one that names no covered package is not even parsed."""
    names = "|".join(name.replace("-", "[-_]") for name in [*knowledge.packages, "pkg_resources"])
    mentions = re.compile(rf"(?:import|from|,)[^\w\n]{{1,9}}(?:{names})\b|pip3? +install".encode())
    salt = _salt(knowledge)
    stores = {folder: _Store(folder, salt) for folder in {path.parent for path in paths}}
    readings: dict[Path, Reading] = {}
    new: dict[Path, str] = {}
    for path in paths:
        try:
            data = read_bytes(path)
        except InputError as error:
            readings[path] = Reading.unread(str(error).removeprefix(f"{path}: "))
            continue
        digest = blake2b(data, digest_size=12).hexdigest()
        if (known := stores[path.parent].get(path.name, digest)) is not None:
            readings[path] = known
        elif every_file or encoding_of(data) != "utf-8" or mentions.search(data):
            new[path] = digest
    if new:
        from mlpin.code.batch import link_files

        for path, reading in zip(new, link_files(list(new), knowledge), strict=True):
            readings[path] = reading
            stores[path.parent].put(path.name, new[path], reading)
        for folder in {path.parent for path in new}:
            stores[folder].save()
    is_own = {folder: cache(_own_modules(folder)) for folder in {path.parent for path in readings}}
    return [Script(path, _without_own(readings[path], is_own[path.parent])) for path in paths if path in readings]


def _salt(knowledge: Knowledge) -> str:
    """Changes with whatever a reading rests on: the symbols, the idioms, and the code that reads."""
    package = Path(__file__).parents[1]
    made_of = [*knowledge.root.glob("derived/symbols/*/index.json"), *knowledge.root.glob("code/*.toml")]
    made_of += [*package.glob("code/*.py"), *package.glob("linker/*.py"), package / "inputs/source.py"]
    stamps = sorted(f"{path} {path.stat().st_mtime_ns}" for path in made_of)
    return blake2b(os.fsencode("\n".join([knowledge.date, *stamps])), digest_size=12).hexdigest()


class _Store:
    """The readings of one folder's files, each under the digest of its bytes. Whatever is wrong with it is a miss."""

    def __init__(self, folder: Path, salt: str) -> None:
        key = blake2b(os.fsencode(folder.absolute()), digest_size=12).hexdigest()
        self._path, self._salt = cache_dir() / "code" / f"{key}.json", salt
        self._rows: dict[str, tuple[str, Reading]] = {}
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            self._rows = dict(json.loads(self._path.read_bytes())[salt])

    def get(self, name: str, digest: str) -> Reading | None:
        with suppress(ValueError, LookupError, TypeError):
            if self._rows[name][0] == digest:
                return Reading.from_json(self._rows[name][1])
        return None

    def put(self, name: str, digest: str, reading: Reading) -> None:
        self._rows[name] = digest, reading

    def save(self) -> None:
        with suppress(MlpinError):
            write_atomically(self._path, json.dumps({self._salt: self._rows}))


def folders_above(folder: Path) -> list[Path]:
    """From `folder` up to the top of its repository; outside one, to the working directory if that is above it."""
    chain = [absolute := Path(os.path.abspath(folder)), *absolute.parents]  # noqa: PTH100 (links stay as typed)
    top = next((each for each in chain if (each / ".git").exists()), Path.cwd())
    return chain[: chain.index(top) + 1] if top in chain else chain[:1]


def _own_modules(folder: Path) -> Callable[[str], bool]:
    """A folder without `__init__.py` loses to an installed package, so it counts only if it has the submodule."""
    roots = [root for above in folders_above(folder) for root in (above, above / "src")]
    listings = {root: _listing(root) for root in roots}
    roots = [root for root in roots if "__init__.py" not in listings[root]]

    def is_own(name: str) -> bool:
        top, _, part = name.partition(".")
        inside = {"__init__.py", f"{part}.py", part}
        return any(
            f"{top}.py" in listings[root] or (top in listings[root] and not inside.isdisjoint(_listing(root / top)))
            for root in roots
        )

    return is_own


def _listing(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return set()


def _without_own(reading: Reading, is_own: Callable[[str], bool]) -> Reading:
    own = tops(entry.name for entry in reading.imports if is_own(entry.name))
    if not own:
        return reading
    return reading._replace(
        needs=[need for need in reading.needs if own.isdisjoint(tops([need.symbol]))],
        imports=[entry for entry in reading.imports if own.isdisjoint(tops([entry.name]))],
        reached=[name for name in reading.reached if own.isdisjoint(tops([name]))],
    )


def tops(names: Iterable[str]) -> set[str]:
    return {name.partition(".")[0] for name in names}
