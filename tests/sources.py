"""Projects that build with no download, git repositories of them, and pip run as `lock` prints it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from loopback import wheel
from mlpin.matrix.rule import canonical
from mlpin.solver.uv import run_uv

PYTHON = "{}.{}".format(*sys.version_info)
BACKEND = """
def build_wheel(folder, *_, **__):
    {first}
    with open(folder + "/{filename}", "wb") as file:
        file.write({content!r})
    return "{filename}"

build_editable = build_wheel
"""


def buildable(name, version, *, requires=(), first="pass", builds_with=()):
    """The files of a project whose build runs the statement `first`, and then gives a ready-made wheel."""
    filename, content = wheel(name, version, requires=requires)
    system = f'[build-system]\nrequires = {list(builds_with)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {"pyproject.toml": system, "backend.py": BACKEND.format(first=first, filename=filename, content=content)}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def commit(folder, files, date="2026-12-01"):
    """Returns the new commit of the repository in `folder`, which is made if need be."""
    write(folder, files)
    identity = {f"GIT_{who}_{key}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    env = {**os.environ, **identity, "GIT_COMMITTER_DATE": f"{date}T12:00:00Z", "GIT_CONFIG_GLOBAL": os.devnull}
    for words in (["init", "-qb", "main"], ["add", *files], ["commit", "-qm", "A change"], ["rev-parse", "HEAD"]):
        done = subprocess.run(["git", *words], cwd=folder, env=env, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def installed(answer):
    """What a new environment holds after the printed commands. This pip is recent, so it is not upgraded."""
    run_uv("venv", "--clear", "--python", sys.executable, "venv").check_returncode()
    for words in answer["install"]:
        if words[0] == "pip":
            subprocess.run([sys.executable, "-m", "pip", "--python", "venv", *words[1:], "--no-compile"], check=True)
    return freeze_of(Path("venv/bin/python").absolute())


def freeze_of(python):
    """Everything installed for an interpreter, as uv sees it."""
    done = run_uv("pip", "list", "--python", python, "--format", "json")
    assert done.returncode == 0, done.stderr
    return {canonical(entry["name"]): entry["version"] for entry in json.loads(done.stdout)}
