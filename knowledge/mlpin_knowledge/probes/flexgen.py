"""FlexGen's own OPT layers agree with those of transformers; on a GPU, offloading does not change what it generates."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

from . import tiny, training
from .kit import Skip, Stage, device, folder


def attention() -> None:
    import torch
    from flexgen.flex_opt import TorchDevice
    from flexgen.pytorch_backend import TorchTensor

    model, where = tiny.model("opt").eval(), TorchDevice(device())
    layer, inputs, seen = model.model.decoder.layers[0], tiny.batch(*tiny.PROMPTS), []
    layer.self_attn.register_forward_hook(lambda _module, _inputs, outputs: seen.append(outputs[0]))
    parts = [getattr(layer.self_attn, f"{name}_proj") for name in ("q", "k", "v", "out")] + [layer.self_attn_layer_norm]
    with torch.no_grad():
        hidden = model(**inputs, output_hidden_states=True).hidden_states[0]
        weights = [weight.data for part in parts for weight in (part.weight, part.bias)]
        tensors = [TorchTensor.create_from_torch(t, where) for t in (hidden, inputs["attention_mask"].bool(), *weights)]
        own = where.mha(*tensors, model.config.num_attention_heads, [False] * len(tensors), False, None)[0].data
    training.assert_same(own, hidden + seen[0], "the attention of FlexGen and of transformers")


def compression() -> None:
    import torch
    from flexgen.compression import CompressionConfig, compress_and_decompress

    weights = torch.linspace(0, 1, 128, device=device()).reshape(64, 2)
    restored = compress_and_decompress(weights, CompressionConfig(4, group_size=64, group_dim=0, symmetric=False))
    assert 0 < (restored - weights).abs().max() < 1 / 29, "4-bit weights are off by more than half a step"


def _generate(path: str, on_gpu: int) -> Any:
    from flexgen import flex_opt as flex

    shape = tiny.model("opt").config
    config = flex.OptConfig(
        name="tiny",
        num_hidden_layers=shape.num_hidden_layers,
        max_seq_len=shape.max_position_embeddings,
        hidden_size=shape.hidden_size,
        input_dim=shape.hidden_size,
        n_head=shape.num_attention_heads,
        ffn_embed_dim=shape.ffn_dim,
        vocab_size=shape.vocab_size,
        pad_token_id=shape.pad_token_id,
    )
    # Without its copy threads, each of which pins 2 GB of memory.
    devices = [flex.TorchDevice("cuda:0"), flex.TorchDevice("cpu"), flex.TorchDisk(folder(), num_copy_threads=0)]
    env = flex.ExecutionEnv(*devices, flex.TorchMixedDevice(devices))
    shares = (on_gpu, 100 - on_gpu, 100, 0, 100, 0)
    policy = flex.Policy(4, 1, *shares, False, True, True, False, 1.0, False, None, False, None)
    return flex.OptLM(config, env, path, policy).generate(list(map(tiny.ids, tiny.PROMPTS)), max_new_tokens=3)


def offloaded_generate() -> None:
    if device() == "cpu":
        raise Skip("FlexGen generates only on a GPU")
    import numpy

    weights = Path(folder(), "tiny-np")
    weights.mkdir()
    for name, weight in tiny.model("opt").model.named_parameters():
        with (weights / name.replace("decoder.final_layer_norm", "decoder.layer_norm")).open("wb") as file:
            numpy.save(file, weight.detach().cpu().half().numpy())
    resident, offloaded = (_generate(str(weights.parent), on_gpu) for on_gpu in (100, 0))
    assert (resident == offloaded).all(), "offloading the weights changes the tokens"


def stages() -> Iterator[Stage]:
    yield from (attention, compression, offloaded_generate)
