"""Trainers of every era, set up for one step, and the assertions that probes make about models."""

from __future__ import annotations

import math
from typing import Any

from . import tiny
from .kit import accepted, device, folder, renamed, ships


def arguments(cls: Any, **settings: Any) -> Any:
    """TrainingArguments, or one of its subclasses, for one quiet step in full precision."""
    usual = {
        "output_dir": folder(),
        "max_steps": 1,
        "per_device_train_batch_size": 4,
        "learning_rate": 1e-2,
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
        "bf16": False,
    }
    return cls(**{**usual, **renamed(cls, device() == "cpu", "use_cpu", "no_cuda"), **settings})


def tokenizer_for(cls: Any, **settings: Any) -> dict[str, Any]:
    return renamed(cls, tiny.tokenizer(**settings), "processing_class", "tokenizer")


def trainer(model: Any, **settings: Any) -> Any:
    from transformers import Trainer, TrainingArguments

    return Trainer(model=model, args=arguments(TrainingArguments, **settings), train_dataset=tiny.rows())


def sft_trainer(model: Any, peft_config: Any = None, **settings: Any) -> Any:
    import datasets
    import transformers
    import trl

    given = {"train_dataset": datasets.Dataset.from_dict({"text": tiny.TEXTS}), **tokenizer_for(trl.SFTTrainer)}
    if ships("trl", "trainer/sft_config.py"):
        length = renamed(trl.SFTConfig, tiny.LENGTH, "max_length", "max_seq_length")
        given["args"] = arguments(trl.SFTConfig, dataset_text_field="text", **length, **settings)
    else:
        given["args"] = arguments(transformers.TrainingArguments, **settings)
        given.update(dataset_text_field="text", max_seq_length=tiny.LENGTH)
    return trl.SFTTrainer(model=model, peft_config=peft_config, **given)


def dpo_trainer(family: str = "", **settings: Any) -> Any:
    import datasets
    import transformers
    import trl

    lengths = {"max_length": tiny.LENGTH, "max_prompt_length": tiny.LENGTH // 2}
    given = {"train_dataset": datasets.Dataset.from_dict(tiny.PREFERENCES), **tokenizer_for(trl.DPOTrainer)}
    if ships("trl", "trainer/dpo_config.py"):
        given["args"] = arguments(trl.DPOConfig, **accepted(trl.DPOConfig, **lengths), **settings)
    else:
        given["args"] = arguments(transformers.TrainingArguments, remove_unused_columns=False, **settings)
        given.update(lengths)
    return trl.DPOTrainer(model=tiny.pretrained(family), ref_model=tiny.pretrained(family), **given)


def weights(model: Any) -> dict[str, Any]:
    return {name: weight.detach().cpu().clone() for name, weight in model.named_parameters()}


def changed(model: Any, before: dict[str, Any]) -> list[str]:
    """The names of the weights that differ from `before`. All must still be finite."""
    after = weights(model)
    assert all(weight.isfinite().all() for weight in after.values()), "a weight is not finite"
    return [name for name, old in before.items() if not after[name].equal(old)]


def train(trainer: Any) -> float:
    """Train, assert that it had an effect, on trainable weights alone, and return the loss."""
    before = weights(trainer.model)
    frozen = {name for name, weight in trainer.model.named_parameters() if not weight.requires_grad}
    result = trainer.train()
    assert result.global_step == trainer.args.max_steps, f"training stopped at step {result.global_step}"
    assert math.isfinite(result.training_loss), f"the loss is {result.training_loss}"
    moved = changed(trainer.model, before)
    assert moved, "training changed no weight"
    assert frozen.isdisjoint(moved), "training changed a frozen weight"
    return float(result.training_loss)


def logits(model: Any, *texts: str, **inputs: Any) -> Any:
    import torch

    with torch.no_grad():
        return model.eval()(**tiny.batch(*texts or tiny.TEXTS), **inputs).logits


def assert_same(one: Any, other: Any, what: str) -> None:
    gap = float((one.float().cpu() - other.float().cpu()).abs().max())
    assert gap < 1e-4, f"{what} differ by {gap:.2g}"
