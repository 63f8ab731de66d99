"""What a wheel's tags say of where it installs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.tags import Tag

_PLATFORM_TAGS = {
    "any": r"any",
    "linux": r"(many)?linux.*_x86_64",
    "linux-aarch64": r"(many)?linux.*_aarch64",
    "windows": r"win_amd64",
    "macos": r"macosx_.*_(arm64|universal2)",
    "macos-x86_64": r"macosx_.*_(x86_64|universal2?|intel)",
}
_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}  # PEP 600


@dataclass(frozen=True, order=True, slots=True)
class Support:
    """One place where a wheel installs."""

    platform: str
    """One of `PLATFORMS`, or `any`."""
    glibc: str
    minor: int
    """Of Python 3."""
    and_later: bool


def supported(tag: Tag) -> Iterator[Support]:
    python = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
    if not python or not re.fullmatch(r"none|abi3|cp3\d+m?", tag.abi):
        return
    numbered = re.match(r"manylinux_(\d+)_(\d+)", tag.platform)
    glibc = ".".join(numbered.groups()) if numbered else _LEGACY_GLIBC.get(tag.platform.partition("_")[0], "")
    for platform, pattern in _PLATFORM_TAGS.items():
        if re.fullmatch(pattern, tag.platform):
            yield Support(platform, glibc, int(python[2] or 0), python[1] == "py" or tag.abi == "abi3")
