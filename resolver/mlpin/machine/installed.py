"""What the compiled packages of an environment were built for, from their own files. Nothing is imported."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlpin.inputs.model import Environment
from mlpin.machine.builds import build_of
from mlpin.machine.elf import read_symbols
from mlpin.machine.model import Build, Target, numbers
from mlpin.machine.stamps import STAMP_FILES, Stamp, bitsandbytes_libraries, read_stamp
from mlpin.matrix.knowledge import Knowledge

EXTENSIONS = {"flash-attn": "flash_attn*_cuda*.so", "xformers": "xformers/_C*.so", "vllm": "vllm/_C*.so"}
"""The libraries that link against torch's C++ interface, which changes with every release."""

_TORCH_SYMBOL = re.compile(rb"_ZNK?(3c10|2at|5torch)")
_SHADOWED = {  # the loader takes these from LD_LIBRARY_PATH first, because NVIDIA's wheels find them by RUNPATH
    "libnvJitLink": "nvidia-nvjitlink",
    "libcublasLt": "nvidia-cublas",
    "libcudnn_graph": "nvidia-cudnn",
    "libcudnn_ops_infer": "nvidia-cudnn",
}


class Shadow(NamedTuple):
    """A system library that is older than the wheel's own copy, and is loaded in its place."""

    path: Path
    version: str
    package: str
    own_version: str


def installed_build(environment: Environment, target: Target, knowledge: Knowledge) -> Build | None:
    """The installed torch. Where its files do not list the targets (Windows, ROCm), the tables supply them."""
    stamp = installed_stamp("torch", environment)
    if stamp is None:
        return None
    torch = environment.packages["torch"]
    release, _, local = torch.version.partition("+")
    # conda's packages have no local version either, yet are not the default index's wheel.
    by_conda = (
        _content(torch.metadata_dir / "INSTALLER").strip() == b"conda" or torch.metadata_dir.suffix != ".dist-info"
    )
    backend = stamp.flavor if local or by_conda else "pypi"
    listed = None if stamp.archs or not local else build_of(torch.version, target, knowledge)
    if listed and listed.flavor == stamp.flavor:
        return listed
    return Build(torch=release, backend=backend, flavor=stamp.flavor, local=local, archs=stamp.archs)


def installed_stamp(package: str, environment: Environment) -> Stamp | None:
    site = _site(package, environment)
    return read_stamp(package, {name: _content(site / name) for name in STAMP_FILES[package]}) if site else None


def installed_bitsandbytes_libraries(environment: Environment) -> list[str]:
    site = _site("bitsandbytes", environment)
    return bitsandbytes_libraries(path.name for path in site.glob("bitsandbytes/libbitsandbytes*")) if site else []


def undefined_symbol(package: str, environment: Environment) -> tuple[Path, str] | None:
    """One of the package's libraries, and a symbol of torch that it needs and the installed torch lacks."""
    site, torch_site = _site(package, environment), _site("torch", environment)
    if not site or not torch_site:
        return None
    libraries = {path: symbols for path in sorted(site.glob(EXTENSIONS[package])) if (symbols := read_symbols(path))}
    needed = {name: path for path, each in libraries.items() for name in each.needed() if _TORCH_SYMBOL.match(name)}
    missing = set(needed)
    providers = [*torch_site.glob("torch/lib/libc10*.so"), *sorted(torch_site.glob("torch/lib/libtorch*.so"))]
    for provider in providers:
        if not missing or (symbols := read_symbols(provider)) is None:
            return None
        missing.difference_update(symbols.mentioned())
    return (needed[min(missing)], min(missing).decode(errors="replace")) if missing and providers else None


def shadows(environment: Environment, library_path: str) -> Iterator[Shadow]:
    folders = [Path(folder) for folder in library_path.split(":") if folder]
    for library, family in _SHADOWED.items() if folders else ():
        for package in (family, *(f"{family}-cu{major}" for major in (11, 12, 13))):
            if own := environment.packages.get(package):
                soname = f"{library}.so.{own.version.partition('.')[0]}"
                first = next((folder / soname for folder in folders if _exists(folder / soname)), None)
                version = first.resolve().name.partition(".so.")[2] if first else ""
                if first and "." in version and numbers(version)[:2] < numbers(own.version)[:2]:
                    yield Shadow(first, version, package, own.version)


def _site(package: str, environment: Environment) -> Path | None:
    return environment.packages[package].metadata_dir.parent if package in environment.packages else None


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.exists()
    return False


def _content(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""
