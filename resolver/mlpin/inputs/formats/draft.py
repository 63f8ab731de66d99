"""A dependency file while it is being read."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mlpin.errors import InputError, Location
from mlpin.inputs.model import Dependencies, Selection, Skipped, Wanted
from mlpin.inputs.text import MAX_DEPTH, brief, read_text, too_deep
from mlpin.matrix.rule import canonical

Reader = Callable[["Draft", Path, str], None]

_BACKEND = r"cu[0-9]{2,3}|rocm[0-9]+(?:\.[0-9]+)*|cpu|xpu"
_TORCH_INDEX = re.compile(rf"(?:/whl|/pytorch-wheels|/pytorch)(?:/nightly|/test)?/({_BACKEND})(?:/|$)")


@dataclass(kw_only=True)
class Draft:
    """The fields of `Dependencies`, which the readers of a file and of the files that it includes add to."""

    selection: Selection
    listing: bool = False
    generator: str = ""
    hashed: bool = False
    requirements: list[Wanted] = field(default_factory=list)
    constraints: list[Wanted] = field(default_factory=list)
    overrides: list[Wanted] = field(default_factory=list)
    python: str = ""
    torch_backends: list[tuple[str, str]] = field(default_factory=list)
    cuda_toolkit: str | None = None
    index_options: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    offered: dict[str, set[str]] = field(default_factory=lambda: {"extra": set(), "group": set()})
    name: str = ""
    """The project's own name, where the file describes one."""
    reading: list[Path] = field(default_factory=list)
    """The chain of includes that led here."""
    seen: set[tuple[Path, object]] = field(default_factory=set)
    local_names: dict[Path, str] = field(default_factory=dict)
    """The name of each local project met so far, by folder."""
    as_dependency: bool = False
    """Whether the project is being read for another's sake, so that its groups and overrides do not count."""

    def require(self, wanted: Wanted) -> None:
        """Add a requirement and, if it is a local project, what that project requires."""
        if wanted.url and ("://" not in wanted.url or wanted.url.startswith("file:")):
            from mlpin.inputs.formats.local import require_local

            require_local(self, wanted)
        else:
            self.requirements.append(wanted)

    def skip(self, text: str, reason: str, where: Location) -> None:
        self.skipped.append(Skipped(brief(text), reason, where))

    def include(self, path: Path, reader: Reader, where: Location) -> None:
        """Read another file into this one. A file that is reached twice is read once."""
        path = Path(os.path.normpath(path))
        real = Path(os.path.realpath(path))
        if real in self.reading:
            chain = " -> ".join(link.name for link in (*self.reading[self.reading.index(real) :], real))
            raise InputError(f"the includes form a cycle: {chain}", where)
        if len(self.reading) > MAX_DEPTH:
            raise too_deep(where)
        if (real, reader) in self.seen:
            return
        if not os.path.isfile(real):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            raise InputError(f"includes {brief(str(path))}, which is not a file", where)
        self.seen.add((real, reader))
        self.includes.append(str(path))
        self.reading.append(real)
        reader(self, path, read_text(path))
        self.reading.pop()

    def choose(self, kind: Literal["extra", "group"], name: str, where: Location, default: bool = False) -> bool:
        """Whether this extra or group is to be read. One that is not is listed as skipped."""
        self.offered[kind].add(canonical(name))
        chosen = default or canonical(name) in (self.selection.extras if kind == "extra" else self.selection.groups)
        if not chosen and not self.as_dependency:
            self.skip(f"{kind} {name}", f"not selected; --{kind} {name} reads it", where)
        return chosen

    def finish(self, path: Path, kind: str) -> Dependencies:
        builds = self.builds()
        return Dependencies(
            path=str(path),
            kind=kind,
            listing=self.listing,
            generator=self.generator,
            hashed=self.hashed,
            requirements=tuple(dict.fromkeys(self.requirements)),
            constraints=tuple(self.constraints),
            overrides=tuple(self.overrides),
            python=self.python,
            torch_backend=next((backend for marker, backend in builds if not marker), None),
            torch_backends=tuple(build for build in builds if build[0]),
            cuda_toolkit=self.cuda_toolkit,
            index_options=tuple(dict.fromkeys(self.index_options)),
            skipped=tuple(dict.fromkeys(self.skipped)),
            includes=tuple(self.includes),
        )

    def builds(self) -> list[tuple[str, str]]:
        """The torch builds that the file selects, each after the marker under which it does; the clearest first."""
        torch = [wanted for wanted in (*self.requirements, *self.constraints) if wanted.name == "torch"]
        builds = [(one.marker, local[1]) for one in torch if (local := re.search(rf"\+({_BACKEND})\b", one.specifier))]
        builds += self.torch_backends
        # Beside the default index, an installer takes the highest version from either. A CUDA index stops
        # at some release, so it supplies torch only when torch is pinned.
        pinned = any(wanted.pin for wanted in torch)
        for option in reversed(self.index_options):
            backend = backend_of([option])
            if backend and (pinned or backend == "cpu" or option.startswith("--index-url")):
                builds.append(("", backend))
        return list(dict.fromkeys(builds))


def backend_of(urls: Iterable[str]) -> str | None:
    """The torch build that the PyTorch index, or a mirror of it, serves at one of these addresses."""
    return next((found[1] for url in urls if (found := _TORCH_INDEX.search(url))), None)
