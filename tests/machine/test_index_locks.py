"""Locks that need the PyTorch index, written by `mlpin lock` and installed by the real pip and uv."""

import os
import subprocess
import sys

import pytest

from loopback import LoopbackIndex
from mlpin.cli import main
from mlpin.machine.detect import local_platform
from mlpin.solver.uv import run_uv
from torch_mirror import TorchMirror

pytestmark = pytest.mark.skipif(local_platform() != "linux", reason="installs wheels for Linux on x86-64")
PYTHON = "{}.{}".format(*sys.version_info)
TAG = "cp{0}{1}-cp{0}{1}-linux_x86_64".format(*sys.version_info)
ORDINARY = {
    "filelock": "3.16.1", "fsspec": "2024.10.0", "jinja2": "3.1.6", "networkx": "3.4.2", "numpy": "2.1.3",
    "pillow": "11.0.0", "setuptools": "75.6.0", "sympy": "1.13.1", "triton": "3.1.0", "typing-extensions": "4.12.2",
}  # fmt: skip


@pytest.fixture
def indexes(tmp_path, monkeypatch):
    """The default index with its own torch, and a mirror with a stale jinja2 and one link that has no hash."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.chdir(tmp_path)
    with LoopbackIndex() as default, TorchMirror() as mirror:
        for name, version in {**ORDINARY, "torch": "2.5.1", "torchvision": "0.20.1"}.items():
            default.add(name, version)
        mirror.add("", "jinja2", "3.1.2", tag="py3-none-any")
        for backend in ("cu118", "cu121"):
            mirror.add(backend, "torch", f"2.5.1+{backend}", tag=TAG, requires=list(ORDINARY))
            mirror.add(backend, "torchvision", f"0.20.1+{backend}", tag=TAG, requires=["torch==2.5.1"], fragment=False)
        yield default, mirror


def lock(indexes, *words, torch_index=None):
    default, mirror = indexes
    options = ["--index-url", default.url, "--torch-index", torch_index or mirror.url, "--python-version", PYTHON]
    held = [f"{name}=={ORDINARY[name]}" for name in ("fsspec", "numpy", "setuptools")]  # the index has no others
    return main(["lock", *options, "--gpu=T4", "--driver=470", *held, *words])


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_lock_installs_and_takes_only_the_torch_family_from_there(indexes, tmp_path, installer, name):
    assert lock(indexes, "torch==2.5.1", "torchvision", "-o", name) == 0
    assert "extra-index-url" not in (tmp_path / name).read_text()
    words = ["install", "--target", "site", "--require-hashes", "--index-url", indexes[0].url, "-r", name]
    if installer == "pip":
        command = [sys.executable, "-m", "pip", *words, "--no-cache-dir", "--disable-pip-version-check"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    else:
        done = run_uv("pip", *words, "--no-cache", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    installed = {path.name.removesuffix(".dist-info") for path in tmp_path.glob("site/*.dist-info")}
    assert installed >= {"torch-2.5.1+cu118", "torchvision-0.20.1+cu118", "jinja2-3.1.6"}


def test_the_lock_says_whether_it_runs_on_another_machine(indexes, capsys):
    assert lock(indexes, "torch==2.5.1") == 0
    assert main(["check", "requirements.lock"]) == 0
    assert main(["check", "requirements.lock", "--gpu=A100", "--driver=580"]) == 0
    assert main(["check", "requirements.lock", "--gpu=RTX 5090"]) == 1
    assert "no kernels for RTX 5090" in capsys.readouterr().out


def test_a_mirrors_password_reaches_neither_the_lock_nor_the_screen(indexes, tmp_path, capsys):
    mirror = indexes[1]
    mirror.credentials = "me:hunter2"
    assert lock(indexes, "torch==2.5.1", torch_index=mirror.url.replace("//", "//me:hunter2@")) == 0
    assert "hunter2" not in (tmp_path / "requirements.lock").read_text() + "".join(capsys.readouterr())


def test_a_file_that_does_not_match_its_published_hash_is_never_installed(indexes, tmp_path):
    assert lock(indexes, "torch==2.5.1") == 0
    files = indexes[1].files
    files[f"/whl/cu118/torch-2.5.1+cu118-{TAG}.whl"] += b"\0"
    words = "--target=site", "--no-cache", "--index-url", indexes[0].url, "--python", sys.executable
    assert run_uv("pip", "install", "-r", "requirements.lock", *words).returncode != 0
    assert not (tmp_path / "site/torch").exists()


def test_an_unreachable_index_is_named_and_a_default_build_offered(indexes, tmp_path, capsys):
    indexes[1].status = 503
    assert lock(indexes, "torch>=2.11", "--gpu=V100", "--driver=580") == 2
    assert "No build on the default index suits this request" in capsys.readouterr().err
    assert lock(indexes, "torch>=2.10", "--gpu=V100", "--driver=580", "--torch-backend=cu126") == 2
    message = capsys.readouterr().err
    assert "cannot use the PyTorch index" in message
    assert "torch 2.10.0 (CUDA 12.8) runs on this target" in message
    assert not (tmp_path / "requirements.lock").exists()
