"""Where each package of a universal lock is installed.

uv and Poetry put markers on the edges between packages, so a package's own marker is the "or", over all paths to it,
of the "and" along each. Written out, that grows exponentially. As a set of the targets that mlpin knows, it is
a few bits, and can be turned back into a short marker.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import groupby
from typing import TypeVar

from packaging.markers import Marker

from mlpin.errors import InputError, Location
from mlpin.inputs.model import Selection
from mlpin.inputs.requirement import all_of, valid_marker
from mlpin.inputs.text import brief
from mlpin.machine.markers import marker_environment
from mlpin.machine.model import PLATFORMS, Machine, Target
from mlpin.matrix.rule import canonical

Node = TypeVar("Node", bound=Hashable)

_MINORS = range(8, 17)
_TARGETS = [
    # At a late patch release, so that a fork at `python_full_version >= '3.11.3'` counts for 3.11.
    marker_environment(Target(python=f"3.{minor}", machines=(Machine(platform=platform),)))
    | {"python_full_version": f"3.{minor}.99"}
    for platform in PLATFORMS
    for minor in _MINORS
]
_SYSTEMS = [(target["sys_platform"], target["platform_machine"]) for target in _TARGETS[:: len(_MINORS)]]
EVERYWHERE = (1 << len(_TARGETS)) - 1
# What Poetry makes of `python = "<=3.12"`, alone or with another marker. To the letter, 3.12 would get nothing.
_FIRST_PATCH = re.compile(r"""python_full_version (<=|==|>) ["'](3\.[0-9]+)\.0["']""")
_CHOICE = re.compile(
    r"""\bextra *(?P<operator>==|!=) *["'](?P<extra>[^"']*)["']"""
    r"""|["'](?P<name>[^"']*)["'] *(?P<negated>not +)?in +(?P<set>extras|dependency_groups)"""
)


def targets(marker: str, chosen: Selection, where: Location) -> int:
    """Where a marker holds, given the chosen extras and groups."""

    def settled(choice: re.Match[str]) -> str:
        among = chosen.groups if choice["set"] == "dependency_groups" else chosen.extras
        holds = (canonical(choice["extra"] or choice["name"] or "") in among) != bool(
            choice["negated"] or choice["operator"] == "!="
        )
        return "os_name != ''" if holds else "os_name == ''"

    if not marker:
        return EVERYWHERE
    try:
        return _holds(_FIRST_PATCH.sub(r"python_version \1 '\2'", _CHOICE.sub(settled, marker)))
    except (ValueError, KeyError, RecursionError):
        valid_marker(marker, where)
        raise InputError(f"the marker {brief(marker)!r} cannot be evaluated", where) from None


@cache
def _holds(marker: str) -> int:
    parsed = Marker(marker)
    return sum(parsed.evaluate(target) << at for at, target in enumerate(_TARGETS))


def reach(roots: Iterable[tuple[Node, int]], edges: Callable[[Node], list[tuple[Node, int]]]) -> dict[Node, int]:
    """The targets on which each node is reached. A node is revisited only when it gains a target."""
    reached: dict[Node, int] = {}
    known_edges: dict[Node, list[tuple[Node, int]]] = {}
    queue = list(roots)
    while queue:
        node, mask = queue.pop()
        if gained := mask & ~reached.get(node, 0):
            reached[node] = reached.get(node, 0) | gained
            if node not in known_edges:
                known_edges[node] = edges(node)
            queue += [(other, gained & condition) for other, condition in known_edges[node]]
    return reached


@cache
def marker_for(mask: int) -> str:
    """A marker that holds on exactly these targets; empty for all of them."""
    by_pythons: dict[str, list[int]] = {}
    for at in range(len(_SYSTEMS)):
        if row := mask >> at * len(_MINORS) & (1 << len(_MINORS)) - 1:
            by_pythons.setdefault(_pythons(row), []).append(at)
    return " or ".join(all_of(_systems(systems), pythons) for pythons, systems in by_pythons.items())


def _pythons(row: int) -> str:
    spans = []
    for inside, group in groupby(_MINORS, lambda minor: row >> minor - _MINORS.start & 1):
        minors = list(group)
        if inside:
            floor = f"python_version >= '3.{minors[0]}'" if minors[0] > _MINORS[0] else ""
            spans.append(all_of(floor, f"python_version <= '3.{minors[-1]}'" if minors[-1] < _MINORS[-1] else ""))
    return " or ".join(spans)


def _systems(chosen: list[int]) -> str:
    left_out = {system[0] for at, system in enumerate(_SYSTEMS) if at not in chosen}
    clauses = (
        f"sys_platform == '{name}'" + (f" and platform_machine == '{machine}'" if name in left_out else "")
        for name, machine in map(_SYSTEMS.__getitem__, chosen)
    )
    return " or ".join(dict.fromkeys(clauses)) if left_out else ""
