"""Text for a terminal: wrapped to its width, coloured only where that is wanted, and with no control codes let in."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable

from mlpin.report.redact import redact

_CODES = {"error": "1;31", "warning": "1;33", "note": "1;34", "good": "1;32", "strong": "1", "dim": "2"}
WIDEST = 100


def clean(text: str) -> str:
    """Without credentials, and without anything from a user's file that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", redact(text))


def paint(text: str, role: str) -> str:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if wanted else text


def wrap(text: str, indent: int = 0, most: int = WIDEST) -> list[str]:
    """The lines of a paragraph, without their indent. Addresses and versions are never split."""
    width = min(os.get_terminal_size().columns or most, most) if sys.stdout.isatty() else most
    lines = [""]
    for word in clean(text).split():
        if lines[-1] and indent + len(lines[-1]) + len(word) >= width:
            lines.append(word)
        else:
            lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def paragraph(text: str, indent: int = 0, role: str = "") -> str:
    return "\n".join(" " * indent + (paint(line, role) if role else line) for line in wrap(text, indent))


def command(words: Iterable[str], *, windows: bool = False) -> str:
    """A command that can be pasted into a POSIX shell or, for Windows, into cmd and PowerShell."""
    if windows:
        return " ".join(word if re.fullmatch(r"[\w=:/\\.+-]+", word) else f'"{word}"' for word in words)
    from shlex import quote

    # pip expands ${VARIABLE} only in files, so in an address the shell must.
    address = r"[\w.-]+ @ (?:[\w:/@.+?&#=%-]|\$\{\w+\})+"
    return " ".join(f'"{word}"' if "$" in word and re.fullmatch(address, word) else quote(word) for word in words)
