import pytest

from mlpin.explain.causes import explain
from mlpin.explain.model import Scene
from mlpin.inputs.log import parse_log
from mlpin.machine.model import Machine, Target
from mlpin.matrix.knowledge import Knowledge

KNOWLEDGE = Knowledge()
USER = 'File "train.py", line 1, in <module>\n    {}\n'
LIBRARY = 'File "/venv/site-packages/{}", line 1, in <module>\n'
CACHE = "ImportError: cannot import name 'EncoderDecoderCache' from 'transformers'"


def first(log, **versions):
    target = Target(python="3.11", machines=(Machine(platform="linux"),))
    versions = {name.replace("_", "-"): version for name, version in versions.items()}
    return next(iter(explain(Scene(log=parse_log(log), target=target, versions=versions), KNOWLEDGE)), None)


@pytest.mark.parametrize(
    ("source", "error", "fix"),
    [
        ("from datasets import load_metric", "ImportError: cannot import name 'load_metric' from 'datasets'", "<3.0.0"),
        ("import trl.commands", "ModuleNotFoundError: No module named 'trl.commands'", "<0.13.0"),
        ("transformers.AdamW", "AttributeError: module transformers has no attribute AdamW", "<4.50.0"),
        (
            "args = TrainingArguments(",
            "TypeError: __init__() got an unexpected keyword argument 'evaluation_strategy'",
            "<4.51.0",
        ),
        (
            "Accelerator(**options)",
            "TypeError: Accelerator.__init__() got an unexpected keyword argument 'project_config'",
            ">=0.16.0",
        ),
    ],
)
def test_the_users_own_code_gets_the_releases_that_have_the_name(source, error, fix):
    cause = first(USER.format(source) + error)
    assert (cause.kind, cause.evidence, len(cause.packages)) == ("code", "derived", 1)
    assert cause.fix[0].endswith(fix)


def test_a_derived_rule_answers_for_the_package_in_the_traceback():
    cause = first(LIBRARY.format("peft/peft_model.py") + CACHE, peft="0.14.0", transformers="4.39.3")
    assert (cause.packages, cause.confirmed) == (("peft", "transformers"), True)
    assert cause.fix == ("peft<0.14", "transformers>=4.43")


def test_a_package_that_is_not_covered_is_blamed_rather_than_a_bystander():
    cause = first(LIBRARY.format("auto_round/cache.py") + CACHE, peft="0.14.0", transformers="4.39.3")
    assert (cause.kind, cause.packages) == ("version", ("auto-round", "transformers"))
    assert cause.fix == ("transformers>=4.43.0",)


def test_without_a_traceback_the_packages_known_to_need_the_name_are_named():
    assert "peft" in first(CACHE, transformers="4.39.3").packages


def test_a_name_that_the_installed_release_has_means_a_stale_kernel():
    log = f"Cell In[3], line 1\n----> 1 from transformers import EncoderDecoderCache\n\n{CACHE}"
    cause = first(log, transformers="4.46.3")
    assert (cause.kind, cause.remedy, cause.fix) == ("usage", "Restart the kernel.", ())


def test_a_name_that_never_existed_gets_no_pin():
    cause = first(
        USER.format("from peft import LoRAConfig") + "ImportError: cannot import name 'LoRAConfig' from 'peft'"
    )
    assert cause.fix == ()
    assert "misspelt" in cause.why


def test_names_in_other_packages_are_not_guessed_at():
    assert first("ImportError: cannot import name 'soft_unicode' from 'markupsafe'") is None
    assert first("AttributeError: 'Trainer' object has no attribute 'my_own_thing'") is None


def test_a_module_that_might_have_had_the_name_is_taken_at_the_errors_word():
    error = "ImportError: cannot import name 'packaging' from 'pkg_resources'"
    cause = first(LIBRARY.format("clip/clip.py") + error, setuptools="70.0.0")
    assert (cause.packages, cause.fix[0]) == (("clip", "setuptools"), "setuptools<70.0.0")
