import pytest

from mlpin.errors import InputError
from projects import lines, read, skipped, texts


def test_environment_yml_says_what_was_mapped_and_dropped():
    text = """name: demo
dependencies:
  - python=3.10.14=h955ad1f_0
  - pytorch::pytorch=2.1
  - pytorch-cuda=11.8
  - mkl
  - xxhash=0.8.0=h7f8727e_3
  - librosa
  - numpy=1.26.4
  - pip:
      - -r more.txt
      - numpy==1.24.0  # replaces conda's
  - cpython=3.10.14=py310hd8ed1ab_0
"""
    file = read({"environment.yml": text, "more.txt": "peft"})
    assert texts(file.requirements) == ["torch==2.1.*", "librosa", "peft", "numpy==1.24.0"]
    assert lines(file) == {"torch": 4, "librosa": 8, "peft": 1, "numpy": 12}
    assert (file.python, file.torch_backend) == ("==3.10.*", "cu118")
    assert skipped(file)["pytorch"] == "read as torch"
    assert all(skipped(file)[name].startswith("dropped") for name in ("mkl", "xxhash", "cpython"))


@pytest.mark.parametrize(
    ("spec", "expected", "backend"),
    [
        ("pytorch=2.3.1=py3.10_cuda12.1_cudnn8.9.2_0", "torch==2.3.1", "cu121"),
        ("pytorch=2.4=cuda120_py311h123", "torch==2.4", "cu120"),
        ("pytorch=*=*cpu*", "torch", "cpu"),
        ("pytorch-cpu 2.1.*", "torch==2.1.*", "cpu"),
        ("numpy >= 1.24, <2", "numpy>=1.24,<2", None),
        ("numpy==1.26", "numpy==1.26", None),
        ("numpy 1.24.*|1.26.*", "numpy>=1.24,<1.27", None),
        ("numpy[version='>=1.24']", "numpy>=1.24", None),
    ],
)
def test_match_specifications(spec, expected, backend):
    file = read({"environment.yml": f"dependencies:\n- {spec}"})
    assert (texts(file.requirements), file.torch_backend) == ([expected], backend)


def test_condas_cuda_does_not_choose_the_build_of_pips_torch():
    assert read({"environment.yml": "dependencies: [cudatoolkit=11.3, {pip: [torch]}]"}).torch_backend is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: x\ndependencies: torch", ":2: `dependencies` must be a list"),
        ("dependencies:\n\t- torch", ":2: not valid YAML"),
        ("- dependencies", ":1: expected `dependencies:`"),
    ],
)
def test_a_bad_environment_is_named(text, message):
    with pytest.raises(InputError, match=f"^environment.yml{message}"):
        read({"environment.yml": text})


@pytest.mark.parametrize(
    "text",
    [
        "# packages in environment at /opt/env:\n# Name Version Build Channel\nmkl 2023.1.0 h213fc3f_46344\n"
        "python 3.10.14 h955ad1f_1\npytorch 2.3.1 py3.10_cuda12.1_cudnn8.9.2_0 pytorch\nxxhash 3.4.1 pypi_0 pypi\n",
        "# This file may be used to create an environment using:\nmkl=2023.1.0=h213fc3f_46344\n"
        "python=3.10.14=h955ad1f_1\npytorch=2.3.1=py3.10_cuda12.1_cudnn8.9.2_0\nxxhash=3.4.1=pypi_0\n",
        "@EXPLICIT\nhttps://example.org/mkl-2023.1.0-h213fc3f_46344.conda\nhttps://example.org/python-3.10.14-h9_1.conda\n"
        "https://example.org/pytorch-2.3.1-py3.10_cuda12.1_cudnn8.9.2_0.tar.bz2#00ff\n"
        "https://example.org/python-xxhash-3.4.1-py310h2372a71_0.conda\n",
    ],
)
def test_conda_listings_are_recognised_under_any_name(text):
    file = read({"requirements.txt": text})
    assert (file.kind, file.python, file.torch_backend) == ("conda-list", "==3.10.*", "cu121")
    assert texts(file.requirements) == ["torch==2.3.1", "xxhash==3.4.1"]


def test_pip_list_as_pasted():
    text = "$ pip list\nPackage Version Editable project location\n------- ------- ---\ntorch   2.1.0+cu118\n"
    file = read({"paste": text + "trlx    0.7.0   /src/trlx\n\n[notice] A new release of pip is available\n"})
    assert (texts(file.requirements), file.torch_backend) == (["torch==2.1.0+cu118", "trlx==0.7.0"], "cu118")
    assert [item.where.line for item in file.skipped] == [1, 7]
    assert file.listing


def test_terminal_colours_are_not_part_of_a_row():
    assert texts(read({"paste": "\x1b[1mpeft\x1b[0m     0.14.0\n"}).requirements) == ["peft==0.14.0"]


def test_an_empty_file_is_said_to_be_empty():
    assert skipped(read({"pip-list.txt": ""})) == {"pip-list.txt": "declares no dependencies"}


def test_rows_picked_out_of_a_listing_say_nothing_of_what_is_absent():
    file = read({"paste": "peft     0.14.0\ntorch    2.1.0\n"})
    assert (len(file.requirements), file.listing) == (2, False)
