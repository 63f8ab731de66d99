"""An environment with one package at another release, made by laying a throwaway folder over it.

Only what changes is installed. So the user's checkouts, conda packages and own build of torch all stay in play, and
nothing of theirs is touched.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mlpin.inputs.installed import installed_packages, origin_of
from mlpin.inputs.model import Environment, Installed
from mlpin.lab.blame import files_of
from mlpin.lab.sandbox import InstallError
from mlpin.lab.sweep import SLOW_TO_BUILD
from mlpin.machine.model import Target
from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.matrix import comes_with_torch
from mlpin.solver.closure import Job, resolve, versions_in
from mlpin.solver.uv import run_uv

_BUILT_FOR_TORCH = ("torchaudio", "torchvision", "xformers")


def changes(base: Environment, target: Target, package: str, version: str, options: Sequence[str]) -> dict[str, str]:
    """The release, and what else it cannot do without moving. Raises Unsatisfiable or BuildFailure."""
    installed = {name: one.version for name, one in base.packages.items()}
    movers = [name for name in _BUILT_FOR_TORCH if package == "torch" and name in installed]
    foreign = {name for name, one in base.packages.items() if not _is_from_index(one)} - {package, *movers}
    job = Job(
        requirements=[f"{package}=={version}", *movers],
        excludes=foreign,
        preferences={name: installed[name] for name in installed.keys() - foreign if is_version(installed[name])},
        options=[*options, *(f"--only-binary={name}" for name in SLOW_TO_BUILD)],
    )
    needed = versions_in(resolve(job, target, str(base.interpreter)))
    moves = {name for name in needed if installed.get(name) != needed[name] and not comes_with_torch(name)} | {package}
    if "torch" in moves:  # it looks for its libraries beside itself
        moves.update(filter(comes_with_torch, needed))
    return {name: needed[name] for name in sorted(moves)}


@contextmanager
def overlaid(base: Environment, pins: dict[str, str], options: Sequence[str], scratch: Path) -> Iterator[Environment]:
    """`base` as it is seen with the folder `site_dirs[0]` first on PYTHONPATH. Raises InstallError."""
    with TemporaryDirectory(dir=scratch) as folder:
        if pins:
            words = (f"{name}=={version}" for name, version in pins.items())
            done = run_uv(
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--python",
                base.interpreter,
                "--target",
                folder,
                *options,
                *words,
            )
            if done.returncode:
                raise InstallError(done.stderr.strip())
        for name in pins.keys() & base.packages.keys():
            _hide(base.packages[name], Path(folder))
        packages = {**base.packages, **installed_packages([Path(folder)])}
        yield replace(base, site_dirs=(Path(folder), *base.site_dirs), packages=packages)


def _hide(replaced: Installed, layer: Path) -> None:
    """A module that the tried release lacks must not be found in the installed one, underneath."""
    present = {entry.name.partition(".")[0] for entry in layer.iterdir()}
    tops = (re.fullmatch(r"(\w+)(?:/__init__)?\.py", path) for path in files_of(replaced))
    for module in {top[1] for top in tops if top} - present:
        (layer / f"{module}.py").write_text(
            f"raise ModuleNotFoundError(\"No module named '{module}'\", name=__name__)\n"
        )


def _is_from_index(package: Installed) -> bool:
    plain = is_version(package.version) and str(as_release(package.version)) == package.version
    return plain and not origin_of(package)
