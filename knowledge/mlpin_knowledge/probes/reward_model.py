"""trl's RewardTrainer teaches a model to score chosen answers higher, and the scores survive saving."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Stage, device, folder, release, ships

HEAD = "AutoModelForSequenceClassification"
ANSWERS = {
    side: [prompt + answer for prompt, answer in zip(tiny.PROMPTS, tiny.PREFERENCES[side])]
    for side in ("chosen", "rejected")
}


def _margins(model: Any) -> Any:
    return training.logits(model, *ANSWERS["chosen"]) - training.logits(model, *ANSWERS["rejected"])


def _trainer() -> Any:
    import datasets
    import transformers
    import trl

    given = training.tokenizer_for(trl.RewardTrainer)
    columns: dict[str, Any] = ANSWERS
    if release("trl") < (0, 24):  # until then the trainer took token ids, or else conversations
        columns = {f"{key}_{side}": ids for side in ANSWERS for key, ids in tiny.tokenizer()(ANSWERS[side]).items()}
    if ships("trl", "trainer/reward_config.py"):
        given["args"] = training.arguments(trl.RewardConfig, max_length=tiny.LENGTH, remove_unused_columns=False)
    else:
        given["args"] = training.arguments(transformers.TrainingArguments, remove_unused_columns=False)
        given["max_length"] = tiny.LENGTH
    model = tiny.pretrained(head=HEAD, num_labels=1)
    return trl.RewardTrainer(model=model, train_dataset=datasets.Dataset.from_dict(columns), **given)


def ranks_and_reloads() -> None:
    import transformers

    trainer, path = _trainer(), folder()
    before = _margins(trainer.model).mean()
    training.train(trainer)
    assert _margins(trainer.model).mean() > before, "training did not favour the chosen answers"
    trainer.save_model(path)
    again = getattr(transformers, HEAD).from_pretrained(path).to(device())
    training.assert_same(_margins(trainer.model), _margins(again), "scores before and after reloading")


def stages() -> Iterator[Stage]:
    yield ranks_and_reloads
