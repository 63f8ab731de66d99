"""Chooses the part of a package's history that ships, and puts it in the form that `linker.shipped` reads."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping

from mlpin.linker.history import History
from mlpin.linker.shapes import PERHAPS
from mlpin.linker.shipped import shard_of, write_mask
from mlpin.linker.space import MODULE, OPAQUE, SERVED, Space, top_modules

SHARD_BYTES = 100_000

_DETAILED = re.compile(
    r"(peft|trl|accelerate|datasets|huggingface_hub|safetensors|tokenizers|sentence_transformers)\b"
    r"(?!\.(experimental|inference\._generated|commands|cli|scripts|test_utils|packaged_modules)\.)"
    r"|transformers($|\.(?!models\.|commands|cli|utils\.dumm)|\.models\.auto\b)"
    r"|torch(\.(serialization|library|amp\.\w+|cuda\.amp\.\w+|optim\.\w+|utils\.(checkpoint|data\.dataloader)))?$"
)
"""Modules that ship with their signatures and class members: those that people's scripts call."""
_NAMED = re.compile(
    r"\w+(\.[a-zA-Z]\w*){0,2}$|torch\.(_\w+|utils\._\w+|distributed\.\w+\.\w+)$"
    r"|transformers\.models\.(?P<family>\w+)\.(modeling|configuration)_(?P=family)$"
)
"""Modules that ship with their names alone. Of any other, only its existence does, if its parent is one of these."""


def symbol_files(package: str, history: History, space: Space) -> dict[str, str]:
    """The text of each file, by name, with the index last."""
    modules = {module for release in history.releases for module in release.modules} | {top_modules(package)[0]}
    kept = {module for module in modules if _DETAILED.match(module) or _NAMED.match(module)}
    kept -= {module for module in kept if ".dummy_" in module}
    parents = {module.rsplit(".", cut)[0] for module in kept for cut in range(module.count(".") + 1)}
    lines = {}
    for module in sorted(modules):
        if module in kept:
            lines[module] = _row(history, module, space)
        elif module in parents or module.rpartition(".")[0] in kept:
            held = sum(1 << at for at, release in enumerate(history.releases) if module in release.modules)
            lines[module] = _json({MODULE: {OPAQUE: write_mask(held, len(history.versions))}})
    count = 1 << (sum(map(len, lines.values())) // SHARD_BYTES).bit_length()
    shards: dict[str, list[str]] = {f"{number}.json": [] for number in range(count)}
    for module, line in lines.items():
        shards[shard_of(module, count)].append(f'"{module}":{line}')
    files = {name: "{\n" + ",\n".join(rows) + "\n}\n" for name, rows in shards.items()}
    return {**files, "index.json": _json({"shards": count, "versions": history.versions}) + "\n"}


def _json(data: Mapping[str, object]) -> str:
    return json.dumps(data, separators=(",", ":"), sort_keys=True)


def _row(history: History, module: str, space: Space) -> str:
    detailed = bool(_DETAILED.match(module))
    names: dict[str, dict[str, int]] = defaultdict(dict)
    for table, mask in history.tables(module):
        for name, shape in table.items():
            if "." in name and not detailed:
                continue
            if name not in (MODULE, SERVED) and shape != PERHAPS:
                leads_on = shape[:1] in ("=", "~")
                keep = space.owner(shape[2:]) and _is_worth_following(shape[2:]) if leads_on else detailed
                shape = shape if keep else ""
            names[name][shape] = names[name].get(shape, 0) | mask
    everywhere, count = sum(names[MODULE].values()), len(history.versions)
    return _json(
        {
            name: next(iter(cases))
            if name != MODULE and list(cases.values()) == [everywhere]
            else {shape: write_mask(mask, count) for shape, mask in cases.items()}
            for name, cases in names.items()
        }
    )


def _is_worth_following(target: str) -> bool:
    """A re-export matters only if it may name a module, or leads to where there are signatures."""
    module, _, name = target.rpartition(".")
    return bool(_DETAILED.match(module)) or (name.islower() and bool(_NAMED.match(target)))
