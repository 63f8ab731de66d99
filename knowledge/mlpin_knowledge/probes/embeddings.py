"""sentence-transformers gives the embeddings that its encoder implies, in any batch, and fine-tunes and reloads."""

from __future__ import annotations

from typing import Any, Iterator

from . import tiny, training
from .kit import Skip, Stage, device, folder, installed, release


def _encode(model: Any, *texts: str) -> Any:
    return model.encode(list(texts), convert_to_tensor=True, show_progress_bar=False)


def _model(path: str = "") -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(path or tiny.checkpoint("bert", "AutoModel"), device=device())


def encode() -> None:
    model, text = _model(), tiny.PROMPTS[0]
    mean = tiny.model("bert", "AutoModel").eval()(**tiny.batch(text)).last_hidden_state.mean(1).detach()
    training.assert_same(_encode(model, text), mean, "the embedding and the mean of the encoder's output")
    training.assert_same(_encode(model, text, tiny.TEXTS[1])[:1], mean, "padded and unpadded embeddings")


def train_and_reload() -> None:
    if release("sentence-transformers") < (3,) or not installed("datasets", "accelerate"):
        raise Skip("its trainer needs sentence-transformers 3, datasets and accelerate")
    import datasets
    from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments, losses

    model, path = _model(), folder()
    trainer = SentenceTransformerTrainer(
        model=model,
        args=training.arguments(SentenceTransformerTrainingArguments),
        train_dataset=datasets.Dataset.from_dict({"anchor": tiny.PROMPTS, "positive": tiny.TEXTS}),
        loss=losses.MultipleNegativesRankingLoss(model),
    )
    training.train(trainer)
    model.save(path, create_model_card=False)
    tuned, again = (_encode(one, *tiny.PROMPTS) for one in (model, _model(path)))
    training.assert_same(tuned, again, "embeddings before and after reloading")


def stages() -> Iterator[Stage]:
    yield from (encode, train_and_reload)
