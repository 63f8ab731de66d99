"""One batch of four must give the same loss and the same update as four accumulated batches of one.

The rows are of equal length, so averaging over batches and over tokens agree, and any gap is a scaling fault.
"""

from __future__ import annotations

from typing import Any, Callable, Iterator

from . import tiny, training
from .kit import Stage, installed, ships


def _compare(build: Callable[..., Any]) -> None:
    losses, updates = [], []
    for steps in (1, 4):
        # Adam and clipping would both hide the gradient's scale.
        trainer = build(
            per_device_train_batch_size=4 // steps, gradient_accumulation_steps=steps, optim="sgd", max_grad_norm=1e9
        )
        before = training.weights(trainer.model)
        losses.append(training.train(trainer))
        after = training.weights(trainer.model)
        updates.append(sum(float((after[name] - old).norm()) ** 2 for name, old in before.items()) ** 0.5)
    loss, update = losses[1] / losses[0], updates[1] / updates[0]
    assert abs(loss - 1) < 0.02 and abs(update - 1) < 0.02, (
        f"over 4 accumulation steps the loss is {loss:.2f} times, and the update {update:.2f} times, that of one batch"
    )


def trainer() -> None:
    _compare(lambda **settings: training.trainer(tiny.model(), **settings))


def trainer_gpt2() -> None:
    """GPT-2 learnt to take Trainer's token count later than Llama did."""
    _compare(lambda **settings: training.trainer(tiny.model("gpt2"), **settings))


def lora() -> None:
    from peft import get_peft_model

    _compare(lambda **settings: training.trainer(get_peft_model(tiny.model(), tiny.lora_config()), **settings))


def sft() -> None:
    _compare(lambda **settings: training.sft_trainer(tiny.model(), **settings))


def dpo() -> None:
    _compare(training.dpo_trainer)


def stages() -> Iterator[Stage]:
    yield from (trainer, trainer_gpt2)
    if installed("peft"):
        yield lora
    yield from (stage for stage in (sft, dpo) if ships("trl", f"trainer/{stage.__name__}_trainer.py"))
