import re

import pytest

from mlpin.machine.builds import Unfit, build_of, choose_build, companion_version, needs, runnable
from mlpin.machine.hardware import hardware_of
from mlpin.machine.model import Machine, Target, within
from targets import SHIPPED, target


@pytest.mark.parametrize(
    ("release", "where", "expected"),
    [
        ("2.14.1", target("A100", driver="580"), "2.14.1"),
        ("2.14.1", target(), "2.14.1"),
        ("2.14.1", target("none", driver="470"), "2.14.1"),
        ("2.14.1", target("V100", driver="580"), "2.14.1+cu126"),
        ("2.14.1", target("GTX 1080"), "2.14.1+cu126"),
        ("2.14.1", target("A100", driver="535.104"), "2.14.1+cu126"),
        ("2.14.1", target(driver="550"), "2.14.1+cu126"),
        ("2.11.0", target("A100", driver="570.86"), "2.11.0+cu128"),
        ("2.11.0", target("A100", driver="535"), "2.11.0+cu126"),
        ("2.9.1", target("A100", driver="525"), "2.9.1"),
        ("2.5.1", target("T4", driver="470"), "2.5.1+cu118"),
        ("2.0.1", target("H100"), "2.0.1+cu118"),
        ("2.0.1", target("RTX 4090"), "2.0.1"),
        ("2.7.1", target("RTX 5090"), "2.7.1+cu128"),
        ("2.11.0", target("RTX 5090", driver="575.57"), "2.11.0+cu128"),
        ("2.10.0", target("V100@535", "RTX 5090@580"), "2.10.0"),
        ("2.6.0", target("RTX 3080", platform="windows"), "2.6.0+cu124"),
        ("2.6.0", target(platform="windows"), "2.6.0+cu124"),
        ("2.6.0", target("none", platform="windows"), "2.6.0"),
        ("2.9.1", target("MI300X"), "2.9.1+rocm6.4"),
        ("2.14.1", target("MI300X"), "2.14.1+rocm7.2"),
        ("2.9.1", target("M2", platform="macos"), "2.9.1"),
        ("2.9.1", target("GH200", platform="linux-aarch64"), "2.9.1+cu128"),
        ("2.15.0", target("Jetson Orin", platform="linux-aarch64"), "2.15.0"),
        ("2.9.1", target("A100", torch_backend="cpu"), "2.9.1+cpu"),
        ("2.9.1", target(platform="windows", torch_backend="pypi"), "2.9.1"),
        ("2.5.1", target(platform="linux-aarch64", torch_backend="cpu"), "2.5.1"),
        ("2.8", target("A100", torch_backend="cu126"), "2.8.0+cu126"),
        ("2.5.1+cu121", target("A100"), "2.5.1+cu121"),
    ],
)
def test_the_choice(release, where, expected):
    build = choose_build(release, where, SHIPPED)
    assert (build.version, build.confirmed) == (expected, True)


@pytest.mark.parametrize(
    ("release", "where", "reason"),
    [
        ("2.5.1", target("RTX 5090"), "cu118, cu121, cu124 has no kernels for RTX 5090"),
        ("2.5.1", target("RTX 5090", platform="windows"), "no kernels"),  # cu118's PTX does not count
        ("2.15.0", target("V100", driver="580"), "no kernels for Tesla V100"),
        ("2.8.0", target("T4", driver="470"), "needs driver 525.60.13 or later, not 470"),
        ("2.8.0", target("T4", driver="525.60.12"), "needs driver"),
        ("2.8.0", target("T4", driver="527.41", platform="windows"), "needs driver 528.33"),
        ("2.14.1", target("V100", "RTX 5090"), "cu126 has no kernels for RTX 5090.*cu132 has no kernels for Tesla"),
        ("2.9.1", target("V100", driver="590"), "needs branch 580 or earlier"),
        ("2.9.1", target("RTX 5090", driver="550"), "needs branch 570 or later"),
        ("2.9.1", target("A100", "MI300X"), "cannot use"),
        ("2.9.1", target("RX 6700"), "no kernels"),
        ("2.9.1", target("RX 7900", platform="windows"), "cannot use"),
        ("2.11.0", target("Jetson Orin", platform="linux-aarch64"), "no kernels"),
        ("2.6.0", target(torch_backend="cu121"), "has no cu121 build for linux"),
        ("2.6.0", target(torch_backend="cu126", glibc="2.17"), "needs glibc 2.28"),
        ("2.14.1", target("V100", torch_backend="pypi"), "no kernels"),
    ],
)
def test_refusals_give_the_reason(release, where, reason):
    unfit = choose_build(release, where, SHIPPED)
    assert isinstance(unfit, Unfit)
    assert re.search(reason, unfit.reason)


