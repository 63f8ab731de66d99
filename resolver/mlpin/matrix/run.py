"""A recorded run: the only source of "known good". Written by `lab.record`, one file for each environment."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpin.errors import InputError, Location
from mlpin.machine.model import PLATFORMS

SMOKE = "smoke"
"""The probe that exercises the main use of whichever stack packages are installed."""
STACK = ("torch", "transformers", "trl", "peft", "accelerate", "datasets")


@dataclass(frozen=True, slots=True)
class Outcome:
    version: int
    """The version of the probe. A pass of an older version no longer counts."""
    failed: Mapping[str, str]
    """The error of each stage that failed."""
    skipped: Mapping[str, str]
    """Why each stage that could not run here did not."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """Stored as `runs/<python>/<id>.json`, with the field names as keys."""

    id: str
    """A digest of the Python, platform, device and freeze."""
    python: str
    platform: str
    device: str
    """`cpu`, or the name of the GPU that the probes used."""
    date: str
    requested: tuple[str, ...]
    """The sorted names that were asked for. The freeze is exactly their closure."""
    as_of: str | None
    """The date to which indirect dependencies were held, or None if they were the newest."""
    freeze: Mapping[str, str]
    probes: Mapping[str, Outcome]

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Run:
        probes = {name: Outcome(**outcome) for name, outcome in data["probes"].items()}
        return cls(**{**data, "requested": tuple(data["requested"]), "probes": probes})

    def passed(self, probe: str) -> bool:
        return probe in self.probes and not self.probes[probe].failed


def read_run(path: Path) -> Run:
    """Users keep runs in their repositories, where a merge or an editor may have damaged one."""
    try:
        run = Run.from_dict(json.loads(path.read_bytes()))
        texts = [run.id, run.python, run.platform, run.device, run.as_of or "", *run.requested]
        texts += [text for one in run.probes.values() for text in (*one.failed.values(), *one.skipped.values())]
        pins = "".join(f"{name}=={version}\n" for name, version in run.freeze.items())
        if (
            all(isinstance(text, str) for text in (*texts, *run.freeze.values()))
            and all(isinstance(outcome.version, int) for outcome in run.probes.values())
            and run.platform in PLATFORMS
            and re.fullmatch(r"\d{4}-\d\d-\d\d", run.date)
            and re.fullmatch(r"(?:[\w.-]+==[\w.!+-]+\n)*", pins)
            and pins.count("\n") == len(run.freeze)
        ):
            return run
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise InputError("this recorded run is damaged; delete it, and record it again", Location(str(path)))
