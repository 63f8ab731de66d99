"""Where mlpin's own files live, and the one way in which it writes a file or reads TOML."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlpin_knowledge
from mlpin.errors import InputError, Location, MlpinError

_PROJECT_MARKS = (".mlpin", "pyproject.toml", ".git")


def knowledge_dir() -> Path:
    """The shipped knowledge, unless MLPIN_KNOWLEDGE names another folder of the same layout."""
    return Path(os.environ.get("MLPIN_KNOWLEDGE") or Path(mlpin_knowledge.__file__).parent)


def cache_dir() -> Path:
    """MLPIN_CACHE_DIR, or the platform's cache folder. Everything in it can be made again."""
    if chosen := os.environ.get("MLPIN_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("mlpin")


@contextmanager
def scratch_dir(purpose: str) -> Iterator[Path]:
    """A folder for environments that is gone afterwards, even on Ctrl-C.

    It lies in the cache folder: uv links files from its own cache only within one file system, and else copies them.
    """
    from tempfile import TemporaryDirectory

    cache_dir().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f"{purpose}-", dir=cache_dir().absolute()) as folder:
        yield Path(folder)


def own_dir() -> Path:
    """The `.mlpin` folder of the project around the working directory. It may not exist yet."""
    here = Path.cwd()
    tops = (path for path in (here, *here.parents) if any((path / name).exists() for name in _PROJECT_MARKS))
    return next(tops, here) / ".mlpin"


def parse_toml(text: str, path: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        table: dict[str, Any] = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}", Location(path)) from None
    except RecursionError:
        raise InputError("nested too deeply", Location(path)) from None
    return table


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` whole or not at all, keeping its permissions and any symbolic link to it."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.urandom(4).hex()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MlpinError(f"cannot write {path}: {error.strerror}") from None
