"""What `check` says of one script, against the shipped knowledge."""

import pytest

import mlpin
from scripts import checked, on_code, save

OVERRIDE = """\
from transformers import Trainer
class Mine(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False): ...
"""


@pytest.mark.parametrize(
    ("code", "bad", "good", "bound", "spelling"),
    [
        ("from transformers import AdamW", "transformers==4.50.0", "transformers==4.49.0", "<4.50", "torch.optim"),
        ("import datasets\ndatasets.load_metric('x')", "datasets==3.0.0", "datasets==2.21.0", "<3.0", "evaluate.load"),
        (
            "import transformers as t\ndef main():\n    t.Seq2SeqTrainingArguments('o', evaluation_strategy='no')",
            "transformers==4.51.0",
            "transformers==4.50.0",
            "<4.51",
            "Write eval_strategy= for evaluation_strategy=.",
        ),
        (
            "from transformers import TrainingArguments\nTrainingArguments('o', eval_strategy='no')",
            "transformers==4.40.0",
            "transformers==4.41.0",
            ">=4.41",
            "Write evaluation_strategy= for eval_strategy=.",
        ),
        (OVERRIDE, "transformers==5.0.0", "transformers==4.45.2", "<4.46", "num_items_in_batch=None"),
        (
            "from transformers import Trainer\nclass Mine(Trainer):\n    def more(self): ...\nMine(tokenizer=t).more()",
            "transformers==5.0.0",
            "transformers==4.57.1",
            "<5.0",
            "processing_class=",
        ),
        (
            "from trl import SFTTrainer\nSFTTrainer(packing=True)",
            "trl==0.15.2",
            "trl==0.8.6",
            "<0.13",
            "SFTConfig(packing",
        ),
        (
            "from trl import SFTTrainer\nSFTTrainer(max_seq_length=8)",
            "trl==0.21.0",
            "trl==0.8.6",
            "<0.13",
            "(max_length",
        ),
        (
            "from trl import ORPOTrainer",
            "trl==0.29.0",
            "trl==0.28.0",
            "<0.29",
            "Use trl.experimental.orpo.ORPOTrainer.",
        ),
        ("from trl.commands.cli_utils import TrlParser", "trl==0.13.0", "trl==0.12.0", "<0.13", "trl.scripts"),
        ("import trl\ntrl.PPOConfig(ppo_epochs=4)", "trl==0.12.0", "trl==0.11.4", "<0.12", "num_ppo_epochs="),
        ("import trl\nppo = trl.PPOTrainer(**c)\nppo.step(q, r, s)", "trl==0.12.0", "trl==0.11.4", "<0.12", "Rewrite"),
        (
            "import trl, transformers\na = transformers.TrainingArguments('o')\ntrl.DPOTrainer(m, args=a)",
            "trl==0.9.6",
            "trl==0.8.6",
            "<0.9.2",
            "DPOConfig",
        ),
        (
            "from transformers import TrainingArguments\nTrainingArguments('o', optim='adamw_hf')",
            "transformers==4.50.0",
            "transformers==4.49.0",
            "<4.50",
            '"adamw_torch"',
        ),
        (
            "from transformers import AutoModelForCausalLM as M\nM.from_pretrained(n, load_in_8bit=True)",
            "transformers==5.0.0",
            "transformers==4.57.1",
            "<5.0",
            "BitsAndBytesConfig",
        ),
        (
            "from transformers import AutoTokenizer\nt = AutoTokenizer.from_pretrained(n)\nt.encode_plus(x)",
            "transformers==5.0.0",
            "transformers==4.57.1",
            "<5.0",
            "Call the tokenizer",
        ),
        (
            "import transformers\nclass Mine(transformers.Trainer):\n    def _get_train_sampler(self): ...",
            "transformers==4.52.1",
            "transformers==4.51.3",
            "<4.52",
            "train_dataset=None",
        ),
        ("import trl\ntrl.PPOTrainer(c, m, r, t)", "trl==0.12.0", "trl==0.11.4", "<0.12", "Rewrite"),
        ("import pkg_resources", "setuptools==82.0.0", "setuptools==80.9.0", "<82.0", ""),
        ("import numpy as np\nnp.float", "numpy==1.26.4", "numpy==1.23.5", "<1.24", "built-in"),
    ],
)
def test_a_fault_gives_its_line_and_both_ways_out(code, bad, good, bound, spelling):
    (finding,) = checked(code, bad)
    assert (finding.severity, str(finding.where)) == ("error", f"train.py:{len(code.splitlines())}")
    assert bad.partition("==")[0] + bound in finding.fix
    assert spelling in finding.remedy
    assert checked(code, good) == []


