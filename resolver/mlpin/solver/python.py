"""Which Python a set of pins can be installed on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from mlpin.machine.model import Target, numbers
from mlpin.matrix.axis import bits, satisfies
from mlpin.matrix.conditions import installs_on
from mlpin.matrix.matrix import Matrix
from mlpin.solver.demands import Demand

PYTHONS = ("3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
USUAL = "3.12"
"""Stands in where nothing states a version, so that a file gets the same verdict on every machine."""


def pythons_near(python: str, allowed: Iterable[str] = ()) -> list[str]:
    """The versions that every specifier allows, at some patch level: nearest first, and the older of two."""
    specifiers = list(filter(None, allowed))
    minor = numbers(python)[1]
    near = sorted({python, *PYTHONS}, key=lambda other: (abs(numbers(other)[1] - minor), numbers(other)))
    return [v for v in near if all(any(satisfies(f"{v}.{patch}", s) for patch in range(40)) for s in specifiers)]


def has_wheels(matrix: Matrix, demands: Iterable[Demand], python: str) -> bool:
    """Whether each demand on a covered package can be met on this Python without compiling."""
    target: Target = replace(matrix.target, python=python)
    for demand in demands:
        axis = matrix.axis(demand.wanted.name)
        mask = axis.mask(demand.wanted.specifier) & axis.listed if axis.covered and demand.installs else 0
        if mask and not any(
            installs_on(axis.release(bit), target, axis.source_only) for bit in reversed(list(bits(mask)))
        ):
            return False
    return True
