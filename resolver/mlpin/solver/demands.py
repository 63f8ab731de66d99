"""What the user asked for, as masks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from mlpin.errors import Location
from mlpin.inputs.model import Dependencies, Wanted
from mlpin.inputs.pairing import is_lock
from mlpin.inputs.requirement import parse_requirement
from mlpin.machine.model import Target
from mlpin.matrix.conditions import marker_holds
from mlpin.matrix.matrix import PREBUILT, Conflict, Domains, Matrix
from mlpin.matrix.rule import Rule
from mlpin.matrix.task import Task


@dataclass(frozen=True, slots=True)
class Demand:
    wanted: Wanted
    origin: str
    """Who asks: `requirements.txt:3`, `task ppo-gptj`, `the command line`."""
    reason: str = ""
    installs: bool = True
    """False for a constraint, which binds only if something else brings the package in."""
    negotiable: bool = True
    """False where a fix must not move it, as with the bounds of a task."""
    supplied: bool = False
    """True for a package that the user provides, such as an image's own torch. It binds the rest, and is not locked."""

    def __str__(self) -> str:
        if self.origin == "mlpin":
            return self.reason
        asks = f"{self.origin} asks for {self.wanted.name}{self.wanted.specifier}"
        return f"{asks} ({self.reason})" if self.reason else asks


def of_files(files: Iterable[Dependencies], target: Target) -> list[Demand]:
    """An override stands in for whatever else is asked of its package. A lock's pins already reflect it."""
    files = list(files)

    def read(wanted: Iterable[Wanted], installs: bool) -> list[Demand]:
        return [Demand(w, str(w.where), installs=installs) for w in wanted if marker_holds(w.marker, target)]

    overrides = read((wanted for file in files for wanted in file.overrides), False)
    overruled = {demand.wanted.name for demand in overrides}
    return overrides + [
        unbound(demand) if demand.wanted.name in overruled and not is_lock(file) else demand
        for file in files
        for demand in read(file.requirements, True) + read(file.constraints, False)
    ]


def backend_of(files: Iterable[Dependencies], target: Target) -> str | None:
    """The torch build that the files select on this target."""
    stated = (pair for file in files for pair in (*file.torch_backends, ("", file.torch_backend)))
    return next((backend for marker, backend in stated if backend and marker_holds(marker, target)), None)


def of_tasks(tasks: Iterable[Task], target: Target) -> list[Demand]:
    return [
        Demand(wanted, f"task {task.name}", reason, negotiable=False)
        for task in tasks
        for text, reason in task.bounds()
        if marker_holds((wanted := parse_requirement(text)).marker, target)
    ]


def unbound(demand: Demand) -> Demand:
    """The same package, at any release from the index."""
    wanted = demand.wanted
    return Demand(
        Wanted(name=wanted.name, extras=wanted.extras, where=wanted.where), demand.origin, "", demand.installs
    )


def pins(demands: Iterable[Demand]) -> dict[str, str]:
    """The exact versions among the demands. A package from an address has an empty one, unless that gives it away."""
    exact = (demand.wanted for demand in demands if demand.wanted.pin or demand.wanted.url)
    return {wanted.name: wanted.pin or "" for wanted in exact}


def built_for(demands: Iterable[Demand]) -> list[Rule]:
    """A wheel whose version names a torch, as in `2.8.3+cu128torch2.10`, works with no other."""
    return [
        Rule(
            id=f"{wanted.name}-built-for-torch",
            when={wanted.name: wanted.specifier, "torch": f"not =={built[1]}.*"},
            breaks=(wanted.name.replace("-", "_"),),
            why=f"Its wheel was compiled against torch {built[1]}.",
            evidence="declared",
        )
        for wanted in (demand.wanted for demand in demands)
        if (built := re.search(r"\+.*torch(\d+\.\d+)", wanted.pin or ""))
    ]


def without_compiling(conflicts: Iterable[Conflict], demands: Iterable[Demand]) -> list[Conflict]:
    """Whether a prebuilt binary exists is of no concern for a package whose wheel the user has named."""
    wheels = {demand.wanted.name for demand in demands if ".whl" in demand.wanted.url}
    return [c for c in conflicts if PREBUILT not in c.rule.breaks or c.rule.packages[0] not in wheels]


def extras(demands: Iterable[Demand]) -> dict[str, set[str]]:
    asked: dict[str, set[str]] = {}
    for demand in demands:
        asked.setdefault(demand.wanted.name, set()).update(demand.wanted.extras)
    return asked


def places(demands: Iterable[Demand]) -> dict[str, Location]:
    """Where each package is asked for; the line with a bound, if there are several."""
    ranked = sorted(demands, key=lambda demand: bool(demand.wanted.specifier))
    return {demand.wanted.name: demand.wanted.where for demand in ranked if demand.wanted.where}


def domains(matrix: Matrix, demands: Iterable[Demand]) -> Domains:
    """The states that meet the demands. An uncovered package is a variable only if its version is known."""
    asked: dict[str, list[Demand]] = {}
    for demand in demands:
        asked.setdefault(demand.wanted.name, []).append(demand)
    found = {}
    for name, own in asked.items():
        axis, pin = matrix.axis(name), pins(own).get(name)
        if pin is None and not axis.covered:
            continue
        mask = matrix.axis(name).choosable if pin is None else axis.bit(pin)
        each = [axis.mask(demand.wanted.specifier) | axis.unknown for demand in own]
        if pin is None:  # a range that lies wholly outside the catalog is the installer's business, until it has picked
            met = axis.where(not release.date for release in axis.releases)
            if any(not allowed & mask for allowed in each):
                mask = 0 if _is_empty(own) else met or axis.unknown
        for allowed in each:
            mask &= allowed
        found[name] = mask if any(demand.installs for demand in own) else mask | axis.absent
    return found


def _is_empty(demands: Iterable[Demand]) -> bool:
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(",".join(demand.wanted.specifier for demand in demands)).to_range().is_empty
