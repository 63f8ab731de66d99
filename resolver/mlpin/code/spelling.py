"""How to write a name or keyword so that the releases in play take it: from `code/renames.toml`, or from history."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from mlpin.linker import lookup
from mlpin.linker.shipped import Shipped, shipped_space
from mlpin.linker.space import Space, World
from mlpin.matrix.axis import as_release, is_version
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Versions

_KEYWORD = re.compile(r"([\w.]+)\((\w+)=\)")
_BASES = {"Trainer": "Trainer", "Config": "TrainingArguments", "TrainingArguments": "TrainingArguments"}
"""A class whose name ends like this takes the keywords of that class of transformers."""


@cache
def _sources(knowledge: Knowledge) -> tuple[Space, dict[str, str], dict[str, str]]:
    tables = knowledge.toml("code/renames.toml")
    return shipped_space(knowledge), tables["renamed"], tables["advice"]


def new_spelling(symbol: str, versions: Versions, knowledge: Knowledge) -> str:
    """A sentence, or nothing. A name is offered only if the history shows that these releases have it."""
    space, renamed, advice = _sources(knowledge)
    if told := next(filter(None, map(advice.get, _as_listed(symbol))), None):
        return told
    for other in _candidates(symbol, renamed, space):
        if other != symbol and exists(other, space, versions):
            return _wording(symbol, other)
    return ""


def exists(symbol: str, space: Space, versions: Versions) -> bool:
    """Whether a dotted name or a `callable(keyword=)` is there. A package that `versions` lacks may be any release."""

    def question(world: World) -> bool:
        if keyword := _KEYWORD.fullmatch(symbol):
            return lookup.accepts(world, keyword[1], keyword[2]).accepted
        return isinstance(lookup.find(world, symbol, follow=False), lookup.Place)

    def fits(package: str, mask: int) -> bool:
        version = versions.get(package, "")
        return not is_version(version) or as_release(version) in map(as_release, space.chosen(package, mask))

    return any(all(map(fits, cube, cube.values())) for cube in space.explore(question).get(True, []))


def _as_listed(symbol: str) -> Iterator[str]:
    """The keys under which the tables may have a symbol: as written, as its package exports it, as its base has it."""
    yield symbol
    name, _, keyword = symbol.partition("(")
    yield f"{name.partition('.')[0]}.{name.rpartition('.')[2]}" + (keyword and f"({keyword}")
    yield from (f"transformers.{base}({keyword}" for end, base in _BASES.items() if keyword and name.endswith(end))


def _candidates(symbol: str, renamed: dict[str, str], space: Space) -> Iterator[str]:
    keyword = _KEYWORD.fullmatch(symbol)
    both_ways = {new: old for old, new in renamed.items()} | renamed
    for other in filter(None, map(both_ways.get, _as_listed(symbol))):
        yield f"{keyword[1]}({other.partition('(')[2]}" if keyword else other
    if keyword:  # trl moved the settings of its trainers into their configurations
        if keyword[1].endswith("Trainer"):
            yield (moved := f"{keyword[1].removesuffix('Trainer')}Config({keyword[2]}=)")
            yield from _candidates(moved, renamed, space)
    elif "(" not in symbol and isinstance(provider := space.provider(space.owner(symbol) or ""), Shipped):
        owner, _, name = symbol.rpartition(".")
        yield from (f"{owner}.{other}" for other in provider.names(owner) if other.lower() == name.lower())
        homes = [module for module, _ in provider.homes(name) if _is_home(provider, module, name)]
        yield from (f"{module}.{name}" for module in sorted(homes, key=lambda home: (home.count("."), len(home))))


def _is_home(provider: Shipped, module: str, name: str) -> bool:
    """Whether a module defines or exports a name that is its package's own. Short names recur by chance."""
    shapes = provider.cases(module, name)
    exported = (
        "." not in module
        or ".experimental." in module
        or any(shape.startswith(("~", "class", "def")) for shape in shapes)
    )
    return exported and len(name) > 6 and "._" not in module and not module.startswith(("torch", "numpy"))


def _wording(old: str, new: str) -> str:
    before, after = _KEYWORD.fullmatch(old), _KEYWORD.fullmatch(new)
    if not (before and after):
        return f"Use {new}."
    if before[1] == after[1]:
        return f"Write {after[2]}= for {before[2]}=."
    return f"Pass args={after[1].rpartition('.')[2]}({after[2]}=...) instead."
