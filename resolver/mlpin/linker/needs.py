"""Which releases fail one use, and how."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise
from operator import or_
from typing import NamedTuple

from mlpin.linker import lookup, shapes
from mlpin.linker.space import Cube, Space, Undecided, World, both
from mlpin.linker.uses import Use


class Fault(NamedTuple):
    kind: str
    """`module`, `name`, `attribute`, `keyword`, `override`, `floor` or `undeclared`."""
    symbol: str
    """What is missing: a dotted name, or `callable(keyword=)`."""
    error: str
    caller: str = ""
    """For an override, the base's method whose call it cannot take."""


@dataclass(frozen=True, slots=True)
class Failure:
    fault: Fault
    cube: Cube
    package: str
    """The provider that is to blame."""
    why: str
    ever_met: bool = True
    """Whether any release is known to meet the need."""


class Needs:
    """Remembers its answers, because the same few thousand uses recur in every release."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._failures: dict[tuple[str, str, str], list[Failure]] = {}

    def failures(self, use: Use) -> list[Failure]:
        key = use.kind, use.target, use.detail
        if key not in self._failures:
            linkable = use.kind not in ("call", "check") and self.space.owner(use.target)
            self._failures[key] = self._find(use) if linkable else []
        return self._failures[key]

    def _find(self, use: Use) -> list[Failure]:
        answers = self._answers(use)
        failures = []
        for fault, cubes in answers.items():
            if fault is None:
                continue
            # The story is that of the first part to be missing: of `a.b`, when the use is of `a.b.c`.
            is_part = use.target.startswith(f"{fault.symbol}.")
            part = Use("import" if fault.kind == "module" else "attribute", fault.symbol, "", (), 0)
            told = self._answers(part) if is_part else answers
            met, unmet = told.get(None, []), [cube for each, some in told.items() if each for cube in some]
            for cube in cubes:
                owner = self.space.owner(use.target) or ""
                # A class may inherit from another package's, and then either may be the one to blame.
                suspects = sorted(cube, key=owner.__ne__)
                package = next((name for name in suspects if _beside(cube, name, met)), owner)
                story = history_of(self.space, package, _beside(cube, package, met), _beside(cube, package, unmet))
                failures.append(Failure(fault, cube, package, _why(use, fault, story), bool(met)))
        return failures

    def _answers(self, use: Use) -> dict[Fault | None, list[Cube]]:
        return self.space.explore(lambda world: _fault(world, use))


def _beside(cube: Cube, package: str, others: Sequence[Cube]) -> int:
    """The releases of `package` that `others` hold, while the other packages stay within `cube`."""
    rest = {name: mask for name, mask in cube.items() if name != package}
    return reduce(or_, (each.get(package, 0) for each in both([rest], others)), 0)


def _fault(world: World, use: Use) -> Fault | None:
    if use.kind == "keyword":
        accepted, callee = lookup.accepts(world, use.target, use.detail)
        error = f"TypeError: {callee}() got an unexpected keyword argument '{use.detail}'"
        return None if accepted else Fault("keyword", f"{use.target.replace('()', '')}({use.detail}=)", error)
    if use.kind == "override":
        return _override_fault(world, use)
    if use.kind != "attribute":
        module = use.target if use.kind == "import" else use.target.rpartition(".")[0]
        if absent := lookup.missing_module(world, module):
            name = f"{absent.owner}.{absent.name}".lstrip(".")
            return Fault("module", name, f"ModuleNotFoundError: No module named '{name}'")
        if use.kind == "import":
            return None
    found = lookup.find(world, use.target, follow=False)
    if isinstance(found, lookup.Place):
        return None
    symbol = f"{found.owner.replace('()', '')}.{found.name}"
    if use.kind == "from":
        return Fault("name", symbol, f"ImportError: cannot import name '{found.name}' from '{found.owner}'")
    short = found.owner.rpartition(".")[2]
    owner = f"'{short[:-2]}' object" if short.endswith("()") else f"type object '{short}'"
    owner = owner if found.in_class else f"module '{found.owner}'"
    return Fault("attribute", symbol, f"AttributeError: {owner} has no attribute '{found.name}'")


def override(base: str, subclass: str, method: str, members: dict[str, str], line: int) -> Use:
    """The need of a subclass's method to be called in a way that it accepts."""
    return Use("override", f"{base}.{method}", ";".join([subclass, members[method], " ".join(members)]), (), line)


def _override_fault(world: World, use: Use) -> Fault | None:
    base, _, method = use.target.rpartition(".")
    subclass, shape, overridden = use.detail.split(";")
    calls = [call for call in lookup.calls_to(world, base, method) if call[0] not in overridden.split()]
    if not shape.startswith("def self"):
        raise Undecided
    room = shapes.positions(shape)
    for caller, count, keywords in calls:
        if room is not None and count >= room:
            error = f"takes {room} positional argument{'s' * (room > 1)} but {count + 1} were given"
        elif refused := [keyword for keyword in keywords if shapes.takes(shape, keyword) is False]:
            error = f"got an unexpected keyword argument '{refused[0]}'"
        else:
            continue
        return Fault("override", use.target, f"TypeError: {subclass}.{method}() {error}", caller)
    return None


def history_of(space: Space, package: str, having: int, lacking: int) -> str:
    """When something came or went, to follow "which": `arrived in transformers 4.43.0`."""
    versions = space.versions(package)
    marked = [(version, bool(having >> at & 1)) for at, version in enumerate(versions) if (having | lacking) >> at & 1]
    runs = [(has, [version for version, _ in run]) for has, run in groupby(marked, lambda pair: pair[1])]
    if len(runs) < 2:
        if len(marked) == len(versions) > 1 or not marked:
            return f"no known release of {package} has"
        return f"{package} {marked[0][0]} lacks" + (", as do later releases" if len(marked) > 1 else "")
    changes: list[str] = []
    for (_, before), (has, run) in pairwise(runs[:5]):
        verb = "was removed" if not has else "came back" if changes else "arrived"
        adjacent = versions.index(run[0]) == versions.index(before[-1]) + 1
        when, version = ("in", run[0]) if adjacent else ("after", before[-1]) if has else ("by", run[0])
        changes.append(f"{verb} {when} {'' if changes else f'{package} '}{version}")
    return " and ".join(changes)


def _why(use: Use, fault: Fault, story: str) -> str:
    owner, _, name = fault.symbol.rpartition(".")
    if fault.kind == "override":
        since = story.partition("was removed in ")[2].partition(" and ")[0]
        base = owner.rpartition(".")[2]
        return f"It overrides {name}, which {base} calls with more arguments{f' from {since}' if since else ''}."
    if fault.kind == "keyword":
        callee = use.target.replace("()", "")
        return f"It passes {use.detail} to {callee}, a keyword which {story}."
    if fault.kind == "name":
        return f"It imports {name}{f' from {owner}' if '.' in owner else ''}, which {story}."
    return f"It {'imports' if fault.kind == 'module' else 'uses'} {fault.symbol}, which {story}."
