"""What a project's code adds to a lock: the distributions that it imports, and the bounds that its lines force."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlpin.code.model import Import
from mlpin.code.read import Script, read_scripts
from mlpin.code.rules import Asked, Code
from mlpin.errors import Location
from mlpin.inputs.discover import home_of
from mlpin.inputs.model import Dependencies, Wanted
from mlpin.inputs.pairing import is_lock
from mlpin.inputs.project import Project
from mlpin.locking.result import note
from mlpin.matrix.axis import Axis, bits
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix, Versions
from mlpin.matrix.wording import bounds_around, listed
from mlpin.solver.demands import Demand

_ASIDE = frozenset({"test", "tests", "docs", "doc"})
"""Folders whose imports are not what the project runs on."""
NEAR = 2
"""How many folders down code is surely the project's own, as in `src/package/train.py`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class FromCode:
    code: Code
    near: Code
    """The part of it that lies near the project's top. Deeper down, a script may be somebody else's."""
    knowledge: Knowledge
    files: Sequence[Dependencies]
    """The install lines of notebooks, where those state the project's needs."""
    demands: Sequence[Demand]
    notes: Sequence[Finding]

    def needs_on(self, day: str) -> set[str]:
        """The needs that some release of that day failed. Later knowledge, and lines that move, do not change them."""

        def known(asked: Asked) -> bool:
            package, term = next(iter(asked.rule.when.items()))
            axis = Axis(self.knowledge.catalog(package).releases)
            return any(axis.release(bit).date <= day for bit in bits(axis.mask(term) & axis.listed))

        return {asked.rule.id for asked in self.code.asked if known(asked)}

    def contexts(self, context: Context, *, repair: bool) -> list[Context]:
        """Best first: every line must link; those that are sure to run must; those of them near the top must.

        A repair moves the user's pins, which only the last is reason enough for.
        """
        possible = {asked.need.id for asked in self.code.asked if not asked.need.hopeless}
        tiers = [self.near.certain] if repair else [possible, self.code.certain, self.near.certain]
        return [self.code.added_to(context, ids) for ids in dict.fromkeys(map(frozenset, tiers))]

    def told(self, found: Iterable[Finding], versions: Versions) -> list[Finding]:
        """A line that no release can run is no reason to withhold a lock, so here it is only a warning."""
        hopeless = {asked.rule.id for asked in self.code.asked if asked.need.hopeless}
        explained = self.code.explained(found, versions, self.knowledge)
        return [*(replace(f, severity="warning") if f.id in hopeless else f for f in explained), *self.notes]

    def refused(self, found: Sequence[Finding]) -> list[Finding]:
        """A refusal's findings, with the lines of the code that take part in it named in its headline."""
        second = next((at for at, finding in enumerate(found) if at and finding.id == found[0].id), None)
        placed = [each for finding in found[:second] for each in self.code.explained([finding], {}, self.knowledge)]
        ours = [asked.rule.breaks[0] for asked in self.code.asked]
        lines = [line for finding in placed for line in ours if finding.message.endswith(line)]
        if not lines:
            return list(found)
        head, named = placed[0], listed(list(dict.fromkeys(lines)), most=6)
        message = f"{head.message} and runs {named}" if head.packages else f"no set of releases runs {named}"
        hint = "name the files to lock for, or put the id of a line's finding under `ignore` in [tool.mlpin]"
        return [replace(head, message=message), *placed[1:], note("code-leave-out", f"to leave a line out, {hint}")]

    def reasons(self, matrix: Matrix, versions: Versions, others: Mapping[str, str]) -> dict[str, str]:
        """`others` with the code's bounds in front. Where one of them only names a line of the code, it gives way."""
        lines = tuple(asked.rule.breaks[0] for asked in self.code.asked)
        bounds = self._bounds(matrix, versions)
        rest = {name: reason for name, reason in others.items() if not (name in bounds and reason.endswith(lines))}
        return {name: "; ".join(filter(None, (bounds.get(name), rest.get(name)))) for name in {**others, **bounds}}

    def _bounds(self, matrix: Matrix, versions: Versions) -> dict[str, str]:
        """For each package, the nearest bound on either side of its version, with the line that forces it."""
        state = {name: matrix.axis(name).bit(version) for name, version in versions.items()}
        nearest: dict[str, dict[bool, tuple[int, str]]] = {}
        for rule in (asked.rule for asked in self.code.asked):
            masks = {name: matrix.axis(name).mask(term) for name, term in rule.when.items() if name != "python"}
            spared = [name for name, mask in masks.items() if not mask & state.get(name, 0)]
            if len(spared) != 1 or (name := spared[0]) not in state:
                continue
            axis, here = matrix.axis(name), state[name]
            for bound in bounds_around(axis, axis.listed & ~masks[name], here):
                # That names the ways out of the allowed stretch, so each is the opposite of a bound.
                above, version = bound.startswith(">="), bound.lstrip("<>=")
                distance = abs(axis.bit(version).bit_length() - here.bit_length())
                entry = distance, f"{'<' if above else '>='}{version} for {rule.breaks[0]}"
                sides = nearest.setdefault(name, {})
                sides[above] = min(sides.get(above, entry), entry, key=lambda side: side[0])
        return {
            name: "the code needs " + ", and ".join(words for _, (_, words) in sorted(sides.items()))
            for name, sides in nearest.items()
        }


