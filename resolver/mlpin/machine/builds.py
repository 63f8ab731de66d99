"""Chooses the torch build for a target, and says what a pin installs and what a build needs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from mlpin.machine.fit import drivers_for, obstacles
from mlpin.machine.hardware import Hardware, hardware_of
from mlpin.machine.model import Build, Target, cuda_of, is_flavor, numbers, within
from mlpin.matrix.conditions import installs_on
from mlpin.matrix.knowledge import Knowledge


@dataclass(frozen=True, slots=True)
class Unfit:
    reason: str


def choose_build(torch_version: str, target: Target, knowledge: Knowledge) -> Build | Unfit:
    """The best build of a release that runs on every machine. A local version in `torch_version` decides it."""
    if fitting := fitting_builds(torch_version, target, knowledge):
        return fitting[0]
    return Unfit(_why_none(torch_version, target, hardware_of(knowledge)))


def fitting_builds(torch_version: str, target: Target, knowledge: Knowledge) -> list[Build]:
    """The builds that `choose_build` may take, best first.

    The default index's wheel stands alone where it runs, since it needs no second index.
    """
    hardware = hardware_of(knowledge)
    release, backend = _asked(torch_version, target)

    def fits(build: Build) -> bool:
        return not _first_obstacle(build, target, hardware, chosen=backend is not None)

    default = hardware.default_build(release, target.platform)
    if backend in (None, "pypi") and default and fits(default):
        return [default]
    found = [build for build in _offered(release, backend, target, hardware) if fits(build)]
    return sorted(found, key=lambda build: _merit(build, target, hardware), reverse=True)


def runnable(target: Target, knowledge: Knowledge) -> list[Build]:
    """The best build of every torch release that installs and runs on the target, oldest first."""
    chosen = (
        choose_build(release.version, target, knowledge)
        for release in knowledge.catalog("torch").releases
        if not release.state and installs_on(release, target)
    )
    return [build for build in chosen if isinstance(build, Build)]


def build_of(version: str, target: Target, knowledge: Knowledge) -> Build | None:
    """What a pin installs. None for a private build, and for a bare pin of a release that the tables do not know."""
    hardware = hardware_of(knowledge)
    release, backend = _asked(version, target)
    if backend in (None, "pypi"):
        return hardware.default_build(release, target.platform)
    if not backend or not is_flavor(backend):
        return None
    final = re.fullmatch(r"[\d.]+", release)  # a nightly may differ from the release that it led to
    listed = hardware.index_builds(release, target.platform) if final else []
    guess = Build(torch=release, backend=backend, flavor=backend, local=backend, confirmed=backend == "cpu")
    return next((build for build in listed if build.backend == backend), guess)


def companion_version(package: str, version: str, build: Build, platform: str, knowledge: Knowledge) -> str | None:
    """The version to take from the PyTorch index beside `build`, or None where the default index serves.

    triton always comes from the default index. xformers does while its wheel there has the same CUDA major.
    """
    release = version.partition("+")[0]
    if build.backend == "pypi":
        return None
    if package == "xformers":
        own = cuda_of(hardware_of(knowledge).wheels(package).get(release, {}).get(platform, {}).get("flavor", ""))
        differs = own and build.flavor != "cpu" and numbers(own)[:1] != numbers(build.cuda or "")[:1]
        return f"{release}+{build.flavor}" if differs else None
    if package in ("torchvision", "torchaudio") and platform == "linux-aarch64" and within(build.torch, "-2.9"):
        return release
    if package in ("torch", "torchvision", "torchaudio"):
        return f"{release}+{build.local}" if build.local else release
    return None


def needs(build: Build, platform: str, knowledge: Knowledge) -> str:
    """One line on the cards and the driver that a build can use."""
    if build.cuda:
        drivers = hardware_of(knowledge).drivers(build.cuda, windows=platform == "windows")
        cards = _capabilities(build.archs)
        line = f"CUDA {build.cuda}: " + (f"NVIDIA compute capability {cards}" if cards else "an NVIDIA GPU")
        line += f" and driver {drivers.floor} or later" if drivers else ""
    elif build.flavor.startswith("rocm"):
        line = f"ROCm {build.flavor[4:]}: an AMD GPU" + (f" among {', '.join(build.archs)}" if build.archs else "")
    elif build.flavor == "xpu":
        line = "XPU: an Intel GPU"
    else:
        line = "the CPU, or Apple silicon through MPS" if platform == "macos" else "the CPU only"
    return line if build.confirmed else f"{line} (unconfirmed)"


def label(build: Build) -> str:
    """`torch 2.5.1+cu121`, or `torch 2.5.1 (CUDA 12.4)` where the version does not name the build."""
    if build.local:
        return f"torch {build.version}"
    return f"torch {build.torch} ({f'CUDA {build.cuda}' if build.cuda else build.flavor.replace('cpu', 'CPU only')})"


def _asked(version: str, target: Target) -> tuple[str, str | None]:
    """The release, with `2.8` spelt `2.8.0`, and the backend that the pin or else the target names."""
    release, _, local = version.partition("+")
    if re.fullmatch(r"\d+(\.\d+)?", release):
        release += ".0" * (2 - release.count("."))
    flavor = re.match(r"(cpu|cu\d+)(?=[._-])", local)  # as in 2.0.1+cu117.with.pypi.cudnn
    return release, (flavor[0] if flavor else local) or target.torch_backend


def _offered(release: str, backend: str | None, target: Target, hardware: Hardware) -> list[Build]:
    """The index builds that are in question. Unasked, that means those for the vendor of the cards."""
    builds = hardware.index_builds(release, target.platform)
    if backend:
        return [build for build in builds if build.backend == backend]
    if all(machine.gpus == () for machine in target.machines):
        return [build for build in builds if build.flavor == "cpu"]
    amd = any(gpu.vendor == "amd" for machine in target.machines for gpu in machine.gpus or ())
    return [build for build in builds if (build.flavor.startswith("rocm") if amd else build.cuda)]


def _first_obstacle(build: Build, target: Target, hardware: Hardware, chosen: bool) -> str:
    """Empty where the build fits. Whoever asks for a CPU build may have it beside any GPU."""
    asked_for_cpu = chosen and build.backend == "cpu"
    for machine in target.machines:
        for obstacle in obstacles(build, machine, hardware):
            if not (asked_for_cpu and obstacle.kind == "no-gpu-support"):
                return obstacle.text
        maybe_nvidia = machine.gpus is None and (machine.platform == "windows" or machine.driver)
        if maybe_nvidia and not chosen and not build.cuda and not machine.platform.startswith("macos"):
            return "cannot use a GPU (--gpu none says that there is none)"
    return ""


def _merit(build: Build, target: Target, hardware: Hardware) -> tuple[object, ...]:
    """Confirmed first; then nearest to the default index's CUDA, for which other packages' wheels are built.

    Then the newest toolkit that every driver fully supports, or failing that the one that asks least of them.
    """
    if not build.cuda:
        return build.confirmed, numbers(build.flavor.removeprefix("rocm"))
    usual = hardware.default_build(build.torch, "linux")
    own, other = numbers(build.cuda), numbers(usual.cuda or "") if usual else ()
    supported = all(
        machine.driver
        and (drivers := drivers_for(build.cuda, machine, hardware))
        and within(machine.driver, f"{drivers.own}-")
        for machine in target.machines
    )
    return build.confirmed, own == other, own[:1] == other[:1], supported, own if supported else [-n for n in own]


def _why_none(torch_version: str, target: Target, hardware: Hardware) -> str:
    release, backend = _asked(torch_version, target)
    builds = {build.flavor: build for build in _offered(release, backend, target, hardware)}
    if backend in (None, "pypi") and (default := hardware.default_build(release, target.platform)):
        builds.setdefault(default.flavor, default)
    if not builds:
        names = ", ".join(build.backend for build in hardware.index_builds(release, target.platform))
        return f"torch {release} has no {backend or 'known'} build for {target.platform}; the PyTorch index has {names}"
    flavors: dict[str, list[str]] = {}
    for flavor, build in builds.items():
        flavors.setdefault(_first_obstacle(build, target, hardware, chosen=backend is not None), []).append(flavor)
    reasons = (f"{'each of ' if len(names) > 1 else ''}{', '.join(names)} {text}" for text, names in flavors.items())
    where = "this target" if len(target.machines) == 1 else "all of these machines"
    return f"no {f'{backend} ' if backend else ''}build of torch {release} runs on {where}: {'; '.join(reasons)}"


def _capabilities(archs: tuple[str, ...]) -> str:
    """`7.5 to 12.x`: a major counts from its lowest compiled minor."""
    levels = sorted(int(arch[3:].rstrip("af")) for arch in archs if arch.startswith("sm_"))
    return f"{levels[0] // 10}.{levels[0] % 10} to {levels[-1] // 10}.x" if levels else ""
