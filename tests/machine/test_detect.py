"""Detection, through the real nvidia-ml-py and a stand-in for the driver's library."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlpin.cli import main
from mlpin.machine.detect import detect
from mlpin.machine.hardware import hardware_of
from mlpin.machine.model import Gpu
from mlpin.machine.visible import Device, visible
from targets import SHIPPED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is a Linux library")
PCI = {"proc/bus/pci/devices": "0000\t80861237\t0\n3b00\t10de1db4\t1a\n"}
MODULE = {
    **PCI,
    "sys/module/nvidia/version": "535.54.03\n",
    "proc/driver/nvidia/gpus/0000:3b:00.0/information": "Model: \t\t Tesla V100-PCIE-16GB\nGPU UUID: \t GPU-1\n",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libnvidia-ml.so.1"], check=True)
    return folder


@pytest.fixture
def look(tmp_path, monkeypatch, library):
    """Detect a machine that has these files and variables, and NVML unless `cards` is None."""
    for name in ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def look(cards=None, files=None, seconds=30, **variables):
        if cards is not None:
            variables = {"LD_LIBRARY_PATH": str(library), "NVML_CARDS": cards, "NVML_CUDA": "12020", **variables}
        for name, value in variables.items():
            if value is not None:
                monkeypatch.setenv(name, value)
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        return detect(hardware_of(SHIPPED), tmp_path, seconds)

    return look


def archs(machine):
    return [gpu.arch for gpu in machine.gpus or ()]


def test_cards_and_driver(look):
    machine = look("NVIDIA A100-SXM4-80GB:8:0;A card from the future:14:1")
    assert set(machine.gpus) == {
        Gpu("NVIDIA A100-SXM4-80GB", "nvidia", "sm_80"),
        Gpu("A card from the future", "nvidia", "sm_141"),
    }
    assert (machine.driver, machine.driver_cuda, machine.fault, machine.wsl) == ("535.104.05", "12.2", None, False)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0"}, ["sm_86"]),
        ({"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, ["sm_61"]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-1"}, ["sm_86"]),
        ({"CUDA_VISIBLE_DEVICES": "MIG-100-abcd,MIG-101-abcd", "NVML_MIG": "1"}, ["sm_61"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
    ],
)
def test_mixed_cards_under_a_mask(look, variables, expected):
    assert archs(look("GTX 1080:6:1;RTX 3090:8:6", **variables)) == expected


@pytest.mark.parametrize(
    ("mask", "expected"),
    [(None, "012"), ("-1", ""), ("2,1", "21"), ("0,2,-1,1", "02"), ("0,0", ""), ("1gpu2", "1"), ("all", ""),
     ("0,7,1", "0"), ("GPU-", ""), ("GPU-2,0", "2"), ("MIG-GPU-1/3/0", "1")],
)  # fmt: skip
def test_masks_are_read_as_torch_reads_them(mask, expected):
    devices = [Device(Gpu(name, "nvidia", "sm_80"), (f"GPU-{name}",)) for name in "012"]
    assert "".join(device.gpu.name for device in visible(devices, mask)) == expected


@pytest.mark.parametrize(
    ("init", "fault"),
    [("18", "mismatch"), ("9", "not-loaded"), ("17", "blocked"), ("999", "failing"), ("crash", "failing")],
)
def test_a_broken_driver_is_a_fault_and_the_kernel_still_names_the_card(look, init, fault):
    machine = look("", MODULE, NVML_INIT=init)
    assert (machine.fault, archs(machine), machine.driver) == (fault, ["sm_70"], "535.54.03")


def test_a_hung_driver_is_given_up_on(look):
    assert look("", seconds=0.5, NVML_INIT="hang").fault == "hung"


@pytest.mark.parametrize(
    ("cards", "variables", "fault", "expected"),
    [
        ("T4:7:5:15;L4:8:9", {}, "lost", ["sm_89"]),
        ("T4:7:5:4;L4:8:9", {}, None, ["sm_89"]),
        ("T4:7:5:4", {}, "blocked", []),
        ("T4:7:5", {"NVML_CUDA": None}, "no-libcuda", ["sm_75"]),
        ("Tesla K80:0:0", {}, None, ["sm_37"]),
        ("", {"NVML_INIT": "9"}, None, []),  # a login node with the GPU nodes' image
    ],
)
def test_partial_answers(look, cards, variables, fault, expected):
    machine = look(cards, **variables)
    assert (machine.fault, archs(machine)) == (fault, expected)


def test_without_the_library_nothing_is_started(look, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    machine = look()
    assert (machine.gpus, machine.fault, machine.nvcc) == (None, None, None)
    assert machine.glibc.startswith("2.")


@pytest.mark.parametrize(("files", "fault"), [(PCI, "not-installed"), (MODULE, None)], ids=["bare card", "container"])
def test_a_card_without_the_library(look, files, fault):
    assert look(files=files).fault == fault


def test_wsl(look):
    assert look("RTX 4090:8:9", {"dev/dxg": ""}).wsl


def test_a_jetson_without_nvml(look):
    files = {
        "etc/nv_tegra_release": "# R35 (release)",
        "proc/device-tree/model": "NVIDIA Jetson AGX Orin Developer Kit\0",
    }
    machine = look(files=files)
    assert (archs(machine), machine.fault) == (["sm_87"], None)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ["gfx90a", "gfx1031"]),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "1"}, ["gfx90a"]),
        ({"HSA_OVERRIDE_GFX_VERSION": "10.3.0", "HIP_VISIBLE_DEVICES": "1"}, ["gfx1030"]),
    ],
)
def test_amd(look, variables, expected):
    nodes = {0: 0, 2: 90010, 10: 100301}
    files = {f"sys/class/kfd/kfd/topology/nodes/{n}/properties": f"gfx_target_version {v}\n" for n, v in nodes.items()}
    assert archs(look(files=files, **variables)) == expected


def test_nvcc(look):
    script = "#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.131'\n"
    assert look(files={"usr/local/cuda/bin/nvcc": script}).nvcc == "12.4"


def test_the_command_names_the_build_and_a_fault_with_its_remedy(look, capsys):
    look("Tesla V100-SXM2-32GB:7:0")
    assert main(["detect", "--python-version", "3.11", "--glibc", "2.28"]) == 0
    assert "pip install torch==2.14.1+cu126 --index-url" in capsys.readouterr().out
    look("", NVML_INIT="18")
    assert main(["detect", "--python-version", "3.11"]) == 1
    assert "Reboot" in capsys.readouterr().out
