"""Finds the code of an installed package, whether it was copied in or installed with `-e`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mlpin.inputs.model import Installed
from mlpin.linker.release import Release, Sources, is_code, is_read
from mlpin.linker.space import top_modules

MAX_FILE = 8 << 20
_NOT_THE_PACKAGE = frozenset({"test", "tests", "docs", "examples", "scripts", "benchmarks", "build", "setup"})


class DiskSources(Sources):
    """A file's digest is its path."""

    def __init__(self) -> None:
        super().__init__(self._read)
        self.opened: set[str] = set()

    def _read(self, path: str) -> bytes:
        self.opened.add(path)
        file = Path(path)
        if not file.is_file() or file.stat().st_size > MAX_FILE:
            raise OSError(f"{path} is no ordinary source file")
        return file.read_bytes()


class _Files(Mapping[str, str]):
    """Listed only when first needed, since most installed packages are never looked into."""

    def __init__(self, package: Installed) -> None:
        self._package = package

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {path: real for top, place in _tops(self._package).items() for path, real in _walk(top, place)}

    def __getitem__(self, path: str) -> str:
        return self._digests[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


def release_on_disk(package: Installed, sources: Sources) -> Release:
    return Release(package.name, package.version, _Files(package), sources)


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _tops(package: Installed) -> dict[str, Path]:
    """Where each top-level module is, as a folder or as a file's path without its suffix."""
    site, own = package.metadata_dir.parent, top_modules(package.name)
    recorded = set(re.findall(r"(?m)^[^/,\n]+", _text(package.metadata_dir / "RECORD")))
    listed = _text(package.metadata_dir / "top_level.txt").split()
    found = {name.removesuffix(".py"): site / name.removesuffix(".py") for name in (*recorded, *listed, *own)}
    for name in sorted(recorded):
        if name.endswith(".pth"):
            lines = (line.strip() for line in _text(site / name).splitlines())
            for folder in (site / line for line in lines if line and not line.startswith(("#", "import "))):
                inside = [path.parent.name for path in folder.glob("*/__init__.py")]
                found |= {top: folder / top for top in (*(listed or inside), *own) if _exists(folder / top)}
        elif name.startswith("__editable__") and name.endswith("_finder.py"):
            mapping = re.search(r"(?m)^MAPPING\b.*", _text(site / name))
            pairs = re.findall(r"'(\w+)': '([^']+)'", mapping[0] if mapping else "")
            found |= {top: Path(place.replace("\\\\", "\\")) for top, place in pairs}
    return {
        top: place
        for top, place in sorted(found.items())
        if top.isidentifier() and not top.startswith("__") and top not in _NOT_THE_PACKAGE and _exists(place)
    }


def _exists(place: Path) -> bool:
    return os.path.isdir(place) or os.path.isfile(f"{place}.py")  # noqa: PTH112, PTH113  (these never raise)


def _walk(top: str, place: Path) -> Iterator[tuple[str, str]]:
    if not place.is_dir():
        yield f"{top}.py", f"{place}.py"
    for folder, folders, names in os.walk(place):
        folders[:] = sorted(name for name in folders if name.isidentifier() and name not in ("__pycache__", "include"))
        inside = top + folder.removeprefix(str(place)).replace(os.sep, "/")
        for name in sorted(names):
            if is_code(path := f"{inside}/{name}"):
                yield path, f"{folder}{os.sep}{name}" if is_read(path) else ""
        # A linked folder may lead anywhere, so it is only known to exist.
        yield from ((f"{inside}/{name}.so", "") for name in folders if Path(folder, name).is_symlink())
