"""trl's GRPOTrainer generates completions, has them rewarded, and updates the model. vLLM is not used."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Stage


def rewarded_step() -> None:
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    seen: list[str] = []

    def reward(completions: list[str], **_: Any) -> list[float]:
        seen.extend(completions)
        return [float(rank) for rank in range(len(completions))]  # equal rewards would give no gradient

    trainer = GRPOTrainer(
        model=tiny.pretrained(),
        reward_funcs=reward,
        args=training.arguments(GRPOConfig, num_generations=2, max_completion_length=4),
        train_dataset=Dataset.from_dict({"prompt": tiny.PROMPTS}),
        processing_class=tiny.tokenizer(padding_side="left"),
    )
    training.train(trainer)
    assert any(seen), "the reward function saw no text"


def stages() -> Iterator[Stage]:
    yield rewarded_step
