import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from mlpin.errors import InputError
from mlpin.inputs.environment import find_environment, python_version
from projects import write

THIS_PYTHON = "{}.{}".format(*sys.version_info)
SITE = "lib/python3.10/site-packages"


@pytest.fixture(autouse=True)
def _no_active_environment(monkeypatch, tmp_path):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONNOUSERSITE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))


def record(name, version, *headers):
    text = "\n".join(["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers])
    return {f"{name}-{version}.dist-info/METADATA": text + "\n\nVersion: 0\nRequires-Dist: from-the-readme\n"}


def virtualenv(root, config="", **packages):
    """Its interpreter is an empty file, so a test fails if it is run."""
    write(root, {"pyvenv.cfg": "version = 3.10.4\n" + config, "bin/python": ""})
    for name, version in packages.items():
        write(f"{root}/{SITE}", record(name, version))


def versions(python):
    return {name: package.version for name, package in find_environment(python).packages.items()}


def test_the_order_is_option_then_active_then_dot_venv_then_path(monkeypatch):
    for name in ("given", "active", "conda", ".venv", "on-path"):
        virtualenv(name)
    Path("on-path/bin/python").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("on-path/bin").absolute()))
    monkeypatch.setenv("VIRTUAL_ENV", str(Path("active").absolute()))
    monkeypatch.setenv("CONDA_PREFIX", str(Path("conda").absolute()))
    assert find_environment("given").label == "given"
    assert find_environment("given/bin/python").python == python_version("python") == "3.10"
    assert find_environment(None).label == "active"
    monkeypatch.delenv("VIRTUAL_ENV")
    assert find_environment(None).label == "conda"
    monkeypatch.delenv("CONDA_PREFIX")
    assert find_environment(None).label == ".venv"
    Path(".venv").rename("gone")
    assert find_environment(None).label == "on-path/bin/python"


def test_only_headers_are_read_and_extras_are_left_out():
    virtualenv("env")
    requires = ["numpy>=1.17", "colorama; os_name == 'nt'", 'pytest; extra == "test"']
    write(f"env/{SITE}", record("Flash_Attn", "2.5.7", *(f"Requires-Dist: {line}" for line in requires)))
    package = find_environment("env").packages["flash-attn"]
    assert (package.version, package.requires) == ("2.5.7", tuple(requires[:2]))


def test_eggs_and_linked_folders(tmp_path):
    virtualenv("env")
    write(f"env/{SITE}", {"old.egg-link": f"{tmp_path}/old\n.", "more.pth": "# note\n../../../more\nimport sys\n"})
    write(f"env/{SITE}", {"flat-3.egg-info": "Name: flat\nVersion: 3\n"})
    write("env/more", record("more", "2"))
    requires = "torch>=2\n\n[:python_version < '3.9']\nzipp\n\n[dev]\npytest\n"
    write("old/old.egg-info", {"PKG-INFO": "Name: old\r\nVersion: 1\r\n", "requires.txt": requires})
    assert versions("env") == {"old": "1", "more": "2", "flat": "3"}
    assert find_environment("env").packages["old"].requires == ("torch>=2", "zipp ; python_version < '3.9'")


def test_of_two_records_the_later_one_counts_and_leftovers_do_not():
    virtualenv("env", numpy="2.0.0")
    write(f"env/{SITE}", {**record("numpy", "1.26.4"), "~orch-1.dist-info/METADATA": "Name: torch\nVersion: 1\n"})
    Path(f"env/{SITE}/empty-1.dist-info").mkdir()
    for stale, current in (("2.0.0", "1.26.4"), ("1.26.4", "2.0.0")):
        os.utime(f"env/{SITE}/numpy-{stale}.dist-info", (1, 1))
        os.utime(f"env/{SITE}/numpy-{current}.dist-info", (2, 2))
        assert versions("env") == {"numpy": current}


@pytest.mark.parametrize("shared", [True, False])
def test_system_packages_come_after_the_virtualenvs_own(tmp_path, shared):
    virtualenv("env", f"home = {tmp_path}/usr/bin\ninclude-system-site-packages = {shared}\n", peft="2")
    write("usr/lib/python3/dist-packages", {**record("peft", "1"), **record("torch", "1")})
    assert versions("env") == ({"peft": "2", "torch": "1"} if shared else {"peft": "2"})


def test_the_user_site_hides_a_conda_environments_package(monkeypatch):
    write(
        "conda",
        {"conda-meta/python-3.10.14-h1.json": "", "conda-meta/python-dateutil-2.9-0.json": "", "bin/python": ""},
    )
    write(f"conda/{SITE}", record("torch", "2"))
    write(f"user/{SITE}", record("torch", "1"))
    assert versions("conda") == {"torch": "1"}
    monkeypatch.setenv("PYTHONNOUSERSITE", "1")
    assert versions("conda/bin/python") == {"torch": "2"}


def test_the_windows_layout():
    write("env", {"pyvenv.cfg": "version_info = 3.12.1.final.0\r\n", "Scripts/python.exe": ""})
    write("env/Lib/site-packages", record("torch", "2.4.1+cpu"))
    assert (python_version("env"), versions("env/Scripts/python.exe")) == ("3.12", {"torch": "2.4.1+cpu"})


def test_a_shim_is_followed_into_a_virtualenv_without_running_its_code(tmp_path):
    venv.create("env", symlinks=True)
    trap = f"import os; open({str(tmp_path / 'ran')!r}, 'w')\n"
    write(f"env/lib/python{THIS_PYTHON}/site-packages", {**record("trl", "1"), "trap.pth": trap})
    write(".", {"shims/python": f'#!/bin/sh\nexec "{tmp_path}/env/bin/python" "$@"\n', "json.py": trap})
    Path("shims/python").chmod(0o755)
    assert versions("shims/python") == {"trl": "1"}
    assert not Path("ran").exists()
    subprocess.run(["shims/python", "-c", ""], check=True)
    assert Path("ran").exists()


def test_a_plain_interpreter_is_asked_for_its_folders():
    write(f"user/lib/python{THIS_PYTHON}/site-packages", record("mine", "1"))
    assert versions(os.path.realpath(sys.executable))["mine"] == "1"


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("nowhere", "no such interpreter"),
        ("3.10", "--python-version"),
        (".", "no interpreter"),
        ("notes", "not run as"),
    ],
)
def test_what_is_no_environment_is_refused(python, cause):
    write(".", {"notes": "text"})
    with pytest.raises(InputError, match=cause):
        find_environment(python)
