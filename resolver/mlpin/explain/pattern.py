"""Whether the error that a rule or signature quotes is the one in a log."""

from __future__ import annotations

import re
from functools import lru_cache

_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Warning): (?=\S+ )")
_SPECIAL = re.compile(r"( ?\.\.\. ?|\{\w+\}|(?<![\w.])\d+(?![\w.]))")
_GENERIC = re.compile(
    r"NoneType|index out of range|values to unpack|zip\(\) argument|name [a-z]+ is not defined|division by zero"
    r"|^(?:dict|list|tuple|str|int|bool|generator) object|^\w+: \S*$|^\S*$|^\S* ?got an unexpected keyword argument$"
)


@lru_cache(4096)
def plain(text: str) -> str:
    """Without what gets lost in pasting or differs between Pythons: quotes, dunders and line breaks."""
    for mark in ("__", "'", '"', "`", "*"):
        text = text.replace(mark, "")
    return " ".join(text.split())


def search(quoted: str, text: str) -> dict[str, str] | None:
    """The values of the quote's `{fields}`, if it occurs in `text`.

    `...` stands for any text, a field for one word, and a number on its own for any number. The class of the
    exception is not compared, because lazy importers and worker processes pass a message on under another.
    """
    text = plain(text)
    pieces = _SPECIAL.split(plain(_EXCEPTION.sub("", quoted)).rstrip(". "))
    if not any(pieces) or not all(piece in text for piece in pieces[::2]):
        return None
    while len(pieces) > 1 and not pieces[0] and "..." in pieces[1]:
        del pieces[:2]
    pattern = "".join(_wildcard(piece) if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))
    end = r"(?!\.?\w)" if quoted.endswith("'") else r"(?!\w)" * pieces[-1][-1:].isalnum()
    found = re.search(r"(?<!\S)" * (not pieces[0]) + pattern + end, text)
    return found.groupdict() if found else None


def without_class(quoted: str) -> str:
    """`Trainer.log() takes` as Python before 3.10 writes it, which also fits a subclass."""
    return re.sub(r"\b\w+\.(?=\w+\(\))", "", quoted)


def is_generic(quoted: str) -> bool:
    """Whether any program could fail in these words, so that they alone prove nothing."""
    return bool(_GENERIC.search(plain(_EXCEPTION.sub("", quoted))))


def _wildcard(piece: str) -> str:
    if piece.startswith("{"):
        return rf"(?P<{piece[1:-1]}>[\w.+<>=!~,/-]{{0,200}}\w)"
    return r"\d+" if piece.isdigit() else ".{0,1500}?"
