"""What a script or notebook needs from the covered packages. Its functions count too, though none is run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from mlpin.linker import shapes
from mlpin.linker.guards import ALWAYS, Guards
from mlpin.linker.link import floors
from mlpin.linker.needs import Failure, Needs, override
from mlpin.linker.outline import parse
from mlpin.linker.release import Release, Sources
from mlpin.linker.space import Cube, both
from mlpin.linker.uses import SOMETIMES, Function, Guard, Use, Walker

MAIN = "__main__"
_ADAPTS = re.compile(
    r"(?i)version|available|hasattr|getattr|signature|find_spec|\bdir\(|__dict__|_fields|\bhas_|supp?ort"
)
"""Marks of a test by which code adapts to what is installed."""


@dataclass(frozen=True, slots=True)
class Miss:
    """One line's need, and some releases that fail it."""

    use: Use
    failure: Failure
    cube: Cube
    """The failure's own, narrowed by the version tests around the line. `Space.term` spells out each mask."""
    certain: bool
    """False under an ordinary branch or loop, or in a function, which a given run may not reach."""


def script_uses(text: str, walker: type[Walker] = Walker) -> list[Use] | None:
    """By line; None if `text` is not Python. This needs no knowledge, so it can be cached by the text alone."""
    tree = parse(text)
    try:
        return sorted(_uses(tree, walker), key=lambda use: use.line) if tree else None
    except RecursionError:
        return None


def _uses(tree: ast.Module, kind: type[Walker]) -> Iterator[Use]:
    top = kind("", {}, annotations=True)
    top.block(tree.body, ())
    waiting = [top]
    while waiting:
        walker = waiting.pop()
        yield from (use for use in walker.uses if not use.target.startswith((".", "self.", "super.")))
        for function, guard in walker.functions:
            waiting.append(walker.body(function, (*guard, *SOMETIMES)))
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and len(node.bases) == 1 and (base := top.resolve(node.bases[0])):
            members = shapes.members(node, "")
            for method in node.body:
                if isinstance(method, Function) and members[method.name].startswith("def"):
                    yield override(base, node.name, method.name, members, method.lineno)


def misses(text: str, uses: list[Use], needs: Needs) -> Iterator[Miss]:
    """Share one `needs` between files. Where a test that adapts to versions cannot be decided, nothing is said."""
    release = Release("", "", {f"{MAIN}.py": MAIN}, Sources(lambda _: text.encode()))
    guards = Guards(needs.space, release, lambda _: None)
    for use in uses:
        if use.kind == "check":
            yield from (Miss(use, failure, failure.cube, True) for failure in floors(guards, MAIN, use))
        elif failures := needs.failures(use):
            reached, certain = _reached(text, guards, use.guard)
            for failure in failures:
                yield from (Miss(use, failure, cube, certain) for cube in both([failure.cube], reached))


def _reached(text: str, guards: Guards, guard: Guard) -> tuple[list[Cube], bool]:
    cubes, certain = ALWAYS, True
    for test, wanted in guard:
        outcomes = guards.outcomes(MAIN, test)
        if _adapts(text, test) or ("__name__" in test and outcomes):
            cubes = both(cubes, outcomes.get(wanted, []))
        else:
            certain = False
    return cubes, certain


def _adapts(text: str, test: str, depth: int = 0) -> bool:
    """Also through the flags and functions that the test names, judged by the lines that follow their definition."""
    if _ADAPTS.search(test):
        return True
    for name in set(re.findall(r"(?<![\w.\"'])[A-Za-z_]\w*(?![\w.])", test)) if depth < 2 else ():
        flags = re.findall(rf"(?m)(^(?:.*(?:import|except).*\n)?)\s*{name}(?:: \w+)? = (.*)", text)
        helpers = re.findall(rf"def {name}\(.*((?:\n +.*){{1,8}})", text)
        if any(_adapts(text, source, depth + 1) for source in (*helpers, *(value for _, value in flags))):
            return True
        if any(before and value in ("True", "False") for before, value in flags):
            return True
    return False
