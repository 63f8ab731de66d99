"""Finds the errors in a log as people really have it: coloured, boxed, prefixed, or pasted through Markdown."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from mlpin.errors import InputError, Location
from mlpin.inputs.text import encoding_of

MAX_BYTES = 1 << 30
_WHOLE = 400_000
"""Of a longer log only both ends are parsed, and what surrounds each distinct error or warning."""
_AROUND = {"Traceback": (100, 20_000), "Error": (12_000, 2000), "Exception": (12_000, 2000), "Warning": (300, 2000)}
_DISTINCT = 40
_LINE = 2000
_CONTINUED = 12

_ANSI = re.compile(r"(?:\x1b|\u241b|\ufffd|\\x1b|\\u001b|\^\[)\[[0-9;?]{0,40}[A-Za-z]")
_LINK = re.compile(r"\[([^\[\]\n]{1,400})\]\((?:https?|file|vscode[\w+-]*):[^\s)]{0,1000}\)")
_TAG = re.compile(r"</?(?:a|b|br|code|details|div|p|pre|span|summary)\b[^<>\n]{0,400}>")
_PREFIX = re.compile(
    r"(?:>+ ?|E {2,}|\[(?:rank|default)\d+\]: ?|\(\w[^()\n]{0,60} pid=[^()\n]{1,60}\) ?|[\w.-]{1,80} +\| "
    r"|\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]? ?|(?:ERROR|WARNING) \d\d-\d\d [\d:]+ \[?[\w./]+:\d+\] ?|\d{1,4}: )*"
)
_RAISED = re.compile(r"(?<![\w.])((?:\w{1,40}\.){0,6}\w{0,60}(?:Error|Exception|Warning))(?:\(\w+\))?(?:: +|:?$)(.*)")
_FRAME = re.compile(
    r"""File ["']?(?P<a>[^"'\n]+?)["']?(?:, line |:)\d+,?(?: in (?P<f>[\w.<>]+))?"""
    r"|^(?P<b>[^\s(]+\.py|<ipython-input[^>]*>)(?::\d+:?)? in (?P<g>[\w.<>]+)"
    r"|^(?P<c>Cell In ?\[\d*\]|Input In \[\d*\])"
)
_LIBRARY = re.compile(r"(?:site|dist)-packages/(?:[^/]+\.egg/)?(.+)")
_POINTED = re.compile(r"(?:-*>|❱) *\d+ +(.*)")
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_NO_DIGITS = str.maketrans("", "", "0123456789")


@dataclass(frozen=True, slots=True)
class Frame:
    path: str
    """With forward slashes."""
    function: str = ""
    source: str = ""

    @property
    def library(self) -> str:
        """The top module, if the file is an installed one."""
        found = _LIBRARY.search(self.path)
        return re.split(r"[/.]", found[1])[0] if found else ""


@dataclass(frozen=True, slots=True)
class Failure:
    """One exception or warning."""

    kind: str
    """Its class, or empty for text that names none."""
    message: str
    """With the lines that follow it, since many messages run on."""
    frames: tuple[Frame, ...] = ()
    """Innermost last."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}" if self.kind else self.message


@dataclass(frozen=True, slots=True)
class Log:
    text: str
    """Cleaned, and of a long log only the parts that matter."""
    failures: tuple[Failure, ...]
    """Likeliest to matter first: the last traceback from its root, earlier ones, bare errors, and then warnings."""

    @property
    def from_notebook(self) -> bool:
        return any(sign in self.text for sign in ("ipython-input", "ipykernel", "Cell In", "Input In ["))


def read_log(file: BinaryIO, name: str) -> Log:
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"is larger than the limit of {MAX_BYTES >> 20} MB", Location(name))
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff")):
        raise InputError("is an archive or a picture; give the log as text", Location(name))
    log = parse_log(data.decode(encoding_of(data), "replace"))
    if not log.text.strip():
        raise InputError("is empty; a traceback goes to standard error, so pipe it with 2>&1", Location(name))
    return log


