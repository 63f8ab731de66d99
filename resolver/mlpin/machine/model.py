"""Where a set of versions has to run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

PLATFORMS = ("linux", "linux-aarch64", "windows", "macos", "macos-x86_64")


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    vendor: Literal["nvidia", "amd", "apple"]
    arch: str
    """`sm_70`, `gfx90a` or `mps`."""

    @property
    def capability(self) -> str | None:
        """The compute capability of an NVIDIA card, such as `7.0`."""
        return f"{self.arch[3:-1]}.{self.arch[-1]}" if self.arch.startswith("sm_") else None


@dataclass(frozen=True, kw_only=True, slots=True)
class Machine:
    platform: str
    gpus: tuple[Gpu, ...] | None = None
    """None when unspecified, as on a login node. Empty only when the user said that there is no GPU."""
    driver: str | None = None
    glibc: str | None = None
    nvcc: str | None = None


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
