"""Every rule and every recorded run at once, laid out as a grid for any two packages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

from mlpin.inputs.requirement import parse_requirement
from mlpin.linker.shipped import releases_read, shipped_space
from mlpin.machine.model import Target
from mlpin.matrix.axis import Axis
from mlpin.matrix.conditions import installs_on
from mlpin.matrix.finding import Finding
from mlpin.matrix.grid import Grid, Ground, Reason, Side, union
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Conflict, Context, Matrix
from mlpin.matrix.run import STACK, Run
from mlpin.matrix.task import Task
from mlpin.matrix.verdict import describe, findings
from mlpin.matrix.wording import listed, releases, spans
from mlpin.solver.guide import probes_of, vouches
from mlpin.solver.python import PYTHONS


class Survey:
    def __init__(self, knowledge: Knowledge, target: Target, tasks: Sequence[Task] = (), *, any_python: bool) -> None:
        """With `any_python`, runs on every Python count, and what fails only on some is a caveat."""
        self.knowledge, self.target, self.tasks, self.any_python = knowledge, target, tasks, any_python
        self.context = Context(uses=[use for task in tasks for use in task.uses])
        self.matrix = Matrix(knowledge, target, self.context)
        self.packages = [name for name in knowledge.packages if self.axis(name).covered]
        self._samples = [self.matrix]
        for python in (PYTHONS[0], PYTHONS[-1]) if any_python else ():
            self._samples.append(Matrix(knowledge, replace(target, python=python), self.context))
        self._symbols = shipped_space(knowledge)
        self._conflicts: dict[str, list[tuple[Matrix, Conflict]]] = {}
        self._obstacles: dict[str, list[tuple[Finding, int]]] = {}

    def axis(self, package: str) -> Axis:
        return self.matrix.axis(package)

    def side(self, package: str) -> Side:
        return Side.of_releases(package, self.axis(package))

    def grid(self, first: str, second: str) -> Grid:
        rows, columns = self.side(first), self.side(second)
        reasons = [Reason(finding, mask, columns.asked) for finding, mask in self.obstacles(first)]
        reasons += (Reason(finding, rows.asked, mask) for finding, mask in self.obstacles(second))
        for matrix, conflict in (*self.conflicts(first), *self.conflicts(second)):
            if first in conflict.masks and second in conflict.masks:
                reasons += self._between(matrix, conflict, first, second)
        for note, ran in self.runs:
            if first in ran and second in ran:
                reasons.append(Reason(note, ran[first], ran[second]))
        return Grid(rows, columns, reasons, [Ground("links-clean", self._linked(first), self._linked(second))])

    def related(self, package: str, mask: int) -> list[str]:
        """The packages that share a rule or a requirement with these releases."""
        shared = {
            name
            for owner in self.packages
            for _, conflict in self.conflicts(owner)
            if conflict.masks.get(package, 0) & mask and (owner == package or not self.matrix.is_indirect(owner))
            for name in (conflict.masks if owner == package else [owner])
        }
        return [name for name in self.packages if name in shared and name != package]

    def alone(self, package: str, mask: int) -> list[Finding]:
        """The faults of these releases that no release of another covered package brings about."""
        found = [finding for finding, struck in self.obstacles(package) if struck & mask]
        for matrix, conflict in self.conflicts(package):
            others = [name for name in conflict.masks if name != package]
            unpaired = not any(conflict.masks[name] & self.axis(name).listed for name in others)
            if unpaired and conflict.rule.evidence != "declared" and (others or not conflict.fatal):
                shown = conflict.masks[package] & mask
                found += [named(matrix, conflict, {package: shown}, conflict.fatal)] if shown else []
        return found

    def conflicts(self, package: str) -> list[tuple[Matrix, Conflict]]:
        """Each conflict under which `package` breaks, with the matrix of a Python on which it does."""
        if package not in self._conflicts:
            seen: dict[object, dict[Matrix, Conflict]] = {}
            for matrix in self._samples:
                for conflict in matrix.conflicts(package, self.axis(package).listed):
                    seen.setdefault((conflict.rule.id, *conflict.rule.when.items()), {})[matrix] = conflict
            self._conflicts[package] = []
            for holds in seen.values():
                matrix, conflict = next(iter(holds.items()))
                if len(holds) < len(self._samples):
                    why = f"{conflict.rule.why} That is so on some Pythons, such as {matrix.target.python}."
                    conflict = Conflict(replace(conflict.rule, why=why.strip()), conflict.masks, False)
                self._conflicts[package].append((matrix, self._essential(conflict)))
        return self._conflicts[package]

    def obstacles(self, package: str) -> list[tuple[Finding, int]]:
        """The errors that releases meet on the target whatever is installed beside them, and those releases."""
        if package not in self._obstacles:
            axis = self.axis(package)
            found = [c for _, c in self.conflicts(package) if c.fatal and len(c.masks) == 1]
            targets = [replace(self.target, python=python) for python in PYTHONS if self.any_python]
            somewhere = axis.where(any(installs_on(r, t, axis.source_only) for t in targets) for r in axis.releases)
            found += self.matrix.obstacles(package, axis.listed & ~somewhere)
            if package == "torch":
                unfit = self.matrix.obstacles(package, somewhere)
                found += (conflict for conflict in unfit if conflict.rule.evidence != "declared")
            self._obstacles[package] = [
                (named(self.matrix, c, {}, True), c.masks[package] & axis.listed) for c in found
            ]
        return self._obstacles[package]

    @cached_property
    def good_runs(self) -> list[Run]:
        """The runs on this target that passed today's smoke probe, and the probes of the tasks. Newest first."""
        runs = self.knowledge.runs("*" if self.any_python else self.target.python)
        probes = probes_of(self.tasks)
        good = (run for run in runs if run.platform == self.target.platform and vouches(run, probes))
        return sorted(good, key=lambda run: (run.date, len(run.probes), run.id), reverse=True)

    @cached_property
    def runs(self) -> list[tuple[Finding, dict[str, int]]]:
        """Each good run as a note, with the release of every package that it speaks for."""
        tasks = [self.knowledge.task(name) for name in self.knowledge.task_names()]
        found = []
        for run in self.good_runs:
            # A package that was only installed beside the stack, and that no probe used, has not run.
            passed = (task for task in tasks if (task.probes or task.command) and vouches(run, probes_of([task])))
            used = {*STACK, *(parse_requirement(line).name for task in passed for line, _ in task.bounds())}
            ran = {
                name: self.axis(name).bit(run.freeze[name]) & self.axis(name).listed
                for name in self.packages
                if name in run.freeze and (name in used or self.matrix.is_indirect(name))
            }
            found.append((run_note(run), {name: bit for name, bit in ran.items() if bit}))
        return found

    def _essential(self, conflict: Conflict) -> Conflict:
        """Without a third package that only has to be installed, where one of the others always brings it."""
        masks = dict(conflict.masks)
        for name in list(masks)[1:]:
            covered = (other for other in masks if other != name and self.axis(other).covered)
            brought = (not masks[other] & ~self._bringing(other, name) for other in covered)
            if len(masks) > 2 and masks[name] == self.axis(name).installed and any(brought):
                del masks[name]
        return conflict._replace(masks=masks)

    def _bringing(self, package: str, needed: str) -> int:
        """The releases of a package that require `needed`. One of unknown version is no cell, so it may count."""
        axis, lines = self.axis(package), self.knowledge.catalog(package).requires
        always = (line for line in lines if line.name == needed and not line.extra and not line.marker)
        return union(axis.mask(line.releases) for line in always) | axis.unknown

    def _between(self, matrix: Matrix, conflict: Conflict, first: str, second: str) -> Iterator[Reason]:
        """One reason for each rectangle, since the way out of each is its own."""
        fatal = conflict.fatal and len(conflict.masks) == 2
        pair = Conflict(conflict.rule, {n: m for n, m in conflict.masks.items() if n in (first, second)}, False)
        for rows, columns in product(*(self._stretches(conflict, name) for name in (first, second))):
            corner = {first: self.axis(first).version(rows), second: self.axis(second).version(columns)}
            finding = named(matrix, conflict, {first: rows, second: columns}, fatal)
            yield Reason(replace(finding, fix=findings(matrix, [pair], corner)[0].fix), rows, columns)

    def _stretches(self, conflict: Conflict, package: str) -> list[int]:
        return [(2 << last) - (1 << first) for first, last in spans(self.axis(package), conflict.masks[package])]

    def _linked(self, package: str) -> int:
        """The releases whose source the linker has read."""
        read = releases_read(self._symbols, package)
        return self.axis(package).where(r.version in read and r.state != "unread" for r in self.axis(package).releases)


