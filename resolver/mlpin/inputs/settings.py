"""`[tool.mlpin]` in the nearest pyproject.toml."""

from __future__ import annotations

import os
from pathlib import Path

from mlpin.errors import InputError, Location, unknown
from mlpin.inputs.model import Settings
from mlpin.inputs.requirement import parse_requirement
from mlpin.inputs.text import read_text
from mlpin.inputs.toml import Document
from mlpin.machine.model import PLATFORMS, TargetOptions
from mlpin.matrix.axis import alternatives, is_version, satisfies
from mlpin.matrix.rule import ABSENT, Rule, read_rule
from mlpin.matrix.task import Task, read_task

_TABLE = ("tool", "mlpin")
_KEYS = (*(name.replace("_", "-") for name in TargetOptions.__slots__), "tasks", "ignore", "task", "rule")


def load_settings(start: Path) -> Settings:
    """From the first pyproject.toml that has the table, at or above `start` and within its repository."""
    here = start.resolve()
    for folder in (here, *here.parents):
        path = folder / "pyproject.toml"
        if path.is_file():
            path = path if start.is_absolute() else Path(os.path.relpath(path))
            if (
                "mlpin" in (text := read_text(path))
                and (document := Document(text, str(path))).get(*_TABLE) is not None
            ):
                return _settings(document, path.parent)
        if (folder / ".git").exists():
            break
    return Settings()


def _settings(document: Document, folder: Path) -> Settings:
    for key in document.table(*_TABLE):
        if key not in _KEYS:
            raise unknown("[tool.mlpin] key", key, _KEYS, document.where(*_TABLE, key))

    def text(key: str) -> str | None:
        if isinstance(document.get(*_TABLE, key), float):
            raise InputError(f"{key} needs quotes: TOML reads 3.10 as the number 3.1", document.where(*_TABLE, key))
        return document.text(*_TABLE, key).strip() or None

    platform = text("platform")
    if platform and platform not in PLATFORMS:
        raise unknown("platform", platform, PLATFORMS, document.where(*_TABLE, "platform"))
    return Settings(
        target=TargetOptions(
            python_version=text("python-version"),
            platform=platform,
            gpu=tuple(document.texts(*_TABLE, "gpu")),
            driver=text("driver"),
            glibc=text("glibc"),
            torch_backend=text("torch-backend"),
            machine=tuple(str(folder / name) for name in document.texts(*_TABLE, "machine")),
        ),
        tasks=tuple(document.texts(*_TABLE, "tasks")),
        ignore=tuple(document.texts(*_TABLE, "ignore")),
        own_tasks=tuple(
            _own_task(name, data, document.where(*_TABLE, "task", name))
            for name, data in document.table(*_TABLE, "task").items()
        ),
        own_rules=tuple(
            _own_rule(document.get(*key), document.where(*key)) for key in document.one_or_more(*_TABLE, "rule")
        ),
        where=document.where(*_TABLE),
    )


def _own_task(name: str, data: object, where: Location) -> Task:
    task = read_task(name, data, where)
    for requirement in filter(None, [*(text for text, _ in task.bounds()), task.checkout]):
        parse_requirement(requirement, where)
    if len(task.command) == 1 and " " in task.command[0]:
        raise InputError(f'task {name!r}: command must be a list of words, such as ["python", "train.py"]', where)
    return task


def _own_rule(data: object, where: Location) -> Rule:
    """A misspelt term would never hold, and the rule would be silent for ever."""
    rule = read_rule(data, where)
    for subject, term in rule.when.items():
        for part in alternatives(term):
            if subject == "platform" and part not in PLATFORMS:
                raise unknown("platform", part, PLATFORMS, where)
            named = subject in ("platform", "backend") or (subject == "gpu" and part[:1].isalpha())
            if not (named or part in ("*", "none" if subject == "cuda" else ABSENT) or _is_specifiers(part)):
                example = f"=={part}" if is_version(part) else ">=2.5,<3"
                raise InputError(
                    f"rule {rule.id!r}: {subject} takes specifiers such as {example!r}, not {part!r}", where
                )
    return rule


def _is_specifiers(text: str) -> bool:
    try:
        satisfies("0", text)
    except InputError:
        return False
    return text.startswith(tuple("<>=!~"))
