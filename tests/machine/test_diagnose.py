import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from mlpin.inputs.model import Environment, Installed
from mlpin.machine.diagnose import hardware_findings
from mlpin.machine.elf import read_symbols
from mlpin.machine.installed import installed_build
from targets import SHIPPED, target


def found(pins, where, environment=None):
    versions = dict(pin.split("==") for pin in pins.split())
    return {finding.id: finding for finding in hardware_findings(versions, where, SHIPPED, environment)}


def graded(findings):
    return {name: finding.severity for name, finding in findings.items() if finding.severity != "note"}


def changed(where, **fields):
    return replace(where, machines=(replace(where.machines[0], **fields),))


@pytest.mark.parametrize(
    ("pins", "where", "expected"),
    [
        ("torch==2.5.1+cu121", target("RTX 5090", driver="590.48.01"), {"torch-no-kernel": "error"}),
        ("torch==2.8.0+cu128", target("GTX 1050"), {"torch-no-kernel": "error"}),
        ("torch==2.11.0+cu128", target("V100", platform="windows"), {"torch-no-kernel": "error"}),
        ("torch==2.5.1", target("RTX 5090"), {"torch-no-kernel": "error"}),  # no build of it runs
        ("torch==2.14.1", target("V100"), {"torch-no-kernel": "warning"}),  # +cu126 meets this pin too
        ("torch==2.14.1", target("V100", torch_backend="cu126"), {}),
        ("torch==2.14.1 nvidia-cuda-runtime==13.0.96", target("V100"), {"torch-no-kernel": "error"}),
        ("torch==1.7.1+cu101", target("RTX 3090"), {"torch-no-kernel": "error"}),
        ("torch==2.7.0.dev20250301+cu128", target("RTX 5090"), {}),
        ("torch==2.3.0a0+ebedce2", target("RTX 5090"), {}),
        ("torch==2.1.0+cu118", target("RTX 5090", platform="windows"), {"torch-ptx-only": "warning"}),
        ("torch==2.1.0+cu121", target("RTX 3050", driver="470.86"), {"torch-driver-too-old": "error"}),
        ("torch==2.16.0", target(driver="550"), {"torch-driver-too-old": "error"}),
        ("torch==2.8", target("RTX 3080", platform="windows"), {"torch-no-gpu-support": "warning"}),
        ("torch==2.8.0+cpu", target("RTX 3080", torch_backend="cpu"), {"torch-no-gpu-support": "warning"}),
        ("torch==2.8.0", target("MI300X"), {"torch-no-gpu-support": "warning"}),
        ("torch==2.6.0+cu121", target(), {"torch-build-unknown": "warning"}),
        ("torch==2.9.1", target("RTX 4090", driver="535"), {}),
        ("torch==2.16.0", target("none"), {}),
        ("torch==2.5.1+cu118 torchvision==0.20.1+cu121", target(), {"torchvision-other-build": "error"}),
        ("torch==2.5.1+cu124 torchvision==0.20.1+cu121", target(), {}),
        ("torch==2.5.1+cu124 torchaudio==2.5.1+cu121", target(), {"torchaudio-other-build": "error"}),
        ("torch==2.5.1+cu118 torchvision==0.20.1", target(), {"torchvision-other-build": "warning"}),
        ("torch==2.5.1+cu118 torchvision==0.20.1", target(torch_backend="cu118"), {}),
        ("torch==2.5.1+cpu torchvision==0.20.1+cu121", target(), {"torchvision-other-build": "error"}),
        ("torch==2.7.0 flash-attn==2.7.3+cu12torch2.6cxx11abiFALSE", target(), {"flash-attn-other-torch": "error"}),
        ("torch==2.6.0 flash-attn==2.7.3+cu12torch2.6cxx11abiFALSE", target(), {}),
        ("torch==2.0.1 deepspeed==0.8.1", changed(target(), nvcc="12.0"), {"deepspeed-nvcc": "warning"}),
        ("torch==2.0.1 deepspeed==0.8.1", changed(target(), nvcc="11.8"), {}),
        ("torch==2.0.1 deepspeed==0.8.1", changed(target("T4"), driver_cuda="12.2"), {"deepspeed-no-nvcc": "warning"}),
        ("torch==2.0.1 deepspeed==0.8.1", target("T4"), {}),
        ("torch==2.0.1 deepspeed==0.8.1", changed(target("none"), nvcc="12.0"), {}),
        ("torch==2.9.1", changed(target(), fault="mismatch"), {"driver-mismatch": "warning"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_from_pins(pins, where, expected):
    assert graded(found(pins, where)) == expected


@pytest.mark.parametrize(
    ("pin", "where", "fix"),
    [
        ("2.8.0+cu128", target("GTX 1050"), ("torch==2.8.0+cu126",)),
        ("2.5.1+cu121", target("RTX 5090"), ("torch==2.7.1+cu128",)),
        ("2.16.0", target("V100"), ("torch==2.14.1+cu126",)),
    ],
)
def test_the_fix_is_the_nearest_build_that_runs(pin, where, fix):
    assert found(f"torch=={pin}", where)["torch-no-kernel"].fix == fix
    assert not graded(found(fix[0], where))


def test_bf16_on_an_old_card():
    assert "bf16-emulated" in found("torch==2.6.0", target("T4"))
    assert not found("torch==2.6.0", target("A100"))


def environment(site, pins, files):
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    packages = {
        name: Installed(name=name, version=version, requires=(), metadata_dir=site / f"{name}-{version}.dist-info")
        for name, version in (pin.split("==") for pin in pins.split())
    }
    return Environment(label="venv", interpreter=Path("python"), python="3.11", site_dirs=(site,), packages=packages)


def torch_files(cuda, *levels):
    flags = ";".join(f"-gencode;arch=compute_{level},code=sm_{level}" for level in levels)
    return {
        "torch/version.py": f"__version__ = '2'\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = None\n",
        "torch/include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags}"\n',
    }


def check_installed(site, pins, files, where):
    return found(pins, where, environment(site, pins, files))


@pytest.mark.parametrize(
    ("pins", "files", "where", "expected"),
    [
        ("torch==2.14.1", torch_files("13.0", 75, 80), target("V100"), {"torch-no-kernel": "error"}),
        ("torch==2.14.1", torch_files("12.6", 70), target("V100", driver="535"), {}),  # built from source
        ("torch==2.14.1", torch_files("12.6", "90a"), target("H100"), {}),
        ("torch==2.11.0+cu128", torch_files("12.8"), target("V100", platform="windows"), {"torch-no-kernel": "error"}),
        ("torch==2.9.1", torch_files(None), target("T4"), {"torch-no-gpu-support": "warning"}),
        ("torch==2.9.1", torch_files("12.8", 80), changed(target(), fault="mismatch"), {"driver-mismatch": "error"}),
        (
            "torch==2.5.1+cu118 torchvision==0.20.1",
            {**torch_files("11.8", 80), "torchvision/version.py": "__version__ = '0.20.1+cu124'"},
            target(),
            {"torchvision-other-build": "error"},
        ),
        (
            "torch==2.9.1 bitsandbytes==0.47.0.dev0",
            {**torch_files("12.8", 80), "bitsandbytes/libbitsandbytes_cuda126.so": ""},
            target("A100"),
            {"bitsandbytes-no-library": "error"},
        ),
        (
            "torch==2.9.1 bitsandbytes==0.99.0",
            {**torch_files("12.8", 80), "bitsandbytes/libbitsandbytes_cuda126.so": ""},
            target("A100"),
            {},
        ),
    ],
)
def test_from_installed_files(tmp_path, pins, files, where, expected):
    assert graded(check_installed(tmp_path, pins, files, where)) == expected


def test_a_torch_without_its_files_has_no_installed_build(tmp_path):
    assert installed_build(environment(tmp_path, "torch==2.9.1", {}), target(), SHIPPED) is None


@pytest.mark.parametrize(("system", "shadowed"), [("12.1.105", True), ("12.4.99", False), ("12.8.61", False)])
def test_an_older_system_library_on_the_library_path(tmp_path, monkeypatch, system, shadowed):
    (tmp_path / f"libnvJitLink.so.{system}").touch()
    (tmp_path / "libnvJitLink.so.12").symlink_to(f"libnvJitLink.so.{system}")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere::{tmp_path}")
    pins = "torch==2.5.1 nvidia-nvjitlink-cu12==12.4.127"
    assert bool(check_installed(tmp_path, pins, torch_files("12.4", 80), target())) is shadowed


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("provided", ["_ZN3c105ErrorC2ESs", "_ZN3c105ErrorC2ENSt7__cxx11E"])
def test_an_extension_is_linked_against_the_installed_torch(tmp_path, provided):
    needed = "_ZN3c105ErrorC2ESs"
    sources = {
        "torch/lib/libc10.so": f"void {provided}(void) {{}}",
        "flash_attn_2_cuda.so": f"void {needed}(void); __attribute__((weak)) void _ZN2at4weakEv(void);"
        f"void run(void) {{ {needed}(); _ZN2at4weakEv(); }}",
    }
    (tmp_path / "torch/lib").mkdir(parents=True)
    for name, source in sources.items():
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name], input=source.encode(), check=True)
    findings = check_installed(tmp_path, "torch==2.7.0 flash-attn==2.7.3", torch_files("12.6", 80), target())
    errors = [f"ImportError: flash_attn_2_cuda.so: undefined symbol: {needed}"] if provided != needed else []
    assert [finding.error for finding in findings.values()] == errors

    whole = (library := tmp_path / "flash_attn_2_cuda.so").read_bytes()
    for damaged in (b"", whole[:70], whole[:-100], whole[:40] + b"\xff" * 24 + whole[64:]):
        library.write_bytes(damaged)
        assert read_symbols(library) is None
