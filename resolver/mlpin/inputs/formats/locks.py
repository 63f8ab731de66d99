"""pylock.toml, uv.lock and poetry.lock, each as the pins that an install with the chosen extras and groups takes."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.specifiers import SpecifierSet

from mlpin.errors import InputError
from mlpin.inputs.formats.draft import Draft, backend_of
from mlpin.inputs.formats.poetry import alternatives, installs_group
from mlpin.inputs.formats.pyproject import chosen_groups, python_specifier, read_pyproject
from mlpin.inputs.formats.reach import EVERYWHERE, marker_for, reach, targets
from mlpin.inputs.model import Selection, Wanted
from mlpin.inputs.requirement import hull, parse_requirement, vcs_url
from mlpin.inputs.text import read_text
from mlpin.inputs.toml import Document, Key
from mlpin.matrix.rule import canonical

# The lines that list files are nine tenths of a lock, and of the time that parsing it takes.
_FILE_LINE = re.compile(r'^(?: +\{ ?(?:url|file) = "[^"\n]*", hash = [^{}\n]*\},|sdist = \{.*\})$', re.MULTILINE)

_Part = tuple[Key, str, str]
"""A package, with the table and name of one of its lists of dependencies (both empty for the main list)."""


def read_pylock(draft: Draft, path: Path, text: str) -> None:
    document = _open(draft, path, text)
    if not document.text("lock-version").startswith("1."):
        raise InputError("mlpin reads lock-version 1", document.where("lock-version"))
    draft.generator = document.text("created-by")
    draft.python = python_specifier(document, "requires-python")
    defaults = frozenset(map(canonical, document.texts("default-groups")))
    for name in document.texts("extras"):
        draft.choose("extra", name, document.where("extras"))
    for name in document.texts("dependency-groups"):
        draft.choose("group", name, document.where("dependency-groups"), canonical(name) in defaults)
    chosen = Selection(draft.selection.extras, draft.selection.groups | defaults)
    for key in document.items("packages"):
        url = document.text(*key, "archive", "url") or _beside(path, document.text(*key, "archive", "path"))
        url = url or _beside(path, document.text(*key, "directory", "path"))
        if vcs := document.table(*key, "vcs"):
            address, commit, subdirectory = (str(vcs.get(name, "")) for name in ("url", "commit-id", "subdirectory"))
            url = vcs_url(address, commit, subdirectory, str(vcs.get("type", "git")))
        mask = targets(document.text(*key, "marker"), chosen, document.where(*key, "marker"))
        editable = bool(document.get(*key, "directory", "editable"))
        _pin(draft, document, key, mask, url, editable, index=document.text(*key, "index"))


def read_uv_lock(draft: Draft, path: Path, text: str) -> None:
    document = _open(draft, path, text)
    draft.python = python_specifier(document, "requires-python")
    packages = _by_name(document)
    groups = chosen_groups(_project_beside(path), draft.selection)
    roots = _uv_roots(draft, document, packages, groups)
    # Where extras or groups conflict, uv tells their forks apart with markers on made-up extras.
    made_up = set()
    for key, table, label in roots:
        name = document.text(*key, "name")
        made_up.add(f"{'group' if table == 'dev-dependencies' else 'extra'}-{len(name)}-{name}-{label}")
    chosen = Selection(frozenset(made_up))

    def edges(part: _Part) -> list[tuple[_Part, int]]:
        package, table, label = part
        found: list[tuple[_Part, int]] = []
        for edge in document.items(*package, *((table, label) if table else ("dependencies",))):
            mask = targets(document.text(*edge, "marker"), chosen, document.where(*edge))
            for other in packages[canonical(document.text(*edge, "name"))]:
                if all(document.get(*edge, to) in (None, document.get(*other, to)) for to in ("version", "source")):
                    found.append(((other, "", ""), mask))
                    found += [((other, "optional-dependencies", one), mask) for one in document.texts(*edge, "extra")]
        return found

    reached = reach([(root, EVERYWHERE) for root in roots], edges)
    for key in document.items("package"):
        source = {name: str(value) for name, value in document.table(*key, "source").items()}
        if "virtual" in source:
            continue
        url = source.get("url") or _beside(
            path, source.get("editable") or source.get("directory") or source.get("path")
        )
        if "git" in source:
            parts = urlsplit(source["git"])
            subdirectory = parse_qs(parts.query).get("subdirectory", [""])[0]
            url = vcs_url(re.split("[?#]", source["git"])[0], parts.fragment, subdirectory)
        _pin(draft, document, key, reached.get((key, "", ""), 0), url, "editable" in source, source.get("registry", ""))
    for key in document.items("manifest", "overrides"):
        if document.get(*key, "name"):
            text = document.text(*key, "name") + document.text(*key, "specifier")
            draft.overrides.append(parse_requirement(text, document.where(*key)))


def _uv_roots(draft: Draft, document: Document, packages: dict[str, list[Key]], groups: frozenset[str]) -> list[_Part]:
    """What `uv sync` starts from: the project at the root, or else every member of the workspace."""
    everything = document.items("package")
    projects = [key for key in everything if "." in document.table(*key, "source").values()]
    projects = projects or [key for name in document.texts("manifest", "members") for key in packages[name]]
    roots: list[_Part] = [(key, "", "") for key in projects or everything]
    for key in projects:
        for name in document.table(*key, table := "optional-dependencies"):
            roots += [(key, table, name)] if draft.choose("extra", name, document.where(*key, table, name)) else []
        for name in document.table(*key, table := "dev-dependencies"):
            if draft.choose("group", name, document.where(*key, table, name), name in groups):
                roots.append((key, table, name))
    return roots


def read_poetry_lock(draft: Draft, path: Path, text: str) -> None:
    document = _open(draft, path, text)
    python = ("metadata", "python-versions")
    draft.python = hull(alternatives(document.text(*python), document.where(*python)))
    for name in document.table("extras"):
        draft.choose("extra", name, document.where("extras", name))
    keys = document.items("package")
    if any(document.get(*key, "groups") for key in keys):
        project = _project_beside(path)
        masks = {key: _poetry_targets(draft, document, key, project) for key in keys}
    else:
        masks = _old_poetry_targets(draft, document, path)
    for key in keys:
        kind, url, commit, subdirectory = (
            document.text(*key, "source", name) for name in ("type", "url", "resolved_reference", "subdirectory")
        )
        addresses = {"git": vcs_url(url, commit, subdirectory), "url": url, "legacy": ""}
        address = addresses.get(kind, _beside(path, url))
        _pin(draft, document, key, masks.get(key, 0), address, bool(document.get(*key, "develop")), index=url)


def _poetry_targets(draft: Draft, document: Document, key: Key, project: Document) -> int:
    """From Poetry 2, each package states its groups and its whole marker."""
    mask, by_group = 0, isinstance(document.get(*key, "markers"), dict)
    for group in document.texts(*key, "groups"):
        if group == "main" or draft.choose("group", group, document.where(), installs_group(project, group)):
            marker = (*key, "markers", group) if by_group else (*key, "markers")
            mask |= targets(document.text(*marker), draft.selection, document.where(*marker))
    return mask


def _old_poetry_targets(draft: Draft, document: Document, path: Path) -> dict[Key, int]:
    """Before Poetry 2, only the edges have markers, and only pyproject.toml says where the walk starts."""
    packages = _by_name(document)

    def matching(name: str, sides: list[str], extras: list[str], mask: int) -> list[tuple[tuple[Key, str], int]]:
        forks = packages[canonical(name)]
        if len(forks) > 1:
            allowed = list(map(SpecifierSet, sides))
            forks = [key for key in forks if any(one.contains(document.text(*key, "version"), True) for one in allowed)]
        return [((key, canonical(extra)), mask) for key in forks[-1:] for extra in ("", *extras)]

    def edges(node: tuple[Key, str]) -> list[tuple[tuple[Key, str], int]]:
        package, extra = node
        found = []
        for name in document.table(*package, "dependencies"):
            for edge in document.one_or_more(*package, "dependencies", name):
                where, detailed = document.where(*edge), isinstance(document.get(*edge), dict)
                sides = alternatives(document.text(*edge, "version") if detailed else document.text(*edge), where)
                mask = targets(
                    document.text(*edge, "markers") if detailed else "", Selection(frozenset([extra])), where
                )
                found += matching(name, sides, document.texts(*edge, "extras") if detailed else [], mask)
        return found

    project, pyproject = Draft(selection=draft.selection, offered=draft.offered), path.with_name("pyproject.toml")
    if pyproject.is_file():
        read_pyproject(project, pyproject, read_text(pyproject))
    roots = []
    for wanted in project.requirements:
        mask = targets(wanted.marker, draft.selection, document.where())
        roots += matching(wanted.name, [wanted.specifier], list(wanted.extras), mask)
    if not project.requirements:
        required = (forks[-1] for forks in list(packages.values()) if not document.get(*forks[-1], "optional"))
        roots = [((key, ""), EVERYWHERE) for key in required]
    return {key: mask for (key, extra), mask in reach(roots, edges).items() if not extra}


def _open(draft: Draft, path: Path, text: str) -> Document:
    draft.listing = True
    return Document(_FILE_LINE.sub("", text), str(path))


def _project_beside(lock: Path) -> Document:
    path = lock.with_name("pyproject.toml")
    return Document(read_text(path) if path.is_file() else "", str(path))


def _by_name(document: Document) -> dict[str, list[Key]]:
    packages = defaultdict(list)
    for key in document.items("package"):
        packages[canonical(document.text(*key, "name"))].append(key)
    return packages


def _beside(lock: Path, local: str | None) -> str:
    """A path in a lock, as a path from the working directory."""
    path = lock.parent / (local or "")
    return "" if not local else str(path) if path.is_absolute() or str(path).startswith(".") else f"./{path}"


def _pin(draft: Draft, document: Document, key: Key, mask: int, url: str, editable: bool, index: str) -> None:
    if not mask:
        return
    version = document.text(*key, "version")
    where = document.where(*key, "version" if version else "name")
    wanted: Wanted = parse_requirement(document.text(*key, "name") + (version and f"=={version}"), where)
    draft.requirements.append(replace(wanted, marker=marker_for(mask), url=url, editable=editable))
    if wanted.name == "torch" and (backend := backend_of([index, url])):
        draft.torch_backends.append((marker_for(mask), backend))
