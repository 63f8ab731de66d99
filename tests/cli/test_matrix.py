import json
import os
import sys

import pytest

import toy_matrix
from mlpin.cli import main
from toy_matrix import record


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLPIN_KNOWLEDGE", str(tmp_path / "knowledge"))
    return toy_matrix.build(tmp_path / "knowledge")


@pytest.fixture
def matrix(capsys):
    def run(*words, code=0):
        assert main(["matrix", *words]) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out) if "json" in words else out

    return run


@pytest.fixture
def state(matrix):
    def of(*words):
        (row,) = matrix(*words, "--format", "json")["grids"][0]["rows"]
        return "+".join(key for key, value in row.items() if key != "name" and value)

    return of


def test_every_cell_of_a_pair(matrix):
    (grid,) = matrix("peft", "transformers", "--format", "json")["grids"]
    clean = {"links-clean": ["4.0.0", "4.2.0", "4.3.0", "5.0.0"], "unknown": ["4.1.0"]}
    assert grid["rows"] == [
        {"name": "0.1.0", **clean, "caveats": ["4.3.0", "5.0.0"]},
        {"name": "0.2.0", **clean, "caveats": ["5.0.0"]},
        {
            "name": "0.3.0",
            "ran-good": ["4.2.0"],
            "links-clean": ["4.3.0", "5.0.0"],
            "bad": ["4.0.0", "4.1.0"],
            "caveats": ["5.0.0"],
        },
        {"name": "0.4.0", "links-clean": ["4.2.0", "4.3.0"], "bad": ["4.0.0", "4.1.0", "5.0.0"], "caveats": []},
    ]
    errors = {r["evidence"]: r["fix"] for r in grid["reasons"] if r["severity"] == "error"}
    assert errors == {"declared": ["transformers<5"], "derived": ["peft<0.3", "transformers>=4.2"]}


@pytest.mark.parametrize("run", [{"failed": ["smoke"]}, {"age": 1}, {"probes": ["lora"]}, {"platform": "windows"}])
def test_only_a_pass_of_todays_smoke_probe_on_this_platform_is_good(toy, state, run):
    record(toy, "other", {"peft": "0.2.0", "transformers": "4.2.0"}, **run)
    assert state("peft==0.2.0", "transformers==4.2.0") == "links-clean"


def test_a_run_does_not_overrule_an_error(toy, state):
    record(toy, "lucky", {"peft": "0.4.0", "transformers": "5.0.0"})
    assert state("peft==0.4.0", "transformers==5.0.0") == "bad"


@pytest.mark.parametrize(("third", "expected"), [("torch", "bad"), ("diffusers", "links-clean+caveats")])
def test_a_third_package_that_is_always_installed_is_no_condition(tmp_path, state, third, expected):
    when = f'{{ transformers = "==4.2.0", peft = "==0.2.0", {third} = "*" }}'
    (tmp_path / "pyproject.toml").write_text(f'[[tool.mlpin.rule]]\nid = "ours"\nwhy = "So."\nwhen = {when}\n')
    assert state("peft==0.2.0", "transformers==4.2.0") == expected


def test_what_was_neither_read_nor_probed_is_unknown(state):
    assert state("diffusers==0.1.0", "transformers==4.2.0") == "unknown"  # installed in a good run, but never used
    assert state("peft==0.1.0", "rich==2.0.0") == "unknown"


def test_a_task_makes_its_features_errors_and_asks_for_its_probes(toy, state):
    assert state("peft==0.2.0", "transformers==5.0.0", "--task", "prompts") == "bad"
    assert state("peft==0.3.0", "transformers==4.2.0", "--task", "prompts") == "links-clean"
    record(toy, "full", {"peft": "0.3.0", "transformers": "4.2.0"}, probes=["smoke", "lora"])
    assert state("peft==0.3.0", "transformers==4.2.0", "--task", "prompts") == "ran-good"


def test_naming_a_python_settles_its_rules_and_selects_its_runs(state):
    cell = ("peft==0.1.0", "transformers==4.3.0")
    assert state(*cell) == "links-clean+caveats"
    assert state(*cell, "--python-version", "3.13") == "bad"
    assert state(*cell, "--python-version", "3.11") == "links-clean"
    assert state("peft==0.3.0", "transformers==4.2.0", "--python-version", "3.13") == "links-clean"


