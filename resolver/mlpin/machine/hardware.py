"""The hardware tables of the knowledge, each read when it is first needed."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from mlpin.machine.model import Build, Gpu, numbers, within
from mlpin.matrix.knowledge import Knowledge


class Drivers(NamedTuple):
    floor: str
    """The oldest driver that runs a toolkit's compiled kernels."""
    own: str
    """The driver that came with it, which also runs its PTX."""


class Generation(NamedTuple):
    """The toolkits and the drivers that a card works with, as spans for `within`."""

    cuda: str
    drivers: str


class Hardware:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._wheels: dict[str, dict[str, dict[str, dict[str, Any]]]] = {}
        self._index_builds: dict[tuple[str, str], list[Build]] = {}

    def wheels(self, package: str) -> dict[str, dict[str, dict[str, Any]]]:
        """What `mlpin refresh` read from the default index's wheels, by release (oldest first) and platform."""
        if package not in self._wheels:
            self._wheels[package] = self._knowledge.json(f"derived/builds/{package}.json") or {}
        return self._wheels[package]

    def default_build(self, torch: str, platform: str) -> Build | None:
        """The default index's wheel. A release that is newer than the table is taken to be like the last one in it."""
        if platform.startswith("macos"):
            return Build(torch=torch, backend="pypi", flavor="cpu")
        table = self.wheels("torch")
        newest = next(reversed(table), "")
        facts = table.get(newest if numbers(torch) > numbers(newest) else torch, {}).get(platform)
        if not facts:
            return None
        archs = tuple(facts.get("archs", "").split())
        return Build(torch=torch, backend="pypi", flavor=facts["flavor"], archs=archs, confirmed=torch in table)

    def index_builds(self, torch: str, platform: str) -> list[Build]:
        """The builds of a release on the PyTorch index."""
        if (torch, platform) not in self._index_builds:
            self._index_builds[torch, platform] = self._list_index_builds(torch, platform)
        return self._index_builds[torch, platform]

    def _list_index_builds(self, torch: str, platform: str) -> list[Build]:
        def build(flavor: str, bare: bool = False, **facts: Any) -> Build:
            return Build(torch=torch, backend=flavor, flavor=flavor, local="" if bare else flavor, **facts)

        found = [
            build(
                row["backend"],
                row.get("bare", False),
                archs=tuple(f"sm_{arch}" if arch.isdigit() else arch for arch in row["archs"].split()),
                glibc=row.get("glibc"),
                confirmed=row["evidence"] != "unconfirmed",
            )
            for row in self._index_rows.get(platform, ())
            if within(torch, row["torch"])
        ]
        sibling = self.default_build(torch, "linux" if platform == "windows" else platform)
        if not found and sibling and sibling.cuda:
            found.append(build(sibling.flavor, archs=sibling.archs, confirmed=False))
        bare = platform.startswith("macos") or (platform == "linux-aarch64" and within(torch, "-2.5"))
        return [*found, build("cpu", bare)]

    def drivers(self, cuda: str, windows: bool) -> Drivers | None:
        """A toolkit that the table lacks has the floor of its major. None for a major that it lacks."""
        toolkits = self._cuda["toolkit"]
        kin = (row for name, row in reversed(toolkits.items()) if numbers(name)[0] == numbers(cuda)[0])
        row = toolkits.get(cuda) or next(kin, None)
        return Drivers(row["floor"][windows], row["own"][windows]) if row else None

    def generation(self, gpu: Gpu) -> Generation:
        table, capability = self._cuda["generation"], gpu.capability or ""
        return Generation(**table.get(capability) or table.get(capability.split(".")[0], {"cuda": "-", "drivers": "-"}))

    @property
    def jetsons(self) -> dict[str, str]:
        """The chips that need kernels of their own, each with the CUDA from which they no longer do, if any."""
        return dict(self._cuda["jetson"])

    @cached_property
    def cards(self) -> dict[str, dict[str, list[str]]]:
        return self._knowledge.toml("hardware/gpus.toml")

    @cached_property
    def _cuda(self) -> dict[str, Any]:
        return self._knowledge.toml("hardware/cuda.toml")

    @cached_property
    def _index_rows(self) -> dict[str, list[dict[str, Any]]]:
        return self._knowledge.toml("hardware/builds.toml")


@lru_cache(maxsize=4)
def hardware_of(knowledge: Knowledge) -> Hardware:
    return Hardware(knowledge)
