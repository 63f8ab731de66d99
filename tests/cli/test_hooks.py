"""The hooks under real git and pre-commit, run with this installation of mlpin so that nothing is downloaded."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from loopback import LoopbackIndex
from projects import write

MANIFEST = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"
GOOD = "# the stack\r\ntransformers==4.44.2\r\ntokenizers==0.19.1  # fast\r\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a new repository that has the hooks installed."""
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"PRE_COMMIT_HOME": str(tmp_path / "cache"), "GIT_CONFIG_GLOBAL": os.devnull}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])

    def run(*command, expect=0):
        done = subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == expect, done.stdout
        return done.stdout

    run("git", "init")
    run("git", "config", "user.name", "test")
    run("git", "config", "user.email", "test@example.org")
    run("pre-commit", "install")
    return run


def enable(hook_id):
    (hook,) = (hook for hook in yaml.safe_load(MANIFEST.read_text()) if hook["id"] == hook_id)
    config = {"repos": [{"repo": "local", "hooks": [hook | {"language": "system"}]}]}
    write(".", {".pre-commit-config.yaml": yaml.safe_dump(config)})


def commit(run, files, expect=0):
    write(".", files)
    run("git", "add", ".")
    return run("git", "commit", "-m", "change", expect=expect)


def test_a_bad_pin_blocks_the_commit_until_fix_mends_it(run):
    run("pre-commit", "validate-manifest", str(MANIFEST))
    enable("mlpin-check")
    bad = GOOD.replace("0.19.1", "0.15.2")
    output = commit(run, {"requirements.txt": bad, "pyproject.toml": '[tool.mlpin]\npython-version = "3.11"'}, expect=1)
    assert "tokenizers" in output
    assert "requirements.txt:" in output

    assert "+tokenizers==0.19" in run("mlpin", "check", "requirements.txt", "--diff", expect=1)
    assert Path("requirements.txt").read_bytes() == bad.encode()
    run("mlpin", "check", "requirements.txt", "--fix")
    assert Path("requirements.txt").read_bytes() in (GOOD.encode(), GOOD.replace("0.19.1", "0.19.0").encode())
    assert "Passed" in commit(run, {})


def test_the_lock_hook_fails_offline_once_the_inputs_have_changed(run):
    enable("mlpin-lock")
    write(".", {"requirements.txt": "small\n"})
    with LoopbackIndex() as index:
        index.add("small", "1.0")
        run("mlpin", "lock", "requirements.txt", "--python", sys.executable, "--gpu", "none", "--index-url", index.url)
    assert "Passed" in commit(run, {})
    assert "Passed" in commit(run, {"requirements.txt": "small  # only a comment is new\n"})
    assert "requirements.lock" in commit(run, {"requirements.txt": "small>=2\n"}, expect=1)


def test_files_that_declare_nothing_pass(run):
    enable("mlpin-check")
    assert "Passed" in commit(run, {"train.py": "import torch\n"})
    assert "Passed" in commit(run, {"pyproject.toml": "[tool.ruff]\n", "Dockerfile": "FROM ubuntu\n"})
    assert "Passed" in commit(run, {"configs/env.yaml": "env:\n  name: CartPole\n---\n- a\n", "env.yml": ""})
