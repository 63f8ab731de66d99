"""The findings on one subject."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from mlpin.checking.subject import Subject, with_build
from mlpin.inputs.model import Wanted
from mlpin.machine.diagnose import hardware_findings
from mlpin.machine.model import Target
from mlpin.matrix.axis import as_release, is_version, satisfies
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Matrix, Versions
from mlpin.matrix.verdict import findings, in_order
from mlpin.matrix.wording import listed
from mlpin.solver import demands as asked


@dataclass(frozen=True, kw_only=True, slots=True)
class Fix:
    """The smallest joint change that clears every error that versions can clear."""

    pins: Versions = field(default_factory=dict)
    """The new version of each package that moves or is added. Empty for one whose releases mlpin does not know."""
    bounds: Versions = field(default_factory=dict)
    """The specifiers to write: exact where the subject is, and a bound where it is loose."""
    undeclared: Versions = field(default_factory=dict)
    """The packages among them that nothing declares, each with the one that imports it."""
    python: str | None = None
    torch_backend: str | None = None
    """Set where some of the pins come from the PyTorch index."""

    @property
    def requirements(self) -> list[str]:
        return [
            f"{name}=={version}" if version else name + self.bounds.get(name, "") for name, version in self.pins.items()
        ]


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    subject: Subject
    predicted: Versions
    """What an installer would pick, on the knowledge date, for the covered packages that are not pinned."""
    covered: tuple[str, ...]
    """The packages of which mlpin knows more than their metadata."""
    findings: tuple[Finding, ...]
    ignored: tuple[Finding, ...]
    fix: Fix


def judge(subject: Subject, knowledge: Knowledge, ignore: Collection[str] = ()) -> Verdict:
    predicted, found = ({}, []) if subject.closed else _predict(subject, knowledge)
    complete = subject
    if predicted:
        complete = with_build(replace(subject, versions={**predicted, **subject.versions}), knowledge)
    matrix, versions = Matrix(knowledge, subject.target, complete.context), complete.versions
    places = asked.places(subject.demands)

    conflicts = asked.without_compiling(matrix.broken(versions, closed=subject.closed), subject.demands)
    for name, version in {} if subject.is_installed else versions.items():
        obstacles = matrix.obstacles(name, matrix.axis(name).bit(version)) if matrix.axis(name).covered else ()
        conflicts += (conflict for conflict in obstacles if conflict.rule.evidence == "declared")
    direct = findings(matrix, conflicts, versions, places) + _contradictions(subject)
    if any(finding.severity == "error" and finding.evidence == "declared" for finding in direct):
        found = []  # the chain of reasons would only say the same at greater length
    known = {name: version for name, version in versions.items() if is_version(version)}
    told = {finding.id.replace("-built-for-torch", "-other-torch") for finding in direct}
    direct += [
        replace(finding, where=finding.where or next(filter(None, map(places.get, finding.packages)), None))
        for finding in hardware_findings(known, _as_indexed(subject), knowledge, subject.environment)
        if finding.id not in told
    ]
    found += [_as_predicted(finding, matrix, subject, predicted) for finding in direct]
    found += _unknowns(matrix, subject, predicted)
    if subject.code:
        found = list(subject.code.explained(found, versions, knowledge, subject.context.own_links))

    kept = in_order(finding for finding in found if finding.id not in ignore)
    fix = Fix()
    if any(finding.severity == "error" for finding in kept):
        from mlpin.checking.fix import smallest_fix

        fix = smallest_fix(complete, predicted, kept, knowledge, ignore)
    return Verdict(
        subject=subject,
        predicted=predicted,
        covered=tuple(name for name in knowledge.packages if _is_known(matrix, name, versions.get(name, ""))),
        findings=kept,
        ignored=tuple(finding for finding in found if finding.id in ignore),
        fix=fix,
    )


def _is_known(matrix: Matrix, name: str, version: str) -> bool:
    if not is_version(version):
        return False
    axis = matrix.axis(name)
    return name in matrix.context.own_links or axis.release(axis.bit(version)).state != "unread"


def _as_indexed(subject: Subject) -> Target:
    """`torch==2.5.1+cu118` alone names no index, so a bare torchvision beside it is still the default index's."""
    plain = all(file.kind in ("requirements", "pip-list") and not file.index_options for file in subject.files)
    by_suffix = plain and "+" in subject.versions.get("torch", "")
    return replace(subject.target, torch_backend=None) if by_suffix else subject.target


