"""Looks at this machine. Finding no GPU is an ordinary result, and costs a few failed file look-ups."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlpin.errors import InputError, MlpinError
from mlpin.machine.gpus import APPLE, find_card, gpu_for
from mlpin.machine.hardware import Hardware
from mlpin.machine.model import Fault, Gpu, Machine, numbers
from mlpin.machine.visible import Device, visible

DRIVER_SECONDS = 30.0
"""NVIDIA quotes 1 to 3 s to wake each idle card, and a node may have eight."""


def local_platform() -> str | None:
    """None on a system for which torch has no wheels."""
    if sys.platform == "win32":
        return "windows"
    return {
        ("linux", "x86_64"): "linux",
        ("linux", "aarch64"): "linux-aarch64",
        ("darwin", "arm64"): "macos",
        ("darwin", "x86_64"): "macos-x86_64",
    }.get((sys.platform, os.uname().machine))


def detect(hardware: Hardware, root: Path = Path("/"), seconds: float = DRIVER_SECONDS) -> Machine:
    """`root` is where /proc, /sys and /etc are found. `gpus` is None, never empty, when none is in sight."""
    platform = local_platform()
    if platform is None:
        raise MlpinError(f"torch publishes no wheels for this machine ({sys.platform})")
    if platform.startswith("macos"):
        return Machine(platform=platform, gpus=(Gpu("Apple silicon", "apple", APPLE),) if platform == "macos" else None)
    machine = Machine(platform=platform, glibc=_glibc(), nvcc=_nvcc(root), wsl=(root / "dev/dxg").exists())
    machine = _with_nvidia(machine, hardware, root, seconds)
    return machine if machine.gpus else replace(machine, gpus=_amd(root) or None)


def _with_nvidia(machine: Machine, hardware: Hardware, root: Path, seconds: float) -> Machine:
    answer: dict[str, Any] = _ask_driver(seconds) if _has_nvml(root) else {"fault": "not-installed"}
    fault: Fault | None = answer.get("fault")
    devices = [
        Device(gpu, tuple(device["uuids"]))
        for device in answer.get("devices", ())
        if (gpu := gpu_for(device["arch"], device["name"]) or _by_name(device["name"], hardware))
    ]
    if (root / "etc/nv_tegra_release").exists():
        # A Jetson may have no NVML, and its driver numbers do not follow the desktop table.
        board = _by_name(_read(root / "proc/device-tree/model").strip("\0\n"), hardware)
        devices = devices or ([Device(board)] if board else [])
        fault = None
    elif fault == "not-installed":
        # Either no card, or a container that was given none. A card with no kernel module is worth a word.
        unclaimed = _has_nvidia_card(root) and not (root / "sys/module/nvidia").exists()
        return replace(machine, fault=fault if unclaimed else None)
    elif fault == "not-loaded" and machine.platform != "windows" and not _has_nvidia_card(root):
        return machine  # a login node that shares its image with the GPU nodes
    elif fault and not devices:
        devices = list(_known_to_the_kernel(root, hardware))
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # CUDA numbers the fastest card first, by a rule that it does not publish. The newest is the best guess.
        devices.sort(key=lambda device: numbers(device.gpu.capability or ""), reverse=True)
    gpus = tuple(device.gpu for device in visible(devices, os.environ.get("CUDA_VISIBLE_DEVICES")))
    driver = re.match(r"\d{3,4}(\.\d+){1,2}", answer.get("driver") or _read(root / "sys/module/nvidia/version"))
    return replace(machine, gpus=gpus or None, driver=driver and driver[0], driver_cuda=answer.get("cuda"), fault=fault)


def _has_nvml(root: Path) -> bool:
    if sys.platform == "win32":
        system, programs = os.environ.get("WINDIR", "C:/Windows"), os.environ.get("PROGRAMFILES", "C:/Program Files")
        places = (Path(system, "System32"), Path(programs, "NVIDIA Corporation/NVSMI"))
        return any((place / "nvml.dll").exists() for place in places)
    # Where the loader would look, without loading a library that may hang.
    folders = [*map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(":")), root / "usr/lib64", root / "usr/lib"]
    name = "libnvidia-ml.so.1"
    return name in _read(root / "etc/ld.so.cache") or any(os.access(each / name, os.F_OK) for each in folders)


def _ask_driver(seconds: float) -> dict[str, Any]:
    output = _output([sys.executable, str(Path(__file__).with_name("nvml.py"))], seconds)
    if output is None:
        return {"fault": "hung"}
    try:
        return dict(json.loads(output.splitlines()[-1]))
    except (IndexError, ValueError):
        return {"fault": "failing"}


def _output(command: list[str], seconds: float) -> str | None:
    """What a command prints, or None if it does not end in time."""
    import subprocess
    from contextlib import suppress

    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        return process.communicate(timeout=seconds)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        return None
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # a process stuck in the kernel outlives even SIGKILL
            process.communicate(timeout=1)


def _has_nvidia_card(root: Path) -> bool:
    return re.search(r"^\w+\t10de", _read(root / "proc/bus/pci/devices"), re.MULTILINE) is not None


def _known_to_the_kernel(root: Path, hardware: Hardware) -> Iterator[Device]:
    """The kernel module still lists its cards when the library cannot talk to it."""
    for path in sorted(root.glob("proc/driver/nvidia/gpus/*/information")):
        fields = dict(re.findall(r"^([\w ]+):[ \t]*(.*)", _read(path), re.MULTILINE))
        if gpu := _by_name(fields.get("Model", ""), hardware):
            yield Device(gpu, (fields.get("GPU UUID", ""),))


def _by_name(name: str, hardware: Hardware) -> Gpu | None:
    try:
        return find_card(name, hardware).gpu
    except InputError:
        return None


def _amd(root: Path) -> tuple[Gpu, ...]:
    nodes = root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")
    override = numbers(os.environ.get("HSA_OVERRIDE_GFX_VERSION", ""))
    devices = []
    for path in sorted(nodes, key=lambda path: numbers(path.parent.name)):
        fields = dict(re.findall(r"^(\w+) (\d+)$", _read(path), re.MULTILINE))
        if code := int(fields.get("gfx_target_version", 0)):  # 90010 is gfx90a; a CPU has 0
            major, minor, step = override if len(override) == 3 else (code // 10000, code // 100 % 100, code % 100)
            if gpu := gpu_for(f"gfx{major}{minor:x}{step:x}"):
                devices.append(Device(gpu, (f"GPU-{int(fields.get('unique_id', 0)):016x}",)))
    devices = visible(devices, os.environ.get("ROCR_VISIBLE_DEVICES"))
    mask = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    return tuple(device.gpu for device in visible(devices, mask))


def _glibc() -> str | None:
    try:
        found = re.match(r"glibc (2\.\d+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (AttributeError, OSError, ValueError):  # Windows, or musl
        return None
    return found[1] if found else None


def _nvcc(root: Path) -> str | None:
    """The version of the compiler that torch's extension builder would find, in the order in which it looks."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    folders = [Path(home, "bin")] if home else [*map(Path, os.get_exec_path()), root / "usr/local/cuda/bin"]
    programs = (folder / ("nvcc.exe" if sys.platform == "win32" else "nvcc") for folder in folders)
    program = next((each for each in programs if each.is_absolute() and os.access(each, os.X_OK)), None)
    try:
        found = re.search(r"release (\d+\.\d)", _output([str(program), "--version"], 10) or "") if program else None
    except OSError:
        return None
    return found[1] if found else None


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode("latin-1")
    except OSError:
        return ""
