"""Install environments, run the probes in them, and record what happened.

Runs go into the knowledge folder: the one in this checkout, or the one that
MLPIN_KNOWLEDGE names. What is already recorded is not run again, so an
interrupted sweep resumes, and the results of several machines merge by copying
files.
"""

from __future__ import annotations

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from mlpin.cli.options import progress
from mlpin.cli.refresh import day
from mlpin.errors import InputError, unknown
from mlpin.files import scratch_dir
from mlpin.inputs.requirement import parse_requirement
from mlpin.lab import audit, plan
from mlpin.lab.narrow import narrow
from mlpin.lab.precision import Sampler
from mlpin.lab.predict import predict
from mlpin.lab.probe import ProbeError
from mlpin.lab.sandbox import InstallError
from mlpin.lab.sweep import Lab, Trial
from mlpin.machine.detect import detect
from mlpin.machine.hardware import Hardware
from mlpin.machine.model import Machine
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import canonical
from mlpin.matrix.run import SMOKE, STACK, Run


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    sweep = actions.add_parser("sweep", help="run the planned environments")
    sweep.add_argument("series", nargs="*", metavar="SERIES", help=f"{', '.join(plan.SERIES)} (default: all)")
    sweep.add_argument("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run only the I-th of N parts")
    sweep.add_argument("--seed", type=int, default=0, help="for edges and draws")
    sweep.add_argument("--dry-run", action="store_true", help="list the requests; install nothing")
    sweep.set_defaults(action=_sweep)

    one = actions.add_parser("run", help="run one environment, just as uv resolves it")
    one.add_argument("requirements", nargs="+", metavar="REQUIREMENT")
    one.add_argument("--python-version", type=_python, default="3.11", metavar="3.X", help="default: 3.11")
    one.add_argument("--as-of", type=day, metavar="YYYY-MM-DD", help="take what is not pinned from this day")
    one.set_defaults(action=_run_one)

    search = actions.add_parser("narrow", help="find the release at which a recorded failure begins")
    search.add_argument("id", metavar="RUN", help="the id of the run that failed")
    search.add_argument("package", type=canonical, metavar="PACKAGE")
    search.add_argument("--good", required=True, metavar="VERSION", help="an older or newer release that passes")
    search.add_argument("--guess", metavar="VERSION", help="the failing release likeliest to be next to a good one")
    search.set_defaults(action=_narrow)

    actions.add_parser("audit", help="list where rules and runs disagree").set_defaults(action=_audit)

    drawn = actions.add_parser("precision", help="install derived errors drawn at random, and see whether they fail")
    drawn.add_argument("--torch", nargs="+", required=True, metavar="VERSION", help="releases to use: 3 to 7 GB each")
    drawn.add_argument("--count", type=int, default=100, help="default: 100")
    drawn.add_argument("--seed", type=int, default=1)
    drawn.add_argument("--skip", nargs="*", default=["vllm"], metavar="PACKAGE", help="leave out (default: vllm)")
    drawn.set_defaults(action=_precision)

    for action in (sweep, one, search):
        action.add_argument("--keep-free", type=int, default=10, metavar="GB", help="stop at this much (default: 10)")


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a part such as 1/4 or 4/4")
    return int(match[1]), int(match[2])


def _python(text: str) -> str:
    if not re.fullmatch(r"3\.\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as 3.11")
    return text


def run(options: argparse.Namespace) -> int:
    code: int = options.action(Knowledge(), options)
    return code


@contextmanager
def _lab(knowledge: Knowledge, options: argparse.Namespace) -> Iterator[tuple[Lab, Machine]]:
    found = detect(Hardware(knowledge))
    machine = found if found.gpus else Machine(platform=found.platform, gpus=(), glibc=found.glibc)
    with scratch_dir("lab") as folder:
        yield Lab(knowledge, folder, machine.platform, options.keep_free, gpu=bool(machine.gpus)), machine


