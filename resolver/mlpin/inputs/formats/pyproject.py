"""pyproject.toml: PEP 621, dependency groups, and uv's settings. Poetry's tables are in `poetry`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mlpin.errors import InputError, unknown
from mlpin.inputs.formats.draft import Draft, backend_of
from mlpin.inputs.formats.poetry import installs_group, read_poetry
from mlpin.inputs.formats.requirements import read_requirements
from mlpin.inputs.model import Selection, Wanted
from mlpin.inputs.requirement import all_of, parse_requirement, valid_marker, valid_specifier, vcs_url, wheel_release
from mlpin.inputs.toml import Document, Key
from mlpin.matrix.rule import canonical

_UV = ("tool", "uv")
_DYNAMIC = ("tool", "setuptools", "dynamic")


def read_pyproject(draft: Draft, path: Path, text: str) -> None:
    document = Document(text, str(path))
    draft.name = canonical(document.text("project", "name") or document.text("tool", "poetry", "name"))
    draft.python = python_specifier(document, "project", "requires-python")
    groups = frozenset() if draft.as_dependency else chosen_groups(document, draft.selection)
    wanted, extras = _own_requirements(draft, document, groups)
    sources = {canonical(name): (*_UV, "sources", name) for name in document.table(*_UV, "sources")}
    for one in wanted:
        keys = document.one_or_more(*sources[one.name]) if one.name in sources else []
        for sourced in _with_sources(draft, document, one, keys, Selection(extras, groups)):
            draft.require(sourced)
    _read_dynamic(draft, document, path.parent)
    read_poetry(draft, document, {one.name for one in wanted})
    if not draft.as_dependency:
        draft.constraints += _requirements(document, document.items(*_UV, "constraint-dependencies"))
        draft.overrides += _requirements(document, _strings(draft, document, *_UV, "override-dependencies"))
        _read_uv_indexes(draft, document)


def python_specifier(document: Document, *key: str) -> str:
    if (specifier := valid_specifier(document.text(*key))) is None:
        raise InputError(f"{key[-1]} must be specifiers such as '>=3.10'", document.where(*key))
    return specifier


def chosen_groups(document: Document, selection: Selection) -> frozenset[str]:
    """The groups that were asked for, and those that the project's own tool installs unasked."""
    names = list(document.table("dependency-groups"))
    if document.get("tool", "poetry") is not None:
        defaults = [name for name in names if installs_group(document, name)]
    elif document.get(*_UV, "default-groups") == "all":
        defaults = names
    elif document.get(*_UV, "default-groups") is not None:
        defaults = document.texts(*_UV, "default-groups")
    else:
        uses_uv = document.get(*_UV) is not None or Path(document.path).with_name("uv.lock").exists()
        defaults = ["dev"] if uses_uv else []
    chosen = set(map(canonical, defaults))
    for conflict in document.items(*_UV, "conflicts"):
        rivals = {canonical(document.text(*item, "group")) for item in document.items(*conflict)}
        if rivals & selection.groups:
            chosen -= rivals
    return selection.groups | chosen


def _own_requirements(draft: Draft, document: Document, groups: frozenset[str]) -> tuple[list[Wanted], frozenset[str]]:
    """The dependencies with the chosen extras and groups, and those that these name in turn; and the extras."""
    tables: dict[str, Key] = {"extra": ("project", "optional-dependencies"), "group": ("dependency-groups",)}
    lists = {
        (kind, canonical(name)): (*table, name) for kind, table in tables.items() for name in document.table(*table)
    }
    reached = {("extra", name) for name in draft.selection.extras} | {("group", name) for name in groups}
    queue: list[tuple[Key, str]] = [(("project", "dependencies"), "")]
    queue += [(key, "") for name, key in lists.items() if name in reached]
    queue += [((*_UV, "dev-dependencies"), "")] if "dev" in groups else []
    found = []
    for key, marker in queue:
        for item in document.items(*key):
            if isinstance(document.get(*item), dict) and key[0] == "dependency-groups":
                named, inherited = [("group", canonical(document.text(*item, "include-group")))], marker
                if named[0] not in lists:
                    raise unknown("group", named[0][1], document.table("dependency-groups"), document.where(*item))
            else:
                (wanted,) = _requirements(document, [item])
                inherited = all_of(marker, wanted.marker)
                named = [("extra", extra) for extra in wanted.extras if wanted.name == draft.name]
                found += [replace(wanted, marker=inherited)] if wanted.name != draft.name else []
            queue += [(lists[name], inherited) for name in named if name in lists and name not in reached]
            reached.update(named)
    for (kind, name), key in lists.items():
        draft.choose("extra" if kind == "extra" else "group", name, document.where(*key), (kind, name) in reached)
    return found, frozenset(name for kind, name in reached if kind == "extra")


