"""Changes one requirement's specifiers, or adds one, and leaves every other character of the file as it is."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import NAME
from mlpin.inputs.toml import Document, Key, Span
from mlpin.matrix.rule import canonical

_LINE_END = re.compile(r"\r\n|\r|\n")
_CLAUSE = r"(?:[<>]=?|[!~=]==?)[ \t]*[\w.*+!-]+"
_REQUIREMENT = re.compile(
    rf"[\s\ufeff]*(?P<name>{NAME})(?:[ \t]*\[[^\]]*\])?"
    rf"(?:[ \t(]*(?P<specifier>{_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*))?(?![ \t,]*\\)(?![\w.*+!\[-])(?![ \t,(]*[<>=!~])"
)
_PEP_621 = ("project", "dependencies")
_POETRY = ("tool", "poetry", "dependencies")


class Editor(NamedTuple):
    """Each function gives the new text, or None for a spelling that it cannot edit safely."""

    change: Callable[[str, Wanted, str], str | None]
    add: Callable[[str, str, str], str | None]


def _change_line(text: str, wanted: Wanted, specifier: str) -> str | None:
    starts = [0, *(end.end() for end in _LINE_END.finditer(text))]
    return _respecify(text, starts[_line_of(wanted) - 1], wanted.name, specifier)


def _add_line(text: str, name: str, specifier: str) -> str:
    newline = _newline(text)
    if name + specifier in text.splitlines():  # added already, for another file that includes this one
        return text
    if text.rstrip(" \t").removesuffix(newline).endswith("\\"):  # a dangling continuation would swallow the new line
        text = text.removesuffix(newline) + newline * 2
    ended = not text or text.endswith(("\n", "\r"))
    return text + name + specifier + newline if ended else text + newline + name + specifier


def _change_toml(text: str, wanted: Wanted, specifier: str) -> str | None:
    document = Document(text, "")
    edits = (
        (_change_poetry if key[:2] == _POETRY[:2] else _change_item)(text, document, key, wanted, specifier)
        for key, span in document.spans.items()
        if span.line == _line_of(wanted)
    )
    return next(filter(None, edits), None)


def _change_item(text: str, document: Document, key: Key, wanted: Wanted, specifier: str) -> str | None:
    value = document.get(*key)
    if isinstance(key[-1], int) and isinstance(value, str) and wanted.marker in value:
        return _respecify(text, document.spans[key].start + 1, wanted.name, specifier)
    return None


def _change_poetry(text: str, document: Document, key: Key, wanted: Wanted, specifier: str) -> str | None:
    package = key[-2] if isinstance(key[-1], int) else key[-1]
    version = key if isinstance(document.get(*key), str) else (*key, "version")
    if canonical(str(package)) != wanted.name or version not in document.spans:
        return None
    if document.text(*version)[:1].isdigit():  # keep the style `peft = "0.14.0"`
        specifier = Wanted(name=wanted.name, specifier=specifier).pin or specifier
    span = document.spans[version]
    return text[: span.start + 1] + specifier + text[span.end - 1 :]


def _add_toml(text: str, name: str, specifier: str) -> str | None:
    document = Document(text, "")
    if _PEP_621 in document.spans:
        return _append(text, document, _PEP_621, name + specifier)
    plain = [(*_POETRY, key) for key, value in document.table(*_POETRY).items() if isinstance(value, str)]
    if plain and text[document.spans[_POETRY].start] == "]":  # under a header of its own
        return _insert_below(text, document.spans[plain[-1]], f'{name} = "{specifier}"')
    return None


def _append(text: str, document: Document, array: Key, item: str) -> str:
    if not (items := document.items(*array)):
        end = document.spans[array].end
        return f'{text[:end]}"{item}"{text[end:]}'
    last = document.spans[items[-1]]
    quoted = text[last.start] + item + text[last.start]
    rest = re.compile(r"[ \t]*(,?)[ \t]*(?:#.*)?\r?\n").match(text, last.end)
    if not rest or text[text.rfind("\n", 0, last.start) + 1 : last.start].strip():
        return f"{text[: last.end]}, {quoted}{text[last.end :]}"
    text = _insert_below(text, last, quoted + rest[1])
    return text if rest[1] else f"{text[: last.end]},{text[last.end :]}"


def _insert_below(text: str, span: Span, line: str) -> str:
    """A new line below the one that holds `span`, indented alike."""
    above = text[text.rfind("\n", 0, span.start) + 1 : span.start]
    end = found.start() if (found := _LINE_END.search(text, span.end)) else len(text)
    return text[:end] + _newline(text) + above[: len(above) - len(above.lstrip())] + line + text[end:]


def _respecify(text: str, at: int, name: str, specifier: str) -> str | None:
    found = _REQUIREMENT.match(text, at)
    if not found or canonical(found["name"]) != name:
        return None
    start, end = found.span("specifier") if found["specifier"] else (found.end(), found.end())
    if re.match(r"[<>=!~]+ ", found["specifier"] or ""):  # keep the style `peft == 0.14.0`
        specifier = re.sub(r"([<>=!~]=?)(?=\w)", r"\1 ", specifier).replace(",", ", ")
    return text[:start] + specifier + text[end:]


def _line_of(wanted: Wanted) -> int:
    return (wanted.where and wanted.where.line) or 1


def _newline(text: str) -> str:
    return found[0] if (found := _LINE_END.search(text)) else "\n"


EDITORS = {"requirements": Editor(_change_line, _add_line), "pyproject": Editor(_change_toml, _add_toml)}
