"""Installs a trial, probes it and records the outcome, unless that is already known."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement

from mlpin.errors import MlpinError
from mlpin.lab.probe import ProbeError, run_probes
from mlpin.lab.record import record
from mlpin.lab.sandbox import Sandbox
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import canonical
from mlpin.matrix.run import SMOKE, Run
from mlpin.matrix.task import Task
from mlpin_knowledge.probes import VERSIONS

ACCUMULATION = "accumulation"
SLOW_TO_BUILD = ("numpy", "pandas", "pyarrow", "safetensors", "tokenizers")


@dataclass(frozen=True, slots=True)
class Trial:
    """An environment to try."""

    python: str
    requirements: tuple[str, ...]
    as_of: str | None = None
    """The last day from which unpinned packages may come."""
    constraints: tuple[str, ...] = ()
    """Pins that bind only what the requirements bring in."""

    @property
    def names(self) -> set[str]:
        return {canonical(Requirement(line).name) for line in self.requirements}


def serves(freeze: Mapping[str, str], task: Task) -> bool:
    wanted = [Requirement(text) for text, _ in task.bounds()]
    return all(canonical(one.name) in freeze and freeze[canonical(one.name)] in one.specifier for one in wanted)


class Lab:
    def __init__(self, knowledge: Knowledge, folder: Path, platform: str, keep_free: int, gpu: bool = False) -> None:
        """`folder` holds the sandboxes. Work stops when under `keep_free` GB are left beside it."""
        self.knowledge, self.folder, self.platform, self.keep_free = knowledge, folder, platform, keep_free
        self.runs = [run for run in knowledge.runs() if (run.platform, run.device != "cpu") == (platform, gpu)]
        self.tasks = [knowledge.task(name) for name in knowledge.task_names()]

    def resolve(self, trial: Trial) -> dict[str, str]:
        options = [word for name in SLOW_TO_BUILD for word in ("--only-binary", name)]
        if trial.as_of:
            options += ["--exclude-newer", f"{date.fromisoformat(trial.as_of) + timedelta(days=1)}T00:00:00Z"]
            for pin in map(Requirement, (*trial.requirements, *trial.constraints)):
                if any(bound.operator == "==" for bound in pin.specifier):
                    options += ["--exclude-newer-package", f"{pin.name}=false"]
        return self._sandbox(trial.python, "resolver").resolve(
            trial.requirements, *options, constraints=trial.constraints
        )

    def probes_for(self, freeze: Mapping[str, str]) -> Iterator[str]:
        yield SMOKE
        if {"torch", "transformers", "accelerate"} <= freeze.keys():
            yield ACCUMULATION
        probes = {probe for task in self.tasks if serves(freeze, task) for probe in task.probes}
        # In some releases of trl, importing GRPOConfig spoils every other TrainingArguments in the process.
        yield from sorted(probes, key=lambda probe: (probe == "grpo", probe))

    def run(self, trial: Trial, probes: tuple[str, ...] = ()) -> Run:
        """Without `probes`, every probe that applies. Raises InstallError for a trial that cannot be installed."""
        freeze = self.resolve(trial)
        wanted = tuple(dict.fromkeys((SMOKE, *probes) if probes else self.probes_for(freeze)))
        for run in self.runs:
            if (run.python, run.freeze) == (trial.python, freeze) and _settles(run, wanted):
                return run
        if shutil.disk_usage(self.folder).free < self.keep_free * 10**9:
            raise MlpinError(f"under {self.keep_free} GB of disk are free; make room (`uv cache clean`) and run again")
        # One sandbox for each torch: between its trials only the small packages change.
        box = self._sandbox(trial.python, f"torch-{freeze.get('torch')}")
        box.sync(freeze)
        probed = run_probes(box.python, wanted, bytecode=self.folder.parent / "bytecode")
        if not probed.outcomes:
            raise ProbeError("no probe applies to these packages")
        run = record(
            self.knowledge.root,
            probed,
            python=trial.python,
            platform=self.platform,
            freeze=freeze,
            requested=trial.names,
            as_of=trial.as_of,
        )
        self.runs.append(run)
        return run

    def _sandbox(self, python: str, name: str) -> Sandbox:
        return Sandbox.create(self.folder / f"{python}-{name}", python)


def _settles(run: Run, probes: tuple[str, ...]) -> bool:
    current = {name for name, outcome in run.probes.items() if outcome.version == VERSIONS.get(name)}
    return current >= set(probes) or (SMOKE in current and not run.passed(SMOKE))
