"""Measures the linker's precision: draws derived errors at random, installs each, and runs what should break."""

from __future__ import annotations

import os
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from mlpin.lab.probe import RUNNER
from mlpin.lab.process import run_process
from mlpin.lab.sandbox import InstallError, Sandbox
from mlpin.machine.model import Machine, Target
from mlpin.matrix.axis import satisfies
from mlpin.matrix.catalog import Release
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Context, Matrix, is_import
from mlpin.matrix.rule import ABSENT, Rule

ATTEMPTS = 3
"""Pairs of releases to try for one rule, until one can be installed."""

_COMPANY = ("setuptools", "numpy")
"""What many releases take for granted."""

_PROGRAM = """
import gc, importlib, os, pathlib, runpy, sys, traceback
runner, bytecode, entry = sys.argv[1:]
runpy.run_path(runner)["share_bytecode"](pathlib.Path(bytecode))
gc.disable()
try:
    top, *rest = entry.split(".")
    found = importlib.import_module(top)
    if entry == "xformers.ops":
        importlib.import_module(entry)
    for name in rest:
        found = getattr(found, name)
    if "Dummy" in type(found).__name__ or rest == ["Accelerator"]:
        found()
    elif rest in (["TrainingArguments"], ["SFTConfig"]):
        found("out")
    elif rest == ["Trainer"]:
        found(importlib.import_module("torch").nn.Linear(1, 1))
except BaseException:
    traceback.print_exc()
    os._exit(1)
os._exit(0)
"""


@dataclass(frozen=True, slots=True)
class Trial:
    rule: Rule
    pins: Mapping[str, str]
    verdict: str
    """`as predicted`; `earlier rule` if another derived error struck first; `other error`; or `ran`."""
    last_line: str


def errors(knowledge: Knowledge, skip: Sequence[str]) -> dict[str, list[Rule]]:
    """The derived rules that `check` reports as errors, by the symbol that is missing."""
    by_symbol: dict[str, list[Rule]] = {}
    for rule in knowledge.all_rules():
        if rule.evidence == "derived" and ":" in rule.id and _entry(knowledge, rule) and not set(skip) & set(rule.when):
            by_symbol.setdefault(re.split("[:@]", rule.id)[1], []).append(rule)
    return dict(sorted(by_symbol.items()))


def _entry(knowledge: Knowledge, rule: Rule) -> str | None:
    main = knowledge.packages.get(rule.packages[0], {}).get("main", ())
    named_first = sorted(rule.breaks, key=lambda entry: entry.rpartition(".")[2] not in rule.error)
    return rule.breaks[0] if is_import(rule) else next((entry for entry in named_first if entry in main), None)


def shows(error: str, output: str) -> bool:
    """Whether a traceback has a rule's `error`, in which `...` stands for any text."""
    pattern = ".*".join(map(re.escape, error.partition(": ")[2].split("...")))
    return re.search(pattern, " ".join(output.split())) is not None


class Sampler:
    def __init__(self, knowledge: Knowledge, folder: Path, torches: Sequence[str], seed: int) -> None:
        self.knowledge, self.folder, self.torches, self.random = knowledge, folder, torches, random.Random(seed)

    def trials(self, skip: Sequence[str]) -> Iterator[Trial]:
        """One for each symbol, in random order, passing over those that cannot be installed."""
        groups = list(errors(self.knowledge, skip).values())
        self.random.shuffle(groups)
        for rule in map(self.random.choice, groups):
            for _ in range(ATTEMPTS):
                try:
                    trial = self._try(rule)
                except InstallError as error:
                    if error.is_outage:
                        raise
                    continue
                if trial:
                    yield trial
                    break

    def _releases(self, package: str, term: str) -> list[Release]:
        releases = self.knowledge.catalog(package).releases
        usable = (each for each in releases if not each.state and (package != "torch" or each.version in self.torches))
        return [release for release in usable if release.wheels and satisfies(release.version, term)]

    def _nearest(self, package: str, term: str, day: str, among: int) -> Release | None:
        def distance(release: Release) -> timedelta:
            return abs(date.fromisoformat(release.date) - date.fromisoformat(day))

        near = sorted(self._releases(package, term), key=distance)[:among]
        return self.random.choice(near) if near else None

    def _try(self, rule: Rule) -> Trial | None:
        """The needing package among its contemporaries, with only what the rule names moved."""
        needer, *others = rule.packages
        if not (releases := self._releases(needer, rule.when[needer])):
            return None
        own, absent = self.random.choice(releases), [name for name in others if rule.when[name] == ABSENT]
        terms = {"torch": "*"} | {name: rule.when[name] for name in others if name not in absent}
        chosen = {name: self._nearest(name, term, own.date, 1 if term == "*" else 5) for name, term in terms.items()}
        moved = {name: release for name, release in chosen.items() if release}
        if len(moved) < len(chosen):
            return None
        pins = {needer: own.version} | {name: release.version for name, release in moved.items()}
        python = "3.10" if satisfies(pins["torch"], "<2.3") else "3.11"
        if not satisfies(python, rule.when.get("python", "*")):
            return None
        box = Sandbox.create(self.folder / f"torch-{pins['torch']}", python)
        freeze = self._resolve(box, pins, own.date, max(release.date for release in (own, *moved.values())))
        installed = {name: version for name, version in freeze.items() if name not in absent}
        box.sync(installed)
        entry = _entry(self.knowledge, rule) or ""
        words: list[str | Path] = [box.python, "-c", _PROGRAM, RUNNER, self.folder / "bytecode", entry]
        done = run_process(words, cwd=box.root, env={**os.environ, "HF_HUB_OFFLINE": "1"}, seconds=600)
        verdict = "ran" if done.code == 0 else "as predicted" if shows(rule.error, done.output) else "other error"
        if verdict == "other error":
            target = Target(python=python, machines=(Machine(platform="linux"),), torch_backend="pypi")
            matrix = Matrix(self.knowledge, target, Context(seen=installed))
            struck = (conflict.rule for conflict in matrix.broken(installed, closed=True))
            if any(other.evidence == "derived" and shows(other.error, done.output) for other in struck):
                verdict = "earlier rule"
        return Trial(rule, pins, verdict, "".join(done.output.strip().splitlines()[-1:])[:300])

    def _resolve(self, box: Sandbox, pins: Mapping[str, str], own_day: str, last_day: str) -> dict[str, str]:
        """The first answer is left in a file, from which uv takes its preferences for the second."""
        wanted = [f"{name}=={version}" for name, version in pins.items()]
        kept = ("--output-file", str(box.file([], "kept.txt")), "--only-binary", ":all:")
        with suppress(InstallError):  # its contemporaries may have no wheels for this Python
            box.resolve([wanted[0], *_COMPANY], *kept, *_until(own_day))
        return box.resolve([*wanted, *_COMPANY], *kept, *_until(last_day))


def _until(day: str) -> tuple[str, str]:
    return "--exclude-newer", str(date.fromisoformat(day) + timedelta(days=2))
