"""`tasks`, on the shipped knowledge and on a project's own tasks."""

import json

import pytest

from mlpin.cli import main
from mlpin.matrix.knowledge import Knowledge


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answer(capsys, *words):
    assert main(["tasks", *words, "--format", "json"]) == 0
    return {task["name"]: task for task in json.loads(capsys.readouterr().out)["tasks"]}


def test_every_shipped_task_has_run_and_says_what_did_not(capsys):
    tasks = answer(capsys)
    assert len(tasks) == 14 and all(task["last_run"] for task in tasks.values())
    skipped = {name: list(task["last_run"]["skipped"]) for name, task in tasks.items()}
    assert skipped["ppo-gptj-trlx"] == ["hydra_logits", "ppo_step"]
    assert skipped["petals-client"] == ["client_generate", "swarm"]


@pytest.mark.parametrize("name", [None, "petals-client", "ppo-gptj"])
def test_the_text_fits_80_columns(capsys, name):
    assert main(["tasks", *filter(None, [name])]) == 0
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    assert all(task in text for task in ([name] if name else Knowledge().task_names()))


def test_own_tasks_are_listed_and_no_other_run_vouches_for_them(capsys, tmp_path):
    own = '[tool.mlpin.task.mine]\nrequires = ["our-package"]\nprobes = ["lora"]\n[tool.mlpin.task.bare]\nrequires = []'
    (tmp_path / "pyproject.toml").write_text(own)
    tasks = answer(capsys)
    assert [(tasks[name]["own"], tasks[name]["last_run"]) for name in ("mine", "bare")] == [(True, None)] * 2
    assert not tasks["lora"]["own"]


def test_a_misspelt_name(capsys):
    assert main(["tasks", "qlroa"]) == 2
    assert "did you mean qlora" in capsys.readouterr().err
