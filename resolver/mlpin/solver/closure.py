"""Has uv complete a stack: the other packages, their files and their hashes."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlpin.errors import MlpinError
from mlpin.files import parse_toml
from mlpin.machine.markers import uv_platform
from mlpin.machine.model import Target
from mlpin.matrix.rule import canonical
from mlpin.report.redact import redact
from mlpin.solver.uv import run_uv

Entry = dict[str, Any]
"""One package, as PEP 751 describes it."""


class Unsatisfiable(MlpinError):
    """By what the packages declare, uv found no answer. The message is its chain of reasons."""

    @property
    def missing(self) -> str | None:
        """A package that no index has."""
        found = re.search(r"(\S+?)(?:\[\S*\])? was not found in the package registry", str(self))
        return canonical(found[1]) if found else None


class BuildFailure(MlpinError):
    """uv had to build a package to learn its requirements, and could not."""

    def __init__(self, package: str, message: str) -> None:
        super().__init__(message)
        self.package = package


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    excludes: Collection[str] = ()
    """Packages that are left out wherever they are required."""
    build_constraints: Collection[str] = ()
    preferences: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ()


def resolve(job: Job, target: Target, interpreter: str = sys.executable) -> dict[str, Entry]:
    """`interpreter` only builds what must be built; the answer is for the target."""
    with TemporaryDirectory(prefix="mlpin-") as scratch:

        def file(name: str, lines: Collection[str]) -> Path:
            path = Path(scratch, name)
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            return path

        preferred = (
            f"[[packages]]\nname = {json.dumps(n)}\nversion = {json.dumps(v)}" for n, v in job.preferences.items()
        )
        output = file(
            "pylock.toml", ['lock-version = "1.0"', 'created-by = "mlpin"', *preferred] if job.preferences else []
        )
        if not job.preferences:
            output.unlink()
        lists = {
            name: getattr(job, name.replace("-", "_"))
            for name in ("constraints", "overrides", "excludes", "build-constraints")
        }
        done = run_uv(
            *("pip", "compile", file("requirements.in", job.requirements), "--output-file", output, "--quiet"),
            *(f"--{name}={file(f'{name}.txt', lines).as_uri()}" for name, lines in lists.items() if lines),
            *("--python", interpreter, "--python-version", target.python, "--python-platform", uv_platform(target)),
            *job.options,
            env={"MACOSX_DEPLOYMENT_TARGET": os.environ.get("MACOSX_DEPLOYMENT_TARGET", "14.0"), "UV_NO_WRAP": "1"},
        )
        if done.returncode:
            raise _failure(redact(done.stderr))
        entries = parse_toml(output.read_text(encoding="utf-8"), "uv's answer").get("packages", [])
        for part in (part for entry in entries for part in files_of(entry) if "path" in part):
            part["path"] = os.path.normpath(Path(scratch, part["path"]))
    return {entry["name"]: entry for entry in entries}


def files_of(entry: Entry) -> list[dict[str, Any]]:
    return [*entry.get("wheels", ()), *(entry[key] for key in ("sdist", "archive") if key in entry)]


def versions_in(entries: Mapping[str, Entry]) -> dict[str, str]:
    return {name: entry.get("version", "") for name, entry in entries.items()}


def _failure(text: str) -> MlpinError:
    lines = [re.sub(r"^(error|cause|hint): ", "", line.strip()) for line in text.splitlines() if line.strip()]
    if "No solution found" in text and not re.search(r"\b40[13] (Unauthorized|Forbidden)", text):
        return Unsatisfiable(" ".join(line for line in lines if not line.startswith("No solution found")))
    if "No solution found" in text:
        return MlpinError(f"the package index refused the request: {lines[-1]}")
    if (built := re.search(r"Failed to (?:download and )?build `([\w.-]+)", text)) and "build backend" in text:
        cause = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)] or lines[1:2]
        return BuildFailure(canonical(built[1]), f"{lines[0]}: {cause[-1]}")
    if fetched := re.search(r"Failed to fetch: `?([^\s`]+)", text):
        return MlpinError(f"cannot read {fetched[1]}: {lines[-1]}")
    return MlpinError(": ".join(dict.fromkeys(lines[:2] + lines[-1:])) or "uv was stopped")
