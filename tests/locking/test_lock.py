"""`lock` with real uv, and its locks with real installers, on a loopback index."""

import os
import subprocess
import sys
from pathlib import Path

import pip
import pytest

import mlpin
from loopback import LoopbackIndex
from mlpin.solver.uv import run_uv
from sources import freeze_of
from world import ids

PYTHON = "{}.{}".format(*sys.version_info)
CLASSIC = {"core": "2.0", "hub": "1.9", "pretty": "1.0", "rl": "1.0", "tuner": "2.0"}
LOCK = Path("requirements.lock")


def new_venv(world):
    run_uv("venv", "--python", sys.executable, "venv").check_returncode()
    return world.project / "venv/bin/python"


@pytest.mark.parametrize(
    ("installer", "name"),
    [(i, "requirements.lock") for i in ("pip", "uv")] + [("pip", "pylock.toml"), ("uv", "pylock.classic.toml")],
)
def test_the_lock_installs_unchanged(world, installer, name):
    code, answer = world.lock("--task", "classic", "-o", name, python=PYTHON)
    assert (code, answer["packages"]) == (0, CLASSIC)
    python = new_venv(world)
    if installer == "pip":
        subprocess.run([sys.executable, "-m", "pip", "--python", python, *answer["install"][-1][1:]], check=True)
    else:
        run_uv("pip", "sync", "--python", python, name, "--default-index", world.index.url).check_returncode()
    assert freeze_of(python) == CLASSIC
    assert world.json("check", name)[0] == world.json("check", "--python", python)[0] == 0


def test_pip_sync_takes_the_lock(world):
    world.lock("--task", "classic", python=PYTHON)
    python = new_venv(world)
    (site,) = world.project.glob("venv/lib/*/site-packages")
    package = Path(pip.__file__).parent  # pip-sync wants a recent pip in the target
    for source in (package, *package.parent.glob("pip-*.dist-info")):
        (site / source.name).symlink_to(source)
    subprocess.run([sys.executable, "-m", "piptools", "sync", "--python-executable", python, LOCK], check=True)
    assert freeze_of(python).items() >= CLASSIC.items()


def test_the_header_reasons_and_hashes(world):
    world.lock("--task", "classic", "--gpu", "A100")
    text = LOCK.read_text()
    for line in (
        "task:      classic",
        "target:    Python 3.11, linux, A100 (sm_80)",
        "knowledge: 2027-01-01",
        "format:    1",
    ):
        assert f"# {line}\n" in text
    assert (
        "# command:   mlpin lock --task classic --python-version 3.11 --platform linux --gpu 'A100 (sm_80)'\n" in text
    )
    digest = world.index.files["core-2.0-py3-none-any.whl"].sha256
    assert (
        f"core==2.0 \\\n    --hash=sha256:{digest}\n    # held back: rl 1.0 cannot be imported with core 3.0\n" in text
    )
    assert text.isascii()


def test_the_same_inputs_give_the_same_bytes(world):
    world.lock(world.file("requirements.in", "rl<2", "tuner"))
    first = LOCK.read_bytes()
    LOCK.unlink()
    world.lock(world.project / "requirements.in")
    assert LOCK.read_bytes() == first


def test_a_recorded_run_is_verified_and_keeps_its_other_packages(world):
    world.record(CLASSIC, ["pretty", "rl", "tuner"])
    assert world.lock("--task", "classic")[1]["status"] == "verified"
    assert "# status:    verified: this very set passed smoke on the CPU on 2027-01-01" in LOCK.read_text()
    world.index.add("extra", "1.0")
    assert world.lock("--task", "classic", "extra")[1]["status"] == "predicted"


def test_an_unchanged_lock_needs_no_network_and_check_sees_changes(world):
    name = world.file("requirements.in", "tuner==1.1")
    world.lock(name)
    before = LOCK.read_bytes()
    world.index.requests.clear()
    world.file(name, "# a comment", "Tuner == 1.1")
    assert world.lock(name)[0] == world.json("lock", "--check")[0] == world.json("lock")[0] == 0
    world.file(name, "tuner==1.0")
    code, answer = world.json("lock", "--check")
    assert (code, ids(answer), answer["status"]) == (1, ["lock-stale"], "stale")
    assert (world.index.requests, LOCK.read_bytes()) == ([], before)
    assert world.json("lock")[1]["packages"]["tuner"] == "1.0"


def test_a_new_rule_makes_a_lock_stale(world):
    world.lock("tuner")
    world.file(
        "pyproject.toml", "[[tool.mlpin.rule]]", 'id = "ours"', 'when = { core = "==3.0" }', 'why = "It broke us."'
    )
    assert ids(world.json("lock", "--check")[1]) == ["ours"]
    assert world.json("lock")[1]["packages"]["core"] != "3.0"


