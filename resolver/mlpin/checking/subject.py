"""One set of packages that are installed together, from an environment or from dependency files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

from mlpin.errors import InputError
from mlpin.inputs.model import Dependencies, Environment, Wanted
from mlpin.inputs.requirement import parse_requirement
from mlpin.linker.installed import link_installed
from mlpin.machine.builds import build_of
from mlpin.machine.installed import installed_build
from mlpin.machine.model import Target
from mlpin.matrix import plain
from mlpin.matrix.conditions import marker_holds
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix, Versions, comes_with_torch, requires
from mlpin.matrix.rule import Rule
from mlpin.matrix.task import Task
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.python import has_wheels

if TYPE_CHECKING:
    from mlpin.code.rules import Code
    from mlpin.solver.header import Header

_CAP = re.compile("<|==|~=")


@dataclass(frozen=True, kw_only=True, slots=True)
class Subject:
    label: str
    target: Target
    versions: Versions
    """What is installed or pinned."""
    closed: bool
    """Whether that is everything. If not, an installer would pick the rest."""
    context: Context
    demands: Sequence[Demand] = ()
    files: Sequence[Dependencies] = ()
    environment: Environment | None = None
    code: Code | None = None
    """The scripts and notebooks that run on these versions. Their needs are in `context`."""
    unlisted: Sequence[Demand] = ()
    """What those import, and a lock or an environment does not hold."""

    @property
    def is_installed(self) -> bool:
        """Whether these versions are already on a machine, however they got there."""
        return self.environment is not None or any(f.kind.startswith(("conda", "pip-list")) for f in self.files)


def of_environment(environment: Environment, target: Target, knowledge: Knowledge) -> Subject:
    versions = {name: package.version for name, package in environment.packages.items()}
    links = link_installed(environment, knowledge)
    context = Context(
        seen=versions,
        rules=[*_declared(environment, target, knowledge), *links.rules],
        own_links=links.replaces,
        own_metadata=versions.keys(),
        builds={"torch": installed_build(environment, target, knowledge)} if "torch" in versions else {},
    )
    return Subject(
        label=environment.label, target=target, versions=versions, closed=True, context=context, environment=environment
    )


def of_files(
    files: Sequence[Dependencies], target: Target, knowledge: Knowledge, header: Header | None = None
) -> Subject:
    """`header` is that of mlpin's own lock, if it is among the files."""
    demands = asked.of_files(files, target)
    demands += [
        Demand(parse_requirement(pin), "--keep", supplied=True) for pin in (header.recipe.keep if header else ())
    ]
    demands += [Demand(parse_requirement(pin), "a later step") for pin in (header.later if header else ())]
    installed = {demand.wanted.name for demand in demands if demand.installs}
    pins = asked.pins(demands)
    versions = {name: version for name, version in pins.items() if name in installed}
    context = Context(
        seen=pins,
        extras=asked.extras(demands),
        rules=asked.built_for(demands),
        overridden={wanted.name for file in files for wanted in file.overrides}
        | set(header.overrides if header else ()),
    )
    subject = Subject(
        label=", ".join(file.path for file in files),
        target=target,
        versions=versions,
        closed=False,
        context=context,
        demands=demands,
        files=files,
    )
    subject = with_build(subject, knowledge)
    missing = _missing(subject, knowledge)
    # `pip freeze` hides setuptools, and a freeze from another platform has none of this torch's libraries.
    hidden = {name for name in missing | {"setuptools"} if name == "setuptools" or comes_with_torch(name)}
    if header and not header.recipe.constraints_only:
        hidden = missing if header.recipe.keep or header.steps else hidden & missing
    elif all(file.listing for file in files) and not header:
        hidden |= missing - knowledge.packages.keys()  # conda has its own names for some
    elif missing - hidden or installed - pins.keys() or not versions:
        return subject
    return replace(subject, versions={**dict.fromkeys(sorted(hidden), ""), **versions}, closed=True)


