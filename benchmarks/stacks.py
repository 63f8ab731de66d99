"""Seeded random requests: the six packages, with one to four of them pinned to releases of about one date."""

from __future__ import annotations

import random
from collections.abc import Iterator
from datetime import date, timedelta

from mlpin.matrix.knowledge import Knowledge

SIX = ("torch", "transformers", "peft", "trl", "datasets", "accelerate")
FIRST_DAY = date(2023, 4, 1)


def draw(seed: int, *, spread: int, torches: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    """A Python and its requirements. `spread` is how many days a pin may stray; `torches` limits torch's pins."""
    chance, knowledge = random.Random(seed), Knowledge()
    days = (date.fromisoformat(knowledge.date) - FIRST_DAY).days
    while True:
        day = FIRST_DAY + timedelta(chance.randrange(days))
        pinned = chance.sample(SIX, chance.randint(1, 4))
        lines = []
        for name in SIX:
            releases = [release for release in knowledge.catalog(name).releases if not release.state]
            if name == "torch" and torches:
                releases = [release for release in releases if release.version in torches]
            when = (day + timedelta(chance.randint(-spread, spread))).isoformat()
            release = ([release for release in releases if release.date <= when] or releases[:1])[-1]
            lines.append(f"{name}=={release.version}" if name in pinned else name)
        yield "3.10" if day < date(2024, 12, 1) else "3.11", lines
