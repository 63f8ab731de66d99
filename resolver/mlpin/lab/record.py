"""Writes recorded runs: one file for each environment, so that results from several machines merge by copying."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import date
from pathlib import Path

from mlpin.files import write_atomically
from mlpin.lab.probe import Probed
from mlpin.matrix.run import Run, read_run


def record(
    root: Path,
    probed: Probed,
    *,
    python: str,
    platform: str,
    freeze: Mapping[str, str],
    requested: Iterable[str],
    as_of: str | None = None,
) -> Run:
    """Store what was probed under the knowledge folder `root`, beside earlier outcomes in the same environment."""
    freeze = dict(sorted(freeze.items()))
    digest = hashlib.sha256(json.dumps([python, platform, probed.device, freeze]).encode()).hexdigest()[:10]
    path = root / "runs" / python / f"{digest}.json"
    outcomes = dict(probed.outcomes)
    if path.exists():
        earlier = read_run(path)
        outcomes = {**earlier.probes, **outcomes}
        as_of = earlier.as_of and as_of  # a freeze that was once the newest need not be called held back
    run = Run(
        id=digest,
        python=python,
        platform=platform,
        device=probed.device,
        date=date.today().isoformat(),
        requested=tuple(sorted(set(requested))),
        as_of=as_of,
        freeze=freeze,
        probes=dict(sorted(outcomes.items())),
    )
    write_atomically(path, json.dumps(asdict(run), indent=1) + "\n")
    return run
