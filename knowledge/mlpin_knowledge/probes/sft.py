"""Supervised fine-tuning with trl's SFTTrainer lowers the loss, with and without LoRA."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Stage


def _loss(model: Any) -> float:
    inputs = tiny.batch(*tiny.TEXTS)
    return float(model.eval()(**inputs, labels=inputs["input_ids"]).loss.detach())


def _learns(peft_config: Any) -> None:
    trainer = training.sft_trainer(tiny.pretrained(), peft_config, max_steps=2)
    before = _loss(trainer.model)
    training.train(trainer)
    assert _loss(trainer.model) < before, "training did not lower the loss"


def full() -> None:
    _learns(None)


def with_lora() -> None:
    _learns(tiny.lora_config())


def stages() -> Iterator[Stage]:
    yield from (full, with_lora)
