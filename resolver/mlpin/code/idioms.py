"""What signatures do not show, from `code/idioms.toml`: faults behind `**kwargs`, enum literals, and features."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import translate
from typing import Any

from mlpin.code.model import public
from mlpin.linker import lookup
from mlpin.linker.needs import Failure, Fault, Needs, history_of
from mlpin.linker.shipped import Shipped, shipped_space
from mlpin.linker.space import Undecided, World
from mlpin.linker.uses import Use
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.wording import listed

Entry = dict[str, Any]


def spelt(use: Use) -> str:
    """A use as the patterns see it: `trl.DPOTrainer().train`, `peft.LoraConfig(r=8)`."""
    key, _, value = use.detail.partition("=")
    target = public(use.target.replace("()()", "()"))
    if use.kind == "override":
        return f"{target} as {use.detail.split(';')[1]}"
    return f"{target}({key}={public(value)})" if use.kind == "call" and value else target


class ScriptNeeds(Needs):
    """The linker's failures, and those of the idioms. The fault of an idiom has its id as its kind."""

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(shipped_space(knowledge))
        tables = knowledge.toml("code/idioms.toml")
        self.faults: dict[str, Entry] = {entry["id"]: entry for entry in tables["fault"]}
        self._entries = [(kind, entry) for kind, entries in tables.items() for entry in entries]
        self._patterns: dict[str, list[tuple[re.Pattern[str], str, Entry]]] = {}
        self._matches: dict[str, list[tuple[str, Entry]]] = {}
        self._own: dict[str, list[Failure]] = {}

    def matching(self, text: str, kind: str) -> list[Entry]:
        if text not in self._matches:
            patterns = self._patterns_of(text.partition(".")[0])
            self._matches[text] = [(table, entry) for pattern, table, entry in patterns if pattern.match(text)]
        return [entry for table, entry in self._matches[text] if table == kind]

    def _patterns_of(self, top: str) -> list[tuple[re.Pattern[str], str, Entry]]:
        if top not in self._patterns:
            self._patterns[top] = [
                (re.compile("|".join(map(translate, own))), kind, entry)
                for kind, entry in self._entries
                if (own := [pattern for pattern in entry["uses"] if pattern.startswith(f"{top}.")])
            ]
        return self._patterns[top]

    def failures(self, use: Use) -> list[Failure]:
        if use.kind not in ("call", "attribute", "override") or not self.space.owner(use.target):
            return super().failures(use)
        if (text := spelt(use)) not in self._own:
            self._own[text] = [self._curated(entry, text) for entry in self.matching(text, "fault")]
            for entry in self.matching(text, "choice"):
                self._own[text] += self._choice(entry, text)
        return [*super().failures(use), *self._own[text]]

    def _curated(self, entry: Entry, text: str) -> Failure:
        cube = {
            package: sum(1 << at for at, version in enumerate(self.space.versions(package)) if satisfies(version, term))
            for package, term in entry["when"].items()
        }
        return Failure(Fault(entry["id"], text, entry.get("error", "")), cube, next(iter(cube)), entry["why"])

    def _choice(self, entry: Entry, text: str) -> Iterator[Failure]:
        """A string where an enum's value is expected."""
        space, enum, value = self.space, entry["enum"], text.partition('="')[2].removesuffix('")')
        answers = space.explore(lambda world: value in _values(world, enum))
        package = space.owner(enum) or ""
        having, lacking = (sum(cube[package] for cube in answers.get(has, [])) for has in (True, False))
        if not lacking:
            return
        error = entry["error"].format(value=value)
        if having:
            why = f'It passes "{value}", a value which {history_of(space, package, having, lacking)}.'
        else:
            newest = World(space, {package: 1 << lacking.bit_length() - 1})
            why = f'"{value}" is not a value of {enum} in any known release, so no pin fixes this. '
            why += f"{entry.get('note', '')} {_instead(value, _values(newest, enum))}".strip()
        yield Failure(Fault("literal", text, error), {package: lacking}, package, why, bool(having))


def _values(world: World, enum: str) -> list[str]:
    place = lookup.find(world, enum)
    provider = world.space.provider(world.space.owner(enum) or "")
    if isinstance(place, lookup.Missing) or not isinstance(provider, Shipped):
        raise Undecided
    members = [name for name in provider.names(place.module) if re.fullmatch(rf"{place.name}\.[A-Z]\w*", name)]
    shapes = [shape for name in members if (shape := world.shape(place.module, name, str)) is not None]
    if not shapes or not all(shape.startswith("text ") for shape in shapes):
        raise Undecided
    return [shape.removeprefix("text ") for shape in shapes]


def _instead(value: str, values: list[str]) -> str:
    from difflib import get_close_matches

    def bare(text: str) -> str:
        return re.sub(r"[\W_]", "", text).lower()

    spellings = {bare(each): f'"{each}"' for each in values}
    close = get_close_matches(bare(value), spellings, n=1)
    return f"Write {spellings[close[0]] if close else listed(list(spellings.values()), most=8, last='or')}."
