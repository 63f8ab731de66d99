"""Takes out of a project's pins what they say only about their author's machine. Offline."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from mlpin.inputs.model import Wanted
from mlpin.locking.result import Fault, fault
from mlpin.machine.model import Target, is_flavor
from mlpin.matrix.axis import as_release, bits
from mlpin.matrix.conditions import installs_on
from mlpin.matrix.finding import Finding
from mlpin.matrix.matrix import Matrix
from mlpin.solver.demands import Demand

_OF_A_BUILD = re.compile(
    r"nvidia-(cu(blas|da-(cupti|nvrtc|runtime)|dnn|fft|file|rand|solver|sparse|sparselt)|nccl|nvjitlink|nvshmem|nvtx)"
    r"(-cu\d+)?|cuda-(toolkit|bindings|pathfinder)|(pytorch-)?triton(-rocm|-xpu)?"
)


@dataclass(frozen=True, slots=True)
class Portable:
    demands: list[Demand]
    builds: list[str]
    """The torch builds that the pins named."""
    loosened: dict[str, str]
    """Pins that were taken out. They stand wherever this target's torch can use them."""


def portable(demands: Sequence[Demand]) -> Portable:
    """A freeze's pins of torch's own libraries, of its build and of pip give way to those of the target."""
    torch = next((demand.wanted for demand in demands if demand.wanted.name == "torch"), None)
    brings_triton = torch is not None and not (torch.pin or "").startswith("1.")
    kept, builds, loosened = [], [], {}
    for demand in demands:
        wanted = demand.wanted
        release, _, local = (wanted.pin or "").partition("+")
        if wanted.where and wanted.pin and not wanted.url:
            of_torch = brings_triton if wanted.name == "triton" else torch and _OF_A_BUILD.fullmatch(wanted.name)
            if of_torch or wanted.name == "pip":
                loosened[wanted.name] = release
                continue
        if wanted.where and is_flavor(local) and (not wanted.url or "download.pytorch.org" in wanted.url):
            builds.append(local)
            demand = replace(demand, wanted=replace(wanted, specifier=f"=={release}", url=""))
        kept.append(demand)
        builds += re.findall(r"^(cu\d{3})\.?torch", local)
    return Portable(kept, builds, loosened)


def may_serve(build: str, target: Target) -> bool:
    """Whether a project's own torch build is worth trying on the target."""
    if target.torch_backend or target.platform.startswith("macos"):
        return False
    if build == "cpu":
        return not any(machine.gpus for machine in target.machines)
    return any(machine.gpus != () for machine in target.machines)


def unpublished(matrix: Matrix, demands: Sequence[Demand]) -> Iterator[Fault]:
    """The lines that no index can serve, as far as the catalog tells."""
    for wanted in (demand.wanted for demand in demands if not demand.supplied):
        if wanted.editable and not wanted.url and not matrix.axis(wanted.name).covered:
            # What the index has under that name is other code, perhaps a stranger's.
            yield fault(wanted, "unpublished", f"{wanted.name} was installed from a folder on another machine", None)
            continue
        if _is_stray(wanted):
            problem = f"{wanted.name} points at a folder on another machine"
        elif matrix.axis(wanted.name).covered and not wanted.url and ".dev" in (wanted.pin or ""):
            problem = f"{wanted.name} {wanted.pin} was built from source and never published"
        else:
            continue
        yield fault(wanted, "unpublished", problem, _published(matrix, wanted) if wanted.pin else "")


def at_odds(matrix: Matrix, demands: Sequence[Demand]) -> Iterator[Fault]:
    """The pairs of bounds that no release meets, of which no repair may move either: those of two tasks."""
    fixed = [d for d in demands if not d.negotiable and d.wanted.specifier and matrix.axis(d.wanted.name).covered]
    for one, other in combinations(fixed, 2):
        axis = matrix.axis(name := one.wanted.name)
        if other.wanted.name == name and not axis.mask(one.wanted.specifier) & axis.mask(other.wanted.specifier):
            finding = Finding(
                id="no-working-set",
                severity="error",
                packages=(name,),
                message=f"{one.origin} and {other.origin} cannot share an environment",
                why=f"The {one}, and {other}.",
                evidence="declared",
                remedy="Write a lock for each, with -o." if one.origin != "--keep" != other.origin else "",
            )
            yield Fault([finding], {})


def unbuildable(matrix: Matrix, demands: Sequence[Demand]) -> Iterator[Fault]:
    """The lines that leave only an sdist, on a platform where it does not build."""
    target = matrix.target
    for wanted in (d.wanted for d in demands if d.installs and d.negotiable and not d.wanted.url):
        if target.platform in matrix.knowledge.packages.get(wanted.name, {}).get("no-build-on", ()):
            axis = matrix.axis(wanted.name)
            allowed = axis.mask(wanted.specifier) & axis.listed
            wheels = axis.where(release.wheels and installs_on(release, target) for release in axis.releases)
            if allowed and not allowed & wheels:
                near = min(bits(wheels), key=lambda bit: abs(bit.bit_length() - allowed.bit_length()), default=0)
                problem = (
                    f"{wanted.name}{wanted.specifier} has no wheel for {target.platform}, and does not build there"
                )
                yield fault(wanted, "no-build", problem, axis.version(near) if near else None)


def _is_stray(wanted: Wanted) -> bool:
    """Whether a line points into a build folder that is not here, as conda leaves them in a freeze."""
    if not wanted.url.startswith("file:/"):
        return False
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    return not Path(url2pathname(urlsplit(wanted.url).path)).exists()


def _published(matrix: Matrix, wanted: Wanted) -> str:
    """The release that a development version led to."""
    axis, release = matrix.axis(wanted.name), as_release(wanted.pin or "")
    real = [entry.version for entry in axis.releases if not entry.state] or [str(release)]
    return next((version for version in real if as_release(version) >= release), real[-1])
