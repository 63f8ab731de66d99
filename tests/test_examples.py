"""The examples, against the shipped knowledge. `ppo_step.py` needs torch, so it runs where MLPIN_PPO_PYTHON has it."""

import os
import subprocess
from pathlib import Path

import pytest

import mlpin

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_broken_pins_are_named_and_their_fix_is_clean(tmp_path):
    result = mlpin.check(EXAMPLES / "broken")
    errors = [finding for finding in result.findings if finding.severity == "error"]
    assert {finding.packages for finding in errors} >= {("peft", "transformers"), ("torch", "numpy")}
    assert any("EncoderDecoderCache, which arrived in transformers 4.43.0" in finding.why for finding in errors)

    pins = dict(line.split("==") for line in (EXAMPLES / "broken/requirements.txt").read_text().splitlines()[1:])
    pins |= result.verdicts[0].fix.pins
    (tmp_path / "requirements.txt").write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
    assert mlpin.check(tmp_path, target=mlpin.TargetOptions(python_version="3.10")).ok


def test_the_project_plans_for_its_cluster(monkeypatch):
    monkeypatch.chdir(EXAMPLES / "rlhf-project")
    result = mlpin.lock(".", plan=True)
    assert (result.packages["trl"], result.target.machines[0].gpus[0].arch) == ("0.11.4", "sm_80")
    assert "rich" in result.packages


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_the_readmes_task_has_a_recorded_run(python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = mlpin.TargetOptions(python_version=python, platform="linux", gpu=("A100",))
    result = mlpin.lock(tasks=["ppo-gptj"], target=target, plan=True)
    assert (result.status, result.packages["trl"]) == ("verified", "0.11.4")


@pytest.mark.skipif(
    "MLPIN_PPO_PYTHON" not in os.environ, reason="needs an interpreter with the ppo-gptj lock installed"
)
def test_a_ppo_step_changes_the_weights():
    printed = subprocess.check_output([os.environ["MLPIN_PPO_PYTHON"], EXAMPLES / "ppo_step.py"], text=True)
    assert int(printed.split("changed ")[1].split()[0]) > 0
