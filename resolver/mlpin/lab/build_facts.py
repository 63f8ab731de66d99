"""Reads from wheels what their metadata leaves out: the CUDA, GPU targets and C++ ABI they were built for.

The result is `derived/builds/<package>.json`: for each release and platform, what the default index's wheel is.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mlpin.files import write_atomically
from mlpin.lab.index import File, Index, Published, Unreadable
from mlpin.lab.wheels import open_archive
from mlpin.machine.stamps import STAMP_FILES, bitsandbytes_libraries, read_stamp
from mlpin.matrix.knowledge import Knowledge

PACKAGES = (*STAMP_FILES, "bitsandbytes")
GPU_PLATFORMS = ("linux", "linux-aarch64", "windows")


def refresh_builds(root: Path, index: Index, package: str, releases: Sequence[Published]) -> list[str]:
    """Read the wheels that the table lacks, and return why any could not be read. A published wheel never changes."""
    name = f"derived/builds/{package}.json"
    known = Knowledge(root).json(name) or {}
    table = {release.version: known.get(release.version, {}) for release in releases}
    problems = []
    with ThreadPoolExecutor(4) as pool:
        jobs = {
            (release.version, platform): pool.submit(_facts, index, package, wheel)
            for release in releases
            for platform in GPU_PLATFORMS
            if platform not in table[release.version] and (wheel := release.wheel(platform))
        }
        for (version, platform), job in jobs.items():
            try:
                table[version][platform] = job.result()
            except Unreadable as error:
                problems.append(str(error))
    lines = (f"{json.dumps(version)}: {json.dumps(row, sort_keys=True)}" for version, row in table.items() if row)
    write_atomically(root / name, "{\n" + ",\n".join(lines) + "\n}\n")
    return problems


def _facts(index: Index, package: str, wheel: File) -> dict[str, Any]:
    archive = open_archive(index, wheel)
    if package == "bitsandbytes":
        return {"libraries": " ".join(bitsandbytes_libraries(archive.members))}
    stamp = read_stamp(package, archive.read(name for name in STAMP_FILES[package] if name in archive.members))
    if stamp is None:
        return {}
    facts = {"flavor": stamp.flavor, "archs": " ".join(stamp.archs), "cxx11_abi": stamp.cxx11_abi}
    return {key: value for key, value in facts.items() if value not in ("", None)}
