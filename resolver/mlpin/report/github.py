"""Findings as GitHub Actions workflow commands, which annotate the lines that they point at."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from mlpin.inputs.model import Skipped
from mlpin.matrix.finding import Finding
from mlpin.report.redact import redact

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(
    findings: Sequence[Finding], heading: str = "", fix: Sequence[str] = (), skipped: Sequence[Skipped] = ()
) -> str:
    """Every line is a command, so that no text of the user's can begin one."""
    lines = list(map(_annotation, findings))
    summary = [heading, *(f"Smallest fix: {line}" for line in fix)] if fix or not findings else []
    summary += [] if findings else ["No known fault."]
    summary += [f"Skipped {item.text} ({item.where}): {item.reason}" for item in skipped]
    if any(summary):
        lines.append(_command("notice", {"title": "mlpin"}, summary))
    return "\n".join(lines)


def _annotation(finding: Finding) -> str:
    properties = {"title": f"mlpin: {finding.id}"}
    if finding.where:
        properties["file"] = _from_workspace(Path(finding.where.path))
        properties |= {"line": str(finding.where.line)} if finding.where.line and not finding.where.cell else {}
    body = [finding.message, finding.why, finding.error and f"You would see: {finding.error}"]
    body += [f"Fix: {' or '.join(finding.fix)}" if finding.fix else "", finding.remedy]
    return _command(_LEVELS[finding.severity], properties, body)


def _from_workspace(path: Path) -> str:
    """GitHub finds a file by its path in the repository, whichever folder the step ran in."""
    root, real = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve(), path.resolve()
    return (real.relative_to(root) if real.is_relative_to(root) else path).as_posix()


def _command(level: str, properties: dict[str, str], body: Sequence[str]) -> str:
    pairs = (f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    message = _escaped("\n".join(filter(None, body)))
    return f"::{level} {','.join(pairs)}::{message}"


def _escaped(text: str) -> str:
    return redact(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
