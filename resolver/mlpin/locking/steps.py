"""What a hashed file cannot hold: repositories, local folders, and packages whose build imports torch."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlpin.inputs.model import Wanted
from mlpin.matrix.matrix import Versions
from mlpin.solver.addresses import at_commit, public
from mlpin.solver.closure import Entry, is_source_only
from mlpin.solver.header import is_pylock
from mlpin.solver.plan import Plan


@dataclass(frozen=True, slots=True)
class Layout:
    """Where each package goes. Paths are relative to the lock."""

    entries: dict[str, Entry] = field(default_factory=dict)
    """Into the lock."""
    steps: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Arguments for `pip install`, after the lock."""
    commits: list[str] = field(default_factory=list)
    """As a header records them."""

    def later(self, versions: Versions) -> list[str]:
        """The pins that a reader of the lock's own lines would miss."""
        trees = [name for name, entry in self.entries.items() if entry.keys() & {"vcs", "directory"}]
        return [name + (versions[name] and f"=={versions[name]}") for name in sorted([*self.steps, *trees])]


def lay_out(
    plan: Plan, entries: Mapping[str, Entry], path: Path, after_torch: Collection[str], *, no_hashes: bool
) -> Layout:
    addressed = {demand.wanted.name: demand.wanted for demand in plan.request.demands if demand.wanted.url}
    layout = Layout()
    for name, found in entries.items():
        entry = _portable(found, addressed.get(name), path)
        if "vcs" in entry and name in addressed:
            layout.commits.append(f"{name} {public(addressed[name].url)} {entry['vcs']['commit-id']}")
        if name in after_torch:
            words = (f"{name}=={entry['version']}",) if is_source_only(entry) else entry["words"]
            layout.steps[name] = ("--no-deps", "--no-build-isolation", *words)
        elif _fits(entry, path, no_hashes):
            layout.entries[name] = entry
        else:
            layout.steps[name] = ("--no-deps", *entry["words"])
    return layout


def _portable(entry: Entry, wanted: Wanted | None, lock: Path) -> Entry:
    """With its paths relative and, if it does not come from an index, the `words` that ask pip for it."""
    name, kind = entry["name"], next((key for key in ("vcs", "directory", "archive") if key in entry), "")
    if not kind:
        return entry
    source = entry[kind]
    if "path" in source and kind != "vcs":
        relative = Path(os.path.relpath(source["path"], lock.parent.resolve())).as_posix()
        local = relative if relative.split("/")[0] in (".", "..") else f"./{relative}"
        kept = {key: value for key, value in source.items() if key != "url"} | {"path": local}
        return {**entry, kind: kept, "words": ("-e", local) if source.get("editable") else (local,)}
    # As the user wrote it, because uv's answer has the value of each ${VARIABLE}.
    subdirectory = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    stated = public(wanted.url).partition("#")[0] if wanted and "://" in wanted.url else ""
    if kind == "vcs":
        address = at_commit((stated or f"{source['type']}+{public(source['url'])}") + subdirectory, source["commit-id"])
    else:
        address = (stated or public(source["url"])) + subdirectory
    return {**entry, "words": (f"{name} @ {address}",)}


def _fits(entry: Entry, lock: Path, no_hashes: bool) -> bool:
    words = entry.get("words", ())
    if is_pylock(lock):  # which installers read without expanding variables
        return not any("${" in word for word in words)
    if words and words[-1].startswith("."):
        # pip reads such a line from its own working directory, and quotes it differently from uv.
        return (
            no_hashes
            and lock.parent.resolve() == Path.cwd()
            and re.fullmatch(r"[\w./+-]+", words[-1], re.ASCII) is not None
        )
    return no_hashes or "vcs" not in entry
