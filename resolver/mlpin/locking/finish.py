"""From a completed set to the text of the lock, and onto the disk."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.files import write_atomically
from mlpin.inputs.model import Settings
from mlpin.inputs.text import read_text
from mlpin.locking import sources
from mlpin.locking.complete import Completed
from mlpin.locking.constraints import bounds_for
from mlpin.locking.existing import build_constraints_path, contents_of, install_commands
from mlpin.locking.inputs import Inputs, relocated
from mlpin.locking.resolver import Resolver
from mlpin.locking.result import LockResult, note
from mlpin.locking.steps import Layout, lay_out
from mlpin.locking.summary import describe
from mlpin.machine import target as targets
from mlpin.machine.markers import marker_environment
from mlpin.machine.model import Target, TargetOptions
from mlpin.matrix.conditions import marker_holds
from mlpin.matrix.finding import Finding
from mlpin.matrix.matrix import Versions, comes_with_torch
from mlpin.matrix.run import Run
from mlpin.matrix.wording import listed
from mlpin.report.style import command
from mlpin.solver.addresses import public
from mlpin.solver.closure import versions_in
from mlpin.solver.header import FIRST_LINE, Header, Recipe, is_pylock
from mlpin.solver.plan import Plan, ran_here
from mlpin.solver.writers import Lock, constraints_text, pylock_text, requirements_text


@dataclass(frozen=True, slots=True)
class Finished:
    result: LockResult
    header: Header
    text: str


def finish(
    completed: Completed,
    inputs: Inputs,
    repairs: Versions,
    resolver: Resolver,
    path: Path,
    target: Target,
    settings: Settings,
    passed: Run | None,
) -> Finished:
    """`passed` is the run that this set has just been through."""
    plan, entries, recipe = completed.plan, completed.entries, inputs.recipe
    versions, knowledge = versions_in(entries), plan.matrix.knowledge
    runs = [plan.recorded] if plan.recorded else knowledge.runs(target.python)
    run = passed or next((run for run in runs if run.freeze == versions and ran_here(run, plan.request)), None)
    result = describe(plan, versions, None if recipe.constraints_only else run, inputs, repairs, closed=True)
    after_torch = resolver.after_torch(plan, entries)
    notes = [
        *sources.notes(plan, entries, after_torch),
        *_left_out(plan),
        *(() if run else _unvouched(plan, bool(resolver.dated))),
    ]
    result = replace(result, findings=[*result.findings, *notes])

    whole = not recipe.constraints_only
    layout = lay_out(plan, entries, path, after_torch, no_hashes=recipe.no_hashes) if whole else Layout()
    direct = {demand.wanted.name for demand in inputs.demands(target) if demand.installs}
    header = Header(
        recipe=relocated(recipe, Path(), path.parent),
        target=targets.recorded(target),
        tasks=tuple(task.name for task in inputs.tasks),
        digest=inputs.digest(target, settings, knowledge.date),
        linked_on=knowledge.date if inputs.from_code else "",
        status=result.status,
        steps=tuple(sorted(layout.steps.values(), key=lambda step: "--no-build-isolation" not in step)),
        later=tuple(layout.later(versions)),
        commits=tuple(layout.commits),
        build_constraints=tuple(resolver.build_constraints(plan, entries)) if whole else (),
        overrides=tuple(sorted(plan.matrix.context.overridden)),
        direct=tuple(sorted(name for name in direct if name in versions and not comes_with_torch(name))),
    )
    summary = [
        ("command", shlex.join(_command(header.recipe, header.target, path))),
        ("task", ", ".join(header.tasks)),
        ("target", targets.describe(target)),
        ("needs", result.needs),
        ("knowledge", knowledge.date),
        ("status", f"{result.status}: {result.evidence}"),
        *(
            ("install", command(words, windows=target.platform == "windows"))
            for words in install_commands(Path(path.name), header)
        ),
    ]
    lock = Lock(
        header=header,
        summary=[line for line in summary if line[1]],
        entries=layout.entries,
        reasons=result.reasons,
        extras=_extras(plan, versions),
        index_options=inputs.index_options,
    )
    if recipe.constraints_only:
        bounds = bounds_for(plan, versions, resolver)
        text = constraints_text(lock, bounds)
        result = replace(result, constraints=bounds, findings=[*result.findings, *_beyond_constraints(plan)])
    else:
        header = replace(header, contents=contents_of(_text(lock, path, target)))
        text = _text(replace(lock, header=header), path, target)
    return Finished(replace(result, path=path, install=install_commands(path, header)), header, text)


def _text(lock: Lock, path: Path, target: Target) -> str:
    if not is_pylock(path):
        return requirements_text(lock)
    marker = marker_environment(target)
    where = " and ".join(f"{key} == '{marker[key]}'" for key in ("sys_platform", "platform_machine"))
    return pylock_text(lock, target.python, where)


def write(finished: Finished, path: Path) -> LockResult:
    if finished.header.build_constraints:
        beside = build_constraints_path(path)
        if beside.exists() and not read_text(beside).startswith(FIRST_LINE):
            raise InputError("mlpin did not write this file, and leaves it alone; move it", Location(str(beside)))
        write_atomically(beside, "\n".join([FIRST_LINE, *finished.header.build_constraints, ""]))
    write_atomically(path, finished.text)
    return replace(finished.result, written=True)


def _extras(plan: Plan, versions: Versions) -> dict[str, set[str]]:
    """As far as the catalog tells."""
    found: dict[str, set[str]] = {}
    for name, version in versions.items():
        axis = plan.matrix.axis(name)
        for need in plan.matrix.knowledge.catalog(name).requires:
            applies = need.extras and not need.extra and axis.mask(need.releases) & axis.bit(version)
            if applies and marker_holds(need.marker, plan.request.target):
                found.setdefault(need.name, set()).update(need.extras)
    return found


def _beyond_constraints(plan: Plan) -> Iterator[Finding]:
    """A constraint can neither add a package nor choose an index."""
    for name, needer in plan.added.items():
        message = f"add {name} to your dependencies: {needer} imports it without declaring it"
        yield note(f"{name}-undeclared", message, name)
    if plan.build and plan.build.backend != "pypi":
        message = f"take torch from the {plan.build.backend} part of the PyTorch index"
        yield note("torch-from-index", message, "torch", why=f"With uv: --torch-backend {plan.build.backend}")


def _left_out(plan: Plan) -> Iterator[Finding]:
    for wanted in (demand.wanted for demand in plan.request.demands):
        if public(wanted.url) != wanted.url:
            why = "The installer needs it from elsewhere: a netrc file, git's helper, or ${VARIABLE} in the address."
            message = f"the lock leaves out what may be a credential in the address of {wanted.name}"
            yield note(f"{wanted.name}-credential", message, wanted.name, why=why)


def _unvouched(plan: Plan, dated: bool) -> Iterator[Finding]:
    request = plan.request
    asked = {d.wanted.name for d in request.demands if d.installs and not d.supplied}
    if outside := sorted(name for name in asked if not plan.matrix.axis(name).covered and not comes_with_torch(name)):
        when = request.as_of or request.era
        why = f"What is not pinned is held to {when}, the project's date, security packages excepted." if dated else ""
        yield note("not-covered", f"mlpin knows only the metadata of {listed(outside, most=8)}", *outside, why=why)


def _command(recipe: Recipe, target: TargetOptions, path: Path) -> list[str]:
    """The command that makes this lock again, in its folder, on any machine."""
    options: dict[str, object] = {
        "task": recipe.tasks,
        "extra": recipe.extras,
        "group": recipe.groups,
        **{name.replace("_", "-"): getattr(target, name) for name in TargetOptions.__slots__},
        "as-of": recipe.as_of,
        "keep": recipe.keep,
        "index-url": recipe.index_url,
        "extra-index-url": recipe.extra_index_urls,
        "torch-index": recipe.torch_index,
        "repair": recipe.repair,
        "no-hashes": recipe.no_hashes,
        "constraints-only": recipe.constraints_only,
        "output": path.name != "requirements.lock" and path.name,
    }
    words = ["mlpin", "lock", *recipe.inputs]
    for name, value in options.items():
        for each in value if isinstance(value, tuple) else filter(None, [value]):
            words += [f"--{name}"] if each is True else [f"--{name}", str(each)]
    return words
