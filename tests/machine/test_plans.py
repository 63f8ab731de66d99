"""Every plan runs on its target, or is a refusal with the reason.

Targets that get the same builds and meet the same rules get the same plan, so one of each kind is planned. Each takes
the next task in turn; with MLPIN_EVERY_TASK=1, each takes them all.
"""

import json
import os
from dataclasses import replace
from itertools import cycle, product

import pytest

from mlpin.cli import main
from mlpin.machine.builds import build_of, choose_build
from mlpin.machine.gpus import gpu_for
from mlpin.machine.hardware import hardware_of
from mlpin.machine.model import PLATFORMS, Build, Machine, Target, numbers
from mlpin.matrix.conditions import on_target
from mlpin.matrix.rule import MACHINE_SUBJECTS
from targets import SHIPPED, target

DRIVERS = (None, "440", "450", "470", "510", "525", "535", "550", "570", "575", "580", "595", "610")
FLOORS = {10: 440, 11: 450, 12: 525, 13: 580}


def runs(build, where):
    """NVIDIA's rules, written again so that the code under test is not its own judge."""
    (machine,) = where.machines
    (gpu,) = machine.gpus
    if gpu.vendor == "apple":
        return where.platform.startswith("macos")
    if gpu.vendor == "amd":
        return build.flavor.startswith("rocm") and gpu.arch in build.archs
    cubins = [divmod(int(arch[3:]), 10) for arch in build.archs if arch.startswith("sm_")]
    major, minor = numbers(gpu.capability)
    has_code = any(major == own_major and minor >= own_minor for own_major, own_minor in cubins)
    return has_code and int(machine.driver or 999) >= FLOORS[numbers(build.cuda)[0]]


@pytest.fixture(scope="module")
def choices():
    """For each listed architecture, driver branch and platform: the options, the target, and each release's build."""
    releases = [release.version for release in SHIPPED.catalog("torch").releases]
    found = []
    for arch, platform in product([*hardware_of(SHIPPED).cards, "mps"], PLATFORMS):
        for driver in DRIVERS if arch.startswith("sm_") and not platform.startswith("macos") else (None,):
            where = Target(python="3.11", machines=(Machine(platform=platform, gpus=(gpu_for(arch),), driver=driver),))
            words = ["--gpu", arch, "--platform", platform, *(["--driver", driver] if driver else [])]
            found.append((words, where, [choose_build(release, where, SHIPPED) for release in releases]))
    return found


def test_every_chosen_build_runs(choices):
    for words, where, builds in choices:
        for build in builds:
            assert runs(build, where) if isinstance(build, Build) else "torch" in build.reason, (words, build)


def planned(capsys, *words):
    code = main(["lock", "--plan", "--format=json", "--python-version=3.11", *words])
    return code, json.loads(capsys.readouterr().out)


def test_every_plan_runs_or_is_refused_with_a_reason(choices, capsys):
    terms = {
        tuple(item for item in rule.when.items() if item[0] in MACHINE_SUBJECTS)
        for rule in SHIPPED.all_rules()
        if "gpu" in rule.when or "driver" in rule.when
    }
    kinds = {}
    for words, where, builds in choices:
        fitting = tuple(build for build in builds if isinstance(build, Build))
        met = frozenset(each for each in terms if fitting and on_target(dict(each), where))
        kinds.setdefault((where.platform, fitting, met), (words, where))

    tasks, planned_count = SHIPPED.task_names(), 0
    for (words, where), turn in zip(kinds.values(), cycle(tasks)):
        for task in tasks if os.environ.get("MLPIN_EVERY_TASK") else [turn]:
            code, answer = planned(capsys, "--task", task, *words)
            errors = [finding for finding in answer.get("findings", ()) if finding["severity"] == "error"]
            assert code == bool(errors), (task, words)
            if code:
                assert any(len(error["why"]) > 20 for error in errors), (task, words)
            else:
                backend = replace(where, torch_backend=answer["torch_backend"])
                assert runs(build_of(answer["packages"]["torch"], backend, SHIPPED), where), (task, words)
                planned_count += 1
    assert planned_count > len(kinds) / 2


def torch_of(capsys, *words):
    code, answer = planned(capsys, *words)
    assert code == 0, answer
    return build_of(answer["packages"]["torch"], target(), SHIPPED), answer["packages"]


@pytest.mark.parametrize("wanted", ["torch", "torch>=2.11", "--task=sft"])
def test_a_v100_on_a_cuda_13_driver_gets_cuda_12(capsys, wanted):
    build, _ = torch_of(capsys, wanted, "--platform=linux", "--gpu=V100", "--driver=580")
    assert build.cuda.startswith("12.")
    assert "sm_70" in build.archs


def test_a_t4_on_470_gets_cuda_11(capsys):
    build, _ = torch_of(capsys, "--task=sft", "--platform=linux", "--gpu=T4", "--driver=470")
    assert build.cuda.startswith("11.")


@pytest.mark.parametrize("task", ["sft", "ppo-gptj"])
def test_an_rtx_5090_gets_cuda_12_8_or_later(capsys, task):
    build, _ = torch_of(capsys, "--task", task, "--platform=linux", "--gpu=RTX 5090")
    assert numbers(build.cuda) >= (12, 8)


@pytest.mark.parametrize("gpu", [["--gpu=RTX 3080"], []])
def test_windows_gets_a_cuda_build_and_companions_to_match(capsys, gpu):
    build, packages = torch_of(capsys, "torch", "torchvision", "torchaudio", "--platform=windows", "--driver=580", *gpu)
    assert build.local.startswith("cu")
    assert packages["torchvision"].endswith(build.local)
    assert packages["torchaudio"].endswith(build.local)


def test_a_pin_that_cannot_run_is_named_with_where_to_move_it(capsys):
    code, answer = planned(capsys, "torch==2.5.1", "--platform=linux", "--gpu=RTX 5090")
    assert (code, answer["fix"]) == (1, ["torch==2.7.1"])
    assert "no kernels for RTX 5090" in json.dumps(answer["findings"])


def test_flash_attn_keeps_torch_where_a_prebuilt_binary_exists_unless_torch_is_pinned(capsys):
    options = "flash-attn", "--platform=linux", "--gpu=A100"
    build, packages = torch_of(capsys, "--task=sft", *options)
    assert packages["flash-attn"].startswith("2.")
    assert numbers(build.torch) < (2, 9)
    code, answer = planned(capsys, "torch==2.14.1", *options)
    assert code == 0
    assert "flash-attn-prebuilt-2-8-3" in {finding["id"] for finding in answer["findings"]}
