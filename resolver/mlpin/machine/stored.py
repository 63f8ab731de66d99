"""Machine files: what `mlpin detect --format json` prints, and `--machine` reads.

Later releases must open these, so within a schema keys are only ever added, and unknown keys are ignored.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import cast, get_args

from mlpin.errors import InputError, Location, unknown
from mlpin.machine.gpus import gpu_for
from mlpin.machine.model import PLATFORMS, Fault, Gpu, Machine
from mlpin.tables import Table

SCHEMA = 1
MAX_BYTES = 1 << 20
_VERSIONS = {  # the pattern of each, and an example
    "driver": (r"\d{3,4}(\.\d{1,3}){0,2}", "535.104.05"),
    "glibc": (r"2\.\d{1,2}", "2.28"),
    "nvcc": (r"\d{1,2}\.\d", "12.4"),
    "driver_cuda": (r"\d{1,2}\.\d", "12.4"),
}


def checked(key: str, version: str | None, where: Location | None = None) -> str | None:
    """`version`, if it is unset or well formed for the field of `Machine` that `key` names."""
    pattern, example = _VERSIONS[key]
    if version is None or re.fullmatch(pattern, version, re.ASCII):
        return version
    cuda = key == "driver" and re.fullmatch(_VERSIONS["nvcc"][0], version)
    hint = "; that looks like a CUDA version, and nvidia-smi shows both" if cuda else ""
    raise InputError(f"{key} must be a version such as {example}, not {version[:40]!r}{hint}", where)


def machine_data(machine: Machine) -> dict[str, object]:
    gpus = None if machine.gpus is None else [{"name": gpu.name, "arch": gpu.arch} for gpu in machine.gpus]
    return {**{name: getattr(machine, name) for name in Machine.__slots__}, "gpus": gpus}


def read_machine(path: str) -> Machine:
    where = Location(path)
    data = _load(where)
    if not isinstance(data, dict) or "machine" not in data or not isinstance(data.get("schema"), int):
        raise InputError("not the output of `mlpin detect --format json`", where)
    if data["schema"] > SCHEMA:
        raise InputError(f"written by a newer mlpin (schema {data['schema']}); upgrade mlpin to read it", where)
    table = Table(data["machine"], where, "machine")

    def optional(key: str) -> str | None:
        return None if table.data.get(key) is None else table.text(key)

    if (platform := table.text("platform")) not in PLATFORMS:
        raise unknown("platform", platform, PLATFORMS, where)
    if not isinstance(gpus := table.data.get("gpus"), list | None):
        raise table.error("gpus", "must be a list")
    fault = optional("fault")
    return Machine(
        platform=platform,
        gpus=None if gpus is None else tuple(_gpu(Table(entry, where, "gpu")) for entry in gpus),
        driver=checked("driver", optional("driver"), where),
        glibc=checked("glibc", optional("glibc"), where),
        nvcc=checked("nvcc", optional("nvcc"), where),
        driver_cuda=checked("driver_cuda", optional("driver_cuda"), where),
        wsl=table.data.get("wsl") is True,
        fault=cast("Fault | None", fault if fault in (None, *get_args(Fault)) else "failing"),
    )


def _load(where: Location) -> object:
    try:
        with Path(where.path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError("larger than 1 MB, so not a machine file", where)
        return json.loads(content)  # from bytes, it also reads the UTF-16 that PowerShell's `>` writes
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", where) from None
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", Location(where.path, error.lineno)) from None
    except (ValueError, RecursionError):
        raise InputError("not the output of `mlpin detect --format json`", where) from None


def _gpu(table: Table) -> Gpu:
    name = table.text("name", "")
    if len(name) > 100 or not name.isprintable():
        raise table.error("name", "must be one short line")
    if gpu := gpu_for(table.text("arch"), name):
        return gpu
    raise table.error("arch", "must be like sm_86, gfx90a or mps")
