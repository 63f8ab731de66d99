"""Whether the compiled packages around torch were built for the same CUDA and the same torch.

What follows from release numbers alone is a rule. This covers what only local versions or installed files show.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from mlpin.inputs.model import Environment
from mlpin.machine import installed
from mlpin.machine.builds import label
from mlpin.machine.hardware import hardware_of
from mlpin.machine.model import PYTORCH_INDEX, Build, Target, cuda_of, is_flavor, numbers, within
from mlpin.machine.stamps import finds_library
from mlpin.matrix.finding import Finding
from mlpin.matrix.knowledge import Knowledge

_SAME_MINOR = {"torchvision": "-0.15", "torchaudio": "-2.11.0"}
"""The releases whose import compares the CUDA minor too. The others compare only the major."""


def companion_findings(
    versions: Mapping[str, str],
    build: Build,
    proven: bool,
    target: Target,
    knowledge: Knowledge,
    environment: Environment | None,
) -> Iterator[Finding]:
    """`proven` says whether `build` is certainly the torch in use."""
    for package in ("torchvision", "torchaudio", "xformers"):
        if version := versions.get(package):
            release, _, local = version.partition("+")
            stamp = installed.installed_stamp(package, environment) if environment else None
            flavor = stamp.flavor if stamp else local
            # Two bare pins are a rule's business; and one index that the file selects serves both.
            if not (flavor or environment or target.torch_backend) and build.local:
                wheel = hardware_of(knowledge).wheels(package).get(release, {}).get(target.platform, {})
                yield from _mixed(package, version, wheel.get("flavor", ""), build, sure=False)
            elif local or build.backend != "pypi":
                yield from _mixed(package, version, flavor, build, sure=proven)
    if "flash-attn" in versions:
        yield from _flash_attn_wheel(versions["flash-attn"], build)
    if environment:
        yield from _undefined_symbols(versions, build, environment)
    if build.cuda and any(machine.gpus != () for machine in target.machines):
        yield from _compiler(versions, build, target, environment)
        yield from _no_compiler(versions, build, target)
        if environment:
            yield from _bitsandbytes(build, target, knowledge, environment)
            yield from _shadowed(environment)


def _mixed(package: str, version: str, flavor: str, build: Build, sure: bool) -> Iterator[Finding]:
    if not is_flavor(flavor) or flavor == build.flavor:
        return
    own = cuda_of(flavor)
    if own and build.cuda:
        parts = 2 if package in _SAME_MINOR and within(version, _SAME_MINOR[package]) else 1
        if numbers(own)[:parts] == numbers(build.cuda)[:parts]:
            return
        effect = "cannot load its kernels" if package == "xformers" else "cannot be imported"
        error = f"RuntimeError: Detected that PyTorch and {package} were compiled with different CUDA versions."
    elif flavor == "cpu":
        if package != "torchvision":
            return
        effect, sure = "cannot run its operators on the GPU", False
        error = "NotImplementedError: Could not run 'torchvision::nms' with arguments from the 'CUDA' backend."
    else:
        effect, sure = "cannot load its compiled operators", sure and package != "xformers"
        error = "RuntimeError: operator torchvision::nms does not exist" if package == "torchvision" else ""
    matching = f"{package}=={version.partition('+')[0]}+{build.flavor}"
    yield Finding(
        id=f"{package}-other-build",
        severity="error" if sure else "warning",
        packages=(package, "torch"),
        message=f"{package} {version} is built for {flavor}, so it {effect} beside {label(build)}",
        why="The two must come from the same index."
        + ("" if "+" in version or sure else f" {flavor} is what the default index installs for this version."),
        error="WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions." if package == "xformers" else error,
        evidence="derived",
        fix=(matching,),
        remedy=f"pip install --no-deps {matching} --index-url {PYTORCH_INDEX}/{build.flavor}",
    )


def _flash_attn_wheel(version: str, build: Build) -> Iterator[Finding]:
    """A prebuilt wheel's version names its CUDA and torch: `2.7.4.post1+cu12torch2.6cxx11abiFALSE`."""
    named = re.search(r"\+cu(\d\d)\d?torch(\d+\.\d+)", version)
    if named and (not within(build.torch, f"{named[2]}-{named[2]}") or (build.local and named[1] != build.flavor[2:4])):
        yield _other_torch(
            "flash-attn",
            f"flash-attn {version} is built for torch {named[2]} with CUDA {named[1]}, not for {label(build)}",
            "ImportError: flash_attn_2_cuda.so: undefined symbol",
        )


def _undefined_symbols(versions: Mapping[str, str], build: Build, environment: Environment) -> Iterator[Finding]:
    for package in installed.EXTENSIONS:
        if found := installed.undefined_symbol(package, environment):
            library, symbol = found
            message = f"{package} {versions.get(package, '')} was compiled against another torch than {label(build)}"
            yield _other_torch(package, message, f"ImportError: {library.name}: undefined symbol: {symbol}")


