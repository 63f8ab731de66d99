"""A model loads in 4 bits and stays close to the original; a LoRA adapter on it trains and can be reloaded."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Skip, Stage, device, folder, release


def _quantized(path: str) -> Any:
    import torch
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    if device() == "cpu" and (release("bitsandbytes") < (0, 46) or release("transformers") < (4, 53)):
        raise Skip("4 bits need a GPU before bitsandbytes 0.46 and transformers 4.53")
    config = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.float32,
    )
    where = {"": 0 if device() == "cuda" else "cpu"}
    return AutoModelForCausalLM.from_pretrained(
        path, quantization_config=config, device_map=where, torch_dtype=torch.float32
    )


def _checkpoint() -> str:
    return tiny.checkpoint("llama", hidden_size=64, intermediate_size=128)  # a row holds one block of 64 weights


def import_bitsandbytes() -> None:
    from bitsandbytes.nn import Linear4bit  # noqa: F401


def load_in_4_bits() -> None:
    from transformers import AutoModelForCausalLM

    path = _checkpoint()
    model, original = _quantized(path), AutoModelForCausalLM.from_pretrained(path).to(device())
    assert any(type(module).__name__ == "Linear4bit" for module in model.modules()), "no layer was quantized"
    exact = training.logits(original)
    error = float((training.logits(model) - exact).norm() / exact.norm())
    assert 0 < error < 0.25, f"quantizing changed the logits by {error:.0%}"


def train_and_reload() -> None:
    from peft import PeftModel, get_peft_model, prepare_model_for_kbit_training

    path, adapter = _checkpoint(), folder()
    model = get_peft_model(prepare_model_for_kbit_training(_quantized(path)), tiny.lora_config("llama"))
    trainer = training.trainer(model, learning_rate=0.1)
    training.train(trainer)
    model.save_pretrained(adapter)
    tuned, base = training.logits(model), training.logits(_quantized(path))
    again = training.logits(PeftModel.from_pretrained(_quantized(path), adapter))
    # Outside training, some kernels compute in half precision, so these two are close rather than equal.
    assert (tuned - again).norm() < 0.2 * (tuned - base).norm(), "the reloaded adapter does not give the trained logits"


def paged_optimizer() -> None:
    if device() == "cpu":
        raise Skip("paged optimizers need a GPU")
    training.train(training.trainer(tiny.model(), optim="paged_adamw_8bit"))


def stages() -> Iterator[Stage]:
    yield from (import_bitsandbytes, load_in_4_bits, train_and_reload, paged_optimizer)
