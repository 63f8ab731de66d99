"""What a compiled package's own files say of how it was built. The same files are read in a wheel and on disk."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mlpin.machine.model import is_flavor, within

_TORCH_VERSION = "torch/version.py"
_TORCH_ARCHS = "torch/include/ATen/cuda/CUDAConfig.h"
_TORCH_ABI = "torch/share/cmake/Torch/TorchConfig.cmake"

STAMP_FILES = {
    "torch": (_TORCH_VERSION, _TORCH_ARCHS, _TORCH_ABI),
    "torchvision": ("torchvision/version.py",),
    "torchaudio": ("torchaudio/version.py",),
    "xformers": ("xformers/cpp_lib.json",),
}


@dataclass(frozen=True, slots=True)
class Stamp:
    flavor: str
    archs: tuple[str, ...] = ()
    cxx11_abi: bool | None = None
    """None where the files do not say, as from torch 2.8, which always has it on."""


def read_stamp(package: str, files: Mapping[str, bytes]) -> Stamp | None:
    """`files` holds those of `STAMP_FILES[package]` that exist. None where they do not name a build."""
    text, *others = (files.get(name, b"").decode(errors="replace") for name in STAMP_FILES[package])
    if package == "torch":
        return _torch(text, *others) if text else None
    if package == "xformers":
        cuda = re.search(r'"cuda": (\d\d)0(\d)\b', text)
        return Stamp(f"cu{cuda[1]}{cuda[2]}") if cuda else None
    local = _assigned(text, "__version__").partition("+")[2]
    return Stamp(local) if is_flavor(local) else None


def bitsandbytes_libraries(names: Iterable[str]) -> list[str]:
    """The CUDA flavors for which there is a library among these files, oldest first."""
    found = (re.search(r"libbitsandbytes_cuda(\d{3})\.(so|dll)$", name) for name in names)
    return sorted({f"cu{match[1]}" for match in found if match})


def finds_library(bitsandbytes: str, libraries: Iterable[str], flavor: str) -> bool:
    """That release looks for torch's exact CUDA; from 0.50 it falls back to another of the same major."""
    digits = len("cu12") if within(bitsandbytes, "0.50-") else len("cu126")
    return any(library[:digits] == flavor[:digits] for library in libraries)


def _torch(version: str, config: str, cmake: str) -> Stamp:
    if cuda := re.match(r"(\d+)\.(\d)", _assigned(version, "cuda")):
        flavor = f"cu{cuda[1]}{cuda[2]}"
    elif is_flavor(local := _assigned(version, "__version__").partition("+")[2]):
        flavor = local
    elif hip := re.match(r"\d+\.\d+", _assigned(version, "rocm") or _assigned(version, "hip")):
        flavor = f"rocm{hip[0]}"
    else:
        flavor = "xpu" if _assigned(version, "xpu") else "cpu"
    archs = dict.fromkeys(re.findall(r"code=((?:sm|compute)_\d{2,3}[af]?)\b", config))
    abi = re.search(r"_GLIBCXX_USE_CXX11_ABI=([01])", cmake)
    return Stamp(flavor, tuple(archs), abi[1] == "1" if abi else None)


def _assigned(source: str, name: str) -> str:
    """The string that a `version.py` assigns to `name`, with or without an annotation."""
    found = re.search(rf"""^{name} *(?::[^=\n]*)?= *['"]([^'"\n]*)""", source, re.MULTILINE)
    return found[1] if found else ""
