"""What probes share that needs no model: skipping, and finding out which era's API is installed."""

from __future__ import annotations

import inspect
import re
import tempfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Callable

Stage = Callable[[], None]


class Skip(Exception):
    """The stage cannot run here, for the reason given."""


def release(package: str) -> tuple[int, ...]:
    """The installed version's first three numbers; empty if the package is absent."""
    try:
        return tuple(int(number) for number in re.findall(r"\d+", metadata.version(package))[:3])
    except metadata.PackageNotFoundError:
        return ()


def installed(*packages: str) -> bool:
    return all(map(release, packages))


def ships(package: str, path: str) -> bool:
    """Whether a package holds a file. Importing would mistake a broken feature for an absent one."""
    spec = find_spec(package)
    return spec is not None and any(Path(root, path).exists() for root in spec.submodule_search_locations or ())


def accepted(cls: Any, **keywords: Any) -> dict[str, Any]:
    """Those of the keywords that `cls` takes."""
    parameters = inspect.signature(cls.__init__).parameters
    return {name: value for name, value in keywords.items() if name in parameters}


def renamed(cls: Any, value: Any, *names: str) -> dict[str, Any]:
    """`value` under the first of its names, newest first, that `cls` takes."""
    return dict(list(accepted(cls, **dict.fromkeys(names, value)).items())[:1])


def folder() -> str:
    """A new folder, inside the scratch folder in which probes run."""
    return str(Path(tempfile.mkdtemp(dir=".")).resolve())


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
