"""Findings and verdicts, as the values of `--format json`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mlpin.errors import Location
from mlpin.matrix.finding import Finding
from mlpin.report.redact import redact

if TYPE_CHECKING:
    from mlpin.checking.run import CheckResult


def finding_data(finding: Finding) -> dict[str, Any]:
    values = {name: getattr(finding, name) for name in Finding.__slots__ if name != "where"}
    return {name: redact(v) if isinstance(v, str) else v for name, v in values.items()} | _place(finding.where)


def check_data(result: CheckResult) -> dict[str, Any]:
    python = next(filter(None, (verdict.fix.python for verdict in result.verdicts)), None)
    return {
        "findings": list(map(finding_data, result.findings)),
        "fix": result.fix,
        **({"python": python} if python else {}),
        "ignored": [finding_data(finding) for verdict in result.verdicts for finding in verdict.ignored],
        "skipped": [{"text": redact(s.text), "reason": redact(s.reason), **_place(s.where)} for s in result.skipped],
        "checked": [
            {
                "name": verdict.subject.label,
                "python": verdict.subject.target.python,
                "platform": verdict.subject.target.platform,
                "closed": verdict.subject.closed,
                "predicted": verdict.predicted,
                "bounds": verdict.fix.bounds,
            }
            for verdict in result.verdicts
        ],
        "knowledge": result.knowledge_date,
    }


def _place(where: Location | None) -> dict[str, Any]:
    return {"file": where.path, "line": where.line} | ({"cell": where.cell} if where.cell else {}) if where else {}
