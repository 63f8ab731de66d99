"""What is known about a failure, and what is said of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from mlpin.inputs.log import Failure, Frame, Log
from mlpin.inputs.model import Environment
from mlpin.machine.model import Target
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import canonical

Kind = Literal["version", "hardware", "code", "usage"]

_DISTRIBUTIONS = {
    "awq": "autoawq",
    "cv2": "opencv-python",
    "google": "protobuf",
    "pkg_resources": "setuptools",
    "sklearn": "scikit-learn",
    "flash_attn_2_cuda": "flash-attn",
}
_GO_BETWEEN = re.compile(r"importlib|/(import_utils|_validators|deprecation)\.py$")
_CHECKOUT = re.compile(r"/src/(transformers|datasets|diffusers|accelerate|peft)/|(?:^|/)([\w-]+)/\2/")


@dataclass(frozen=True, kw_only=True, slots=True)
class Cause:
    id: str
    kind: Kind
    """`code`: the script is from another era of the API. `usage`: no pin mends it."""
    packages: tuple[str, ...]
    message: str
    why: str = ""
    error: str = ""
    """The line of the log that this explains."""
    fix: tuple[str, ...] = ()
    """Requirements, any one of which is a way out."""
    remedy: str = ""
    evidence: str
    """That of a rule, or `signature` when the wording of the error alone gave it away."""
    source: str = ""
    confirmed: bool = False
    """Whether the known versions bear it out."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Scene:
    """A log, and what is known of where it was written."""

    log: Log
    target: Target
    versions: Mapping[str, str]
    origin: str = ""
    """Where the versions come from, in words."""
    closed: bool = False
    """Whether a package that `versions` lacks is absent."""
    python: str | None = None
    """The target always has a Python. This one is set only when it is known to be the log's."""
    environment: Environment | None = None


def distribution(module: str) -> str:
    return _DISTRIBUTIONS.get(module) or canonical(module)


def package_of(frame: Frame) -> str:
    """The package whose code a frame runs, installed or in a checkout. Empty for the user's own."""
    checkout = _CHECKOUT.search(frame.path)
    return distribution(frame.library or (checkout[1] or checkout[2] if checkout else ""))


def callers(failure: Failure) -> list[Frame]:
    """Innermost first, without the import machinery and the wrappers that only pass a call on."""
    return [frame for frame in reversed(failure.frames) if not _GO_BETWEEN.search(frame.path)]


def dependants(package: str, among: Iterable[str], knowledge: Knowledge) -> list[str]:
    """Those that declare a need of `package`, if they are few enough to be worth naming."""
    found = [name for name in among if any(need.name == package for need in knowledge.catalog(name).requires)]
    return found if len(found) <= 2 else []


def is_own(failure: Failure) -> bool:
    """Whether the traceback ends on a line of the user's that is no import."""
    last = callers(failure)[:1]
    return any(frame.source and not package_of(frame) for frame in last) and not imported_by(failure)


def imported_by(failure: Failure) -> list[str]:
    """The packages that were being imported, by a lazy importer's words or the last line shown. Innermost first."""
    line = failure.frames[-1].source if failure.frames else ""
    modules = [*re.findall(r"^(?:from|import) (\w+)", line), *re.findall(r"Failed to import (\w+)\.", failure.message)]
    return list(map(distribution, reversed(modules)))


def passes_through(failure: Failure, package: str) -> bool:
    folder = f"/{package.replace('-', '_')}/"
    return any(package_of(frame) == package or folder in f"/{frame.path}" for frame in failure.frames)
