import pytest

from mlpin.errors import InputError
from mlpin.machine.gpus import find_card
from mlpin.machine.hardware import hardware_of
from targets import SHIPPED

HARDWARE = hardware_of(SHIPPED)
SPELLINGS = {
    "sm_37": ["K80", "Tesla K80"],
    "sm_35": ["GeForce GTX 780", "Tesla K40m", "K20Xm"],
    "sm_50": ["GeForce GTX 960M", "GTX 750 Ti"],
    "sm_52": ["GeForce GTX TITAN X", "GTX 960"],
    "sm_60": ["Tesla P100-PCIE-16GB", "p100"],
    "sm_61": ["1080ti", "NVIDIA GeForce GTX 1050 Ti with Max-Q Design", "TITAN X (Pascal)", "P2000", "GTX 1060 6GB"],
    "sm_70": ["V100", "v100", "Tesla V100-SXM2-32GB", "Tesla V100S-PCIE-32GB", "8xV100", "V100 x4", "NVIDIA TITAN V"],
    "sm_75": ["T4", "Tesla  T4 ", "Quadro RTX 6000", "GTX 1660 SUPER", "TITAN RTX", "RTX2080Ti", "7.5", "GRID T4-16Q"],
    "sm_80": ["NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe", "a100-40g", "A100-SXM4-40GB MIG 3g.20gb", "2 x A800"],
    "sm_86": ["A10G", "A6000", "RTXA6000", "NVIDIA GeForce RTX 3050 6GB Laptop GPU", "RTX 2050", "sm86", "compute_86"],
    "sm_87": ["Orin (nvgpu)", "NVIDIA Jetson Orin Nano Developer Kit", "Jetson AGX Orin"],
    "sm_89": ["4090", "RTX 4090D", "NVIDIA RTX 6000 Ada Generation", "L40S", "RTX 4070 Ti SUPER", "rtx-4060"],
    "sm_90": ["NVIDIA H100 80GB HBM3", "NVIDIA H100 NVL", "NVIDIA GH200 480GB", "NVIDIA H20-3e", "sm_90a"],
    "sm_103": ["NVIDIA B300 SXM6 AC"],
    "sm_120": ["rtx 5090", "RTX Pro 6000", "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "5070ti", "12.0"],
    "sm_121": ["NVIDIA GB10", "dgx spark"],
    "gfx90a": ["gfx90a", "AMD Instinct MI250X"],
    "gfx942": ["MI300X", "mi 300x"],
    "gfx1100": ["AMD Radeon RX 7900 XTX", "7900xtx"],
    "mps": ["Apple M2 Max", "M1", "m3 pro", "mps"],
}


@pytest.mark.parametrize(("name", "arch"), [(name, arch) for arch, names in SPELLINGS.items() for name in names])
def test_names_as_people_and_drivers_write_them(name, arch):
    assert find_card(name, HARDWARE).gpu.arch == arch


def test_every_listed_card_is_found_by_its_name_and_by_its_label():
    for arch, groups in HARDWARE.cards.items():
        for name in (name for names in groups.values() for name in names):
            gpu = find_card(name, HARDWARE).gpu
            assert gpu.arch == arch, name
            assert find_card(str(gpu), HARDWARE).gpu == gpu


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("RTX 6000", r"ambiguous.*Quadro RTX 6000 \(sm_75\).*RTX 6000 Ada.*RTX PRO 6000"),
        ("Titan", "ambiguous"),
        ("V100, T4", "ambiguous.*one card for each --gpu"),
        ("RTX 4095", "did you mean RTX 4090"),
        ("V1000", "did you mean.*V100"),
        ("Radeon 3090", "unknown GPU"),
        ("nvidia", "unknown GPU.*sm_86"),
        ("", "unknown GPU"),
        ("sm_8", "unknown GPU"),
        ("T4\x1b[2J", "not the name of a GPU"),
        ("T4 " * 1000, "not the name of a GPU"),
    ],
    ids=lambda value: value[:12],
)
def test_unclear_names_get_suggestions(name, message):
    with pytest.raises(InputError, match=message):
        find_card(name, HARDWARE)
