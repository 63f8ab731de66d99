"""Which releases have the name, keyword or model type that an error misses, by the linker's history of names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from mlpin.explain.lack import Lack
from mlpin.explain.model import Scene, callers, is_own, passes_through
from mlpin.inputs.log import Failure
from mlpin.linker import lookup
from mlpin.linker.shipped import Shipped
from mlpin.linker.space import Cube, Space, World, top_modules
from mlpin.matrix.matrix import Matrix

_Question = Callable[[World], "bool | None"]

_USUAL_CALLEES = ("TrainingArguments", "Trainer", "Accelerator", "SFTTrainer", "SFTConfig", "DPOTrainer", "PPOConfig")
_BASES = (
    (r"Config$", ("PretrainedConfig",)),
    (r"Tokenizer|Backend$", ("PreTrainedTokenizerBase", "PreTrainedTokenizer", "PreTrainedTokenizerFast")),
    (r"Model$|For[A-Z]", ("PreTrainedModel", "modeling_utils.ModuleUtilsMixin", "GenerationMixin")),
    (r"Trainer$", ("Trainer",)),
    (r"Arguments$", ("TrainingArguments",)),
)
"""By the end of its name, what a class that the history does not hold probably inherits from transformers."""


@dataclass(frozen=True, slots=True)
class Symbol:
    lack: Lack
    package: str
    """The one whose releases differ in having it."""
    words: str
    has: int
    """A mask on that package's axis. Empty if no release is known to have it."""
    through: str = ""
    """The package of the class that would inherit it, if that is another."""


@dataclass(frozen=True, slots=True)
class History:
    space: Space
    matrix: Matrix
    scene: Scene

    def symbols(self, lack: Lack, failure: Failure) -> Iterator[Symbol]:
        """Several where the error leaves the class open, the likeliest first."""
        for dotted, words, question in self._questions(lack, failure):
            if not (owner := self.space.owner(dotted)):
                continue
            answers = self.space.explore(question)
            having = answers.get(True, [])
            if lack.form in ("keyword", "member"):
                yield from self._changed(lack, owner, dotted, words, having)
            elif having or (lack.is_imported and False in answers):
                yield Symbol(lack, owner, words, self._mask(owner, having))

    def home(self, name: str, failure: Failure) -> str | None:
        """The covered package that exports a class or function."""
        return next((self.space.owner(dotted) for dotted in self._placed(name, failure)), None)

    def _changed(self, lack: Lack, owner: str, dotted: str, words: str, having: list[Cube]) -> Iterator[Symbol]:
        """The class is a guess, so only a change between releases is telling. It may be one in a base's package."""
        existing = self.space.explore(_has_name(dotted)).get(True, []) if having else []
        if not any(map(self._allows, existing)):
            return
        for package in (owner, *sorted({package for cube in having for package in cube} - {owner})):
            has = self._mask(package, [cube for cube in having if self._allows(cube, but=package)])
            if has and self._mask(package, existing) & ~has:
                yield Symbol(lack, package, words, has, owner * (package != owner))

    def _allows(self, cube: Cube, but: str = "") -> bool:
        known = cube.keys() & self.scene.versions.keys() - {but}
        axes = {package: self.matrix.axis(package) for package in known}
        return all(self._mask(name, [cube]) & axis.bit(self.scene.versions[name]) for name, axis in axes.items())

    def _mask(self, package: str, cubes: list[Cube]) -> int:
        space, axis = self.space, self.matrix.axis(package)
        masks = (cube.get(package, space.installed(package)) for cube in cubes)
        chosen = {version for mask in masks for version in space.chosen(package, mask)}
        return axis.where(version in chosen for version in axis.versions)

    def _questions(self, lack: Lack, failure: Failure) -> Iterator[tuple[str, str, _Question]]:
        """Each with the dotted name that it is about, and that in words."""
        whole = f"{lack.owner}.{lack.name}"
        if lack.form == "name":
            yield whole, whole, _has_name(whole)
        elif lack.form == "module":
            yield whole, whole, _has_module(whole)
        elif lack.form == "model":
            if _may_be_a_model(lack, failure):
                module = f"transformers.models.{lack.name.replace('-', '_')}"
                yield module, f"the model type {lack.name}", _has_module(module)
        elif lack.form == "keyword":
            for callee in _callees(lack, failure):
                for dotted in self._placed(callee, failure):
                    yield dotted, f"{callee}({lack.name}=...)", _takes(dotted, lack.name)
        else:
            placed = list(self._placed(lack.owner, failure))
            yield from ((dotted, whole, _has_member(dotted, lack.name)) for dotted in placed)
            if not placed and is_own(failure) and "transformers_modules/" not in failure.frames[-1].path:
                return
            for base in (base for ending, bases in _BASES if re.search(ending, lack.owner) for base in bases):
                yield f"transformers.{base}", f"{base}.{lack.name}", _has_member(f"transformers.{base}", lack.name)

    def _placed(self, name: str, failure: Failure) -> Iterator[str]:
        """An error gives a class without its module. Public names come first, and the packages in the traceback."""
        space = self.space
        head, packages = name.partition(".")[0], dict.fromkeys(space.owners.values())
        near = [each for each in packages if passes_through(failure, each)]
        near += [each for each in packages if each in self.scene.versions and each not in near]
        for package in dict.fromkeys([*near, *packages]):
            if space.provider(package).cases(top := top_modules(package)[0], head):
                yield f"{top}.{name}"
                return
        for provider in map(space.provider, near):
            if isinstance(provider, Shipped):
                yield from (f"{module}.{name}" for module, _ in islice(provider.homes(head), 3))


def _callees(lack: Lack, failure: Failure) -> list[str]:
    """Python before 3.10 leaves out the class."""
    owner, _, function = lack.owner.rpartition(".")
    if function.strip("_") != "init":
        return [lack.owner]
    line = failure.frames[-1].source if failure.frames else ""
    if owner or "from_pretrained" in line:
        return [owner] * bool(owner)
    return re.findall(r"\b([A-Z]\w+)\(", line) or list(_USUAL_CALLEES)


def _may_be_a_model(lack: Lack, failure: Failure) -> bool:
    """Older releases raise a bare KeyError for a model type that they do not know."""
    last = callers(failure)[:1]
    return lack.owner != "KeyError:" or not any(
        (frame.library or frame.source) and "configuration_auto" not in frame.path and "pretrained" not in frame.source
        for frame in last
    )


def _has_name(dotted: str) -> _Question:
    return lambda world: isinstance(lookup.find(world, dotted, False), lookup.Place)


def _has_module(module: str) -> _Question:
    return lambda world: not lookup.missing_module(world, module)


def _takes(dotted: str, keyword: str) -> _Question:
    return lambda world: lookup.accepts(world, dotted, keyword).accepted


def _has_member(dotted: str, name: str) -> _Question:
    def question(world: World) -> bool | None:
        place = lookup.find(world, dotted)
        return lookup.member(world, place, name) is not None if isinstance(place, lookup.Place) else None

    return question
