"""Follows a dotted name through one world's modules, re-exports and base classes, as Python would."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mlpin.linker import shapes
from mlpin.linker.space import CLOSED, MODULE, OPAQUE, SERVED, Undecided, World

MAX_HOPS = 16
_LAZY = re.compile(r"transformers(\.models\.\w+)?")
_ENUMS = ("enum.Enum", "enum.StrEnum", "enum.IntEnum")


class Place(NamedTuple):
    """Where something is defined. `name` is empty for the module itself, and may be `Class.member`."""

    module: str
    name: str


class Missing(NamedTuple):
    owner: str
    """As it was written."""
    name: str
    in_class: bool = False


def _kind(shape: str) -> str:
    return shape if shape[:1] in ("=", "~", shapes.PERHAPS) else "class" if shape.startswith("class") else ""


def _is_module(world: World, module: str) -> bool:
    return world.shape(module, MODULE, bool) is not None


def missing_module(world: World, module: str) -> Missing | None:
    """The first part of `module` that cannot be imported."""
    parent, *rest = module.split(".")
    if not _is_module(world, parent):
        return Missing("", parent)
    parents = [parent]
    for name in rest:
        if not _is_module(world, f"{parent}.{name}"):
            if world.shape(parent, MODULE, OPAQUE.__eq__) or any(_serves(world, each, name) for each in parents):
                raise Undecided
            return Missing(parent, name)
        parent = f"{parent}.{name}"
        parents.append(parent)
    return None


def _serves(world: World, module: str, name: str) -> bool:
    def mentions(words: str) -> bool:
        return any(word == name or (word[0] == "_" and name.endswith(word)) for word in words.split())

    return bool(world.shape(module, SERVED, mentions))


def _falls_back(world: World, module: str, name: str) -> bool:
    """From transformers 5, a lazy package answers for a tokenizer or image processor that it lacks with another."""
    if not (name.endswith(("Tokenizer", "TokenizerFast", "ImageProcessorFast")) and _LAZY.fullmatch(module)):
        return False
    modern = (1 << at for at, version in enumerate(world.space.versions("transformers")) if version >= "5")
    return world.pick("transformers", [(True, sum(modern))], False)


def find(world: World, dotted: str, follow: bool = True, hops: int = 0) -> Place | Missing:
    """Without `follow`, it is enough that the last name is bound: the place may then be that of a re-export."""
    top, *rest = dotted.split(".")
    if hops > MAX_HOPS or not _is_module(world, top):
        raise Undecided
    place, written = Place(top, ""), top
    for at, part in enumerate(rest, 1):
        name, is_last = part.removesuffix("()"), at == len(rest)
        if place.name:
            found = member(world, place, name, of_instance=written.endswith("()"))
        else:
            found = _in_module(world, place.module, name, is_last, follow or not is_last, hops)
        if found is None:
            return Missing(written, name, bool(place.name))
        place, written = found, f"{written}.{part}"
    return place


def _in_module(world: World, module: str, name: str, is_last: bool, follow: bool, hops: int) -> Place | None:
    submodule = f"{module}.{name}"
    if not (is_last and follow) and _is_module(world, submodule):
        return Place(submodule, "")
    kind = world.shape(module, name, _kind if follow else lambda shape: shape if shape == shapes.PERHAPS else "")
    if kind is None or kind[2:] == submodule or kind == shapes.PERHAPS:
        if _is_module(world, submodule):
            return Place(submodule, "")
        if kind or name.startswith("__") or not world.shape(module, MODULE, CLOSED.__eq__):
            raise Undecided
        if _serves(world, module, name) or _falls_back(world, module, name):
            raise Undecided
        return None
    if kind[:1] not in ("=", "~"):
        return Place(module, name)
    target = find(world, kind[2:], hops=hops + 1)
    if isinstance(target, Missing):
        raise Undecided
    return target


def _class_words(world: World, place: Place) -> list[str]:
    shape = world.shape(*place, lambda shape: shape if shape.startswith("class") else "")
    if not shape:
        raise Undecided
    return shape.split()[1:]


def lineage(world: World, place: Place, depth: int = 0) -> Iterator[tuple[Place, list[str]]]:
    """A class and then its bases, each with the words of its shape. Undecided on reaching an unknown base."""
    words = _class_words(world, place)
    yield place, words
    for base in words:
        if base in ("@", shapes.PERHAPS):
            continue
        found = find(world, base)
        if isinstance(found, Missing) or depth > MAX_HOPS:
            raise Undecided
        yield from lineage(world, found, depth + 1)


def member(world: World, place: Place, name: str, of_instance: bool = False) -> Place | None:
    if name.startswith("__") and name not in ("__init__", "__post_init__", "__call__"):
        raise Undecided
    if world.shape(place.module, f"{place.name}.{name}", lambda _: True):
        return Place(place.module, f"{place.name}.{name}")
    if is_enum(world, place) and name.isupper():
        return None
    is_open = False
    for (module, owner), words in lineage(world, place):
        if world.shape(module, f"{owner}.{name}", lambda _: True):
            return Place(module, f"{owner}.{name}")
        is_open |= shapes.PERHAPS in words
    if (is_open and of_instance) or name.startswith("__"):
        raise Undecided
    return None


def is_enum(world: World, place: Place) -> bool:
    return any(word in _ENUMS or word.endswith(".ExplicitEnum") for word in _class_words(world, place))


class Answer(NamedTuple):
    accepted: bool
    callee: str
    """The function's name, as the TypeError would give it."""


def accepts(world: World, dotted: str, keyword: str) -> Answer:
    place = find(world, dotted)
    if isinstance(place, Missing) or not place.name or dotted.endswith("()"):
        raise Undecided
    if world.shape(*place, lambda shape: shape.startswith("class")):
        return _constructor_accepts(world, place, keyword)
    return _function_accepts(world, place, keyword)


def _function_accepts(world: World, place: Place, keyword: str) -> Answer:
    accepted = world.shape(*place, lambda shape: shapes.takes(shape, keyword))
    if accepted is None:
        raise Undecided
    return Answer(accepted, "" if accepted else place.name)


def _constructor_accepts(world: World, place: Place, keyword: str) -> Answer:
    dataclass = ""
    for (module, name), words in lineage(world, place):
        if not dataclass:
            if "unknown" in words or world.shape(module, f"{name}.__new__", lambda _: True):
                raise Undecided
            if world.shape(module, f"{name}.__init__", lambda _: True):
                return _function_accepts(world, Place(module, f"{name}.__init__"), keyword)
        if "@" in words:
            dataclass = dataclass or name
            if world.shape(module, f"{name}.{keyword}", "field".__eq__):
                return Answer(True, "")
    if not dataclass:
        raise Undecided
    return Answer(False, f"{dataclass}.__init__")


def calls_to(world: World, base: str, method: str) -> list[tuple[str, int, list[str]]]:
    """How a class, or a base of it, calls one of its methods: each caller, count of arguments, and keywords."""
    place = find(world, base)
    if isinstance(place, Missing):
        raise Undecided
    for (module, name), _ in lineage(world, place):
        if shape := world.shape(module, f"{name}.{method}()", str):
            calls = (call.split(":") for call in shape.split()[1:])
            return [(caller, int(count), list(filter(None, keywords.split(",")))) for caller, count, keywords in calls]
    return []