def test_a_forward_compatibility_package_lifts_the_driver():
    gpus = target("A100").machines[0].gpus
    machine = Machine(platform="linux", gpus=gpus, driver="535.104.05", driver_cuda="13.0")
    assert choose_build("2.14.1", Target(python="3.11", machines=(machine,)), SHIPPED).backend == "pypi"


def test_a_release_newer_than_the_tables_is_like_the_last_but_unconfirmed():
    last = runnable(target(), SHIPPED)[-1]
    for platform, backend in (("linux", "pypi"), ("windows", last.flavor)):
        build = choose_build("9.0.0", target("H100", platform=platform), SHIPPED)
        assert (build.backend, build.flavor, build.confirmed) == (backend, last.flavor, False)
        assert needs(build, platform, SHIPPED).endswith("(unconfirmed)")
    assert isinstance(choose_build("9.0.0", target("V100"), SHIPPED), Unfit)


@pytest.mark.parametrize(
    ("pin", "platform", "flavor"),
    [
        ("2.5.1", "linux", "cu124"),
        ("2.8", "linux", "cu128"),
        ("2.5.1", "windows", "cpu"),
        ("2.5.1+cu121", "windows", "cu121"),
        ("2.0.1+cu117.with.pypi.cudnn", "linux", "cu117"),
        ("2.7.0.dev20250301+cu128", "linux", "cu128"),
        ("1.10.2", "linux", "cu102"),
        ("2.3.0a0+ebedce2", "linux", None),
        ("0.4.1", "linux", None),
    ],
)
def test_what_a_pin_installs(pin, platform, flavor):
    build = build_of(pin, target(platform=platform), SHIPPED)
    assert (build and build.flavor) == flavor


def test_needs_states_cards_and_driver():
    line = needs(build_of("2.14.1+cu126", target(), SHIPPED), "linux", SHIPPED)
    assert line == "CUDA 12.6: NVIDIA compute capability 5.0 to 9.x and driver 525.60.13 or later"


@pytest.mark.parametrize(
    ("package", "version", "torch", "expected"),
    [
        ("torchvision", "0.20.1", "2.5.1+cu118", "0.20.1+cu118"),
        ("torchaudio", "2.5.1", "2.5.1+cpu", "2.5.1+cpu"),
        ("torchvision", "0.20.1", "2.5.1", None),
        ("xformers", "0.0.27", "2.3.1+cu118", "0.0.27+cu118"),
        ("xformers", "0.0.31", "2.7.1+cu126", None),
        ("triton", "3.1.0", "2.5.1+cu118", None),
    ],
)
def test_companions(package, version, torch, expected):
    assert companion_version(package, version, build_of(torch, target(), SHIPPED), "linux", SHIPPED) == expected


def test_the_written_table_agrees_with_the_wheels_wherever_both_speak():
    hardware, compared = hardware_of(SHIPPED), 0
    for release in hardware.wheels("torch"):
        for platform in ("linux", "linux-aarch64"):
            wheel = hardware.default_build(release, platform)
            for row in hardware.index_builds(release, platform):
                if wheel and wheel.cuda and row.flavor == wheel.flavor:
                    assert row.archs == wheel.archs, (release, platform)
                    compared += 1
    assert compared > 30


@pytest.mark.parametrize(
    ("version", "span", "inside"),
    [
        ("2.5.1", "2.0-2.5", True),
        ("2.10.0", "2.0-2.5", False),
        ("525", "525.60.13-", True),
        ("595.71.05", "-590", False),
    ],
)
def test_spans(version, span, inside):
    assert within(version, span) is inside
