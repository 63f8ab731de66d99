"""Parses a file without its function bodies, which are nine tenths of the text and do not run at import."""

from __future__ import annotations

import ast
import gc
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_TEXT = (
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"
    r"|#[^\n]*"
)
_NEXT_FUNCTION = re.compile(rf"{_TEXT}|\n(?P<indent> *)(?:async )?def (?!__getattr__\()\w+\(", re.DOTALL)
_PARENTHESIS = re.compile(rf"{_TEXT}|[()]", re.DOTALL)
_END_OF_HEADER = re.compile(r"[^\n#:]*:[ \t]*(?:#[^\n]*)?(?=\n)")
_BRACKETS = r"\[(?:[^][]|\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\])*\]"
_TYPE_PARAMETERS = re.compile(
    rf"(?m)(?P<named>\b(?:def|class) \w+){_BRACKETS}|^(?P<indent> *)type (?P<alias>\w+)(?:{_BRACKETS})?(?= =)"
)


@contextmanager
def without_collector() -> Iterator[None]:
    """Syntax trees hold no cycles, and scanning them for some takes a third of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def parse(text: str) -> ast.Module | None:
    """None for what this Python cannot parse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def outline(text: str) -> ast.Module | None:
    """The tree of `text`, with its line numbers, in which most function bodies are `...`."""
    short = _without_bodies(text + "\n")
    return parse(short) or parse(text) or parse(_TYPE_PARAMETERS.sub(_without_parameters, short))


def _without_parameters(match: re.Match[str]) -> str:
    """Python 3.12's `class A[T]` and `type A = ...`, for an older Python to parse."""
    return (match["named"] or match["indent"] + match["alias"]) + "\\\n" * match[0].count("\n")


def statement(lines: Sequence[str], first: int, last: int) -> ast.stmt | None:
    """The whole statement on these lines, at any depth of indentation."""
    indented = lines[first - 1].startswith((" ", "\t"))
    before = "\n" * (first - 2) + "if 1:\n" if indented else "\n" * (first - 1)
    tree = parse(before + "\n".join(lines[first - 1 : last]))
    if tree is None or len(tree.body) != 1:
        return None
    (found,) = tree.body
    return found.body[0] if indented and isinstance(found, ast.If) else found


def _without_bodies(text: str) -> str:
    kept, copied, position = [], 0, 0
    while match := _NEXT_FUNCTION.search(text, position):
        position = match.end()
        if match["indent"] is None or not (header := _END_OF_HEADER.match(text, _closing(text, position))):
            continue
        position = _end_of_body(text, header.end(), len(match["indent"]))
        if breaks := text.count("\n", header.end(), position):
            kept += [text[copied : header.end()], "\n" * breaks, match["indent"], " ..."]
            copied = position
    return "".join([*kept, text[copied:]])


def _closing(text: str, position: int) -> int:
    depth = 1
    for token in _PARENTHESIS.finditer(text, position):
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth:
            return token.end()
    return len(text)


def _end_of_body(text: str, position: int, indent: int) -> int:
    """Runs over code, strings and comments, and over each line break that no shallower code follows."""
    body = re.compile(rf"(?:[^\"'#\n]+|{_TEXT}|\n(?! {{0,{indent}}}[^\s#]))*", re.DOTALL).match(text, position)
    return body.end() if body else position
