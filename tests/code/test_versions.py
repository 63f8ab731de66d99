"""Which versions a script is judged against."""

import json
from pathlib import Path

import mlpin
from mlpin.cli import main
from scripts import notebook, on_code, save

OLD = "from datasets import load_metric\n"


def judged(*paths, **options):
    """The label of each verdict that has code, with the datasets release that it breaks on."""
    verdicts = [verdict for verdict in mlpin.check(*paths, **options).verdicts if verdict.subject.code]
    return [(v.subject.label, [finding.message.split()[1] for finding in on_code(v)]) for v in verdicts]


def install(project, version):
    folder = project.parent / f"venv/lib/python3.11/site-packages/datasets-{version}.dist-info"
    save({folder / "METADATA": f"Name: datasets\nVersion: {version}\n"})


def test_each_source_of_versions_gives_way_to_the_one_before(project):
    save({"work/a.ipynb": notebook(OLD)})
    ((label, [newest]),) = judged("work/a.ipynb")
    assert (label, int(newest[0]) > 4) == ("work/a.ipynb with no stated versions", True)
    install(project, "3.0.0")
    assert judged("work/a.ipynb") == [(f"work/a.ipynb with {project.parent / 'venv'}", ["3.0.0"])]
    save({"requirements.txt": "datasets==3.1.0"})
    assert judged("work/a.ipynb") == judged(".") == [("work/a.ipynb with requirements.txt", ["3.1.0"])]
    assert judged("work/a.ipynb", python=str(project.parent / "venv"))[0][1] == ["3.0.0"]
    save({"work/a.ipynb": notebook("%pip install -q datasets==3.2.0", OLD)})
    assert judged("work/a.ipynb") == [("work/a.ipynb with its own install lines", ["3.2.0"])]
    save({"elsewhere/pins.txt": "datasets==2.21.0"})
    assert judged("elsewhere/pins.txt", "work/a.ipynb") == [("work/a.ipynb with elsewhere/pins.txt", [])]


def test_the_nearest_file_that_names_the_stack_counts():
    save({"requirements.txt": "datasets==3.1.0", "old/requirements.txt": "datasets==2.21.0", "old/a.py": OLD})
    save({"docs/requirements.txt": "sphinx", "docs/b.py": OLD})
    expected = [("docs/b.py with requirements.txt", ["3.1.0"]), ("old/a.py with old/requirements.txt", [])]
    assert sorted(judged(".")) == sorted(judged("docs/requirements.txt", "docs/b.py", "old/a.py")) == expected


def test_nothing_above_the_repository_counts(project):
    save({project.parent / "requirements.txt": "datasets==2.21.0", "a.py": OLD})
    assert judged("a.py")[0][0] == "a.py with no stated versions"


def test_what_loose_files_do_not_list_is_predicted_and_what_a_lock_lacks_is_noted():
    save({"a.py": OLD, "requirements.txt": "safetensors\ntransformers==4.57.1"})
    assert "datasets" in mlpin.check(".").verdicts[0].predicted
    save({"pip-list.txt": "Package Version\n------- -------\ntorchao 0.9.0\n"})
    result = mlpin.check("pip-list.txt", "a.py")
    assert "datasets-unlisted" in [finding.id for finding in result.findings]
    assert not on_code(result)


def test_a_notebook_is_placed_by_cell_and_line(capsys):
    save({"a.ipynb": notebook("# Title", "!pip install datasets==3.0.0", "%%time\nimport os\n" + OLD)})
    assert main(["check", "a.ipynb", "--format", "json"]) == 1
    finding = next(f for f in json.loads(capsys.readouterr().out)["findings"] if f["id"].startswith("code-"))
    assert (finding["file"], finding["cell"], finding["line"]) == ("a.ipynb", 3, 3)


def test_fix_edits_the_requirements_and_never_the_code():
    text = notebook("!pip install datasets==3.0.0", OLD)
    save({"a.py": OLD, "requirements.txt": "datasets==3.0.0\n", "b.ipynb": text})
    assert main(["check", "a.py", "--fix"]) == 0
    assert Path("requirements.txt").read_text().startswith("datasets==2.21.0\n")
    assert main(["check", "b.ipynb", "--fix"]) == 1
    assert (Path("a.py").read_text(), Path("b.ipynb").read_text()) == (OLD, text)


def test_code_without_a_covered_package_says_so(capsys):
    save({"a.py": "import os"})
    assert main(["check", "a.py"]) == 0
    assert "Nothing here is a package that mlpin covers" in capsys.readouterr().out
