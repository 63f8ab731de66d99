"""Sees more of a script than the linker needs of a library: the arguments of calls, and the script's own subclasses."""

from __future__ import annotations

import ast
import sys

from mlpin.linker.uses import Function, Guard, Kind, Walker

_HEIR = "+"
"""After a class's name: a subclass that is constructed as that class is, but may have any other member."""
_LONGEST_LITERAL = 60


class ScriptWalker(Walker):
    """Adds a `call` use for each call, and one for each argument, whose `detail` is `keyword=value` or `1=value`.

    The value is a literal with strings in double quotes, `a.B()` for an instance, or `...` for anything else.
    `#=3` gives the count of the arguments, where that is known.
    """

    def add(self, kind: Kind, target: str, detail: str, guard: Guard, line: int) -> None:
        if _HEIR in target and not (kind == "keyword" and target.endswith(_HEIR)):
            kind = "call"
        super().add(kind, target.replace(_HEIR, ""), detail, guard, line)

    def _statement(self, node: ast.stmt, guard: Guard) -> None:
        super()._statement(node, guard)
        if isinstance(node, ast.ClassDef) and len(node.bases) == 1 and not node.decorator_list and not node.keywords:
            own = {method.name for method in node.body if isinstance(method, Function)}
            if own.isdisjoint(("__init__", "__new__")) and (base := self.resolve(node.bases[0])):
                self._bind(node.name, base.removesuffix(_HEIR) + _HEIR, guard)

    def _assign(self, node: ast.Assign | ast.AnnAssign, guard: Guard) -> None:
        super()._assign(node, guard)
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=ast.Attribute() as maker)):
                if (made := self.resolve(maker)) and maker.attr == "from_pretrained":
                    self._bind(name, f"{made}(){_HEIR}()", guard)

    def _call(self, node: ast.Call, target: str, guard: Guard) -> None:
        if target.startswith("self.") or target.partition(".")[0] in sys.stdlib_module_names:
            return
        super()._call(node, target, guard)
        self.add("call", target, "", guard, node.lineno)
        if all(each.arg for each in node.keywords) and not any(isinstance(each, ast.Starred) for each in node.args):
            self.add("call", target, f"#={len(node.args) + len(node.keywords)}", guard, node.lineno)
        for key, value in (*enumerate(node.args[:3]), *((each.arg, each.value) for each in node.keywords if each.arg)):
            self.add("call", target, f"{key}={self._spelt(value)}", guard, value.lineno)

    def _spelt(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return f'"{node.value}"' if len(node.value) <= _LONGEST_LITERAL else "..."
        if isinstance(node, ast.Constant) and isinstance(node.value, int | None):
            return str(node.value) if abs(node.value or 0) < 2**63 else "..."
        name = (self.resolve(node.func) or "") + "()" if isinstance(node, ast.Call) else self.resolve(node) or ""
        return name if name.endswith("()") and "." in name and _HEIR not in name else "..."
