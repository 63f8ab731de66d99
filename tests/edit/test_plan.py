from pathlib import Path

import pytest

from mlpin.edit.plan import plan_fix
from mlpin.inputs.project import read_project, units
from mlpin.machine.model import Machine, Target
from projects import BROKEN_PAIR, VARIANTS, write

TARGET = Target(python="3.11", machines=(Machine(platform="linux"),))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(files, backend=None, **changes):
    write(".", files)
    (unit,) = units(read_project([Path(next(iter(files)))]))
    return plan_fix(unit, changes, TARGET, backend)


def fixed(name, text, **changes):
    result = plan({name: text}, **changes)
    assert result.instructions == ()
    return result.edits[0].after.decode()


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("PEFT[a]==0.14.0 ; os_name != 'nt'  # why\n", "==0.13.2", "PEFT[a]==0.13.2 ; os_name != 'nt'  # why\n"),
        ("  peft == 0.14.0", "==0.13.2", "  peft == 0.13.2"),
        ("peft  # any\n", "<0.14", "peft<0.14  # any\n"),
        ("peft>=0.8,!=0.9.0,<1\n", "<0.14", "peft>=0.8,!=0.9.0,<0.14\n"),
        ("peft>=0.15\n", "<0.14", "peft<0.14\n"),
        ("peft>=0.8,<1\n", ">=0.10", "peft>=0.10,<1\n"),
        ("peft (==0.14.0)\n", "<0.14", "peft (<0.14)\n"),
        ("peft==1; os_name=='nt'\npeft==2; os_name!='nt'\n", "==3", "peft==1; os_name=='nt'\npeft==3; os_name!='nt'\n"),
        ("peft\npeft[a]==0.14.0\n", "==0.13.2", "peft\npeft[a]==0.13.2\n"),
        ("peft-tools\r\n", "<0.14", "peft-tools\r\npeft<0.14\r\n"),
        ("trl", "<0.14", "trl\npeft<0.14"),
        ("trl \\\n", "<0.14", "trl \\\n\npeft<0.14\n"),
    ],
)
def test_a_requirements_line(before, change, after):
    assert fixed("requirements.txt", before, peft=change) == after


@pytest.mark.parametrize("name", ["requirements.txt", "pyproject.toml", "poetry/pyproject.toml"])
def test_nothing_else_changes_however_the_file_was_saved(name):
    text, _ = BROKEN_PAIR[name]
    for saved in VARIANTS.values():
        (edit,) = plan({name: saved(text)}, peft="==0.13.2", transformers="==4.40.0").edits
        assert edit.after == saved(text.replace("0.14.0", "0.13.2").replace("4.36.2", "4.40.0"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("""["trl", 'peft>=0.8', "x"]""", """["trl", 'peft>=0.8,<0.14', "x"]"""),
        ('["peft; os_name != \\"nt\\""]', '["peft<0.14; os_name != \\"nt\\""]'),
        ("[]", '["peft<0.14"]'),
        ("['trl']", "['trl', 'peft<0.14']"),
        ('[\n    "trl",  # why\n]', '[\n    "trl",  # why\n    "peft<0.14",\n]'),
        ('[\r\n\t"trl"  # why\r\n]', '[\r\n\t"trl",  # why\r\n\t"peft<0.14"\r\n]'),
    ],
)
def test_pep_621(before, after):
    head = "[project]\r\ndependencies = " if "\r" in before else "[project]\ndependencies = "
    assert fixed("pyproject.toml", head + before, peft="<0.14") == head + after


def test_a_dependency_group():
    text = '[tool.uv]\n[dependency-groups]\ndev = ["peft==0.14.0"]\n'
    assert fixed("pyproject.toml", text, peft="==0.13.2") == text.replace("0.14.0", "0.13.2")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('peft = "^0.8"  # why\n', 'peft = ">=0.8,<0.8.2"  # why\n'),
        ('peft = { extras = ["a"], version = "*" }\n', 'peft = { extras = ["a"], version = "<0.8.2" }\n'),
        ('[tool.poetry.dependencies.peft]\nversion = "^1"\n', '[tool.poetry.dependencies.peft]\nversion = "<0.8.2"\n'),
        ('trl = "*"\n\n[tool.x]\n', 'trl = "*"\npeft = "<0.8.2"\n\n[tool.x]\n'),
    ],
)
def test_poetry(before, after):
    head = "[tool.poetry.dependencies]\n"
    assert fixed("pyproject.toml", head + before, peft="<0.8.2") == head + after


