"""Finds what to check and against which target, and gathers the verdicts."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mlpin.checking import subject as subjects
from mlpin.checking.judge import Verdict, judge
from mlpin.checking.subject import Subject
from mlpin.errors import InputError, Location, unknown
from mlpin.inputs.environment import find_environment, python_version
from mlpin.inputs.model import Dependencies, Settings, Skipped
from mlpin.inputs.settings import load_settings
from mlpin.machine.model import Target, TargetOptions
from mlpin.machine.target import resolve_target
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context
from mlpin.solver import demands as asked
from mlpin.solver.python import USUAL, pythons_near

RECENT_GLIBC = "2.39"
"""Where nothing states a glibc, no wheel is held to be too new for it."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    verdicts: tuple[Verdict, ...]
    """One for the environment, or for each set of files that are installed together."""
    skipped: tuple[Skipped, ...]
    knowledge_date: str

    @property
    def findings(self) -> list[Finding]:
        return [finding for verdict in self.verdicts for finding in verdict.findings]

    @property
    def fix(self) -> list[str]:
        """Exact pins: the smallest joint change that clears every error."""
        return list(dict.fromkeys(pin for verdict in self.verdicts for pin in verdict.fix.requirements))

    @property
    def ok(self) -> bool:
        """Whether no error was found, which is less than having run."""
        return all(finding.severity != "error" for finding in self.findings)


def check(
    *paths: str | os.PathLike[str],
    python: str | None = None,
    target: TargetOptions | None = None,
    tasks: Sequence[str] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    ignore: Collection[str] = (),
) -> CheckResult:
    """Check dependency files, source and folders or, with no path, the environment. Offline; runs none of it."""
    given, options = [Path(path) for path in paths], target or TargetOptions()
    settings = load_settings(given[0] if given else Path())
    knowledge = Knowledge(own_rules=settings.own_rules, own_tasks=settings.own_tasks)
    skipped: list[Skipped] = []
    installed = partial(_of_environment, python, options, tasks, settings, knowledge)
    if given:
        from mlpin.inputs.project import read_project, units

        project = read_project(given, extras=extras, groups=groups)
        if python and not options.python_version:
            options = replace(options, python_version=python_version(python))
        stated = partial(_of_files, options=options, tasks=tasks, settings=settings, knowledge=knowledge)
        if project.sources:
            from mlpin.checking.code import Sorting

            found = Sorting(project, knowledge, stated, installed, bool(python), skipped).subjects()
        elif not (found := list(map(stated, units(project)))):
            raise InputError("has no dependency file or source to check", Location(str(given[0])))
        skipped += [*project.skipped, *(entry for one in found for file in one.files for entry in file.skipped)]
    else:
        found = [installed()]
    verdicts = tuple(judge(subject, knowledge, {*ignore, *settings.ignore}) for subject in found)
    for ids, where in ((ignore, None), (settings.ignore, settings.where)):
        problems = _strange_ignores(ids, verdicts, knowledge)
        skipped += [Skipped("ignore", problem, where or Location("--ignore")) for problem in problems]
    return CheckResult(verdicts, tuple(dict.fromkeys(skipped)), knowledge.date)


def _of_environment(
    python: str | None, options: TargetOptions, tasks: Sequence[str], settings: Settings, knowledge: Knowledge
) -> Subject:
    environment = find_environment(python)
    options = replace(options, python_version=None).over(replace(settings.target, python_version=None))
    target = resolve_target(options, environment.python, detect_gpu=True)
    subject = subjects.of_environment(environment, target, knowledge)
    return subjects.for_tasks(subject, map(knowledge.task, tasks or settings.tasks))


def _of_files(
    files: Sequence[Dependencies],
    options: TargetOptions,
    tasks: Sequence[str],
    settings: Settings,
    knowledge: Knowledge,
) -> Subject:
    """Nothing here depends on this machine, unless the command line says `--gpu auto`."""
    configured = replace(settings.target, gpu=tuple(gpu for gpu in settings.target.gpu if gpu.lower() != "auto"))
    tasks = tasks or settings.tasks
    header = None
    if lock := next((file for file in files if file.generator == "mlpin"), None):
        from mlpin.solver.header import read_header

        if header := read_header(Path(lock.path)):
            tasks = tasks or header.tasks
            configured = header.target.over(configured)
    options = options.over(configured)
    placed = options.machine or {gpu.lower() for gpu in options.gpu} - {"none"}
    options = options.over(
        TargetOptions(
            platform=None if placed else "linux",
            glibc=None if options.machine or "auto" in options.gpu else RECENT_GLIBC,
        )
    )
    target = resolve_target(options, USUAL, detect_gpu=False)
    if not options.python_version:
        target = replace(target, python=_likeliest_python(files, target, knowledge))
    default = "pypi" if header and not header.recipe.keep else None  # a lock's hashes leave no doubt about the build
    target = replace(target, torch_backend=target.torch_backend or asked.backend_of(files, target) or default)
    if toolkit := next(filter(None, (file.cuda_toolkit for file in files)), None):
        target = replace(target, machines=tuple(replace(machine, nvcc=toolkit) for machine in target.machines))
    return subjects.for_tasks(subjects.of_files(files, target, knowledge, header), map(knowledge.task, tasks))


def _likeliest_python(files: Sequence[Dependencies], target: Target, knowledge: Knowledge) -> str:
    demands = asked.of_files(files, target)
    allowed = pythons_near(USUAL, (file.python for file in files)) or [USUAL]
    return subjects.installable_on(allowed, demands, target, knowledge, Context(seen=asked.pins(demands))) or allowed[0]


def _strange_ignores(ignore: Collection[str], verdicts: Sequence[Verdict], knowledge: Knowledge) -> list[str]:
    """What to say of each id that neither a finding here nor any rule has."""
    known = {finding.id for verdict in verdicts for finding in (*verdict.findings, *verdict.ignored)}
    known.update(name for name in ignore if name.startswith("code-"))  # made from the code, which may not be in view
    if not known.issuperset(ignore):
        known.update(rule.id for rule in knowledge.all_rules())
    return [str(unknown("finding id", name, known)) for name in sorted(set(ignore) - known)]
