"""Findings as Markdown to paste into a bug report, without credentials or home folders."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mlpin.inputs.model import Skipped
from mlpin.matrix.finding import Finding
from mlpin.report.redact import redact


def render(
    findings: Sequence[Finding], heading: str = "", fix: Sequence[str] = (), skipped: Sequence[Skipped] = ()
) -> str:
    blocks = [f"### mlpin check: {_text(heading)}" if heading else "### mlpin check"]
    blocks += list(map(_finding, findings)) or ["No known fault."]
    if fix:
        blocks.append("\n".join(["Smallest fix:", "", *(f"- {_code(line)}" for line in fix)]))
    if skipped:
        rows = "\n".join(f"- {_code(item.text)} ({_code(str(item.where))}): {_text(item.reason)}" for item in skipped)
        blocks.append(f"<details><summary>Skipped: {len(skipped)}</summary>\n\n{rows}\n\n</details>")
    return "\n\n".join(blocks)


def _finding(finding: Finding) -> str:
    source = redact(finding.source, homes=True)
    cited = f"<{source}>" if re.fullmatch(r"https?://[^\s<>]+", source) else _text(source)
    details = [
        finding.where and f"At {_code(str(finding.where))}",
        _text(finding.why),
        finding.error and f"You would see: {_code(finding.error)}",
        finding.fix and f"Fix: {' or '.join(map(_code, finding.fix))}",
        _text(finding.remedy),
        f"Evidence: {finding.evidence}{cited and f', {cited}'}; id {_code(finding.id)}",
    ]
    return "\n".join([f"**{finding.severity}**: {_text(finding.message)}", "", *(f"- {row}" for row in details if row)])


def _text(text: str) -> str:
    """On one line, with nothing left that would be markup. A mention, as of `@name`, is only inert as code."""
    pieces = re.split(r"((?<!\S)@[\w/-]+)", _line(text))
    escaped = (re.sub(r"[\\`*_\[\]<>&|~#$]|^[-+]|(?<=\d)[.)](?= )", r"\\\g<0>", piece) for piece in pieces)
    return "".join(_code(pieces[at]) if at % 2 else piece for at, piece in enumerate(escaped))


def _code(text: str) -> str:
    line = _line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _line(text: str) -> str:
    return " ".join(redact(text, homes=True).split())
