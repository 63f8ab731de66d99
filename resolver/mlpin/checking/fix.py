"""The one joint fix that ends a report."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from mlpin.checking.judge import Fix
from mlpin.checking.subject import Subject, installable_on
from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import parse_requirement
from mlpin.machine.builds import companion_version
from mlpin.machine.model import Build
from mlpin.matrix.axis import as_release, satisfies
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Conflict, Domains, Matrix, Versions, comes_with_torch
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.installer import steering
from mlpin.solver.mend import smallest_change
from mlpin.solver.problem import Problem, declared_needs, undeclared_needs, versions_of
from mlpin.solver.python import pythons_near


def smallest_fix(
    subject: Subject, predicted: Versions, found: Sequence[Finding], knowledge: Knowledge, ignore: Collection[str]
) -> Fix:
    """`subject` includes the `predicted` versions. The fix is empty where no change of versions would do."""
    errors = [finding for finding in found if finding.severity == "error"]
    python = _better_python(subject, errors, knowledge)
    target, context = replace(subject.target, python=python or subject.target.python), subject.context
    rule_ids = {rule.id for name in subject.versions for rule in knowledge.rules(name)}
    if any(f.packages[:1] == ("torch",) and f.evidence != "declared" and f.id not in rule_ids for f in errors):
        seen = {**context.seen, "torch": context.seen.get("torch", "").partition("+")[0]}  # the build is at fault
        target, context = replace(target, torch_backend=None), replace(context, seen=seen, builds={})
    matrix = Matrix(knowledge, target, context)
    current = {name: matrix.axis(name).bit(version) for name, version in subject.versions.items()}
    excused = {*ignore, *(finding.id for finding in found if finding.severity == "warning")}

    def counts(conflict: Conflict) -> bool:
        if subject.is_installed and conflict.rule.id.endswith("-no-wheel"):
            return False
        return conflict.fatal and conflict.rule.id not in excused

    widest, held = _freedom(matrix, subject, predicted, current)
    problem = Problem(matrix, widest, counts)
    answer = smallest_change(problem, current, held, firmness=1 if subject.closed else 10)
    if answer is None:
        return Fix()
    after = versions_of(matrix, answer)
    pins = {name: version for name, version in after.items() if answer[name] != current.get(name)}
    if not subject.closed:
        pins = {name: version for name, version in pins.items() if name in current or name in held}
    added = _undeclared(matrix, subject, after, pins)
    pins |= {name: after.get(name, "") for name in added}
    needs = _unmet(matrix, {**subject.versions, **after}, pins, errors)
    pins = {
        name: version
        for name, version in {**dict.fromkeys(needs, ""), **pins}.items()
        if _is_ours(name, subject, needs)
    }
    backend = _name_builds(matrix, answer, after, subject, pins)
    exact = {name: f"=={version}" if version else needs.get(name, "") for name, version in pins.items()}
    bounds = exact if subject.closed else _bounds(matrix, subject, predicted, exact, after)
    pins |= {name: after[name] for name in bounds if name not in pins}
    return Fix(pins=pins, bounds=bounds, undeclared=added, python=python, torch_backend=backend)


def _better_python(subject: Subject, errors: Sequence[Finding], knowledge: Knowledge) -> str | None:
    if not any(finding.id.endswith("-no-wheel") for finding in errors):
        return None
    target = subject.target
    python = installable_on(pythons_near(target.python), subject.demands, target, knowledge, subject.context)
    return None if python == target.python else python


def _freedom(matrix: Matrix, subject: Subject, predicted: Versions, current: Domains) -> tuple[Domains, Domains]:
    """Everything that each package could be, and what it should stay if it can."""
    widest = {}
    for name, bit in current.items():
        axis = matrix.axis(name)
        if axis.covered:
            optional = axis.absent if name in predicted else 0
            widest[name] = bit if bit == axis.unknown else bit | axis.choosable | optional
        else:
            widest[name] = bit | axis.unknown
    if subject.closed:
        return widest, {name: bit for name, bit in current.items() if not matrix.is_indirect(name)}
    held = asked.domains(matrix, subject.demands)
    for name, mask in held.items():
        axis = matrix.axis(name)
        widest[name] = (widest.get(name, 0) | axis.choosable | mask) & (mask | axis.installed)
    return widest, {name: mask for name, mask in held.items() if mask != widest[name]}


def _undeclared(matrix: Matrix, subject: Subject, after: Versions, pins: Versions) -> dict[str, str]:
    """The undeclared imports that a fix must name: those that are missing, and those that a move may orphan."""
    moved = any(not matrix.is_indirect(name) for name in pins)
    declared = declared_needs(matrix, after)
    return {
        name: needer
        for name, needer in undeclared_needs(matrix, after).items()
        if "only-for" not in matrix.knowledge.packages.get(needer, ())
        if (subject.closed and name not in subject.versions)
        or (moved and name not in declared and (after.get(name) if subject.closed else name != "setuptools"))
    }


def _unmet(matrix: Matrix, versions: Versions, pins: Versions, errors: Sequence[Finding]) -> dict[str, str]:
    """Specifiers for the packages outside the matrix that have to move or arrive."""
    loose = {name for name, version in pins.items() if not version}
    loose |= {f.packages[1] for f in errors if f.evidence == "declared" and len(f.packages) == 2} - versions.keys()
    needs: dict[str, dict[str, None]] = {}
    for package, version in versions.items() if loose else ():
        for rule, _, _ in matrix.conflicts(package, matrix.axis(package).bit(version)):
            for name in loose & rule.when.keys():
                if rule.when[name].startswith("not "):
                    needs.setdefault(name, {})[rule.when[name].removeprefix("not ")] = None
    for name in loose & versions.keys() - needs.keys():  # nothing declares it, so a rule's own bound is the way out
        ways = ([way.removeprefix(name) for way in f.fix if parse_requirement(way).name == name] for f in errors)
        needs[name] = dict.fromkeys(bounds[-1] for bounds in ways if bounds)
    return {name: ",".join(filter(None, specifiers)) for name, specifiers in needs.items()}


def _is_ours(name: str, subject: Subject, needs: Versions) -> bool:
    """In an environment the installer swaps torch's own libraries by itself; in a file their pins would stop it."""
    return not comes_with_torch(name) or name in needs or any(d.wanted.name == name for d in subject.demands)


