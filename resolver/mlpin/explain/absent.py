"""A whole package that is not there."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mlpin.explain.model import Cause, Scene, callers, distribution, imported_by, package_of
from mlpin.inputs.log import Failure
from mlpin.matrix.knowledge import Knowledge

_NO_MODULE = re.compile(r"No module named '(\w+)'")


def not_installed(failure: Failure, knowledge: Knowledge, scene: Scene) -> Iterator[Cause]:
    """Only a covered or declared name is offered for installing: any other may be a stranger's on the index."""
    if not (missing := _NO_MODULE.search(failure.message)):
        return
    name = distribution(missing[1])
    importer = next(map(package_of, callers(failure)), "")
    importer = importer or next((each for each in imported_by(failure) if each != name), "")
    declared = any(need.name == name and not need.extra for need in knowledge.catalog(importer).requires)
    if not (declared or name in knowledge.packages):
        return
    elsewhere = name in scene.versions
    yield Cause(
        id="not-installed",
        kind="version" if importer in knowledge.packages and not elsewhere else "usage",
        packages=(importer, name) if importer else (name,),
        message=f"{name} is not installed in the interpreter that ran this",
        why=f"{importer} imports it." if importer else "",
        remedy=f"{name} {scene.versions[name]} is in {scene.origin}, so check which Python or kernel runs the code."
        if elsewhere
        else f"Install it there: python -m pip install {name}",
        evidence="declared" if declared else "signature",
    )