def _other_torch(package: str, message: str, error: str) -> Finding:
    rebuild = "FLASH_ATTENTION_FORCE_BUILD=TRUE pip install --force-reinstall --no-deps --no-cache-dir"
    return Finding(
        id=f"{package}-other-torch",
        severity="error",
        packages=(package, "torch"),
        message=message,
        why="A compiled extension loads only with the torch release and C++ ABI that it was built against.",
        error=error,
        evidence="derived",
        remedy=f"Build it for this torch: {rebuild} --no-build-isolation flash-attn"
        if package == "flash-attn"
        else f"Install the {package} that was released for this torch, from the same index as torch.",
    )


def _compiler(
    versions: Mapping[str, str], build: Build, target: Target, environment: Environment | None
) -> Iterator[Finding]:
    nvccs = (machine.nvcc for machine in target.machines if machine.nvcc)
    nvcc = next((nvcc for nvcc in nvccs if numbers(nvcc)[:1] != numbers(build.cuda or "")[:1]), None)
    compiling = {"deepspeed": ("its fused and offloading optimizers", f"Installed CUDA version {nvcc} does not match")}
    if not environment:  # once installed, it compiles nothing more
        compiling["flash-attn"] = (
            "itself where no prebuilt wheel fits",
            f"The detected CUDA version ({nvcc}) mismatches",
        )
    for package, (what, error) in compiling.items():
        if nvcc and package in versions:
            yield Finding(
                id=f"{package}-nvcc",
                severity="warning",
                packages=(package, "torch"),
                message=f"{package} cannot compile {what}: nvcc is CUDA {nvcc}, and torch is built for {build.cuda}",
                why="Extensions must be compiled with a toolkit of the same CUDA major as torch's.",
                error=f"{error} the version that torch was compiled with",
                evidence="reported",
                source="https://github.com/deepspeedai/DeepSpeed/issues/2902",
                remedy=f"Point CUDA_HOME at a CUDA {build.cuda} toolkit.",
            )


def _no_compiler(versions: Mapping[str, str], build: Build, target: Target) -> Iterator[Finding]:
    # Only detection gives `driver_cuda`. Of a machine that was typed in, a missing nvcc is just not known.
    if "deepspeed" in versions and any(machine.driver_cuda and not machine.nvcc for machine in target.machines):
        yield Finding(
            id="deepspeed-no-nvcc",
            severity="warning",
            packages=("deepspeed",),
            message="deepspeed compiles its operators with nvcc, and none was found",
            why="Beside a GPU, many of its releases look for nvcc as soon as they are imported.",
            error="MissingCUDAException: CUDA_HOME does not exist, unable to compile CUDA op(s)",
            evidence="reported",
            source="https://github.com/deepspeedai/DeepSpeed/issues/2772",
            remedy=f"Install or load a CUDA {build.cuda} toolkit, and point CUDA_HOME at it.",
        )


def _bitsandbytes(build: Build, target: Target, knowledge: Knowledge, environment: Environment) -> Iterator[Finding]:
    """For a copy that the derived rules do not describe: a newer release, or one built from source."""
    package = environment.packages.get("bitsandbytes")
    if not package or target.platform in hardware_of(knowledge).wheels("bitsandbytes").get(package.version, {}):
        return
    libraries = installed.installed_bitsandbytes_libraries(environment)
    if (
        libraries
        and not os.environ.get("BNB_CUDA_VERSION")
        and not finds_library(package.version, libraries, build.flavor)
    ):
        yield Finding(
            id="bitsandbytes-no-library",
            severity="error" if any(machine.gpus for machine in target.machines) else "warning",
            packages=("bitsandbytes", "torch"),
            message=f"bitsandbytes {package.version} has no library for {label(build)}",
            why=f"It carries libraries for {', '.join(libraries)} only.",
            error=f"Could not find the bitsandbytes CUDA binary libbitsandbytes_cuda{build.flavor[2:]}",
            evidence="derived",
            remedy=f"Install a bitsandbytes that was built for CUDA {build.cuda}.",
        )


def _shadowed(environment: Environment) -> Iterator[Finding]:
    for shadow in installed.shadows(environment, os.environ.get("LD_LIBRARY_PATH", "")):
        linker = "nvjitlink" in shadow.package
        yield Finding(
            id=f"shadowed-{shadow.package}",
            severity="warning",
            packages=("torch",),
            message=f"LD_LIBRARY_PATH puts {shadow.path} ({shadow.version}) before torch's own {shadow.own_version}",
            why=f"torch brings its CUDA libraries in {shadow.package}, and an older copy lacks symbols that they need.",
            error="ImportError: libcusparse.so: undefined symbol: __nvJitLinkAddData" if linker else "",
            evidence="reported",
            source="https://github.com/pytorch/pytorch/issues/111469",
            remedy=f"Take {shadow.path.parent} out of LD_LIBRARY_PATH; torch does not need it.",
        )
