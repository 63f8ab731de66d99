"""Where a set of versions has to run."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

PLATFORMS = ("linux", "linux-aarch64", "windows", "macos", "macos-x86_64")
PYTORCH_INDEX = "https://download.pytorch.org/whl"

Vendor = Literal["nvidia", "amd", "apple"]
Fault = Literal["not-installed", "not-loaded", "mismatch", "no-libcuda", "blocked", "lost", "hung", "failing"]


@lru_cache(maxsize=4096)
def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version: `595.71.05` gives (595, 71, 5), and `2.3.0a0+ebedce2` gives (2, 3, 0)."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def within(version: str, span: str) -> bool:
    """Whether `version` lies in `FIRST-LAST`, where an end may be open and `2.5` includes 2.5.1.

    Only as many parts count as both sides give, so a driver known just as 525 meets a floor of 525.60.13.
    """
    given = numbers(version)
    first, last = map(numbers, span.split("-"))
    return given >= first[: len(given)] and given[: len(last)] <= last


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    vendor: Vendor
    arch: str
    """`sm_70`, `gfx90a` or `mps`."""

    @property
    def capability(self) -> str | None:
        """The compute capability of an NVIDIA card, such as `7.0`."""
        return f"{self.arch[3:-1]}.{self.arch[-1]}" if self.arch.startswith("sm_") else None

    def __str__(self) -> str:
        return self.name if self.name == self.arch else f"{self.name} ({self.arch})"


@dataclass(frozen=True, kw_only=True, slots=True)
class Machine:
    platform: str
    gpus: tuple[Gpu, ...] | None = None
    """None when unspecified, as on a login node. Empty only when the user said that there is no GPU."""
    driver: str | None = None
    glibc: str | None = None
    nvcc: str | None = None
    driver_cuda: str | None = None
    """The CUDA that the driver says it supports. A forward-compatibility package raises it above the driver's own."""
    wsl: bool = False
    """Linux wheels on a Windows driver."""
    fault: Fault | None = None
    """What is wrong with the NVIDIA driver."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Build:
    """One build of one torch release, for one platform."""

    torch: str
    """The release, without a local version."""
    backend: str
    """`pypi` for the default index's own wheel; otherwise the same as `flavor`."""
    flavor: str
    """What it is built for: `cu126`, `rocm7.2`, `xpu` or `cpu`."""
    local: str = ""
    """The local version in its file name, without the `+`."""
    archs: tuple[str, ...] = ()
    """`sm_70`, `compute_120` (PTX) or `gfx90a`. Empty for a CPU build, and where they are not known."""
    glibc: str | None = None
    confirmed: bool = True
    """False where its publication or its targets are only inferred from its neighbours."""

    @property
    def cuda(self) -> str | None:
        return cuda_of(self.flavor)

    @property
    def version(self) -> str:
        """As a lock pins it."""
        return f"{self.torch}+{self.local}" if self.local else self.torch


@lru_cache(maxsize=64)
def cuda_of(flavor: str) -> str | None:
    """`12.6` for `cu126`."""
    return f"{flavor[2:-1]}.{flavor[-1]}" if re.fullmatch(r"cu\d{2,3}", flavor) else None


def is_flavor(name: str) -> bool:
    return re.fullmatch(r"cpu|xpu|cu\d{2,3}|rocm\d+(\.\d+)+", name) is not None


@dataclass(frozen=True, kw_only=True, slots=True)
class Target:
    python: str
    """Major and minor, such as `3.11`."""
    machines: tuple[Machine, ...]
    """One or more, all of one platform. The same lock must run on each."""
    torch_backend: str | None = None
    """`pypi`, `cpu`, `cu126` and so on, when the user chose one."""

    @property
    def platform(self) -> str:
        return self.machines[0].platform


@dataclass(frozen=True, kw_only=True, slots=True)
class TargetOptions:
    """A target as the user gave it: on the command line, in `[tool.mlpin]` or in a lock. Unset means "not said"."""

    python_version: str | None = None
    platform: str | None = None
    gpu: tuple[str, ...] = ()
    driver: str | None = None
    glibc: str | None = None
    torch_backend: str | None = None
    machine: tuple[str, ...] = ()

    def over(self, other: TargetOptions) -> TargetOptions:
        """These options, with the unset ones taken from `other`."""
        return TargetOptions(**{name: getattr(self, name) or getattr(other, name) for name in self.__slots__})
