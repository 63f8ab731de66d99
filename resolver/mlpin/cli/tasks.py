"""List the tasks: what each means, and when and where it last ran.

With NAME: what it installs, each stack that it has passed on, and what did not
run. Tasks combine, as in `mlpin lock --task sft --task dpo`; define your own
under [tool.mlpin.task.NAME] in pyproject.toml.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from mlpin.cli.options import add_format, print_json
from mlpin.inputs.requirement import parse_requirement
from mlpin.inputs.settings import load_settings
from mlpin.machine.model import numbers
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.run import SMOKE, Run
from mlpin.matrix.task import Task
from mlpin.matrix.wording import listed
from mlpin.report.style import clean, command, paint, wrap
from mlpin.solver.guide import probes_of, vouches

WIDTH = 80
_LEADING = ("torch", "transformers")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME")
    add_format(parser)


def run(options: argparse.Namespace) -> int:
    own = load_settings(Path()).own_tasks
    knowledge = Knowledge(own_tasks=own)
    tasks, runs = (
        list(map(knowledge.task, [options.name] if options.name else knowledge.task_names())),
        knowledge.runs(),
    )
    if options.format == "json":
        print_json({"tasks": [_data(task, _passes(task, runs), task in own) for task in tasks]})
    elif options.name:
        print("\n".join(_details(tasks[0], _passes(tasks[0], runs))))
    else:
        indent = min(max(len(task.name) for task in tasks), 22) + 2
        for task in tasks:
            summary = f"{task.summary} (yours)" if task in own else task.summary
            print(_row(task.name, summary, indent, "strong"))
            print("\n".join(_row("", line, indent, text_role="dim") for line in _history(task, _passes(task, runs))))
        print("\n`mlpin tasks NAME` says more; `mlpin lock --task NAME` writes a lock.")
    return 0


def _passes(task: Task, runs: Sequence[Run]) -> list[Run]:
    """The newest stack that passed on each Python, platform, device and torch. The last to have run comes first."""
    if not task.probes and not task.command:
        return []
    passing = sorted(
        (run for run in runs if vouches(run, probes_of([task])) and _holds(run, task)),
        key=lambda run: (run.date, *(numbers(run.freeze.get(name, "")) for name in _LEADING), numbers(run.python)),
    )
    newest = {(run.python, run.platform, run.device, run.freeze.get("torch")): run for run in passing}
    return [run for run in reversed(passing) if any(run is kept for kept in newest.values())]


def _holds(run: Run, task: Task) -> bool:
    """Whether a run had what the task requires. Tasks may share a probe."""
    wanted = (parse_requirement(text) for text, _ in task.bounds())
    return all(
        one.marker or (one.name in run.freeze and satisfies(run.freeze[one.name], one.specifier or "*"))
        for one in wanted
    )


def _skipped(task: Task, run: Run) -> dict[str, str]:
    return {stage: why for probe in probes_of([task]) for stage, why in run.probes[probe].skipped.items()}


def _history(task: Task, passes: Sequence[Run]) -> Iterator[str]:
    if not passes:
        yield "Has never run." if task.probes or task.command else "Has no probe, so it has never run."
        return
    last = passes[0]
    torch = f", torch {last.freeze['torch']}" if "torch" in last.freeze else ""
    yield f"Ran {last.date}: {_device(last)}, {last.platform}, Python {last.python}{torch}."
    if skipped := _skipped(task, last):
        yield f"Not run: {listed(list(skipped), most=9)}."


def _details(task: Task, passes: Sequence[Run]) -> Iterator[str]:
    indent = 11
    yield paint(clean(task.name), "strong")
    yield from (*wrap(task.summary, most=WIDTH), "")
    bounds = task.bounds()
    rows = {
        "Installs": [", ".join(text for text, why in bounds if not why), *(f"{t} ({why})" for t, why in bounds if why)],
        "You add": [task.checkout],
        "Probes": [", ".join((SMOKE, *task.probes))],
        "Command": [command(task.command) if len(task.command) > 1 else "".join(task.command)],
        "Passed": [_stack(run) for run in passes] or ["never"],
        "Not run": [f"{stage}: {why}" for stage, why in _skipped(task, passes[0]).items()] if passes else [],
        "Note": [task.note],
    }
    for label, lines in rows.items():
        for at, line in enumerate(filter(None, lines)):
            yield _row("" if at else label, line, indent, "strong")


def _stack(run: Run) -> str:
    versions = "".join(f", {name} {run.freeze[name]}" for name in _LEADING if name in run.freeze)
    return f"{run.date} {_device(run)}, {run.platform}, {run.python}{versions}"


def _device(run: Run) -> str:
    return "CPU" if run.device == "cpu" else run.device


def _row(label: str, text: str, indent: int, label_role: str = "dim", text_role: str = "") -> str:
    lines = [paint(line, text_role) if text_role else line for line in wrap(text, indent, WIDTH)]
    gap = " " * (indent - len(label)) if len(label) < indent else "\n" + " " * indent
    return (label and paint(clean(label), label_role)) + gap + f"\n{' ' * indent}".join(lines)


def _data(task: Task, passes: Sequence[Run], own: bool) -> dict[str, object]:
    def about(run: Run) -> dict[str, object]:
        place = {key: getattr(run, key) for key in ("id", "date", "python", "platform", "device")}
        versions = {name: run.freeze[name] for name in _LEADING if name in run.freeze}
        return {**place, "packages": versions, "skipped": _skipped(task, run)}

    runs = list(map(about, passes))
    requires = [{"requirement": text, "reason": why} for text, why in task.bounds()]
    return {**asdict(task), "requires": requires, "own": own, "last_run": next(iter(runs), None), "runs": runs}
