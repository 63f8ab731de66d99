"""An error that states the least release of a package that it wants."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mlpin.explain.model import Cause, Scene, callers, dependants, distribution, imported_by, package_of
from mlpin.inputs.log import Failure
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge

_DEMAND = re.compile(r"requir|\bneed|\bmust\b|upgrade|install|only (?:supported|available)")
_FLOOR = r"\b([a-z][\w-]{2,30})[` ]{0,2}(?:version|v)?[` ]{0,2}(?:>=|at least) ?v?(\d+(?:\.\d+){1,2})"


def too_old(failure: Failure, knowledge: Knowledge, scene: Scene) -> Iterator[Cause]:
    text = failure.message[:1000].lower().replace("pytorch", "torch")
    if not (failure.kind.endswith("Error") and _DEMAND.search(text)):
        return
    for word, floor in re.findall(_FLOOR, text):
        name = distribution(word)
        version = scene.versions.get(name)
        if name not in knowledge.packages or (version and satisfies(version, f">={floor}")):
            continue
        shown = (*map(package_of, callers(failure)[:1]), *imported_by(failure))
        users = [other for other in shown if other not in ("", name)][:1] or dependants(name, scene.versions, knowledge)
        yield Cause(
            id=f"{name}-too-old",
            kind="version",
            packages=(*users, name),
            message=f"{' or '.join(users) or 'This code'} needs {name} {floor} or later here",
            fix=(f"{name}>={floor}",),
            evidence="signature",
            confirmed=bool(version),
        )
