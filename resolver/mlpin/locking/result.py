"""What `lock` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from mlpin.inputs.model import Wanted
from mlpin.machine.model import Target
from mlpin.matrix.finding import Finding


class Change(NamedTuple):
    package: str
    before: str
    after: str
    """Empty for a package that was dropped."""
    reason: str


@dataclass(frozen=True, slots=True)
class Fault:
    """Something wrong with the user's requirements, and what `--repair` does about it."""

    findings: Sequence[Finding]
    moves: Mapping[str, str | None]
    """The new pin of each package that moves: empty for any release, and None to drop it."""

    def reason_for(self, name: str) -> str:
        """The most particular of the findings."""
        about = [finding for finding in self.findings if name in finding.packages] or self.findings
        return min(about, key=lambda finding: finding.id == "no-working-set").message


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


def fault(wanted: Wanted, kind: str, message: str, version: str | None) -> Fault:
    """A fault of one line."""
    finding = Finding(
        id=f"{wanted.name}-{kind}",
        severity="error",
        packages=(wanted.name,),
        message=message,
        evidence="declared",
        fix=() if version is None else (wanted.name + (version and f"=={version}"),),
        remedy="Remove the line." if version is None else "",
        where=wanted.where,
    )
    return Fault([finding], {wanted.name: version})