def _requirements(document: Document, keys: Iterable[Key]) -> list[Wanted]:
    return [parse_requirement(document.text(*key), document.where(*key)) for key in keys]


def _strings(draft: Draft, document: Document, *key: str) -> list[Key]:
    """The items that are plain requirements. uv also takes tables there, which apply to one package only."""
    scoped = [item for item in document.items(*key) if isinstance(document.get(*item), dict)]
    for item in scoped:
        draft.skip(key[-1], "an override for one package only is not applied", document.where(*item))
    return sorted(set(document.items(*key)) - set(scoped))


def _with_sources(draft: Draft, document: Document, wanted: Wanted, keys: list[Key], chosen: Selection) -> list[Wanted]:
    """The requirement as `[tool.uv.sources]` redirects it. Where no source's marker holds, the index supplies it."""
    redirected, covered = [], []
    for key in keys:
        extra, group = canonical(document.text(*key, "extra")), canonical(document.text(*key, "group"))
        if (extra and extra not in chosen.extras) or (group and group not in chosen.groups):
            continue
        marker = document.text(*key, "marker")
        marker = marker and valid_marker(marker, document.where(*key))
        if index := document.text(*key, "index"):
            _use_index(draft, document, index, wanted, key)
        elif url := _source_url(document, key, wanted.name):
            wheel = wheel_release(url)
            editable = bool(document.get(*key, "editable") or document.get(*key, "workspace"))
            specifier, both = f"=={wheel[1]}" if wheel else "", all_of(wanted.marker, marker)
            redirected.append(replace(wanted, url=url, specifier=specifier, marker=both, editable=editable))
            covered.append(marker)
        else:
            draft.skip(wanted.name, "its source was not found", document.where(*key))
            covered.append(marker)
    if not covered or not all(covered):
        return redirected if covered else [wanted]
    from mlpin.inputs.formats.reach import EVERYWHERE, marker_for, targets

    rest = EVERYWHERE & ~targets(" or ".join(covered), chosen, document.where(*keys[0]))
    return [*redirected, replace(wanted, marker=all_of(wanted.marker, marker_for(rest)))] if rest else redirected


def _source_url(document: Document, key: Key, name: str) -> str:
    subdirectory = document.text(*key, "subdirectory")
    if repository := document.text(*key, "git"):
        revision = document.text(*key, "rev") or document.text(*key, "tag") or document.text(*key, "branch")
        return vcs_url(repository, revision, subdirectory)
    if document.get(*key, "workspace"):
        root = Path(document.path).parent
        patterns = [pattern for pattern in document.texts(*_UV, "workspace", "members") if pattern[:1] not in "/"]
        members = (path.parent for pattern in patterns for path in root.glob(f"{pattern}/pyproject.toml"))
        return next((f"./{path.relative_to(root)}" for path in members if canonical(path.name) == name), "")
    url = document.text(*key, "url") or document.text(*key, "path")
    return f"{url}#subdirectory={subdirectory}" if subdirectory else url


def _use_index(draft: Draft, document: Document, index: str, wanted: Wanted, key: Key) -> None:
    urls = {document.text(*item, "name"): document.text(*item, "url") for item in document.items(*_UV, "index")}
    backend, marker = backend_of([urls.get(index, "")]), document.text(*key, "marker")
    if not backend:
        draft.skip(f"{wanted.name} from index {index}", "judged as the default index's release", document.where(*key))
    elif wanted.name == "torch":
        draft.torch_backends.append((marker, backend))


def _read_uv_indexes(draft: Draft, document: Document) -> None:
    for key in document.items(*_UV, "index"):
        if (url := document.text(*key, "url")) and not document.get(*key, "explicit"):
            option = "--index-url" if document.get(*key, "default") else "--extra-index-url"
            draft.index_options.append(f"{option}={url}")
            if backend := backend_of([url]):  # uv takes a package from the first index that has it
                draft.torch_backends.append(("", backend))
    for option in ("index-url", "extra-index-url", "find-links"):
        draft.index_options += [f"--{option}={url}" for url in document.texts(*_UV, option)]


def _read_dynamic(draft: Draft, document: Document, folder: Path) -> None:
    """Dependencies that setuptools takes from requirements files."""
    keys: list[Key] = [(*_DYNAMIC, "dependencies", "file")]
    for name in document.table(*_DYNAMIC, "optional-dependencies"):
        key = (*_DYNAMIC, "optional-dependencies", name, "file")
        keys += [key] if draft.choose("extra", name, document.where(*key)) else []
    for item in (item for key in keys for item in document.one_or_more(*key)):
        draft.include(folder / document.text(*item), read_requirements, document.where(*item))
    elsewhere = document.get(*keys[0]) or document.get("tool", "poetry", "dependencies")
    if "dependencies" in document.texts("project", "dynamic") and not elsewhere:
        draft.skip("dependencies", "they are computed when the project is built", document.where("project", "dynamic"))
