"""For which releases of other packages a piece of one release's code runs, and for which it raises."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from mlpin.linker.interpreter import Interpreter, Scope
from mlpin.linker.outline import parse
from mlpin.linker.release import Release
from mlpin.linker.space import Cube, Space, Undecided, World, both
from mlpin.linker.summary import Span
from mlpin.linker.uses import Guard
from mlpin.linker.values import Raised

ALWAYS: list[Cube] = [{}]


@lru_cache(4096)
def _expression(source: str) -> ast.expr | None:
    tree = parse(f"({source})") if source else None
    return tree.body[0].value if tree and isinstance(tree.body[0], ast.Expr) else None


class Guards:
    def __init__(self, space: Space, release: Release, peer: Callable[[str], Release | None]) -> None:
        """`peer` gives a release of another package, by its top module, in which to read helpers borrowed from it."""
        self.space, self.release, self._peer = space, release, peer
        self._settled: dict[tuple[str, str], Any] = {}
        self._outcomes: dict[tuple[str, str], dict[bool, list[Cube]]] = {}

    def outcomes(self, module: str, test: str) -> dict[bool, list[Cube]]:
        """Where a test is certainly true, and where certainly false."""
        key = self._home(module, test), test
        if key not in self._outcomes:
            node = _expression(test)
            self._outcomes[key] = self.space.explore(lambda world: self._test(world, module, node)) if node else {}
        return self._outcomes[key]

    def passes(self, module: str, guard: Guard) -> list[Cube]:
        cubes = ALWAYS
        for test, wanted in guard:
            if not (cubes := both(cubes, self.outcomes(module, test).get(wanted, []))):
                break
        return cubes

    def raises(self, module: str, span: Span) -> dict[str, list[Cube]]:
        """Where a statement certainly raises, by the last line of the traceback."""
        node = self.release.statement(module, span)

        def error(world: World) -> str:
            try:
                self._interpreter(world).run([node] if node else [], Scope(self.release, module))
            except Raised as raised:
                return f"{raised.kind}: {raised.message}".rstrip(": ")
            return ""

        return {line: cubes for line, cubes in self.space.explore(error).items() if line}

    def _home(self, module: str, test: str) -> str:
        """Hundreds of modules make the same call to the same helper, which needs evaluating only once."""
        summary = self.release.summary(module)
        shape = summary.names.get(test.removeprefix("not ").removesuffix("()"), "") if summary else ""
        return shape if shape.startswith("=") else module

    def _interpreter(self, world: World) -> Interpreter:
        return Interpreter(world, self._peer, self._settled)

    def _test(self, world: World, module: str, node: ast.expr) -> bool:
        try:
            return self._interpreter(world).test(node, Scope(self.release, module))
        except Raised:
            raise Undecided from None
