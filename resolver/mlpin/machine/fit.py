"""Whether one torch build runs on one machine, and if not, why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mlpin.machine.hardware import Drivers, Hardware
from mlpin.machine.model import Build, Gpu, Machine, numbers, within

Kind = Literal["no-gpu-support", "no-kernel", "ptx-only", "driver-too-old", "driver-for-card", "glibc-too-old"]


@dataclass(frozen=True, slots=True)
class Obstacle:
    kind: Kind
    text: str
    """A predicate whose subject is the build: "has no kernels for ..."."""
    certain: bool = True


def obstacles(build: Build, machine: Machine, hardware: Hardware) -> Iterator[Obstacle]:
    """Everything that keeps `build` from using every GPU of `machine`. What the machine leaves unsaid never does."""
    for gpu in machine.gpus or ():
        if found := _card_obstacle(build, gpu, machine, hardware):
            yield found
    if build.cuda and machine.driver and machine.gpus != ():
        drivers = drivers_for(build.cuda, machine, hardware)
        forward = numbers(machine.driver_cuda or "")[:1] >= numbers(build.cuda)[:1]
        if drivers and not forward and not within(machine.driver, f"{drivers.floor}-"):
            yield Obstacle("driver-too-old", f"needs driver {drivers.floor} or later, not {machine.driver}")
    if build.glibc and machine.glibc and not within(machine.glibc, f"{build.glibc}-"):
        yield Obstacle("glibc-too-old", f"needs glibc {build.glibc} or later, not {machine.glibc}")


def drivers_for(cuda: str, machine: Machine, hardware: Hardware) -> Drivers | None:
    return hardware.drivers(cuda, windows=machine.wsl or machine.platform == "windows")


def _card_obstacle(build: Build, gpu: Gpu, machine: Machine, hardware: Hardware) -> Obstacle | None:
    if gpu.vendor == "apple":
        return None if machine.platform.startswith("macos") else Obstacle("no-gpu-support", f"cannot use {gpu}")
    if not (build.cuda if gpu.vendor == "nvidia" else build.flavor.startswith("rocm")):
        return Obstacle("no-gpu-support", f"cannot use {gpu}")
    missing = f"has no kernels for {gpu}"
    if not build.cuda:
        return Obstacle("no-kernel", missing, build.confirmed) if build.archs and gpu.arch not in build.archs else None

    generation = hardware.generation(gpu)
    possible = within(build.cuda, generation.cuda)
    if not (any(_runs(arch, gpu, build.cuda, hardware) for arch in build.archs) if build.archs else possible):
        # The driver can compile PTX for a later card, but cuDNN, cuBLAS and triton do not follow, so it never fits.
        if any(arch.startswith("compute_") and _level(arch) <= _level(gpu.arch) for arch in build.archs):
            return Obstacle("ptx-only", missing, certain=False)
        return Obstacle("no-kernel", missing, build.confirmed or not possible)
    if machine.driver and not within(machine.driver, generation.drivers):
        first, last = generation.drivers.split("-")
        branch = f"{first} or later" if first else f"{last} or earlier"
        text = f"cannot reach {gpu} through driver {machine.driver}: that card needs branch {branch}"
        return Obstacle("driver-for-card", text, certain=False)
    return None


def _runs(arch: str, gpu: Gpu, cuda: str, hardware: Hardware) -> bool:
    """Whether kernels compiled for `arch` run on `gpu`: the same major, and a minor no later than the card's."""
    if not arch.startswith("sm_"):
        return False
    compiled, card = _level(arch), _level(gpu.arch)
    opened = hardware.jetsons.get(gpu.arch)
    if arch.endswith("a") or (opened is not None and not (opened and within(cuda, f"{opened}-"))):
        return compiled == card
    return compiled // 10 == card // 10 and compiled <= card


def _level(arch: str) -> int:
    """86 for `sm_86` or `compute_86`, 90 for `sm_90a`."""
    return int(arch.partition("_")[2].rstrip("af"))
