"""What the torch build and the machine have against each other: from pins, or from an environment's files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from mlpin.inputs.model import Environment
from mlpin.machine.builds import build_of, fitting_builds, label, needs, runnable
from mlpin.machine.companions import companion_findings
from mlpin.machine.faults import driver_finding
from mlpin.machine.fit import Kind, Obstacle, obstacles
from mlpin.machine.hardware import hardware_of
from mlpin.machine.installed import installed_build
from mlpin.machine.model import PYTORCH_INDEX, Build, Target, numbers, within
from mlpin.matrix.finding import Finding, Severity
from mlpin.matrix.knowledge import Knowledge

_ERRORS: dict[Kind, str] = {
    "no-gpu-support": "AssertionError: Torch not compiled with CUDA enabled",
    "no-kernel": "RuntimeError: CUDA error: no kernel image is available for execution on the device",
    "ptx-only": "UserWarning: ... is not compatible with the current PyTorch installation.",
    "driver-too-old": "RuntimeError: The NVIDIA driver on your system is too old",
}


def hardware_findings(
    versions: Mapping[str, str], target: Target, knowledge: Knowledge, environment: Environment | None
) -> list[Finding]:
    """`versions` may carry local versions. With an environment, its files count and the versions only label them."""
    version = versions.get("torch")
    build = installed_build(environment, target, knowledge) if environment else None
    proven = build is not None
    if version and not build and (build := build_of(version, target, knowledge)):
        proven = _is_settled(build, versions, target)

    found = []
    for machine in target.machines:
        in_use = environment and build and build.cuda and machine.fault != "not-installed"
        if finding := driver_finding(machine, "error" if in_use else "warning"):
            found.append(finding)
    if build:
        found += _build_findings(build, proven, target, knowledge)
        found += companion_findings(versions, build, proven, target, knowledge, environment)
        if not environment:
            found += _unpublished(build, target, knowledge)
        found += _no_bf16(build, target)
    return list({finding.id: finding for finding in reversed(found)}.values())[::-1]


def _is_settled(build: Build, versions: Mapping[str, str], target: Target) -> bool:
    """Every build on the PyTorch index meets a bare pin too, unless the CUDA runtime is pinned beside it."""
    runtimes = (version for name, version in versions.items() if re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?", name))
    same_runtime = any(numbers(version)[:2] == numbers(build.cuda or "") for version in runtimes)
    return bool(build.local or target.torch_backend or same_runtime)


def _build_findings(build: Build, proven: bool, target: Target, knowledge: Knowledge) -> Iterator[Finding]:
    by_kind: dict[Kind, list[Obstacle]] = {}
    for machine in target.machines:
        for obstacle in obstacles(build, machine, hardware_of(knowledge)):
            by_kind.setdefault(obstacle.kind, []).append(obstacle)
    if not by_kind:
        return
    free = replace(target, torch_backend=None)
    siblings = [other for other in fitting_builds(build.torch, free, knowledge) if other.flavor != build.flavor]
    ways_out = siblings[:1] or _nearest(build, free, knowledge)
    for kind, met in by_kind.items():
        why = f"This build is for {needs(build, target.platform, knowledge)}."
        if not proven and siblings:
            why += " It is what the default index installs for this pin; a build from another index may be in use."
        elif not siblings:
            why += f" No {'other ' if proven else ''}published build of torch {build.torch} runs here."
        if ways_out and (first := ways_out[0]).backend != "pypi":
            why += f" {first.version} runs, from {PYTORCH_INDEX}/{first.backend}."
        sure = any(obstacle.certain for obstacle in met) and (proven or not siblings) and kind != "no-gpu-support"
        severity: Severity = "error" if sure else "warning"
        yield Finding(
            id=f"torch-{kind}",
            severity=severity,
            packages=("torch",),
            message=f"{label(build)} {'; it '.join(dict.fromkeys(obstacle.text for obstacle in met))}",
            why=why,
            error=_ERRORS.get(kind, "") if build.cuda or build.flavor == "cpu" else "",
            evidence="derived" if build.backend == "pypi" and kind.startswith("no-") else "reported",
            fix=tuple(f"torch=={other.version}" for other in ways_out),
            remedy=_remedy(kind, ways_out, target),
        )


def _nearest(build: Build, target: Target, knowledge: Knowledge) -> list[Build]:
    """The closest earlier and later releases that run, at their last patch."""
    builds = runnable(target, knowledge)
    builds = [other for other in builds if other.confirmed] or builds
    series = {numbers(other.torch)[:2]: other for other in builds}.values()
    earlier = [other for other in series if numbers(other.torch) < numbers(build.torch)]
    later = [other for other in series if numbers(other.torch) > numbers(build.torch)]
    return earlier[-1:] + later[:1]


def _remedy(kind: Kind, ways_out: list[Build], target: Target) -> str:
    steps = []
    if kind.startswith("driver"):
        steps.append("change the driver" + (" in Windows" if any(machine.wsl for machine in target.machines) else ""))
    if kind == "no-kernel" and any(len(set(machine.gpus or ())) > 1 for machine in target.machines):
        steps.append("hide that card with CUDA_VISIBLE_DEVICES")
    if kind != "glibc-too-old" and target.platform == "linux-aarch64" and not ways_out:
        steps.append("on a Jetson, use NVIDIA's own torch build for your JetPack")
    text = "; or ".join(steps)
    return text and f"{text[0].upper()}{text[1:]}."


def _unpublished(build: Build, target: Target, knowledge: Knowledge) -> Iterator[Finding]:
    """A pin such as 2.6.0+cu121, which names a build that was never made."""
    if not build.local or build.confirmed or build.archs:
        return
    listed = hardware_of(knowledge).index_builds(build.torch, target.platform)
    published = [other for other in listed if other.cuda and other.confirmed]
    if build.cuda and published and build.torch.replace(".", "").isdigit():
        yield Finding(
            id="torch-build-unknown",
            severity="warning",
            packages=("torch",),
            message=f"the PyTorch index is not known to have {label(build)} for {target.platform}",
            why=f"Its CUDA builds of that release are {', '.join(other.backend for other in published)}.",
            error=f"No matching distribution found for torch=={build.version}",
            evidence="reported",
            source="https://pytorch.org/get-started/previous-versions/",
            fix=tuple(f"torch=={other.version}" for other in published),
        )


def _no_bf16(build: Build, target: Target) -> Iterator[Finding]:
    gpus = (gpu for machine in target.machines for gpu in machine.gpus or ())
    old = next((gpu for gpu in gpus if gpu.capability and within(gpu.capability, "-7")), None)
    if old and build.cuda and within(build.torch, "2.3-"):  # before 2.3 it fails outright, which a rule says
        yield Finding(
            id="bf16-emulated",
            severity="note",
            packages=("torch",),
            message=f"{old} has no native bf16",
            why="torch emulates it there, slowly, and still reports it as supported.",
            evidence="reported",
            remedy="Train with fp16=True and bf16=False.",
        )
