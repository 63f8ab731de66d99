"""From a GPU's name, as people and drivers write it, to its architecture."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mlpin.errors import InputError
from mlpin.machine.hardware import Hardware
from mlpin.machine.model import Gpu, Vendor

APPLE = "mps"
_BRANDS: dict[str, Vendor] = {
    **dict.fromkeys(("nvidia", "geforce", "tesla", "rtx", "gtx", "gt"), "nvidia"),
    **dict.fromkeys(("amd", "radeon", "instinct", "rx", "ryzen"), "amd"),
}


class Card(NamedTuple):
    gpu: Gpu
    arm: bool = False
    """Whether it comes only with an Arm processor."""


def gpu_for(arch: str, name: str = "") -> Gpu | None:
    """None unless `arch` is `sm_XX`, `gfxNNN` or `mps`."""
    if re.fullmatch(r"sm_[1-9]\d{1,2}", arch):
        return Gpu(name or arch, "nvidia", arch)
    if re.fullmatch(r"gfx[1-9]\d{1,2}[\da-f]", arch):
        return Gpu(name or arch, "amd", arch)
    return Gpu(name or "Apple silicon", "apple", arch) if arch == APPLE else None


def find_card(text: str, hardware: Hardware) -> Card:
    """Raises InputError, with suggestions, for a name that is unknown or could mean several architectures."""
    name = " ".join(text.split())
    if len(name) > 200 or not name.isprintable():
        raise InputError(f"{name[:40]!r} is not the name of a GPU")
    if gpu := _spelt_out(name):
        return Card(gpu)
    words = _words(name)
    vendors = {_BRANDS[word] for word in words if word in _BRANDS}
    cards = {card: _key(card.gpu.name) for card in _cards(hardware) if vendors <= {card.gpu.vendor}}
    stems = words | {re.sub(r"(?<=\d)[a-z]{1,2}$", "", word) for word in words}  # V100S, MI300X, 4090D
    for spelling in (words, stems):
        matches = [card for card, key in cards.items() if key <= spelling]
        best = [card for card in matches if not any(cards[card] < cards[other] for other in matches)]
        if len({card.gpu.arch for card in best}) == 1:
            card = best[0]
            plain = words - _BRANDS.keys() <= _words(card.gpu.name)
            return card if plain else Card(Gpu(name, card.gpu.vendor, card.gpu.arch), card.arm)
        if best:
            raise _ambiguous(name, best)
    if partial := [card for card, key in cards.items() if (said := words - _BRANDS.keys()) and said < key]:
        if len({card.gpu.arch for card in partial}) > 1:
            raise _ambiguous(name, partial)
        if len(partial) == 1:
            return partial[0]
    raise _unknown(name, [card.gpu.name for card in partial or cards])


def _spelt_out(name: str) -> Gpu | None:
    """A name that carries its architecture: `sm_86`, `8.6`, `gfx90a`, `Apple M2`, or `Any name (sm_86)`."""
    if (labelled := re.fullmatch(r"(.+) \((\w+)\)", name)) and (gpu := gpu_for(labelled[2], labelled[1])):
        return gpu
    lower = name.lower()
    if level := re.fullmatch(r"(?:sm|compute)[_ -]?(\d{1,2})\.?(\d)[af]?|(\d{1,2})\.(\d)", lower):
        return gpu_for("sm_" + "".join(filter(None, level.groups())))
    if re.fullmatch(r"apple\b.*|m[1-9]( ?(pro|max|ultra))?", lower):
        return gpu_for(APPLE, name)
    return gpu_for(lower)


def _words(name: str) -> frozenset[str]:
    text = re.sub(r"^\d{1,2} ?[x*\u00d7]|\b\d+ ?g(i?b)?\b|\((r|tm)\)", " ", name.lower())  # counts and memory sizes
    text = re.sub(r"(?<=\d) ?[x*\u00d7] ?\d{1,2}$", " ", text)
    text = re.sub(r"\b(rtx|gtx|gt|rx)(?=\d|a\d|pro)", r"\1 ", text)
    text = re.sub(r"\b(mi|mx|a|h|v|t|l)[ -](?=\d{1,4}[a-z]?\b)", r"\1", text)
    text = re.sub(r"(?<=\d)(ti|super|xtx?|ada)|(pro)(?=\d)", r" \g<0> ", text)
    return frozenset(re.findall(r"[a-z0-9]+", text))


def _key(name: str) -> frozenset[str]:
    """The words that a spelling must have. A model number makes the brand optional."""
    words = _words(name)
    if any(re.match(r"[a-z]+\d", word) for word in words):
        return words - _BRANDS.keys() - {"quadro"}
    return words - _BRANDS.keys() if re.search(r"\d", name) else words


def _cards(hardware: Hardware) -> Iterator[Card]:
    for arch, groups in hardware.cards.items():
        for group, names in groups.items():
            yield from (Card(gpu, group == "arm") for name in names if (gpu := gpu_for(arch, name)))


def _ambiguous(name: str, cards: list[Card]) -> InputError:
    choices = " or ".join(str(card.gpu) for card in cards[:6]) + (" or others" if len(cards) > 6 else "")
    return InputError(f"GPU {name!r} is ambiguous: it could be {choices}; name one card for each --gpu")


def _unknown(name: str, known: list[str]) -> InputError:
    from difflib import get_close_matches

    def gist(text: str) -> str:
        return " ".join(sorted(_key(text)))

    names = {gist(card): card for card in known}
    close = [names[match] for match in get_close_matches(gist(name), names)]
    hint = f"did you mean {' or '.join(close)}? Otherwise give" if close else "give"
    return InputError(f"unknown GPU {name!r}; {hint} its architecture, such as sm_86 or gfx90a")
