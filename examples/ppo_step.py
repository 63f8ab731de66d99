"""One PPO step on a tiny, random GPT-J. Run it in an environment from `mlpin lock --task ppo-gptj`."""

import torch
from tokenizers import Tokenizer, models
from transformers import GPTJConfig, GPTJForCausalLM, PreTrainedTokenizerFast
from trl import AutoModelForCausalLMWithValueHead, PPOConfig, PPOTrainer

torch.manual_seed(0)
vocabulary = {f"w{number}": number for number in range(32)}
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(models.WordLevel(vocabulary, unk_token="w2")), pad_token="w0", eos_token="w1"
)
config = GPTJConfig(vocab_size=32, n_positions=32, n_embd=32, n_layer=2, n_head=2, rotary_dim=8, eos_token_id=1)
model = AutoModelForCausalLMWithValueHead.from_pretrained(GPTJForCausalLM(config))
trainer = PPOTrainer(PPOConfig(batch_size=2, mini_batch_size=2, learning_rate=1e-3), model, tokenizer=tokenizer)

before = [weights.detach().clone() for weights in model.parameters()]
queries = list(torch.tensor([[3, 4, 5], [6, 7, 8]], device=trainer.current_device))  # 1-D: generate adds the batch
responses = trainer.generate(queries, return_prompt=False, max_new_tokens=4, min_new_tokens=4, pad_token_id=0)
trainer.step(queries, responses, [torch.tensor(1.0), torch.tensor(-1.0)])

changed = sum(not torch.equal(old, new) for old, new in zip(before, model.parameters(), strict=True))
print(f"one PPO step changed {changed} of {len(before)} weight tensors")
raise SystemExit(not changed)
