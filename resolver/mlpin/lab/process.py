"""Runs a program that may start others, and leaves none of them running."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from mlpin.errors import InputError

LONGEST_OUTPUT = 1 << 20
GRACE = 3
"""Seconds that a launcher such as torchrun gets to stop its workers, which are in sessions of their own."""


@dataclass(frozen=True, slots=True)
class Finished:
    code: int | None
    """None if it ran out of time."""
    output: str
    """The end of stdout and stderr together."""


def run_process(
    words: Sequence[str | Path],
    *,
    cwd: str | Path,
    env: Mapping[str, str],
    seconds: float | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Finished:
    """`tick` is called a few times a second while it runs."""
    start = time.monotonic()
    with TemporaryFile() as log:
        process = subprocess.Popen(
            words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            while process.returncode is None and (seconds is None or time.monotonic() - start < seconds):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                tick()
            code = process.returncode
        finally:
            _stop(process)
        log.seek(max(log.seek(0, os.SEEK_END) - LONGEST_OUTPUT, 0))
        return Finished(code, log.read().decode(errors="replace"))


def run_command(
    words: Sequence[str],
    python: Path,
    cwd: Path,
    seconds: float | None = None,
    variables: Mapping[str, str] | None = None,
    programs: Path | None = None,
) -> Finished:
    """Run a user's command as if the environment of `python` were active. Its temporary files go with it.

    `programs` is a folder that comes first on PATH.
    """
    if len(words) == 1 and not (cwd / words[0]).exists():
        try:
            words = shlex.split(words[0], posix=os.name != "nt") or words
        except ValueError as error:
            raise InputError(f"cannot read the command {words[0]!r}: {error}") from None
    python, name = python.absolute(), words[0]
    path = os.pathsep.join(map(str, filter(None, (programs, python.parent, os.environ.get("PATH", os.defpath)))))
    env = {key: value for key, value in os.environ.items() if key not in ("PYTHONHOME", "VIRTUAL_ENV")}
    if (python.parents[1] / "pyvenv.cfg").exists():
        env["VIRTUAL_ENV"] = str(python.parents[1])
    if name in ("python", "python3"):
        start = [str(python)]
    elif name.endswith(".py"):
        start = [str(python), name]
    elif found := shutil.which(str(cwd.absolute() / name) if os.sep in name or "/" in name else name, path=path):
        start = [found]
    else:
        raise InputError(f"{name}: no such command")
    with TemporaryDirectory(prefix="mlpin-") as scratch:
        env |= {"PATH": path, "TMPDIR": scratch, "PYTHONUNBUFFERED": "1", "NO_COLOR": "1", **(variables or {})}
        return run_process([*start, *words[1:]], cwd=cwd, env=env, seconds=seconds)


def _stop(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        try:
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(GRACE)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    process.wait()