def from_code(
    project: Project, files: Sequence[Dependencies], knowledge: Knowledge, ignore: Collection[str]
) -> FromCode:
    """`files` are those that are being locked."""
    scripts = read_scripts(_own_sources(project, files, knowledge), knowledge, every_file=True)
    near = [script for script in scripts if len(_inside(project, script.path)) <= NEAR + 1] or scripts
    cells = [file for script in scripts if (file := script.installs()) and file.requirements]
    cells = [file for file in cells if Path(file.path) in project.given or (len(cells) == 1 and not files)]
    stated = {wanted.name for file in (*files, *cells) for wanted in file.requirements}
    table = knowledge.toml("code/imports.toml")
    distributions = {name.replace("-", "_"): name for name in (*knowledge.packages, *table["same"])} | table["other"]
    local = {part.removesuffix(".py") for path in project.sources for part in _inside(project, path)}
    complete = any(is_lock(file) for file in files)

    demands: dict[str, Demand] = {}
    left_out: dict[str, dict[str, Location]] = {"unknown": {}, "optional": {}}
    for script, entry, name in _imports(project, near if files else scripts, distributions):
        top, where = entry.name.partition(".")[0], script.where(entry)
        if (name or top.replace("_", "-").lower()) in stated or complete:
            continue
        if name is None:
            if top not in local:
                left_out["unknown"].setdefault(top, where)
        elif not entry.required or ((files or entry.lazy) and name in table["heavy"]):
            left_out["optional"].setdefault(name, where)
        else:
            demands.setdefault(name, Demand(Wanted(name=name, where=where), str(where)))
    optional = {name: where for name, where in left_out["optional"].items() if name not in demands}
    unread = {f"{entry.text} ({entry.reason})": None for script in scripts for entry in script.skipped}
    added = {name: demand.origin for name, demand in demands.items()}
    notes = [
        *_note("code-added", "added for the code", added),
        *_note("code-unknown-imports", "left out, since the name to install is not certain", left_out["unknown"]),
        *_note("code-optional-imports", "left out, since the code may run without them", optional),
        *_note("code-unread", "not read", unread),
    ]
    return FromCode(
        code=Code.of(scripts, ignore),
        near=Code.of(near, ignore),
        knowledge=knowledge,
        files=cells,
        demands=list(demands.values()),
        notes=notes,
    )


def _own_sources(project: Project, files: Sequence[Dependencies], knowledge: Knowledge) -> list[Path]:
    """A folder further down whose own dependency file names the stack is another project."""
    stack = {name for name, line in knowledge.packages.items() if not line.get("indirect")}
    homes = {home_of(Path(f.path)) for f in project.files if any(wanted.name in stack for wanted in f.requirements)}
    homes -= {*project.given, *(home_of(Path(file.path)) for file in files)}
    return [path for path in project.sources if path in project.given or homes.isdisjoint(path.parents)]


def _inside(project: Project, path: Path) -> tuple[str, ...]:
    """The parts of a path below the folder that was given. Nothing for a file that was named."""
    if path in project.given:
        return ()
    return next(path.relative_to(top).parts for top in project.given if path.is_relative_to(top))


def _imports(
    project: Project, scripts: Sequence[Script], distributions: Versions
) -> Iterator[tuple[Script, Import, str | None]]:
    """Each import with its distribution, if that is certain."""
    for script in scripts:
        aside = any(part in _ASIDE or part.startswith("test_") for part in _inside(project, script.path))
        for entry in script.reading.imports:
            name = distributions.get(entry.name) or distributions.get(entry.name.partition(".")[0])
            yield script, entry._replace(required=entry.required and not aside), name
        yield from ((script, entry, entry.name) for entry in script.reading.implied if not aside)


def _note(name: str, words: str, places: Mapping[str, object]) -> list[Finding]:
    entries = [f"{what} ({where})" if where else what for what, where in places.items()]
    return [note(name, f"{words}: {listed(entries, most=30)}")] if entries else []
