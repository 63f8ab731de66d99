"""Applies CUDA_VISIBLE_DEVICES and its ROCm counterparts, which the drivers' own listings ignore."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from mlpin.machine.model import Gpu


class Device(NamedTuple):
    gpu: Gpu
    uuids: tuple[str, ...] = ()
    """The card's own, then those of its MIG instances."""


def visible(devices: Sequence[Device], mask: str | None) -> list[Device]:
    """As torch reads a mask: the first entry decides between indices and UUIDs, and a bad entry ends the list."""
    if mask is None:
        return list(devices)
    entries = [entry.strip() for entry in mask.split(",")]
    by_uuid = entries[0].startswith(("GPU-", "MIG-"))
    chosen: list[int] = []
    for entry in entries:
        index = _by_uuid(devices, entry) if by_uuid else _by_number(devices, entry)
        if index is None:
            break
        if index not in chosen:
            chosen.append(index)
        elif not entry.startswith("MIG-"):  # two instances of one card are fine; one card twice hides them all
            return []
    return [devices[index] for index in chosen]


def _by_number(devices: Sequence[Device], entry: str) -> int | None:
    digits = re.match(r"\+?\d{1,9}", entry)
    return int(digits[0]) if digits and int(digits[0]) < len(devices) else None


def _by_uuid(devices: Sequence[Device], entry: str) -> int | None:
    prefix = re.sub(r"^MIG-(GPU-[^/]*)/.*", r"\1", entry)  # older drivers name an instance by its card
    found = [index for index, device in enumerate(devices) if any(uuid.startswith(prefix) for uuid in device.uuids)]
    return found[0] if prefix and len(found) == 1 else None
