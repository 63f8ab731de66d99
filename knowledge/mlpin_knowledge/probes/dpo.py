"""trl's DPOTrainer starts from the loss that theory gives, and moves the model towards the chosen answers."""

from __future__ import annotations

import math
from typing import Any, Iterator

from . import tiny, training
from .kit import Stage


def _likelihood(model: Any, answer: str) -> float:
    texts = [prompt + text for prompt, text in zip(tiny.PROMPTS, tiny.PREFERENCES[answer])]
    scores = training.logits(model, *texts)[:, :-1].log_softmax(-1)
    return float(scores.gather(-1, tiny.batch(*texts)["input_ids"][:, 1:, None]).sum())


def _margin(model: Any) -> float:
    return _likelihood(model, "chosen") - _likelihood(model, "rejected")


def prefers_chosen() -> None:
    trainer = training.dpo_trainer(logging_steps=1)
    before = _margin(trainer.model)
    loss = training.train(trainer)
    assert abs(loss - math.log(2)) < 1e-3, f"a policy equal to its reference has a loss of ln 2, not {loss:.3f}"
    assert _margin(trainer.model) > before, "training did not favour the chosen answers"


def stages() -> Iterator[Stage]:
    yield prefers_chosen
