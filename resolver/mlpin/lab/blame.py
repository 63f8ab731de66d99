"""Reads a failed program's output: what it said last, and whose code it was in."""

from __future__ import annotations

import re

from mlpin.inputs.model import Environment, Installed

LONGEST_ERROR = 240
_EXCEPTION = re.compile(r"^(?:\[rank\d+\]: |E +)?((?:\w+\.)*\w*(?:Error|Exception)\b(?::.*)?)$", re.MULTILINE)


def last_words(output: str) -> str:
    """The last exception, or else the last line, without the paths that only this run had."""
    lines = _EXCEPTION.findall(output.replace("\r\n", "\n")) or output.strip().splitlines() or [""]
    line = re.sub(r" \((?:/|[A-Z]:\\)[^()]*\)", "", lines[-1][: 4 * LONGEST_ERROR])
    return re.sub(r"""(?<![\w:/.])(?:/|[A-Z]:\\)[^\s'"]*[/\\]""", ".../", line).strip()[:LONGEST_ERROR]


def blamed(traceback: str, environment: Environment) -> tuple[str, ...]:
    """The distributions that a traceback passes through: its first cause first, and in each the innermost."""
    parts = traceback.replace("\\", "/").split("Traceback (most recent call last)")
    sites = {folder.as_posix() for site in environment.site_dirs for folder in (site, site.resolve())}
    inside = re.compile("(?:" + "|".join(map(re.escape, [*sites, "-packages"])) + r""")/([^\s"'():,]+)""")
    paths = [path.rpartition("-packages/")[2] for part in parts for path in reversed(inside.findall(part))]
    packages = environment.packages.values() if paths else ()
    owners = {path: package.name for package in packages for path in files_of(package).intersection(paths)}
    return tuple(dict.fromkeys(owners[path] for path in paths if path in owners))


def files_of(package: Installed) -> set[str]:
    """Relative to its site folder. None are known of a package without a RECORD."""
    record = package.metadata_dir / "RECORD"
    lines = record.read_text("utf-8", "replace").splitlines() if record.is_file() else []
    return {line.partition(",")[0] for line in lines}
