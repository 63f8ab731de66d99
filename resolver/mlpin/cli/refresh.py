"""Derive the knowledge from the wheels on an index again.

Only what is new is downloaded, and an interrupted run resumes. The result goes
into the knowledge folder: the one in this checkout, or the one that
MLPIN_KNOWLEDGE names.
"""

from __future__ import annotations

import argparse
from datetime import date, datetime, timezone

from mlpin.cli.options import progress
from mlpin.derive.refresh import refresh
from mlpin.files import knowledge_dir
from mlpin.index.releases import Index
from mlpin.matrix.rule import canonical


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", type=canonical, metavar="PACKAGE", help="default: all that are covered")
    parser.add_argument("--until", type=day, metavar="YYYY-MM-DD", help="leave out files uploaded after this day")
    parser.add_argument("--index-url", default="", metavar="URL", help="a simple index with upload times")


def day(text: str) -> date:
    return date.fromisoformat(text)


def run(options: argparse.Namespace) -> int:
    today = datetime.now(timezone.utc).date()
    until = min(options.until or today, today).isoformat()
    for problem in refresh(knowledge_dir(), Index(options.index_url), options.packages, until, progress):
        print(f"counted as unknown: {problem}")
    return 0
