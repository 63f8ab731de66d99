"""Has uv complete a stack: the other packages, their files and their hashes."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from mlpin.errors import MlpinError
from mlpin.files import parse_toml
from mlpin.machine.markers import uv_platform
from mlpin.machine.model import Target
from mlpin.matrix.rule import canonical
from mlpin.report.redact import redact
from mlpin.solver.uv import run_uv

Entry = dict[str, Any]
"""One package, as PEP 751 describes it."""

_REQUIREMENT = r"([a-z0-9][a-z0-9-]*)(?:\[[^\]]*\])?(?:\{[^}]*\})?(?:[=<>!~][^\s,]+(?:,[^\s,]+)*)?"


class Unsatisfiable(MlpinError):
    """By what the packages declare, uv found no answer. The message is its chain of reasons.

    uv gives that only as prose. What is read from it here only steers and explains: uv checks every answer.
    """

    def among(self, names: Iterable[str]) -> set[str]:
        """Those of these packages that the chain speaks of."""
        return set(re.findall(r"[a-z0-9][a-z0-9-]*", str(self))).intersection(names)

    def asks_for(self, name: str) -> bool:
        """Whether the chain rests on a requirement of the job's own for this package."""
        return name in re.findall(rf"you require {_REQUIREMENT}", str(self))

    @property
    def dependents(self) -> set[str]:
        return set(re.findall(rf"{_REQUIREMENT} depends? on", str(self)))

    @property
    def too_new(self) -> set[str]:
        """The packages that have a release that would do, though only after `--exclude-newer`."""
        return set(re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", str(self)))

    @property
    def missing(self) -> str | None:
        """A package that no index has."""
        found = re.search(rf"{_REQUIREMENT} was not found in the package registry", str(self))
        return found[1] if found else None

    @property
    def gist(self) -> str:
        """The facts that the chain starts from, where they are few."""
        facts = dict.fromkeys(found[0] for found in re.finditer(f"{_REQUIREMENT} depends on {_REQUIREMENT}", str(self)))
        first = re.split(r",? (?:and you require|we can conclude)", str(self))[0].removeprefix("Because ")
        return "; ".join(fact.rstrip(".") for fact in facts) if 0 < len(facts) <= 3 else first


class BuildFailure(MlpinError):
    """uv had to build a package to learn its requirements, and could not."""

    def __init__(self, package: str, message: str, version: str = "") -> None:
        """Only a release from an index has a version by then."""
        super().__init__(message)
        self.package, self.version = package, version


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    excludes: Collection[str] = ()
    """Packages that are left out wherever they are required."""
    build_constraints: Collection[str] = ()
    preferences: Mapping[str, str] = field(default_factory=dict)
    described: Mapping[tuple[str, str], Sequence[str]] = field(default_factory=dict)
    """Lines of metadata for releases that must not be built. In the answer, these have a version and no file."""
    options: Sequence[str] = ()
    again: bool = False
    """Whether this is one of a series of jobs over much the same packages."""


def resolve(job: Job, target: Target, interpreter: str = sys.executable) -> dict[str, Entry]:
    """`interpreter` only builds what must be built; the answer is for the target."""
    with TemporaryDirectory(prefix="mlpin-") as folder:
        scratch = Path(folder).resolve()
        output, stubs = scratch / "pylock.toml", scratch / "stubs"
        if job.preferences:  # uv keeps what it finds in its output file, where that still fits
            rows = (
                f"[[packages]]\nname = {json.dumps(n)}\nversion = {json.dumps(v)}" for n, v in job.preferences.items()
            )
            _write(output, ['lock-version = "1.0"', 'created-by = "mlpin"', *rows])
        lists = {
            "constraints": job.constraints,
            "overrides": job.overrides,
            "excludes": job.excludes,
            "build-constraints": job.build_constraints,
        }
        done = run_uv(
            *("pip", "compile", _write(scratch / "requirements.in", job.requirements), "--output-file", output),
            *(f"--{name}={_write(scratch / f'{name}.txt', lines).as_uri()}" for name, lines in lists.items() if lines),
            *([f"--find-links={_empty_wheels(stubs, job.described).as_uri()}"] if job.described else []),
            *("--python", interpreter, "--python-version", target.python, "--python-platform", uv_platform(target)),
            *("--quiet", *job.options),
            env={
                "MACOSX_DEPLOYMENT_TARGET": os.environ.get("MACOSX_DEPLOYMENT_TARGET", "14.0"),
                "UV_NO_WRAP": "1",
                **(_with_caching(scratch) if job.again else {}),
            },
        )
        if done.returncode:
            raise _failure(redact(done.stderr))
        entries = parse_toml(output.read_text(encoding="utf-8"), "uv's answer").get("packages", [])
    return {entry["name"]: _settled(entry, scratch, job) for entry in entries}


def files_of(entry: Entry) -> list[dict[str, Any]]:
    return [*entry.get("wheels", ()), *(entry[key] for key in ("sdist", "archive") if key in entry)]


def versions_in(entries: Mapping[str, Entry]) -> dict[str, str]:
    return {name: entry.get("version", "") for name, entry in entries.items()}


def is_source_only(entry: Entry) -> bool:
    """Whether the index has no wheel of this release for the target."""
    return "sdist" in entry and "wheels" not in entry


def _settled(entry: Entry, scratch: Path, job: Job) -> Entry:
    """With nothing left that refers to the scratch folder."""
    if (entry["name"], entry.get("version")) in job.described and "wheels" in entry:
        return {key: entry[key] for key in ("name", "version")}
    for part in (*files_of(entry), entry.get("directory", {})):
        if "path" in part:
            part["path"] = os.path.normpath(scratch / part["path"])
    return entry


def _write(path: Path, lines: Iterable[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def _empty_wheels(folder: Path, described: Mapping[tuple[str, str], Sequence[str]]) -> Path:
    """uv prefers them to the sdists of the same releases, and so reads where it would have built."""
    folder.mkdir()
    for (name, version), lines in described.items():
        stem = f"{name.replace('-', '_')}-{version}"
        with ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*head, *lines, ""]))
    return folder