def test_each_line_is_edited_in_the_file_that_holds_it():
    files = {"dev.txt": "-r base.txt\n-c pins.txt\npytest\n", "base.txt": "peft\ntrl\n", "pins.txt": "peft==0.14.0\n"}
    edits = plan(files, peft="==0.13.2", numpy="<2").edits
    assert {str(edit.path): edit.after for edit in edits} == {
        "pins.txt": b"peft==0.13.2\n",
        "base.txt": b"peft\ntrl\nnumpy<2\n",
    }


def test_a_line_is_added_once_to_a_file_that_two_others_include():
    write(".", {"a.txt": "-r base.txt", "b.txt": "-r base.txt", "base.txt": "peft\n"})
    for unit in units(read_project([Path("a.txt"), Path("b.txt")])):
        write(".", {edit.path: edit.after for edit in plan_fix(unit, {"numpy": "<2"}, TARGET).edits})
    assert Path("base.txt").read_text() == "peft\nnumpy<2\n"


def test_the_diff_shows_the_edit_and_no_credential():
    (edit,) = plan({"r.txt": "-i https://me:pw@example.org/\npeft==0.14.0\n"}, peft="==0.13.2").edits
    assert edit.diff() == (
        "--- r.txt\n+++ r.txt\n@@ -1,2 +1,2 @@\n -i https://****@example.org/\n-peft==0.14.0\n+peft==0.13.2\n"
    )
    assert b"me:pw@" in edit.after


@pytest.mark.parametrize(
    ("name", "text", "instruction"),
    [
        ("uv.lock", None, "uv lock --upgrade-package 'peft<0.14'"),
        ("poetry.lock", None, "poetry add 'peft<0.14'"),
        ("pylock.toml", None, "make pylock.toml again, with peft<0.14"),
        ("pip-list.txt", None, "pip install 'peft<0.14', in the environment that pip-list.txt lists"),
        ("environment.yml", None, "in environment.yml:4, change peft==0.14.0 to peft<0.14"),
        ("setup.py", None, "in setup.py:3, change peft==0.14.0 to peft<0.14"),
        ("Dockerfile", "FROM ubuntu\nRUN pip install trl", "add peft<0.14 to Dockerfile"),
        ("r.txt", "peft==0.14.0 --hash=sha256:00", "make r.txt again, with peft<0.14"),
        ("r.txt", "peft>=0.14, \\\n <1", "in r.txt:1, change peft>=0.14,<1 to peft<0.14"),
        ("r.txt", "git+https://t@x.org/peft", "in r.txt:1, change peft @ git+https://****@x.org/peft to peft<0.14"),
        (
            "r.txt",
            "# autogenerated by pip-compile\npeft==0.14.0 --hash=sha256:00",
            "pip-compile --upgrade-package 'peft<0.14' --generate-hashes --output-file r.txt r.in",
        ),
    ],
)
def test_what_cannot_be_edited_gets_an_instruction(name, text, instruction):
    result = plan({name: text or BROKEN_PAIR[name][0]}, peft="<0.14")
    assert (result.edits, result.instructions) == ((), (instruction,))


def test_a_build_from_the_pytorch_index_comes_with_that_index():
    index = "https://download.pytorch.org/whl/cu126"
    after = f"torch==2.9.1+cu126\n--extra-index-url {index}\n"
    assert fixed("r.txt", "torch==2.9.1\n", backend="cu126", torch="==2.9.1+cu126") == after
    assert fixed("r.txt", after, backend="cu126", torch="==2.9.0+cu126") == after.replace("2.9.1", "2.9.0")
    result = plan({"pyproject.toml": '[project]\ndependencies = ["torch"]'}, "cu126", torch="==2.9.1+cu126")
    assert (result.edits, result.instructions[0]) == ((), f"add the index {index} to pyproject.toml")


def test_half_a_fix_is_not_written():
    result = plan({"r.txt": "trl==0.7.1\ngit+https://example.org/peft\n"}, trl="==0.8.6", peft="==0.13.2")
    assert (result.edits, len(result.instructions)) == ((), 2)


def test_beside_a_lock_only_a_line_that_bars_the_fix_is_edited():
    files = {name: BROKEN_PAIR[name][0] for name in ("pyproject.toml", "uv.lock")}
    result = plan(files, peft="==0.13.2")
    assert [edit.path.name for edit in result.edits] == ["pyproject.toml"]
    assert result.instructions == ("uv lock --upgrade-package peft==0.13.2",)
    assert plan(files | {"pyproject.toml": '[project]\ndependencies = ["peft"]'}, peft="==0.13.2").edits == ()
