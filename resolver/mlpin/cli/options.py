"""Options and output that several commands share."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping

from mlpin.machine.model import PLATFORMS, TargetOptions


def add_format(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", choices=("text", "json", *others), default="text", help="default: text")


def add_tasks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", action="append", default=[], metavar="NAME", help="see `mlpin tasks`; repeatable")


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--extra", action="append", default=[], metavar="NAME", help="include a project's extra")
    parser.add_argument("--group", action="append", default=[], metavar="NAME", help="include a dependency group")


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("target (defaults: [tool.mlpin], then what is detected)")
    group.add_argument("--python", metavar="PATH", help="an interpreter or an environment")
    group.add_argument("--python-version", metavar="3.X")
    group.add_argument("--platform", choices=PLATFORMS, metavar="NAME", help=", ".join(PLATFORMS))
    group.add_argument("--gpu", action="append", default=[], help="a name, sm_XX, gfxNNN, auto or none; repeatable")
    group.add_argument("--driver", metavar="VERSION", help="the NVIDIA driver, such as 535.104")
    group.add_argument("--glibc", metavar="VERSION")
    group.add_argument("--torch-backend", metavar="NAME", help="pypi, cpu, cu126, rocm7.2, ...")
    group.add_argument(
        "--machine", action="append", default=[], metavar="FILE", help="from `mlpin detect --format json`; repeatable"
    )


def target_options(options: argparse.Namespace) -> TargetOptions:
    given = {name: getattr(options, name) for name in TargetOptions.__slots__}
    return TargetOptions(**{**given, "gpu": tuple(options.gpu), "machine": tuple(options.machine)})


def print_json(answer: Mapping[str, object]) -> None:
    print(json.dumps({"schema": 1, **answer}, indent=2))


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