def run_note(run: Run) -> Finding:
    passed = [probe for probe in run.probes if vouches(run, [probe])]
    failed = [probe for probe in run.probes if not run.passed(probe)]
    stack = [f"{name} {run.freeze[name]}" for name in (*STACK, "numpy") if name in run.freeze]
    return Finding(
        id=run.id,
        severity="note",
        packages=(),
        message=f"Passed {listed(passed, most=len(passed))}" + (f"; failed {listed(failed)}" if failed else ""),
        why=f"Python {run.python} on {run.platform} ({run.device}), {run.date}: {', '.join(stack)}.",
        evidence="ran",
    )


def named(matrix: Matrix, conflict: Conflict, shown: dict[str, int], fatal: bool) -> Finding:
    """The finding, worded for whole ranges of releases: those in `shown`, or else all that the conflict takes."""
    labels: dict[str, str | None] = {}
    for name, mask in {**conflict.masks, **shown}.items():
        axis = matrix.axis(name)
        words = releases(axis, mask)
        if conflict.rule.evidence == "declared" and len(ends := spans(axis, mask)) == 1:
            words = " to ".join(dict.fromkeys(axis.versions[end] for end in ends[0]))  # "not up to 4.3" reads badly
        labels[name] = words if mask & axis.installed else None
    return describe(matrix, conflict, labels, "error" if fatal else "warning")
