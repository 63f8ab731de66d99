"""Each distribution named in MLPIN_IMPORTS can be imported."""

from __future__ import annotations

import os
import re
from importlib import import_module, metadata
from pathlib import PurePosixPath
from typing import Iterator

from .kit import Skip, Stage, device, installed

_STRAYS = {
    "benchmark",
    "benchmarks",
    "conftest",
    "doc",
    "docs",
    "example",
    "examples",
    "scripts",
    "setup",
    "test",
    "tests",
}
_NEEDS_GPU = re.compile(
    r"libcuda\.so|libnvidia-ml|nvcuda\.dll|no NVIDIA driver|No CUDA GPUs|0 active drivers|NVML Shared Library"
    r"|only works on NVIDIA|cannot find any torch accelerator|requires? an? (?:NVIDIA |CUDA )?GPU",
    re.IGNORECASE,
)


def top_modules(name: str) -> list[str]:
    """The module called as the distribution is, or else all of its public ones. Namespaces are looked into."""
    distribution = metadata.distribution(name)
    modules = set()
    files = {PurePosixPath(str(file)) for file in distribution.files or ()}
    for file in files:
        if file.suffix in (".py", ".so", ".pyd"):
            packages = [parent for parent in file.parents if parent / "__init__.py" in files]
            top = packages[-1] if packages else file.with_name(file.name.partition(".")[0])
            modules.add(".".join(top.parts))
    listed = (distribution.read_text("top_level.txt") or "").split()  # all that an editable install has
    for candidates in (modules, listed):
        public = sorted(
            module
            for module in candidates
            if re.fullmatch(r"[^\W\d_]\w*(\.[^\W\d_]\w*)*", module, re.ASCII) and _STRAYS.isdisjoint(module.split("."))
        )
        own = name.replace("-", "_")
        if any(module.partition(".")[0] == own for module in public):
            return [own]
        if public:
            return [module for module in public if module.lower().replace(".", "_") == own] or public
    return []


def _importing(name: str) -> Stage:
    def stage() -> None:
        modules = top_modules(name)
        if not modules:
            raise Skip("it names no module of its own")
        try:
            for module in modules:
                import_module(module)
        except Exception as error:
            if _NEEDS_GPU.search(f"{error} {error.__context__}") and not (installed("torch") and device() == "cuda"):
                raise Skip("it can be imported only where there is a GPU") from None
            raise

    stage.__name__ = name
    return stage


def stages() -> Iterator[Stage]:
    return map(_importing, os.environ.get("MLPIN_IMPORTS", "").split())
