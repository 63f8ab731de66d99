"""A LoRA adapter trains, and gives the same logits when it is reloaded and when it is merged."""

from __future__ import annotations

from typing import Iterator

from . import tiny, training
from .kit import Stage, device, folder


def train_reload_merge() -> None:
    from peft import PeftModel, get_peft_model

    model, path = get_peft_model(tiny.pretrained(), tiny.lora_config()), folder()
    base = training.logits(model)
    training.train(training.trainer(model, learning_rate=0.1))
    tuned = training.logits(model)
    assert (tuned - base).abs().max() > 1e-3, "the trained adapter has no effect"
    model.save_pretrained(path)
    again = PeftModel.from_pretrained(tiny.pretrained(), path).to(device())
    training.assert_same(tuned, training.logits(again), "logits before and after reloading the adapter")
    training.assert_same(tuned, training.logits(again.merge_and_unload()), "merged and unmerged logits")


def stages() -> Iterator[Stage]:
    yield train_reload_merge
