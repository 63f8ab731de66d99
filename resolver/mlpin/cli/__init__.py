"""The command line: the only place that prints or exits.

Each command is a module with `configure(parser)` and `run(options) -> int`, imported only when it is used.
Its docstring is its `--help`.
"""

from __future__ import annotations

import argparse
import codecs
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

from mlpin.errors import MlpinError, unknown

COMMANDS = {
    "check": "say what will break, why, and the smallest fix",
    "lock": "write a complete, hashed lock that runs on the target",
    "verify": "run a task's probes in an environment or a lock",
    "explain": "from a traceback or log to its cause and remedy",
    "bisect": "find the first release that breaks a command",
    "detect": "show this machine and the newest torch that runs on it",
    "tasks": "list the tasks, and when and where each last ran",
    "matrix": "show what works with what",
    "refresh": "derive the knowledge from wheels again (maintainers)",
    "lab": "run environments and record the outcomes (maintainers)",
}
USAGE = """usage: mlpin COMMAND [options]

Locks that run, and true warnings, for the torch and Hugging Face stack.

commands:
{commands}

examples:
  mlpin lock --task ppo-gptj
  mlpin check
  mlpin check requirements.txt train.py

`mlpin COMMAND --help` gives the options. Exit codes: 0 nothing fails,
1 something does, 2 mlpin could not do the job."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line where argparse gives ten of usage, and no credential echoed into a CI log."""
        from mlpin.report.style import clean

        self.exit(2, clean(f"mlpin: {message}; see `{self.prog} --help`\n"))


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` cleans up as Ctrl-C does
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # and a lost terminal
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    gc.set_threshold(100_000)  # loading knowledge makes many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("mlpin", _in_ascii)
        sys.stdout.reconfigure(errors="mlpin")
    try:
        code = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except (MlpinError, OSError) as error:
        from mlpin.report.style import clean

        named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        print(clean(f"mlpin: {named or error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("mlpin: interrupted", file=sys.stderr)
        return 130
    return code


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    """What to print for characters that the locale lacks: a dash for the headings' dot, else an escape."""
    escaped, end = codecs.backslashreplace_errors(error)
    return str(escaped).replace(r"\xb7", "-"), end


def _run(words: list[str]) -> int:
    if not words or words[0] in ("-h", "--help", "help"):
        print(USAGE.format(commands="\n".join(f"  {name:9}{job}" for name, job in COMMANDS.items())))
        return 0 if words else 2
    if words[0] == "--version":
        from importlib.metadata import version

        print("mlpin", version("mlpin"))
        return 0
    if words[0] not in COMMANDS:
        raise unknown("command", words[0], COMMANDS)
    command = import_module(f"mlpin.cli.{words[0]}")
    formatter = partial(argparse.RawDescriptionHelpFormatter, width=79)
    parser = _Parser(prog=f"mlpin {words[0]}", description=command.__doc__, formatter_class=formatter)
    command.configure(parser)
    code: int = command.run(
        parser.parse_intermixed_args(words[1:]) if words[0] in ("check", "lock") else parser.parse_args(words[1:])
    )
    return code
