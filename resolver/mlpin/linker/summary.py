"""Everything that the linker keeps of one file: what it binds, and what it uses when it is imported."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlpin.linker import shapes
from mlpin.linker.outline import outline, statement
from mlpin.linker.uses import Function, Guard, Use, Walker, bound, branches, dotted, for_type_checkers, imported

FORMAT = 2
"""Raise this when a summary of the same text would differ, so that cached ones are made again."""

Span = tuple[int, int]

_LAZY_TABLES = ("_import_structure", "_SUBMOD_ATTRS")
_REFLECTS = ("globals()", "locals()", "vars()", "sys.modules", "meta_path", "__path__", " exec(")
"""Finding none of these is many times quicker than running the next two patterns."""
_WRITES_GLOBALS = re.compile(
    r"(?:globals|locals|vars)\(\)(?:\[[^\n]*\] = |\.update|\.setdefault)|= globals\(\)\n|[(,] ?globals\(\)[,)]"
    r"|setattr\(\s*(?:sys\.modules\[|_?(?:this|current)_?mod)|sys\.modules\[__name__\](?:\.\w+)? = |\n *exec\("
)
_SERVES_MODULES = re.compile(
    r"sys\.meta_path|sys\.modules(?:\[(?!__name__\])[^\n]*\] = |\.setdefault|\.update)|__path__"
)
_MUTATORS = frozenset({"append", "extend", "update", "add", "insert", "pop", "remove", "setdefault"})


class Summary(NamedTuple):
    names: dict[str, str]
    """The shape of each name, and of each `Class.member`."""
    stars: list[str]
    exported: list[str] | None
    """`__all__`, where it is written out in full."""
    dynamic: bool
    """Whether it writes to its own globals."""
    serves_any: bool
    """Whether it has a `__getattr__` that may answer to any name, or could not be parsed."""
    served_modules: str
    """The words in its strings, if it makes modules importable that have no file."""
    gathers: str | None
    """The package, all of whose files' `__all__` it offers lazily."""
    lazy_guards: dict[str, Guard]
    """When a lazy name is the real thing, and not a placeholder."""
    uses: list[Use]
    spans: dict[str, list[Span]]
    """The top-level statements that bind each name, and the lines of each `Class.method`."""
    annotations: bool


UNPARSED = Summary({}, [], None, True, True, "", None, {}, [], {}, True)


def summarise(text: str, module: str, is_package: bool) -> Summary:
    try:
        if tree := outline(text):
            return _Reader(text, module, is_package).read(tree)
    except RecursionError:
        pass
    return UNPARSED


def exported_names(text: str) -> list[str]:
    """The names in a plain `__all__ = [...]`, found without parsing."""
    match = re.compile(r"\n__all__ = \[([^\]]*)").match(text, max(0, text.rfind("\n__all__ = [")))
    return re.findall(r"[\"'](\w+)[\"']", match[1]) if match else []


def _strings(node: ast.AST) -> list[str]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def _span(node: ast.stmt) -> Span:
    first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
    return first, node.end_lineno or first