def for_tasks(subject: Subject, tasks: Iterable[Task]) -> Subject:
    """What the tasks reach counts as used, and their bounds become rules."""
    uses, rules = list(subject.context.uses), list(subject.context.rules)
    for task in tasks:
        uses += [*task.uses, f"task {task.name}"]
        rules += [
            Rule(
                id=f"task-{task.name}-needs-{demand.wanted.name}",
                when={demand.wanted.name: f"not {demand.wanted.specifier}"},
                breaks=(demand.origin,),
                why=f"The {demand}.",
                evidence="declared",
            )
            for demand in asked.of_tasks([task], subject.target)
            if demand.wanted.specifier
        ]
    return replace(subject, context=replace(subject.context, uses=uses, rules=rules))


def with_build(subject: Subject, knowledge: Knowledge) -> Subject:
    """With the torch build that an installer would take for the subject's version."""
    if not (torch := subject.versions.get("torch")):
        return subject
    from_conda = subject.is_installed and not subject.target.torch_backend
    build = None if from_conda and "+" not in torch else build_of(torch, subject.target, knowledge)
    seen = {**subject.context.seen, "torch": torch}
    return replace(subject, context=replace(subject.context, seen=seen, builds={"torch": build}))


def installable_on(
    pythons: Sequence[str], demands: Sequence[Demand], target: Target, knowledge: Knowledge, context: Context
) -> str | None:
    """The first Python with wheels of what is asked for and, if any has, of what the old releases there require."""
    matrix = Matrix(knowledge, target, context)
    suited = (python for python in pythons if has_wheels(matrix, demands, python))
    first = next(suited, None)
    capped = [demand for demand in demands if _CAP.search(demand.wanted.specifier)]
    if first is None or not any(_caps_another(matrix, demand.wanted) for demand in capped):
        return first
    from mlpin.solver.installer import installer_picks

    for python in chain([first], suited):
        if installer_picks(Matrix(knowledge, replace(target, python=python), context), capped) is not None:
            return python
    return first


def _caps_another(matrix: Matrix, wanted: Wanted) -> bool:
    """Whether these releases hold back a covered package that is not pinned."""
    axis = matrix.axis(wanted.name)
    return any(
        _CAP.search(need.specifier) and axis.mask(need.releases) & axis.mask(wanted.specifier)
        for need in matrix.knowledge.catalog(wanted.name).requires
        if need.name in matrix.knowledge.packages and need.name not in matrix.context.seen and not need.extra
    )


def _missing(subject: Subject, knowledge: Knowledge) -> set[str]:
    """What the pinned releases are known to require, and the files do not list."""
    matrix = Matrix(knowledge, subject.target, subject.context)
    return {
        need.name
        for package, version in subject.versions.items()
        for need in knowledge.catalog(package).requires
        if need.name not in subject.versions
        and not need.extra
        and matrix.axis(package).mask(need.releases) & matrix.axis(package).bit(version) & matrix.axis(package).listed
        and marker_holds(need.marker, subject.target)
    }


def _declared(environment: Environment, target: Target, knowledge: Knowledge) -> list[Rule]:
    def matters(wanted: Wanted) -> bool:
        """Most requirements are met, by a package that a fix would at most raise."""
        installed = environment.packages.get(wanted.name)
        if installed is None or wanted.name in knowledge.packages or re.search("<|==|~=", wanted.specifier):
            return True
        return bool(wanted.specifier) and not plain.meets(installed.version.partition(".post")[0], wanted.specifier)

    rules = []
    for package in environment.packages.values():
        for line in package.requires:
            with suppress(InputError):  # pip, too, passes over metadata from before PEP 440
                wanted = parse_requirement(line)
                if wanted.name != package.name and matters(wanted) and marker_holds(wanted.marker, target):
                    rules.append(requires(package.name, f"=={package.version}", wanted.name, wanted.specifier))
    return rules
