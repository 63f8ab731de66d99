"""What `check` and `lock` have to say about a set of versions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mlpin.errors import Location
from mlpin.matrix.rule import Evidence

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Finding:
    id: str
    """Stable between releases of the knowledge; what `--ignore` takes."""
    severity: Severity
    packages: tuple[str, ...]
    message: str
    """One line: what breaks, with the versions in play."""
    why: str = ""
    error: str = ""
    """The last line that the user would see."""
    evidence: Evidence
    source: str = ""
    fix: tuple[str, ...] = ()
    """Requirements, any one of which clears this finding."""
    remedy: str = ""
    """A way out other than changing versions."""
    where: Location | None = None
