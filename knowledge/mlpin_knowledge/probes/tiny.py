"""Tiny random models, and a tokenizer and texts to match. Nothing is downloaded."""

from __future__ import annotations

from typing import Any

from .kit import device, folder, release

VOCABULARY = ["<pad>", "</s>", "<unk>", *"abcdefghijklmnopqrstu"]
PROMPTS = ["a b c", "d e f", "g h i", "j k l"]
TEXTS = [" ".join([prompt, "m n o p"] * 3) for prompt in PROMPTS]
PREFERENCES = {"prompt": PROMPTS, "chosen": [" m n o"] * 4, "rejected": [" s t u"] * 4}
LENGTH = 16
"""Where training cuts a text. Early SFTTrainers drop shorter rows, so each of TEXTS is longer."""

_GPT = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64, "resid_pdrop": 0.0, "embd_pdrop": 0.0}
_SHAPES: dict[str, dict[str, Any]] = {
    "bert": {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
    "gpt2": {**_GPT, "attn_pdrop": 0.0},
    "gptj": {**_GPT, "n_layer": 2, "rotary_dim": 4},
    "llama": {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2},
    "opt": {"hidden_size": 16, "ffn_dim": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "init_std": 0.3},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0},
}
_ATTENTION = {"gpt2": ["c_attn"], "t5": ["q", "v"]}


def usual_family() -> str:
    """Llama, on which most of today's models are patterned, wherever transformers has it."""
    return "llama" if release("transformers") >= (4, 28) else "gpt2"


def model(family: str = "", head: str = "AutoModelForCausalLM", **settings: Any) -> Any:
    """The same weights on each call, without dropout in the causal families, on the device."""
    import torch
    import transformers

    family = family or usual_family()
    tokens = {"vocab_size": len(VOCABULARY), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    config = transformers.AutoConfig.for_model(family, **{**tokens, **_SHAPES[family], **settings})
    torch.manual_seed(0)
    return getattr(transformers, head).from_config(config).to(device())


def checkpoint(family: str = "", head: str = "AutoModelForCausalLM", **settings: Any) -> str:
    """A folder that stands in for a model on the Hub."""
    path = folder()
    model(family, head, **settings).save_pretrained(path)
    tokenizer().save_pretrained(path)
    return path


def pretrained(family: str = "", head: str = "AutoModelForCausalLM", **settings: Any) -> Any:
    """`model`, loaded as users load theirs. Trainers that copy a model go back to its folder."""
    import transformers

    return getattr(transformers, head).from_pretrained(checkpoint(family, head, **settings)).to(device())


def tokenizer(**settings: Any) -> Any:
    import tokenizers
    import transformers

    words = tokenizers.models.WordLevel({word: index for index, word in enumerate(VOCABULARY)}, unk_token="<unk>")
    core = tokenizers.Tokenizer(words)
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        bos_token="</s>",
        eos_token="</s>",
        unk_token="<unk>",
        model_max_length=64,
        model_input_names=["input_ids", "attention_mask"],
        **settings,
    )


def lora_config(family: str = "", task_type: str = "CAUSAL_LM") -> Any:
    import peft

    family = family or usual_family()
    return peft.LoraConfig(
        task_type=task_type,
        r=2,
        lora_alpha=4,
        lora_dropout=0.0,
        target_modules=_ATTENTION.get(family, ["q_proj", "v_proj"]),
        fan_in_fan_out=family == "gpt2",
    )


def ids(text: str) -> list[int]:
    return [VOCABULARY.index(word) for word in text.split()]


def batch(*texts: str) -> dict[str, Any]:
    """Model inputs for texts of equal length."""
    import torch

    tokens = torch.tensor([ids(text) for text in texts], device=device())
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def rows() -> list[dict[str, list[int]]]:
    """TEXTS as a language-modelling dataset for Trainer."""
    return [{"input_ids": row, "attention_mask": [1] * len(row), "labels": row} for row in map(ids, TEXTS)]
