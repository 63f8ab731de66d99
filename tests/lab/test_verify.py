"""`verify` and `lock --verify`, with real uv and real interpreters, on packages that stand in for the stack."""

import json
import signal
from pathlib import Path

import pytest

from mlpin.lab import verify
from mlpin.machine.model import Gpu, Machine, Target
from running import PYTHON, SLEEPER, environment, interrupted, leftovers

LOCK = "requirements.lock"
ACCELERATE = "import helper\nclass Accelerator: pass\n"


def own_task(world, script, requires='["core"]'):
    world.file("probe.py", script)
    lines = "[tool.mlpin.task.mine]", f"requires = {requires}", 'command = ["python", "probe.py"]'
    world.file("pyproject.toml", *lines)


def states(answer):
    return {(stage["probe"], stage["name"]): stage["state"] for stage in answer["stages"]}


def lock(world, *words):
    return world.json("lock", *words, "--python-version", PYTHON)


@pytest.mark.parametrize("name", [LOCK, "pylock.toml", "a folder/deps.txt"])
def test_a_lock_brings_its_tasks_and_direct_dependencies(world, name):
    own_task(world, "import core; assert core.__version__ == '2.0'")
    lock(world, "--task", "mine", "core==2.0", "pretty", "-o", name)
    code, answer = world.json("verify", name)
    assert (code, answer["device"], answer["tasks"]) == (0, "cpu", ["mine"])
    assert states(answer) == dict.fromkeys(
        [("imports", "core"), ("imports", "pretty"), ("mine", "its command")], "passed"
    )
    assert answer["packages"] == {"core": "2.0", "hub": "1.9", "pretty": "1.0"}
    assert leftovers(world) == []


def test_a_failed_smoke_blames_the_innermost_first_and_stops_the_rest(world):
    world.index.add("accelerate", "1.0", {"accelerate/__init__.py": ACCELERATE}, requires=["a-helper"])
    world.index.add("a-helper", "1.0", {"helper.py": "raise RuntimeError('no good')"})
    own_task(world, "open('ran', 'w')", '["accelerate"]')
    python = environment(world, "accelerate")
    code, answer = world.json("verify", "--python", python, "--task", "mine", "--record")
    assert (code, answer["blamed"], answer["recorded"]) == (1, ["a-helper", "accelerate"], None)
    assert list(states(answer).values()) == ["failed", "skipped", "skipped"]
    assert not Path("ran").exists() and not Path(".mlpin").exists()
    _, text = world.text("verify", "--python", python)
    assert "import_accelerate: RuntimeError: no good" in text and "1 failed, on the CPU" in text


def test_each_dependency_is_imported_by_its_own_modules(world):
    cases = {
        "py-yamlish": {"yamlish/__init__.py": "", "tests/__init__.py": "1/0", "_private.py": "1/0"},
        "named": {"named/__init__.py": "", "stray.py": "1/0"},
        "spaced": {"vendor/part/__init__.py": "import missing_module"},
        "kernels": {"kernels.py": "raise ImportError('libcuda.so.1: cannot open shared object file')"},
        "runtime": {"runtime.py": "raise ImportError('libcudart.so.12: cannot open shared object file')"},
        "data": {"data/table.csv": ""},
    }
    for name, files in cases.items():
        world.index.add(name, "1.0", files)
    code, answer = world.json("verify", world.file("requirements.txt", *cases))
    assert code == 1
    assert list(states(answer).values()) == ["passed", "passed", "failed", "skipped", "failed", "skipped"]


def test_a_task_whose_package_is_missing_fails(world):
    code, answer = world.json("verify", "--python", environment(world, "rl==1.0"), "--task", "classic")
    assert (code, answer["stages"][0]["text"]) == (1, "task classic needs tuner, which is not installed")