def _sweep(knowledge: Knowledge, options: argparse.Namespace) -> int:
    for name in options.series:
        if name not in plan.SERIES:
            raise unknown("series", name, plan.SERIES)
    planned = (
        request for name in options.series or plan.SERIES for request in plan.SERIES[name](knowledge, options.seed)
    )
    requests = plan.shard(list(dict.fromkeys(planned)), *options.shard)
    if options.dry_run:
        print(*requests, sep="\n")
        return 0
    with _lab(knowledge, options) as (lab, machine):
        for count, request in enumerate(requests, 1):
            progress(f"[{count}/{len(requests)}] {request}")
            try:
                if trial := predict(knowledge, request, machine):
                    _show(lab.run(trial))
                else:
                    progress("  the matrix allows no such environment")
            except InstallError as error:
                if error.is_outage:
                    raise
                progress(f"  cannot be installed: {error.summary}")
            except ProbeError as error:
                progress(f"  no verdict: {error}")
    return 0


def _run_one(knowledge: Knowledge, options: argparse.Namespace) -> int:
    wanted = [parse_requirement(line) for line in options.requirements]
    if any(one.url or one.extras or one.marker for one in wanted):
        raise InputError("a run is recorded by plain names and versions: give no address, extra or marker")
    with _lab(knowledge, options) as (lab, _):
        as_of = options.as_of and options.as_of.isoformat()
        done = lab.run(Trial(options.python_version, tuple(map(str, wanted)), as_of))
    _show(done)
    return int(any(outcome.failed for outcome in done.probes.values()))


def _narrow(knowledge: Knowledge, options: argparse.Namespace) -> int:
    runs = {run.id: run for run in knowledge.runs()}
    if options.id not in runs:
        raise unknown("run", options.id, runs)
    with _lab(knowledge, options) as (lab, _):
        found = narrow(lab, runs[options.id], options.package, options.good, options.guess, _show)
    for verdict, one in (("passes", found.good), ("fails", found.bad)):
        print(f"{options.package} {one.freeze[options.package]} {verdict} (run {one.id})")
    if found.between:
        print(f"no verdict between them: {', '.join(found.between)}")
    return 0


def _audit(knowledge: Knowledge, options: argparse.Namespace) -> int:
    tasks = [knowledge.task(name) for name in knowledge.task_names()]
    compared = [one for run in knowledge.runs() for one in audit.compare(knowledge, run, tasks)]
    wrong = [one for one in compared if one.is_hole or one.is_false_alarm]
    for one in wrong:
        fault = f"fails, and no rule says so: {one.errors[0]}" if one.errors else f"passes despite {one.rules[0]}"
        print(f"{_heading(one.run)}\n  {one.subject} {fault}")
    for label, group in (("smoke", True), ("other probes", False)):
        own = [one for one in compared if (one.subject == SMOKE) == group]
        failures, passes = [one for one in own if one.errors], [one for one in own if not one.errors]
        print(
            f"{label}: rules explain {sum(not one.is_hole for one in failures)} of {len(failures)} failures,"
            f" and contradict {sum(one.is_false_alarm for one in passes)} of {len(passes)} passes"
        )
    return int(bool(wrong))


def _precision(knowledge: Knowledge, options: argparse.Namespace) -> int:
    verdicts: Counter[str] = Counter()
    with scratch_dir("lab") as folder:
        trials = Sampler(knowledge, folder, options.torch, options.seed).trials(options.skip)
        for trial in islice(trials, max(0, options.count)):
            verdicts[trial.verdict] += 1
            pins = " ".join(f"{name}=={version}" for name, version in trial.pins.items())
            print(trial.verdict, trial.rule.id, pins, trial.last_line, sep="\t", flush=True)
    print(", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common()))
    return int("ran" in verdicts)


def _heading(run: Run) -> str:
    names = dict.fromkeys(name for name in (*STACK, *run.requested) if name in run.freeze)
    return f"{run.id}  Python {run.python}  " + " ".join(f"{name}=={run.freeze[name]}" for name in names)


def _show(run: Run) -> None:
    print(_heading(run))
    for probe, outcome in run.probes.items():
        for stage, error in outcome.failed.items():
            print(f"  {probe} {stage}: {error}")
    print(f"  passed: {', '.join(filter(run.passed, run.probes)) or 'nothing'}", flush=True)
