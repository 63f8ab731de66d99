"""`lock` from end to end."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mlpin.errors import InputError, Location, unknown
from mlpin.inputs.environment import find_environment, python_version
from mlpin.inputs.model import Settings
from mlpin.inputs.requirement import parse_requirement
from mlpin.inputs.settings import load_settings
from mlpin.locking.existing import Existing, open_lock
from mlpin.locking.inputs import is_path, read_inputs, relocated
from mlpin.locking.result import LockResult
from mlpin.machine.model import Target, TargetOptions
from mlpin.machine.target import recorded, resolve_target
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import canonical
from mlpin.solver.header import Recipe, is_pylock

DEFAULT_LOCK = "requirements.lock"


def lock(
    *inputs: str | os.PathLike[str],
    tasks: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
    python: str | None = None,
    target: TargetOptions | None = None,
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    plan: bool = False,
    check: bool = False,
    verify: bool = False,
    upgrade: bool = False,
    upgrade_packages: Sequence[str] = (),
    as_of: str = "",
    keep: Sequence[str] = (),
    repair: bool = False,
    no_hashes: bool = False,
    constraints_only: bool = False,
    index_url: str = "",
    extra_index_urls: Sequence[str] = (),
    torch_index: str = "",
    progress: Callable[[str], None] = lambda _: None,
) -> LockResult:
    """Write a lock for files, folders, requirements and tasks. The keywords are the options of `mlpin lock`.

    With none of those, the existing lock is made again from what it records. A refusal is a result, not an error.
    """
    if repair and constraints_only:
        raise InputError("a constraint cannot move a pin, so --repair does not go with --constraints-only")
    if check and (upgrade or upgrade_packages):
        raise InputError("--check writes nothing, so it does not go with --upgrade or --upgrade-package")
    path = Path(output or ("constraints.txt" if constraints_only else DEFAULT_LOCK))
    if str(output).endswith(("/", os.sep)):
        raise InputError(f"-o takes the name of a file, such as {path / DEFAULT_LOCK}")
    if constraints_only and is_pylock(path):
        raise InputError("a pylock cannot hold constraints; name another file with -o")
    words = tuple(word if isinstance(word, str) else os.path.join(".", word) for word in inputs)  # noqa: PTH118
    recipe = Recipe(
        inputs=words,
        tasks=tuple(tasks),
        extras=tuple(extras),
        groups=tuple(groups),
        target=target or TargetOptions(),
        as_of=_date(as_of),
        keep=tuple(_installed(name, python) for name in keep),
        index_url=index_url,
        extra_index_urls=tuple(extra_index_urls),
        torch_index=torch_index,
        repair=repair,
        no_hashes=no_hashes,
        constraints_only=constraints_only,
    )
    if (python or keep) and not recipe.target.python_version:
        recipe = replace(recipe, target=replace(recipe.target, python_version=python_version(python)))
    existing = open_lock(path, must_be_ours=not plan)
    if check and existing is None:
        raise InputError("there is no lock to check; `mlpin lock` writes one", Location(str(path)))
    again = existing is not None and not words and not tasks
    if existing and again:
        recipe = recipe.over(relocated(existing.header.recipe, path.parent, Path()))
    settings = load_settings(
        next((Path(word) for word in recipe.inputs if is_path(word)), path.parent if again else Path())
    )
    if not (recipe.inputs or recipe.tasks or settings.tasks):
        recipe = replace(recipe, inputs=(".",))
    knowledge = Knowledge(own_rules=settings.own_rules, own_tasks=settings.own_tasks)
    only_tasks = set(knowledge.task_names()) - knowledge.packages.keys()
    if task := next((word for word in words if word in only_tasks and not is_path(word)), None):
        raise InputError(f"{task} is a task: write --task {task}, or '{task}>0' for a package of that name")
    read = read_inputs(recipe, settings, knowledge)
    resolved, fixed = _target(recipe, settings, existing if again or check else None)
    if recipe.target.machine or "auto" in recipe.target.gpu:
        portable = replace(recorded(resolved), python_version=recipe.target.python_version)
        read = replace(read, recipe=replace(recipe, target=portable))

    if existing and not (upgrade or upgrade_packages or verify):
        standing = existing.standing(read, resolved, settings, knowledge)
        if check or (standing.ok and not plan):
            return standing
    kept = {} if upgrade or existing is None else existing.versions
    upgraded = set(map(canonical, upgrade_packages))
    asked = {demand.wanted.name for demand in read.demands(resolved)} if upgraded else set()
    if existing and existing.names and (strangers := upgraded - existing.names - asked):
        raise unknown("package to upgrade", min(strangers), existing.names)
    kept = {name: version for name, version in kept.items() if name not in upgraded}
    commits = {} if upgrade or existing is None else existing.commits(upgraded)
    from mlpin.locking.make import Making

    making = Making(read, resolved, settings, knowledge, kept, python, fixed, progress, commits)
    if verify and not plan:
        from mlpin.locking.tryout import verified

        return verified(making, path)
    return making.planned() if plan else making.written(path)


def _target(recipe: Recipe, settings: Settings, existing: Existing | None) -> tuple[Target, bool]:
    """The target, and whether the user fixed its Python. A lock that is made again keeps what was detected for it."""
    options = recipe.target.over(settings.target)
    fixed = options.python_version is not None
    if existing:
        gpus = tuple(gpu for gpu in options.gpu if gpu.lower() != "auto")
        if options.machine:
            options = replace(options, python_version=options.python_version or existing.header.target.python_version)
        else:
            options = replace(options, gpu=gpus).over(existing.header.target)
    python = options.python_version or python_version(None)
    return resolve_target(options, python, detect_gpu=existing is None), fixed


def _installed(requirement: str, python: str | None) -> str:
    """`torch`, as `torch==` the installed version. A version that the user typed stands."""
    wanted = parse_requirement(requirement)
    if wanted.pin:
        return f"{wanted.name}=={wanted.pin}"
    environment = find_environment(python)
    if wanted.name not in environment.packages:
        raise InputError(f"--keep {wanted.name}: it is not installed in {environment.label}")
    return f"{wanted.name}=={environment.packages[wanted.name].version}"


def _date(text: str) -> str:
    from datetime import date

    try:
        return text and date.fromisoformat(text).isoformat()
    except ValueError:
        raise InputError(f"--as-of takes a date such as 2024-06-30, not {text!r}") from None