def test_a_gpu_that_torch_leaves_unused_is_a_failure(world, monkeypatch):
    torch = "class cuda:\n    is_available = staticmethod(lambda: False)\n"
    world.index.add("torch", "2.6.0", {"torch/__init__.py": torch})
    machine = Machine(platform="linux", gpus=(Gpu("Tesla V100", "nvidia", "sm_70"),))
    monkeypatch.setattr(verify, "resolve_target", lambda *_, **__: Target(python=PYTHON, machines=(machine,)))
    python = environment(world, "torch==2.6.0")
    code, answer = world.json("verify", "--python", python)
    assert (code, states(answer)) == (1, {("smoke", "import_torch"): "passed", ("smoke", "gpu"): "failed"})
    world.file("pyproject.toml", "[tool.mlpin]", 'gpu = "none"')
    assert world.json("verify", "--python", python)[0] == 0


def test_what_cannot_be_verified_gets_one_message(world):
    world.lock("core", "-o", "old.lock", python="3.15")
    world.json("lock", "core", "--platform", "windows", "-o", "windows.lock")
    python = environment(world)
    for words, message in [
        (["old.lock"], "the lock is for Python 3.15, which was not found"),
        (["old.lock", "--python", python], f"but env is Python {PYTHON}"),
        (["windows.lock"], "a lock for windows can be verified only there"),
        (["absent.lock"], "absent.lock"),
        ([python], "is a folder"),
        ([world.file("environment.yml", "dependencies:", "  - numpy")], "neither a requirements file nor a pylock"),
        (["--python", python, "--task", "clasic"], "did you mean classic?"),
        (["--prepare", "there"], "needs a LOCK"),
    ]:
        code, text = world.text("verify", *words)
        assert (code, text.count("\n")) == (2, 1) and message in text
    code, text = world.text("verify", "--python", python)
    assert code == 2 and "nothing to verify" in text


def test_a_bad_hash_fails_the_lock_but_an_outage_says_nothing_of_it(world):
    lock(world, "pretty")
    digest = world.index.files["pretty-1.0-py3-none-any.whl"].sha256
    world.file("tampered.lock", Path(LOCK).read_text().replace(digest, "0" * 64))
    code, answer = world.json("verify", "tampered.lock")
    assert (code, states(answer)) == (1, {("install", "lock"): "failed"})
    world.index.outage = 503
    code, text = world.text("verify", world.file("other.txt", "tuner"))
    assert code == 2 and text.splitlines()[-1].startswith("mlpin: cannot install the lock: ")
    assert world.text("verify", "other.txt", "--prepare", "there")[0] == 2
    assert leftovers(world) == [] and not Path("there").exists()


def test_a_prepared_folder_is_probed_later_without_the_lock_or_a_network(world):
    own_task(world, "import core")
    lock(world, "--task", "mine", "pretty")
    for _ in range(2):
        assert world.json("verify", LOCK, "--prepare", "later")[0] == 0
    Path(LOCK).unlink()
    world.index.outage, world.index.requests = 503, []
    code, answer = world.json("verify", "--python", "later")
    assert (code, len(answer["stages"]), world.index.requests) == (0, 3, [])


def test_prepare_leaves_other_folders_alone_and_owns_up_to_a_half_done_one(world):
    Path("mine").mkdir()
    world.file("mine/thesis.tex", "words")
    requirements = world.file("requirements.txt", "pretty")
    code, text = world.text("verify", requirements, "--prepare", "mine")
    assert (code, [path.name for path in Path("mine").iterdir()]) == (2, ["thesis.tex"]), text
    world.json("verify", requirements, "--prepare", "later")
    assert world.text("verify", world.file("bad.txt", "pretty==9"), "--prepare", "later")[0] == 2
    code, text = world.text("verify", "--python", "later")
    assert code == 2 and "not prepared to the end" in text


