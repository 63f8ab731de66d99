"""Write a complete, hashed lock that runs on the target.

examples:
  mlpin lock --task ppo-gptj
  mlpin lock requirements.in "torch==2.6.0" -o pylock.toml
  mlpin lock --task sft --gpu V100 --driver 535.104 --plan
  mlpin lock environment.yml --repair
  mlpin lock                         make the existing lock again
  mlpin lock --check                 is it still current?"""

from __future__ import annotations

import argparse

from mlpin.cli.options import add_format, add_selection, add_target, add_tasks, print_json, progress, target_options
from mlpin.locking.run import lock
from mlpin.matrix.knowledge import Knowledge
from mlpin.report.lock import lock_data, render_lock


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="dependency files, folders or requirements")
    add_tasks(parser)
    add_selection(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: requirements.lock; pylock.toml gives PEP 751")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--plan", action="store_true", help="only show the stack: offline, writes nothing")
    mode.add_argument("--check", action="store_true", help="exit 1 if the lock is stale: offline")
    mode.add_argument("--verify", action="store_true", help="install and probe before writing")
    mode.add_argument("--constraints-only", action="store_true", help="write the few bounds that another tool needs")
    parser.add_argument("--upgrade", action="store_true", help="ignore the versions in the existing lock")
    parser.add_argument("--upgrade-package", action="append", default=[], metavar="NAME", help="the same, for one")
    parser.add_argument("--as-of", default="", metavar="DATE", help="the stack of that day, mended where it was broken")
    parser.add_argument("--keep", action="append", default=[], metavar="NAME", help="fit round what is installed")
    parser.add_argument("--repair", action="store_true", help="move the fewest pins that make a freeze work")
    parser.add_argument("--no-hashes", action="store_true", help="one plain file, git and editable lines included")
    parser.add_argument("-v", "--verbose", action="store_true", help="give every warning in full")
    add_format(parser)
    indexes = parser.add_argument_group("indexes (defaults: the input files', then uv's, then pip's)")
    indexes.add_argument("--index-url", default="", metavar="URL")
    indexes.add_argument("--extra-index-url", action="append", default=[], metavar="URL")
    indexes.add_argument("--torch-index", default="", metavar="URL", help="a mirror of the PyTorch index")
    add_target(parser)


def run(options: argparse.Namespace) -> int:
    result = lock(
        *options.inputs,
        tasks=options.task,
        output=options.output,
        python=options.python,
        target=target_options(options),
        extras=options.extra,
        groups=options.group,
        plan=options.plan,
        check=options.check,
        verify=options.verify,
        upgrade=options.upgrade,
        upgrade_packages=options.upgrade_package,
        as_of=options.as_of,
        keep=options.keep,
        repair=options.repair,
        no_hashes=options.no_hashes,
        constraints_only=options.constraints_only,
        index_url=options.index_url,
        extra_index_urls=options.extra_index_url,
        torch_index=options.torch_index,
        progress=progress,
    )
    if options.format == "json":
        print_json(lock_data(result))
    else:
        stack = [name for name, line in Knowledge().packages.items() if not line.get("indirect")]
        print(render_lock(result, stack, verbose=options.verbose))
    return int(not result.ok)
