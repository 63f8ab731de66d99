import json
import random
import sys

import pytest
from packaging.markers import default_environment

from loopback import LoopbackIndex
from mlpin.cli import main
from mlpin.errors import InputError
from mlpin.machine import target as module
from mlpin.machine.builds import choose_build
from mlpin.machine.markers import marker_environment, uv_platform
from mlpin.machine.model import PLATFORMS, Build, Gpu, Machine, TargetOptions
from mlpin.machine.stored import machine_data, read_machine
from mlpin.machine.target import describe, recorded, resolve_target
from mlpin.solver.uv import run_uv
from targets import SHIPPED, target

NODE = Machine(
    platform="linux", gpus=(Gpu("Tesla V100-SXM2-32GB", "nvidia", "sm_70"),) * 2, driver="535.104.05", glibc="2.17"
)
FIRST_SCHEMA = """{"schema": 1, "machine": {"platform": "linux", "driver": "535.104.05", "glibc": "2.17",
"gpus": [{"name": "Tesla V100-SXM2-32GB", "arch": "sm_70"}, {"name": "Tesla V100-SXM2-32GB", "arch": "sm_70"}]}}"""


@pytest.fixture
def here(monkeypatch):
    monkeypatch.setattr(module, "local_platform", lambda: "linux")
    monkeypatch.setattr(module, "detect", lambda hardware: NODE)


def saved(path, machine):
    path.write_text(json.dumps({"schema": 1, "machine": machine_data(machine)}))
    return str(path)


@pytest.mark.parametrize(
    ("options", "detect_gpu", "detected"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"gpu": ("auto",)}, False, True),
        ({"gpu": ("T4",)}, True, False),
        ({"gpu": ("none",)}, True, False),
        ({"platform": "windows"}, True, False),
        ({"gpu": ("auto",), "platform": "windows"}, True, False),
    ],
)
def test_when_this_machine_is_looked_at(here, options, detect_gpu, detected):
    (machine,) = resolve_target(TargetOptions(**options), "3.11", detect_gpu=detect_gpu).machines
    assert machine == NODE if detected else (machine.glibc, machine.driver) == (None, None)


def test_unspecified_is_not_none():
    assert target().machines[0].gpus is None
    assert target("None").machines[0].gpus == ()


