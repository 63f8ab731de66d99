"""Which files under a folder matter, and what format a file is in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

_NAMES = {
    "pyproject": r"pyproject\.toml",
    "setup.cfg": r"setup\.cfg",
    "setup.py": r"setup\.py",
    "uv.lock": r"uv\.lock",
    "poetry.lock": r"poetry\.lock",
    "pylock": r"pylock(\.[^.]+)?\.toml",
    "conda-environment": r"(.*[-_.])?(environment|conda|env)([-_.].*)?\.ya?ml",
    "dockerfile": r"(docker|container)file([-_.].*)?(?<!\.dockerignore)(?<!\.md)(?<!\.py)|.*\.dockerfile",
    "requirements": r"(.*(requirements?|constraints|(pip|conda)[-_]?(list|freeze)).*|freeze|reqs.*)\.(txt|in|lock)",
}
_UNREAD = ("Pipfile", "Pipfile.lock", "pdm.lock", "pixi.toml", "pixi.lock", "conda-lock.yml")
_NOT_OURS = {"__pycache__", "build", "dist", "node_modules", "site-packages", "dist-packages", "wandb", "mlruns"}
_NOT_OURS |= {"vendor", "_vendor", "vendored", "third_party", "third-party", "thirdparty", "3rdparty"}


def is_source(path: Path) -> bool:
    return path.suffix.lower() in (".py", ".ipynb") and path.name.lower() != "setup.py"


def is_unread(path: Path) -> bool:
    """Whether this is a dependency file in a format that mlpin has no reader for."""
    return path.name in _UNREAD


def kind_by_name(path: Path) -> str | None:
    if path.parent.name.lower() == "requirements" and path.suffix in (".txt", ".in"):
        return "requirements"
    return next((kind for kind, name in _NAMES.items() if re.fullmatch(name, path.name.lower())), None)


def home_of(path: Path) -> Path:
    """The folder whose code a dependency file is for."""
    aside = re.fullmatch(r"requirements|reqs|docker(files)?|envs?|conda", path.parent.name.lower())
    return path.parent.parent if aside else path.parent


def kind_of(path: Path, text: str) -> str:
    """By name where that settles it. People save anything as requirements.txt, so there the content decides."""
    if (named := kind_by_name(path)) and named != "requirements":
        return named

    def has(pattern: str) -> bool:
        return re.search(pattern, text[:100_000], re.MULTILINE) is not None

    if has(r"^lock-version *=.*") and has(r"^created-by *="):
        return "pylock"
    if has(r"^\[\[package\]\]"):
        return "poetry.lock" if has(r"^python-versions *=") else "uv.lock"
    if has(r"^\[(project|dependency-groups|tool\.[\w.-]+)\]"):
        return "pyproject"
    if has(r"^\[options[\].]"):
        return "setup.cfg"
    if has(r"^ {0,8}dependencies:") or path.suffix in (".yml", ".yaml"):
        return "conda-environment"
    if has(r"^FROM +\S") and has(r"^RUN\s"):
        return "dockerfile"
    if has(r"^# packages in environment|^#? *Name +Version +Build|^@EXPLICIT|^[\w.-]+=[\w.!+]+=\w|\spypi_0\s"):
        return "conda-list"
    if has(r"^[ \t]*Package[ \t]+Version\b") or (
        has(r"^[ \t]*\w[\w.-]*[ \t]+[0-9][\w.!+-]*[ \t]*$") and not has(r"^[^#\n]*[=<>~]=")
    ):
        return "pip-list"
    return "requirements"


def walk(folder: Path, passed_over: list[Path]) -> Iterator[Path]:
    """The project's own files, from the top down and in order. Vendored folders are added to `passed_over`."""
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        visible = [name for name in sorted(folders) if not name.startswith(".") and not name.endswith(".egg-info")]
        folders[:] = [name for name in visible if name not in _NOT_OURS and not is_environment(here / name)]
        passed_over += [here / name for name in visible if name in _NOT_OURS and re.search("vendor|party", name)]
        wanted = (name for name in sorted(names) if not name.startswith("."))
        yield from (here / name for name in wanted if _MAY_MATTER.search(name))


_MAY_MATTER = re.compile(r"\.(py|ipynb|txt|in|lock|toml|cfg|ya?ml)$|(docker|container|pip)file", re.IGNORECASE)


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
