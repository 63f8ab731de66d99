"""Source-only packages, repositories, folders and addresses, each installed with real pip."""

import ensurepip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.pylock import Pylock

from loopback import LoopbackIndex
from mlpin.files import parse_toml
from mlpin.matrix.matrix import PREBUILT
from mlpin.solver.addresses import public
from mlpin.solver.uv import run_uv
from sources import PYTHON, buildable, commit, installed, write
from torch_mirror import TorchMirror
from world import ids

LOCK = Path("requirements.lock")


def cover_sdists(world, name, line, releases, **build):
    """A covered package that publishes no wheel. `releases` gives the requirements of each."""
    with (world.root / "packages.toml").open("a") as packages:
        packages.write(f"{name} = {{ {line} }}\n")
    rows = [[version, "2024-01-01", "", [], ""] for version in releases]
    requires = [[*need, [], "", "", f"=={version}"] for version, needs in releases.items() for need in needs]
    (world.root / f"derived/releases/{name}.json").write_text(json.dumps({"releases": rows, "requires": requires}))
    for version, needs in releases.items():
        files = buildable(name, version, requires=list(map("".join, needs)), **build)
        world.index.add(name, version, {**files, "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\n"}, tag=None)


def offline_check(world, *words):
    world.index.requests.clear()
    code, answer = world.json("lock", "--check", *words)
    assert world.index.requests == []
    return code, answer


def test_a_source_only_package_is_locked_without_building_and_others_may_bound_it(world):
    releases = {"1.0": [("hub", "<2")], "2.0": [("hub", "")]}
    cover_sdists(world, "zero", 'compiles = "It needs nvcc."', releases, first="raise SystemExit('built')")
    world.index.add("app", "1.0", requires=["zero<2"])
    code, answer = world.lock("app")
    assert (code, answer["packages"]) == (0, {"app": "1.0", "hub": "1.0", "zero": "1.0"})
    assert f"zero==1.0 \\\n    --hash=sha256:{world.index.files['zero-1.0.tar.gz'].sha256}" in LOCK.read_text()
    assert "It needs nvcc." in world.text("lock", "zero", "--upgrade")[1]


def test_a_package_that_does_not_build_on_the_target_is_refused_by_name(world):
    cover_sdists(world, "zero", 'compiles = "It needs nvcc.", no-build-on = ["windows"]', {"1.0": []})
    code, answer = world.json("lock", "zero", "hub", "--platform", "windows", "--plan")
    assert (code, ids(answer)) == (1, ["zero-no-build"])
    assert world.json("lock", "zero", "hub", "--platform", "windows", "--repair")[1]["packages"] == {"hub": "2.0"}


def test_what_imports_torch_to_build_is_installed_after_it(world):
    line = 'compiles = "It needs nvcc.", builds-with = ["pretty"]'
    cover_sdists(world, "flash", line, {"1.0": [("torch", "")]}, first="import torch, pretty")
    world.index.add("app", "1.0", requires=["flash"])
    _, answer = world.lock("app", python=PYTHON)
    assert answer["install"][1] == ["pip", "install", "--no-deps", "--no-build-isolation", "flash==1.0"]
    assert installed(answer) == answer["packages"] == offline_check(world)[1]["packages"]
    world.file("pyproject.toml", "[[tool.mlpin.rule]]", 'id = "ours"', 'when = { flash = "==1.0" }', 'why = "No."')
    assert ids(offline_check(world)[1]) == ["ours"]


def test_so_is_a_package_outside_the_matrix_whose_build_turns_out_to_import_torch(world):
    files = buildable("mamba", "1.0", requires=["pretty"], first="import torch, wheel")
    world.index.add("mamba", "1.0", {**files, "PKG-INFO": "Metadata-Version: 2.1\nRequires-Dist: pretty\n"}, tag=None)
    for name in ("setuptools", "wheel"):
        world.index.add(name, "1.0")
    _, answer = world.lock("mamba", python=PYTHON)
    assert sorted(installed(answer)) == ["mamba", "pretty", "setuptools", "torch", "wheel"]
    assert "mamba-compiles" in ids(answer, "note")


def test_a_build_that_needs_pkg_resources_gets_a_build_constraint(world):
    world.index.add("setuptools", "80.0", {"pkg_resources.py": ""})
    world.index.add("setuptools", "82.0")
    world.index.add(
        "old", "1.0", buildable("old", "1.0", first="import pkg_resources", builds_with=["setuptools"]), tag=None
    )
    world.index.add("plain", "1.0", buildable("plain", "1.0"), tag=None)
    assert world.lock("plain")[1]["install"] == [["pip", "install", "--no-deps", "-r", "requirements.lock"]]
    _, answer = world.lock("old", python=PYTHON)
    assert answer["install"][0] == ["python", "-m", "pip", "install", "pip>=25.3"]
    assert installed(answer) == {"old": "1.0"}
    Path("requirements.lock.build").unlink()
    assert ids(offline_check(world)[1]) == ["lock-stale"]


