"""What runs when one of a release's entry points is used: a graph of modules and functions."""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mlpin.linker.guards import ALWAYS, Guards
from mlpin.linker.release import Release, prefixes
from mlpin.linker.space import Cube, both
from mlpin.linker.uses import Function, Guard, Use, Walker

MAX_WIDENINGS = 8

_NEEDS_TORCH = re.compile(r"\.modeling_(?!tf_|flax_)\w+\.\w+$")
"""`define_import_structure` infers a file's backend from its name."""


class Node(NamedTuple):
    module: str
    function: str = ""
    """Empty for the module's own top level."""
    receiver: str = ""
    """For a method, the dotted name of the class of `self`."""


class _Edge(NamedTuple):
    source: Node | str
    """Where it starts: a node, or an entry point."""
    module: str
    guard: Guard


class Graph:
    def __init__(self, release: Release, guards: Guards) -> None:
        self.release, self.guards = release, guards
        self._outward: list[tuple[Node, Use]] = []
        self._inward: dict[Node, list[_Edge]] = defaultdict(list)
        self._seen: set[Node] = set()
        self._loads: dict[tuple[str, str], list[tuple[Node, str, Guard]]] = {}
        self._reached_by: dict[Node, dict[str, list[Cube]]] = {}
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 3000))  # imports nest as deeply here as they do when run

    def enter(self, entry: str, target: str, call: bool = False) -> None:
        """Make `entry` stand for importing the dotted name `target`, and with `call` for calling it too."""
        for node, module, guard in self._loaded("from", target):
            self._link(_Edge(entry, module, guard), node)
        for node in self._callees(Node(""), target) if call else ():
            self._link(_Edge(entry, *self.placeholder_guard(target)), node)

    def take_outward(self) -> list[tuple[Node, Use]]:
        """The checks and the uses of other packages met since the last call, in the order in which they run."""
        taken, self._outward = self._outward, []
        return taken

    def placeholder_guard(self, target: str) -> tuple[str, Guard]:
        """The test that a lazy package makes before it offers the real `target`, and the module that makes it."""
        return next(((module, guard) for _, module, guard in self._loaded("from", target) if guard), ("", ()))

    def reached_by(self, goal: Node) -> dict[str, list[Cube]]:
        """Each entry point that certainly leads to `goal`, and with which other packages it does."""
        if goal not in self._reached_by:
            known: dict[Node | str, list[Cube]] = {goal: ALWAYS}
            widened: Counter[Node | str] = Counter()
            waiting = [goal]
            while waiting:
                node = waiting.pop()
                for source, module, guard in self._inward[node]:
                    before = known.get(source, [])
                    if before == ALWAYS or not (more := both(known[node], self.guards.passes(module, guard))):
                        continue
                    # Merged cubes may hide that they already hold `more`, so a circle of imports needs a limit.
                    if not _covers(before, more) and (widened[source] < MAX_WIDENINGS or more == ALWAYS):
                        widened[source] += 1
                        known[source] = self.guards.space.merged([*before, *more]) if before else more
                        waiting += [source] if isinstance(source, Node) else []
            self._reached_by[goal] = {entry: cubes for entry, cubes in known.items() if isinstance(entry, str)}
        return self._reached_by[goal]

    def _link(self, edge: _Edge, node: Node) -> None:
        if not self.guards.passes(edge.module, edge.guard):
            return
        self._inward[node].append(edge)
        self._reached_by.clear()
        if node in self._seen:
            return
        self._seen.add(node)
        own = self.release.modules
        for use in self._uses(node):
            top = use.target.partition(".")[0]
            if top not in own and top not in ("self", "super"):
                self._outward.append((node, use))
            elif use.kind == "call" or top == "self":
                for callee in self._callees(node, use.target, only_property=use.kind != "call"):
                    self._link(_Edge(node, node.module, use.guard), callee)
            elif top in own and use.kind != "keyword":
                for loaded, module, guard in self._loaded(use.kind, use.target):
                    if not guard:
                        self._link(_Edge(node, node.module, use.guard), loaded)
                    elif not use.guard or self.guards.passes(node.module, use.guard) == self.guards.passes(
                        module, guard
                    ):
                        self._link(_Edge(node, module, guard), loaded)

    def _uses(self, node: Node) -> Iterable[Use]:
        summary = self.release.summary(node.module)
        if summary is None or not node.function:
            return summary.uses if summary else ()
        spans = summary.spans.get(node.function, [])
        function = self.release.statement(node.module, spans[0]) if len(spans) == 1 else None
        if not isinstance(function, Function):
            return ()
        aliases = {
            name: shape[2:] if shape.startswith("=") else f"{node.module}.{name}"
            for name, shape in summary.names.items()
            if "." not in name and shape.startswith(("=", "def", "class"))
        }
        uses = Walker(self.release.package_of(node.module), aliases, summary.annotations).body(function).uses
        uses = [use._replace(guard=self._with_constants(node, use.guard)) for use in uses]
        return [use for use in uses if self.guards.passes(node.module, use.guard)]

    def _with_constants(self, node: Node, guard: Guard) -> Guard:
        """Puts in the values of the class's string constants, as in `self.framework == "pt"`."""

        def constant(match: re.Match[str]) -> str:
            shape = next((shape for _, _, shape in self._members(node.receiver, match[1])), "")
            return repr(shape[5:]) if shape.startswith("text ") else match[0]

        return tuple((re.sub(r"\bself\.(\w+)(?= ==)", constant, test), wanted) for test, wanted in guard)

    def _loaded(self, kind: str, target: str) -> list[tuple[Node, str, Guard]]:
        """The modules that a use imports, each with any test that a lazy package makes on the way."""
        if (kind, target) not in self._loads:
            found: dict[Node, tuple[str, Guard]] = {}
            test: tuple[str, Guard] = ("", ())
            for module, rest in self.release.definition(target) if kind != "import" else [(target, "")]:
                for parent in prefixes(module):
                    if parent in self.release.modules:
                        found.setdefault(Node(parent), test)
                name = rest.partition(".")[0]
                summary = self.release.summary(module)
                shape = self.release.shape(module, name) or "" if name else ""
                if summary and not test[1] and shape.startswith("~"):
                    test = module, summary.lazy_guards.get(name, ())
                    if summary.gathers and _NEEDS_TORCH.search(shape):
                        test = f"{module.partition('.')[0]}.utils.import_utils", (("is_torch_available()", True),)
                if shape.startswith("="):
                    break  # a plain re-export was loaded with its module, under that module's own guards
            self._loads[kind, target] = [(node, *test) for node, test in found.items()]
        return self._loads[kind, target]

    def _callees(self, caller: Node, target: str, only_property: bool = False) -> Iterator[Node]:
        top, _, name = target.partition(".")
        if top in ("self", "super"):
            owner = f"{caller.module}.{caller.function.partition('.')[0]}"
            found = self._members(caller.receiver if top == "self" else owner, name, skip_own=top == "super")
            for module, member, _ in found:
                if not only_property or self._is_property(module, member):
                    yield Node(module, member, caller.receiver)
                break
            return
        *_, (module, name) = self.release.definition(target)
        owner, _, method = name.partition(".")
        shape = self.release.shape(module, owner) or "" if module else ""
        if shape.startswith("class"):
            for each in [method] if method else ["__init__", "__post_init__"] if "@" in shape else ["__init__"]:
                yield from self._callees(Node(module, "", f"{module}.{owner}"), f"self.{each}")
        elif module and owner and not method:
            yield Node(module, owner)

    def _is_property(self, module: str, member: str) -> bool:
        summary = self.release.summary(module)
        spans = summary.spans.get(member) if summary and summary.names[member] == "" else None
        lines = self.release.sources.lines(self.release.files[self.release.modules[module]]) if spans else []
        return spans is not None and lines[spans[0][0] - 1].endswith("property")

    def _members(self, cls: str, name: str, skip_own: bool = False) -> Iterator[tuple[str, str, str]]:
        for module, owner in list(self.lineage(cls))[skip_own:]:
            if not module:
                return
            if (shape := self.release.shape(module, f"{owner}.{name}")) is not None:
                yield module, f"{owner}.{name}", shape

    def lineage(self, cls: str, depth: int = 0) -> Iterator[tuple[str, str]]:
        """A class and its bases. One from another package has no module, and its dotted name."""
        *_, (module, name) = self.release.definition(cls)
        yield module, name
        shape = self.release.shape(module, name) or "" if module and depth < 10 else ""
        for base in shape.split()[1:] if shape.startswith("class") else ():
            if base not in ("@", "?"):
                yield from self.lineage(base, depth + 1)


def _covers(these: list[Cube], those: list[Cube]) -> bool:
    return all(
        any(all(package in one and one[package] & ~mask == 0 for package, mask in cube.items()) for cube in these)
        for one in those
    )
