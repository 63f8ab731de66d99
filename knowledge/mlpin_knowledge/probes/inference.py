"""Generation gives the same scores with and without the cache, alone and in a padded batch, and after reloading."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Stage, device


def _scores(model: Any, inputs: Any, **settings: Any) -> Any:
    """The first row's scores at each step. Those of the special tokens are left out: `min_new_tokens` masks one."""
    import torch

    length = {"min_new_tokens": 5, "max_new_tokens": 5}
    out = model.generate(
        **inputs, **length, do_sample=False, output_scores=True, return_dict_in_generate=True, **settings
    )
    return torch.stack(out.scores)[:, 0, 2:]


def cache() -> None:
    model, prompt = tiny.model().eval(), tiny.batch(tiny.PROMPTS[0])
    cached, uncached = (_scores(model, prompt, use_cache=use) for use in (True, False))
    training.assert_same(cached, uncached, "scores with and without the cache")


def padding() -> None:
    model, texts = tiny.model().eval(), [tiny.PROMPTS[0], tiny.TEXTS[0]]
    padded = tiny.tokenizer(padding_side="left")(texts, padding=True, return_tensors="pt").to(device())
    training.assert_same(_scores(model, tiny.batch(texts[0])), _scores(model, padded), "padded and unpadded scores")


def reload() -> None:
    from transformers import AutoTokenizer

    training.assert_same(training.logits(tiny.model()), training.logits(tiny.pretrained()), "saved and loaded logits")
    tokenizer = AutoTokenizer.from_pretrained(tiny.checkpoint())
    assert tokenizer(tiny.TEXTS[0])["input_ids"] == tiny.ids(tiny.TEXTS[0]), "the reloaded tokenizer gives other ids"


def stages() -> Iterator[Stage]:
    yield from (cache, padding, reload)
