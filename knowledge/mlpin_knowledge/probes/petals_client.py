"""The petals client generates as a local Llama does. The swarm's layers are stood in for: probes use no network."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Iterator

from . import tiny
from .kit import Skip, Stage, device, installed

_GREEDY = {"min_new_tokens": 4, "max_new_tokens": 4, "do_sample": False}


def import_dependencies() -> None:
    """With the name that hivemind takes from torch's insides."""
    for module in ("bitsandbytes", "dijkstar", "grpc_tools.protoc", "multiaddr", "multihash", "tensor_parallel"):
        import_module(module)
    from torch.cuda.amp.grad_scaler import _refresh_per_optimizer_state  # noqa: F401


def placeholder_cache() -> None:
    """The real cache is on the servers, so the client shows transformers a tensor without a shape."""
    import torch

    tokens = tiny.batch(tiny.PROMPTS[0])["input_ids"]
    prepared = tiny.model("llama").prepare_inputs_for_generation(tokens, past_key_values=[[torch.empty(0)]])
    assert prepared["input_ids"].equal(tokens[:, -1:]), "with a cache, the model is given more than the last token"


def client_generate() -> None:
    if not installed("petals", "hivemind"):
        raise Skip("petals is not installed; its hivemind downloads a daemon from GitHub as it builds")
    from unittest.mock import MagicMock, patch

    import torch
    from petals import AutoDistributedModelForCausalLM
    from petals.client import remote_sequential

    local, seen = tiny.model("llama").eval(), []
    prompt = tiny.batch(tiny.PROMPTS[0])["input_ids"]

    def servers(hidden: Any, *_: Any, **__: Any) -> Any:
        seen.append(hidden)
        with patch.object(local.model, "norm", torch.nn.Identity()):  # the client applies it
            return local.model(inputs_embeds=torch.cat(seen, 1)).last_hidden_state[:, -hidden.shape[1] :]

    session = MagicMock(output_ids=None, position=0, step=servers)
    with patch.object(remote_sequential, "RemoteSequenceManager"):
        client = AutoDistributedModelForCausalLM.from_pretrained(tiny.checkpoint("llama"), torch_dtype=torch.float32)
    generated = client.to(device()).generate(prompt, session=session, **_GREEDY)
    assert generated.equal(local.generate(prompt, **_GREEDY)), "the client and the local model generate other tokens"


def swarm() -> None:
    raise Skip("probes join no swarm")


def stages() -> Iterator[Stage]:
    yield from (import_dependencies, placeholder_cache, client_generate, swarm)
