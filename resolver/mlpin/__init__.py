"""Locks that run, and true warnings, for the torch and Hugging Face stack.

`check` and `lock` return the values that the commands of those names print.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlpin.checking.run import CheckResult, check
    from mlpin.errors import MlpinError
    from mlpin.locking.result import LockResult
    from mlpin.locking.run import lock
    from mlpin.machine.model import TargetOptions
    from mlpin.matrix.finding import Finding

__all__ = ["CheckResult", "Finding", "LockResult", "MlpinError", "TargetOptions", "check", "lock"]

_HOMES = {
    "CheckResult": "checking.run",
    "Finding": "matrix.finding",
    "LockResult": "locking.result",
    "MlpinError": "errors",
    "TargetOptions": "machine.model",
    "check": "checking.run",
    "lock": "locking.run",
}


def __getattr__(name: str) -> object:
    """Each command loads only what it needs, so nothing is imported until it is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mlpin' has no attribute {name!r}")
    return getattr(import_module(f"mlpin.{_HOMES[name]}"), name)
