"""The one way in which users' files are read."""

from __future__ import annotations

import codecs
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.report.redact import redact

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 32
"""How deep includes, TOML and YAML may nest."""

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def read_text(path: Path) -> str:
    """The file's text, without a byte-order mark and with every line ending in `\\n`.

    Bytes that are not UTF-8 become U+FFFD: harmless in a comment, and refused by the parser anywhere else.
    """
    data = read_bytes(path)
    text = data.decode(encoding_of(data), "replace")
    if "\0" in text:
        raise InputError("is not text in UTF-8, or in UTF-16 with a byte-order mark", Location(str(path)))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # not by its size, which a pipe does not have
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", Location(str(path))) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"is larger than the limit of {MAX_BYTES >> 20} MB", Location(str(path)))
    return data


def encoding_of(data: bytes) -> str:
    """A codec that leaves the byte-order mark in the text, so that encoding it again gives the same bytes."""
    return next((name for bom, name in _BOMS.items() if data.startswith(bom)), "utf-8")


def too_deep(where: Location) -> InputError:
    return InputError(f"nested more than {MAX_DEPTH} levels deep, which is the limit", where)


def brief(text: str) -> str:
    """A user's text, fit for a message. It is redacted first: cut short, a credential may not look like one."""
    text = redact(text[:10_000])
    return text if len(text) <= 200 else text[:200] + "..."
