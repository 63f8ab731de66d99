"""trl's classic PPO loop, `generate` then `step`, on GPT-J, with and without LoRA."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Stage, device, folder


def _step(**settings: Any) -> tuple[Any, list[str]]:
    """The model after one step, and the names of the weights that the step changed."""
    import numpy
    import torch
    from trl import AutoModelForCausalLMWithValueHead, PPOConfig, PPOTrainer

    model = AutoModelForCausalLMWithValueHead.from_pretrained(tiny.checkpoint("gptj"), **settings)
    config = PPOConfig(batch_size=2, mini_batch_size=2, ppo_epochs=1, learning_rate=1e-2)
    trainer = PPOTrainer(config=config, model=model, ref_model=None, tokenizer=tiny.tokenizer())
    before = training.weights(model)
    queries = list(tiny.batch(*tiny.PROMPTS[:2])["input_ids"])
    sampling = {"do_sample": True, "top_k": 0, "min_new_tokens": 4, "max_new_tokens": 4, "pad_token_id": 0}
    responses = [trainer.generate(query, **sampling)[0, len(query) :] for query in queries]
    stats = trainer.step(queries, responses, [torch.tensor(1.0), torch.tensor(-1.0)])
    assert numpy.isfinite(stats["ppo/loss/total"]).all(), "the loss is not finite"
    assert abs(float(stats["objective/kl"])) < 1e-3, "the untrained policy differs from its reference"
    moved = training.changed(model, before)
    assert any("v_head" in name for name in moved), "the step did not change the value head"
    return model, [name for name in moved if "v_head" not in name]


def full() -> None:
    from trl import AutoModelForCausalLMWithValueHead

    model, moved = _step()
    assert moved, "the step did not change the policy"
    path, inputs = folder(), tiny.batch(*tiny.PROMPTS)
    model.save_pretrained(path)
    again = AutoModelForCausalLMWithValueHead.from_pretrained(path).to(device())
    (logits, _, values), (new_logits, _, new_values) = model.eval()(**inputs), again.eval()(**inputs)
    training.assert_same(logits.detach(), new_logits.detach(), "logits before and after reloading")
    training.assert_same(values.detach(), new_values.detach(), "the value head's outputs before and after reloading")


def with_lora() -> None:
    _, moved = _step(peft_config=tiny.lora_config("gptj"))
    assert moved, "the step did not change the adapter"
    assert all("lora_" in name for name in moved), "the step changed a frozen weight"


def stages() -> Iterator[Stage]:
    yield from (full, with_lora)
