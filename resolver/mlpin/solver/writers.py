"""A finished lock as text: a requirements file, or PEP 751."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlpin.errors import MlpinError
from mlpin.solver.addresses import public
from mlpin.solver.closure import Entry, files_of
from mlpin.solver.header import FIRST_LINE, FIRST_LINE_OF_CONSTRAINTS, FORMAT, Header


@dataclass(frozen=True, kw_only=True, slots=True)
class Lock:
    header: Header
    summary: Sequence[tuple[str, str]]
    """Labelled lines for a person: the command, the task, the target and so on."""
    entries: Mapping[str, Entry]
    """One that does not come from an index also has the `words` that ask pip for it."""
    reasons: Mapping[str, str]
    extras: Mapping[str, Collection[str]]
    """Those that other packages ask for. pip before 23.3 wants a hashed line for both `fsspec` and `fsspec[http]`."""
    index_options: Sequence[str] = ()


def requirements_text(lock: Lock) -> str:
    lines = [*_comments(lock), ""]
    lines += [f"{option} {public(value)}" for option, _, value in (word.partition("=") for word in lock.index_options)]
    for name, entry in sorted(lock.entries.items()):
        line = " ".join(entry["words"]) if "words" in entry else f"{name}=={entry['version']}"
        hashes = [] if lock.header.recipe.no_hashes else _hashes(name, entry)
        lines.append(" \\\n    --hash=".join([line, *hashes]))
        lines += [f"    # {_plain(lock.reasons[name])}"] if name in lock.reasons else []
        if hashes and "words" not in entry and (extras := ",".join(sorted(lock.extras.get(name, ())))):
            lines.append(" \\\n    --hash=".join([f"{name}[{extras}]=={entry['version']}", *hashes]))
    return "\n".join(lines) + "\n"


def constraints_text(lock: Lock, bounds: Mapping[str, str]) -> str:
    noted = (
        name + bound + (f"  # {_plain(lock.reasons[name])}" if name in lock.reasons else "")
        for name, bound in bounds.items()
    )
    return "\n".join([FIRST_LINE_OF_CONSTRAINTS, *_comments(lock)[1:], "", *noted]) + "\n"


def pylock_text(lock: Lock, python: str, marker: str) -> str:
    import tomlkit

    def table(values: Mapping[str, Any]) -> Any:
        inline = tomlkit.inline_table()
        inline.update({key: public(value) if key == "url" else value for key, value in values.items()})
        return inline

    packages = []
    for name, entry in sorted(lock.entries.items()):
        is_tree = "vcs" in entry or "directory" in entry  # whose version the standard forbids, as it may change
        package: Entry = (
            {"name": name} if is_tree or not entry.get("version") else {"name": name, "version": entry["version"]}
        )
        package |= {key: table(entry[key]) for key in ("sdist", "archive", "vcs", "directory") if key in entry}
        if "wheels" in entry:
            package["wheels"] = tomlkit.array().multiline(True)
            package["wheels"].extend(map(table, entry["wheels"]))
        if not is_tree:
            _hashes(name, entry)
        packages.append(package | ({"tool": {"mlpin": {"reason": lock.reasons[name]}}} if name in lock.reasons else {}))
    document = {
        "lock-version": "1.0",
        "created-by": "mlpin",
        "requires-python": f"=={python}.*",
        "environments": [marker],
        "packages": packages,
        "tool": {"mlpin": {"format": FORMAT, "record": _record(lock)}},
    }
    return "\n".join([*_comments(lock)[:-1], "", tomlkit.dumps(document)])


def _hashes(name: str, entry: Entry) -> list[str]:
    found = {f"sha256:{file['hashes']['sha256']}" for file in files_of(entry) if "sha256" in file.get("hashes", ())}
    if not found:
        raise MlpinError(f"the index gives no sha256 for {name}; --no-hashes writes a lock without hashes")
    return sorted(found)


def _comments(lock: Lock) -> list[str]:
    labelled = [*lock.summary, ("format", str(FORMAT)), ("record", _record(lock))]
    return [FIRST_LINE, *(f"# {label + ':':11}{_plain(text)}" for label, text in labelled)]


def _record(lock: Lock) -> str:
    return json.dumps(lock.header.to_dict(), separators=(",", ":"))


def _plain(text: str) -> str:
    """One line of ASCII, which pip reads alike in every locale. A final backslash would join the next line to it."""
    line = re.sub(r"[\x00-\x1f\x7f]", " ", text.replace(" · ", ", "))
    return line.encode("ascii", "backslashreplace").decode().rstrip("\\ ")