def test_a_pair_merges_like_rows_and_cites_reasons(matrix):
    text = matrix("peft", "transformers")
    assert "peft 0.1.0 to 0.2.0\n" in text
    assert "  ran-good       4.2.0\n  links-clean    the rest of 4.2.0 to 5.0.0\n" in text
    assert "  bad            4.0.0 to 4.1.0 [1], 5.0.0 [2]\n" in text
    assert "[2]  peft 0.4.0 requires transformers<5, not 5.0.0. (declared)" in text
    assert "KeyError" not in text and "KeyError" in matrix("peft", "transformers", "-v")


def test_specifiers_narrow_either_side(matrix):
    text = matrix("transformers>=5", "peft>0.2")
    assert "0.4.0 [1]" in text and "Cache" not in text and "prompt tuning" not in text


def test_one_release_meets_each_related_package(matrix):
    text = matrix("peft==0.3.0")
    assert "with transformers\n" in text and "with rich\n" in text and "diffusers" not in text
    assert "with rich\n" not in matrix("peft==0.4.0")


def test_one_cell_gives_the_error_and_the_fix(matrix):
    text = matrix("PEFT==0.3", "transformers==4.0.0")
    assert "You would see: ImportError: cannot import name 'Cache'" in text
    assert "Fix: peft<0.3 or transformers>=4.2" in text


def test_the_overview_counts_pairs_and_lists_what_ran(matrix):
    lines = [line.split() for line in matrix("peft").splitlines()]
    assert ["transformers", "1", "12", "5", "2"] in lines
    assert ["0.3.0", "2.7.1", "4.2.0"] in lines


@pytest.mark.parametrize("words", [["peft"], ["peft==0.3.0"], ["peft", "transformers", "-v"], ["torch", "gpu"]])
def test_a_narrow_terminal_without_colour(matrix, monkeypatch, words):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(os, "get_terminal_size", lambda *_: os.terminal_size((80, 24)))
    monkeypatch.setenv("NO_COLOR", "1")
    text = matrix(*words)
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("torch", "options", "expected"),
    [
        ("2.7.1", ["--gpu", "V100"], "default-build"),
        ("2.14.1", ["--gpu", "V100"], "index-build"),
        ("2.14.1", ["--gpu", "V100", "--torch-backend", "pypi"], "bad"),
        ("2.14.1", ["--gpu", "A100", "--driver", "470.82"], "bad"),
        ("2.0.1", ["--gpu", "RTX 5090"], "bad"),
        ("2.7.1", ["--gpu", "K80"], "unknown"),  # its only build with sm_37 is unconfirmed
    ],
)
def test_torch_against_a_card(state, torch, options, expected):
    assert state(f"torch=={torch}", "gpu", *options) == expected


def test_only_a_run_on_that_architecture_is_good_for_a_card(toy, matrix, state):
    assert "None of this has been run on a GPU" in matrix("torch", "gpu")
    assert "ran-good" not in matrix("torch", "gpu")
    record(toy, "card", {"torch": "2.7.1"}, device="NVIDIA A100-SXM4-80GB")
    assert state("torch==2.7.1", "gpu", "--gpu", "A30") == "ran-good"
    assert state("torch==2.7.1", "gpu", "--gpu", "H100") == "default-build"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a package"),
        (["transformer"], "did you mean transformers?"),
        (["django"], "mlpin covers diffusers, peft"),
        (["peft==0.2.5"], "did you mean 0.2.0 or 0.3.0?"),
        (["peft>=9"], "mlpin knows 0.1.0 to 0.4.0"),
        (["peft", "0.3.0"], "write peft==0.3.0"),
        (["peft=0.3"], "is not a requirement"),
        (["peft===x"], "no known release"),
        (["torch==2.7.1+cu118", "gpu"], "--torch-backend"),
        (["peft", "peft"], "two different packages"),
        (["peft", "gpu"], "only torch"),
        (["torch", "gpu", "--gpu", "none"], "no GPU"),
        (["peft", "--task", "promts"], "did you mean prompts?"),
    ],
)
def test_bad_requests(matrix, words, message):
    assert message in matrix(*words, code=2)


def test_the_page_replaces_only_its_own_kind(matrix, tmp_path):
    matrix("--html", "page.html")
    first = (tmp_path / "page.html").read_bytes()
    matrix("--html", "page.html")
    assert (tmp_path / "page.html").read_bytes() == first
    (tmp_path / "index.html").write_text("<h1>mine</h1>")
    assert "left alone" in matrix("--html", "index.html", code=2)
    assert "left alone" in matrix("--html", "missing/../index.html", code=2)
    assert "left alone" in matrix("--html", "knowledge", code=2)
    assert (tmp_path / "index.html").read_text() == "<h1>mine</h1>"
