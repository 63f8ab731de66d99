"""Causes that the wording of an error gives away. They are curated in `signatures/<kind>.toml`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from mlpin.errors import Location
from mlpin.explain import pattern
from mlpin.explain.model import Cause, Kind, Scene, distribution, package_of
from mlpin.inputs.log import Failure
from mlpin.matrix.axis import as_release, is_version, satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import canonical
from mlpin.tables import Table

ANY = "*"
_BYSTANDERS = frozenset({"torch", "transformers", "diffusers", "numpy", "protobuf", "setuptools", "pip"})
"""They are in most tracebacks, so being there does not make them the suspect of a signature that does not name them."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Signature:
    id: str
    kind: Kind
    errors: tuple[str, ...]
    """Quotes, as `pattern.search` reads them. The texts below may use their `{fields}`."""
    context: tuple[str, ...]
    """If any, one of these must be in the log too."""
    when: Mapping[str, str]
    """Versions that a known one must be among. Where the traceback does not show the place, they replace a context."""
    packages: tuple[str, ...]
    suspects: tuple[str, ...]
    """Packages of which one may be to blame as well, and is then `{suspect}`. `*` allows any in the traceback."""
    message: str
    fix: tuple[str, ...]
    remedy: str
    source: str
    last_resort: bool
    """Whether to give way to what the linker knows."""


def load(knowledge: Knowledge) -> list[Signature]:
    found = []
    for kind in get_args(Kind):
        name = f"signatures/{kind}.toml"
        for data in knowledge.toml(name)["signature"]:
            table = Table(data, Location(name), "signature", set(Signature.__slots__) - {"kind"})
            when = table.table("when")
            found.append(
                Signature(
                    id=table.text("id"),
                    kind=kind,
                    errors=table.texts("errors"),
                    context=table.texts("context"),
                    when={package: when.text(package) for package in when.data},
                    packages=table.texts("packages"),
                    suspects=table.texts("suspects"),
                    message=table.text("message"),
                    fix=table.texts("fix"),
                    remedy=table.text("remedy", ""),
                    source=table.text("source", ""),
                    last_resort=bool(data.get("last_resort")),
                )
            )
    return found


def matches(signatures: list[Signature], failure: Failure, scene: Scene) -> list[tuple[Signature, Cause]]:
    """Those with a context first, and then the one that quotes the most."""
    found, text = [], str(failure)
    for signature in signatures:
        for quoted in signature.errors:
            fields = pattern.search(quoted, text)
            if fields is not None and _in_context(signature, fields, failure, scene):
                rank = not signature.context, -len(quoted)
                found.append((rank, signature, _cause(signature, fields, failure, scene)))
                break
    return [(signature, cause) for _, signature, cause in sorted(found, key=lambda each: each[0])]


def _in_context(signature: Signature, fields: dict[str, str], failure: Failure, scene: Scene) -> bool:
    known = {name: version for name in signature.when if is_version(version := scene.versions.get(name, ""))}
    if not all(satisfies(str(as_release(version)), signature.when[name]) for name, version in known.items()):
        return False
    elsewhere = any(frame.source or package_of(frame) not in ("", *signature.packages) for frame in failure.frames[-1:])
    if not signature.context or (known and not elsewhere):
        return True
    return any(pattern.search(quoted.format(**fields), scene.log.text) is not None for quoted in signature.context)


def _cause(signature: Signature, fields: dict[str, str], failure: Failure, scene: Scene) -> Cause:
    suspect = next(_suspects(signature, failure, scene), None)
    fields = {**fields, "suspect": suspect or "A package"}
    packages = [canonical(name.format(**fields)) for name in signature.packages]
    return Cause(
        id=signature.id,
        kind=signature.kind,
        packages=tuple(dict.fromkeys([suspect, *packages] if suspect else packages)),
        message=signature.message.format(**fields),
        fix=tuple(requirement.format(**fields) for requirement in signature.fix),
        remedy=signature.remedy.format(**fields),
        evidence="signature",
        source=signature.source,
    )


def _suspects(signature: Signature, failure: Failure, scene: Scene) -> Iterator[str]:
    """Those that the message names, then the traceback from the inside out, then the only one that is installed."""
    named = [name for name in signature.suspects if name != ANY]
    message = failure.message[:500].lower()
    paths = map(distribution, re.findall(r"(?:site|dist)-packages/(\w+)", message))
    words = (name for name in named if name.replace("-", "_") in message)
    for name in (*words, *paths, *map(package_of, reversed(failure.frames))):
        if name in named or (name and ANY in signature.suspects and name not in _BYSTANDERS):
            yield name
    if len(installed := [name for name in named if name in scene.versions]) == 1 and not scene.closed:
        yield installed[0]
