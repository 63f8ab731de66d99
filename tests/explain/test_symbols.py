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


def test_an_inherited_keyword_is_traced_to_the_package_that_removed_it():
    error = "TypeError: SFTConfig.__init__() got an unexpected keyword argument 'logging_dir'"
    cause = first(USER.format("SFTConfig(logging_dir=out)") + error, trl="0.29.0", transformers="5.17.0")
    assert (cause.packages, cause.fix) == (("trl", "transformers"), ("transformers<5.15.0",))


def test_a_models_own_class_is_answered_from_the_base_that_it_probably_has():
    remote = 'File "/cache/transformers_modules/m/modeling_m.py", line 1, in forward\n    self.get_head_mask(mask)\n'
    error = "AttributeError: 'HomemadeModel' object has no attribute 'get_head_mask'"
    assert first(remote + error, transformers="5.2.0").fix == ("transformers<5.0.0",)
    assert first(USER.format("model.get_head_mask(mask)") + error, transformers="5.2.0") is None


@pytest.mark.parametrize(
    "error",
    ["KeyError: 'qwen3'", "ValueError: The checkpoint has model type `qwen3` but Transformers does not recognize it"],
)
def test_a_model_type_gets_its_first_release(error):
    assert first(error, transformers="4.40.0").fix == ("transformers>=4.51.0",)


def test_an_import_of_something_else_only_led_to_the_fault():
    error = "ImportError: cannot import name 'top_k_top_p_filtering' from 'transformers'"
    assert first(USER.format("from trl import SFTTrainer") + error).packages == ("trl", "transformers")


def test_a_frame_without_its_line_does_not_outweigh_what_is_known_of_its_package():
    error = "ImportError: cannot import name 'log' from 'torch.distributed.elastic.agent.server.api'"
    assert first(LIBRARY.format("trl/trainer/sft_trainer.py") + error).packages == ("deepspeed", "torch")


def test_a_name_from_the_wrong_package_is_a_mistake():
    error = "ImportError: cannot import name 'TrainingArguments' from 'trl'"
    cause = first(USER.format("from trl import TrainingArguments") + error)
    assert (cause.kind, cause.remedy) == ("usage", "Import it from transformers.")


def test_beyond_the_history_both_packages_are_named_and_no_pin_is_made_up():
    error = "ImportError: cannot import name 'TypeIs' from 'typing_extensions'"
    cause = first(LIBRARY.format("torch/utils/_pytree.py") + error)
    assert (cause.packages, cause.fix) == (("torch", "typing-extensions"), ())


def test_another_wording_of_a_rules_fault_is_matched_by_the_name():
    error = "TypeError: DPOTrainer.get_batch_samples() takes 3 positional arguments but 4 were given"
    assert first(error, trl="0.11.4").id == "trl-get-batch-samples"
    assert first(error, trl="0.12.0") is None


def test_a_stated_minimum_is_the_fix_unless_it_is_met():
    log = LIBRARY.format("peft/tuners/x.py") + "ValueError: This method requires PyTorch >= 2.5"
    cause = first(log, torch="2.4.1")
    assert (cause.packages, cause.fix) == (("peft", "torch"), ("torch>=2.5",))
    assert first(log, torch="2.6.0") is None


def test_versions_stand_in_for_a_context_that_the_traceback_does_not_show():
    assert first("KeyError: 'shape'", transformers="5.2.0").id == "chat-template-returns-dict"
    assert first("KeyError: 'shape'", transformers="4.57.1") is None
    assert first("KeyError: 'shape'") is None


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ('settings["qwen3"]', "KeyError: 'qwen3'"),
        ('row["shape"]', "KeyError: 'shape'"),
        ("nn.Linear(2, 2)", "NameError: name 'nn' is not defined"),
        ("settings.temperature", "AttributeError: 'MyConfig' object has no attribute 'temperature'"),
        ("Mine(tokenizer=t)", "TypeError: Mine.__init__() got an unexpected keyword argument 'tokenizer'"),
        ("import requests", "ModuleNotFoundError: No module named 'requests'"),
    ],
)
@pytest.mark.parametrize("transformers", ["4.40.0", "5.2.0"])
def test_a_slip_in_the_users_own_line_is_not_blamed_on_versions(source, error, transformers):
    assert first(USER.format(source) + error, transformers=transformers, torch="2.3.0") is None


def test_a_package_that_an_uncovered_one_imports_only_needs_installing():
    cause = first(LIBRARY.format("swarms/models/serve.py") + "ModuleNotFoundError: No module named 'vllm'")
    assert (cause.kind, cause.packages) == ("usage", ("swarms", "vllm"))
