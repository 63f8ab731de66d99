"""TOML with positions: where each value stands, for messages and for edits that touch nothing else."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, NamedTuple

from mlpin.errors import InputError, Location
from mlpin.files import parse_toml
from mlpin.inputs.text import MAX_DEPTH, too_deep

Key = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''\#[^\n]*
      | """(?:[^"\\]+|\\.|"(?!""))*"{0,5} | "(?:[^"\\\n]+|\\.)*"?
      | \'\'\'(?:[^']+|'(?!''))*'{0,5} | '[^'\n]*'?
      | [\[\]{}=,\n] | [^\s\[\]{}=,\#"'.]+''',
    re.VERBOSE | re.DOTALL,
)
_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "a string, in quotes"}


class Span(NamedTuple):
    """A string with its quotes, or the bracket that opens an array, a table or a table's header."""

    line: int
    start: int
    end: int


class Document:
    """Typed access by key path. A missing value is empty; one of the wrong type is an error with its line."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.spans = _locate(text, path)  # first, since it refuses the nesting that the parser is slow on
        self.data = parse_toml(text, path)

    def where(self, *key: str | int) -> Location:
        while key and key not in self.spans:
            key = key[:-1]
        return Location(self.path, self.spans[key].line if key else None)

    def get(self, *key: str | int) -> Any:
        value: Any = self.data
        for depth, part in enumerate(key):
            if isinstance(part, str) and not isinstance(value, dict):
                raise self._must_be(dict, key[:depth])
            value = value[part] if isinstance(part, int) else value.get(part)
            if value is None:
                break
        return value

    def table(self, *key: str | int) -> dict[str, Any]:
        return dict(self._typed(dict, key))

    def text(self, *key: str | int) -> str:
        return str(self._typed(str, key))

    def items(self, *key: str | int) -> list[Key]:
        """The key of each item of a list."""
        return [(*key, index) for index in range(len(self._typed(list, key)))]

    def one_or_more(self, *key: str | int) -> list[Key]:
        """The same, where a lone value counts as a list of one."""
        return self.items(*key) if isinstance(self.get(*key), list | None) else [key]

    def texts(self, *key: str | int) -> list[str]:
        return [self.text(*item) for item in self.one_or_more(*key)]

    def _typed(self, kind: type, key: Key) -> Any:
        value = self.get(*key)
        if value is not None and not isinstance(value, kind):
            raise self._must_be(kind, key)
        return kind() if value is None else value

    def _must_be(self, kind: type, key: Key) -> InputError:
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
        return InputError(f"{name[1:]} must be {_KINDS[kind]}", self.where(*key))


def _locate(text: str, path: str) -> dict[Key, Span]:
    """Follows the structure only. What is not TOML is left for the parser to refuse."""
    spans: dict[Key, Span] = {}
    lengths: Counter[Key] = Counter()  # of the arrays, so far
    table: Key = ()
    opened: list[tuple[str, Key]] = []
    words: list[str] = []  # the dotted key being read
    value: Key | None = None  # the key of the value that comes next
    line, header = 1, 0
    for match in _TOKEN.finditer(text):
        token, span = match[0], Span(line, *match.span())
        line += token.count("\n")
        if token == "\n" and not opened:
            words, value, header = [], None, 0
        elif token[0] in "#\n":
            continue
        elif token in "]}" and opened:
            opened.pop()
            words, value = [], None
        elif token == "," and opened:
            bracket, parent = opened[-1]
            lengths[parent] += 1
            words, value = [], (*parent, lengths[parent]) if bracket == "[" else None
        elif value is not None:
            spans[value] = span
            if token in "[{":
                opened.append((token, value))
            words, value = [], (*value, 0) if token == "[" else None
        elif token == "=":
            value = opened[-1][1] if opened else table
            for word in words:
                value = (*value, word)
                spans.setdefault(value, span)
        elif token == "[":
            header += 1
        elif token == "]" and header:
            table = ()
            for depth, word in enumerate(words, 1):
                table = (*table, word)
                spans.setdefault(table, span)
                lengths[table] += header == 2 and depth == len(words)
                if lengths[table]:
                    table = (*table, lengths[table] - 1)
            spans[table], header = span, 0
        else:
            words.append(token.strip("\"'"))
        if max(len(words), len(opened), len(value or ())) > MAX_DEPTH:
            raise too_deep(Location(path, line))
    return spans
