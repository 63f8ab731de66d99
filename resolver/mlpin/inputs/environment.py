"""Finds the user's environment and reads it, without importing anything from it."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from mlpin.errors import InputError
from mlpin.inputs.installed import installed_packages, with_linked_folders
from mlpin.inputs.model import Environment
from mlpin.inputs.text import read_text

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_QUESTION = """import json, site, sys
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], site.getusersitepackages(), site.getsitepackages()]))
"""


class _Layout(NamedTuple):
    interpreter: Path
    python: str
    site_dirs: list[Path]


def find_environment(python: str | None) -> Environment:
    """`python` (an interpreter, a command or a folder), else the active environment, else `.venv`, else PATH's."""
    chosen = _choose(python)
    layout = _layout(chosen)
    on_path = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    site_dirs = with_linked_folders([*on_path, *layout.site_dirs])
    return Environment(
        label=str(chosen.relative_to(Path.cwd()) if Path.cwd() in chosen.parents else chosen),
        interpreter=layout.interpreter,
        python=layout.python,
        site_dirs=site_dirs,
        packages=installed_packages(site_dirs),
    )


def python_version(python: str | None) -> str:
    """The major and minor version of the environment that `find_environment` would read."""
    return _layout(_choose(python)).python


def _choose(python: str | None) -> Path:
    if python:
        path = Path(python).expanduser()
        if found := (path if path.exists() else _on_path(python)):
            return found
        hint = "; to name only a version, use --python-version" if re.fullmatch(r"[0-9.]+", python) else ""
        raise InputError(f"--python {python}: there is no such interpreter or environment{hint}")
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if active := os.environ.get(variable):
            if not Path(active).is_dir():
                raise InputError(f"{variable} names {active}, which no longer exists; deactivate it or pass --python")
            return Path(active)
    if found := (Path(".venv") if Path(".venv").is_dir() else _on_path("python") or _on_path("python3")):
        return found
    raise InputError("found no active environment, no .venv and no python on PATH; pass --python")


def _on_path(command: str) -> Path | None:
    import shutil

    return Path(found) if (found := shutil.which(command)) else None


def _layout(chosen: Path) -> _Layout:
    interpreter = chosen.absolute()  # not resolved: a virtualenv's interpreter is a link out of it
    if chosen.is_dir():
        found = [path for name in _INTERPRETERS if (path := interpreter / name).is_symlink() or path.exists()]
        if not found:
            raise InputError(f"{chosen} is not a Python environment: it holds no interpreter")
        interpreter = found[0]
    return _from_files(interpreter) or _ask(interpreter)


def _from_files(interpreter: Path) -> _Layout | None:
    """The layout of a virtualenv or a conda environment."""
    for prefix in interpreter.parents[:2]:
        if (prefix / "pyvenv.cfg").is_file():
            return _virtualenv(prefix, interpreter)
        for record in prefix.glob("conda-meta/python-[0-9]*.json"):
            if python := _minor(record.name):
                return _Layout(interpreter, python, [*_user_site(python), *_site_dirs(prefix, python)])
    return None


def _virtualenv(prefix: Path, interpreter: Path) -> _Layout | None:
    pairs = (line.partition("=") for line in read_text(prefix / "pyvenv.cfg").splitlines())
    config = {key.strip().lower(): value.strip() for key, _, value in pairs}
    stated = [config.get("version_info", ""), config.get("version", ""), *(lib.name for lib in prefix.glob("lib/*"))]
    if not (python := _minor(" ".join(stated))):
        return None
    site_dirs = _site_dirs(prefix, python)
    if config.get("include-system-site-packages", "").lower() == "true":
        home = Path(config.get("home", prefix))
        base = home.resolve().parent if home.name == "bin" else home
        debian = [base / f"local/lib/python{python}/dist-packages", base / "lib/python3/dist-packages"]
        site_dirs += [*_user_site(python), *debian, *_site_dirs(base, python)]
    return _Layout(interpreter, python, site_dirs)


def _minor(text: str) -> str | None:
    return found[0] if (found := re.search(r"[0-9]+\.[0-9]+", text)) else None


def _site_dirs(prefix: Path, python: str) -> list[Path]:
    posix = [f"{lib}/python{python}{abi}" for lib in ("lib", "lib64") for abi in ("", "t")]
    candidates = (prefix / folder / "site-packages" for folder in (*posix, "Lib"))
    return list(dict.fromkeys(path.resolve() for path in candidates if path.is_dir()))


def _user_site(python: str) -> list[Path]:
    """Where `pip install --user` writes. It comes before a conda environment's own packages, and hides them."""
    if os.environ.get("PYTHONNOUSERSITE"):
        return []
    base = os.environ.get("PYTHONUSERBASE")
    if sys.platform == "win32":
        roaming = Path(base or Path(os.environ.get("APPDATA", "~"), "Python")).expanduser()
        return [roaming / f"Python{python.replace('.', '')}" / "site-packages"]
    return [Path(base or "~/.local").expanduser() / f"lib/python{python}/site-packages"]


def _ask(interpreter: Path) -> _Layout:
    """With -I and -S the interpreter runs no .pth file, no sitecustomize and nothing from the working directory."""
    import json
    import subprocess

    try:
        command = [str(interpreter), "-I", "-S", "-c", _QUESTION]
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
        executable, python, user_site, site_dirs = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"{interpreter} does not run as Python 3" + (f": {said}" if said else "")) from None
    if not os.environ.get("PYTHONNOUSERSITE"):
        site_dirs.insert(0, user_site)
    # A shim may lead into a virtualenv, which -S keeps the interpreter from noticing.
    return _from_files(Path(executable)) or _Layout(Path(executable), python, list(map(Path, site_dirs)))
