"""The packages in a list of site folders, from their metadata alone."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlpin.inputs.model import Installed
from mlpin.matrix.rule import canonical

_HEADER = re.compile(r"\n(Name|Version|Requires-Dist):(.*)")
_FOR_EXTRA = re.compile(r""";.*(?:\bextra\s*==|==\s*extra\b)""")
_ADDED_SITE = re.compile(r"""addsitedir\(r?["']([^"']+)["']\)""")


def with_linked_folders(site_dirs: Iterable[Path]) -> tuple[Path, ...]:
    """The folders that exist, each followed by those that its .pth and .egg-link files add, as in `sys.path`."""
    found = []
    for site in filter(Path.is_dir, site_dirs):
        found.append(site)
        for link in _entries(site, ".pth", ".egg-link"):
            lines = _read(link).splitlines()
            for line in lines if link.suffix == ".pth" else lines[:1]:
                if line.startswith(("import ", "import\t")):
                    found += map(Path, _ADDED_SITE.findall(line))
                elif line.strip() and not line.startswith("#"):
                    found.append(site / line.rstrip())
    return tuple(filter(Path.is_dir, dict.fromkeys(found)))


def installed_packages(site_dirs: Iterable[Path]) -> dict[str, Installed]:
    """An earlier folder hides a later one. Of two records in one folder, the one written last describes the code."""
    packages: dict[str, Installed] = {}
    for site in site_dirs:
        for package in filter(None, map(_package, _entries(site, ".dist-info", ".egg-info", "EGG-INFO"))):
            rival = packages.setdefault(package.name, package)
            if rival is not package and rival.metadata_dir.parent == site:
                packages[package.name] = max(rival, package, key=lambda one: one.metadata_dir.stat().st_mtime)
    return packages


def origin_of(package: Installed) -> dict[str, Any]:
    """The address from which it was installed, as PEP 610 records it. Empty for one that came from an index."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((package.metadata_dir / "direct_url.json").read_bytes()))
    return {}


def _entries(folder: Path, *endings: str) -> list[Path]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for every entry would double the time)
    except OSError:
        return []
    # An interrupted pip leaves the old record behind under a name that starts with a tilde.
    return [folder / name for name in sorted(names) if name.endswith(endings) and not name.startswith(("~", "."))]


def _package(record: Path) -> Installed | None:
    modern = record.name.endswith(".dist-info")
    text = _read(record / "METADATA") if modern else _read(record / "PKG-INFO") or _read(record)
    headers = _HEADER.findall("\n" + text.partition("\n\n")[0])
    fields = {key: value.strip() for key, value in headers}
    if not fields.get("Name") or not fields.get("Version"):
        return None
    requires = [value.strip() for key, value in headers if key == "Requires-Dist"]
    if not requires and not modern:
        requires = list(_egg_requirements(_read(record / "requires.txt")))
    return Installed(
        name=canonical(fields["Name"]),
        version=fields["Version"],
        requires=tuple(line for line in requires if not _FOR_EXTRA.search(line)),
        metadata_dir=record,
    )


def _egg_requirements(text: str) -> Iterator[str]:
    """The lines of requires.txt, whose sections are `[extra]`, `[:marker]` or `[extra:marker]`."""
    extra = marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
        elif not extra:
            yield f"{line} ; {marker}" if marker else line


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
