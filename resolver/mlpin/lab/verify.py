"""Finds out, by running it, whether an environment or a lock does what its tasks promise."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from mlpin.errors import InputError, MlpinError, unknown
from mlpin.files import cache_dir
from mlpin.inputs.environment import find_environment
from mlpin.inputs.installed import origin_of
from mlpin.inputs.model import Environment
from mlpin.lab.blame import blamed, last_words
from mlpin.lab.install import install, interpreter_for, read_lock
from mlpin.lab.probe import Probed, Stage, run_probes
from mlpin.lab.process import run_command
from mlpin.lab.record import record
from mlpin.lab.sandbox import InstallError, throwaway
from mlpin.machine.model import Target, TargetOptions
from mlpin.machine.target import resolve_target
from mlpin.matrix.run import SMOKE, Outcome, Run
from mlpin.matrix.task import Task
from mlpin.solver.demands import of_tasks
from mlpin_knowledge.probes import VERSIONS

IMPORTS = "imports"
COMMAND = "its command"

Progress = Callable[[str], None]


@dataclass(frozen=True, kw_only=True, slots=True)
class Verification:
    target: Target
    """This machine, and the Python that ran."""
    stages: tuple[Stage, ...]
    device: str = "cpu"
    """`cpu`, or the name of the GPU that the probes used."""
    freeze: Mapping[str, str] = field(default_factory=dict)
    blamed: tuple[str, ...] = ()
    """The distributions in the traceback of the first failure, innermost first."""

    @property
    def ok(self) -> bool:
        return not self.having("failed")

    @property
    def error(self) -> str:
        """The first failure, in one line."""
        return next((f"{stage.probe} ({stage.name}): {stage.text}" for stage in self.having("failed")), "")

    def having(self, state: str) -> list[Stage]:
        return [stage for stage in self.stages if stage.state == state]

    def as_run(self, tasks: Iterable[Task]) -> Run:
        """A pass, as a run that is stored nowhere and so has no id."""
        outcomes = {task.command_probe: Outcome(1, {}, {}) for task in tasks if task.command}
        for probe in {SMOKE, *(stage.probe for stage in self.stages if stage.name != COMMAND)} - {IMPORTS}:
            skipped = {stage.name: stage.text for stage in self.having("skipped") if stage.probe == probe}
            outcomes[probe] = Outcome(VERSIONS[probe], {}, skipped)
        return Run(
            id="",
            python=self.target.python,
            platform=self.target.platform,
            device=self.device,
            date=date.today().isoformat(),
            requested=tuple(self.freeze),  # nothing shows that it is the closure of fewer
            as_of=None,
            freeze=self.freeze,
            probes=outcomes,
        )

    def record(self, root: Path, tasks: Iterable[Task]) -> Path:
        """Store a pass under `root` as known good, and return its file."""
        run = self.as_run(tasks)
        probed = Probed(run.device, run.probes, "")
        run = record(root, probed, python=run.python, platform=run.platform, freeze=run.freeze, requested=run.requested)
        return root / "runs" / run.python / f"{run.id}.json"


def verify_lock(
    path: Path,
    tasks: Sequence[Task],
    direct: Sequence[str],
    python: str | None,
    progress: Progress,
    project: Path = Path(),
    index_options: Sequence[str] = (),
) -> Verification:
    """In a throwaway environment. A lock that does not install has failed; an index out of reach is an error.

    `index_options` go before the lock's own, from which credentials were removed.
    """
    lock = read_lock(path)
    _probes_of(tasks)
    with throwaway(str(interpreter_for(lock, python))) as box:
        try:
            install(lock, box, python, progress, index_options)
        except InstallError as error:
            if error.is_outage:
                raise MlpinError(f"cannot install the lock: {error.summary}") from None
            stage = Stage("install", "lock", "failed", error.summary, str(error))
            target = _here(find_environment(str(box.root)))
            return Verification(target=target, stages=(stage,), blamed=error.packages)
        environment, bytecode = find_environment(str(box.root)), cache_dir() / "bytecode"
        return verify_environment(environment, tasks, direct, progress, project, lock.for_cpu, bytecode)


def verify_environment(
    environment: Environment,
    tasks: Sequence[Task],
    direct: Sequence[str],
    progress: Progress,
    project: Path = Path(),
    for_cpu: bool = False,
    bytecode: Path | None = None,
) -> Verification:
    """Smoke, the tasks' probes, the import of `direct` and of what the tasks require, then their commands.

    Commands run in `project`. Unless `for_cpu`, a GPU that torch leaves unused is a failure.
    """
    target, probes = _here(environment), _probes_of(tasks)
    needed = {demand.wanted.name: demand.origin for demand in of_tasks(tasks, target)}
    imports = [name for name in dict.fromkeys([*needed, *direct]) if name in environment.packages]
    probes += [IMPORTS] if imports else []
    probed = run_probes(environment.interpreter, probes, bytecode=bytecode, imports=imports, progress=progress)
    stages = [
        Stage("install", name, "failed", f"{origin} needs {name}, which is not installed")
        for name, origin in needed.items()
        if name not in environment.packages
    ]
    stages += probed.stages
    if "torch" in environment.packages and not for_cpu:
        stages += _unused_gpu(target, probed)
    sound = not any(stage.state == "failed" for stage in stages)
    ran = {stage.probe for stage in stages}
    stages += [Stage(name, "all", "skipped", "not run after the failure") for name in probes[1:] if name not in ran]
    for task in filter(lambda task: task.command, tasks):
        skipped = Stage(task.name, COMMAND, "skipped", "not run after the failure")
        stages.append(_command(task, environment, project, progress) if sound else skipped)
    if not stages:
        raise InputError(f"{environment.label} holds nothing to verify: none of the ML stack, and no task is named")
    failures = (stage.traceback for stage in stages if stage.state == "failed" and stage.traceback)
    return Verification(
        target=target,
        stages=tuple(stages),
        device=probed.device,
        freeze=dict(_freeze(environment)),
        blamed=blamed(next(failures, ""), environment),
    )


def _here(environment: Environment) -> Target:
    return resolve_target(TargetOptions(), environment.python, detect_gpu=True)


def _probes_of(tasks: Sequence[Task]) -> list[str]:
    names = list(dict.fromkeys([SMOKE, *(probe for task in tasks for probe in task.probes if probe != IMPORTS)]))
    if strangers := set(names) - VERSIONS.keys():
        raise unknown("probe", min(strangers), VERSIONS)
    return names


def _unused_gpu(target: Target, probed: Probed) -> Iterator[Stage]:
    """torch falls back to the CPU without a word, and every probe would then pass."""
    cards = [gpu for machine in target.machines for gpu in machine.gpus or () if gpu.vendor == "nvidia"]
    if cards and probed.device == "cpu" and not probed.outcomes.get(SMOKE, Outcome(0, {}, {})).failed:
        why = f"torch cannot use this machine's {cards[0]}; `mlpin check` says why"
        yield Stage(SMOKE, "gpu", "failed", f"{why}. To verify on the CPU, set CUDA_VISIBLE_DEVICES=-1")


def _command(task: Task, environment: Environment, project: Path, progress: Progress) -> Stage:
    progress(f"Running the command of {task.name}: {' '.join(task.command)}")
    done = run_command(task.command, environment.interpreter, project)
    if done.code == 0:
        return Stage(task.name, COMMAND, "passed")
    return Stage(task.name, COMMAND, "failed", last_words(done.output) or f"exit {done.code}", done.output)


def _freeze(environment: Environment) -> Iterator[tuple[str, str]]:
    """What was installed from a checkout is marked, so that its run does not vouch for the release of that number."""
    for name, package in sorted(environment.packages.items()):
        own = origin_of(package).keys() & {"dir_info", "vcs_info"}
        yield name, package.version + ("+source" if own and "+" not in package.version else "")
