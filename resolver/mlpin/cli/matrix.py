"""Show what works with what: what ran, links, fails or is unknown. Offline.

examples:
  mlpin matrix trl==0.11.4           one release against each related package
  mlpin matrix trl                   an overview, and the stacks that ran
  mlpin matrix peft transformers     a pair
  mlpin matrix 'trl<0.12' 'transformers>=4.44' --task dpo
  mlpin matrix torch gpu --driver 535.104
  mlpin matrix --html matrix.html    every pair, as one page

Unless the target says otherwise, verdicts are for Linux and any Python."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from mlpin.cli.options import add_format, add_target, add_tasks, print_json, progress, target_options
from mlpin.errors import InputError, unknown
from mlpin.inputs.environment import python_version
from mlpin.inputs.requirement import parse_requirement
from mlpin.inputs.settings import load_settings
from mlpin.machine.model import TargetOptions
from mlpin.machine.target import resolve_target
from mlpin.matrix.axis import is_version
from mlpin.matrix.cards import gpu_grid
from mlpin.matrix.grid import GPU, Grid, Side
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.survey import Survey
from mlpin.report import matrix as report
from mlpin.report.data import finding_data
from mlpin.report.style import clean
from mlpin.solver.python import USUAL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", nargs="?", metavar="A", help="a package, with specifiers to narrow it")
    parser.add_argument("second", nargs="?", metavar="B", help="another, or `gpu` beside torch")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page, which opens on A and B")
    parser.add_argument("-v", "--verbose", action="store_true", help="give every reason and caveat in full")
    add_tasks(parser)
    add_format(parser)
    add_target(parser)


def run(options: argparse.Namespace) -> int:
    if not options.first and not options.html:
        raise InputError("name a package or two, as in `mlpin matrix peft transformers`, or give --html FILE")
    survey = _survey(options)
    words = [word for word in (options.first, options.second) if word]
    if options.second and is_version(options.second):
        raise InputError(f"for one release, write {options.first}=={options.second}")
    sides = [_side(survey, word) for word in words if word.lower() not in (GPU, "gpus")]
    if len(sides) < len(words):
        if [side.name for side in sides] not in ([], ["torch"]):
            raise InputError(f"only torch has a grid against GPUs; try `mlpin matrix {sides[0].name} torch --gpu NAME`")
        if all(machine.gpus == () for machine in survey.target.machines):
            raise InputError("the target has no GPU to compare torch with; name one with --gpu")
        pair: Grid | None = gpu_grid(survey).narrowed(-1, sides[0].asked if sides else -1)
    elif len(sides) == 2:
        if sides[0].name == sides[1].name:
            raise InputError(f"name two different packages, or {sides[0].name} alone")
        pair = survey.grid(sides[0].name, sides[1].name).narrowed(sides[0].asked, sides[1].asked)
    else:
        pair = None

    if options.html:
        from mlpin.report.html import write_page

        write_page(Path(options.html), survey, [pair.rows, pair.columns] if pair else sides)
        progress(clean(f"Wrote {options.html}"))
        if options.format == "json":
            print_json({"html": options.html})
    elif pair:
        _show_pair(survey, pair, options)
    else:
        _show_package(survey, sides[0], options)
    return 0


def _show_pair(survey: Survey, grid: Grid, options: argparse.Namespace) -> None:
    if options.format == "json":
        print_json({**report.survey_data(survey), "grids": [report.grid_data(grid)]})
    else:
        print(report.render_pair(survey, grid, verbose=options.verbose))


def _show_package(survey: Survey, side: Side, options: argparse.Namespace) -> None:
    grids = [survey.grid(side.name, other).narrowed(side.asked, -1) for other in survey.related(side.name, side.asked)]
    if options.format == "json":
        alone = list(map(finding_data, survey.alone(side.name, side.asked)))
        print_json({**report.survey_data(survey), "findings": alone, "grids": list(map(report.grid_data, grids))})
    else:
        render = report.render_release if side.asked.bit_count() == 1 else report.render_overview
        print(render(survey, side, grids, verbose=options.verbose))


def _survey(options: argparse.Namespace) -> Survey:
    """Nothing here depends on this machine unless it is asked for, so that a page means the same to whoever gets it."""
    settings = load_settings(Path())
    knowledge = Knowledge(own_rules=settings.own_rules, own_tasks=settings.own_tasks)
    given = target_options(options)
    if options.python and not given.python_version:
        given = replace(given, python_version=python_version(options.python))
    given = given.over(settings.target)
    placed = given.machine or {gpu.lower() for gpu in given.gpu} - {"none"}
    target = resolve_target(given.over(TargetOptions(platform=None if placed else "linux")), USUAL, detect_gpu=False)
    tasks = [knowledge.task(name) for name in options.task or settings.tasks]
    return Survey(knowledge, target, tasks, any_python=not given.python_version)


def _side(survey: Survey, text: str) -> Side:
    wanted = parse_requirement(text)
    if wanted.url or wanted.marker or wanted.extras:
        raise InputError(f"{text!r}: give a package's name and any specifiers, as in 'trl<0.12'")
    if wanted.name not in survey.packages:
        error = str(unknown("package", wanted.name, [*survey.packages, GPU]))
        covered = f"unknown package {wanted.name!r}; mlpin covers {', '.join(sorted(survey.packages))}"
        raise InputError(error if error.endswith("?") else covered)
    if "+" in wanted.specifier:
        raise InputError(f"{text!r}: give the release alone, and a build of torch with --torch-backend")
    axis = survey.axis(wanted.name)
    if not (asked := axis.mask(wanted.specifier) & axis.listed):
        known = f"{axis.versions[0]} to {axis.versions[-1]}, as of {survey.knowledge.date}"
        near = [axis.version(bit) for bit in _neighbours(survey, wanted.name, wanted.pin)]
        hint = f"; did you mean {' or '.join(near)}?" if near else ""
        raise InputError(f"no known release of {wanted.name} matches {wanted.specifier} (mlpin knows {known}){hint}")
    return replace(survey.side(wanted.name), asked=asked)


def _neighbours(survey: Survey, package: str, pin: str | None) -> list[int]:
    """The releases on either side of a version that does not exist."""
    axis = survey.axis(package)
    if not (pin and is_version(pin)):
        return []
    above = axis.mask(f"<{pin}") + 1
    return [bit for bit in (above >> 1, above) if bit & axis.listed]
