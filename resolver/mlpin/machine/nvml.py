"""Asks the NVIDIA driver for its cards, and prints the answer as JSON.

This runs as a program of its own, because a call into a hung driver can be neither interrupted nor timed out.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import pynvml

FAULTS = {
    pynvml.NVML_ERROR_NO_PERMISSION: "blocked",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "not-loaded",
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "not-installed",
    pynvml.NVML_ERROR_GPU_IS_LOST: "lost",
    pynvml.NVML_ERROR_OPERATING_SYSTEM: "blocked",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "mismatch",
}


def survey() -> dict[str, Any]:
    """Whatever could be learnt, and the first fault if there was one."""
    answer: dict[str, Any] = {"devices": []}
    try:
        pynvml.nvmlInit()
        answer["driver"] = _optional(pynvml.nvmlSystemGetDriverVersion)
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        return {**answer, "fault": FAULTS.get(error.value, "failing")}
    for index in range(count):
        try:
            answer["devices"].append(_device(pynvml.nvmlDeviceGetHandleByIndex(index)))
        except pynvml.NVMLError as error:
            # A scheduler denies a job the cards of other jobs, and CUDA then skips them too.
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION:
                answer.setdefault("fault", FAULTS.get(error.value, "failing"))
    if count and not answer["devices"]:
        answer.setdefault("fault", "blocked")
    try:
        # Only the _v2 call asks libcuda. The other answers with a stock number when that library is missing.
        cuda = pynvml.nvmlSystemGetCudaDriverVersion_v2()
        answer["cuda"] = f"{cuda // 1000}.{cuda % 1000 // 10}"
    except pynvml.NVMLError as error:
        if count and error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            answer.setdefault("fault", "no-libcuda")
    return answer


def _device(handle: object) -> dict[str, Any]:
    capability = _optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    slots = range(_optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    slices = filter(None, (_optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots))
    return {
        "name": _optional(pynvml.nvmlDeviceGetName, handle) or "",
        "arch": "sm_{}{}".format(*capability) if capability else "",
        "uuids": [_optional(pynvml.nvmlDeviceGetUUID, each) or "" for each in (handle, *slices)],
    }


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    """None for what this card or driver does not tell. Only a card that has gone is an error."""
    try:
        return query(*arguments)
    except UnicodeDecodeError:  # some WSL2 drivers return a garbled name
        return None
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None


if __name__ == "__main__":
    print(json.dumps(survey()), flush=True)
