"""Runs shipped probes in another interpreter, and reads what they found."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlpin.errors import MlpinError, unknown
from mlpin.lab.process import run_process
from mlpin.matrix.run import Outcome
from mlpin_knowledge import probes

RUNNER = Path(probes.__file__).with_name("runner.py")
TIME_LIMIT = 900
"""Seconds for all probes together. They need about ten."""

_QUIET_AND_OFFLINE = {
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "TOKENIZERS_PARALLELISM": "false",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONOPTIMIZE": "",  # it would turn the probes' assertions off
}


class ProbeError(MlpinError):
    """The probes gave no verdict."""


@dataclass(frozen=True, slots=True)
class Stage:
    probe: str
    name: str
    state: str
    """`passed`, `failed` or `skipped`."""
    text: str = ""
    """The error, or the reason for skipping."""
    traceback: str = ""


@dataclass(frozen=True, slots=True)
class Probed:
    device: str
    """`cpu`, or the name of the GPU."""
    outcomes: Mapping[str, Outcome]
    """Only of the probes that ran: those after a failed `smoke`, or after a crash, do not."""
    log: str
    """What the libraries printed, and the traceback of each failure."""
    stages: tuple[Stage, ...] = ()


def run_probes(
    python: Path,
    names: Sequence[str],
    *,
    bytecode: Path | None = None,
    imports: Sequence[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Probed:
    """Run the probes, in order and in one process.

    `bytecode` is a folder in which environments share theirs. `imports` are the distributions for the probe `imports`.
    """
    for name in names:
        if name not in probes.VERSIONS:
            raise unknown("probe", name, probes.VERSIONS)
    with TemporaryDirectory(prefix="mlpin-probe-") as scratch:
        events = Path(scratch, "events.jsonl")
        events.touch()
        announced: set[str] = set()

        def announce() -> None:
            for name in names:
                if name not in announced and f'"probe": "{name}"'.encode() in events.read_bytes():
                    announced.add(name)
                    progress(f"Probing {name}")

        env = {**_environ(scratch, bytecode), "MLPIN_IMPORTS": " ".join(imports)}
        words: list[str | Path] = [python.absolute(), RUNNER, events, *names]
        done = run_process(words, cwd=scratch, env=env, seconds=TIME_LIMIT, tick=announce)
        if done.code is None:
            raise ProbeError(f"the probes did not finish in {TIME_LIMIT} seconds")
        return _read(map(json.loads, events.read_text(encoding="utf-8").splitlines()), done.code, done.output)


def _environ(scratch: str, bytecode: Path | None) -> dict[str, str]:
    folders = dict.fromkeys(("HF_HOME", "HF_DATASETS_CACHE", "TMPDIR"), scratch)
    # Given several GPUs, Trainer spreads a batch over them, which changes the numbers that probes compare.
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    shared = str(bytecode.absolute()) if bytecode else ""
    return {**os.environ, **_QUIET_AND_OFFLINE, **folders, "CUDA_VISIBLE_DEVICES": gpu, "MLPIN_BYTECODE": shared}


def _read(events: Iterable[dict[str, str]], code: int, log: str) -> Probed:
    device, stages, tracebacks = "cpu", {}, {}
    for event in events:
        device = event.get("device", device)
        stages[event["probe"], event["stage"]] = event["state"], event.get("text", "")
        tracebacks[event["probe"], event["stage"]] = event.get("traceback", "")
    crashed = {key: ("failed", f"the interpreter died (exit {code})") for key in stages if stages[key][0] == "started"}
    if code and not crashed:
        raise ProbeError(f"the probes could not be run (exit {code}): {log.strip()[-500:]}")
    stages.update(crashed)

    def having(probe: str, wanted: str) -> dict[str, str]:
        return {stage: text for (name, stage), (state, text) in stages.items() if (name, state) == (probe, wanted)}

    outcomes = {
        probe: Outcome(probes.probe_version(probe), having(probe, "failed"), having(probe, "skipped"))
        for probe, _ in stages
    }
    return Probed(device, outcomes, log, tuple(Stage(*key, *stages[key], tracebacks[key]) for key in stages))
