"""What the readers make of users' files and environments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlpin.errors import Location
from mlpin.machine.model import TargetOptions
from mlpin.matrix.rule import Rule
from mlpin.matrix.task import Task


@dataclass(frozen=True, kw_only=True, slots=True)
class Wanted:
    """One requirement."""

    name: str
    """Canonical."""
    specifier: str = ""
    """Valid PEP 440, such as `>=4.28,<5` or `==2.0.1+cu118`."""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""
    """A VCS address, an archive address or a local path, to be installed instead of a release from the index.

    Beside it, `specifier` is the version that a wheel's name or a lock gives away.
    """
    editable: bool = False
    where: Location | None = None

    @property
    def pin(self) -> str | None:
        """The version, if this allows exactly one."""
        exact = self.specifier.startswith("==") and "," not in self.specifier and "*" not in self.specifier
        return self.specifier.lstrip("=") if exact else None

    def __str__(self) -> str:
        """As in PEP 508."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        marker = f" ; {self.marker}" if self.marker else ""
        return self.name + extras + (f" @ {self.url}" if self.url else self.specifier) + marker


@dataclass(frozen=True, slots=True)
class Selection:
    """The extras and dependency groups that the user asked for, by canonical name."""

    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something in a file that was left out or read as something else, so that the report can say so."""

    text: str
    reason: str
    where: Location


@dataclass(frozen=True, kw_only=True, slots=True)
class Dependencies:
    """What one dependency file says, together with the files that it includes."""

    path: str
    kind: str
    """The format: `requirements`, `pyproject`, `uv.lock`, `conda-list` and so on."""
    listing: bool = False
    """Whether the format lists everything installed (a lock, `pip list`), so that what it omits is absent."""
    generator: str = ""
    """What wrote a requirements file: `mlpin`, `pip-compile`, `uv pip compile`, `uv export`; or a pylock's writer."""
    hashed: bool = False
    requirements: tuple[Wanted, ...] = ()
    constraints: tuple[Wanted, ...] = ()
    overrides: tuple[Wanted, ...] = ()
    python: str = ""
    """Specifiers for the Python version, where the file states it."""
    torch_backend: str | None = None
    """The torch build that the file selects through an index address, a conda package or a uv source."""
    torch_backends: tuple[tuple[str, str], ...] = ()
    """Builds that it selects only on some targets, as (marker, build). One whose marker holds goes before the above."""
    cuda_toolkit: str | None = None
    """The CUDA version of a Dockerfile's base image."""
    index_options: tuple[str, ...] = ()
    """`--index-url`, `--extra-index-url` and `--find-links`, each as one `--option=value` word."""
    skipped: tuple[Skipped, ...] = ()
    includes: tuple[str, ...] = ()
    """The other files that were read into this one."""
    stands_for: tuple[Dependencies, ...] = ()
    """The loose files in whose place this lock is judged."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Installed:
    name: str
    version: str
    requires: tuple[str, ...]
    """The Requires-Dist lines that apply without an extra, unparsed."""
    metadata_dir: Path


@dataclass(frozen=True, kw_only=True, slots=True)
class Environment:
    """A user's environment, read from its files."""

    label: str
    """How the report names it."""
    interpreter: Path
    python: str
    """Major and minor."""
    site_dirs: tuple[Path, ...]
    packages: Mapping[str, Installed]


@dataclass(frozen=True, kw_only=True, slots=True)
class Settings:
    """`[tool.mlpin]`."""

    target: TargetOptions = field(default_factory=TargetOptions)
    tasks: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    own_tasks: tuple[Task, ...] = ()
    own_rules: tuple[Rule, ...] = ()
    where: Location | None = None

    @property
    def folder(self) -> Path:
        """Where the commands of the user's tasks run."""
        return Path(self.where.path).parent if self.where else Path()
