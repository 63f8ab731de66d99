"""`lock --verify`: installs and probes a lock before it is written, and after a failure tries the next best set."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlpin.errors import MlpinError
from mlpin.files import write_atomically
from mlpin.inputs.model import Wanted
from mlpin.lab.install import require_platform
from mlpin.lab.verify import Verification, verify_lock
from mlpin.locking.finish import Finished, write
from mlpin.locking.make import Making
from mlpin.locking.result import LockResult
from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.finding import Finding
from mlpin.solver import demands as asked
from mlpin.solver.demands import Demand
from mlpin.solver.header import is_pylock

INSTALLS = 4
SUSPECTS = 3
"""How many packages of one failure are worth moving."""


def verified(making: Making, path: Path) -> LockResult:
    """Writes the first set that passes. If none does, nothing is written, and each failure is a finding."""
    require_platform(making.target.platform)
    waiting: list[tuple[tuple[Demand, ...], str]] = [((), "")]
    failures: list[Finding] = []
    tried: list[object] = []
    while waiting and len(tried) < INSTALLS:
        bans, earlier = waiting.pop(0)
        try:
            outcome = replace(making, bans=bans).finishing(path)
        except MlpinError:
            if not bans:
                raise
            continue
        if isinstance(outcome, LockResult):
            if not bans:
                return outcome
            continue
        draft = outcome(None)
        if draft.result.packages in tried:
            continue
        tried.append(draft.result.packages)
        found = _tried(making, draft, path)
        if found.ok:
            result = write(outcome(found.as_run(making.inputs.tasks)), path)
            return replace(result, findings=[*(replace(one, severity="note") for one in failures), *result.findings])
        making.progress(f"Failed: {found.error}")
        failures.append(_finding(found, draft, bans))
        further = [((*bans, ban), found.error) for ban in _bans(making, found, draft)]
        # An unchanged error speaks against the last move, so its rivals come first. A new one is progress.
        waiting = [*waiting, *further] if found.error == earlier else [*further, *waiting]
    return LockResult(status="refused", target=draft.result.target, findings=failures)


def _tried(making: Making, draft: Finished, path: Path) -> Verification:
    """The draft lies where the lock will, because the paths in it are relative."""
    mark = f"mlpin-{os.urandom(4).hex()}"
    file = path.with_name(f"pylock.{mark}.toml" if is_pylock(path) else f".{mark}.lock")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    try:
        write_atomically(file, draft.text)
        return verify_lock(
            file,
            making.inputs.tasks,
            draft.header.direct,
            making.python,
            making.progress,
            making.settings.folder,
            making.inputs.index_options,
        )
    finally:
        with suppress(OSError):
            file.unlink()
            for folder in new_folders:
                folder.rmdir()


def _bans(making: Making, found: Verification, draft: Finished) -> Iterator[Demand]:
    """Each rules out the minor line of one suspect, since a patch seldom changes what failed."""
    if found.having("failed")[0].name == "gpu":
        return
    versions, pinned = draft.result.packages, asked.pins(making.inputs.demands(draft.result.target))
    # A wrong result has no frame in the library that caused it. torch is the least likely, and the slowest to try.
    covered = [name for name in making.knowledge.packages if name != "torch"]
    direct = sorted(draft.header.direct, key=lambda name: covered.index(name) if name in covered else len(covered))
    movable = [name for name in found.blamed or direct if name not in pinned and is_version(versions.get(name, ""))]
    for name in sorted(movable, key=lambda name: name == "torch")[:SUSPECTS]:
        release = as_release(versions[name])
        wanted = Wanted(name=name, specifier=f"!={release.major}.{release.minor}.*")
        yield Demand(wanted, "--verify", f"with {versions[name]}, {found.error}", installs=False)


def _finding(found: Verification, draft: Finished, bans: tuple[Demand, ...]) -> Finding:
    stage, versions = found.having("failed")[0], draft.result.packages
    names = [name for name in dict.fromkeys([*(ban.wanted.name for ban in bans), *found.blamed]) if name in versions]
    pins = ", ".join(f"{name} {versions[name]}" for name in names[:SUSPECTS])
    return Finding(
        id="verification-failed",
        severity="error",
        packages=tuple(names),
        message=f"{f'the set with {pins}' if pins else 'the best set'} failed {stage.probe} ({stage.name})",
        error=stage.text,
        evidence="ran",
    )
