"""A rule is a forbidden conjunction: when all of its terms hold, something breaks.

A term maps a subject to alternatives joined by `||`:

    a package   PEP 440 specifiers, `*` for any release, or `absent`     `>=0.14,<0.18 || absent`
    python      specifiers                                               `>=3.12`
    platform    names from `machine.model.PLATFORMS`                     `windows || macos`
    gpu         `none`, a vendor, a model, or compute capabilities       `<8.0 || amd || H20`
    driver      specifiers on the NVIDIA driver version                  `<525`
    cuda        specifiers on the CUDA of the torch build, or `none`     `==12.9`
    backend     `pypi`, or the name of a build on the PyTorch index      `pypi`
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, cast

from mlpin.errors import Location, unknown
from mlpin.tables import Table

Evidence = Literal["declared", "derived", "ran", "reported"]

MACHINE_SUBJECTS = frozenset({"python", "platform", "gpu", "driver"})
BUILD_SUBJECTS = frozenset({"cuda", "backend"})
ABSENT = "absent"


@dataclass(frozen=True, kw_only=True, slots=True)
class Rule:
    id: str
    when: Mapping[str, str]
    """The terms. The first names the package that breaks."""
    breaks: tuple[str, ...]
    """Entry points: `peft` (its import), `trl.DPOTrainer`, `transformers.models.gptj`, or a feature in words."""
    why: str
    """A sentence or two on the cause, with the symbol and the release in which it arrived or left."""
    error: str = ""
    """The last line that the user would see. Empty for a silent fault."""
    evidence: Evidence
    source: str = ""
    """A URL, the ids of recorded runs, or the file in which the need was found."""
    remedy: str = ""
    """A way out other than changing versions."""

    @property
    def is_silent(self) -> bool:
        return not self.error and self.evidence in ("ran", "reported")

    @property
    def packages(self) -> tuple[str, ...]:
        """The packages that the terms name; a term on the torch build names torch."""
        named = ("torch" if subject in BUILD_SUBJECTS else subject for subject in self.when)
        return tuple(dict.fromkeys(name for name in named if name not in MACHINE_SUBJECTS))


def canonical(name: str) -> str:
    """A package name as PEP 503 spells it. (`packaging.utils` costs more to import than `check` can spare.)"""
    return re.sub(r"[-_.]+", "-", name).lower()


def read_rule(data: object, where: Location) -> Rule:
    """A rule as a person wrote it, in the knowledge or in `[tool.mlpin]`."""
    table = Table(data, where, "rule", Rule.__slots__)
    table.label = f"rule {table.text('id')!r}"
    terms = table.table("when")
    evidence = table.text("evidence", "reported")
    if evidence not in ("ran", "reported"):
        raise unknown("evidence", evidence, ("ran", "reported"), where)
    when = {canonical(subject): terms.text(subject) for subject in terms.data}
    packages = [subject for subject in when if subject not in MACHINE_SUBJECTS | BUILD_SUBJECTS]
    if not packages:
        raise table.error("when", "must name at least one package")
    return Rule(
        id=table.text("id"),
        when=when,
        breaks=table.texts("breaks") or (packages[0].replace("-", "_"),),
        why=table.text("why"),
        error=table.text("error", ""),
        evidence=cast("Evidence", evidence),
        source=table.text("source", ""),
        remedy=table.text("remedy", ""),
    )
