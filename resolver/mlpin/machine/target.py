"""From what the user said, and what can be detected, to the target."""

from __future__ import annotations

import re
from dataclasses import replace

from mlpin.errors import InputError, unknown
from mlpin.machine.detect import detect, local_platform
from mlpin.machine.gpus import Card, find_card
from mlpin.machine.hardware import Hardware
from mlpin.machine.markers import oldest_glibc
from mlpin.machine.model import PLATFORMS, Machine, Target, TargetOptions, is_flavor, numbers
from mlpin.machine.stored import checked, read_machine
from mlpin.matrix.knowledge import Knowledge


def resolve_target(options: TargetOptions, python: str, *, detect_gpu: bool) -> Target:
    """`python` is the version to use unless the options give one.

    This machine is looked at for `--gpu auto`, or with `detect_gpu` when no GPU or machine is named, and then only
    if it is of the target's platform.
    """
    hardware = Hardware(Knowledge())
    words = [word.strip() for word in options.gpu]
    auto, none = (any(word.lower() == keyword for word in words) for keyword in ("auto", "none"))
    if none and len({word.lower() for word in words}) > 1:
        raise InputError("--gpu none cannot be combined with another --gpu")
    cards = [_card(word, hardware) for word in words if word.lower() not in ("auto", "none")]
    machines = [_usable(read_machine(path), hardware) for path in options.machine]
    platform = _platform(options, machines, [card for card, _ in cards])

    if (auto or (detect_gpu and not words and not machines)) and platform == local_platform():
        machines.append(_usable(detect(hardware), hardware))
    if none:
        machines = [replace(machine, gpus=(), driver=None, fault=None) for machine in machines]
    if not machines and not cards:
        machines.append(Machine(platform=platform, gpus=() if none else None))
    if driver := checked("driver", options.driver):
        machines = [replace(machine, driver=driver, driver_cuda=None) for machine in machines]
    for own in dict.fromkeys(own for _, own in cards):
        gpus = tuple(dict.fromkeys(card.gpu for card, other in cards if other == own))
        machines.append(Machine(platform=platform, gpus=gpus, driver=own or driver))
    if (glibc := checked("glibc", options.glibc)) and platform.startswith("linux"):
        machines = [replace(machine, glibc=glibc) for machine in machines]
    return Target(
        python=_python(options.python_version or python),
        machines=tuple(dict.fromkeys(machines)),
        torch_backend=_backend(options.torch_backend),
    )


def describe(target: Target) -> str:
    """`Python 3.10 · linux · Tesla V100 (sm_70) · driver 535.104`"""
    machines = " + ".join(filter(None, dict.fromkeys(map(_describe_machine, target.machines))))
    return " · ".join(filter(None, (f"Python {target.python}", target.platform, machines)))


def recorded(target: Target) -> TargetOptions:
    """Options that give an equivalent target anywhere, whatever the tables then call a card."""
    drivers = {machine: _effective_driver(machine) for machine in target.machines if machine.gpus != ()}
    cardless = [driver for machine, driver in drivers.items() if driver and not machine.gpus]
    if cardless or len(set(drivers.values())) == 1:  # one driver stands for all: the oldest is the one that binds
        shared, drivers = min(filter(None, drivers.values()), key=numbers, default=None), {}
    else:
        shared = None
    gpus = [
        f"{gpu}@{drivers[machine]}" if drivers.get(machine) else str(gpu)
        for machine in target.machines
        for gpu in machine.gpus or ()
    ]
    return TargetOptions(
        python_version=target.python,
        platform=target.platform,
        gpu=("none",) if all(machine.gpus == () for machine in target.machines) else tuple(sorted(set(gpus))),
        driver=shared,
        glibc=oldest_glibc(target),
        torch_backend=target.torch_backend,
    )


def _card(word: str, hardware: Hardware) -> tuple[Card, str | None]:
    """`NAME`, or `NAME@DRIVER` for a card in a machine with a driver of its own."""
    if with_driver := re.fullmatch(r"(.+)@ ?([\d.]+)", word):
        return find_card(with_driver[1], hardware), checked("driver", with_driver[2])
    return find_card(word, hardware), None


def _platform(options: TargetOptions, machines: list[Machine], cards: list[Card]) -> str:
    if options.platform and options.platform not in PLATFORMS:
        raise unknown("platform", options.platform, PLATFORMS)
    stated = {machine.platform: path for machine, path in zip(machines, options.machine, strict=True)}
    if options.platform:
        stated.setdefault(options.platform, "--platform")
    if len(stated) > 1:
        sides = ", ".join(f"{source} is {platform}" for platform, source in stated.items())
        raise InputError(f"a lock serves one platform, but {sides}; make one lock for each")
    if stated:
        return next(iter(stated))
    if any(card.arm for card in cards):
        return "linux-aarch64"
    if any(card.gpu.vendor == "apple" for card in cards):
        return "macos"
    here = local_platform()
    if cards and (here or "macos").startswith("macos"):  # no Mac takes these cards, so the target is elsewhere
        return "linux"
    if here is None:
        raise InputError(f"this machine is none of {', '.join(PLATFORMS)}; name the target with --platform")
    return here


def _usable(machine: Machine, hardware: Hardware) -> Machine:
    """Without the AMD graphics that no ROCm build has supported: most are integrated, and not what torch is for."""
    if not any(gpu.vendor == "amd" for gpu in machine.gpus or ()):
        return machine
    builds = (build for release in hardware.wheels("torch") for build in hardware.index_builds(release, "linux"))
    supported = {arch for build in builds for arch in build.archs}
    gpus = tuple(gpu for gpu in machine.gpus or () if gpu.vendor != "amd" or gpu.arch in supported)
    return replace(machine, gpus=gpus or None)


def _python(version: str) -> str:
    found = re.fullmatch(r"3\.([1-9]?\d)(\.\d+\w*)?", version.strip(), re.ASCII)
    if not found or int(found[1]) < 6:
        hint = '; in TOML, write "3.10" in quotes' if version == "3.1" else ""
        raise InputError(f"the Python version must be like 3.11, not {version[:40]!r}{hint}")
    return f"3.{found[1]}"


def _backend(name: str | None) -> str | None:
    if name is None or (lower := name.strip().lower()) == "auto":
        return None
    if lower == "pypi" or is_flavor(lower):
        return lower
    cuda = re.fullmatch(r"(?:cuda|cu)?[ -]?(\d\d)\.?(\d)", lower)
    hint = f"did you mean cu{cuda[1]}{cuda[2]}?" if cuda else "it must be pypi, cpu, xpu, or like cu126 or rocm7.2"
    raise InputError(f"unknown torch backend {name[:40]!r}; {hint}")


def _effective_driver(machine: Machine) -> str | None:
    """The driver, or the later one that a forward-compatibility package stands in for."""
    if not (machine.driver and machine.driver_cuda):
        return machine.driver
    drivers = Hardware(Knowledge()).drivers(machine.driver_cuda, windows=False)
    return drivers.floor if drivers and numbers(drivers.floor)[0] > numbers(machine.driver)[0] else machine.driver


def _describe_machine(machine: Machine) -> str:
    gpus = machine.gpus or ()
    cards = ", ".join(f"{gpus.count(gpu)} x {gpu}" if gpus.count(gpu) > 1 else str(gpu) for gpu in dict.fromkeys(gpus))
    parts = ("no GPU" if machine.gpus == () else cards, machine.driver and f"driver {machine.driver}")
    return " · ".join(filter(None, parts))
