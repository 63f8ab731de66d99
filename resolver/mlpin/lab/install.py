"""Installs a lock into a sandbox, as its header says to."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.files import write_atomically
from mlpin.inputs.environment import find_environment
from mlpin.inputs.formats import read_file
from mlpin.inputs.model import Dependencies, Environment, Selection
from mlpin.lab.sandbox import Sandbox
from mlpin.machine.detect import local_platform
from mlpin.matrix.axis import satisfies
from mlpin.matrix.matrix import comes_with_torch
from mlpin.solver.header import Header, is_pylock, read_header
from mlpin.solver.indexes import choose_indexes
from mlpin.solver.python import pythons_near
from mlpin.solver.uv import run_uv


@dataclass(frozen=True, slots=True)
class Lock:
    path: Path
    content: Dependencies
    header: Header | None
    """None if mlpin did not write it."""

    @property
    def tasks(self) -> tuple[str, ...]:
        return self.header.tasks if self.header else ()

    @property
    def direct(self) -> tuple[str, ...]:
        """The packages that were asked for by name."""
        if self.header:
            return self.header.direct
        names = (wanted.name for wanted in self.content.requirements if not self.content.listing)
        return tuple(name for name in names if not comes_with_torch(name))

    @property
    def for_cpu(self) -> bool:
        return bool(self.header and (self.header.target.gpu == ("none",) or self.header.target.torch_backend == "cpu"))


def read_lock(path: Path) -> Lock:
    """A requirements file or a pylock that can be installed on this machine."""
    where = Location(str(path))
    if path.is_dir():
        raise InputError("is a folder; name a lock, or give an environment with --python", where)
    content, header = read_file(path, Selection()), read_header(path)
    if content.kind == "pylock" and not is_pylock(path):
        raise InputError("installers take this format only under the name pylock.toml or pylock.NAME.toml", where)
    if content.kind not in ("requirements", "pylock"):
        raise InputError("is neither a requirements file nor a pylock; install it and pass --python instead", where)
    if header and header.recipe.constraints_only:
        raise InputError("holds only constraints; install with it and pass --python instead", where)
    if header and header.target.platform:
        require_platform(header.target.platform)
    return Lock(path, content, header)


def require_platform(platform: str) -> None:
    if platform != (here := local_platform()):
        raise InputError(f"a lock for {platform} can be verified only there; this machine is {here or sys.platform}")


def interpreter_for(lock: Lock, python: str | None) -> Path:
    """`python` if it is given; else the user's own where that suits the lock, or any on this machine that does."""
    stated = lock.header and lock.header.target.python_version
    specifier = f"=={stated}.*" if stated else lock.content.python
    wanted = f"Python {stated or specifier.removeprefix('==').removesuffix('.*')}"
    for candidate in [python] if python else _candidates(specifier):
        try:
            found = find_environment(candidate)
        except InputError:
            if python:
                raise
            continue
        if found.python in pythons_near(found.python, [specifier]):
            return found.interpreter
        if python:
            raise InputError(f"the lock is for {wanted}, but {python} is Python {found.python}")
    raise InputError(f"the lock is for {wanted}, which was not found; install it, or name it with --python")


def install(
    lock: Lock, box: Sandbox, python: str | None, progress: Callable[[str], None], index_options: Sequence[str] = ()
) -> None:
    """Raises InstallError. A file that is not known to be complete gets its dependencies too.

    `python` is the environment that holds what the lock was told to keep.
    """
    header = lock.header
    stated = [*index_options, *(word for word in lock.content.index_options if not word.startswith("--find-links"))]
    # From the lock's folder, to which its relative paths refer.
    options: list[str | Path] = ["--quiet", "--directory", lock.path.parent, *choose_indexes(stated).uv_options]
    if header and header.build_constraints:
        options += ["--build-constraints", box.file(header.build_constraints).as_uri()]
    if header and header.recipe.keep:
        _lend(header.recipe.keep, find_environment(python), box)
    progress(f"Installing {len(lock.content.requirements)} packages")
    complete = ["--no-deps"] if lock.content.listing else []
    box.pip("install", *options, *complete, "--exact", "--requirements", lock.path.absolute())
    for step in header.steps if header else ():
        progress(f"Installing {step[-1]}")
        box.pip("install", *options, *step)


def _lend(pins: Sequence[str], lender: Environment, box: Sandbox) -> None:
    """Let the sandbox see, behind its own packages, an environment that it leaves unchanged."""
    for name, _, version in (pin.partition("==") for pin in pins):
        if name not in lender.packages or not satisfies(lender.packages[name].version, f"=={version}"):
            raise InputError(f"the lock keeps {name} {version}, which {lender.label} lacks; name another with --python")
    site = next(folder for folder in find_environment(str(box.root)).site_dirs if box.root.resolve() in folder.parents)
    lines = (f"import site; site.addsitedir({folder.absolute().as_posix()!r})\n" for folder in lender.site_dirs)
    write_atomically(site / "mlpin-kept.pth", "".join(lines))


def _candidates(specifier: str) -> Iterator[str | None]:
    yield from (None, sys.executable)
    found = run_uv("python", "find", "--no-project", "--system", specifier or "3")
    if not found.returncode:
        yield found.stdout.strip()
    # pyenv keeps all but the selected version off PATH.
    with suppress(RuntimeError):
        versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
        yield from (str(path) for path in sorted(versions.glob("*")) if re.fullmatch(r"3\.\d+\.\d+", path.name))