def test_the_smallest_fix_respects_every_line():
    save({"train.py": "from transformers import AdamW\n" + OVERRIDE, "requirements.txt": "transformers==4.57.1"})
    assert "transformers==4.45.2" in mlpin.check(".").fix


@pytest.mark.parametrize("peft", ["0.7.1", "0.14.0"])
def test_no_pin_fixes_a_misspelt_task_type(peft):
    (finding,) = checked("from peft import LoraConfig\nLoraConfig(task_type='Seq2Seq')", f"peft=={peft}")
    assert (finding.severity, finding.fix) == ("error", ())
    assert "no pin fixes this" in finding.why
    assert 'Write "SEQ_2_SEQ_LM"' in finding.why


@pytest.mark.parametrize(
    "code",
    [
        "from transformers import GPT2TokenizerFast, LayoutLMTokenizer",
        "try:\n    from transformers import AdamW\nexcept ImportError:\n    from torch.optim import AdamW",
        "import transformers\nif hasattr(transformers, 'AdamW'):\n    transformers.AdamW",
        "import peft\npeft.LoraConfig(task_type='CAUSAL_LM')\npeft.LoraConfig(task_type=kind)",
        "from transformers import Trainer\nclass Mine(Trainer):\n    def __init__(self, **k): ...\nMine(tokenizer=1)",
        "from transformers import TrainingArguments\na = TrainingArguments('o')\nadd_mine(a)\na.mine",
        "import torch\ntorch.int1",
        "text = 'from transformers import AdamW'",
    ],
)
def test_code_that_runs_is_left_alone(code):
    assert checked(code, "transformers==5.0.0") == []


def test_a_line_under_a_condition_is_a_warning_and_moves_nothing():
    assert [f.severity for f in checked("import datasets\nif a.x:\n    datasets.load_metric", "datasets==4.0.0")] == [
        "warning"
    ]
    assert mlpin.check(".").fix == []


def test_a_function_in_a_file_that_tests_versions_may_never_be_called():
    code = "import transformers as t\ndef old():\n    t.AdamW\nif t.__version__ < '4.50':\n    old()"
    assert [finding.severity for finding in checked(code, "transformers==5.0.0")] == ["warning"]


def test_the_scripts_own_version_check():
    code = "from transformers.utils.versions import require_version\nrequire_version('datasets>=2.14.0')"
    (finding,) = checked(code, "datasets==2.13.0")
    assert (finding.message, finding.fix) == (
        "datasets 2.13.0 breaks the version check at train.py:2",
        ("datasets>=2.14",),
    )


@pytest.mark.parametrize(("peft", "severity"), [("0.14", "error"), ("0.14.0.dev0", "warning"), ("99.0", "warning")])
def test_a_name_that_no_release_has_is_an_error_only_on_a_known_release(peft, severity):
    assert [finding.severity for finding in checked("from peft import Novel", f"peft=={peft}")] == [severity]


def test_what_the_code_reaches_raises_a_warning_to_an_error():
    def severities(steps):
        save({"train.py": f"import transformers\ntransformers.TrainingArguments(gradient_accumulation_steps={steps})"})
        found = mlpin.check(".").findings
        return {finding.severity for finding in found if finding.message.endswith("breaks gradient accumulation")}

    save({"requirements.txt": "transformers==5.3.0"})
    assert (severities(1), severities(4), severities(16)) == ({"warning"}, {"error"}, {"error"})


def test_one_finding_names_every_line_and_can_be_ignored():
    save(dict.fromkeys(("a.py", "b.py"), "from datasets import load_metric") | {"requirements.txt": "datasets>=3"})
    (finding,) = on_code(mlpin.check("."))
    assert (str(finding.where), "Also at b.py:1." in finding.why) == ("a.py:1", True)
    result = mlpin.check(".", ignore=[finding.id])
    assert (result.ok, result.skipped) == (True, ())


@pytest.mark.parametrize(
    ("files", "is_linked"),
    [
        (["datasets.py"], False),
        (["datasets/__init__.py"], False),
        (["src/datasets/__init__.py"], False),
        (["datasets/load_metric.py"], False),
        (["datasets/prepare.py", "datasets/train.csv"], True),
        (["scripts/datasets.py", "scripts/__init__.py"], True),
    ],
)
def test_the_projects_own_module_is_not_the_package(files, is_linked):
    save({"scripts/train.py": "from datasets import load_metric", "requirements.txt": "datasets==3.0.0"})
    assert on_code(mlpin.check("."))
    save(dict.fromkeys(files, ""))
    assert bool(on_code(mlpin.check("."))) == is_linked
