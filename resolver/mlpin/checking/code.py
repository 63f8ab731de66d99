"""Finds the versions that are in play for each script and notebook, and adds its needs to them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mlpin.checking.subject import Subject
from mlpin.code.read import Script, folders_above, read_scripts
from mlpin.code.rules import Code
from mlpin.errors import InputError, Location
from mlpin.inputs.discover import home_of, kind_by_name
from mlpin.inputs.model import Dependencies, Skipped, Wanted
from mlpin.inputs.pairing import is_lock
from mlpin.inputs.project import Project, read_project, units
from mlpin.matrix.knowledge import Knowledge
from mlpin.solver.demands import Demand

Unit = tuple[Dependencies, ...]


@dataclass
class Sorting:
    """Sorts a project's scripts by the versions that they run on."""

    project: Project
    knowledge: Knowledge
    of_files: Callable[[Unit], Subject]
    of_environment: Callable[[], Subject]
    environment_named: bool
    skipped: list[Skipped]
    """What could not be read is added to this."""
    _beside: dict[Path, list[Unit]] = field(default_factory=dict)
    _above: dict[Path, list[Path]] = field(default_factory=dict)

    def subjects(self) -> list[Subject]:
        """One for each set of dependency files in the project, and one for each other source of versions."""
        groups: dict[tuple[str, ...] | None, tuple[Unit, list[Script]]] = {_key(u): (u, []) for u in self._units}
        for script in read_scripts(self.project.sources, self.knowledge):
            self.skipped += script.skipped
            for unit in self._in_play(script):
                groups.setdefault(None if unit is None else _key(unit), (unit or (), []))[1].append(script)
        found = [
            with_code(
                self._environment if key is None and self._environment else self.of_files(unit), scripts, self.knowledge
            )
            for key, (unit, scripts) in groups.items()
        ]
        return found or [replace(self.of_files(()), label=", ".join(map(str, self.project.given[:3])))]

    def _in_play(self, script: Script) -> Sequence[Unit | None]:
        """None stands for the environment, and no files for what an installer would pick."""
        imported = set(_imported(script, self.knowledge, required=False))
        own = [(file,) for file in [script.installs()] if file and self._holds(_names((file,)), imported)]
        if not imported:
            return own
        folder = script.path.parent
        if folder not in self._above:
            self._above[folder] = folders_above(folder)

        def nearest(find: Callable[[Path], Sequence[Unit]]) -> list[Unit]:
            levels = ([u for u in find(above) if self._holds(_names(u), imported)] for above in self._above[folder])
            return next(filter(None, levels), [])

        named = [unit for unit in self._named if self._holds(_names(unit), imported)]
        if chosen := nearest(lambda above: [unit for unit in self._homes.get(above, ()) if unit in named]):
            return chosen
        if named:
            return named
        chosen = nearest(lambda above: self._homes.get(above, ()))
        if chosen and own and script.path.suffix == ".py" and not _bounds(own[0], imported):
            return chosen  # a script that only names its packages says less than its project does
        if own or chosen:
            return own or chosen
        if not self.environment_named and (chosen := nearest(self._found_in)):
            return [min(chosen, key=lambda unit: (not is_lock(unit[0]), unit[0].kind == "dockerfile", len(unit)))]
        installed = self._environment.versions.keys() if self._environment else set[str]()
        return [None if self.environment_named or (imported - self._indirect or imported) & installed else ()]

    def _holds(self, names: Iterable[str], imported: set[str]) -> bool:
        """The requirements of a project's docs or linters say nothing about its training script."""
        return any(name in imported or name in self._stack for name in names)

    @cached_property
    def _indirect(self) -> set[str]:
        return {name for name, line in self.knowledge.packages.items() if line.get("indirect")}

    @cached_property
    def _stack(self) -> set[str]:
        return self.knowledge.packages.keys() - self._indirect

    @cached_property
    def _units(self) -> list[Unit]:
        return units(self.project)

    @cached_property
    def _named(self) -> list[Unit]:
        given = set(self.project.given)
        return [u for u in self._units if any(Path(f.path) in given for file in u for f in (file, *file.stands_for))]

    @cached_property
    def _homes(self) -> dict[Path, list[Unit]]:
        homes: dict[Path, list[Unit]] = {}
        for unit in self._units:
            homes.setdefault(Path(os.path.abspath(home_of(Path(unit[0].path)))), []).append(unit)  # noqa: PTH100
        return homes

    def _found_in(self, folder: Path) -> list[Unit]:
        """A file that the user did not ask about must not stop the check, so one that cannot be read is passed over."""
        if folder not in self._beside:
            here = Path(os.path.relpath(folder)) if folder.anchor == Path.cwd().anchor else folder
            self._beside[folder] = []
            for path in sorted(filter(kind_by_name, [*here.glob("[!.]*"), *here.glob("requirements/*")])):
                try:
                    self._beside[folder] += units(read_project([path])) if path.is_file() else []
                except InputError as error:
                    self.skipped.append(Skipped(path.name, f"not read: {error}", Location(str(path))))
        return self._beside[folder]

    @cached_property
    def _environment(self) -> Subject | None:
        with suppress(*[] if self.environment_named else [InputError]):
            return self.of_environment()
        return None


def with_code(subject: Subject, scripts: Sequence[Script], knowledge: Knowledge) -> Subject:
    """What the code imports and loose files do not list is predicted. A lock or an environment is taken as it is."""
    if not scripts:
        return subject
    code = Code.of(scripts)
    name = str(scripts[0].path) if len(scripts) == 1 else f"{len(scripts)} source files"
    label = f"{name} with {'its own install lines' if subject.label == name else subject.label or 'no stated versions'}"
    subject = replace(subject, label=label, code=code, context=code.added_to(subject.context, code.certain))
    listed = {*subject.versions, *(demand.wanted.name for demand in subject.demands if demand.installs)}
    lacking: dict[str, Demand] = {}
    for script in scripts:
        for package, where in _imported(script, knowledge, required=bool(subject.files or subject.environment)).items():
            if package not in listed:
                lacking.setdefault(package, Demand(Wanted(name=package, where=where), str(where)))
    if subject.environment or any(is_lock(file) or file.listing for file in subject.files):
        return replace(subject, unlisted=list(lacking.values()))
    return replace(subject, closed=False, demands=[*subject.demands, *lacking.values()]) if lacking else subject


def _imported(script: Script, knowledge: Knowledge, *, required: bool) -> dict[str, Location]:
    """The covered packages that a script imports; with `required`, only those that it cannot run without."""
    entries = (
        entry for entry in reversed(script.reading.imports) if not required or (entry.required and not entry.lazy)
    )
    named = {
        entry.name.partition(".")[0].replace("pkg_resources", "setuptools").replace("_", "-"): entry
        for entry in entries
    }
    return {name: script.where(entry) for name, entry in named.items() if name in knowledge.packages}


def _key(unit: Unit) -> tuple[str, ...]:
    return tuple(os.path.abspath(file.path) for file in unit)  # noqa: PTH100


def _bounds(unit: Unit, names: set[str]) -> bool:
    return any(wanted.specifier for file in unit for wanted in file.requirements if wanted.name in names)


def _names(unit: Unit) -> Iterator[str]:
    return (wanted.name for file in unit for wanted in file.requirements)
