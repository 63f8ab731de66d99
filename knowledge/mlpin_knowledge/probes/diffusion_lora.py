"""A LoRA adapter on a Stable Diffusion UNet trains, and a pipeline that loads or fuses it draws the same picture."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

from . import tiny, training
from .kit import Stage, device, folder


def _checkpoint() -> str:
    import diffusers
    import torch
    import transformers

    path = folder()
    words = [*tiny.VOCABULARY[3:], *(f"{word}</w>" for word in tiny.VOCABULARY[3:]), "<|startoftext|>", "<|endoftext|>"]
    Path(path, "vocab.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    Path(path, "merges.txt").write_text("#version: 0.2\n")
    ends = {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    shape = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    diffusers.StableDiffusionPipeline(
        tokenizer=transformers.CLIPTokenizer.from_pretrained(path, model_max_length=8),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=len(words), **ends, **shape)),
        unet=diffusers.UNet2DConditionModel(
            sample_size=8,
            block_out_channels=(8, 8),
            layers_per_block=1,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=8,
            attention_head_dim=2,
            norm_num_groups=2,
        ),
        vae=diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(path)
    return path


def _pipeline(path: str) -> Any:
    from diffusers import DiffusionPipeline

    return DiffusionPipeline.from_pretrained(path).to(device())


def _picture(pipeline: Any) -> Any:
    import torch

    seed = torch.Generator().manual_seed(0)
    picture = pipeline(tiny.PROMPTS[0], num_inference_steps=2, generator=seed, output_type="np").images[0]
    return torch.from_numpy(picture)


def _train(pipeline: Any) -> None:
    """One step of noise prediction, as in diffusers' training examples."""
    import torch
    from accelerate import Accelerator

    unet, before = pipeline.unet, training.weights(pipeline.unet)
    accelerator = Accelerator(cpu=device() == "cpu")
    optimizer = accelerator.prepare(torch.optim.AdamW([one for one in unet.parameters() if one.requires_grad], lr=0.1))
    with torch.no_grad():
        latents = pipeline.vae.encode(torch.rand(1, 3, 8, 8, device=device())).latent_dist.sample()
        text = pipeline.text_encoder(**pipeline.tokenizer(tiny.PROMPTS[0], return_tensors="pt").to(device()))[0]
    noise, step = torch.randn_like(latents), torch.tensor([500], device=device())
    loss = (unet(pipeline.scheduler.add_noise(latents, noise, step), step, text).sample - noise).square().mean()
    assert loss.isfinite(), "the loss is not finite"
    accelerator.backward(loss)
    optimizer.step()
    moved = training.changed(unet, before)
    assert moved, "training changed no weight"
    assert all("lora_" in name for name in moved), "training changed a frozen weight"


def train_reload_fuse() -> None:
    import peft
    from diffusers.utils import convert_state_dict_to_diffusers

    path, adapter = _checkpoint(), folder()
    pipeline = _pipeline(path)
    base = _picture(pipeline)
    pipeline.unet.requires_grad_(False)
    pipeline.unet.add_adapter(peft.LoraConfig(r=2, lora_alpha=2, target_modules=["to_q", "to_k", "to_v", "to_out.0"]))
    _train(pipeline)
    tuned = _picture(pipeline)
    effect = float((tuned - base).norm())
    assert effect > 1e-3, "the trained adapter has no effect"
    layers = convert_state_dict_to_diffusers(peft.get_peft_model_state_dict(pipeline.unet))
    pipeline.save_lora_weights(adapter, unet_lora_layers=layers)
    again = _pipeline(path)
    again.load_lora_weights(adapter, weight_name="pytorch_lora_weights.safetensors")
    # Against the adapter's own effect: a GPU convolves in TF32, where rounding alone exceeds any fixed tolerance.
    assert (_picture(again) - tuned).norm() < 0.2 * effect, "the reloaded adapter draws another picture"
    again.fuse_lora()
    again.unload_lora_weights()
    assert (_picture(again) - tuned).norm() < 0.2 * effect, "the fused adapter draws another picture"


def stages() -> Iterator[Stage]:
    yield train_reload_fuse
