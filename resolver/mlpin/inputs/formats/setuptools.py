"""setup.cfg, and what setup.py says in literals. setup.py is never run."""

from __future__ import annotations

import ast
import configparser
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.formats.requirements import COMMENT, read_requirements
from mlpin.inputs.requirement import all_of, parse_requirement, valid_marker, valid_specifier
from mlpin.matrix.rule import canonical

_NOT_LITERAL = "is computed, and setup.py is never run"


def read_setup_cfg(draft: Draft, path: Path, text: str) -> None:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        line = error.errors[0][0] if hasattr(error, "errors") and error.errors else getattr(error, "lineno", None)
        raise InputError("is neither a [section] nor `key = value`", Location(str(path), line)) from None
    numbers = _key_lines(text)

    def read_list(section: str, key: str) -> None:
        value, start = parser[section][key], numbers.get((section, key), 1)
        if value.startswith("file:"):
            for name in value.removeprefix("file:").split(","):
                draft.include(path.parent / name.strip(), read_requirements, Location(str(path), start))
            return
        lines, at = text.split("\n"), start - 1
        for item in value.split("\n" if "\n" in value or "'" in value or '"' in value else ";"):
            at = next((number for number in range(at, len(lines)) if item.strip() in lines[number]), at)
            _require(draft, [item], Location(str(path), at + 1))

    draft.name = draft.name or canonical(parser.get("metadata", "name", fallback=""))
    for key in parser["options"] if parser.has_section("options") else ():
        if canonical(key) == "install-requires":
            read_list("options", key)
        elif canonical(key) == "python-requires":
            draft.python = valid_specifier(COMMENT.sub("", parser["options"][key])) or draft.python
    for key in parser[extras] if parser.has_section(extras := "options.extras_require") else ():
        if draft.choose("extra", key, Location(str(path), numbers.get((extras, key)))):
            read_list(extras, key)


def _key_lines(text: str) -> dict[tuple[str, str], int]:
    section, numbers = "", dict[tuple[str, str], int]()
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith("["):
            section = line[1:].partition("]")[0]
        else:
            numbers.setdefault((section, line.replace(":", "=").partition("=")[0].rstrip().lower()), number)
    return numbers


def read_setup_py(draft: Draft, path: Path, text: str) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the user's escape sequences
            script = _Script(ast.parse(text))
    except SyntaxError as error:
        raise InputError(f"not valid Python: {error.msg}", Location(str(path), error.lineno)) from None
    except (RecursionError, MemoryError):
        raise InputError("nested too deeply", Location(str(path))) from None

    def read_list(label: str, node: ast.expr, marker: str = "") -> None:
        for part in script.parts(node):
            where = Location(str(path), part.lineno)
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                _require(draft, part.value.splitlines(), where, marker and valid_marker(marker, where))
            else:
                draft.skip(label, _NOT_LITERAL, where)

    draft.name = draft.name or canonical(script.text("name"))
    draft.python = valid_specifier(script.text("python_requires")) or draft.python
    for label in ("install_requires", "**"):
        if label in script.arguments:
            read_list("install_requires", script.arguments[label])
    if "extras_require" in script.arguments:
        table = script.value(script.arguments["extras_require"])
        if not isinstance(table, ast.Dict):
            draft.skip("extras_require", _NOT_LITERAL, Location(str(path), table.lineno))
            return
        for key, value in zip(table.keys, table.values, strict=True):
            if isinstance(key, ast.Constant):
                name, _, marker = str(key.value).partition(":")
                if not name or draft.choose("extra", name, Location(str(path), key.lineno)):
                    read_list(f"extra {name}", value, marker)


class _Script:
    """The arguments of `setup()`, and the variables that are given a value exactly once."""

    def __init__(self, tree: ast.Module) -> None:
        self.arguments: dict[str, ast.expr] = {}
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        self._changes: dict[str, list[ast.expr]] = defaultdict(list)
        for node in ast.walk(tree):
            match node:
                case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                    self.arguments |= {keyword.arg or "**": keyword.value for keyword in node.keywords}
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._assigned[name].append(value)
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    self._assigned[name].append(value)
                case ast.Call(func=ast.Attribute(value=ast.Name(id=name))):
                    self._changes[name].append(node)
                case ast.AugAssign(target=ast.Name(id=name)):
                    self._changes[name].append(ast.copy_location(ast.Constant(None), node))

    def value(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and len(self._assigned[node.id]) == 1:
            return self._assigned[node.id][0]
        return node

    def text(self, argument: str) -> str:
        node = self.value(self.arguments[argument]) if argument in self.arguments else None
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""

    def parts(self, root: ast.expr) -> list[ast.expr]:
        """What a list is put together from: constants, and expressions that only running would settle."""
        found, stack, opened = [], [root], set()
        while stack:
            match node := stack.pop():
                case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                    stack += reversed(items)
                case ast.BinOp(op=ast.Add()) if not isinstance(node.left, ast.Constant):
                    stack += [node.right, node.left]
                case ast.Starred():
                    stack.append(node.value)
                case ast.Name(id=name) if self.value(node) is not node:
                    stack += [] if name in opened else [*self._changes[name], self.value(node)]
                    opened.add(name)
                case _:
                    found.append(node)
        return found


def _require(draft: Draft, lines: Iterable[str], where: Location, marker: str = "") -> None:
    for line in lines:
        if text := COMMENT.sub("", line).strip():
            wanted = parse_requirement(text, where)
            draft.require(replace(wanted, marker=all_of(marker, wanted.marker)))
