"""pyproject.toml, setup.cfg and setup.py."""

from pathlib import Path

import pytest

from mlpin.errors import InputError
from projects import lines, read, skipped, texts

PEP_621 = """[project]
name = "app"
requires-python = ">= 3.10"
dependencies = ["torch"]
[project.optional-dependencies]
rl = ["trl"]
All_Of_It = ["app[rl,all-of-it] ; os_name == 'posix'"]
[dependency-groups]
dev = ["pytest"]
lint = ["ruff", { include-group = "dev" }]
"""


@pytest.mark.parametrize(
    ("selection", "expected", "left"),
    [
        ({}, ["torch"], ["extra rl", "extra all-of-it", "group dev", "group lint"]),
        ({"extras": ["all_of_it"]}, ["torch", "trl ; os_name == 'posix'"], ["group dev", "group lint"]),
        ({"groups": ["lint"]}, ["torch", "ruff", "pytest"], ["extra rl", "extra all-of-it"]),
    ],
)
def test_extras_and_groups_are_selected_and_the_rest_is_listed(selection, expected, left):
    file = read({"pyproject.toml": PEP_621}, **selection)
    assert (texts(file.requirements), list(skipped(file)), file.python) == (expected, left, ">=3.10")


def test_a_misspelt_extra_is_named():
    with pytest.raises(InputError, match="unknown extra 'rll'; did you mean rl"):
        read({"pyproject.toml": PEP_621}, extras=["rll"])


UV = """[project]
dependencies = ["torch", "peft>=0.1", "flash-attn", "core"]
[dependency-groups]
old = []
new = []
[tool.uv]
default-groups = ["old"]
conflicts = [[{ group = "old" }, { group = "new" }]]
override-dependencies = ["numpy<2"]
constraint-dependencies = ["rich<14"]
workspace.members = ["packages/*"]
[tool.uv.sources]
torch = [{ index = "a", group = "old" }, { index = "b", group = "new" }, { index = "b", marker = "os_name == 'nt'" }]
peft = { git = "https://example.org/peft", tag = "v1" }
flash_attn = { url = "https://example.org/flash_attn-2.8.3-cp312-cp312-linux_x86_64.whl", marker = "os_name != 'nt'" }
core = { workspace = true }
[[tool.uv.index]]
name = "a"
url = "https://download.pytorch.org/whl/cu118"
explicit = true
[[tool.uv.index]]
name = "b"
url = "https://download.pytorch.org/whl/cu126"
explicit = true
"""
MEMBER = {"packages/core/pyproject.toml": '[project]\nname = "core"\ndependencies = ["trl"]'}


def test_uv_sources_overrides_and_default_groups():
    file = read({"pyproject.toml": UV, **MEMBER})
    assert texts(file.requirements) == [
        "torch",
        "peft @ git+https://example.org/peft@v1",
        "flash-attn @ https://example.org/flash_attn-2.8.3-cp312-cp312-linux_x86_64.whl ; os_name != 'nt'",
        "flash-attn ; sys_platform == 'win32'",
        "core @ ./packages/core",
        "trl",
    ]
    assert (file.torch_backend, file.torch_backends) == ("cu118", (("os_name == 'nt'", "cu126"),))
    assert (texts(file.overrides), texts(file.constraints), file.index_options) == (["numpy<2"], ["rich<14"], ())


def test_a_chosen_group_displaces_the_default_that_conflicts_with_it():
    assert read({"pyproject.toml": UV, **MEMBER}, groups=["new"]).torch_backend == "cu126"


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.8.2", ">=0.8.2,<0.9"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("^2.0.1+cu118", ">=2.0.1,<3"),
        ("~4.40.2", ">=4.40.2,<4.41"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("1.2.3", "==1.2.3"),
        ("1.2.*", "==1.2.*"),
        ("*", ""),
        (">= 3.9, <=3.12", ">=3.9,<=3.12"),
        (">=1 <2", ">=1,<2"),
        ("^1.0 || ^2.0", ">=1.0,<3"),
    ],
)
def test_poetry_constraints(constraint, specifier):
    file = read({"pyproject.toml": f'[tool.poetry.dependencies]\nx = "{constraint}"'})
    assert file.requirements[0].specifier == specifier


