"""GPUs against the releases of torch, as a grid. A build that fits a card has kernels for it, which is not a run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mlpin.errors import InputError
from mlpin.machine.builds import Unfit, needs
from mlpin.machine.fit import obstacles
from mlpin.machine.gpus import APPLE, find_card, gpu_for
from mlpin.machine.hardware import hardware_of
from mlpin.machine.model import PYTORCH_INDEX, Build, Gpu, Machine
from mlpin.matrix.axis import bits
from mlpin.matrix.finding import Finding
from mlpin.matrix.grid import GPU, Grid, Ground, Reason, Side, State
from mlpin.matrix.matrix import Matrix, comes_with_torch
from mlpin.matrix.survey import Survey, named, run_note


def gpu_grid(survey: Survey) -> Grid:
    """The rows are the target's cards or, where it names none, every architecture that its platform takes."""
    cards = list(_cards(survey))
    reasons: list[Reason] = []
    grounds: list[Ground] = []
    for at, (gpu, _, machine) in enumerate(cards):
        target = replace(survey.target, machines=(replace(machine, gpus=(gpu,)),))
        matrix, row, fitting = Matrix(survey.knowledge, target, survey.context), 1 << at, 0
        for bit in bits(matrix.axis("torch").listed):
            if isinstance(build := matrix.build(bit), Unfit):
                reasons.append(Reason(_unfit(matrix, matrix.axis("torch").version(bit), gpu, build), row, bit))
            elif build:
                fitting |= bit
                reasons.append(Reason(_fit(build, survey), row, bit))
                grounds.append(Ground(_state(build), row, bit))
        reasons += (Reason(finding, row, mask & fitting) for finding, mask in _faults(survey, matrix) if mask & fitting)
        reasons += (Reason(note, row, bit) for note, bit in _runs_on(survey, gpu))
    rows = Side(GPU, [gpu.name for gpu, *_ in cards], [names for _, names, _ in cards], (1 << len(cards)) - 1)
    return Grid(rows, survey.side("torch"), reasons, grounds)


def gpu_evidence(grid: Grid) -> str:
    ran = "Apart from the ran-good cells, none" if any(reason.is_run for reason in grid.reasons) else "None"
    return (
        f"{ran} of this has been run on a GPU. It comes from the targets compiled into the default index's wheels, "
        "and from PyTorch's and NVIDIA's published tables."
    )


def _cards(survey: Survey) -> Iterator[tuple[Gpu, str, Machine]]:
    """Each GPU, its architecture or else the cards that have it, and the machine that it is in."""
    machine = survey.target.machines[0]
    if given := [(gpu, gpu.arch, own) for own in survey.target.machines for gpu in own.gpus or ()]:
        yield from given
        return
    apple = {APPLE: {"cards": ["Apple silicon"]}}
    for arch, groups in (apple if machine.platform == "macos" else hardware_of(survey.knowledge).cards).items():
        names = [n for group, ns in groups.items() if group != "arm" or machine.platform == "linux-aarch64" for n in ns]
        if names and (gpu := gpu_for(arch, arch)):
            ends = dict.fromkeys([names[0], groups.get("cards", names)[-1]])  # enough to label a row
            others = ", ".join(name for name in names if name not in ends)
            yield gpu, ", ".join(ends) + (others and f"; also {others}"), machine


def _state(build: Build) -> State:
    return "unknown" if not build.confirmed else "default-build" if build.backend == "pypi" else "index-build"


def _fit(build: Build, survey: Survey) -> Finding:
    default = build.backend == "pypi"
    index = "" if default else f" --index-url {PYTORCH_INDEX}/{build.backend}"
    return Finding(
        id=build.backend,
        severity="note",
        packages=("torch",),
        message=f"torch {build.version} from the {'default' if default else 'PyTorch'} index "
        + ("fits this GPU" if build.confirmed else "may fit this GPU"),
        why=f"It is built for {needs(build, survey.target.platform, survey.knowledge)}.",
        evidence="derived" if default and build.archs else "reported",
        source="the wheel on the default index" if default and build.archs else "PyTorch's build scripts and pages",
        remedy=f"pip install torch=={build.version}{index}",
    )


def _unfit(matrix: Matrix, version: str, gpu: Gpu, unfit: Unfit) -> Finding:
    """An error only where every build is sure to fail. A gap in the tables, or PTX that may serve, is unknown."""
    hardware, target = hardware_of(matrix.knowledge), matrix.target
    known = [hardware.default_build(version, target.platform), *hardware.index_builds(version, target.platform)]
    builds = [build for build in known if build and target.torch_backend in (None, build.backend)]
    sure = all(any(found.certain for found in obstacles(build, target.machines[0], hardware)) for build in builds)
    if gpu.vendor == "amd" and not target.torch_backend:
        sure = sure and any(build.flavor.startswith("rocm") for build in builds)
    return Finding(
        id="torch-no-build",
        severity="error" if sure else "note",
        packages=("torch",),
        message=f"torch {version} {'cannot' if sure else 'has no build that is known to'} run on {gpu}",
        why=f"By the tables{'' if sure else ', which are not certain here'}, {unfit.reason}.",
        evidence="reported",
    )


def _faults(survey: Survey, matrix: Matrix) -> Iterator[tuple[Finding, int]]:
    """The rules on this card or its driver under which torch, or what comes with it, breaks."""
    for package in (name for name in survey.packages if name == "torch" or comes_with_torch(name)):
        for conflict in matrix.conflicts(package, matrix.axis(package).listed):
            if "torch" in conflict.masks and {"gpu", "driver"} & conflict.rule.when.keys():
                yield named(matrix, conflict, {}, conflict.fatal and len(conflict.masks) == 1), conflict.masks["torch"]


def _runs_on(survey: Survey, gpu: Gpu) -> Iterator[tuple[Finding, int]]:
    axis = survey.axis("torch")
    for run in (run for run in survey.good_runs if run.device != "cpu" and "torch" in run.freeze):
        with suppress(InputError):  # a card that the tables lack has no row
            if find_card(run.device, hardware_of(survey.knowledge)).gpu.arch == gpu.arch:
                yield run_note(run), axis.bit(run.freeze["torch"]) & axis.listed
