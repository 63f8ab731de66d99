"""Reads from wheels what their metadata leaves out: the CUDA, GPU targets and C++ ABI they were built for.

The result is `derived/builds/<package>.json`: for each release and platform, what the default index's wheel is.
The rules that follow from bitsandbytes' libraries go to `derived/build-rules/`.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlpin.files import write_atomically
from mlpin.index.archives import open_archive, read_each
from mlpin.index.releases import File, Index
from mlpin.machine.hardware import Hardware
from mlpin.machine.stamps import STAMP_FILES, bitsandbytes_libraries, finds_library, read_stamp
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.spans import term_for

PACKAGES = (*STAMP_FILES, "bitsandbytes")
GPU_PLATFORMS = ("linux", "linux-aarch64", "windows")
SINCE = "2020-04-01"
"""Earlier than the catalog: a torch too old to lock is still worth checking against a card."""


def refresh_builds(root: Path, index: Index, package: str, until: str) -> list[str]:
    """Read the wheels that the table lacks, and return why any could not be read. A published wheel never changes."""
    name = f"derived/builds/{package}.json"
    releases = index.releases(package, SINCE, until)
    known = Knowledge(root).json(name) or {}
    table = {release.version: known.get(release.version, {}) for release in releases}
    wheels = {
        (release.version, platform): wheel
        for release in releases
        for platform in GPU_PLATFORMS
        if platform not in table[release.version] and (wheel := release.wheel(platform))
    }
    facts, troubles = read_each(lambda place: _facts(index, package, wheels[place]), wheels, 4)
    for (version, platform), row in facts.items():
        table[version][platform] = row
    lines = (f"{json.dumps(version)}: {json.dumps(row, sort_keys=True)}" for version, row in table.items() if row)
    write_atomically(root / name, "{\n" + ",\n".join(lines) + "\n}\n")
    if rules := [json.dumps(rule) for rule in _bitsandbytes_rules(Hardware(Knowledge(root)))]:
        write_atomically(root / "derived/build-rules/bitsandbytes.json", "[\n" + ",\n".join(rules) + "\n]\n")
    return list(troubles.values())


def _facts(index: Index, package: str, wheel: File) -> dict[str, Any]:
    archive = open_archive(index, wheel)
    if package == "bitsandbytes":
        return {"libraries": " ".join(bitsandbytes_libraries(archive.members))}
    stamp = read_stamp(package, archive.read(name for name in STAMP_FILES[package] if name in archive.members))
    if stamp is None:
        return {}
    facts = {"flavor": stamp.flavor, "archs": " ".join(stamp.archs), "cxx11_abi": stamp.cxx11_abi}
    return {key: value for key, value in facts.items() if value not in ("", None)}


def _bitsandbytes_rules(hardware: Hardware) -> Iterator[dict[str, Any]]:
    """For each CUDA that torch is built with, the releases that have no library for it."""
    table = hardware.wheels("bitsandbytes")
    if not table:
        return
    builds = (build for torch in hardware.wheels("torch") for build in hardware.index_builds(torch, "linux"))
    for flavor, cuda in sorted({(build.flavor, build.cuda) for build in builds if build.cuda}):
        platforms: dict[str, list[str]] = {}
        for platform in GPU_PLATFORMS:
            # A release with no wheel for the platform follows Linux, which keeps the spans whole.
            libraries = {version: (row.get(platform) or row.get("linux", {})) for version, row in table.items()}
            lacking = {
                version
                for version, facts in libraries.items()
                if facts and not finds_library(version, facts["libraries"].split(), flavor)
            }
            platforms.setdefault(term_for(list(table), lacking), []).append(platform)
        for term, names in platforms.items():
            where = {"platform": " || ".join(names)} if len(platforms) > 1 else {}
            if term:
                yield {
                    "id": f"bitsandbytes-no-{flavor}" + ("" if "linux" in names else f"-{names[0]}"),
                    "when": {"bitsandbytes": term, "cuda": f"=={cuda}", "gpu": "nvidia", **where},
                    "breaks": ["bitsandbytes.nn"],
                    "why": f"Its wheel has one library for each CUDA, and none that serves this torch's {cuda}.",
                    "error": f"Could not find the bitsandbytes CUDA binary at ...libbitsandbytes_cuda{flavor[2:]}",
                    "source": "the files of the bitsandbytes wheels",
                    "remedy": "Use a build of torch for another CUDA (--torch-backend).",
                }
