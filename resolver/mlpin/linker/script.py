"""What a script or notebook needs from the covered packages. Its functions count too, though none is run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from mlpin.linker import shapes
from mlpin.linker.guards import ALWAYS, Guards
from mlpin.linker.link import floors
from mlpin.linker.needs import Failure, Needs, override
from mlpin.linker.outline import parse
from mlpin.linker.release import Release, Sources
from mlpin.linker.space import Cube, both
from mlpin.linker.uses import SOMETIMES, Function, Guard, Use, Walker

MAIN = "__main__"
AS_MAIN = ("__name__ == '__main__'", True)
_ADAPTS = re.compile(
    r"(?i)version|available|hasattr|getattr|signature|find_spec|\bdir\(|__dict__|_fields|\bhas_|supp?ort"
)
"""Marks of a test by which code adapts to what is installed."""
_FLAG = re.compile(r"(\w+)(?:: \w+)? = (.*)")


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
    for node in _statements(tree):
        if isinstance(node, ast.ClassDef) and len(node.bases) == 1 and (base := top.resolve(node.bases[0])):
            members = shapes.members(node, "")
            for method in node.body:
                if isinstance(method, Function) and members[method.name].startswith("def"):
                    yield override(base, node.name, method.name, members, method.lineno)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for field in ("body", "orelse", "finalbody"):
        for inner in getattr(node, field, ()):
            yield inner
            yield from _statements(inner)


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
        if (test, wanted) == AS_MAIN:
            continue
        if _adapts(text, test) or ("__name__" in test and guards.outcomes(MAIN, test)):
            cubes = both(cubes, guards.outcomes(MAIN, test).get(wanted, []))
        else:
            certain = False
    return cubes, certain


@lru_cache(256)
def _adapts(text: str, test: str, depth: int = 0) -> bool:
    """Also through the flags and functions that the test names, judged by the lines that follow their definition."""
    if _ADAPTS.search(test):
        return True
    for name in set(re.findall(r"(?<![\w.\"'])[A-Za-z_]\w*(?![\w.])", test)) if depth < 2 else ():
        for source, follows_import in _definitions(text).get(name, ()):
            if (follows_import and source in ("True", "False")) or _adapts(text, source, depth + 1):
                return True
    return False


@lru_cache(1)
def _definitions(text: str) -> dict[str, set[tuple[str, bool]]]:
    """The value or first lines of each name, and whether the line before it imports or handles a failure."""
    found: dict[str, set[tuple[str, bool]]] = {}
    lines = list(filter(None, map(str.strip, text.split("\n"))))
    for before, line in pairwise(["", *lines]):
        if flag := _FLAG.match(line):
            found.setdefault(flag[1], set()).add((flag[2], "import" in before or "except" in before))
    for name, body in re.findall(r"def (\w+)\((?=.*((?:\n +.*){1,8}))", text):
        found.setdefault(name, set()).add((body, False))
    return found