def _name_builds(
    matrix: Matrix, answer: Domains, after: Versions, subject: Subject, pins: dict[str, str]
) -> str | None:
    """Adds to `pins` the build of torch, and of its companions, where it must change. Returns its index, if any."""
    if not after.get("torch") or not isinstance(build := matrix.build(answer["torch"]), Build):
        return None
    before = subject.context.builds.get("torch")
    rebuilt = "torch" in pins or (
        before is not None and (before.backend, before.flavor) != (build.backend, build.flavor)
    )
    named = False
    for name, version in after.items():
        local = companion_version(name, version, build, matrix.target.platform, matrix.knowledge) if version else None
        if (name in pins or rebuilt) and (local or name == "torch"):
            pins[name], named = local or version, named or bool(local)
    return build.backend if named else None


def _bounds(matrix: Matrix, subject: Subject, predicted: Versions, exact: Versions, after: Versions) -> dict[str, str]:
    """For loose files: the pins that move, and only as many bounds as it takes to steer an installer."""
    moved = {name: pin for name, pin in exact.items() if name not in predicted or "+" in pin}
    # One move can free an installer to take a newer release of something else, so all of `after` is the goal.
    goal = {name: version for name, version in after.items() if version and name not in moved}
    for wanted in (demand.wanted for demand in subject.demands):
        if wanted.name in goal.keys() & exact.keys() and not satisfies(goal[wanted.name], wanted.specifier or "*"):
            older = as_release(goal[wanted.name]) < as_release(predicted[wanted.name] or goal[wanted.name])
            moved[wanted.name] = ("<=" if older else ">=") + goal[wanted.name]
    demands = [asked.unbound(demand) if demand.wanted.name in moved else demand for demand in subject.demands]
    demands += [Demand(Wanted(name=name, specifier=pin), "the fix") for name, pin in moved.items()]
    added = moved.keys() - {demand.wanted.name for demand in subject.demands} - predicted.keys()
    bounds = moved | dict.fromkeys(sorted(added), "")
    for name, bound in steering(matrix, demands, goal).items():
        bounds[name] = f"=={goal[name]}" if name in moved else bound
    return bounds
