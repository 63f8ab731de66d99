"""Settles which versions and which machine a log is about."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mlpin.errors import InputError, MlpinError
from mlpin.explain.model import Scene
from mlpin.inputs.environment import find_environment
from mlpin.inputs.log import Log
from mlpin.inputs.model import Environment
from mlpin.inputs.stated import stated_platform, stated_python, stated_versions
from mlpin.machine.model import TargetOptions
from mlpin.machine.target import resolve_target
from mlpin.matrix.conditions import marker_holds
from mlpin.matrix.knowledge import Knowledge

_ANY_PYTHON = "3.12"


def scenes(
    log: Log, knowledge: Knowledge, options: TargetOptions, *, python: str | None, env_file: Path | None
) -> Iterator[Scene]:
    """What the user names comes first, then what the log states, then the environment here.

    If the log's paths lie elsewhere, that environment is only a guess, and a scene without it follows.
    """
    names = {*knowledge.packages, *(name for rule in knowledge.all_rules() for name in rule.packages)}
    stated = stated_versions(log.text, names)
    environment = (
        _environment(python) if python or not (env_file or stated.keys() & knowledge.packages.keys()) else None
    )
    is_here = bool(python) or bool(environment and _wrote(environment, log))

    known = options.python_version or (environment.python if environment and is_here else stated_python(log.text))
    platform = None if is_here or options.machine else stated_platform(log.text)
    options = options.over(TargetOptions(platform=platform))
    target = resolve_target(options, known or _ANY_PYTHON, detect_gpu=False)
    told = Scene(
        log=log, target=target, versions=stated, origin="the text" * bool(stated), python=known and target.python
    )
    if env_file:
        yield _from_file(told, env_file)
        return
    if environment:
        versions = {name: package.version for name, package in environment.packages.items()}
        yield replace(told, versions=versions, origin=environment.label, closed=True, environment=environment)
    if not is_here:
        yield told


def _environment(python: str | None) -> Environment | None:
    try:
        return find_environment(python)
    except MlpinError:
        if python:
            raise
        return None


def _wrote(environment: Environment, log: Log) -> bool:
    paths = [frame.path for failure in log.failures for frame in failure.frames if frame.library]
    return any(path.startswith(folder.as_posix()) for path in paths for folder in environment.site_dirs)


def _from_file(told: Scene, path: Path) -> Scene:
    from mlpin.inputs.project import read_project

    files = read_project([path]).files
    if not files:
        raise InputError(f"--env: {path} lists no packages; give a requirements file, a lock or `pip freeze` output")
    wanted = [each for file in files for each in file.requirements if marker_holds(each.marker, told.target)]
    versions = {each.name: each.pin for each in wanted if each.pin}
    closed = all(file.listing for file in files) and len(versions) == len(wanted)
    return replace(told, versions={**told.versions, **versions}, origin=str(path), closed=closed)
