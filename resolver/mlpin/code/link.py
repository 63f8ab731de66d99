"""Links one source file against every known release. What comes out does not depend on the versions in play."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mlpin.code.idioms import ScriptNeeds, spelt
from mlpin.code.model import PREFIX, Import, Need, Reading, public
from mlpin.code.walk import ScriptWalker
from mlpin.errors import InputError
from mlpin.inputs.source import Source, read_source
from mlpin.linker.script import AS_MAIN, Miss, misses, script_uses
from mlpin.linker.space import Space
from mlpin.linker.uses import SOMETIMES, Use

_PLAIN = ("transformers", "trl", "peft", "accelerate", "datasets", "huggingface-hub", "diffusers")
"""Their source shows every name. Others have compiled parts, where one that no release lists may exist all the same."""
_VERSION = r"__version__|version\.parse|[vV]ersion\("
_TESTS_VERSIONS = re.compile(rf"if [^\n]{{0,200}}?(?:{_VERSION})")


def link_file(path: Path, needs: ScriptNeeds) -> Reading:
    try:
        source = read_source(path)
    except InputError as error:
        return Reading.unread(str(error).removeprefix(f"{path}: "))
    uses = script_uses(source.text, ScriptWalker)
    unparsed = f"is not valid Python {sys.version_info.major}.{sys.version_info.minor}, on which mlpin runs"
    if uses is None:
        return Reading.unread(unparsed)
    imports = [
        Import(
            ".".join(use.target.split(".")[:2]),
            set(use.guard) <= {AS_MAIN, *SOMETIMES},
            SOMETIMES[0] in use.guard,
            *source.place(use.line),
        )
        for use in uses
        if use.kind in ("import", "from")
    ]
    lines = source.text.split("\n")
    uses = [use for use in uses if needs.space.owner(use.target) or _demands_a_version(use, lines)]
    if not _TESTS_VERSIONS.search(source.text):  # or else a function may be called only on the releases that suit it
        uses = [use._replace(guard=tuple(test for test in use.guard if test not in SOMETIMES)) for use in uses]
    telling = filter(_is_telling, misses(source.text, uses, needs))
    found = [_need(miss, source, needs) for miss in _joined(telling, needs.space)]
    reached: set[str] = set()
    implied = []
    for use in (use for use in uses if use.kind != "keyword" and set(use.guard) <= {AS_MAIN}):
        if not use.detail:
            reached.update(_entry_points(use))
        for feature in needs.matching(spelt(use), "feature"):
            reached.update(feature.get("reaches", ()))
            implied += [Import(name, True, False, *source.place(use.line)) for name in feature.get("installs", ())]
    skipped: list[tuple[str, int | None]] = [(unparsed, cell) for cell in source.broken]
    return Reading(found, _first(imports), sorted(reached), _first(implied), list(source.shell), skipped)


def _demands_a_version(use: Use, lines: list[str]) -> bool:
    """Most statements that raise are about the script's own options, and are not worth evaluating."""
    return use.kind == "check" and bool(re.search(_VERSION, f"{use.guard} {lines[use.line - 1]}"))


def _first(imports: list[Import]) -> list[Import]:
    return list({entry[:3]: entry for entry in reversed(imports)}.values())[::-1]


def _joined(found: Iterable[Miss], space: Space) -> Iterator[Miss]:
    """Releases that fail one line in different words are one stretch to a person who looks for a way out."""
    groups: dict[object, list[Miss]] = {}
    for miss in found:
        groups.setdefault((miss.use, miss.failure.fault.symbol, miss.failure.package), []).append(miss)
    for first, *rest in groups.values():
        cubes = space.merged([miss.cube for miss in (first, *rest)]) if rest else [first.cube]
        yield from (replace(first, cube=cube) for cube in cubes if cube)


def _is_telling(miss: Miss) -> bool:
    """That no release has a name means little where C, or the user's other files, may have put it there."""
    failure, use = miss.failure, miss.use
    if use.kind == "attribute" and "()" in use.target and failure.fault.symbol.count(".") < use.target.count("."):
        return False  # the class itself is missing, which its own line says
    if failure.ever_met:
        return True
    return failure.package in _PLAIN and use.kind != "override" and "()" not in use.target


def _need(miss: Miss, source: Source, needs: ScriptNeeds) -> Need:
    failure, fault = miss.failure, miss.failure.fault
    curated = needs.faults.get(fault.kind, {})
    symbol = public(fault.symbol)
    label = (
        re.sub(r"^(?!numpy\.)[\w.]+\.(?=[A-Z][A-Z0-9]*[a-z])", "", symbol).replace("=...)", "=)").replace("(0=", "(")
    )
    label = re.sub(r"\(#=(\d+)\)", r" with \1 arguments", label)
    if miss.use.kind == "override":
        label = f"{miss.use.detail.partition(';')[0]}.{miss.use.target.rpartition('.')[2]}"
    elif fault.kind == "floor":
        label = "the version check"
    line, cell = source.place(miss.use.line)
    return Need(
        id=PREFIX + (fault.kind if curated else re.sub(r"[^\w-]+", ".", symbol).strip(".")),
        symbol=symbol,
        label=label,
        when={name: needs.space.term(name, miss.cube[name]) for name in sorted(miss.cube, key=failure.package.__ne__)},
        why=failure.why,
        error=fault.error,
        evidence="reported" if curated else "derived",
        source=curated.get("source", ""),
        remedy=curated.get("remedy", ""),
        hopeless=not failure.ever_met,
        certain=miss.certain and (failure.ever_met or fault.kind != "attribute") and not curated.get("sometimes"),
        line=line,
        cell=cell,
    )


def _entry_points(use: Use) -> Iterator[str]:
    name = public(use.target).replace("()", "")
    yield name
    yield use.target.replace("()", "")
    if use.kind == "call" and name.rpartition(".")[2][:1].isupper():
        yield f"{name}.__init__"
    if family := re.match(r"transformers\.(?!Auto|PreTrained)(\w+?)(For[A-Z]|LMHead|Model\b)", name):
        yield f"transformers.models.{family[1].lower()}"
