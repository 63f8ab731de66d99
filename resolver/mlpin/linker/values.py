"""The values with which guards compute, and the few library functions that they may call."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from mlpin.linker.space import PYTHON, Undecided, World


@dataclass(frozen=True, slots=True)
class Named:
    """Something in another module, not looked up yet."""

    dotted: str


@dataclass(frozen=True, slots=True)
class Varying:
    """A value for each release of a package."""

    package: str
    values: tuple[Any, ...]


class _TorchVersion(str):
    """Text that compares as a version."""


class Raised(Exception):
    """The code under study raises."""

    def __init__(self, kind: str, message: str = "") -> None:
        self.kind, self.message = kind, message


UNKNOWN: Any = object()
MAX_TEXT = 10_000

_parse = lru_cache(4096)(Version)
_PLAIN = (str, int, float, tuple, list, set, frozenset, dict, Version, SpecifierSet, Requirement, re.Match, type(None))
_METHODS = frozenset(
    {"split", "rsplit", "partition", "upper", "lower", "strip", "replace", "join", "startswith", "endswith"}
    | {"get", "keys", "union", "contains", "group", "groups"}
)
_PROPERTIES = frozenset({"major", "minor", "micro", "release", "base_version", "public", "is_devrelease", "specifier"})
_PROBES = ("importlib.util.find_spec", "importlib.metadata.version", "importlib.metadata.metadata")
_TYPES = {"builtins.str": str, "builtins.tuple": tuple, "packaging.version.Version": Version}
_PURE: dict[str, Callable[..., Any]] = {
    "packaging.version.parse": _parse,
    "packaging.version.Version": _parse,
    "pkg_resources.parse_version": _parse,
    "packaging.specifiers.SpecifierSet": SpecifierSet,
    "packaging.requirements.Requirement": Requirement,
    "re.match": lambda pattern, text: re.match(pattern, _short(text)),
    "re.search": lambda pattern, text: re.search(pattern, _short(text)),
    "json.loads": json.loads,
    "os.getenv": lambda _, default=None: default,  # the environment is taken to be as shipped
    "os.environ.get": lambda _, default=None: default,
    "torch.distributed.is_available": lambda: True,
    "builtins.map": lambda function, items: [_PURE[function.dotted](item) for item in items],
    "builtins.isinstance": lambda value, kind: isinstance(value, _TYPES[kind.dotted]),
    "builtins.dict.fromkeys": dict.fromkeys,
    "builtins.all": lambda items: all(map(_settled, items)),
    "builtins.any": lambda items: any(map(_settled, items)),
    **{f"builtins.{each.__name__}": each for each in (int, float, str, bool, tuple, list, len)},
    **{f"operator.{name}": getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt")},
}


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of the arguments, for each release where one of them varies."""
    varying = [argument for argument in arguments if isinstance(argument, Varying)]
    if any(argument is UNKNOWN for argument in arguments) or len({each.package for each in varying}) > 1:
        raise Undecided
    if not varying:
        if (value := _attempt(function, arguments)) is UNKNOWN:
            raise Undecided
        return value
    count = len(varying[0].values)
    columns = [each.values if isinstance(each, Varying) else (each,) * count for each in arguments]
    return Varying(varying[0].package, tuple(_attempt(function, row) for row in zip(*columns, strict=True)))


def _attempt(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    if any(argument is UNKNOWN for argument in arguments):
        return UNKNOWN
    try:
        value = function(*arguments)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, re.error):
        return UNKNOWN
    return UNKNOWN if isinstance(value, str | list | tuple) and len(value) > MAX_TEXT else value


def _short(text: str) -> str:
    """On text as short as a version, no pattern takes long."""
    if len(text) > 20:
        raise ValueError(text)
    return text


def _settled(value: Any) -> Any:
    if not isinstance(value, _PLAIN):
        raise Undecided
    return value


def plain(value: Any) -> Any:
    """`value`, if Python's own operators mean for it what they would in the code under study."""
    return value if isinstance(value, Varying) else _settled(value)


def truth(world: World, value: Any) -> bool:
    if not isinstance(value, Varying):
        return bool(plain(value))
    masks = {True: 0, False: 0}
    for at, each in enumerate(value.values):
        if each is not UNKNOWN:
            masks[bool(each)] |= 1 << at
    if (answer := world.pick(value.package, masks.items(), None)) is None:
        raise Undecided
    return answer


def items_of(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    rows = value.values if isinstance(value, Varying) else ()
    if not rows or not all(isinstance(row, list | tuple) and len(row) == len(rows[0]) for row in rows):
        raise Undecided
    return [Varying(value.package, column) for column in zip(*rows, strict=True)]


def attribute(value: Any, name: str) -> Any:
    if name not in _PROPERTIES:
        raise Undecided
    return apply(operator.attrgetter(name), plain(value))


def method(value: Any, name: str, arguments: list[Any]) -> Any:
    if name not in _METHODS:
        raise Undecided
    return apply(lambda owner, *rest: getattr(owner, name)(*rest), plain(value), *arguments)


def version_of(world: World, package: str) -> Varying:
    if not world.has(package):
        raise Raised("PackageNotFoundError")
    return Varying(package, tuple(world.space.versions(package)))


def constant(world: World, dotted: str) -> Any:
    """The value of a well-known name, or None."""
    top, _, name = dotted.partition(".")
    if dotted == "sys.version_info":
        return apply(lambda text: (*map(int, text.split(".")), 99), version_of(world, PYTHON))
    if name not in ("__version__", "version.__version__") or not (package := world.space.owner(top)):
        return None
    version = version_of(world, package)
    return apply(_TorchVersion, version) if dotted == "torch.__version__" else version


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """`torch.__version__` compares with text and tuples as a version does."""
    if isinstance(left, _TorchVersion) and isinstance(right, str | tuple):
        return _parse(left), _parse(right if isinstance(right, str) else ".".join(map(str, right)))
    return left, right


def call(world: World, dotted: str, arguments: list[Any]) -> Any:
    """The result of a library function; NotImplemented for one that is not known here."""
    dotted = dotted.replace("importlib_metadata", "importlib.metadata").replace("pkg_resources.packaging", "packaging")
    if dotted in _PURE:
        if dotted in ("packaging.version.parse", "packaging.version.Version"):
            return apply(lambda text: _parse(str(text)), *map(plain, arguments))
        return apply(_PURE[dotted], *(arguments if dotted.endswith(("map", "isinstance")) else map(plain, arguments)))
    if dotted == "importlib.metadata.packages_distributions":
        return {top: [package] for top, package in world.space.owners.items()}
    is_requirement = bool(re.search(r"\.require_version(_core)?$", dotted))
    if dotted not in _PROBES and not is_requirement:
        return NotImplemented
    if not arguments or not isinstance(arguments[0], str):
        raise Undecided
    if is_requirement:
        return _require(world, arguments[0])
    if "." in arguments[0] or not (package := world.space.owner(arguments[0].replace("-", "_"))):
        raise Undecided
    if dotted.endswith("find_spec"):
        return world.has(package) or None
    version = version_of(world, package)
    return version if dotted.endswith("version") else apply(lambda text: {"Version": text}, version)


def _require(world: World, requirement: str) -> None:
    match = re.fullmatch(r"([\w-]+)([<>=!].*)", requirement)
    if match and (package := world.space.owner(match[1].replace("-", "_"))):
        wanted = apply(SpecifierSet, match[2])
        if not truth(world, apply(lambda text: wanted.contains(text, prereleases=True), version_of(world, package))):
            raise Raised("ImportError", f"{requirement} is required for a normal functioning of this module")
