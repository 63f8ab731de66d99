"""`lock` on a project whose code says what it needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

import mlpin
from loopback import LoopbackIndex
from mlpin.errors import InputError
from mlpin.machine.model import TargetOptions
from scripts import notebook, save

TARGET = TargetOptions(python_version="3.11", platform="linux", gpu=("none",))
OLD = "from transformers import AdamW, LlamaModel, Trainer\n"
NEW = "from transformers import Mxfp4Config\n"


def plan(*inputs):
    return mlpin.lock(*inputs or ".", plan=True, target=TARGET)


def said(result, name):
    return "".join(finding.message for finding in result.findings if finding.id == name)


def test_the_code_alone_gives_the_packages_and_their_bounds():
    save({"train.py": OLD})
    result = plan()
    assert Version("4.45") <= Version(result.packages["transformers"]) < Version("4.50")
    assert {"torch", "accelerate"} <= result.packages.keys()
    reason = "the code needs >=4.28 for LlamaModel at train.py:1, and <4.50 for AdamW at train.py:1"
    assert result.reasons["transformers"].startswith(reason)


def test_the_last_commit_settles_what_the_code_leaves_open():
    save({"train.py": OLD})
    shutil.rmtree(".git")
    when = {"GIT_COMMITTER_DATE": "2023-09-20T12:00", "GIT_CONFIG_GLOBAL": os.devnull, "PATH": os.environ["PATH"]}
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m a"):
        subprocess.run(["git", *words.split()], env=when, check=True, capture_output=True)
    packages = plan().packages
    assert Version("4.29") <= Version(packages["transformers"]) < Version("4.37")
    assert Version(packages["setuptools"]) < Version("70")


def test_lines_that_contradict_each_other_are_named():
    save({"a.py": OLD, "b.py": "\n" + NEW})
    result = plan()
    assert result.status == "refused"
    assert all(line in result.findings[0].message for line in ("AdamW at a.py:1", "Mxfp4Config at b.py:2"))
    assert any("torch.optim.AdamW" in finding.remedy for finding in result.findings)
    assert plan("b.py").ok
    save({"pyproject.toml": '[tool.mlpin]\nignore = ["code-transformers.AdamW"]'})
    assert plan().ok


def test_a_pin_that_the_code_cannot_run_on_is_refused_with_the_nearest_that_it_can():
    save({"train.py": OLD, "requirements.txt": "transformers==4.51.0"})
    result = plan()
    assert "transformers==4.51.0 and runs AdamW at train.py:1" in result.findings[0].message
    assert result.fix == ["transformers==4.49.0"]


@pytest.mark.parametrize(
    "files",
    [{"b.py": "import transformers\nif old:\n    transformers.AdamW"}, {"x/y/z/b.py": OLD}],
    ids=["branch", "deep"],
)
def test_a_doubtful_line_binds_only_while_it_can(files):
    save({"a.py": "import transformers", **files})
    assert Version(plan().packages["transformers"]) < Version("4.50")
    save({"a.py": NEW})
    result = plan()
    assert result.ok
    assert "AdamW" in said(result, "code-transformers.AdamW")


def test_only_certain_names_are_installed():
    code = """\
        import os, yaml, cv2, helpers, peft
        from sklearn.metrics import f1_score
        try:
            import wandb
        except ImportError:
            pass
        if args.fast:
            import einops
        def serve():
            import vllm
    """
    save({"train.py": code, "lib/helpers.py": "", "tests/test_it.py": "import pytest"})
    result = plan()
    assert said(result, "code-added").endswith(": pyyaml (train.py:1), peft (train.py:1) and scikit-learn (train.py:2)")
    assert said(result, "code-unknown-imports").endswith(": cv2 (train.py:1)")
    assert all(name in said(result, "code-optional-imports") for name in ("einops", "vllm", "pytest"))


def test_names_elsewhere_in_the_path_or_the_project_hide_no_import():
    save({"tests/paper/train.py": "import evaluate", "tests/paper/tools/evaluate.py": "import peft"})
    assert said(plan(Path("tests/paper").absolute()), "code-added").count("train.py:1") == 1


def test_a_folder_with_its_own_requirements_is_another_project():
    save({"a.py": NEW, "old/b.py": OLD, "old/requirements.txt": "transformers==4.40.0"})
    assert not said(plan(), "code-transformers.AdamW")


def test_a_notebooks_install_lines_are_its_requirements():
    save({"a.ipynb": notebook("%pip install transformers==4.44.2", OLD)})
    assert plan().packages["transformers"] == plan("a.ipynb").packages["transformers"] == "4.44.2"


def test_a_repositorys_bare_name_is_not_taken_for_a_package():
    save({"paper/train.py": NEW, "paper/.git/HEAD": ""})
    assert "transformers" in plan("paper").packages


def test_code_that_imports_nothing_is_not_locked():
    save({"a.py": "import os"})
    with pytest.raises(InputError, match="nothing to lock"):
        plan()


def test_the_lock_goes_stale_with_the_codes_needs_and_with_no_other_edit():
    def status(code):
        save({"a.py": code})
        return mlpin.lock(check=True, python=sys.executable).status

    save({"a.py": "import yaml\nimport numpy\nnumpy.Inf\n"})
    with LoopbackIndex() as index:
        index.add("pyyaml", "6.0")
        for version in ("1.26.4", "2.2.6"):
            index.add("numpy", version)
        result = mlpin.lock(".", python=sys.executable, target=TargetOptions(gpu=("none",)), index_url=index.url)
    assert result.packages == {"numpy": "1.26.4", "pyyaml": "6.0"}
    assert "<2.0 for numpy.Inf at a.py:3" in Path("requirements.lock").read_text()
    assert status("# moved\nimport numpy, yaml, os\nx = numpy.zeros(3) + numpy.Inf\n") == "predicted"
    assert status("import yaml, numpy\nnumpy.inf\n") == "stale"
    assert status("import yaml, numpy, tqdm\nnumpy.Inf\n") == "stale"