def test_a_lock_in_another_folder_finds_its_inputs(world):
    (world.project / "locks").mkdir()
    world.lock(world.file("requirements.in", "tuner"), "-o", "locks/gpu.lock")
    assert world.json("lock", "--check", "-o", "locks/gpu.lock")[0] == 0
    os.chdir("locks")
    assert world.json("lock", "--check", "-o", "gpu.lock")[0] == 0


def test_an_existing_lock_moves_only_where_it_must(world):
    world.index.add("other", "1.0")
    world.lock("core==1.5", "tuner==1.0", "other")
    world.index.add("other", "2.0")
    assert world.lock("tuner", "other")[1]["packages"] == {"core": "1.5", "hub": "1.0", "other": "1.0", "tuner": "1.0"}
    assert world.lock("tuner", "other", "--upgrade-package", "Tuner")[1]["packages"]["tuner"] == "1.1"
    assert world.lock("tuner", "other", "--upgrade")[1]["packages"] == {
        "core": "3.0",
        "hub": "2.0",
        "other": "2.0",
        "tuner": "2.0",
    }


def test_a_package_outside_the_matrix_may_limit_one_inside(world):
    world.index.add("app", "1.0", requires=["core<2"])
    assert world.lock("app", "tuner")[1]["packages"] == {"app": "1.0", "core": "1.5", "hub": "1.0", "tuner": "1.1"}


def test_covered_packages_that_an_outsider_brings_in_are_planned_too(world):
    world.index.add("app", "1.0", requires=["rl<2"])
    assert world.lock("app")[1]["packages"] == {"app": "1.0", "core": "2.0", "hub": "1.9", "pretty": "1.0", "rl": "1.0"}


def test_a_rule_may_hold_back_an_uncovered_package(world):
    for version in ("1.0", "2.0"):
        world.index.add("other", version)
    world.file(
        "pyproject.toml", "[[tool.mlpin.rule]]", 'id = "ours"', 'when = { core = "*", other = ">=2" }', 'why = "No."'
    )
    assert world.lock("core", "other")[1]["packages"]["other"] == "1.0"


def test_a_release_newer_than_the_knowledge_is_taken_only_on_request(world):
    world.index.add("hub", "3.0")
    world.index.add("app", "1.0", requires=["hub"])
    assert world.lock("app")[1]["packages"]["hub"] == "2.0"
    assert world.lock("app", "hub==3.0")[1]["packages"]["hub"] == "3.0"


def test_what_uv_finds_impossible_is_a_refusal(world):
    world.index.add("app", "1.0", requires=["core<2"])
    code, answer = world.lock("app", "rl==2.0")
    assert (code, ids(answer), LOCK.exists()) == (1, ["no-working-set"], False)


def test_keep_fits_the_rest_round_what_is_installed(world):
    python = new_venv(world)
    run_uv("pip", "install", "--python", python, "core==1.5", "--default-index", world.index.url).check_returncode()
    _, answer = world.json("lock", "tuner", "--keep", "core", "--python", python)
    assert answer["packages"] == {"tuner": "1.1"}
    assert answer["install"] == [["pip", "install", "--no-deps", "-r", "requirements.lock"]]
    assert world.json("lock", "--check")[0] == world.json("check", LOCK)[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--task", "clasic"], "unknown task 'clasic'; did you mean classic?"),
        (["core=2.0"], "pin a version with ==, not ="),
        (["no-such-package"], "has no package named no-such-package"),
        (["missing.txt"], "missing.txt: no such file or folder"),
        (["core", "--python", "/no/such/python"], "/no/such/python"),
        (["core", "--as-of", "last year"], "--as-of takes a date"),
    ],
)
def test_bad_input_is_one_message_and_leaves_the_lock_alone(world, words, message):
    world.lock("tuner")
    before = LOCK.read_bytes()
    code, printed = world.text("lock", *words)
    assert (code, LOCK.read_bytes()) == (2, before)
    assert message in printed.splitlines()[-1]


@pytest.mark.parametrize("fault", [429, 500, "cut", 401])
def test_a_failing_index_is_exit_2_and_leaves_the_lock_alone(world, fault):
    world.lock("tuner")
    before, world.index.outage = LOCK.read_bytes(), fault
    code, printed = world.text("lock", "rl")
    assert (code, LOCK.read_bytes()) == (2, before)
    assert "127.0.0.1" in printed


def test_a_file_that_mlpin_did_not_write_is_never_overwritten(world):
    code, printed = world.text("lock", "core", "-o", world.file("requirements.txt", "core==1.0"))
    assert (code, Path("requirements.txt").read_text()) == (2, "core==1.0\n")
    assert "did not write" in printed