@pytest.mark.parametrize(("gpu", "platform"), [("GH200", "linux-aarch64"), ("Apple M2", "macos"), ("T4", "linux")])
def test_a_card_can_imply_the_platform(monkeypatch, gpu, platform):
    monkeypatch.setattr(module, "local_platform", lambda: "macos")
    assert target(gpu, platform=None).platform == platform


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"driver": "12.2"}, "looks like a CUDA version"),
        ({"driver": "latest"}, "such as 535"),
        ({"glibc": "17"}, "such as 2.28"),
        ({"python_version": "3.1"}, "in quotes"),
        ({"python_version": "2.7"}, "like 3.11"),
        ({"torch_backend": "cuda12.6"}, "did you mean cu126"),
        ({"platform": "linx"}, "did you mean linux"),
        ({"gpu": ("none", "T4")}, "cannot be combined"),
        ({"gpu": ("T4@12",)}, "driver must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        resolve_target(TargetOptions(**options), "3.11", detect_gpu=False)


def test_describe():
    assert (
        describe(target("V100", python="3.10.4", driver="535.104"))
        == "Python 3.10 · linux · Tesla V100 (sm_70) · driver 535.104"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_machine_format_opens_as_any_shell_saves_it(tmp_path, encoding):
    (tmp_path / "node.json").write_text(FIRST_SCHEMA, encoding, newline="\r\n")
    assert read_machine(str(tmp_path / "node.json")) == NODE


def test_detect_writes_what_machine_reads(here, tmp_path, capsys):
    assert main(["detect", "--format", "json", "--python-version", "3.11"]) == 0
    (tmp_path / "node.json").write_text(output := capsys.readouterr().out)
    assert target(machine=(str(tmp_path / "node.json"),)).machines == (NODE,)
    assert json.loads(output)["torch"]["version"] == "2.6.0"  # the last for glibc 2.17


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "node.json:1: not valid JSON"),
        ("[" * 100_000, "not the output of"),
        ('{"schema": 1, "packages": {}}', "not the output of"),
        ('{"schema": 2, "machine": {}}', "newer mlpin"),
        (FIRST_SCHEMA.replace("sm_70", "volta"), "arch must be"),
        (FIRST_SCHEMA.replace('"535.104.05"', "535.104"), "driver must be a string"),
        (FIRST_SCHEMA.replace("Tesla", r"\n--extra-index-url"), "one short line"),
        (" " * (2 << 20), "larger than"),
    ],
    ids=range(8),
)
def test_bad_machine_files(tmp_path, content, message):
    (tmp_path / "node.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_machine(str(tmp_path / "node.json"))


def test_machines_of_two_platforms_are_refused(tmp_path):
    files = saved(tmp_path / "a.json", NODE), saved(tmp_path / "b.json", Machine(platform="windows"))
    with pytest.raises(InputError, match=r"a\.json is linux, .*b\.json is windows"):
        target(platform=None, machine=files)


def test_integrated_amd_graphics_leave_the_gpu_unspecified(tmp_path):
    laptop = Machine(platform="linux", gpus=(Gpu("gfx90c", "amd", "gfx90c"),))
    assert target(machine=(saved(tmp_path / "laptop.json", laptop),)).machines[0].gpus is None


def test_a_recorded_target_chooses_the_same_builds_and_records_the_same(tmp_path):
    rng = random.Random(5)
    cards = [Gpu(f"Card (rev {arch})", "nvidia", f"sm_{arch}") for arch in (61, 70, 75, 90, 120)]
    for _ in range(40):
        machines = [
            Machine(
                platform="linux",
                gpus=tuple(rng.sample(cards, rng.randint(1, 2))),
                driver=rng.choice([None, "470.82.01", "535.104.05", "580.65.06"]),
                driver_cuda=rng.choice([None, None, "12.2"]),
                glibc=rng.choice([None, "2.17", "2.35"]),
            )
            for _ in range(rng.randint(1, 3))
        ]
        original = target(machine=tuple(saved(tmp_path / f"{at}.json", each) for at, each in enumerate(machines)))
        options = recorded(original)
        again = resolve_target(options, "3.8", detect_gpu=False)
        assert not options.machine
        assert recorded(again) == options
        for release in ("2.0.1", "2.6.0", "2.10.0", "2.14.1"):
            first, second = (choose_build(release, each, SHIPPED) for each in (original, again))
            assert first == second if isinstance(first, Build) else type(first) is type(second)


def test_the_marker_environment_is_complete():
    for platform in PLATFORMS:
        assert marker_environment(target(platform=platform)).keys() == default_environment().keys()


@pytest.mark.parametrize(
    ("options", "tag"),
    [
        ({"glibc": "2.27"}, "manylinux_2_17_x86_64"),
        ({}, "manylinux_2_28_x86_64"),
        ({"glibc": "2.99"}, "manylinux_2_35_x86_64"),
        ({"platform": "linux-aarch64", "glibc": "2.30"}, "manylinux_2_28_aarch64"),
        ({"platform": "windows"}, "win_amd64"),
        ({"platform": "macos"}, "macosx_11_0_arm64"),
        ({"platform": "macos-x86_64"}, "macosx_11_0_x86_64"),
    ],
)
def test_uv_takes_the_newest_wheel_that_the_platform_can_load(tmp_path, options, tag):
    tags = [f"manylinux_2_{minor}_{cpu}" for minor in (17, 28, 35) for cpu in ("x86_64", "aarch64")]
    tags += ["win_amd64", "macosx_11_0_arm64", "macosx_11_0_x86_64"]
    (tmp_path / "in.txt").write_text("thing")
    with LoopbackIndex() as index:
        for version, each in enumerate(tags):
            index.add("thing", str(version), tag=f"py3-none-{each}")
        words = (
            "--no-config",
            "--no-cache",
            "--index-url",
            index.url,
            "--python-platform",
            uv_platform(target(**options)),
        )
        done = run_uv("pip", "compile", tmp_path / "in.txt", "--python", sys.executable, *words)
    assert f"thing=={tags.index(tag)}\n" in done.stdout, done.stderr
