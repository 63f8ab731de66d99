"""Causes from the linker: which releases have the name or keyword that an error misses, and who needs it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from mlpin.explain.model import Cause, Scene, callers, package_of, passes_through
from mlpin.inputs.log import Failure
from mlpin.linker import lookup
from mlpin.linker.shipped import Shipped
from mlpin.linker.space import Space, World, top_modules
from mlpin.matrix.axis import Axis
from mlpin.matrix.matrix import Matrix
from mlpin.matrix.wording import listed, releases, spans

_NAME = re.compile(
    r"cannot import name '?(?P<a>\w+)'? from '?(?P<m>[\w.]*\w)|module '?(?P<n>[\w.]+)'? has no attribute '?(?P<b>\w+)"
)
_MODULE = re.compile(r"No module named '?(\w+(?:\.\w+)+)")
_MEMBER = re.compile(r"'?([A-Z]\w+)'? (?:object )?has no attribute '?(\w+)")
_KEYWORD = re.compile(r"(?:(\w+)\.)?(\w+)\(\) got an unexpected keyword argument '?(\w+)")


@dataclass(frozen=True, slots=True)
class Symbol:
    package: str
    name: str
    """The last part, as it is written in source."""
    words: str
    has: int
    lacks: int
    """Both are masks on the package's axis. Of a release in neither, nothing is known."""
    imported: bool


class _Question(NamedTuple):
    dotted: str
    name: str
    words: str
    is_there: Callable[[World], bool | None]
    imported: bool


def missed(failure: Failure, space: Space, matrix: Matrix, scene: Scene) -> Symbol | None:
    """The covered name or keyword that the error is about."""
    for dotted, name, words, question, imported in _questions(failure, space, scene):
        if package := space.owner(dotted):
            axis, masks = matrix.axis(package), {True: 0, False: 0}
            for answer, cubes in space.explore(question).items():
                for cube in cubes if answer is not None else ():
                    chosen = set(space.chosen(package, cube.get(package, space.installed(package))))
                    masks[bool(answer)] |= axis.where(version in chosen for version in axis.versions)
            if imported and masks[True]:  # the error shows that a module which might have had the name did not
                masks[False] = axis.listed
            if (any if imported else all)(masks.values()):  # of a guessed class, only a change is telling
                return Symbol(package, name, words, masks[True], masks[False] & ~masks[True], imported)
    return None


def cause_of(symbol: Symbol, failure: Failure, needers: Sequence[str], matrix: Matrix, scene: Scene) -> Cause | None:
    """`needers` are the packages that are known to need it. None if the known version has the symbol."""
    package, axis = symbol.package, matrix.axis(symbol.package)
    version = scene.versions.get(package, "")
    bit = axis.bit(version) if version else 0
    if not symbol.lacks or (symbol.has & bit and ".dev" not in version):
        return None
    caller = caller_of(symbol, failure)
    if caller == package or (caller is None and not symbol.has):
        return None
    users = [caller] if caller else _likely_users(package, needers, matrix, scene) if caller is None else []
    history = f"It is known to be in {package} {releases(axis, symbol.has)}." if symbol.has else ""
    never = f"No release from {axis.versions[0]} to {axis.versions[-1]} has it: it is misspelt, older, or from a fork."
    guess = "probably " * (caller is None)
    need = f"{listed(users, last='or')} {guess}needs" if users else "Something uses" if guess else "Your code uses"
    lacking = f"{package} {version}" if version else f"this {package}"
    return Cause(
        id=f"{package}-lacks-{symbol.name}",
        kind="version" if users else "code",
        packages=(*users, package),
        message=f"{need} {symbol.words}, which {lacking} does not have",
        why=history or never,
        fix=tuple(package + bounds for bounds in _nearest(axis, symbol.has, bit)),
        remedy=f"Or take a release of {listed(users, last='or')} from the time of this {package}." if users else "",
        evidence="derived",
        confirmed=bool(symbol.lacks & bit),
    )


def stale(symbol: Symbol, failure: Failure, matrix: Matrix, scene: Scene) -> Iterator[Cause]:
    """The package fails to import its own name, or one that its installed release has."""
    package, version = symbol.package, scene.versions.get(symbol.package, "")
    has_it = version and ".dev" not in version and symbol.has & matrix.axis(package).bit(version)
    if not (symbol.imported and symbol.has and (has_it or caller_of(symbol, failure) == package)):
        return
    own = f"{package} {version} has {symbol.words}" if has_it else f"{package} itself needs {symbol.words}"
    if scene.log.from_notebook:
        how, remedy = "the kernel still holds modules of another release", "Restart the kernel."
    else:
        how = "the process saw files of another release, or of two at once"
        remedy = f"Check that it runs in this environment; then pip install --force-reinstall --no-deps {package}."
    yield Cause(
        id="stale-modules",
        kind="usage",
        packages=(package,),
        message=f"{own}, so {how}",
        remedy=remedy,
        evidence="derived",
    )


