"""The curated tables agree with the symbol history."""

import sys

import pytest

from mlpin.code.idioms import ScriptNeeds
from mlpin.code.spelling import exists, new_spelling
from mlpin.linker.uses import Use
from mlpin.matrix.axis import satisfies
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import canonical

KNOWLEDGE = Knowledge()
NEEDS = ScriptNeeds(KNOWLEDGE)
RENAMES, IDIOMS = KNOWLEDGE.toml("code/renames.toml"), KNOWLEDGE.toml("code/idioms.toml")


def lacking(symbol):
    """The releases of its package that do not take a symbol, which some release must."""
    name, _, argument = symbol.removesuffix(")").partition("(")
    uses = [Use("attribute", name, "", (), 1)]
    if argument:
        uses = [
            Use("keyword", name, argument[:-1], (), 1) if argument[-1] == "=" else Use("call", name, argument, (), 1)
        ]
    elif name.startswith("transformers.Trainer."):
        counts = {"compute_loss": "a b return_outputs", "training_step": "a b", "log": "a"}
        uses = [Use("override", name, f"Mine;def self {counts[name.rpartition('.')[2]]};", (), 1)]
    package = NEEDS.space.owner(name)
    failures = [failure for use in uses for failure in NEEDS.failures(use) if failure.package == package]
    assert all(failure.ever_met for failure in failures)
    return package, [version for failure in failures for version in NEEDS.space.chosen(package, failure.cube[package])]


@pytest.mark.parametrize(("old", "new"), RENAMES["renamed"].items())
def test_the_new_name_is_offered_where_the_old_one_is_gone(old, new):
    package, versions = lacking(old)
    fitting = [version for version in versions if exists(new, NEEDS.space, {package: version})]
    assert fitting
    assert new.rstrip("=)").replace("(", ".").rpartition(".")[2] in new_spelling(old, {package: fitting[-1]}, KNOWLEDGE)


@pytest.mark.parametrize("old", RENAMES["advice"])
def test_advice_is_for_something_that_left(old):
    package, versions = lacking(old)
    assert NEEDS.space.versions(package)[-1] in versions


def test_a_name_in_the_wrong_case():
    assert new_spelling("peft.LoRAConfig", {"peft": "0.14.0"}, KNOWLEDGE) == "Use peft.LoraConfig."


def test_no_spelling_is_offered_that_the_release_lacks():
    assert new_spelling("trl.PPOv2Trainer", {"trl": "1.0.0"}, KNOWLEDGE) == ""


@pytest.mark.parametrize("fault", IDIOMS["fault"], ids=lambda fault: fault["id"])
def test_a_fault_divides_the_known_releases(fault):
    assert fault.keys() >= {"uses", "why", "error", "source"}
    for package, term in fault["when"].items():
        assert {satisfies(version, term) for version in NEEDS.space.versions(package)} == {True, False}
    assert all(NEEDS.space.owner(pattern) for pattern in fault["uses"])


def test_features_are_named_as_rules_name_them():
    named = {entry for rule in KNOWLEDGE.all_rules() for entry in rule.breaks}
    assert {name for feature in IDIOMS["feature"] for name in feature.get("reaches", ())} <= named


def test_distributions_are_canonical_and_hide_no_standard_module():
    table = KNOWLEDGE.toml("code/imports.toml")
    assert all(name == canonical(name) for name in [*table["same"], *table["other"].values()])
    assert sys.stdlib_module_names.isdisjoint([*table["same"], *table["other"]])
    assert set(table["heavy"]) <= KNOWLEDGE.packages.keys()
