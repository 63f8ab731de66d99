"""What a run of statements uses from other modules, and under which conditions."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

Guard = tuple[tuple[str, bool], ...]
"""Tests, as source text, each with the outcome that leads here."""

CAUGHT: Guard = (("", True),)
"""A failure here is handled, or this runs only after one that cannot be foreseen."""
SOMETIMES: Guard = (("...", True),)
"""The body of a loop, a lambda or a `case`."""

CAN_IMPORT = "__is_available__"
"""Stands in a test for whether a module, or a name in it, can be imported."""

Kind = Literal["import", "from", "attribute", "keyword", "override", "call", "check"]
Function = ast.FunctionDef | ast.AsyncFunctionDef

_WITH_BLOCKS = (ast.Try, ast.With, ast.AsyncWith, ast.For, ast.AsyncFor, ast.While, ast.Match)
_NAMING = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler)
_CHECKER = re.compile(r"(^|\.)(require_version\w*|check_min_version|dep_version_check)$")
_CATCHES = re.compile(r"Exception|(Import|ModuleNotFound|Attribute|Type|Value)Error")


class Use(NamedTuple):
    """`target` is an absolute dotted name, in which `()` marks an instance: `transformers.Trainer().train`.

    import, from, attribute   the module or name
    keyword                   the callable; `detail` is the keyword
    override                  the base's method; `detail` is the subclass, its signature and its methods, joined by `;`
    call                      the callable, or `self.name` or `super.name`
    check                     empty: a statement that may raise on purpose, whose last line is `detail`
    """

    kind: Kind
    target: str
    detail: str
    guard: Guard
    line: int


def dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def absolute(node: ast.ImportFrom, package: str) -> str:
    """The module that `node` imports from, when it stands in a module of `package`."""
    parents = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return ".".join(filter(None, (parents, node.module))) if parents or not node.level else f".{node.module or ''}"


def imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, str]]:
    """Each name that `node` binds, with the dotted name for which it stands."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{absolute(node, package)}.{alias.name}"
        else:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)


def wanted_by(node: ast.Import | ast.ImportFrom, package: str) -> list[tuple[str, str]]:
    """Each module that `node` imports, with the name that it takes from it, if any."""
    if isinstance(node, ast.Import):
        return [(alias.name, "") for alias in node.names]
    return [(absolute(node, package), alias.name.strip("*")) for alias in node.names]


def for_type_checkers(test: ast.expr) -> bool:
    first = test.values[0] if isinstance(test, ast.BoolOp) else test
    return (dotted(first) or "").endswith("TYPE_CHECKING")


def bound(nodes: Iterable[ast.AST]) -> set[str]:
    """Every name that is assigned, defined, imported or deleted anywhere in `nodes`."""
    names = set()
    waiting: list[object] = list(nodes)
    for node in waiting:  # several times quicker than ast.walk
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.add(node.id)
            continue
        if isinstance(node, list):
            waiting += node
        if not isinstance(node, ast.AST) or type(node) is ast.Constant:
            continue
        waiting += [getattr(node, field, None) for field in node._fields]
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, _NAMING) and node.name:
            names.add(node.name)
    return names


def branches(node: ast.stmt, guard: Guard) -> Iterator[tuple[Sequence[ast.stmt], Guard]]:
    """The blocks of a compound statement that can run, each with its guard."""
    if isinstance(node, ast.If):
        if for_type_checkers(node.test):
            yield node.orelse, guard
        else:
            test = ast.unparse(node.test)
            yield node.body, (*guard, (test, True))
            yield node.orelse, (*guard, (test, False))
    elif isinstance(node, ast.Try):
        yield from _try_branches(node, guard)
    elif isinstance(node, ast.With | ast.AsyncWith):
        quiet = any(re.search("suppress|[rR]aises|import", ast.unparse(item)) for item in node.items)
        yield node.body, guard + (CAUGHT if quiet else ())
    elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
        yield [*node.body, *node.orelse], guard + SOMETIMES
    elif isinstance(node, ast.Match):
        yield from ((case.body, guard + SOMETIMES) for case in node.cases)