def caller_of(symbol: Symbol, failure: Failure) -> str | None:
    """The package that asked for the symbol: empty for the user's own code, None if the traceback does not show."""
    importing = "import name" in failure.message or "No module" in failure.message
    for frame in callers(failure):
        package = package_of(frame)
        if package == symbol.package and not importing:  # its `__getattr__`, or a wrapper of the callee
            continue
        return package or ("" if frame.source else None)
    return None


def _likely_users(package: str, needers: Sequence[str], matrix: Matrix, scene: Scene) -> list[str]:
    """At most two: of those known to need the name, and of those in play that build on its package, if they are few."""
    if in_play := [name for name in needers if name in scene.versions]:
        return in_play[:2]
    catalogs = {name: matrix.knowledge.catalog(name) for name in scene.versions if name != package}
    builders = [name for name, catalog in catalogs.items() if any(need.name == package for need in catalog.requires)]
    return [*needers[:1], *(builders if len(builders) <= 2 else ()), *needers[1:]][:2]


def _nearest(axis: Axis, has: int, bit: int) -> Iterator[str]:
    """Bounds for the stretches of releases that have it: the next below and the next above, or else the last."""
    at, stretches = bit.bit_length() - 1, spans(axis, has)
    around = [span for span in stretches if span[1] < at][-1:] + [span for span in stretches if span[0] > at][:1]
    for first, last in around if bit & axis.listed and around else stretches[-1:]:
        bounds = [f">={axis.versions[first]}"] * (first > 0)
        yield ",".join(bounds + [f"<{version}" for version in axis.versions[last + 1 : last + 2]])


def _questions(failure: Failure, space: Space, scene: Scene) -> Iterator[_Question]:
    text = failure.message.replace("`", "'")
    if found := _NAME.search(text):
        name = found["a"] or found["b"]
        dotted = f"{found['m'] or found['n']}.{name}"
        yield _Question(
            dotted, name, dotted, lambda world: isinstance(lookup.find(world, dotted, False), lookup.Place), True
        )
    elif found := _MODULE.search(text):
        module = found[1]
        yield _Question(
            module, module.rpartition(".")[2], module, lambda world: not lookup.missing_module(world, module), True
        )
    elif found := _KEYWORD.search(text):
        owner, function, keyword = found.groups()
        if function.strip("_") == "init":
            called = re.findall(r"\b([A-Z]\w+)\(", failure.frames[-1].source) if failure.frames else []
            callees = [owner] if owner else called or ["TrainingArguments", "Trainer", "Accelerator", "SFTTrainer"]
        else:
            callees = [f"{owner}.{function}" if owner else function]
        for callee in callees:
            for dotted in _placed(callee, failure, space, scene):
                yield _Question(dotted, keyword, f"{callee}({keyword}=...)", _takes(dotted, keyword), False)
    elif found := _MEMBER.search(text):
        for dotted in _placed(found[1], failure, space, scene):
            yield _Question(dotted, found[2], f"{found[1]}.{found[2]}", _has_member(dotted, found[2]), False)


def _takes(dotted: str, keyword: str) -> Callable[[World], bool | None]:
    return lambda world: lookup.accepts(world, dotted, keyword).accepted


def _has_member(dotted: str, name: str) -> Callable[[World], bool | None]:
    def question(world: World) -> bool | None:
        place = lookup.find(world, dotted)
        return lookup.member(world, place, name) is not None if isinstance(place, lookup.Place) else None

    return question


def _placed(name: str, failure: Failure, space: Space, scene: Scene) -> Iterator[str]:
    """An error gives a class without its module. Public names come first, and the packages in the traceback."""
    head, packages = name.partition(".")[0], dict.fromkeys(space.owners.values())
    near = [each for each in packages if passes_through(failure, each)]
    near += [each for each in packages if each in scene.versions and each not in near]
    for package in dict.fromkeys([*near, *packages]):
        if space.provider(package).cases(top := top_modules(package)[0], head):
            yield f"{top}.{name}"
            return
    for provider in map(space.provider, near):
        if isinstance(provider, Shipped):
            yield from (f"{module}.{name}" for module, _ in islice(provider.homes(head), 3))
