"""Times mlpin beside its peers, in one run, and prints the tables of docs/figures.md.

    python benchmarks/run.py --env PATH [--only check,lock,solve,scale]

PATH is a real environment of 100 or more packages, with pip in it. mlpin, uv and pip-compile come from the
environment that runs this. env-doctor is timed if it is installed in PATH.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import cache
from itertools import islice
from pathlib import Path

from stacks import SIX, draw
from timing import Command, race

import mlpin
from mlpin.files import knowledge_dir
from mlpin.inputs.requirement import parse_requirement
from mlpin.machine.target import resolve_target
from mlpin.matrix.knowledge import Knowledge
from mlpin.solver.demands import Demand
from mlpin.solver.plan import Refusal, Request, plan

BIN = Path(sys.executable).parent
MLPIN, UV = BIN / "mlpin", BIN / "uv"
PYTHON = "{}.{}".format(*sys.version_info)
TARGET = ("--python-version", PYTHON, "--platform", "linux")
BARE = Command([sys.executable, "-c", "pass"])
LOG = """Traceback (most recent call last):
  File "train.py", line 2, in <module>
  File "/venv/lib/python3.10/site-packages/peft/peft_model.py", line 37, in <module>
ImportError: cannot import name 'EncoderDecoderCache' from 'transformers'
"""


def show(title: str, commands: Mapping[str, Command], rounds: int) -> None:
    """The first command is the yardstick."""
    timings = race(commands, rounds)
    yardstick = next(iter(timings.values())).seconds
    print(f"\n| {title} | ms | Times the first row | Peak MB, at most |\n|---|---:|---:|---:|")
    for name, timing in timings.items():
        print(
            f"| {name} | {timing.seconds * 1000:,.0f} | {timing.seconds / yardstick:.1f} | {timing.megabytes:.0f} |",
            flush=True,
        )


def offline_commands(env: Path, settings: Mapping[str, str] | None = None) -> dict[str, Command]:
    """What should feel instant, on inputs that are written here."""
    frozen = subprocess.run([UV, "pip", "freeze", "--python", env], capture_output=True, text=True, check=True).stdout
    files = {
        "freeze/requirements.txt": frozen,
        "loose/requirements.txt": "\n".join(SIX),
        "broken/requirements.txt": "torch==2.0.1\nnumpy==2.2.6\ntransformers==4.36.2\npeft==0.14.0\n",
        "broken/log.txt": LOG,
        "script/requirements.txt": frozen,
        "script/train.py": "from transformers import TrainingArguments\nTrainingArguments('o', warmup_ratio=0.1)\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    subprocess.run([MLPIN, "lock", "--task", "sft", "-o", "sft.lock", *TARGET], capture_output=True, check=True)
    commands = {
        "`check` on a freeze": ["check", "freeze/requirements.txt"],
        "`check` on six loose names": ["check", "loose/requirements.txt"],
        "`check` on broken pins, with the fix": ["check", "broken/requirements.txt"],
        "`check` on a script": ["check", "script/train.py"],
        "`explain`": ["explain", "broken/log.txt", "--env", "broken/requirements.txt"],
        "`lock --plan --task sft`": ["lock", "--plan", "--task", "sft", *TARGET],
        "`lock --check`": ["lock", "--check", "-o", "sft.lock"],
        "`lock`, nothing changed": ["lock", "-o", "sft.lock"],
        "`detect`": ["detect"],
        "`tasks`": ["tasks"],
        "`matrix peft transformers`": ["matrix", "peft", "transformers"],
    }
    return {name: Command([MLPIN, *words], env=settings or {}) for name, words in commands.items()}


def check(env: Path) -> None:
    mine = [MLPIN, "check", "--python", env]
    commands = {
        "`mlpin check`": Command(mine),
        "`mlpin check`, first run": Command(mine, cold=True),
        "`pip check`": Command([env / "bin/python", "-m", "pip", "check"]),
    }
    if (env / "bin/env-doctor").exists():
        commands["`env-doctor check`"] = Command([env / "bin/env-doctor", "check"])
    show(f"An environment of {len(list(env.glob('lib/*/site-packages/*.dist-info')))} packages", commands, 7)
    show("Offline commands", {"`python -c pass`": BARE, **offline_commands(env)}, 11)
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        mlpin.check("freeze/requirements.txt")
        seconds.append(time.perf_counter() - start)
    print(f"\n`mlpin.check()` on the freeze, in a running process: {statistics.median(seconds) * 1000:.0f} ms")


def lock(env: Path) -> None:
    ours, theirs = Path("requirements.lock"), Path("peer.txt")
    requests = {
        "`--task sft`": (["--task", "sft"], SIX),
        "Six names, two pinned, and three others": (
            ["peer.in"],
            [
                "torch",
                "transformers==4.51.1",
                "peft",
                "trl",
                "datasets==3.4.1",
                "accelerate",
                "wandb",
                "einops",
                "scipy",
            ],
        ),
    }
    for title, (words, names) in requests.items():
        Path("peer.in").write_text("\n".join(names))
        commands = {
            "`mlpin lock`": Command([MLPIN, "lock", *words, *TARGET], cold=True, output=ours, codes=[0]),
            "`uv pip compile --generate-hashes`": Command(
                [UV, "pip", "compile", "peer.in", "-o", theirs, "--generate-hashes", "--python", sys.executable],
                cold=True,
                output=theirs,
                codes=[0],
            ),
        }
        compile_ = [BIN / "pip-compile", "peer.in", "-o", theirs]
        slow = {"`pip-compile`, without hashes": Command(compile_, cold=True, output=theirs, codes=[0], most=1)}
        show(f"{title}, cold", commands | slow, 7)


def solve(env: Path) -> None:
    gc.set_threshold(100_000)  # as the command line does
    knowledge, seconds, refused = Knowledge(), [], 0
    knowledge.runs = cache(knowledge.runs)  # reading is timed with the commands; this is the solving
    for python, lines in islice(draw(2027, spread=240), 1001):
        target = resolve_target(mlpin.TargetOptions(platform="linux"), python, detect_gpu=False)
        request = Request(target=target, demands=[Demand(parse_requirement(line), "") for line in lines])
        start = time.perf_counter()
        refused += isinstance(plan(request, knowledge), Refusal)
        seconds.append((time.perf_counter() - start) * 1000)
    timed = sorted(seconds[1:])  # the first also reads the knowledge
    print(f"\n1,000 random stack requests, {refused} refused:", end=" ")
    print(f"median {timed[500]:.0f} ms, 95% {timed[950]:.0f} ms, worst {timed[-1]:.0f} ms")


def scale(env: Path) -> None:
    """Ten times the knowledge: nine more copies of every package's files, and of every run."""
    root = Path(shutil.copytree(knowledge_dir(), "knowledge")).resolve()
    listing = (root / "packages.toml").read_text()
    for copy in range(9):
        for package in Knowledge().packages:
            listing += f"{package}-{copy} = {{}}\n"
            for path in [*root.glob(f"derived/*/{package}.json"), *root.glob(f"rules/{package}.toml")]:
                text = path.read_text().replace(f'"{package}":', f'"{package}-{copy}":')
                path.with_stem(f"{package}-{copy}").write_text(
                    text.replace(f"{{ {package} =", f"{{ {package}-{copy} =")
                )
        for path in knowledge_dir().glob("runs/*/*.json"):
            run = json.loads(path.read_text())
            run["id"] += str(copy)
            (root / "runs" / run["python"] / f"{run['id']}.json").write_text(json.dumps(run))
    (root / "packages.toml").write_text(listing)
    larger = offline_commands(env, {"MLPIN_KNOWLEDGE": str(root)})
    show("At ten times the knowledge", {"`python -c pass`": BARE, **larger}, 7)


def main() -> None:
    parts = {part.__name__: part for part in (check, lock, solve, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--env", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(parts))
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:  # a lock left by one part would change the next one's plans
            os.chdir(scratch)
            parts[name](options.env)
            os.chdir(options.env)


if __name__ == "__main__":
    main()