def _try_branches(node: ast.Try, guard: Guard) -> Iterator[tuple[Sequence[ast.stmt], Guard]]:
    match node.body:
        case [ast.If(test=test, body=[ast.Raise()], orelse=[])]:  # how Hugging Face packages spell if/else
            yield from ((handler.body, (*guard, (ast.unparse(test), True))) for handler in node.handlers)
            yield node.orelse, (*guard, (ast.unparse(test), False))
            return
    catches = any(handler.type is None or _CATCHES.search(ast.unparse(handler.type)) for handler in node.handlers)
    yield [*node.body, *node.orelse], guard + (CAUGHT if catches else ())
    fallback = CAUGHT
    match node.body, node.handlers:
        case [ast.Import() | ast.ImportFrom(level=0) as tried], [ast.ExceptHandler(type=kind)]:
            if kind is None or re.search("Exception|ImportError", ast.unparse(kind)):
                fallback = ((" and ".join(f"{CAN_IMPORT}{each!r}" for each in wanted_by(tried, "")), False),)
    yield from ((handler.body, guard + fallback) for handler in node.handlers)
    yield node.finalbody, guard


def _leaves(nodes: Iterable[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Continue | ast.Break)
        or (isinstance(node, ast.If) and (_leaves(node.body) or _leaves(node.orelse)))
        or (isinstance(node, _WITH_BLOCKS) and any(_leaves(block) for block, _ in branches(node, ())))
        for node in nodes
    )


