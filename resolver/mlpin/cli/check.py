"""Say what will break, why, and the smallest fix. Offline; runs none of your code.

examples:
  mlpin check                        the active environment, or .venv
  mlpin check .                      a project: its dependency files and code
  mlpin check requirements.txt --gpu V100 --driver 535.104
  mlpin check requirements.txt --fix"""

from __future__ import annotations

import argparse
import sys
from functools import partial

from mlpin.checking.run import CheckResult, check
from mlpin.cli.options import add_format, add_selection, add_target, add_tasks, print_json, progress, target_options
from mlpin.errors import InputError
from mlpin.files import write_atomically
from mlpin.report import text
from mlpin.report.data import check_data
from mlpin.report.style import clean


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="dependency files, scripts, notebooks or folders")
    add_tasks(parser)
    add_selection(parser)
    mend = parser.add_mutually_exclusive_group()
    mend.add_argument("--fix", action="store_true", help="make the smallest fix in the files")
    mend.add_argument("--diff", action="store_true", help="only show what --fix would do")
    parser.add_argument("--ignore", action="append", default=[], metavar="ID", help="leave a finding out; repeatable")
    parser.add_argument("--strict", action="store_true", help="exit 1 on warnings too")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every finding in full")
    add_format(parser, "github", "markdown")
    add_target(parser)


def run(options: argparse.Namespace) -> int:
    if (options.fix or options.diff) and not options.paths:
        raise InputError("--fix and --diff edit files, and install nothing: name a file, or run the printed command")
    checked = partial(
        check,
        *options.paths,
        python=options.python,
        target=target_options(options),
        tasks=options.task,
        extras=options.extra,
        groups=options.group,
        ignore=options.ignore,
    )
    result = checked()
    if options.diff and options.format == "text":
        _mend(result, write=False)
    else:
        if options.fix and _mend(result, write=True):
            result = checked()
        _report(result, options)
    failing = ("error", "warning") if options.strict else ("error",)
    return int(any(finding.severity in failing for finding in result.findings))


def _mend(result: CheckResult, *, write: bool) -> bool:
    """Whether there was anything to edit."""
    from mlpin.edit.plan import plan_fix

    edited = False
    for verdict in filter(lambda verdict: verdict.fix.bounds and verdict.subject.files, result.verdicts):
        plan = plan_fix(verdict.subject.files, verdict.fix.bounds, verdict.subject.target, verdict.fix.torch_backend)
        for edit in plan.edits:
            edited = True
            if write:
                write_atomically(edit.path, edit.after)
                progress(clean(f"Edited {edit.path}: {text.fix_lines(verdict)[-1]}"))
            else:
                sys.stdout.write(edit.diff())
        for instruction in plan.instructions:
            progress(clean(f"To do: {instruction}"))
    return edited


def _report(result: CheckResult, options: argparse.Namespace) -> None:
    if options.format == "json":
        print_json(check_data(result))
    elif options.format == "text":
        blocks = [text.render_verdict(verdict, verbose=options.verbose) for verdict in result.verdicts]
        blocks += [text.render_skipped(result.skipped, verbose=options.verbose)] if result.skipped else []
        print("\n\n".join(blocks))
    else:
        from mlpin.report import github, markdown

        render = github.render if options.format == "github" else markdown.render
        for verdict in result.verdicts:
            skipped = result.skipped if verdict is result.verdicts[-1] else ()
            print(render(verdict.findings, text.heading(verdict), text.fix_lines(verdict), skipped))
