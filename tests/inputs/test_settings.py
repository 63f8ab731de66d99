from pathlib import Path

import pytest

from mlpin.errors import InputError
from mlpin.inputs.model import Settings
from mlpin.inputs.settings import load_settings
from mlpin.machine.model import TargetOptions
from projects import write


def test_every_key_is_read_from_above_the_start():
    table = """[tool.mlpin]
python-version = "3.10"
platform = "windows"
gpu = ["V100", "A100"]
driver = "535.104"
glibc = "2.17"
torch-backend = "cu121"
machine = "cluster.json"
tasks = ["sft"]
ignore = ["an-id"]
[tool.mlpin.task.mine]
requires = ["peft"]
[[tool.mlpin.rule]]
id = "ours"
when = { peft = "==0.9.0" }
why = "It hangs here."
"""
    write(".", {"repo/pyproject.toml": table, "repo/a/pyproject.toml": "not even TOML", "repo/a/b/train.py": ""})
    settings = load_settings(Path("repo/a/b/train.py"))
    assert settings.target == TargetOptions(
        python_version="3.10",
        platform="windows",
        gpu=("V100", "A100"),
        driver="535.104",
        glibc="2.17",
        torch_backend="cu121",
        machine=(str(Path("repo/cluster.json")),),
    )
    assert (settings.tasks, settings.ignore) == (("sft",), ("an-id",))
    assert (settings.own_tasks[0].requires, settings.own_rules[0].when) == (("peft",), {"peft": "==0.9.0"})


def test_the_search_stops_at_the_repository_root():
    write(".", {"pyproject.toml": '[tool.mlpin]\ngpu = "T4"', "repo/.git": ""})
    assert load_settings(Path("repo")) == Settings()


RULE = '[[tool.mlpin.rule]]\nid = "x"\nwhy = "y"\nwhen = '


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('python_version = "3.10"', "did you mean python-version"),
        ("python-version = 3.10", "needs quotes"),
        ('platform = "linx"', "did you mean linux"),
        ("ignore = [1]", "must be a string"),
        ('[tool.mlpin.task.x]\nrequire = ["a"]', "did you mean requires"),
        ('[[tool.mlpin.rule]]\nid = "x"', "must name at least one package"),
        (RULE + '{ torch = "2.6.0" }', "torch takes specifiers such as '==2.6.0'"),
        (RULE + '{ torch = "latest" }', "not 'latest'"),
        (RULE + '{ torch = "*", python = "3.12" }', "python takes specifiers"),
        (RULE + '{ torch = "*", platform = "macos || linx" }', "did you mean linux"),
        ('[tool.mlpin.task.x]\nrequires = ["torch=="]', "is not a requirement"),
        ('[tool.mlpin.task.x]\ncommand = "python train.py"', "a list of words"),
    ],
)
def test_a_mistake_is_named_with_its_line(line, message):
    write(".", {"pyproject.toml": f"[tool.mlpin]\n\n{line}\n"})
    with pytest.raises(InputError, match=f"^pyproject.toml:3: .*{message}"):
        load_settings(Path())
