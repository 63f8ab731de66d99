"""The dynamic symbols of a shared library, read without loading it."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from pathlib import Path

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit and little-endian, as on every platform that torch supports
_HEADER = struct.Struct("<40xQ12xH2x")  # where the section table is, and its length
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, linked section
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_DYNSYM, _GLOBAL, _UNDEFINED = 11, 1, 0
_MAX_TABLE = 1 << 28


@dataclass(frozen=True, slots=True)
class Symbols:
    table: bytes
    names: bytes

    def needed(self) -> list[bytes]:
        """What another library must define for this one to load."""
        return [
            self.names[start : self.names.find(b"\0", start)]
            for start, info, section in _SYMBOL.iter_unpack(self.table)
            if section == _UNDEFINED and info >> 4 == _GLOBAL
        ]

    def mentioned(self) -> list[bytes]:
        """Every name that it defines or needs."""
        return self.names.split(b"\0")


def read_symbols(path: Path) -> Symbols | None:
    """None for a file that is unreadable, damaged or not ELF."""
    try:
        with path.open("rb") as file:

            def read(offset: int, size: int) -> bytes:
                file.seek(offset)
                if size > _MAX_TABLE or len(content := file.read(size)) != size:
                    raise ValueError("a table runs past the end")
                return content

            if not (header := read(0, _HEADER.size)).startswith(_MAGIC):
                return None
            start, count = _HEADER.unpack(header)
            sections = list(_SECTION.iter_unpack(read(start, count * _SECTION.size)))
            for kind, offset, size, link in sections:
                if kind == _DYNSYM:
                    return Symbols(read(offset, size - size % _SYMBOL.size), read(*sections[link][1:3]))
    except (OSError, ValueError, IndexError, OverflowError):
        pass
    return None