def test_a_lock_of_a_later_format_is_refused_by_name(world):
    world.lock("core")
    LOCK.write_text(LOCK.read_text().replace("# format:    1", "# format:    2"))
    assert "format 2, which needs a newer mlpin" in world.text("lock", "--check")[1]


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_no_credential_reaches_the_lock_or_the_report(world, name):
    with LoopbackIndex(credentials="ann:s3cret") as private:
        private.add("inhouse", "1.0")
        url = private.url.replace("://", "://ann:s3cret@")
        code, printed = world.text("lock", "inhouse", "--index-url", url, "-o", name)
        assert (code, world.json("lock", "--check", "-o", name)[0]) == (0, 0)
        private.outage = 500
        printed += world.text("lock", "inhouse", "--index-url", url, "-o", name, "--upgrade")[1]
    assert "s3cret" not in printed + Path(name).read_text()


@pytest.mark.parametrize("source", ["pip.conf", "uv.toml", "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL", "file"])
def test_the_users_index_is_honoured(world, monkeypatch, source):
    with LoopbackIndex() as own:
        own.add("inhouse", "1.0")
        lines = ["inhouse"]
        if source == "pip.conf":
            monkeypatch.delenv("PIP_INDEX_URL")
            monkeypatch.setenv("PIP_CONFIG_FILE", world.file("pip.conf", "[global]", f"index-url = {own.url}"))
        elif source == "uv.toml":
            monkeypatch.delenv("UV_NO_CONFIG")
            world.file("uv.toml", "[[index]]", f'url = "{own.url}"', "default = true")
        elif source == "file":
            lines.append(f"--index-url {own.url}")
        else:
            monkeypatch.setenv(source, own.url)
        assert world.lock(world.file("requirements.in", *lines))[1]["packages"] == {"inhouse": "1.0"}
    assert (own.url in LOCK.read_text()) == (source == "file")


def test_the_python_api(world):
    result = mlpin.lock(tasks=["classic"], target=mlpin.TargetOptions(python_version="3.11", platform="linux"))
    assert (result.ok, result.written, result.path, dict(result.packages)) == (True, True, LOCK, CLASSIC)


def test_an_import_that_is_undeclared_only_beside_a_third_package_is_added(world):
    rule = 'id = "x"', 'when = { tuner = "*", core = "<3", pretty = "absent" }', 'why = "Undeclared."'
    world.file("pyproject.toml", "[[tool.mlpin.rule]]", *rule)
    assert "pretty" in world.lock("tuner", "core==2.0")[1]["packages"]
    assert "pretty" not in world.lock("tuner", "core==3.0")[1]["packages"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "."], "an ordinary file"),
        (["-o", "-"], "an ordinary file"),
        (["-o", "/dev/stdout"], "an ordinary file"),
        (["-o", "locks/"], "such as locks/requirements.lock"),
        (["-o", "lock.toml"], "only the names pylock.toml"),
        (["-o", "pylock.toml", "--constraints-only"], "cannot hold constraints"),
        (["--check", "--upgrade"], "--check writes nothing"),
        (["--check", "--upgrade-package", "core"], "--check writes nothing"),
        (["classic"], "write --task classic"),
        (["--upgrade-package", "tunr"], "did you mean tuner?"),
    ],
)
def test_options_that_make_no_sense_write_nothing(world, words, message):
    world.lock("tuner")
    before = LOCK.stat().st_ino
    code, printed = world.text("lock", "tuner", *words)
    assert (code, list(Path().iterdir()), LOCK.stat().st_ino) == (2, [LOCK], before)
    assert message in printed


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_an_edited_lock_is_stale_and_is_made_whole_but_a_tidied_one_is_current(world, name):
    world.index.add("other", "1.7")
    world.lock("core", "other", "-o", name)
    whole = (path := Path(name)).read_text()
    path.write_bytes(("\ufeff" + whole + "\n# ours\n").replace("\n", "\r\n").encode())
    assert world.json("lock", "--check", "-o", name)[0] == 0
    digest = world.index.files["other-1.7-py3-none-any.whl"].sha256
    for edited in (whole.replace("1.7", "1.8"), whole.replace(digest, "0" * 64)):
        path.write_text(edited)
        code, answer = world.json("lock", "--check", "-o", name)
        assert (code, ids(answer)) == (1, ["lock-stale"])
        assert (world.json("lock", "-o", name)[0], path.read_text()) == (0, whole)


def test_a_lock_that_lost_its_last_package_is_stale(world):
    world.index.add("other", "1.0")
    world.lock("core", "other")
    LOCK.write_text(LOCK.read_text().partition("other==")[0])
    assert "cut short" in world.text("lock", "--check")[1]


def test_a_lock_with_a_merge_conflict_says_how_to_go_on(world):
    world.lock("core")
    LOCK.write_text(LOCK.read_text().replace("core==", "<<<<<<< HEAD\ncore=="))
    code, printed = world.text("lock")
    assert code == 2
    assert "merge conflict\nRestore the lock, or delete it" in printed