def _predict(subject: Subject, knowledge: Knowledge) -> tuple[Versions, list[Finding]]:
    """What an installer would pick, or else why it would find nothing."""
    from mlpin.solver.installer import declared_only, installer_picks
    from mlpin.solver.problem import Problem
    from mlpin.solver.refusal import clashes, loosened

    matrix = Matrix(knowledge, subject.target, subject.context)
    picks = installer_picks(matrix, subject.demands)
    if picks is None and subject.is_installed:  # conda has builds of its own
        picks = installer_picks(matrix, subject.demands, wheels=False)
    if picks is None:
        return {}, clashes(Problem(matrix, loosened(matrix, subject.demands), declared_only), subject.demands)
    return {name: version for name, version in picks.items() if name not in subject.versions}, []


def _as_predicted(finding: Finding, matrix: Matrix, subject: Subject, predicted: Versions) -> Finding:
    """Says which versions are only a prediction. It is less sure beside a package that may cap them."""
    guessed = [name for name in finding.packages if predicted.get(name)]
    if not guessed:
        return finding
    picks = listed([f"{name} {predicted[name]}" for name in guessed])
    why = f"{finding.why} Left unpinned, an installer picks {picks} as of {matrix.knowledge.date}"
    lowerable = [name for name in guessed if any(way.startswith(f"{name}<") for way in finding.fix)]
    cappers = tuple(capper for name in lowerable for capper in matrix.knowledge.packages[name].get("capped-by", ()))
    wanted = (demand.wanted for demand in subject.demands if not matrix.axis(demand.wanted.name).covered)
    held = [w.name for w in wanted if w.name.startswith(cappers) and re.search("<|==|~=", w.specifier)]
    held += [demand.wanted.name for demand in subject.demands if lowerable and _is_opaque(demand.wanted, matrix)]
    if held:
        return replace(finding, severity="warning", why=f"{why}, unless {listed(held, last='or')} holds it back.")
    return replace(finding, why=f"{why.strip()}.")


def _is_opaque(wanted: Wanted, matrix: Matrix) -> bool:
    """Whether a requirement is somebody's repository, which may bound anything."""
    return (
        "://" in wanted.url
        and not wanted.pin
        and not wanted.url.startswith("file:")
        and not matrix.axis(wanted.name).covered
    )


def _contradictions(subject: Subject) -> list[Finding]:
    """Lines that rule out a version that another line pins."""
    return [
        Finding(
            id=f"{demand.wanted.name}-asked-twice",
            severity="error",
            packages=(demand.wanted.name,),
            message=f"{demand}, but it is also pinned to {pin}",
            evidence="declared",
            where=demand.wanted.where,
        )
        for demand in subject.demands
        if (pin := subject.versions.get(demand.wanted.name))
        and demand.wanted.specifier not in ("", f"=={pin}")
        and not satisfies(pin, demand.wanted.specifier)
        and not (demand.wanted.pin and satisfies(demand.wanted.pin, f"=={pin}"))
    ]


def _unknowns(matrix: Matrix, subject: Subject, predicted: Versions) -> list[Finding]:
    """Unknown is never shown as good."""
    notes = [
        Finding(
            id=f"{wanted.name}-unlisted",
            severity="note",
            packages=(wanted.name,),
            message=f"{wanted.name} is imported but not among these packages, so its use was not checked",
            evidence="declared",
            where=wanted.where,
        )
        for wanted in (demand.wanted for demand in subject.unlisted)
    ]
    places = asked.places(subject.demands)
    for name, version in ({name: "" for name in predicted if not predicted[name]} | dict(subject.versions)).items():
        axis = matrix.axis(name)
        if not axis.covered or name in subject.context.own_links or not (version or name in places):
            continue
        if name in predicted:
            bounds = ",".join(d.wanted.specifier for d in subject.demands if d.wanted.name == name).strip(",")
            message = f"no release known on {matrix.knowledge.date} meets {name}{bounds}, so it was not checked"
        elif not is_version(version):
            cause = "states no version" if subject.environment else "comes from an address that shows no version"
            message = f"{name} {cause}, so it was not checked"
        elif axis.release(axis.bit(version)).state == "unread":
            message = f"{name} {version} is not among the releases known on {matrix.knowledge.date}"
        elif axis.release(axis.bit(version)).state == "yanked" and ".dev" not in version:
            message = f"{name} {version} was yanked from the index by its authors"
        elif not satisfies(version, f"=={as_release(version)}"):
            message = f"{name} {version} is not a final release, and was judged as {as_release(version)}"
        else:
            continue
        where = places.get(name)
        notes.append(
            Finding(
                id=f"{name}-unknown",
                severity="note",
                packages=(name,),
                message=message,
                evidence="declared",
                where=where,
            )
        )
    return notes
