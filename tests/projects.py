"""Small projects for the tests of the readers, `--fix` and the hooks."""

from pathlib import Path

from mlpin.inputs.project import read_project


def write(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read(files, **selection):
    """Write the files into the working directory, and read the first."""
    write(".", files)
    (file,) = read_project([Path(next(iter(files)))], **selection).files
    return file


def texts(requirements):
    return [str(wanted) for wanted in requirements]


def lines(file):
    return {wanted.name: wanted.where.line for wanted in file.requirements}


def skipped(file):
    return {item.text: item.reason for item in file.skipped}


# peft 0.14.0 beside transformers 4.36.2 in every format, with the line that holds peft.
BROKEN_PAIR = {
    "requirements.txt": ("# the stack\npeft==0.14.0\ntransformers==4.36.2\nhuggingface-hub==0.26.0\n", 2),
    "pyproject.toml": (
        '[project]\nname = "demo"\ndependencies = [\n  "peft==0.14.0",\n  "transformers==4.36.2",\n'
        '  "huggingface-hub==0.26.0",\n]\n',
        4,
    ),
    "poetry/pyproject.toml": (
        '[tool.poetry.dependencies]\npeft = "0.14.0"\ntransformers = { version = "4.36.2" }\n'
        'huggingface-hub = "==0.26.0"\n',
        2,
    ),
    "setup.cfg": (
        "[options]\ninstall_requires =\n    peft==0.14.0\n    transformers==4.36.2\n    huggingface-hub==0.26.0\n",
        3,
    ),
    "setup.py": (
        'from setuptools import setup\nsetup(install_requires=[\n  "peft==0.14.0",\n  "transformers==4.36.2",\n'
        '  "huggingface-hub==0.26.0",\n])\n',
        3,
    ),
    "pylock.toml": (
        'lock-version = "1.0"\ncreated-by = "test"\n[[packages]]\nname = "peft"\nversion = "0.14.0"\n'
        '[[packages]]\nname = "transformers"\nversion = "4.36.2"\n'
        '[[packages]]\nname = "huggingface-hub"\nversion = "0.26.0"\n',
        5,
    ),
    "uv.lock": (
        'version = 1\n[[package]]\nname = "peft"\nversion = "0.14.0"\ndependencies = [{ name = "huggingface-hub" }]\n'
        '[[package]]\nname = "transformers"\nversion = "4.36.2"\n'
        '[[package]]\nname = "huggingface-hub"\nversion = "0.26.0"\n'
        '[[package]]\nname = "demo"\nsource = { virtual = "." }\n'
        'dependencies = [{ name = "peft" }, { name = "transformers" }]\n',
        4,
    ),
    "poetry.lock": (
        '[[package]]\nname = "peft"\nversion = "0.14.0"\ngroups = ["main"]\n'
        '[[package]]\nname = "transformers"\nversion = "4.36.2"\ngroups = ["main"]\n'
        '[[package]]\nname = "huggingface-hub"\nversion = "0.26.0"\ngroups = ["main"]\n',
        3,
    ),
    "environment.yml": (
        "dependencies:\n  - transformers=4.36.2\n  - pip:\n    - peft==0.14.0\n    - huggingface-hub==0.26.0\n",
        4,
    ),
    "pip-list.txt": (
        "Package         Version\n--------------- -------\nhuggingface-hub 0.26.0\npeft            0.14.0\n"
        "transformers    4.36.2\n",
        4,
    ),
    "conda-list.txt": (
        "# Name   Version   Build  Channel\nhuggingface-hub 0.26.0 pypi_0 pypi\npeft 0.14.0 pypi_0 pypi\n"
        "transformers 4.36.2 pyhd8ed1ab_0 conda-forge\n",
        3,
    ),
    "Dockerfile": (
        "FROM ubuntu\nRUN pip install \\\n    peft==0.14.0 \\\n    transformers==4.36.2 huggingface-hub==0.26.0\n",
        3,
    ),
}


def _noted(text):
    return text + "# größer, 大きい\n"


VARIANTS = {
    "as written": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "letter case": lambda text: text.replace("peft", "PEFT").replace("transformers", "Transformers").encode(),
    "underscores": lambda text: text.replace("huggingface-hub", "huggingface_hub").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "non-ascii comment": lambda text: _noted(text).encode(),
    "cp1252 comment": lambda text: _noted(text).encode("cp1252", "ignore"),
}
