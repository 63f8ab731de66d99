"""Reads a recipe's inputs into demands, and says whether they are the same as before."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mlpin.errors import InputError, Location
from mlpin.inputs.discover import kind_by_name
from mlpin.inputs.model import Dependencies, Settings, Wanted
from mlpin.inputs.requirement import is_address, parse_requirement
from mlpin.machine.model import Target
from mlpin.machine.target import recorded
from mlpin.matrix.conditions import marker_holds
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.task import Task
from mlpin.solver import demands as asked
from mlpin.solver.addresses import public
from mlpin.solver.demands import Demand
from mlpin.solver.header import Recipe

if TYPE_CHECKING:
    from mlpin.locking.from_code import FromCode

_ARCHIVES = (".whl", ".tar.gz", ".zip")
_FILE_NAME = re.compile(r"[^=<>@]*\.(txt|in|toml|cfg|ya?ml|lock|py|ipynb)|.*Dockerfile.*", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True, slots=True)
class Inputs:
    recipe: Recipe
    paths: Sequence[Path]
    files: Sequence[Dependencies]
    from_code: FromCode | None
    typed: Sequence[Wanted]
    """Requirements from the command line."""
    tasks: Sequence[Task]

    def demands(self, target: Target) -> list[Demand]:
        typed = [Demand(wanted, "the command line") for wanted in self.typed if marker_holds(wanted.marker, target)]
        outside = [(kept, "--keep") for kept in self.recipe.keep]
        outside += [(task.checkout, f"task {task.name}") for task in self.tasks if task.checkout]
        supplied = [Demand(parse_requirement(pin), origin, negotiable=False, supplied=True) for pin, origin in outside]
        stated = [*asked.of_files(self.files, target), *typed, *asked.of_tasks(self.tasks, target), *supplied]
        return [*stated, *(self.from_code.demands if self.from_code else ())]

    @property
    def index_options(self) -> list[str]:
        """The PyTorch index is left out: it only says which build, and its other packages are stale."""
        typed = [f"--index-url={self.recipe.index_url}"] if self.recipe.index_url else []
        typed += [f"--extra-index-url={url}" for url in self.recipe.extra_index_urls]
        stated = [word for file in self.files for word in file.index_options if "download.pytorch.org" not in word]
        shadowed = [word for word in [*typed, *stated] if word.startswith("--index-url=")][1:]
        return list(dict.fromkeys(word for word in [*typed, *stated] if word not in shadowed or word in typed))

    def digest(self, target: Target, settings: Settings, linked_on: str) -> str:
        """Changes with what is asked, but not with comments, order, places, credentials or the knowledge."""
        own = [demand for demand in self.demands(target) if not demand.origin.startswith("task ")]
        lines = {f"{d.installs} {d.wanted.editable} {replace(d.wanted, url=_placeless(d.wanted))}" for d in own}
        lines |= {f"{task.name} {task in settings.own_tasks and task.requires}" for task in self.tasks}
        lines |= {f"{file.python} {file.torch_backend}" for file in self.files}
        lines |= {public(word.partition("=")[2]) for word in self.index_options}
        lines |= self.from_code.needs_on(linked_on) if self.from_code else set()
        recipe, where = self.recipe, recorded(target)
        lines.add(
            f"{recipe.as_of} {recipe.repair} {recipe.no_hashes} {recipe.constraints_only} {public(recipe.torch_index)}"
        )
        lines.add(
            f"{where.python_version} {where.platform} {where.gpu} {where.driver} {where.glibc} {where.torch_backend}"
        )
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]


def _placeless(wanted: Wanted) -> str:
    """An address that reads the same from any working directory, in any checkout."""
    if not wanted.url or "://" in wanted.url:
        return public(wanted.url)
    return Path(os.path.relpath(wanted.url, Path(wanted.where.path).parent)).as_posix() if wanted.where else "."


def read_inputs(recipe: Recipe, settings: Settings, knowledge: Knowledge) -> Inputs:
    tasks = [knowledge.task(name) for name in dict.fromkeys(recipe.tasks or settings.tasks)]
    paths = [Path(word) for word in recipe.inputs if is_path(word)]
    typed = [parse_requirement(word) for word in recipe.inputs if not is_path(word)]
    files: Sequence[Dependencies] = ()
    code = None
    if paths:
        from mlpin.inputs.project import lock_inputs, read_project

        project = read_project(paths, extras=recipe.extras, groups=recipe.groups)
        files = lock_inputs(project)
        if project.sources:
            from mlpin.locking.from_code import from_code

            code = from_code(project, files, knowledge, settings.ignore)
            files = [*files, *code.files]
    if (
        paths
        and not tasks
        and not typed
        and not any(file.requirements for file in files)
        and not (code and code.demands)
    ):
        raise InputError("asks for no package, so there is nothing to lock", Location(str(paths[0])))
    return Inputs(recipe=recipe, paths=paths, files=files, from_code=code, typed=typed, tasks=tasks)


def is_path(word: str) -> bool:
    """A bare name is a package even beside a folder called `datasets`; `./datasets` is the folder."""
    if "://" in word or " @" in word or word.endswith(_ARCHIVES):
        return False
    if _FILE_NAME.fullmatch(word) or is_address(word):
        return True
    if not re.fullmatch(r"[\w. -]{1,200}", word):
        return False
    path = Path(word)
    return path.is_file() or (path / ".git").exists() or (path.is_dir() and any(map(kind_by_name, path.iterdir())))


def relocated(recipe: Recipe, start: Path, end: Path) -> Recipe:
    """A recipe whose paths are relative to `start`, with them relative to `end` and no credential left."""

    def move(word: str) -> str:
        if "://" in word:
            return re.sub(r"[\w+]+://\S+", lambda url: public(url[0]), word)
        stored_path = start != Path() and (word == "." or word.startswith(("./", "../")))
        if not (stored_path or is_path(word) or (word.endswith(_ARCHIVES) and "@" not in word)):
            return word
        moved = Path(os.path.relpath(start / word, end)).as_posix()
        return moved if moved.split("/")[0] in (".", "..") else f"./{moved}"

    return replace(
        recipe,
        inputs=tuple(map(move, recipe.inputs)),
        index_url=public(recipe.index_url),
        extra_index_urls=tuple(map(public, recipe.extra_index_urls)),
        torch_index=public(recipe.torch_index),
    )