class Walker:
    """Follows statements in the order in which they run. Function bodies are left for `body`."""

    def __init__(self, package: str, aliases: Mapping[str, str], annotations: bool) -> None:
        """`aliases` holds what names stand for at the start; `annotations` says whether those are evaluated."""
        self.package, self.aliases, self.annotations = package, dict(aliases), annotations
        self.functions: list[tuple[Function, Guard]] = []
        self._uses: dict[tuple[object, ...], Use] = {}
        self._bound_under: dict[str, Guard] = {}
        self._patched: set[str] = set()
        self._in_function = False

    @property
    def uses(self) -> list[Use]:
        return list(self._uses.values())

    def add(self, kind: Kind, target: str, detail: str, guard: Guard, line: int) -> None:
        top = target.partition(".")[0]
        if top in sys.stdlib_module_names or CAUGHT[0] in guard or target in self._patched:
            return
        self._uses.setdefault((kind, target, detail, guard), Use(kind, target, detail, guard, line))

    def body(self, function: Function, guard: Guard = ()) -> Walker:
        local = bound([function.args, *function.body])
        inner = type(self)(self.package, {k: v for k, v in self.aliases.items() if k not in local}, self.annotations)
        inner._in_function, inner._patched = True, self._patched
        if [argument.arg for argument in function.args.args[:1]] in (["self"], ["cls"]):
            inner.aliases[function.args.args[0].arg] = "self"
        inner.block(function.body, guard)
        return inner

    def block(self, nodes: Sequence[ast.stmt], guard: Guard) -> None:
        for node in nodes:
            self._statement(node, guard)
            if self._in_function and _leaves([node]):
                if isinstance(node, ast.If) and _leaves(node.body) != _leaves(node.orelse):
                    guard = (*guard, (ast.unparse(node.test), _leaves(node.orelse)))
                else:
                    guard += CAUGHT if isinstance(node, ast.Try) else SOMETIMES

    def resolve(self, node: ast.expr) -> str | None:
        """The absolute name of what `node` refers to."""
        if isinstance(node, ast.Attribute):
            return (owner := self.resolve(node.value)) and f"{owner}.{node.attr}"
        if isinstance(node, ast.Call) and dotted(node.func) == "super":
            return "super"
        return self.aliases.get(node.id) if isinstance(node, ast.Name) else None

    def _bind(self, name: str, target: str | None, guard: Guard) -> None:
        """A name that branches bind differently stands for nothing certain."""
        earlier = self._bound_under.get(name)
        agrees = earlier is None or earlier[: len(guard)] == guard or self.aliases.get(name) == target
        self._bound_under[name] = guard if earlier is None or not agrees else min(earlier, guard, key=len)
        if target and agrees:
            self.aliases[name] = target
        else:
            self.aliases.pop(name, None)

    def _statement(self, node: ast.stmt, guard: Guard) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node, guard)
        elif isinstance(node, Function):
            self._function(node, guard)
        elif isinstance(node, ast.ClassDef):
            self._expressions([*node.decorator_list, *node.bases], guard)
            outer = dict(self.aliases), dict(self._bound_under)
            self.block(node.body, guard)
            self.aliases, self._bound_under = outer
            self._bind(node.name, None, guard)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            self._assign(node, guard)
        else:
            if self._is_check(node):
                self.add("check", "", str(node.end_lineno), guard, node.lineno)
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr | ast.withitem)]
            self._expressions(parts, guard)
            for block, inner in branches(node, guard):
                self.block(block, inner)

    def _is_check(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.For) and not self._in_function:
            return any(isinstance(inner, ast.Expr) and self._is_check(inner) for inner in ast.walk(node))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return bool(_CHECKER.search(dotted(node.value.func) or ""))
        return isinstance(node, ast.Raise | ast.Assert)

    def _import(self, node: ast.Import | ast.ImportFrom, guard: Guard) -> None:
        for alias, (name, target) in zip(node.names, imported(node, self.package), strict=True):
            if isinstance(node, ast.Import):
                self.add("import", alias.name, "", guard, alias.lineno)
            elif name == "*":
                self.add("import", target.removesuffix(".*"), "", guard, alias.lineno)
            else:
                self.add("from", target, "", guard, alias.lineno)
            self.annotations &= target != "__future__.annotations"
            self._bind(name, target, guard)

    def _function(self, node: Function, guard: Guard) -> None:
        spec = node.args
        self._expressions([*node.decorator_list, *spec.defaults, *spec.kw_defaults], guard)
        if self.annotations:
            arguments = [*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg]
            self._expressions([*(argument.annotation for argument in arguments if argument), node.returns], guard)
        self.functions.append((node, guard))
        self._bind(node.name, None, guard)

    def _assign(self, node: ast.Assign | ast.AnnAssign, guard: Guard) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        annotated = isinstance(node, ast.AnnAssign) and self.annotations and not self._in_function
        self._expressions([node.value, getattr(node, "annotation") if annotated else None], guard)  # noqa: B009
        made = self.resolve(node.value.func) if isinstance(node.value, ast.Call) else None
        self._expressions(targets, guard)
        if made and made.rpartition(".")[2][:1].isupper() and isinstance(targets[0], ast.Name):
            self._bind(targets[0].id, f"{made}()", guard)

    def _expressions(self, nodes: Iterable[ast.AST | None], guard: Guard) -> None:
        for node in nodes:
            if node is None or isinstance(node, ast.Constant):
                continue
            if isinstance(node, ast.Name):
                if not isinstance(node.ctx, ast.Load):
                    self._bind(node.id, None, guard)
            elif isinstance(node, ast.Attribute) and (target := self.resolve(node)):
                if isinstance(node.ctx, ast.Load):
                    self.add("attribute", target, "", guard, node.lineno)
                elif not target.startswith("self."):
                    self._patched.add(target)
            else:
                self._compound(node, guard)

    def _compound(self, node: ast.AST, guard: Guard) -> None:
        if isinstance(node, ast.Attribute):
            self._expressions([node.value], guard)
        elif isinstance(node, ast.Call):
            self._expressions([node.func, *node.args, *(keyword.value for keyword in node.keywords)], guard)
            if target := self.resolve(node.func):
                self._call(node, target, guard)
        elif isinstance(node, ast.BoolOp):
            for value in node.values:
                self._expressions([value], guard)
                guard = (*guard, (ast.unparse(value), isinstance(node.op, ast.And)))
        elif isinstance(node, ast.IfExp):
            test = ast.unparse(node.test)
            self._expressions([node.test], guard)
            self._expressions([node.body], (*guard, (test, True)))
            self._expressions([node.orelse], (*guard, (test, False)))
        elif isinstance(node, ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            if not any(isinstance(inner, ast.comprehension) and inner.ifs for inner in ast.walk(node)):
                outer, local = (self.aliases, dict(self._bound_under)), bound([node])
                self.aliases = {name: target for name, target in self.aliases.items() if name not in local}
                self._expressions(ast.iter_child_nodes(node), guard + SOMETIMES)
                self.aliases, self._bound_under = outer
        else:
            self._expressions(ast.iter_child_nodes(node), guard)

    def _call(self, node: ast.Call, target: str, guard: Guard) -> None:
        if self._in_function:
            self.add("call", target, "", guard, node.lineno)
        for keyword in node.keywords:
            if keyword.arg:
                self.add("keyword", target, keyword.arg, guard, keyword.lineno)
