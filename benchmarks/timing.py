"""Times whole commands side by side."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    cold: bool = False
    """Give each run empty caches, and remove `output` before it."""
    output: Path | None = None
    codes: Sequence[int] = (0, 1)
    most: int = 99
    """The most rounds that a slow command takes part in."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    """An upper bound: a child starts with the size of the process that times it."""


def race(commands: Mapping[str, Command], rounds: int) -> dict[str, Timing]:
    """Medians. The commands take turns, so that a busy moment hits them alike; warm ones get a run to settle."""
    for command in commands.values():
        if not command.cold:
            _once(command)
    results: dict[str, list[Timing]] = {name: [] for name in commands}
    for done in range(rounds):
        for name, command in commands.items():
            if done < command.most:
                results[name].append(_once(command))
    return {
        name: Timing(statistics.median(t.seconds for t in timings), max(t.megabytes for t in timings))
        for name, timings in results.items()
    }


def _once(command: Command) -> Timing:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as printed:
        caches = ("MLPIN_CACHE_DIR", "UV_CACHE_DIR", "PIP_CACHE_DIR", "PIP_TOOLS_CACHE_DIR") if command.cold else ()
        env = {**os.environ, **dict.fromkeys(caches, scratch), **command.env}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        if command.cold and command.output:
            command.output.unlink(missing_ok=True)
        start = time.perf_counter()
        process = subprocess.Popen(command.words, env=env, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in command.codes:
            printed.seek(0)
            raise SystemExit(f"{command.words} exited {process.returncode}:\n{printed.read().decode()[-2000:]}")
    return Timing(seconds, usage.ru_maxrss / 1024)