@pytest.mark.parametrize(("options", "commands"), [([], 3), (["--no-hashes"], 1), (["-o", "pylock.toml"], 2)])
def test_repositories_folders_and_archives_install_as_printed(world, tmp_path, options, commands):
    head = commit(tmp_path / "repo", buildable("forked", "0.1", requires=["hub<2"]))
    write(world.project / "mine", buildable("mine", "1.0", requires=["pretty"]))
    world.index.add("app", "1.0", requires=["forked"])
    lines = [f"forked @ git+file://{tmp_path}/repo@main", "-e ./mine", world.index.add("single", "1.0"), "app"]
    code, answer = world.lock(world.file("requirements.in", *lines), *options, python=PYTHON)
    assert (code, len(answer["install"])) == (0, commands)
    assert sorted(installed(answer)) == ["app", "forked", "hub", "mine", "pretty", "single"]
    text = Path(answer["lock"]).read_text()
    assert head in text
    assert str(world.project) not in text
    if "-o" in options:
        Pylock.from_dict(parse_toml(text, "pylock.toml"))
    assert offline_check(world, *options)[0] == world.json("check", answer["lock"])[0] == 0
    world.file("requirements.in", lines[0], "./mine", *lines[2:])
    assert offline_check(world, *options)[0] == 1


def test_the_pip_that_comes_with_python_takes_a_package_that_is_needed_with_and_without_an_extra(world):
    rows = json.loads((path := world.root / "derived/releases/rl.json").read_text())
    path.write_text(json.dumps({**rows, "requires": [*rows["requires"], ["hub", "", ["http"], "", "", "*"]]}))
    world.index.add("rl", "2.0", requires=["core>=2", "hub[http]"])
    assert world.lock("rl", python=PYTHON)[0] == world.json("check", LOCK)[0] == offline_check(world)[0] == 0
    for bundled in Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"):  # Debian's Python has none
        subprocess.run([sys.executable, bundled / "pip", "install", "--dry-run", "-I", "-r", LOCK], check=True)
    run_uv("pip", "install", "--dry-run", "--target", "site", "-r", LOCK, "-i", world.index.url).check_returncode()


def test_a_folder_with_spaces_and_a_lock_elsewhere(world):
    write(world.project / "my code", buildable("mine", "1.0"))
    name = world.file("requirements.in", '-e "./my code"')
    _, answer = world.lock(name, "--no-hashes", "-o", "the locks/a.lock", python=PYTHON)
    assert answer["install"][1] == ["pip", "install", "--no-deps", "-e", "./my code"]
    assert list(installed(answer)) == ["mine"]
    assert "pip install --no-deps -e './my code'" in world.text("lock", "-o", "the locks/a.lock")[1]


def test_a_repository_stays_at_its_commit_until_it_is_upgraded(world, tmp_path):
    first = commit(tmp_path / "repo", buildable("forked", "0.1"))
    line = f"forked @ git+file://{tmp_path}/repo"
    world.lock(line)
    second = commit(tmp_path / "repo", buildable("forked", "0.2"))
    assert world.lock(line, "hub")[1]["install"][1][-1].endswith(first)
    assert world.lock(line, "hub", "--upgrade-package", "forked")[1]["install"][1][-1].endswith(second)


def test_for_the_tip_of_a_covered_package_the_release_of_the_projects_date_is_offered(world, tmp_path):
    commit(tmp_path / "tuner", buildable("tuner", "2.1.dev0", requires=["core"]))
    commit(world.project, {"requirements.txt": f"git+file://{tmp_path}/tuner\n"}, date="2023-08-01")
    _, answer = world.lock(".")
    assert [f["fix"] for f in answer["findings"] if f["id"] == "tuner-from-repository"] == [["tuner==1.1"]]
    assert answer["packages"]["core"] != "1.5"  # the tip needs what came later
    assert world.lock(".", "--repair", "--upgrade")[1]["packages"] == {"core": "1.5", "hub": "1.0", "tuner": "1.1"}


def test_a_wheel_built_for_one_torch_constrains_torch(world):
    url = world.index.add("kernel", "1.0+cu126torch2.7", requires=["torch"])
    _, answer = world.lock(f"kernel @ {url}")
    assert (answer["packages"]["torch"], answer["torch_backend"]) == ("2.7.1", "pypi")


