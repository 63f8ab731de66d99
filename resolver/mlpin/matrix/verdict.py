"""From conflicts to findings: how sure each is, what to call it, and which bounds would clear it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from mlpin.errors import Location
from mlpin.machine.model import Target
from mlpin.matrix.axis import alternatives, as_release, is_version, satisfies
from mlpin.matrix.conditions import on_target
from mlpin.matrix.finding import Finding, Severity
from mlpin.matrix.matrix import UNINSTALLABLE, Conflict, Matrix, Versions, is_import
from mlpin.matrix.rule import BUILD_SUBJECTS
from mlpin.matrix.wording import bounds_around, listed

_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!="}
_SEVERITIES = ("error", "warning", "note")
_EVIDENCE = ("declared", "derived", "ran", "reported")
_A_SEASON, _A_YEAR = 120, 365


def findings(
    matrix: Matrix, conflicts: Iterable[Conflict], versions: Versions, places: Mapping[str, Location] | None = None
) -> list[Finding]:
    """One finding for each conflict that strikes `versions`. `places` says where each package was asked for."""
    found = {}
    for conflict in conflicts:
        labels = {name: versions.get(name) for name in conflict.masks}
        doubt = _doubt(matrix, conflict, versions) if conflict.fatal else ""
        finding = describe(matrix, conflict, labels, "error" if conflict.fatal and not doubt else "warning")
        where = next((places[name] for name in conflict.masks if name in places), None) if places else None
        found[finding.id, finding.message] = replace(
            finding, why=f"{finding.why} {doubt}".strip(), fix=_ways_out(matrix, conflict, versions), where=where
        )
    return list(found.values())


def in_order(found: Iterable[Finding]) -> tuple[Finding, ...]:
    """Errors first, and among them a broken import before what it would hide."""
    return tuple(
        sorted(
            found,
            key=lambda f: (_SEVERITIES.index(f.severity), _EVIDENCE.index(f.evidence), "imported" not in f.message),
        )
    )


def describe(matrix: Matrix, conflict: Conflict, labels: Mapping[str, str | None], severity: Severity) -> Finding:
    """`labels` has the words for the releases of each package, and None for one that is absent."""
    rule = conflict.rule
    return Finding(
        id=rule.id,
        severity=severity,
        packages=tuple(conflict.masks),
        message=_message(matrix, conflict, labels),
        why=rule.why,
        error=rule.error,
        evidence=rule.evidence,
        source=rule.source,
        remedy=rule.remedy,
    )


def _message(matrix: Matrix, conflict: Conflict, labels: Mapping[str, str | None]) -> str:
    rule, target = conflict.rule, matrix.target
    first, *others = conflict.masks
    subject = f"{first} {labels[first] or ''}".strip()
    if rule.evidence == "declared" and others:
        needed = others[0] + rule.when[others[0]].removeprefix("not ")
        found = labels[others[0]]
        if found and found.startswith(("up to ", "from ")):
            return f"{subject} requires {needed}, which rules out the releases {found}"
        return f"{subject} requires {needed}, " + (f"not {found}" if found else "which is not installed")
    present = [f"{name} {labels[name]}".strip() for name in others if labels[name] is not None]
    absent = [name for name in others if labels[name] is None]
    cards = listed(_cards(rule.when.get("gpu", "*"), target))
    drivers = listed(list(dict.fromkeys(machine.driver for machine in target.machines if machine.driver)))
    clauses = (
        present and f"with {listed(present)}",
        absent and f"without {listed(absent, last='or')}",
        "platform" in rule.when and f"on {target.platform}",
        "python" in rule.when and f"with Python {target.python}",
        "gpu" in rule.when and (f"on {cards}" if cards else _no_card(rule.when["gpu"])),
        "driver" in rule.when and f"under driver {drivers}",
    )
    setting = "".join(f" {clause}" for clause in clauses if clause)
    if UNINSTALLABLE in rule.breaks:
        return f"{subject} {'has no wheel' if rule.evidence == 'declared' else 'cannot run'}{setting}"
    if is_import(rule) and (rule.evidence == "derived" or "Import" in rule.error or "ModuleNotFound" in rule.error):
        return f"{subject} cannot be imported{setting}"
    if is_import(rule):
        return f"{subject} {'goes silently wrong' if rule.is_silent else 'fails'}{setting}"
    return f"{subject}{setting} {'silently breaks' if rule.is_silent else 'breaks'} {listed(rule.breaks)}"


def _cards(term: str, target: Target) -> list[str]:
    """The cards that a rule strikes; all of them, if it does not tell them apart."""
    alone = {str(gpu): replace(machine, gpus=(gpu,)) for machine in target.machines for gpu in machine.gpus or ()}
    struck = [card for card, machine in alone.items() if on_target({"gpu": term}, replace(target, machines=(machine,)))]
    return struck or list(alone)


def _no_card(term: str) -> str:
    return "without a GPU" if "none" in term else "on an NVIDIA GPU" if "nvidia" in term else "on this target"


def _doubt(matrix: Matrix, conflict: Conflict, versions: Versions) -> str:
    """Why a conflict that was worked out for other releases may not hold for these. Empty if it does."""
    if conflict.rule.evidence == "declared" or conflict.rule in matrix.context.rules:
        return ""
    package = conflict.rule.packages[0]
    if (
        needed_for := matrix.knowledge.packages.get(package, {}).get("only-for")
    ) and package not in matrix.context.uses:
        return f"It is needed only for {needed_for}."
    # The user's code is linked against the shipped releases, whatever was read from their environment.
    linked = () if conflict.rule.id.startswith("code-") else matrix.context.own_links
    for name, mask in conflict.masks.items():
        axis, version = matrix.axis(name), versions.get(name, "")
        if not (axis.covered and is_version(version)) or name in linked:
            continue
        bit = axis.bit(version)
        unreleased = ".dev" in version and str(as_release(version)) != version
        if unreleased and bit > 1 and not mask & bit >> 1:
            return f"{name} {version} may have been built before that change."
        unread = conflict.rule.evidence == "derived" and axis.release(bit).state == "unread"
        if unread and mask & axis.listed != axis.listed and not (mask & bit >> 1 and mask & axis.listed & bit << 1):
            return f"That is so in the nearest known release; {name} {version} itself has not been read."
    return ""


def _ways_out(matrix: Matrix, conflict: Conflict, versions: Versions) -> tuple[str, ...]:
    ways = []
    for name, mask in conflict.masks.items():
        axis, term = matrix.axis(name), conflict.rule.when.get(name, "*")
        if term.startswith("not "):
            ways.append(name + term.removeprefix("not "))
        elif name not in versions:
            ways.append(name)
        elif name == "torch" and not BUILD_SUBJECTS.isdisjoint(conflict.rule.when):
            continue  # only this release's build was worked out, so the mask says nothing of its neighbours
        elif not axis.covered:
            held = next((part for part in alternatives(term) if versions[name] and satisfies(versions[name], part)), "")
            ways += [name + _OPPOSITES[sign] + bound for sign, bound in re.findall(r"([<>]=?|==) *([^, ]+)", held)]
        elif conflict.rule.evidence != "declared":
            ways += [name + bound for bound in bounds_around(axis, mask, axis.bit(versions[name]))]
    return _sensible(matrix, ways, {name: versions.get(name, "") for name in conflict.masks})


def _sensible(matrix: Matrix, ways: list[str], versions: Versions) -> tuple[str, ...]:
    """Without the ways back to long before all of these releases: a rule's range merely starts there."""
    axes = {name: matrix.axis(name) for name, version in versions.items() if is_version(version)}
    days = {name: axis.days[axis.bit(versions[name]).bit_length() - 1] for name, axis in axes.items() if axis.covered}

    def too_far(way: str) -> int:
        name, _, bound = way.partition("<")
        if name not in days or not is_version(bound) or not (below := axes[name].mask(f"<{bound}")):
            return 0
        patience = _A_SEASON if any(other.startswith(f"{name}>") for other in ways) else _A_YEAR
        return max(0, min(days.values()) - axes[name].days[below.bit_length() - 1] - patience)

    return tuple(way for way in ways if too_far(way) == min(map(too_far, ways)))