class _Reader:
    def __init__(self, text: str, module: str, is_package: bool) -> None:
        self.text, self.lines, self.module = text, text.split("\n"), module
        self.package = module if is_package else module.rpartition(".")[0]
        self.walker = Walker(self.package, {}, annotations=True)
        self.names: dict[str, str] = {}
        self.hinted: dict[str, str] = {}
        self.lazy: dict[str, str] = {}
        self.lazy_guards: dict[str, Guard] = {}
        self.stars: list[str] = []
        self.spans: dict[str, list[Span]] = {}
        self.values: dict[str, list[ast.AST]] = {}
        self.top: Span = (0, 0)

    def read(self, tree: ast.Module) -> Summary:
        for node in tree.body:
            self.top = _span(node)
            self.walker.block([node], ())
            self._block([node], ())
        for names in re.findall(r"  global (\w+(?:, \w+)*)(?:\n|  #)", self.text):
            for name in names.replace(",", " ").split():
                self.names[name], self.spans[name] = "", []
        gathers = self._gathers()
        is_lazy = bool(self.lazy) or gathers is not None
        served = self._served() if "__getattr__" in self.names and not is_lazy else []
        by_demand = is_lazy or "__getattr__" in self.names
        hinted = {name: f"~ {target}" if by_demand else shapes.PERHAPS for name, target in self.hinted.items()}
        reflects = any(word in self.text for word in _REFLECTS)
        serves_modules = reflects and _SERVES_MODULES.search(self.text)
        return Summary(
            names={**dict.fromkeys(served or (), shapes.PERHAPS), **hinted, **self.lazy, **self.names},
            stars=[] if gathers else [star for star in self.stars if not (is_lazy and ".dumm" in star)],
            exported=self._exported(),
            dynamic=reflects and not is_lazy and bool(_WRITES_GLOBALS.search(self.text)),
            serves_any=served is None,
            served_modules=" ".join(sorted(self._words(tree) - set(self.lazy))) if serves_modules else "",
            gathers=gathers,
            lazy_guards=self.lazy_guards,
            uses=self.walker.uses,
            spans=self.spans,
            annotations=self.walker.annotations,
        )

    def _words(self, tree: ast.Module) -> set[str]:
        short = (text for text in _strings(tree) if len(text) < 80)
        return {"-", *(word for text in short for word in re.findall(r"\w+", text))}

    def _bind(self, name: str, shape: str, guard: Guard) -> None:
        self.names[name] = shape if not guard or self.names.get(name, shape) == shape else ""
        self._touch(name)

    def _touch(self, name: str) -> None:
        if self.top not in self.spans.setdefault(name, []):
            self.spans[name].append(self.top)

    def _block(self, nodes: Sequence[ast.stmt], guard: Guard) -> None:
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name, target in imported(node, self.package):
                    if name == "*":
                        self.stars.append(target.removesuffix(".*"))
                    else:
                        self._bind(name, f"= {target}", guard)
            elif isinstance(node, Function):
                overloaded = self.names.get(node.name, "").startswith("def")
                self._bind(node.name, "" if overloaded else shapes.function_shape(node), guard)
                self.values[node.name] = [node]
            elif isinstance(node, ast.ClassDef):
                self._class(node, guard)
            elif isinstance(node, ast.Delete):
                for name in filter(None, map(dotted, node.targets if not guard else ())):
                    self.names.pop(name, None)
            else:
                self._assignments(node, guard)
                if isinstance(node, ast.If) and for_type_checkers(node.test):
                    self._hints(node.body)
                for block, inner in branches(node, guard):
                    self._block(block, inner)

    def _hints(self, nodes: list[ast.stmt]) -> None:
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name, target in imported(node, self.package):
                    if name == "*":
                        self.stars.append(target.removesuffix(".*"))
                    else:
                        self.hinted[name] = target
            elif isinstance(node, Function | ast.ClassDef):
                self.names.setdefault(node.name, shapes.PERHAPS)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.names.setdefault(node.id, shapes.PERHAPS)

    def _assignments(self, node: ast.stmt, guard: Guard) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                pass
            case ast.AnnAssign(target=target, value=value) | ast.AugAssign(target=target, value=value):
                targets = [target]
            case ast.For(target=target):
                targets, value = [target], None
            case ast.With(items=items):
                targets, value = [item.optional_vars for item in items if item.optional_vars], None
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method)) as call) if method in _MUTATORS:
                self._change(owner, ast.Tuple(call.args), guard)
                return
            case _:
                return
        for target in _unpacked(targets):
            if isinstance(target, ast.Name):
                same = self._resolve(value) if value and target in targets and isinstance(node, ast.Assign) else None
                self._bind(target.id, f"= {same}" if same and same != f"{self.module}.{target.id}" else "", guard)
            elif (name := dotted(target)) and self.names.get(name.rpartition(".")[0], "").startswith("class"):
                self.names[name] = ""
            if value:
                self._change(target, value, guard)

    def _change(self, target: ast.expr, value: ast.expr, guard: Guard) -> None:
        owner = target.value if isinstance(target, ast.Subscript) else target
        if not isinstance(owner, ast.Name):
            return
        self._touch(owner.id)
        self.values.setdefault(owner.id, []).extend([value, target])
        if owner.id not in _LAZY_TABLES:
            return
        rows: list[tuple[ast.expr | None, ast.expr]] = []
        if isinstance(target, ast.Subscript):
            rows.append((target.slice, value))
        else:
            tables = (each for each in ast.walk(value) if isinstance(each, ast.Dict))
            rows += [row for table in tables for row in zip(table.keys, table.values, strict=True)]
        for key, names in rows:
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                for name in filter(str.isidentifier, _strings(names) if "dummy_" not in key.value else ()):
                    self.lazy[name] = f"~ {self.package}.{key.value}.{name}"
                    if guard:
                        self.lazy_guards[name] = guard

    def _resolve(self, node: ast.expr) -> str | None:
        first, dot, rest = (dotted(node) or "").partition(".")
        shape = self.names.get(first)
        if shape is None:
            return None
        return (shape[2:] if shape.startswith("=") else f"{self.module}.{first}") + dot + rest

    def _class(self, node: ast.ClassDef, guard: Guard) -> None:
        first, last = _span(node)
        text = "\n".join(self.lines[first - 1 : last])
        shape, members = shapes.class_shape(node, text, self._resolve), shapes.members(node, text)
        if node.name == "Trainer" and isinstance(whole := statement(self.lines, first, last), ast.ClassDef):
            members |= shapes.own_calls(whole)
        redefined = node.name in self.names
        self._bind(node.name, "" if redefined else shape, guard)
        self.names |= {f"{node.name}.{name}": member for name, member in members.items()}
        for method in node.body:
            if isinstance(method, Function):
                self.spans.setdefault(f"{node.name}.{method.name}", [_span(method)])

    def _gathers(self) -> str | None:
        match = re.search(r"define_import_structure\((?:_file\)|[^\n]*prefix=\"(\w+)\")", self.text)
        if not match or self.module != self.package:
            return None
        return f"{self.module}.{match[1]}" if match[1] else self.module

    def _exported(self) -> list[str] | None:
        values = self.values.get("__all__", [])[::2]
        plain = (ast.Constant, ast.List, ast.Tuple, ast.Load)
        if not values or not all(isinstance(node, plain) for value in values for node in ast.walk(value)):
            return None
        return [name for value in values for name in _strings(value)]

    def _served(self) -> list[str] | None:
        """The names for which the module's `__getattr__` may return something; None when it may be any."""
        function = self.values.get("__getattr__", [None])[0]
        if not isinstance(function, ast.FunctionDef):
            return None
        last = function.body[-1]
        while isinstance(last, ast.If) and last.orelse:
            last = last.orelse[-1]
        if not isinstance(last, ast.Raise) or any(isinstance(node, ast.Try | ast.For) for node in function.body):
            return None
        deciding = [node.value for node in function.body if isinstance(node, ast.Assign)]
        for node in ast.walk(function):
            if isinstance(node, ast.If) and any(isinstance(n, ast.Return) for s in node.body for n in ast.walk(s)):
                deciding.append(node.test)
        served, outer = [], self.names.keys() - bound([function])
        for part in (inner for outer in deciding for inner in ast.walk(outer)):
            if isinstance(part, ast.Call):
                if part.args and not (dotted(part.func) or "").endswith(".get"):
                    return None
            elif isinstance(part, ast.Name) and part.id in outer and not part.id.endswith("_available"):
                values = self.values.get(part.id, [])
                if not values or not isinstance(values[0], ast.Dict | ast.Set | ast.List | ast.Tuple):
                    return None
                served += [name for value in values for name in _strings(value)]
            elif isinstance(part, ast.Constant):
                served += _strings(part)
        return [name for name in served if name.isidentifier()]


def _unpacked(targets: Sequence[ast.expr]) -> Iterator[ast.expr]:
    for target in targets:
        if isinstance(target, ast.Tuple | ast.List):
            yield from _unpacked(target.elts)
        else:
            yield target.value if isinstance(target, ast.Starred) else target
