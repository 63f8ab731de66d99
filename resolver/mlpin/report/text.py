"""Findings and verdicts, for a person."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mlpin.inputs.model import Skipped
from mlpin.machine.model import PYTORCH_INDEX
from mlpin.machine.target import describe
from mlpin.matrix.finding import Finding
from mlpin.matrix.wording import listed
from mlpin.report.style import clean, command, paint, paragraph, wrap

if TYPE_CHECKING:
    from mlpin.checking.judge import Verdict

INDENT = 9
EVIDENCE = {
    "declared": "declared in the packages' metadata",
    "derived": "derived from the packages' source",
    "ran": "seen in a recorded run",
    "reported": "reported",
}


def render_findings(findings: Sequence[Finding], *, verbose: bool = True, brief: bool = False) -> list[str]:
    """One block each. Unless verbose, further derived breaks between the same packages are only counted.

    With `brief`, the warnings share one block, a headline each.
    """
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        alike = finding.evidence == "derived" and len(finding.packages) > 1 and not (verbose or _on_code(finding))
        groups.setdefault((finding.severity, finding.packages) if alike else finding, []).append(finding)
    short = [first for first, *_ in groups.values() if brief and first.severity == "warning"]
    blocks = [_block(first, len(rest)) for first, *rest in groups.values() if first not in short]
    hint = paragraph("--verbose gives the cause of each, and the way out.", INDENT, "dim")
    return ["\n".join([*map(_headline, short), hint]), *blocks] if short else blocks


def _on_code(finding: Finding) -> bool:
    """Whether its message already names a line of the user's."""
    return finding.message.endswith(f" at {finding.where}")


def _headline(finding: Finding) -> str:
    message = f"\n{' ' * INDENT}".join(paint(line, "strong") for line in wrap(finding.message, INDENT))
    return paint(finding.severity.ljust(INDENT), finding.severity) + message


def _block(finding: Finding, more: int) -> str:
    lines = [_headline(finding)]
    ways = " or ".join(finding.fix)
    details = (
        finding.where and not _on_code(finding) and f"At {finding.where}",
        finding.why,
        finding.error and f"You would see: {finding.error}",
        ways and f"Fix: {ways}",
        finding.remedy and (f"Or: {finding.remedy}" if ways else finding.remedy),
        more and f"{more} more like it between these packages; --verbose lists them.",
    )
    lines += [paragraph(detail, INDENT) for detail in details if detail]
    if finding.severity != "note":
        evidence = EVIDENCE[finding.evidence] + (finding.source and f": {finding.source}")
        lines.append(paragraph(f"[{finding.id}] {evidence}", INDENT, "dim"))
    return "\n".join(lines)


def heading(verdict: Verdict) -> str:
    return f"{verdict.subject.label} · {describe(verdict.subject.target)}"


def fix_lines(verdict: Verdict) -> list[str]:
    """The command for an environment, or the requirements to write in files."""
    fix, environment = verdict.fix, verdict.subject.environment
    lines = [f"use Python {fix.python}"] if fix.python else []
    index = [f"--extra-index-url={PYTORCH_INDEX}/{fix.torch_backend}"] if fix.torch_backend else []
    if environment and fix.pins:
        windows = verdict.subject.target.platform == "windows"
        installer = [str(environment.interpreter), "-m", "pip", "install"]
        if "pip" not in environment.packages:
            installer = ["uv", "pip", "install", "--python", str(environment.interpreter)]
            index = [f"--torch-backend={fix.torch_backend}"] if index else []
        lines.append(command([*installer, *fix.requirements, *index], windows=windows))
    elif fix.bounds:
        lines.append("  ".join([*(name + bound for name, bound in fix.bounds.items()), *index]))
    return lines


def render_verdict(verdict: Verdict, *, verbose: bool) -> str:
    blocks = [paragraph(heading(verdict), role="strong")]
    if predicted := [f"{name} {version}" for name, version in verdict.predicted.items() if version]:
        picks = listed(predicted, most=len(predicted) if verbose else 6)
        blocks[0] += "\n" + paragraph(f"Not pinned, so judged as an installer would pick them: {picks}.", role="dim")
    blocks += render_findings(verdict.findings, verbose=verbose)
    if fix := fix_lines(verdict):
        blocks.append("\n".join(f"{paint('Smallest fix:', 'good')}  {clean(line)}" for line in fix))
        for name, needer in verdict.fix.undeclared.items():
            if name in verdict.fix.bounds:
                blocks[-1] += "\n" + paragraph(f"{needer} imports {name} without declaring it.", role="dim")
    elif any(finding.severity == "error" for finding in verdict.findings):
        blocks.append(paragraph("mlpin knows no change of versions that clears every error."))
    else:
        blocks.append(paragraph(summary(verdict)))
    if verdict.ignored:
        blocks[-1] += "\n" + paragraph(f"Ignored: {listed([finding.id for finding in verdict.ignored])}.", role="dim")
    return "\n\n".join(blocks)


def summary(verdict: Verdict) -> str:
    """For a verdict without errors. It claims no more than was checked."""
    if not verdict.covered:
        return f"Nothing here is a {'release that mlpin knows' if verdict.findings else 'package that mlpin covers'}."
    return f"No known error in {listed(verdict.covered, most=6)}. Only `mlpin verify` shows that they run."


def render_skipped(skipped: Iterable[Skipped], *, verbose: bool) -> str:
    """Entries that were passed over in one file for one reason share a line."""
    groups: dict[tuple[str, str], list[Skipped]] = {}
    for entry in skipped:
        groups.setdefault((entry.where.path, entry.reason), []).append(entry)
    lines = ["Skipped, or read as something else:"]
    for (path, reason), entries in groups.items():
        texts = listed([entry.text for entry in entries], most=len(entries) if verbose else 8)
        place = str(entries[0].where) if len(entries) == 1 else path
        first, *rest = wrap(f"{place}: {reason}" if place.endswith(texts) else f"{place}: {texts}: {reason}", 4)
        lines += [f"  {first}", *(f"    {line}" for line in rest)]
    return "\n".join(lines)
