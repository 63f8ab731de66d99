"""The shipped history and rules say what is known to be so."""

import pytest

from mlpin.lab.precision import errors, shows
from mlpin.linker.needs import Needs
from mlpin.linker.script import misses, script_uses
from mlpin.linker.shipped import shipped_space
from mlpin.matrix.knowledge import Knowledge

KNOWLEDGE = Knowledge()
SPACE = shipped_space(KNOWLEDGE)


@pytest.mark.parametrize(
    ("text", "package", "term", "story"),
    [
        ("from transformers import EncoderDecoderCache", "transformers", "<4.43.0", "arrived in transformers 4.43.0"),
        ("from datasets import load_metric", "datasets", ">=3.0.0", "was removed in datasets 3.0.0"),
        ("import torch\ntorch.float8_e8m0fnu", "torch", "<2.7.0", "arrived in torch 2.7.0"),
        ("from numpy import NaN", "numpy", ">=2.0.0", "was removed in numpy 2.0.0"),
        ("from torch.optim.lr_scheduler import LRScheduler", "torch", "<2.0.0", "arrived in torch 2.0.0"),
        (
            "import transformers.models.llama.modeling_llama",
            "transformers",
            "<4.28.0",
            "arrived in transformers 4.28.0",
        ),
    ],
)
def test_well_known_changes(text, package, term, story):
    (miss,) = misses(text, script_uses(text), Needs(SPACE))
    assert SPACE.term(package, miss.cube[package]) == term
    assert story in miss.failure.why


@pytest.mark.parametrize("package", KNOWLEDGE.linked)
def test_history_and_rules_match_the_catalog(package):
    assert SPACE.versions(package) == [release.version for release in KNOWLEDGE.catalog(package).releases]
    ids = [rule["id"] for rule in KNOWLEDGE.json(f"derived/rules/{package}.json")]
    assert len(ids) == len(set(ids))


def test_the_audit_draws_errors_only():
    by_symbol = errors(KNOWLEDGE, ["diffusers"])
    assert {rule.packages[0] for rule in by_symbol["transformers.EncoderDecoderCache"]} == {"peft"}
    assert "transformers.Trainer.compute_loss" not in by_symbol
    assert not any("diffusers" in rule.when for rules in by_symbol.values() for rule in rules)


def test_the_audit_matches_an_error_through_wrappers():
    assert shows("ImportError: needs x, found ... here", "RuntimeError: Failed:\nneeds x,\n found 1.0 here")
    assert not shows("ImportError: cannot import name 'a' from 'x'", "ImportError: cannot import name 'b' from 'x'")
