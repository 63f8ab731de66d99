"""What an sdist says of itself, read without running it."""

from __future__ import annotations

import tarfile
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from io import BytesIO

from mlpin.errors import MlpinError
from mlpin.solver.closure import Entry

LARGEST = 64 << 20
LARGEST_MEMBER = 1 << 20


@dataclass(frozen=True, slots=True)
class Sdist:
    requires: tuple[str, ...] = ()
    """As recorded on its author's machine. Old tools recorded none."""
    may_need_pkg_resources: bool = True


def read_sdist(entry: Entry, index_url: str) -> Sdist:
    """Of one that cannot be read, the worst is assumed."""
    from mlpin.index.releases import File, Index

    url = entry.get("sdist", {}).get("url", "")
    file = File(name=entry["name"], url=url, size=None, sha256="", date="", python="", yanked=False, supports=())
    requires: list[str] = []
    named = False
    try:
        with tarfile.open(fileobj=BytesIO(Index(index_url).download(file, LARGEST))) as archive:
            # setup.py, and the top of the package, from which it often takes its version.
            for member in (member for member in archive if member.isfile() and member.name.count("/") <= 2):
                content = (archive.extractfile(member) or BytesIO()).read(LARGEST_MEMBER)
                named |= member.name.endswith(".py") and b"pkg_resources" in content
                if member.name.partition("/")[2] == "PKG-INFO":
                    requires = list(map(str, BytesHeaderParser().parsebytes(content).get_all("Requires-Dist", [])))
    except (MlpinError, tarfile.TarError, EOFError, OSError):
        return Sdist()
    return Sdist(tuple(requires), named)
