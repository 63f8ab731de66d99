"""`mlpin lab` with real uv, on stand-ins for accelerate: the smoke probe asks no more of it than an import."""

import json
import os
import sys
from pathlib import Path

import pytest

from mlpin.lab import plan
from mlpin.matrix.knowledge import Knowledge
from mlpin_knowledge.probes import VERSIONS

PYTHON = "{}.{}".format(*sys.version_info)
GOOD = "class Accelerator: pass\n"
SOURCES = {
    "1.0": GOOD,
    "1.1": GOOD,
    "1.2": GOOD,
    "1.3": None,  # listed, but not on the index
    "1.4": "from hub import legacy\n",
    "1.5": "from hub import legacy\n",
    "1.6": "import os\nos._exit(9)\n",
    "1.7": GOOD,
}
RULE = '[[rule]]\nid = "legacy"\nwhen = {{ accelerate = "{}" }}\nwhy = "It left."\nerror = "ImportError"\n'


@pytest.fixture
def lab(world, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", world.index.url)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    for version, source in SOURCES.items():
        if source:
            world.index.add("accelerate", version, {"accelerate/__init__.py": source}, requires=["hub"])
    catalog = {
        "releases": [[version, "2024-01-01", "", [["any", "", "3.0+"]], ""] for version in SOURCES],
        "requires": [["hub", "", [], "", "", "*"]],
    }
    (world.root / "derived/releases/accelerate.json").write_text(json.dumps(catalog))
    with (world.root / "packages.toml").open("a") as packages:
        packages.write("accelerate = {}\n")

    def command(action, *words):
        python = ["--python-version", PYTHON] if action == "run" else []
        return world.text("lab", action, *python, *([] if action == "audit" else ["--keep-free", 0]), *words)

    return command


def runs():
    return sorted(Knowledge().runs(), key=lambda run: run.freeze["accelerate"])


def plan_only(monkeypatch, *requirements):
    requests = [plan.Request(python=PYTHON, requirements=(line,)) for line in requirements]
    monkeypatch.setattr(plan, "SERIES", {"lines": lambda knowledge, seed: iter(requests)})


def test_a_run_records_the_whole_freeze_and_leaves_no_sandbox(lab, tmp_path):
    assert lab("run", "accelerate==1.0")[0] == 0
    (run,) = runs()
    assert (run.python, run.device, run.requested, run.as_of) == (PYTHON, "cpu", ("accelerate",), None)
    assert run.freeze == {"accelerate": "1.0", "hub": "2.0"}
    assert run.passed("smoke") and run.probes["smoke"].version == VERSIONS["smoke"]
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["bytecode"]


def test_a_date_holds_back_what_is_not_pinned(lab):
    lab("run", "accelerate==1.0", "--as-of", "2022-12-01")
    (run,) = runs()
    assert (run.as_of, run.freeze) == ("2022-12-01", {"accelerate": "1.0", "hub": "1.0"})


def test_a_failure_is_recorded_without_a_path_of_this_machine(lab):
    assert lab("run", "accelerate==1.4")[0] == 1
    error = "ImportError: cannot import name 'legacy' from 'hub' [accelerate/__init__.py]"
    assert runs()[0].probes["smoke"].failed == {"import_accelerate": error}


def test_a_crash_is_a_failure_of_the_stage_that_was_running(lab):
    lab("run", "accelerate==1.6")
    assert runs()[0].probes["smoke"].failed == {"import_accelerate": "the interpreter died (exit 9)"}


def test_nothing_is_recorded_where_nothing_was_probed(lab):
    code, said = lab("run", "hub")
    assert (code, runs()) == (2, []) and "no probe applies" in said


def test_what_is_recorded_is_run_again_only_for_a_newer_probe(lab, world, monkeypatch):
    lab("run", "accelerate==1.0")
    (path,) = world.root.glob("runs/*/*.json")
    written = path.stat().st_ino
    lab("run", "accelerate==1.0")
    assert path.stat().st_ino == written
    monkeypatch.setitem(VERSIONS, "smoke", 99)
    lab("run", "accelerate==1.0")
    assert [run.probes["smoke"].version for run in runs()] == [99]


def test_a_full_disk_stops_the_work(lab):
    code, said = lab("run", "accelerate==1.0", "--keep-free", 10**6)
    assert (code, runs()) == (2, []) and "GB of disk" in said


def test_a_sweep_runs_what_the_matrix_allows_and_passes_over_what_cannot_be_installed(lab, world, monkeypatch):
    (world.root / "rules/accelerate.toml").write_text(RULE.format(">=1.4,<1.6"))
    plan_only(monkeypatch, "accelerate==1.3", "accelerate==1.4", "accelerate<1.2", "accelerate")
    code, said = lab("sweep")
    assert code == 0 and "cannot be installed" in said and "allows no such environment" in said
    assert [run.freeze["accelerate"] for run in runs()] == ["1.1", "1.7"]


def test_an_outage_ends_a_sweep(lab, world, monkeypatch):
    plan_only(monkeypatch, "accelerate")
    world.index.outage = 500
    assert (lab("sweep")[0], runs()) == (2, [])


def test_narrow_finds_the_boundary_and_names_what_it_could_not_judge(lab):
    lab("run", "accelerate==1.5")
    code, said = lab("narrow", runs()[0].id, "accelerate", "--good", "1.0")
    assert code == 0
    assert "accelerate 1.2 passes" in said and "accelerate 1.4 fails" in said and "between them: 1.3" in said


def test_narrow_goes_forward_too_and_a_right_guess_saves_runs(lab):
    lab("run", "accelerate==1.4")
    _, said = lab("narrow", runs()[0].id, "accelerate", "--good", "1.7", "--guess", "1.6")
    assert "accelerate 1.7 passes" in said and "accelerate 1.6 fails" in said
    assert [run.freeze["accelerate"] for run in runs()] == ["1.4", "1.6", "1.7"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["accelerate", "--good", "1.5"], "does not pass with accelerate 1.5 either"),
        (["accelerate", "--good", "7"], "no release 7 of accelerate"),
        (["accelerate", "--good", "1.0", "--guess", "1.7"], "not a release on the way"),
        (["core", "--good", "1.0"], "core is not installed"),
    ],
)
def test_narrow_refuses_a_search_that_has_no_answer(lab, words, message):
    lab("run", "accelerate==1.4")
    code, said = lab("narrow", runs()[0].id, *words)
    assert code == 2 and message in said


def test_audit_reports_holes_and_false_alarms(lab, world):
    for version in ("1.2", "1.4"):
        world.record({"accelerate": version, "hub": "2.0"}, ["accelerate"], failed=["import"] * (version == "1.4"))
    code, said = lab("audit")
    assert code == 1 and "smoke fails, and no rule says so" in said
    (world.root / "rules/accelerate.toml").write_text(RULE.format(">=1.2"))
    code, said = lab("audit")
    assert code == 1 and "smoke passes despite legacy" in said
    (world.root / "rules/accelerate.toml").write_text(RULE.format(">=1.4"))
    code, said = lab("audit")
    assert code == 0 and "smoke: rules explain 1 of 1 failures, and contradict 0 of 1 passes" in said


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1", "1/0"])
def test_a_shard_that_does_not_exist_is_refused(lab, shard):
    with pytest.raises(SystemExit, match="2"):
        lab("sweep", "--shard", shard)
