"""Evaluates the small Python in which packages test each other's versions. It runs none of their code.

Whatever it does not understand is `Undecided`, or is stored as `UNKNOWN` until something depends on it.
"""

from __future__ import annotations

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlpin.linker import lookup, values
from mlpin.linker.release import Release
from mlpin.linker.space import Undecided, World
from mlpin.linker.uses import CAN_IMPORT, bound, dotted, imported, wanted_by
from mlpin.linker.values import UNKNOWN, Named, Raised, apply, items_of, plain, truth

MAX_STEPS = 20_000
MAX_LINES = 150

_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.GtE: operator.ge,
    ast.Gt: operator.gt,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


@dataclass(frozen=True, slots=True)
class Scope:
    release: Release
    module: str
    names: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Function:
    node: ast.FunctionDef
    scope: Scope


class _Jump(Exception):
    def __init__(self, node: ast.stmt, value: Any = None) -> None:
        self.node, self.value = node, value


class Interpreter:
    def __init__(
        self, world: World, peer: Callable[[str], Release | None], settled: dict[tuple[str, str], Any]
    ) -> None:
        """`peer` gives the release behind another top module. `settled` keeps globals that no world changes."""
        self.world, self._peer, self._settled = world, peer, settled
        self._globals: dict[tuple[str, str], Any] = {}
        self._steps = 0

    def test(self, node: ast.expr, scope: Scope) -> bool:
        return truth(self.world, self.value(node, scope))

    def run(self, nodes: Sequence[ast.stmt], scope: Scope, watched: bool = False) -> None:
        """`watched` is inside a `try`, where it matters that anything unknown might raise."""
        for node in nodes:
            try:
                self._run(node, scope, watched)
            except Undecided:
                leaves = (ast.Return, ast.Continue, ast.Break)
                if watched or self._steps > MAX_STEPS or any(isinstance(inner, leaves) for inner in ast.walk(node)):
                    raise
                changed = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)} & set(scope.names)
                mutable = {name for name in changed if isinstance(scope.names[name], list | dict | set)}
                scope.names.update(dict.fromkeys(bound([node]) | mutable, UNKNOWN))

    def _run(self, node: ast.stmt, scope: Scope, watched: bool) -> None:
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self.value(value, scope), scope)
            case ast.If():
                self.run(node.body if self.test(node.test, scope) else node.orelse, scope, watched)
            case ast.Return():
                raise _Jump(node, self.value(node.value, scope) if node.value else None)
            case ast.Continue() | ast.Break():
                raise _Jump(node)
            case ast.Raise(exc=ast.Call(func=kind, args=arguments)):
                raise Raised((dotted(kind) or "").rpartition(".")[2], self._message(arguments, scope))
            case ast.Assert():
                if not self.test(node.test, scope):
                    raise Raised("AssertionError", self._message([node.msg] if node.msg else [], scope))
            case ast.FunctionDef():
                scope.names[node.name] = _Function(node, Scope(scope.release, scope.module))
            case ast.Import() | ast.ImportFrom():
                package = scope.release.package_of(scope.module)
                if watched and not all(self._can_import(*each) for each in wanted_by(node, package)):
                    raise Raised("ImportError")
                scope.names.update({name: Named(full) for name, full in imported(node, package)})
            case ast.Try():
                self._try(node, scope, watched)
            case ast.For():
                self._loop(node, scope, watched)
            case ast.Expr(value=ast.Call(func=function)) if "warn" in (name := dotted(function) or "") or "log" in name:
                pass
            case ast.Expr():
                self.value(node.value, scope)
            case ast.Pass():
                pass
            case _:
                raise Undecided

    def _message(self, arguments: Sequence[ast.expr], scope: Scope) -> str:
        """Whatever part of it differs between releases is left out."""
        parts = arguments[0].values if arguments and isinstance(arguments[0], ast.JoinedStr) else arguments[:1]
        pieces = (self._or_unknown(part, scope) for part in parts)
        return " ".join("".join(piece if isinstance(piece, str) else "..." for piece in pieces).split())

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.names[target.id] = value
        elif isinstance(target, ast.Tuple):
            for at, part in enumerate(target.elts):
                self._assign(part, self._item(value, at), scope)
        else:
            raise Undecided

    def _can_import(self, module: str, name: str = "") -> bool:
        if module.startswith(("importlib", "packaging")):
            return True
        if (package := self.world.space.owner(module)) is None:
            raise Undecided
        if not self.world.has(package) or lookup.missing_module(self.world, module):
            return False
        return not name or isinstance(lookup.find(self.world, f"{module}.{name}", follow=False), lookup.Place)

    def _try(self, node: ast.Try, scope: Scope, watched: bool) -> None:
        try:
            self.run(node.body, scope, watched=True)
        except Raised as raised:
            kinds = {raised.kind, "Exception", raised.kind.replace("PackageNotFound", "Import")}
            for handler in node.handlers:
                if handler.type is None or any(kind in ast.unparse(handler.type) for kind in kinds):
                    return self.run([*handler.body, *node.finalbody], scope, watched)
            raise Undecided from None
        return self.run([*node.orelse, *node.finalbody], scope, watched)

    def _loop(self, node: ast.For, scope: Scope, watched: bool) -> None:
        for item in items_of(self.value(node.iter, scope)):
            self._assign(node.target, item, scope)
            try:
                self.run(node.body, scope, watched)
            except _Jump as jump:
                if isinstance(jump.node, ast.Break):
                    return
                if isinstance(jump.node, ast.Return):
                    raise
        self.run(node.orelse, scope, watched)

    def _comprehension(self, element: ast.expr, loop: ast.comprehension, scope: Scope) -> list[Any]:
        inner, found = Scope(scope.release, scope.module, dict(scope.names)), []
        for item in items_of(self.value(loop.iter, scope)):
            self._assign(loop.target, item, inner)
            if all(self.test(test, inner) for test in loop.ifs):
                found.append(self.value(element, inner))
        return found

    def _display(self, node: ast.Tuple | ast.List | ast.Set, scope: Scope) -> Any:
        items: list[Any] = []
        for item in node.elts:
            items += (
                items_of(self.value(item.value, scope))
                if isinstance(item, ast.Starred)
                else [self._or_unknown(item, scope)]
            )
        if isinstance(node, ast.Set):
            return apply(lambda *members: set(members), *map(plain, items))
        return tuple(items) if isinstance(node, ast.Tuple) else items

    def _or_unknown(self, node: ast.expr, scope: Scope) -> Any:
        try:
            return self.value(node, scope)
        except Undecided:
            return UNKNOWN

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Undecided
        match node:
            case ast.Constant(value=constant) if constant is not ...:
                return constant
            case ast.Name(id=name):
                found = scope.names[name] if name in scope.names else self._global(scope, name)
                return self._follow(found, scope)
            case ast.Attribute():
                return self._attribute(self.value(node.value, scope), node.attr, scope)
            case ast.Call():
                return self._call(node, scope)
            case ast.UnaryOp(op=ast.Not()):
                return not self.test(node.operand, scope)
            case ast.UnaryOp(op=ast.USub()):
                return apply(operator.neg, plain(self.value(node.operand, scope)))
            case ast.BinOp(op=ast.Sub()):
                return apply(operator.sub, *(plain(self.value(side, scope)) for side in (node.left, node.right)))
            case ast.BoolOp():
                return self._either(node, scope)
            case ast.IfExp():
                return self.value(node.body if self.test(node.test, scope) else node.orelse, scope)
            case ast.Compare():
                return self._compare(node, scope)
            case ast.Tuple() | ast.List() | ast.Set():
                return self._display(node, scope)
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
                return self._comprehension(node.elt, loop, scope)
            case ast.Dict() if all(isinstance(key, ast.Constant) for key in node.keys):
                pairs = zip(node.keys, node.values, strict=True)
                return {self.value(key, scope): self._or_unknown(value, scope) for key, value in pairs if key}
            case ast.Subscript(slice=ast.Slice(lower=lower, upper=upper, step=None)):
                ends = [self.value(end, scope) if end else None for end in (lower, upper)]
                return apply(lambda items, a, b: items[a:b], plain(self.value(node.value, scope)), *ends)
            case ast.Subscript():
                return self._item(self.value(node.value, scope), self.value(node.slice, scope))
            case ast.FormattedValue():
                return apply(str, plain(self.value(node.value, scope)))
            case ast.JoinedStr():
                return apply(lambda *parts: "".join(parts), *(self.value(part, scope) for part in node.values))
        raise Undecided

    def _item(self, items: Any, key: Any) -> Any:
        return apply(operator.getitem, plain(items), plain(key))

    def _either(self, node: ast.BoolOp, scope: Scope) -> Any:
        """One operand may settle it although an earlier one is unknown."""
        settles, value, certain = isinstance(node.op, ast.Or), None, True
        for operand in node.values:
            try:
                if truth(self.world, value := self.value(operand, scope)) == settles:
                    return value if certain else settles
            except Undecided:
                certain = False
        if not certain:
            raise Undecided
        return value

    def _compare(self, node: ast.Compare, scope: Scope) -> bool:
        left = self._operand(node.left, scope)
        for kind, operand in zip(node.ops, node.comparators, strict=True):
            right, compare = self._operand(operand, scope), _OPERATORS[type(kind)]
            if not truth(self.world, apply(lambda a, b, f=compare: f(*values.comparable(a, b)), left, right)):
                return False
            left = right
        return True

    def _operand(self, node: ast.expr, scope: Scope) -> Any:
        value = plain(self.value(node, scope))
        if isinstance(value, tuple | list):
            parts = (part if isinstance(part, tuple) else plain(part) for part in value)
            return apply(lambda *items: type(value)(items), *parts)
        return value

    def _attribute(self, owner: Any, name: str, scope: Scope) -> Any:
        if isinstance(owner, Named):
            return self._follow(Named(f"{owner.dotted}.{name}"), scope)
        return values.attribute(owner, name)

    def _follow(self, value: Any, scope: Scope) -> Any:
        """The value behind a name in this release, or in a helper module of a peer."""
        if value is UNKNOWN:
            raise Undecided
        if not isinstance(value, Named) or ".require_version" in value.dotted:
            return value
        top = value.dotted.partition(".")[0]
        is_own = top in scope.release.modules
        if not is_own and (known := values.constant(self.world, value.dotted)) is not None:
            return known
        release = scope.release if is_own else self._peer(top) if _is_helper(value.dotted) else None
        if release is None:
            return value
        *_, (module, name) = release.definition(value.dotted)
        if module and name.isidentifier():
            return self._follow(self._global(Scope(release, module), name), Scope(release, module))
        return value if module else Named(name)

    def _global(self, scope: Scope, name: str) -> Any:
        key = f"{scope.module} {scope.release.version}", name
        if key in self._settled:
            return self._settled[key]
        if key in self._globals:
            self.world.looks += 1
            return self._globals[key]
        summary = scope.release.summary(scope.module)
        if summary is None or name not in summary.spans:
            special = {"__name__": scope.module, "TYPE_CHECKING": False}
            return special.get(name, Named(f"builtins.{name}") if hasattr(builtins, name) else UNKNOWN)
        if summary.names.get(name, "").startswith("= ") and len(summary.spans[name]) == 1:
            return Named(summary.names[name][2:])
        self._globals[key], looks = UNKNOWN, self.world.looks
        inner = Scope(scope.release, scope.module)
        nodes = [scope.release.statement(scope.module, span) for span in summary.spans[name]]
        try:
            self.run([node or ast.Return(None) for node in nodes], inner)
        except (Raised, _Jump):
            raise Undecided from None
        found = self._globals[key] = inner.names.get(name, UNKNOWN)
        if self.world.looks == looks:
            self._settled[key] = found
        return found

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
            raise Undecided
        if dotted(node.func) == CAN_IMPORT:
            return self._can_import(*(self.value(each, scope) for each in node.args))
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value, scope)
            if not isinstance(owner, Named):
                return values.method(owner, node.func.attr, [self.value(each, scope) for each in node.args])
            function = self._attribute(owner, node.func.attr, scope)
        else:
            function = self.value(node.func, scope)
        arguments = [self._or_unknown(argument, scope) for argument in node.args]
        keywords = {str(each.arg): self._or_unknown(each.value, scope) for each in node.keywords}
        match function, arguments:
            case _Function(), _:
                return self._invoke(function, arguments, keywords)
            case Named("builtins.hasattr"), [Named(dotted=owner), str(name)]:
                return isinstance(lookup.find(self.world, f"{owner}.{name}", follow=False), lookup.Place)
            case Named(dotted=name), _:
                result = values.call(self.world, name, [*arguments, *keywords.values()])
                if result is not NotImplemented:
                    return result
        raise Undecided

    def _invoke(self, function: _Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        node, spec = function.node, function.node.args
        if (node.end_lineno or 0) - node.lineno > MAX_LINES:
            raise Undecided
        names = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
        defaults = [
            *zip(reversed(names), reversed(spec.defaults), strict=False),
            *zip((argument.arg for argument in spec.kwonlyargs), spec.kw_defaults, strict=True),
        ]
        local = dict.fromkeys(bound([spec]), UNKNOWN)
        local |= {name: self._or_unknown(default, function.scope) for name, default in defaults if default}
        local |= dict(zip(names, arguments, strict=False)) | keywords
        try:
            self.run(node.body, Scope(function.scope.release, function.scope.module, local))
        except _Jump as jump:
            return jump.value
        return None


def _is_helper(name: str) -> bool:
    last = name.rpartition(".")[2]
    return not name.startswith("torch.") and (last.lstrip("_").startswith("is_") or "version" in last)
