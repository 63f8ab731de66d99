"""Links many files at once, on several cores where that pays."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from mlpin.code.idioms import ScriptNeeds
from mlpin.code.link import link_file
from mlpin.code.model import Reading
from mlpin.linker.outline import without_collector
from mlpin.matrix.knowledge import Knowledge

FILES_PER_PROCESS = 100
"""With fewer, a process spends longer learning the symbols than it saves."""
MOST_PROCESSES = 8


def link_files(paths: Sequence[Path], knowledge: Knowledge) -> list[Reading]:
    # Only a fork is safe from within somebody's program: the other ways to start a process run its main module again.
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    count = min(len(paths) // FILES_PER_PROCESS, len(os.sched_getaffinity(0)), MOST_PROCESSES) if may_fork else 1
    if count < 2:
        return _link(knowledge.root, paths)
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    shares = [paths[at::count] for at in range(count)]
    with ProcessPoolExecutor(count, get_context("fork")) as pool:
        readings = chain.from_iterable(pool.map(partial(_link, knowledge.root), shares))
        by_path = dict(zip(chain.from_iterable(shares), readings, strict=True))
    return [by_path[path] for path in paths]


def _link(root: Path, paths: Sequence[Path]) -> list[Reading]:
    needs = ScriptNeeds(Knowledge(root))
    readings = []
    for path in paths:
        with without_collector():
            readings.append(link_file(path, needs))
    return readings
