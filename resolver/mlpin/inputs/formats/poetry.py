"""Poetry's tables in pyproject.toml, and its way of writing versions."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from mlpin.errors import InputError, Location
from mlpin.inputs.formats.draft import Draft, backend_of
from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import all_of, hull, valid_marker, valid_specifier, vcs_url, wheel_release
from mlpin.inputs.text import brief
from mlpin.inputs.toml import Document, Key
from mlpin.matrix.rule import canonical

POETRY = ("tool", "poetry")
_CLAUSE = re.compile(r"(?:(\^|~=?|[<>!=]=?)\s*)?([^\s,]+)")


def read_poetry(draft: Draft, document: Document, declared: Container[str]) -> None:
    """`declared` are the names in `[project]`. For those, Poetry's own entry only adds detail."""
    sources = {document.text(*key, "name"): key for key in document.items(*POETRY, "source")}
    for name, key in _entries(draft, document):
        if name == "python":
            draft.python = draft.python or hull(alternatives(document.text(*key), document.where(*key)))
            continue
        wanted = _wanted(draft, document, name, key)
        source = sources.get(document.text(*key, "source")) if isinstance(document.get(*key), dict) else None
        if source and name == "torch" and (backend := backend_of([document.text(*source, "url")])):
            draft.torch_backends.append((wanted.marker, backend))
        if wanted.url or name not in declared:
            draft.require(wanted)
        elif wanted.specifier:
            draft.constraints.append(wanted)
    for key in sources.values():
        if (url := document.text(*key, "url")) and not backend_of([url]):
            primary = document.text(*key, "priority") == "default" or document.get(*key, "default")
            draft.index_options.append(f"{'--index-url' if primary else '--extra-index-url'}={url}")


def installs_group(document: Document, name: str) -> bool:
    return not document.get(*POETRY, "group", name, "optional")


def alternatives(constraint: str, where: Location) -> list[str]:
    """The PEP 440 specifiers for each side of Poetry's `||`."""
    found = []
    for side in re.split(r"\|\|?", constraint):
        specifier = valid_specifier(",".join(_clause(*clause) for clause in _CLAUSE.findall(side)))
        if specifier is None:
            raise InputError(f"{brief(constraint)!r} is not a version constraint", where)
        found.append(specifier)
    return found


def _clause(operator: str, version: str) -> str:
    if version == "*":
        return ""
    if operator in ("^", "~") and (release := re.match(r"v?([0-9]{1,20}(?:\.[0-9]{1,20})*)", version)):
        parts = list(map(int, release[1].split(".")))
        last = len(parts) - 1
        # A caret holds the first part that is not zero; a tilde holds the minor version, if one is given.
        held = next((at for at, part in enumerate(parts) if part), last) if operator == "^" else min(1, last)
        ceiling = ".".join(map(str, [*parts[:held], parts[held] + 1]))
        return f">={version.partition('+')[0]},<{ceiling}"
    return ("==" if operator in ("", "=") else operator) + re.sub(r"(\.[xX*])+$", ".*", version)


def _entries(draft: Draft, document: Document) -> Iterator[tuple[str, Key]]:
    """Each dependency that Poetry would install, once for each of its constraints."""
    tables: list[Key] = [(*POETRY, "dependencies")]
    groups: list[tuple[str, Key]] = [
        (name, (*POETRY, "group", name, "dependencies")) for name in document.table(*POETRY, "group")
    ]
    groups += [("dev", (*POETRY, "dev-dependencies"))] if document.get(*POETRY, "dev-dependencies") else []
    for name, key in [] if draft.as_dependency else groups:
        tables += [key] if draft.choose("group", name, document.where(*key), installs_group(document, name)) else []
    through_extras = {
        canonical(package)
        for name in document.table(*POETRY, "extras")
        if draft.choose("extra", name, document.where(*POETRY, "extras", name))
        for package in document.texts(*POETRY, "extras", name)
    }
    for table in tables:
        for name in document.table(*table):
            for key in document.one_or_more(*table, name):
                optional = isinstance(document.get(*key), dict) and document.get(*key, "optional")
                if not optional or canonical(name) in through_extras:
                    yield canonical(name), key


def _wanted(draft: Draft, document: Document, name: str, key: Key) -> Wanted:
    where, detailed = document.where(*key), isinstance(document.get(*key), dict)

    def field(label: str) -> str:
        return document.text(*key, label) if detailed else ""

    constraint = field("version") if detailed else document.text(*key)
    sides = alternatives(constraint, where)
    if len(sides) > 1:
        draft.skip(f"{name} {constraint}", f"read as {name}{hull(sides)}", where)
    url = field("url") or field("path") or field("file")
    if field("git"):
        url = vcs_url(field("git"), field("rev") or field("tag") or field("branch"), field("subdirectory"))
    markers = [field("markers"), _python_marker(field("python"), where)]
    markers += [f"sys_platform == '{field('platform')}'"] if field("platform") else []
    marker = all_of(*markers)
    return Wanted(
        name=name,
        specifier=f"=={wheel[1]}" if url and (wheel := wheel_release(url)) else hull(sides),
        extras=tuple(map(canonical, document.texts(*key, "extras"))) if detailed else (),
        marker=marker and valid_marker(marker, where),
        url=url,
        editable=detailed and bool(document.get(*key, "develop")),
        where=where,
    )


def _python_marker(constraint: str, where: Location) -> str:
    sides = []
    for side in alternatives(constraint, where):
        clauses = [
            f"python_{'full_' if version.count('.') > 1 else ''}version {operator} '{version}'"
            for operator, version in _CLAUSE.findall(side)
        ]
        sides.append(" and ".join(clauses))
    return " or ".join(sides) if all(sides) else ""
