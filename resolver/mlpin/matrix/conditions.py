"""Whether the terms about a machine, a torch build or a wheel hold on a target."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from mlpin.machine.markers import ASSUMED_GLIBC, marker_environment, oldest_glibc
from mlpin.machine.model import Build, Gpu, Machine, Target, numbers
from mlpin.matrix import plain
from mlpin.matrix.axis import alternatives, satisfies
from mlpin.matrix.catalog import Release


def on_target(terms: Mapping[str, str], target: Target) -> bool | None:
    """Whether machine terms all hold on one of the machines. None if that turns on whether there is a GPU."""
    verdicts = []
    for machine in target.machines:
        each = [_on_machine(subject, term, target.python, machine) for subject, term in terms.items()]
        verdicts.append(False if False in each else None if None in each else True)
    return True if True in verdicts else None if None in verdicts else False


def _on_machine(subject: str, term: str, python: str, machine: Machine) -> bool | None:
    words = alternatives(term)
    if subject == "python":
        return satisfies(python, term)
    if subject == "platform":
        return machine.platform in words
    if subject == "driver":
        return machine.driver is not None and satisfies(machine.driver, term)
    if machine.gpus is None:
        return None if "none" in words or "nvidia" in words else False
    if machine.gpus is None:
        return None if "none" in words or "nvidia" in words else False
    if not machine.gpus:
        return "none" in words
    return any(_on_card(word, gpu) for gpu in machine.gpus for word in words)


def _on_card(word: str, gpu: Gpu) -> bool:
    if word[:1].isalpha():
        return word == gpu.vendor or word.lower() in gpu.name.lower().replace("-", " ").split()
    return gpu.capability is not None and satisfies(gpu.capability, word)


def on_build(subject: str, term: str, build: Build | None) -> bool:
    if build is None:
        return False
    if subject == "backend":
        return build.backend in alternatives(term)
    return satisfies(build.cuda, term) if build.cuda else "none" in alternatives(term)


@cache
def marker_holds(marker: str, target: Target) -> bool:
    if not marker:
        return True
    environment = {**marker_environment(target), "extra": ""}
    if (answer := plain.holds(marker, environment)) is not None:
        return answer
    from packaging.markers import Marker

    return Marker(marker).evaluate(environment)


def installs_on(release: Release, target: Target, from_source: bool = False) -> bool:
    """Whether a release accepts the target's Python and, if it has any wheels, has one for the target."""
    if release.python and not satisfies(f"{target.python}.99", release.python):
        return False
    glibc = oldest_glibc(target) or ASSUMED_GLIBC
    return (
        from_source
        or not release.wheels
        or any(
            platform in (target.platform, "any") and _wheel_fits(needed, pythons, glibc, target.python)
            for platform, needed, pythons in release.wheels
        )
    )


@cache
def _wheel_fits(needed_glibc: str, pythons: str, glibc: str, python: str) -> bool:
    fits = any(numbers(word[:-1]) <= numbers(python) if word[-1] == "+" else word == python for word in pythons.split())
    return fits and (not needed_glibc or numbers(needed_glibc) <= numbers(glibc))