POETRY = """[tool.poetry.dependencies]
python = "^3.10"
torch = { version = "2.1.0", source = "pt" }
numpy = [
  { version = "<2", python = "<3.12" },
  { version = ">=2", python = ">=3.12", platform = "linux" },
]
trl = { git = "git@example.org:org/trl.git", branch = "main", extras = ["peft"] }
vllm = { version = "*", optional = true }
[tool.poetry.extras]
serve = ["vllm"]
[tool.poetry.group.dev.dependencies]
pytest = "*"
[tool.poetry.group.docs]
optional = true
dependencies = { mkdocs = "*" }
[[tool.poetry.source]]
name = "pt"
url = "https://download.pytorch.org/whl/cu121"
"""


def test_poetry_tables():
    file = read({"pyproject.toml": POETRY})
    assert texts(file.requirements) == [
        "torch==2.1.0",
        "numpy<2 ; python_version < '3.12'",
        "numpy>=2 ; python_version >= '3.12' and sys_platform == 'linux'",
        "trl[peft] @ git+ssh://git@example.org/org/trl.git@main",
        "pytest",
    ]
    assert lines(file) == {"torch": 3, "numpy": 6, "trl": 8, "pytest": 13}
    assert (file.python, file.torch_backend) == (">=3.10,<4", "cu121")
    assert {"vllm", "mkdocs"} < set(lines(read({"pyproject.toml": POETRY}, extras=["serve"], groups=["docs"])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[project]\ndependencies = "torch"', ":2: project.dependencies must be a list"),
        ("[project]\ndependencies = [\n3]", r":3: project.dependencies\[0\] must be a string"),
        ('\n[project]\ndependencies = ["torch=2"]', ":3: 'torch=2' is not a requirement"),
        ("project = 1", ":1: project must be a table"),
        ('[tool.poetry.dependencies]\nx = "latest"', ":2: 'latest' is not a version constraint"),
        ("[project", ": not valid TOML"),
    ],
)
def test_a_bad_pyproject_is_named(text, message):
    with pytest.raises(InputError, match=f"^pyproject.toml{message}"):
        read({"pyproject.toml": text})


def test_dependencies_that_only_a_build_would_give_are_listed_as_skipped():
    assert list(skipped(read({"pyproject.toml": '[project]\ndynamic = ["dependencies"]'}))) == ["dependencies"]


def test_setup_cfg():
    text = """[metadata]
description = 100% torch
[options]
python_requires = >=3.9
install_requires =
    # the stack
    torch>=2  # why

    peft; os_name == "posix"
[options.extras_require]
rl = trl; rich
docs = file: docs.txt
"""
    file = read({"setup.cfg": text, "docs.txt": "mkdocs"}, extras=["rl", "docs"])
    assert texts(file.requirements) == ["torch>=2", 'peft ; os_name == "posix"', "trl", "rich", "mkdocs"]
    assert (lines(file), file.python) == ({"torch": 7, "peft": 9, "trl": 11, "rich": 11, "mkdocs": 1}, ">=3.9")


def test_setup_py_gives_its_literals_and_is_never_run():
    text = """import setuptools
open("ran", "w")
BASE = ["torch>=2",
        f"peft=={VERSION}"]
BASE += find_more()
setuptools.setup(
    python_requires=">=3.9",
    install_requires=BASE + ["rich"],
    extras_require={"rl": ("trl",), "docs": ["mkdocs"], ":os_name == 'nt'": "colorama"},
)
"""
    file = read({"setup.py": text}, extras=["rl"])
    assert texts(file.requirements) == ["torch>=2", "rich", "trl", "colorama ; os_name == 'nt'"]
    assert [(item.text, item.where.line) for item in file.skipped] == [
        ("install_requires", 4),
        ("install_requires", 5),
        ("extra docs", 9),
    ]
    assert file.python == ">=3.9"
    assert not Path("ran").exists()
