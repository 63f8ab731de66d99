"""Show this machine, and the newest torch build that runs on it.

To lock for a machine from elsewhere:
  mlpin detect --format json > node.json     on that machine
  mlpin lock --machine node.json ...         anywhere

The target options describe another machine instead:
  mlpin detect --gpu V100 --driver 580
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict

from mlpin.cli.options import add_format, add_target, print_json, target_options
from mlpin.errors import InputError, MlpinError
from mlpin.inputs.environment import python_version
from mlpin.machine.builds import Unfit, choose_build, needs, runnable
from mlpin.machine.faults import driver_finding
from mlpin.machine.model import PYTORCH_INDEX, Build, Machine, Target
from mlpin.machine.stored import machine_data
from mlpin.machine.target import resolve_target
from mlpin.matrix.conditions import installs_on
from mlpin.matrix.knowledge import Knowledge
from mlpin.report.style import paragraph


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_format(parser)


def run(options: argparse.Namespace) -> int:
    # [tool.mlpin] is left out on purpose: it describes where a project runs, and the question here is this machine.
    target = resolve_target(target_options(options), _python(options.python), detect_gpu=True)
    if len(target.machines) > 1:
        raise InputError("detect shows one machine; `mlpin lock --plan` finds the build for several")
    machine, knowledge = target.machines[0], Knowledge()
    newest, fault = _newest(target, knowledge), driver_finding(machine, "error")
    if options.format == "json":
        torch = {"reason": newest.reason} if isinstance(newest, Unfit) else _build_data(newest, target, knowledge)
        findings = [asdict(fault)] if fault else []
        print_json({"machine": machine_data(machine), "python": target.python, "torch": torch, "findings": findings})
    else:
        rows = [*_machine_rows(machine), ("Python", target.python), *_torch_rows(newest, target, knowledge)]
        for name, value in rows:
            print(f"{name:10}{value if name == 'install' else paragraph(value, 10).lstrip()}")
        if fault:
            print(f"\nerror  {paragraph(fault.message, 7).lstrip()}\n{paragraph(fault.remedy, 7)}")
    return 1 if fault or isinstance(newest, Unfit) else 0


def _python(chosen: str | None) -> str:
    """A compute node may have no Python of the user's on its PATH, and that is no reason to say nothing."""
    try:
        return python_version(chosen)
    except MlpinError:
        if chosen:
            raise
        return f"{sys.version_info.major}.{sys.version_info.minor}"


def _newest(target: Target, knowledge: Knowledge) -> Build | Unfit:
    if builds := runnable(target, knowledge):
        return next((build for build in reversed(builds) if build.confirmed), builds[-1])
    releases = knowledge.catalog("torch").releases
    if installable := [release.version for release in releases if installs_on(release, target)]:
        return choose_build(installable[-1], target, knowledge)
    return Unfit(f"no torch release has a wheel for Python {target.python} on this platform")


def _build_data(build: Build, target: Target, knowledge: Knowledge) -> dict[str, object]:
    return {
        "version": build.version,
        "backend": build.backend,
        "cuda": build.cuda,
        "needs": needs(build, target.platform, knowledge),
    }


def _machine_rows(machine: Machine) -> list[tuple[str, str]]:
    platform = machine.platform + " (WSL2)" * machine.wsl + (f", glibc {machine.glibc}" if machine.glibc else "")
    absent = "none" if machine.gpus == () else "unknown" if machine.fault else "none that torch can use is in sight"
    rows = [("platform", platform), *(("GPU", str(gpu)) for gpu in machine.gpus or (absent,))]
    if machine.driver:
        rows.append(("driver", machine.driver + (f", for CUDA {machine.driver_cuda}" if machine.driver_cuda else "")))
    return rows + ([("nvcc", machine.nvcc)] if machine.nvcc else [])


def _torch_rows(newest: Build | Unfit, target: Target, knowledge: Knowledge) -> list[tuple[str, str]]:
    if isinstance(newest, Unfit):
        return [("torch", f"none runs here; {newest.reason}")]
    index = "" if newest.backend == "pypi" else f" --index-url {PYTORCH_INDEX}/{newest.backend}"
    return [
        ("torch", newest.version),
        ("built for", needs(newest, target.platform, knowledge)),
        ("install", f"pip install torch=={newest.version}{index}"),
    ]
