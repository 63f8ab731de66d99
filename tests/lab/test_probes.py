"""What can be shown of the probes without torch."""

import ast
import sys
from pathlib import Path

import pytest

from mlpin.lab.probe import Probed, run_probes
from mlpin.lab.record import record
from mlpin.matrix.run import Outcome, read_run
from mlpin_knowledge import probes
from mlpin_knowledge.probes.kit import accepted, renamed
from mlpin_knowledge.probes.runner import describe

FOLDER = Path(probes.__file__).parent


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.name)
def test_probes_need_only_python_3_8_and_no_mlpin(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 8))
    imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level]
    assert not [name for name in imported if name.startswith("mlpin")]


def test_every_module_with_stages_has_a_version():
    staged = {path.stem.replace("_", "-") for path in FOLDER.glob("*.py") if "\ndef stages(" in path.read_text()}
    assert staged == set(probes.VERSIONS)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cannot import name 'a' from 'b' (/home/ann/lib/b/__init__.py)", "cannot import name 'a' from 'b'"),
        ("/home/ann/lib/libx.so: undefined symbol", ".../libx.so: undefined symbol"),
        (r"no file 'C:\Users\ann\x.bin'", "no file '.../x.bin'"),
        ("see https://example.org/a/b\n  and/or ask", "see https://example.org/a/b and/or ask"),
    ],
)
def test_an_error_is_described_in_one_line_without_paths(message, expected):
    assert describe(OSError(message)) == f"OSError: {expected}"


def test_a_lazy_import_is_described_by_its_cause():
    wrapper = RuntimeError("Failed to import")
    wrapper.__cause__ = KeyError("x" * 1000)
    assert describe(wrapper).startswith("KeyError: 'xxx") and len(describe(wrapper)) < 300


def test_keywords_follow_the_installed_api():
    class Trainer:
        def __init__(self, model, processing_class=None, tokenizer=None): ...

    assert accepted(Trainer, model=1, beta=2) == {"model": 1}
    assert renamed(Trainer, 3, "newer", "processing_class", "tokenizer") == {"processing_class": 3}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def stand_in(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (tmp_path / f"{name}-1.0.dist-info").mkdir(exist_ok=True)
        (tmp_path / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return stand_in


def test_a_failed_import_is_reported_once_and_stops_later_probes(install):
    install("datasets", "raise SystemExit('no')")
    outcomes = run_probes(Path(sys.executable), ["smoke", "inference"]).outcomes
    assert {name: list(outcome.failed) for name, outcome in outcomes.items()} == {"smoke": ["import_datasets"]}


def test_a_class_that_its_library_has_turned_off_is_a_failure(install):
    install("peft", "class DummyObject(type): pass\nclass LoraConfig(metaclass=DummyObject): pass")
    assert "only a stand-in" in run_probes(Path(sys.executable), ["smoke"]).outcomes["smoke"].failed["import_peft"]


def test_shared_bytecode_follows_the_source(install, tmp_path):
    for word in ("one", "two"):
        install("peft", f"raise KeyError({word!r})")
        failed = run_probes(Path(sys.executable), ["smoke"], bytecode=tmp_path / "bytecode").outcomes["smoke"].failed
        assert failed == {"import_peft": f"KeyError: {word!r}"}


def test_probing_an_environment_again_adds_to_its_record(tmp_path):
    def store(probe, device="cpu", as_of=None):
        probed = Probed(device, {probe: Outcome(1, {}, {})}, "")
        return record(
            tmp_path, probed, python="3.11", platform="linux", freeze={"a": "1"}, requested=["a"], as_of=as_of
        )

    first, second = store("smoke"), store("sft", as_of="2024-01-01")
    assert (second.id, list(second.probes), second.as_of) == (first.id, ["sft", "smoke"], None)
    assert read_run(tmp_path / f"runs/3.11/{first.id}.json") == second
    assert store("smoke", device="Tesla T4").id != first.id