def _with_caching(scratch: Path) -> dict[str, str]:
    """Behind a proxy that drops the default index's cache headers, each run would fetch and build everything again.

    Only a configuration file can supply them. This one takes the place of the system's, if there is none.
    """
    folders = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    if any(Path(folder, "uv/uv.toml").exists() for folder in (*folders.split(":"), "/etc")):
        return {}
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    index = [f"url = {json.dumps(PYPI_SIMPLE_ENDPOINT.rstrip('/'))}", 'name = "mlpin-caching"', "explicit = true"]
    _write(
        scratch / "uv/uv.toml", ["[[index]]", *index, 'cache-control = { api = "max-age=600", files = "max-age=600" }']
    )
    return {"XDG_CONFIG_DIRS": f"{scratch}:{folders}"}


def _failure(text: str) -> MlpinError:
    lines = [re.sub(r"^(error|cause|hint): ", "", line.strip()) for line in text.splitlines() if line.strip()]
    if (
        built := re.search(r"Failed to (?:download and )?build `([\w.-]+)(?:==([^`]+))?", text)
    ) and "build backend" in text:
        cause = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)] or lines[:2]
        return BuildFailure(canonical(built[1]), f"{lines[0]}: {cause[-1]}", built[2] or "")
    if "No solution found" in text and re.search(r"\b40[13] (Unauthorized|Forbidden)", text):
        return MlpinError(f"the package index refused the request: {lines[-1]}")
    if "No solution found" in text and not built:
        return Unsatisfiable(" ".join(line for line in lines if not line.startswith("No solution found")))
    if fetched := re.search(r"Failed to fetch: `?([^\s`]+)", text):
        return MlpinError(f"cannot read {fetched[1]}: {lines[-1]}")
    return MlpinError(": ".join(dict.fromkeys(lines[:2] + lines[-1:])) or "uv was stopped")