def test_a_named_wheel_gets_no_warning_about_compiling(world):
    cover_sdists(world, "flash", 'compiles = "It needs nvcc.", builds-with = ["pretty"]', {"1.0": []})
    rule = ['id = "slow"', 'when = { flash = "*" }', f'breaks = "{PREBUILT}"', 'why = "None is published."']
    world.file("pyproject.toml", "[[tool.mlpin.rule]]", *rule)
    assert ids(world.lock("flash")[1], "warning") == ["slow"]
    _, answer = world.lock(f"flash @ {world.index.add('flash', '1.0+local')}")
    assert (answer["findings"], len(answer["install"])) == ([], 1)


def test_the_projects_overrides_are_honoured(world):
    world.index.add("app", "1.0", requires=["core<2"])
    lines = ["[project]", 'name = "p"', 'dependencies = ["app"]', "[tool.uv]", 'override-dependencies = ["core>=3"]']
    _, answer = world.lock(world.file("pyproject.toml", *lines), python=PYTHON)
    assert installed(answer) == {"app": "1.0", "core": "3.0", "hub": "2.0"}
    assert offline_check(world)[0] == 0
    world.file("pyproject.toml", *lines[:3])
    assert offline_check(world)[0] == 1


def test_a_freeze_is_retargeted_and_each_replacement_reported(world):
    for name in ("triton", "nvidia-cudnn-cu11", "nvidia-modelopt"):
        world.index.add(name, "1.0")
    pins = ["torch==2.7.1+cu118", "triton==1.0", "nvidia-cudnn-cu11==1.0", "nvidia-modelopt==1.0"]
    name = world.file("requirements.txt", *pins)
    _, answer = world.json("lock", name, "--platform", "macos", "--python-version", "3.11")
    assert answer["packages"] == {"nvidia-modelopt": "1.0", "torch": "2.7.1"}
    changes = {change["package"]: change["after"] for change in answer["changes"]}
    assert changes == {"torch": "2.7.1", "triton": "", "nvidia-cudnn-cu11": ""}
    assert offline_check(world)[0] == 0
    with TorchMirror() as mirror:
        mirror.add("cu118", "torch", "2.7.1+cu118", requires=["nvidia-cudnn-cu11"])
        world.index.add("nvidia-cudnn-cu11", "2.0")
        _, answer = world.lock(name, "--torch-index", mirror.url, "-o", "gpu.lock")
    assert (answer["packages"]["torch"], answer["packages"]["nvidia-cudnn-cu11"]) == ("2.7.1+cu118", "1.0")


@pytest.mark.parametrize("options", [[], ["--no-hashes"], ["-o", "pylock.toml"]])
@pytest.mark.parametrize("secret", ["s3cret", "${TOKEN}"])
def test_no_credential_in_an_address_reaches_the_lock_or_the_report(world, tmp_path, monkeypatch, options, secret):
    commit(tmp_path / "forked", buildable("forked", "0.1"))
    with LoopbackIndex(credentials="ann:s3cret") as private:
        root = private.root.replace("://", "://ann:s3cret@")
        stand_in = {"COUNT": "1", "KEY_0": f"url.file://{tmp_path}/.insteadOf", "VALUE_0": f"{root}/"}
        for name, value in {"TOKEN": "s3cret", **{f"GIT_CONFIG_{key}": v for key, v in stand_in.items()}}.items():
            monkeypatch.setenv(name, value)
        archive = private.add("inhouse", "1.0").replace(private.root, root)
        lines = [line.replace("s3cret", secret) for line in (f"inhouse @ {archive}", f"forked @ git+{root}/forked")]
        code, printed = world.text("lock", *lines, *options)
        assert code == 0, printed
        if secret == "${TOKEN}" and "--no-hashes" not in options:
            assert '--no-deps "forked @ git+http://ann:${TOKEN}@' in printed
        printed += "".join(path.read_text() for path in world.project.iterdir())
        assert ("${TOKEN}" in printed) == (secret == "${TOKEN}")
        private.outage = 500
        printed += world.text("lock", *lines, *options, "--upgrade", "--format", "json")[1]
    assert "s3cret" not in printed


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://token@host/a.zip?code=1&sha=abc#sha256=0", "https://host/a.zip?sha=abc#sha256=0"),
        ("https://host/a.zip?private_token=${TOKEN}", "https://host/a.zip?private_token=${TOKEN}"),
        ("git+ssh://ann@host/a.git@main", "git+ssh://ann@host/a.git@main"),
        ("git+https://ann:p@ss@host:8443/a.git@v1", "git+https://host:8443/a.git@v1"),
        ("https://dl.cloudsmith.io/abc123/org/simple/", "https://dl.cloudsmith.io/****/org/simple/"),
    ],
)
def test_what_is_kept_of_an_address(url, kept):
    assert public(url) == kept
