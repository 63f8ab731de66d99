"""Runs the uv that mlpin depends on."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin


def run_uv(*words: str | Path, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """The caller judges the exit code. uv never downloads an interpreter unless the user's own setting says so."""
    environ = {"UV_PYTHON_DOWNLOADS": "never", **os.environ, "NO_COLOR": "1", **(env or {})}
    return subprocess.run(
        [find_uv_bin(), *words],
        env=environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
