"""trlx's PPO on GPT-J. Without a checkout of trlx, only what it asks of the other packages can be run."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Iterator

from . import tiny, training
from .kit import Skip, Stage, device, folder, installed


def _need_trlx() -> None:
    if not installed("trlx"):
        raise Skip("trlx is not installed")


def _checkpoint() -> str:
    path = folder()
    tiny.model("gptj").save_pretrained(path, safe_serialization=False)  # trlx looks only for pytorch_model.bin
    tiny.tokenizer().save_pretrained(path)
    return path


def import_dependencies() -> None:
    for module in ("deepspeed", "einops", "ray.air.session", "rich.table", "torchtyping", "wandb"):
        import_module(module)


def block_is_causal() -> None:
    """trlx's frozen reference calls the top blocks itself, with no mask but that for padding."""
    import torch

    model, inputs = tiny.model("gptj").eval(), tiny.batch(tiny.TEXTS[0])
    length = inputs["input_ids"].shape[1]
    with torch.no_grad():
        whole = model(**inputs, output_hidden_states=True)
        mask, positions = torch.zeros(1, 1, 1, length, device=device()), torch.arange(length, device=device())[None]
        top = model.transformer.h[-1](whole.hidden_states[-2], attention_mask=mask, position_ids=positions)[0]
        alone = model.lm_head(model.transformer.ln_f(top))
    training.assert_same(whole.logits, alone, "the logits of the whole model and of its top block, called alone,")


def hydra_logits() -> None:
    _need_trlx()
    import torch
    from trlx.models.modeling_ppo import AutoModelForCausalLMWithHydraValueHead

    model = AutoModelForCausalLMWithHydraValueHead.from_pretrained(_checkpoint(), num_layers_unfrozen=1)
    model, inputs = model.to(device()).eval(), tiny.batch(*tiny.TEXTS)
    with torch.no_grad():
        policy, reference = (run(**inputs, return_dict=True).logits for run in (model, model.forward_hydra))
    training.assert_same(policy, reference, "the logits of the untrained policy and of its frozen reference")


def ppo_step() -> None:
    _need_trlx()
    import trlx
    from trlx.data.default_configs import default_ppo_config

    def reward(samples: list[str], **_: Any) -> list[float]:
        return [float(index % 2) for index in range(len(samples))]

    path = _checkpoint()
    config = default_ppo_config().evolve(
        train={"seq_length": 12, "total_steps": 1, "batch_size": 4, "tracker": None, "checkpoint_dir": folder()},
        model={"model_path": path, "num_layers_unfrozen": 1},
        tokenizer={"tokenizer_path": path},
        optimizer={"kwargs": {"lr": 1e-2}},
        method={"num_rollouts": 4, "chunk_size": 4, "ppo_epochs": 1, "gen_kwargs": {"max_new_tokens": 4}},
    )
    trainer = trlx.train(reward_fn=reward, prompts=tiny.PROMPTS, config=config)
    assert trainer.iter_count == 1, f"training stopped at step {trainer.iter_count}"
    moved = training.changed(trainer.model.base_model, training.weights(tiny.model("gptj")))
    assert any(".h.1." in name for name in moved), "the step did not change the policy"
    assert not any(".h.0." in name for name in moved), "the step changed a frozen layer"


def stages() -> Iterator[Stage]:
    yield from (import_dependencies, block_is_causal, hydra_logits, ppo_step)
