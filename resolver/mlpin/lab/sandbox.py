"""Throwaway virtual environments, filled by uv."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlpin.errors import MlpinError
from mlpin.files import scratch_dir
from mlpin.matrix.rule import canonical
from mlpin.solver.uv import run_uv


class InstallError(MlpinError):
    """uv could not resolve or install what was asked. The message is uv's own."""

    @property
    def is_outage(self) -> bool:
        """Whether the network or the disk is at fault, so that nothing has been learnt about the packages."""
        signs = r"Failed to fetch|error sending request|Request failed after|HTTP status \w+ error|No space left"
        return re.search(rf"{signs}|could not be queried|network was disabled|network timeout", str(self)) is not None

    @property
    def summary(self) -> str:
        """The message in one line, without a build's output."""
        return " ".join(str(self).partition("\n\n")[0].removeprefix("error:").split())[:400]

    @property
    def packages(self) -> tuple[str, ...]:
        """Those that could not be downloaded, built or installed."""
        return tuple(map(canonical, re.findall(r"Failed to [a-z ]+:? `?([\w.-]+?)(?:==| @|-\d)", str(self))[:1]))


@dataclass(frozen=True, slots=True)
class Sandbox:
    root: Path

    @classmethod
    def create(cls, root: Path, python: str) -> Sandbox:
        """An empty environment at `root`, or the one already there. `python` is a version or an interpreter."""
        if not (root / "pyvenv.cfg").exists():
            done = run_uv("venv", "--quiet", "--no-project", "--python", python, root)
            if done.returncode:
                raise MlpinError(f"cannot make an environment with Python {python}: {done.stderr.strip()}")
        return cls(root)

    @property
    def python(self) -> Path:
        return self.root / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def pip(self, command: str, *words: str | Path) -> str:
        """Run `uv pip COMMAND` on this environment, and return what it prints."""
        done = run_uv("pip", command, "--python", self.python, *words)
        if done.returncode:
            raise InstallError(done.stderr.strip())
        return done.stdout

    def resolve(self, requirements: Iterable[str], *options: str, constraints: Sequence[str] = ()) -> dict[str, str]:
        """The closure of `requirements` for this interpreter. Nothing is installed."""
        bounds: list[str | Path] = ["--constraints", self.file(constraints, "constraints.txt")] if constraints else []
        pins = self.pip("compile", self.file(requirements), *bounds, "--no-header", "--no-annotate", *options)
        return dict(line.split("==") for line in pins.splitlines())

    def sync(self, freeze: Mapping[str, str]) -> None:
        """Make the environment hold exactly these versions."""
        self.pip("sync", self.file(f"{name}=={version}" for name, version in freeze.items()))

    def file(self, lines: Iterable[str], name: str = "wanted.txt") -> Path:
        """A requirements file for uv to read, which the next call replaces."""
        path = self.root / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path


@contextmanager
def throwaway(python: str) -> Iterator[Sandbox]:
    with scratch_dir("sandbox") as folder:
        yield Sandbox.create(folder, python)
