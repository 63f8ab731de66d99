"""Run the probes: in your environment, or in a throwaway one made from LOCK.

The smoke probe comes first, then the probes and commands of the tasks. Probes
are offline, use tiny random models, and use the GPU if there is one.

examples:
  mlpin verify --task sft
  mlpin verify requirements.lock
  mlpin verify requirements.lock --prepare /scratch/env   (with a network)
  mlpin verify --python /scratch/env                      (with a GPU)
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from mlpin.cli.options import add_format, add_tasks, print_json, progress
from mlpin.errors import InputError
from mlpin.files import own_dir
from mlpin.inputs.environment import find_environment
from mlpin.inputs.settings import load_settings
from mlpin.lab.install import read_lock
from mlpin.lab.prepared import Note, prepare, read_note
from mlpin.lab.probe import Stage
from mlpin.lab.verify import Verification, verify_environment, verify_lock
from mlpin.matrix.knowledge import Knowledge
from mlpin.report.style import clean, command, paint, paragraph, wrap

TRACEBACK_LINES = 14
_ROLES = {"passed": "good", "failed": "error", "skipped": "warning"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lock", nargs="?", type=Path, metavar="LOCK", help="a requirements file or a pylock")
    add_tasks(parser)
    parser.add_argument("--python", metavar="PATH", help="the environment to probe; with LOCK, the interpreter to use")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--prepare", type=Path, metavar="FOLDER", help="only install LOCK there, to be probed later")
    step.add_argument("--record", action="store_true", help="store a passing run as known good, in .mlpin/runs")
    add_format(parser)


def run(options: argparse.Namespace) -> int:
    if options.prepare and not options.lock:
        raise InputError("--prepare needs a LOCK to install")
    if options.lock:
        lock = read_lock(options.lock)
        label, note = str(options.lock), Note(tasks=lock.tasks, direct=lock.direct, for_cpu=lock.for_cpu)
    else:
        environment = find_environment(options.python)
        label, note = environment.label, read_note(environment)
    settings = load_settings(options.lock.parent if options.lock else Path())
    names = tuple(dict.fromkeys(options.task or note.tasks or settings.tasks))
    tasks = list(map(Knowledge(own_tasks=settings.own_tasks).task, names))
    if options.prepare:
        note = Note(tasks=names, direct=note.direct, for_cpu=note.for_cpu)
        prepare(lock, options.python, options.prepare, note, _progress)
        return _prepared(options.prepare.absolute(), options.format)
    if options.lock:
        found = verify_lock(options.lock, tasks, note.direct, options.python, _progress, settings.folder)
    else:
        for_cpu = note.for_cpu or settings.target.gpu == ("none",) or settings.target.torch_backend == "cpu"
        found = verify_environment(environment, tasks, note.direct, _progress, settings.folder, for_cpu)
    stored = None
    if options.record and found.ok:
        stored = os.path.relpath(found.record(own_dir(), tasks))
    if options.format == "json":
        print_json(_data(found, label, names, stored))
    else:
        print("\n".join(_text(found, label, names)))
        if options.record:
            print(f"Recorded as known good in {stored}" if stored else "Nothing was recorded.")
    return 0 if found.ok else 1


def _progress(message: str) -> None:
    progress(clean(message))


def _prepared(folder: Path, format: str) -> int:
    then = command(["mlpin", "verify", "--python", str(folder)], windows=os.name == "nt")
    if format == "json":
        print_json({"prepared": str(folder), "next": then})
    else:
        print(f"Installed; nothing has run yet. The next step needs no network:\n  {then}")
    return 0


def _data(found: Verification, label: str, tasks: Sequence[str], stored: str | None) -> dict[str, object]:
    return {
        "ok": found.ok,
        "subject": label,
        "python": found.target.python,
        "platform": found.target.platform,
        "device": found.device,
        "tasks": tasks,
        "stages": [{key: clean(value) for key, value in asdict(stage).items()} for stage in found.stages],
        "blamed": found.blamed,
        "packages": found.freeze,
        "recorded": stored,
    }


def _text(found: Verification, label: str, tasks: Sequence[str]) -> Iterator[str]:
    heading = [label, f"Python {found.target.python}", found.target.platform, ", ".join(tasks)]
    yield paint(clean(" · ".join(filter(None, heading))), "dim") + "\n"
    indent = max(len(stage.probe) for stage in found.stages) + 11
    for probe in dict.fromkeys(stage.probe for stage in found.stages):
        own = [stage for stage in found.stages if stage.probe == probe]
        passed = ", ".join(stage.name for stage in own if stage.state == "passed")
        for state, text in [("passed", passed), *((one.state, _reason(one)) for one in own if one.state != "passed")]:
            if text:
                lines = f"\n{' ' * indent}".join(wrap(text, indent))
                yield f"{paint(state.ljust(9), _ROLES[state])}{clean(probe).ljust(indent - 9)}{lines}"
    if traceback := next((stage.traceback for stage in found.having("failed") if stage.traceback), ""):
        yield "\nThe first failure ends:"
        yield from (paint(f"  {clean(line)}", "dim") for line in traceback.strip().splitlines()[-TRACEBACK_LINES:])
    counts = ", ".join(f"{len(found.having(state))} {state}" for state in _ROLES if found.having(state))
    device = "the CPU, which shows nothing about a GPU" if found.device == "cpu" else found.device
    yield "\n" + paragraph(f"{counts}, on {device}." if found.freeze else "The lock does not install.", role="strong")
    if found.blamed:
        yield paragraph(f"The failure is in {', called from '.join(found.blamed[:3])}. `mlpin check` may know a fix.")


def _reason(stage: Stage) -> str:
    return stage.text if stage.name == "all" or stage.probe == "install" else f"{stage.name}: {stage.text}"
