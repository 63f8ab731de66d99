"""Small programs that run inside an environment and assert that it works.

A probe is a module of this folder with a function `stages()`, which yields functions without arguments. A stage passes
by returning, fails by raising, and raises `kit.Skip` where it cannot run. Probes run in the target's interpreter,
where mlpin is not installed: they keep to Python 3.8, import each other relatively, and import libraries inside stages.
"""

VERSIONS = {
    "smoke": 1,
    "accumulation": 1,
    "diffusion-lora": 1,
    "dpo": 2,
    "embeddings": 1,
    "flexgen": 1,
    "grpo": 1,
    "imports": 1,
    "inference": 1,
    "lora": 1,
    "lora-t5": 1,
    "petals-client": 1,
    "ppo-gptj": 1,
    "ppo-gptj-trlx": 1,
    "qlora": 1,
    "reward-model": 1,
    "sft": 1,
}
"""Every probe. Raise its number when it asserts something new: recorded passes of older versions stop counting."""


def probe_version(name: str) -> int:
    return VERSIONS[name]