def parse_log(text: str) -> Log:
    lines = list(_unboxed(_clean(_excerpt(text))))
    chains = _chains(lines)
    distinct: dict[object, Failure] = {}
    for failure in (failure for chain in reversed(chains) for failure in chain):
        distinct.setdefault((str(failure).partition("\n")[0].translate(_NO_DIGITS), failure.frames), failure)
    failures = sorted(distinct.values(), key=lambda failure: (failure.kind.endswith("Warning"), not failure.frames))
    cleaned = "\n".join(lines)
    if all(failure.kind.endswith("Warning") for failure in failures):
        frames = (_frame(match) for line in lines if (match := _FRAME.search(line)))
        failures.append(Failure("", cleaned[-_WHOLE // 8 :], tuple(frames)))
    return Log(cleaned, tuple(failures[:_DISTINCT]))


def _excerpt(text: str) -> str:
    if len(text) <= _WHOLE:
        return text
    windows = [(0, _WHOLE // 4), (len(text) - _WHOLE // 4, len(text))]
    for anchor, (before, after) in _AROUND.items():
        found = re.finditer(anchor + r"[^\n0-9]{0,80}", text)  # lines that differ only from a number on are alike
        places = list({match[0]: match.start() for match in found}.values())
        windows += [(max(0, at - before), at + after) for at in places[:_DISTINCT] + places[-_DISTINCT:]]
    parts, end = [], 0
    for start, stop in sorted(windows):
        if stop > end:
            parts.append("\n\n" * (start > end) + text[max(start, end) : stop])
            end = stop
    return "".join(parts)


def _clean(text: str) -> Iterator[str]:
    text = _TAG.sub("", _LINK.sub(r"\1", _ANSI.sub("", text)))
    text = re.sub(r"&(?:lt|gt|amp|quot|nbsp|#39|#x27);", lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"\*\*(init|new|call|getattr|getitem|main)\*\*", r"__\1__", text).replace("\\_", "_")
    for odd, plain in zip("\u2018\u2019\u201c\u201d\xa0\ufeff\0", [*"''\"\" ", "", ""], strict=True):
        text = text.replace(odd, plain)
    for line in text.replace("\r\n", "\n").splitlines():
        if "Traceback" in line or line.count("\\n") > 2:  # quoted in JSON or in a repr
            parts = line.replace('\\"', '"').replace("\\'", "'").replace("\\\\", "/").split("\\n")
            parts = parts if len(parts) > 2 else [line]
        else:
            parts = [line]
        for part in parts:
            prefix = _PREFIX.match(part := part[:_LINE])
            yield part[prefix.end() if prefix else 0 :].replace("\\", "/").strip()


def _unboxed(lines: Iterator[str]) -> Iterator[str]:
    """rich draws a box around the frames, and wraps a long path inside it."""
    path = ""
    for line in lines:
        if line.startswith("│"):
            line = " ".join(line.replace("│", " ").split())
            if path or re.match(r"(?:[A-Za-z]:)?/\S", line):
                path += f" {line}" if line.startswith("in ") or path.endswith(" in") else line
                if line and len(path) < _LINE and not re.search(r":\d+ in \S", path):
                    continue
                line, path = path, ""
        yield line


def _chains(lines: list[str]) -> list[list[Failure]]:
    chains: list[list[Failure]] = []
    frames: list[Frame] = []
    chained = False
    for at, line in enumerate(lines):
        if line.startswith(_CHAINED):
            chained = bool(chains)
        elif "Traceback (most recent call last)" in line:
            frames = []
        elif match := _FRAME.search(line):
            plain = line.startswith('File "') and at + 1 < len(lines) and not _starts_something(lines[at + 1])
            frames.append(_frame(match, lines[at + 1] if plain else ""))
        elif frames and (match := _POINTED.match(line)):
            frames[-1] = Frame(frames[-1].path, frames[-1].function, match[1])
        elif match := _raised(line):
            message = "\n".join([match[2], *_continuation(lines[at + 1 : at + _CONTINUED])]).strip()
            if match[1].endswith("Warning"):
                chains.insert(0, [Failure(match[1], message)])
                continue
            source = frames[-1].source if frames and not message else ""  # all that a bare `assert` leaves
            if not chained:
                chains.append([])
            chains[-1].append(Failure(match[1], message or source, tuple(frames)))
            frames, chained = [], False
    return chains


def _frame(match: re.Match[str], source: str = "") -> Frame:
    return Frame(match["a"] or match["b"] or match["c"], match["f"] or match["g"] or "", source)


def _raised(line: str) -> re.Match[str] | None:
    if not ("Error" in line or "Exception" in line or "Warning" in line):
        return None
    match = _RAISED.search(line)
    if not match or match[1] in ("Error", "Warning") or re.match(r"\d+ |except |raise |class ", line):
        return None
    return match if match[2] or match.start() == 0 else None


def _starts_something(line: str) -> bool:
    return bool(_FRAME.search(line) or _raised(line) or line.startswith((*_CHAINED, "Traceback", "```")))


def _continuation(lines: list[str]) -> Iterator[str]:
    for at, line in enumerate(lines):
        if _starts_something(line) or (at and not line):
            return
        yield line
