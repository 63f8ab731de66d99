"""The main use of whichever of torch, transformers, peft, trl, datasets and accelerate are installed."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from typing import Iterator

from . import tiny, training
from .kit import Stage, device, folder, installed, release, ships

_imported: set[str] = set()


def _import(module: str, *names: str) -> None:
    for name in names:
        found = getattr(import_module(module), name)
        if "dummy" in found.__module__ or type(found).__name__ == "DummyObject":
            found()  # a stand-in for a backend that the library turned off; calling it raises the reason
            raise ImportError(f"{module}.{name} is only a stand-in")
    import_module(module)
    _imported.add(module)


def import_torch() -> None:
    _import("torch")


def import_accelerate() -> None:
    _import("accelerate", "Accelerator")


def import_datasets() -> None:
    _import("datasets", "Dataset")


def import_transformers() -> None:
    _import("transformers", *(["AutoModelForCausalLM", "GPT2LMHeadModel", "Trainer"] if installed("torch") else []))


def import_peft() -> None:
    _import("peft", "LoraConfig")


def import_trl() -> None:
    _import("trl", *(f"{kind}Trainer" for kind in ("SFT", "DPO") if ships("trl", f"trainer/{kind.lower()}_trainer.py")))


def numpy_bridge() -> None:
    import numpy
    import torch

    squares = torch.from_numpy(numpy.array([1, 2, 3], dtype="float32")).to(device()) ** 2
    assert squares.cpu().numpy().tolist() == [1, 4, 9], "an array changed on its way through torch"


def dataset_map() -> None:
    from datasets import Dataset

    data = Dataset.from_dict({"pair": [[2, 3], [4, 5]]}).map(lambda row: {"product": row["pair"][0] * row["pair"][1]})
    assert data[0]["product"] == 6, "map computed a wrong column"
    if "torch" in _imported:
        tensors = data.with_format("torch")
        assert tensors[1]["pair"].tolist() == [4, 5], "the torch format changed a row"
        assert tensors[:2]["product"].tolist() == [6, 20], "the torch format changed a batch"


def dataset_load() -> None:
    from datasets import load_dataset

    path = Path(folder(), "texts.jsonl")
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in tiny.TEXTS))
    loaded = load_dataset("json", data_files=str(path), split="train")
    assert [row["text"] for row in loaded] == tiny.TEXTS, "the loaded rows are not those of the file"


def generate_and_reload() -> None:
    from transformers import AutoModelForCausalLM

    model, prompt, path = tiny.model("gpt2").eval(), tiny.batch(tiny.PROMPTS[0]), folder()
    assert model(**prompt, labels=prompt["input_ids"]).loss.isfinite(), "the loss is not finite"
    assert model.generate(**prompt, max_new_tokens=3, do_sample=False).shape[1] > 3, "nothing was generated"
    model.save_pretrained(path)
    again = AutoModelForCausalLM.from_pretrained(path).to(device())
    training.assert_same(training.logits(model), training.logits(again), "logits before and after reloading")


def trainer_step() -> None:
    assert training.train(training.trainer(tiny.model("gpt2"))) > 0, "the loss is not positive"


def lora_step() -> None:
    from peft import get_peft_model

    model = get_peft_model(tiny.model("gpt2"), tiny.lora_config("gpt2"))
    assert training.train(training.trainer(model)) > 0, "the loss is not positive"


def sft_step() -> None:
    assert training.train(training.sft_trainer(tiny.model("gpt2"))) > 0, "the loss is not positive"


def stages() -> Iterator[Stage]:
    """Each stage is chosen after those before it have run, so that a failed import is reported once."""
    imports = (import_torch, import_accelerate, import_datasets, import_transformers, import_peft, import_trl)
    yield from (stage for stage in imports if installed(stage.__name__.partition("_")[2]))
    if "torch" in _imported and installed("numpy"):
        yield numpy_bridge
    if "datasets" in _imported:
        yield from (dataset_map, dataset_load)
    if not {"torch", "transformers"} <= _imported:
        return
    yield generate_and_reload
    if installed("accelerate") or release("transformers") < (4, 29):  # since then Trainer needs accelerate
        yield trainer_step
        if "peft" in _imported:
            yield lora_step
        if {"trl", "datasets"} <= _imported and ships("trl", "trainer/sft_trainer.py"):
            yield sft_step