def test_a_recorded_pass_counts_until_the_command_changes(world):
    own_task(world, "import core")
    assert lock(world, "--task", "mine")[1]["status"] == "predicted"
    assert world.json("tasks", "mine")[1]["tasks"][0]["last_run"] is None
    stored = Path(world.json("verify", LOCK, "--record")[1]["recorded"])
    assert stored.parts[:3] == (".mlpin", "runs", PYTHON)
    assert lock(world, "--task", "mine", "-o", "again.lock")[1]["status"] == "verified"
    assert world.json("tasks", "mine")[1]["tasks"][0]["last_run"]["id"] == stored.stem
    world.file("pyproject.toml", Path("pyproject.toml").read_text().replace('"probe.py"', '"probe.py", "--more"'))
    assert lock(world, "--task", "mine", "-o", "third.lock")[1]["status"] == "predicted"

    run = json.loads(stored.read_text())
    changes = [{"freeze": {"core": "1.0\n--index-url x"}}, {"freeze": {"core": 1}}, {"date": "today"}, {"probes": 1}]
    changes += [{"platform": "Linux"}, {"probes": {"smoke": {"version": "1", "failed": {}, "skipped": {}}}}]
    for damage in ["", "<<<<<<< HEAD", "[]", "[" * 100_000, *(json.dumps(run | change) for change in changes)]:
        stored.write_text(damage)
        code, text = world.text("tasks")
        assert code == 2 and f"{stored.name}: this recorded run is damaged" in text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(world, number):
    own_task(world, SLEEPER)
    assert interrupted(["lock", "--task", "mine", "--verify", "-o", "new/deps.lock"], number) == (130, [])
    assert leftovers(world) == [] and not Path("new").exists()


def test_lock_verify_moves_the_package_at_fault(world):
    world.index.add("app", "1.0", {"app.py": "import lib"}, requires=["lib"])
    world.index.add("lib", "1.0")
    for version in ("2.0.0", "2.0.1"):
        world.index.add("lib", version, {"lib.py": "raise OSError('bad build')"})
    code, answer = lock(world, "app", "--verify")
    assert (code, answer["status"], answer["packages"]) == (0, "verified", {"app": "1.0", "lib": "1.0"})
    (failure,) = (finding for finding in answer["findings"] if finding["id"] == "verification-failed")
    assert (failure["severity"], failure["packages"]) == ("note", ["lib", "app"])
    assert world.json("lock", "--check")[1]["status"] == "verified"
    assert [path.name for path in world.project.iterdir()] == [LOCK]


def test_lock_verify_steps_back_from_a_wrong_result(world):
    own_task(world, "import core; assert core.__version__ != '3.0', 'wrong logits'")
    code, answer = lock(world, "--task", "mine", "--verify", "-o", "pylock.toml")
    assert (code, answer["status"]) == (0, "verified") and answer["packages"]["core"] < "3"
    assert [f["error"] for f in answer["findings"] if f["evidence"] == "ran"] == ["AssertionError: wrong logits"]


def test_lock_verify_gives_up_and_keeps_the_old_lock(world):
    own_task(world, "open('count', 'a').write('.'); raise SystemExit('never')")
    lock(world, "--task", "mine")
    before = Path(LOCK).read_text()
    code, answer = lock(world, "--task", "mine", "--verify")
    assert (code, answer["status"], Path(LOCK).read_text()) == (1, "refused", before)
    assert 2 <= len(answer["findings"]) == len(Path("count").read_text()) <= 4


def test_what_a_lock_keeps_comes_from_the_environment(world):
    own_task(world, "import core, tuner; assert core.__version__ == '2.0'", '["tuner", "core"]')
    python = environment(world, "core==2.0")
    code, answer = world.json("lock", "--task", "mine", "--keep", "core", "--python", python, "--verify")
    assert (code, answer["status"]) == (0, "verified") and "core==" not in Path(LOCK).read_text().partition("\n\n")[2]
    assert not list(Path(python).glob("lib/*/site-packages/tuner*"))
