"""Source files as people save them, and the cache."""

import subprocess
import sys
from pathlib import Path

import pytest

from mlpin.code import batch
from mlpin.code.read import read_scripts
from mlpin.inputs.source import MAX_CODE
from mlpin.matrix.knowledge import Knowledge
from scripts import notebook, save

OLD = "from datasets import load_metric\n"


def read(name):
    (script,) = read_scripts([Path(name)], Knowledge())
    return script


def places(name):
    script = read(name)
    return [str(script.where(need)) for need in script.reading.needs if need.id == "code-datasets.load_metric"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline):
    Path("a.py").write_bytes(f"name = 'café'  # \f\n{OLD}".replace("\n", newline).encode(encoding))
    assert places("a.py") == ["a.py:2"]


@pytest.mark.parametrize(
    "before",
    [
        "%matplotlib inline",
        "!nvidia-smi \\\n  -L",
        "files = !ls",
        "if x:\n    !echo 'it is",
        "pip install rich",
        "cd ..",
        "len?",
        "%%capture",
        "await ready()",
        "x = (1\n  % 2\n  != 3)\n%ls",
    ],
)
def test_what_only_ipython_reads_keeps_the_lines_in_place(before):
    save({"a.ipynb": notebook("x = 1", f"{before}\n{OLD}")})
    assert places("a.ipynb") == [f"a.ipynb:cell 2:{before.count(chr(10)) + 2}"]


def test_a_cell_in_another_language_is_not_read_and_a_broken_one_is_listed():
    save({"a.ipynb": notebook(f"%%writefile b.py\n{OLD}", "def (", OLD)})
    assert places("a.ipynb") == ["a.ipynb:cell 3:1"]
    assert [entry.text for entry in read("a.ipynb").skipped] == ["cell 2"]


def test_a_script_exported_from_a_notebook():
    save({"a.py": f"!pip install datasets==3.0.0\n{OLD}"})
    assert places("a.py") == ["a.py:2"]
    assert list(map(str, read("a.py").installs().requirements)) == ["datasets==3.0.0"]


def test_a_script_that_declares_its_dependencies():
    block = '# /// script\n# dependencies = [\n#   "datasets>=3",\n#   "trl[peft]",\n# ]\n# ///\n'
    save({"a.py": block + OLD, "b.py": block.replace("]\n", "\n") + OLD})
    assert list(map(str, read("a.py").installs().requirements)) == ["datasets>=3", "trl[peft]"]
    assert read("b.py").installs() is None


def test_install_lines_apply_in_order():
    cells = [
        "!pip install -q 'peft>=0.5' \\\n  trl==0.8.6 wandb",
        "%%bash\npip uninstall -y wandb\npip install -r more.txt",
        "!{sys.executable} -m pip install -U trl==0.9.6\nif colab:\n    %pip install vllm\n!pip install --no-deps a",
    ]
    save({"a.ipynb": notebook(*cells), "more.txt": "rich"})
    file = read("a.ipynb").installs()
    assert {str(wanted): str(wanted.where) for wanted in file.requirements} == {
        "peft>=0.5": "a.ipynb:cell 1:1",
        "trl==0.9.6": "a.ipynb:cell 3:1",
        "rich": "more.txt:1",
    }
    assert [str(entry.where) for entry in file.skipped] == ["a.ipynb:cell 3:3", "a.ipynb:cell 3:4"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.py", OLD + "print 'a'", "not valid Python"),
        ("a.py", OLD + "x = " + "(" * 5000, "not valid Python"),
        ("a.py", OLD + "\0", "not text"),
        ("a.py", OLD + "#" * MAX_CODE, "limit"),
        ("a.ipynb", notebook(OLD)[:-5], "not a notebook"),
        ("a.ipynb", '{"cells": [["import torch"]]}', "not a notebook"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_listed(name, text, reason):
    save({name: text})
    (entry,) = read(name).skipped
    assert reason in entry.reason


def test_a_file_is_linked_again_only_when_its_bytes_change(monkeypatch):
    linked, real = [], batch.link_file
    monkeypatch.setattr(batch, "link_file", lambda path, needs: linked.append(path.name) or real(path, needs))
    save({"a.py": OLD, "b.py": OLD, "plain.py": "import os"})
    paths = sorted(Path().glob("*.py"))
    first = read_scripts(paths, Knowledge())
    assert read_scripts(paths, Knowledge()) == first
    save({"b.py": "\n" + OLD})
    assert read_scripts(paths, Knowledge())[1].reading.needs[0].line == 2
    assert linked == ["a.py", "b.py", "b.py"]


@pytest.mark.parametrize("damage", [lambda text: text[:40], lambda _: "[]", lambda text: text.replace("[[", "[[1,")])
def test_a_damaged_cache_changes_nothing(project, damage):
    save({"a.py": OLD})
    before = read("a.py")
    (store,) = (project.parent / "cache/code").iterdir()
    store.write_text(damage(store.read_text()))
    assert read("a.py") == before


def test_a_cache_that_cannot_be_written_changes_nothing(project):
    save({"a.py": OLD, project.parent / "cache": "a file in the folder's place"})
    assert places("a.py") == ["a.py:1"]


def test_several_processes_read_what_one_does(monkeypatch):
    save({f"{number}.py": "\n" * number + OLD for number in range(5)})
    paths = sorted(Path().glob("*.py"))
    alone = batch.link_files(paths, Knowledge())
    monkeypatch.setattr(batch, "FILES_PER_PROCESS", 2)
    assert batch.link_files(paths, Knowledge()) == alone
    assert [reading.needs[0].line for reading in alone] == [1, 2, 3, 4, 5]


def test_only_source_that_is_new_loads_the_linker():
    def loaded(*paths):
        code = f"import sys, mlpin; mlpin.check(*{paths}); print(*sys.modules)"
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    save({"a.py": "import datasets", "requirements.txt": "datasets==4.0.0"})
    assert "mlpin.code" not in loaded("requirements.txt")
    assert "mlpin.linker.script" in loaded("a.py")
    assert "mlpin.linker.script" not in loaded("a.py")
