"""What `lock` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from mlpin.machine.model import Target
from mlpin.matrix.finding import Finding


class Change(NamedTuple):
    package: str
    before: str
    after: str
    """Empty for a package that was dropped."""
    reason: str


@dataclass(frozen=True, kw_only=True, slots=True)
class LockResult:
    status: Literal["verified", "predicted", "refused", "stale"]
    """`verified`: this very set ran on this Python and platform. `predicted`: no rule forbids it."""
    target: Target
    packages: Mapping[str, str] = field(default_factory=dict)
    torch_backend: str | None = None
    evidence: str = ""
    """What ran and what did not, in a sentence."""
    needs: str = ""
    """The cards and the driver that the torch build can use."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why a package was held back or added."""
    changes: Sequence[Change] = ()
    """The user's own pins that were repaired, retargeted or dropped."""
    constraints: Mapping[str, str] = field(default_factory=dict)
    """The bounds that were written, if only those were asked for."""
    findings: Sequence[Finding] = ()
    fix: Sequence[str] = ()
    """With a refusal: the nearest pins that do work."""
    path: Path | None = None
    """The lock, unless only a plan was asked for."""
    written: bool = False
    install: Sequence[Sequence[str]] = ()
    """The commands that install the lock, in order."""

    @property
    def ok(self) -> bool:
        return self.status in ("verified", "predicted")


def note(name: str, message: str, *packages: str, why: str = "", fix: Sequence[str] = ()) -> Finding:
    return Finding(
        id=name, severity="note", packages=packages, message=message, why=why, evidence="declared", fix=tuple(fix)
    )
