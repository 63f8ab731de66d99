"""From a traceback, a log or a whole bug report to the cause and its remedy.

Versions come from --env or --python, else from the text itself, else from the
environment here.

examples:
  python train.py 2>&1 | mlpin explain
  mlpin explain slurm-1234.out --env requirements.lock

Exits 0 when it names a cause, and 1 when it does not know.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from mlpin.cli.options import add_format, add_target, print_json, progress, target_options
from mlpin.errors import InputError, Location
from mlpin.explain.causes import explain
from mlpin.explain.model import Cause, Scene
from mlpin.explain.scene import scenes
from mlpin.inputs.log import Log, read_log
from mlpin.inputs.settings import load_settings
from mlpin.inputs.text import brief
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.wording import listed
from mlpin.report.style import paint, paragraph

INDENT = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    parser.add_argument("--env", type=Path, metavar="FILE", help="the versions: `pip freeze` output, a lock, ...")
    add_format(parser)
    add_target(parser)


def run(options: argparse.Namespace) -> int:
    log, settings = _read(options.file), load_settings(Path.cwd())
    knowledge = Knowledge(own_rules=settings.own_rules)
    target = target_options(options).over(settings.target)
    for scene in scenes(log, knowledge, target, python=options.python, env_file=options.env):
        causes = explain(scene, knowledge)
        if causes and causes[0].confirmed:
            break
    if options.format == "json":
        print_json({"causes": [asdict(cause) for cause in causes], "versions_from": scene.origin or None})
    else:
        print("\n\n".join(_block(cause, scene) for cause in causes) or _unknown(log))
    return 0 if causes else 1


def _read(name: str) -> Log:
    if name == "-":
        if sys.stdin.isatty():
            progress("Paste the traceback, then press Ctrl-D (on Windows, Ctrl-Z and Enter).")
        return read_log(sys.stdin.buffer, "standard input")
    try:
        with Path(name).open("rb") as file:
            return read_log(file, name)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", Location(brief(name))) from None


def _block(cause: Cause, scene: Scene) -> str:
    ways = " or ".join(cause.fix)
    used = [f"{name} {scene.versions[name]}" for name in cause.packages if name in scene.versions]
    unknown = [name for name in cause.packages if name not in scene.versions and not scene.closed]
    details = (
        cause.why,
        cause.error and f"Explains: {cause.error}",
        ways and f"Fix: {ways}",
        "No change of versions mends this. " * (cause.kind == "usage") + cause.remedy,
    )
    basis = (
        f"[{cause.id}] {cause.evidence}" + (cause.source and f": {cause.source}"),
        used and f"From {scene.origin}: {listed(used)}.",
        unknown and cause.kind == "version" and f"Not known: the version of {listed(unknown)}; --env gives it.",
    )
    return "\n".join(
        [
            paint(cause.kind.ljust(INDENT), "error") + paragraph(cause.message, INDENT, "strong").lstrip(),
            *(paragraph(detail, INDENT) for detail in details if detail),
            *(paragraph(line, INDENT, "dim") for line in basis if line),
        ]
    )


def _unknown(log: Log) -> str:
    first = log.failures[0]
    if not first.kind:
        return "mlpin finds no error that it knows in this text."
    return paragraph(f"mlpin does not know the cause of: {brief(str(first).splitlines()[0])}") + (
        "\n`mlpin check` says whether the versions have a known fault, and `mlpin bisect` finds the release to blame."
    )
