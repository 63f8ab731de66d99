import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.markers import Marker
from uv import find_uv_bin

from loopback import LoopbackIndex
from mlpin.errors import Location
from mlpin.inputs.formats.reach import EVERYWHERE, marker_for, targets
from mlpin.inputs.model import Selection
from mlpin.machine.markers import marker_environment
from mlpin.machine.model import Machine, Target
from projects import read, skipped, texts, write


def installed(file, python="3.11", platform="linux"):
    environment = marker_environment(Target(python=python, machines=(Machine(platform=platform),)))
    chosen = (
        wanted for wanted in file.requirements if not wanted.marker or Marker(wanted.marker).evaluate(environment)
    )
    return sorted(f"{wanted.name}{wanted.specifier}" for wanted in chosen)


def test_a_set_of_targets_survives_being_written_as_a_marker():
    rng = random.Random(0)
    for mask in [EVERYWHERE, 1, 0b111111111, *(rng.randint(1, EVERYWHERE) for _ in range(10))]:
        assert targets(marker_for(mask), Selection(), Location("")) == mask


@pytest.fixture(scope="module")
def uv_project(tmp_path_factory):
    root = tmp_path_factory.mktemp("uv")
    project = """[project]
name = "my_app"
version = "1"
requires-python = ">=3.10"
dependencies = ["top[fast]", "num<2; python_version < '3.12'", "num>=2; python_version >= '3.12'"]
[project.optional-dependencies]
old = ["gpu==1"]
new = ["gpu==2"]
[dependency-groups]
dev = ["tests"]
[tool.uv]
conflicts = [[{ extra = "old" }, { extra = "new" }]]
"""
    write(root, {"pyproject.toml": project})
    with LoopbackIndex() as index:
        index.add("top", "1", requires=["gpu", "win; sys_platform == 'win32'", "fast; extra == 'fast'"])
        index.add("win", "1", requires=["deep; python_version >= '3.11'"])
        for release in ("num 1", "num 2", "gpu 1", "gpu 2", "deep 1", "fast 1", "tests 1"):
            index.add(*release.split())
        uv(root, "lock", "--default-index", index.url)
    return root


def uv(root, *words):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    command = [find_uv_bin(), *words, "--no-cache", "--python", sys.executable]
    subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True)


@pytest.mark.parametrize("extras", [[], ["old"], ["new"]])
def test_uv_lock_gives_what_uv_exports_on_every_target(uv_project, extras):
    lock = read({name: (uv_project / name).read_bytes() for name in ("uv.lock", "pyproject.toml")}, extras=extras)
    for name in ("requirements.txt", "pylock.toml"):
        uv(".", "export", "--frozen", "-o", name, *(f"--extra={extra}" for extra in extras))
        exported = read({name: Path(name).read_bytes()})
        for target in (("3.10", "windows"), ("3.12", "windows"), ("3.11", "linux"), ("3.13", "macos")):
            assert installed(lock, *target) == installed(exported, *target)
    assert {"deep==1", "num==2", "fast==1", "tests==1"} < set(installed(lock, "3.12", "windows"))
    assert (lock.listing, lock.python) == (True, ">=3.10")


def test_uv_lock_sources():
    text = """[[package]]
name = "torch"
version = "2.4.1"
source = { registry = "https://download.pytorch.org/whl/cpu" }
[[package]]
name = "peft"
version = "0.14.1.dev0"
source = { git = "https://example.org/peft?subdirectory=src&branch=main#abc123" }
"""
    file = read({"uv.lock": text})
    assert texts(file.requirements) == ["torch==2.4.1", "peft @ git+https://example.org/peft@abc123#subdirectory=src"]
    assert (file.torch_backend, file.requirements[1].pin) == ("cpu", "0.14.1.dev0")


def test_pylock_extras_and_groups():
    text = """lock-version = "1.0"
created-by = "pdm"
extras = ["rl"]
dependency-groups = ["dev"]
default-groups = ["default"]
packages = [
  { name = "peft", version = "1", marker = "'default' in dependency_groups" },
  { name = "trl", version = "1", marker = "'rl' in extras and sys_platform == 'linux'" },
  { name = "pytest", version = "1", marker = "'dev' in dependency_groups" },
  { name = "trlx", vcs = { type = "git", url = "https://example.org/trlx", commit-id = "abc" } },
]
"""
    assert texts(read({"pylock.toml": text}).requirements) == ["peft==1", "trlx @ git+https://example.org/trlx@abc"]
    assert "trl==1 ; sys_platform == 'linux'" in texts(read({"pylock.toml": text}, extras=["rl"]).requirements)


def poetry_package(name, version, more=""):
    files = f'files = [\n    {{file = "{name}.whl", hash = "sha256:00"}},\n]\n'
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\npython-versions = "*"\n{files}{more}\n'


def test_poetry_2_lock():
    lock = poetry_package("numpy", "1", 'groups = ["main"]\nmarkers = "python_version < \\"3.12\\""')
    lock += poetry_package(
        "numpy", "2", 'groups = ["main", "docs"]\nmarkers = {main = "python_full_version == \\"3.12.0\\""}'
    )
    lock += poetry_package("trl", "1", 'groups = ["main"]\nmarkers = "extra == \\"rl\\""')
    lock += poetry_package("pytest", "1", 'groups = ["dev"]\nmarkers = "python_full_version <= \\"3.12.0\\""')
    lock += '[extras]\nrl = ["trl"]\n[metadata]\npython-versions = "^3.10"\n'
    files = {"poetry.lock": lock, "pyproject.toml": "[tool.poetry.group.docs]\noptional = true"}
    file = read(files)
    assert (installed(file), installed(file, "3.12")) == (["numpy==1", "pytest==1"], ["numpy==2", "pytest==1"])
    assert (set(skipped(file)), file.python) == ({"extra rl", "group docs"}, ">=3.10,<4")
    assert "trl==1" in installed(read(files, extras=["rl"]))


def test_poetry_1_lock_is_walked_from_the_project():
    edges = """[package.dependencies]
numpy = [
    {version = "<2", markers = "python_version < \\"3.12\\""},
    {version = ">=2", markers = "python_version >= \\"3.12\\""},
]
triton = {version = "*", markers = "platform_system == \\"Linux\\""}
fast = {version = "*", optional = true, markers = "extra == \\"fast\\""}
slow = {version = "*", optional = true, markers = "extra == \\"slow\\""}
"""
    releases = ("numpy 1", "numpy 2", "triton 1", "fast 1", "slow 1")
    lock = poetry_package("torch", "1", edges) + "".join(poetry_package(*release.split()) for release in releases)
    project = '[tool.poetry.dependencies]\ntorch = { version = "*", extras = ["fast"] }'
    file = read({"poetry.lock": lock, "pyproject.toml": project})
    assert installed(file) == ["fast==1", "numpy==1", "torch==1", "triton==1"]
    assert installed(file, "3.12", "windows") == ["fast==1", "numpy==2", "torch==1"]
