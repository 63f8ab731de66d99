"""LoRA on T5 with Seq2SeqTrainer: train, evaluate, keep the best checkpoint, generate and reload."""

from __future__ import annotations

import math
from typing import Any, Iterator

from . import tiny, training
from .kit import Stage, device, folder, renamed

HEAD = "AutoModelForSeq2SeqLM"


def _logits(model: Any) -> Any:
    return training.logits(model, decoder_input_ids=tiny.batch(*tiny.PROMPTS)["input_ids"])


def train_evaluate_reload() -> None:
    from datasets import Dataset
    from peft import PeftModel, get_peft_model
    from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

    tokenizer, path = tiny.tokenizer(), folder()
    model = get_peft_model(tiny.pretrained("t5", HEAD), tiny.lora_config("t5", "SEQ_2_SEQ_LM"))
    # The text columns stay: Trainer must drop them, and only them, by the wrapped model's signature.
    data = Dataset.from_dict({"text": tiny.TEXTS, "summary": tiny.PROMPTS}).map(
        lambda row: {**tokenizer(row["text"]), "labels": tiny.ids(row["summary"])}
    )
    each_epoch = renamed(Seq2SeqTrainingArguments, "epoch", "eval_strategy", "evaluation_strategy")
    trainer = Seq2SeqTrainer(
        model=model,
        args=training.arguments(
            Seq2SeqTrainingArguments, save_strategy="epoch", load_best_model_at_end=True, **each_epoch
        ),
        data_collator=DataCollatorForSeq2Seq(tokenizer, model=model),
        train_dataset=data,
        eval_dataset=data,
    )
    training.train(trainer)
    assert math.isfinite(trainer.evaluate()["eval_loss"]), "the evaluation loss is not finite"
    assert model.generate(**tiny.batch(tiny.TEXTS[0]), max_new_tokens=3).shape[1] > 1, "nothing was generated"
    model.save_pretrained(path)
    again = PeftModel.from_pretrained(tiny.pretrained("t5", HEAD), path).to(device())
    training.assert_same(_logits(model), _logits(again), "logits before and after reloading the adapter")


def stages() -> Iterator[Stage]:
    yield train_evaluate_reload
