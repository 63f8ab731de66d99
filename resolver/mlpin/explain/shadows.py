"""A file or folder of the user's that has the name of a package, and is imported in its place."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from mlpin.explain.model import Cause, distribution, package_of
from mlpin.inputs.log import Failure, Frame

_NOT_A_PACKAGE = re.compile(r"No module named '?\w+\.[\w.]+'?; '?(\w+)'? is not a package")
_FROM = re.compile(r"(?:from|module) '(\w+)' (?:\(most likely due to a circular import\) |from ')?\(?([^()'\n]+)[)']")
_THROUGH_ANOTHER = re.compile(r"Failed to import (\w+)\.[^\0]*cannot import name '(\w+)' from '(\w+)'")


def shadowing(failure: Failure, covered: Container[str]) -> Iterator[Cause]:
    for module, place in _impostors(failure):
        if distribution(module) in covered:
            yield _cause((distribution(module),), f"{place} is being imported in place of the {module} package.")
            return
    chain = _THROUGH_ANOTHER.search(failure.message)
    script = failure.frames[0].source if failure.frames else ""
    if chain and chain[1] != chain[3] and script.startswith(f"from {chain[3]} import") and chain[2] in script:
        yield _cause(
            (),
            f"While {chain[1]} was being imported, your script's own import line ran a second time. "
            "The script probably has the name of a package that is imported on the way.",
        )


def half_imported(failure: Failure, covered: Container[str]) -> Iterator[Cause]:
    """Without a path, a circular import is only probably the work of an impostor."""
    found = re.search(r"partially initialized module '(\w+)'", failure.message)
    if found and distribution(found[1]) in covered and "-packages/" not in failure.message:
        message = (
            f"A file of yours probably has the name of {found[1]}, or of a module that it imports. "
            "In a notebook, this also follows an import that failed: restart the kernel to see that error."
        )
        yield _cause((distribution(found[1]),), message)


def _impostors(failure: Failure) -> Iterator[tuple[str, str]]:
    if not failure.kind.endswith(("ImportError", "ModuleNotFoundError", "AttributeError", "RuntimeError")):
        return
    if found := _NOT_A_PACKAGE.search(failure.message):
        yield found[1], f"A file named {found[1]}.py"
    if found := _FROM.search(failure.message):
        module, path = found.groups()
        if path == "unknown location":
            yield module, f"A folder named {module}, yours or left by a broken installation,"
        elif path.endswith(f"/{module}.py") or (module == "datasets" and _is_own(path)):
            yield module, path  # any other folder with a package's name is likelier its checkout
    for outer, frame in zip(failure.frames, failure.frames[1:], strict=False):
        module = frame.path.rpartition("/")[2].removesuffix(".py")
        if _is_own(frame.path) and frame.function == "<module>" and (outer.library or f" {module}" in outer.source):
            yield module, frame.path


def _is_own(path: str) -> bool:
    return path.endswith(".py") and not package_of(Frame(path))


def _cause(packages: tuple[str, ...], message: str) -> Cause:
    remedy = "Rename it, and delete its __pycache__."
    return Cause(id="shadowed", kind="usage", packages=packages, message=message, remedy=remedy, evidence="signature")
