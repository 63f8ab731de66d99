"""The result of `lock`, for a person and as JSON values."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from mlpin.locking.result import Change, LockResult
from mlpin.machine.target import describe
from mlpin.report.data import finding_data
from mlpin.report.redact import redact
from mlpin.report.style import clean, command, paint, paragraph, wrap
from mlpin.report.text import render_findings


def lock_data(result: LockResult) -> dict[str, Any]:
    return {
        "packages": result.packages,
        "torch_backend": result.torch_backend,
        "status": result.status,
        "python": result.target.python,
        "evidence": result.evidence,
        "needs": result.needs,
        "reasons": result.reasons,
        "changes": [{**change._asdict(), "reason": redact(change.reason)} for change in result.changes],
        "constraints": result.constraints,
        "findings": list(map(finding_data, result.findings)),
        "fix": result.fix,
        "lock": result.path and str(result.path),
        "install": result.install,
    }


def render_lock(result: LockResult, shown: Collection[str], *, verbose: bool) -> str:
    """`shown` are the packages worth a line even when nothing held them back."""
    blocks = [paragraph(describe(result.target), role="strong")]
    if result.evidence:
        names = [name for name in [*shown, *result.reasons] if name in result.packages]
        blocks.append(
            _table([(f"{name} {result.packages[name]}", result.reasons.get(name, "")) for name in dict.fromkeys(names)])
        )
    if result.changes:
        blocks.append("Changed from what you asked for:\n" + _table(list(map(_change, result.changes))))
    blocks += render_findings(result.findings, verbose=verbose or not result.ok, brief=result.ok and not verbose)
    if result.fix:
        pins = "  ".join(pin if "==" in pin else f"{pin} (unpinned)" for pin in result.fix)
        blocks.append(f"{paint('Nearest pins that work:', 'good')}  {clean(pins)}")
    if result.ok:
        blocks.append("\n".join(_outcome(result)))
    return "\n\n".join(filter(None, blocks))


def _outcome(result: LockResult) -> list[str]:
    lines = [paragraph(f"{result.status.capitalize()}: {result.evidence}.")] if result.evidence else []
    lines += [paragraph(f"This torch is for {result.needs}.")] if result.needs else []
    if result.path is None:
        return lines
    if result.written and not result.install:
        count = len(result.constraints)
        return [
            *lines,
            paragraph(f"Wrote {count} constraints to {result.path}. Give it to pip, uv or pip-compile with -c."),
        ]
    done = (
        f"Wrote {len(result.packages)} packages to {result.path}." if result.written else f"{result.path} is current."
    )
    windows = result.target.platform == "windows"
    commands = [f"  {paint(clean(command(words, windows=windows)), 'good')}" for words in result.install]
    return [
        *lines,
        paragraph(done + (f" To install, with Python {result.target.python}:" if commands else "")),
        *commands,
    ]


def _change(change: Change) -> tuple[str, str]:
    return f"{change.package} {change.before} -> {change.after or 'dropped'}", change.reason


def _table(rows: Sequence[tuple[str, str]]) -> str:
    width = min(max((len(left) for left, _ in rows), default=0), 44) + 4
    lines = []
    for left, right in rows:
        wrapped = f"\n{' ' * width}".join(paint(line, "dim") for line in wrap(right, width)) if right else ""
        lines.append(f"{f'  {clean(left)}  '.ljust(width)}{wrapped}".rstrip())
    return "\n".join(lines)
