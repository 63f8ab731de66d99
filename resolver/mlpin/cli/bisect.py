"""Find the first release of PACKAGE that breaks COMMAND.

Each release is tried in a throwaway layer over your environment, which stays
as it is. Other packages move only where that release demands it. COMMAND exits
0 for good, 125 to skip a release, and anything else for bad. With a --good
that is newer than --bad, it finds the release that brought a fix.

examples:
  mlpin bisect transformers -- python train.py
  mlpin bisect peft --good 0.7.1 --bad 0.14.0 -- pytest -x tests
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import tomlkit

from mlpin.cli.options import add_format, print_json, progress
from mlpin.errors import InputError
from mlpin.files import scratch_dir
from mlpin.inputs.environment import find_environment
from mlpin.inputs.requirement import parse_requirement
from mlpin.inputs.settings import load_settings
from mlpin.lab.bisect import Bisection, Break
from mlpin.lab.install import install, interpreter_for, read_lock
from mlpin.lab.sandbox import throwaway
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import Rule
from mlpin.matrix.wording import listed
from mlpin.report.style import clean, command, paint, paragraph
from mlpin.solver.indexes import choose_indexes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PACKAGE [options] -- COMMAND ..."
    parser.add_argument("package", metavar="PACKAGE")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="run in this folder; it must follow `--`")
    parser.add_argument("--good", metavar="VERSION", help="a release with which it passes; default: found by trying")
    parser.add_argument("--bad", metavar="VERSION", help="one with which it fails; default: the installed or newest")
    parser.add_argument("--python", metavar="PATH", help="the environment to start from")
    parser.add_argument("--lock", type=Path, metavar="FILE", help="start from a lock or a requirements file instead")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="count a longer run as a failure")
    parser.add_argument("--index-url", metavar="URL", help="default: the lock's, then uv's, then pip's")
    add_format(parser)


def run(options: argparse.Namespace) -> int:
    wanted = parse_requirement(options.package)
    if str(wanted) != wanted.name:
        raise InputError(f"name only the package ({wanted.name}); --good and --bad take its versions")
    if options.timeout is not None and not options.timeout > 0:
        raise InputError("--timeout must be above 0")
    stated = [f"--index-url={options.index_url}"] if options.index_url else []
    knowledge = Knowledge(own_rules=load_settings(Path()).own_rules)
    with ExitStack() as stack:
        python = options.python
        if options.lock:
            lock = read_lock(options.lock)
            box = stack.enter_context(throwaway(str(interpreter_for(lock, python))))
            install(lock, box, python, _progress, stated)
            python, stated = str(box.root), [*stated, *lock.content.index_options]
        bisection = Bisection(
            package=wanted.name,
            words=options.command,
            base=find_environment(python),
            knowledge=knowledge,
            indexes=choose_indexes(stated),
            scratch=stack.enter_context(scratch_dir("bisect")),
            seconds=options.timeout,
            progress=_progress,
        )
        _progress(f"Starting from {options.lock or bisection.base.label} (Python {bisection.base.python})")
        found = bisection.run(options.good, options.bad)
    if options.format == "json":
        print_json(_data(bisection, found))
    else:
        print("\n".join(_text(found)) if found else paragraph(_nothing(bisection)))
    return 0 if found else 1


def _progress(message: str) -> None:
    progress(clean(message))


def _data(bisection: Bisection, found: Break | None) -> dict[str, object]:
    return {
        "package": bisection.package,
        "good": found and found.good.version,
        "bad": found and found.bad.version,
        "between": [trial.version for trial in found.between] if found else [],
        "pin": found and found.pin,
        "rule": found and _toml(found.rule),
        "trials": [{**asdict(trial), "reason": clean(trial.reason)} for trial in bisection.trials.values()],
    }


def _text(found: Break) -> Iterator[str]:
    name, good, bad = found.package, found.good, found.bad
    if found.between:
        said = f"The command passes with {name} {good.version} and fails with {bad.version}."
    elif found.is_fix:
        said = f"{name} {good.version} is the first release with which the command passes; {bad.version} fails."
    else:
        said = f"{name} {bad.version} is the first release that breaks the command; {good.version} passes."
    yield "\n" + paragraph(said, role="strong")
    yield paragraph(bad.reason, 2)
    if found.between:
        skipped = listed([trial.version for trial in found.between], most=8)
        yield paragraph(f"The change may be in one that was skipped: {skipped}.")
    if others := sorted({other for other, _ in good.moved.items() ^ bad.moved.items()}):
        yield paragraph(f"{listed(others, most=8)} also changed between the two, and may be the cause.")
    if bad.known:
        yield paragraph(f"mlpin knows this fault as {listed(bad.known)}.")
    pins = [f"{other}=={version}" for other, version in {name: good.version, **good.moved}.items()]
    yield f"\nPin:      {paint(found.pin, 'good')}"
    yield f"Install:  {command(['pip', 'install', *pins])}"
    yield f"\nFor pyproject.toml, so that `check` and `lock` know:\n\n{_toml(found.rule).strip()}"


def _nothing(bisection: Bisection) -> str:
    judged = [trial for trial in bisection.trials.values() if trial.verdict != "skipped"]
    tried = f"{bisection.package} {listed([trial.version for trial in judged], most=6)}"
    if judged[0].verdict == "good":
        return f"Nothing breaks: the command passes with {tried}. If some release fails, name it with --bad."
    return f"The command fails with every release tried ({tried}). If one passes, name it with --good."


def _toml(rule: Rule) -> str:
    when = tomlkit.inline_table()
    when.update(rule.when)
    table = {"id": rule.id, "when": when, "why": rule.why, "error": rule.error, "evidence": rule.evidence}
    return "[[tool.mlpin.rule]]\n" + tomlkit.dumps(table)
