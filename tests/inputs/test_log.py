import io
import json
import random

import pytest

from mlpin.errors import InputError
from mlpin.inputs.log import parse_log, read_log
from mlpin.inputs.stated import stated_python, stated_versions

ERROR = "TypeError: Accelerator.__init__() got an unexpected keyword argument 'logging_dir'"
PLAIN = f"""Traceback (most recent call last):
  File "train.py", line 3, in <module>
    trainer.train()
  File "/venv/lib/python3.10/site-packages/trlx/trainer/__init__.py", line 47, in setup
    Accelerator(logging_dir=folder)
    ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
{ERROR}
"""
NOTEBOOK = f"""---------------------------------------------------------------------------
TypeError                                 Traceback (most recent call last)
Cell In[4], line 3
      2 trainer = build()
----> 3 trainer.train()

File ~/venv/lib/python3.10/site-packages/trlx/trainer/__init__.py:47, in setup(self)
     45 except ImportError:
     46     raise ValueError("RuntimeError: not this one")
---> 47 Accelerator(logging_dir=folder)

{ERROR}
"""
COLAB = f"""[<ipython-input-4-3e7e>](https://localhost:8080/#) in <cell line: 3>()
----> 3 trainer.train()

1 frames
[/usr/lib/python3.10/dist-packages/trlx/trainer/__init__.py](https://localhost:8080/#) in setup(self)
---> 47 Accelerator(logging_dir=folder)

{ERROR}
"""
BOXED = f"""╭───── Traceback (most recent call last) ──────╮
│ /home/me/train.py:3 in <module>              │
│                                              │
│ ❱  3 trainer.train()                         │
│                                              │
│ /venv/lib/python3.10/site-packages/trlx/trai │
│ ner/__init__.py:47 in setup                  │
│                                              │
│   46 │   folder = "logs"                     │
│ ❱ 47 │   Accelerator(logging_dir=folder)     │
╰──────────────────────────────────────────────╯
{ERROR.replace(" argument", chr(10) + "argument")}
"""


def each_line(prefix, suffix=""):
    return "".join(f"{prefix}{line}{suffix}\n" for line in PLAIN.splitlines())


FORMS = {
    "plain": PLAIN,
    "notebook": NOTEBOOK,
    "colab": COLAB,
    "rich": BOXED,
    "ansi": each_line("\x1b[0;31m", "\x1b[0m"),
    "rank": each_line("[rank0]: "),
    "vllm": each_line("(EngineCore pid=67) ERROR 07-31 05:31:05 [core.py:410] "),
    "ci": each_line("2025-01-02T03:04:05.678Z "),
    "compose": each_line("trainer-1  | "),
    "quoted": "It fails:\n\n" + each_line("> ").replace("__init__", "**init**").replace("<", "&lt;") + "\nAny idea?",
    "fenced": f"```python\n{PLAIN}```\nThanks",
    "windows": PLAIN.replace("/venv/lib/python3.10", "C:/new/Lib").replace("/", "\\").replace("\n", "\r\n"),
    "json": json.dumps({"error": PLAIN}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_failure(form):
    [failure] = parse_log(FORMS[form]).failures
    assert " ".join(str(failure).split()).startswith(ERROR)
    assert [(frame.library, frame.source) for frame in failure.frames] == [
        ("", "trainer.train()"),
        ("trlx", "Accelerator(logging_dir=folder)"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_makes_no_difference(encoding):
    log = read_log(io.BytesIO(f"déjà vu\n{PLAIN}".encode(encoding)), "log")
    assert log.failures == parse_log(PLAIN).failures


def test_the_last_chain_comes_first_from_its_root_and_warnings_last():
    text = (
        "OSError: retrying\n\nx.py:1: UserWarning: old\n\nKeyError: root\n\n"
        "The above exception was the direct cause of the following exception:\n\nRuntimeError: wrapper\n"
    )
    assert [failure.kind for failure in parse_log(text).failures] == [
        "KeyError",
        "RuntimeError",
        "OSError",
        "UserWarning",
    ]


def test_an_error_is_found_anywhere_in_a_long_log():
    noise = [f"step {step}: ConnectionError: retry {step}\n" for step in range(20_000)]
    for at in random.Random(0).sample(range(len(noise)), 3):
        log = parse_log("".join([*noise[:at], PLAIN, *noise[at:]]))
        assert len(log.text) < 300_000
        assert any(str(failure).startswith(ERROR) and len(failure.frames) == 2 for failure in log.failures)


@pytest.mark.parametrize(("content", "problem"), [(b" \n", "2>&1"), (b"\x1f\x8b\x08", "archive")])
def test_what_is_no_log_is_refused(content, problem):
    with pytest.raises(InputError, match=problem):
        read_log(io.BytesIO(content), "log")


@pytest.mark.parametrize(
    "text",
    [
        "torch==2.4.1+cu121",
        "torch                2.4.1+cu121",
        "- PyTorch version (GPU?): 2.4.1+cu121 (True)",
        "- `torch` version: 2.4.1+cu121",
        "[pip3] torch==2.4.1+cu121",
        "Name: torch\nVersion: 2.4.1+cu121",
        "Successfully installed numpy-1.26.4 torch-2.4.1+cu121",
        "| torch | 2.4.1+cu121 |",
        "Try pip install torch==2.6.0\nI have torch 2.4.1+cu121. Does torch 2.5 work?",
    ],
)
def test_stated_versions(text):
    assert stated_versions(text, {"torch"}) == {"torch": "2.4.1+cu121"}


@pytest.mark.parametrize("text", ["torch>=2.6", "pytorch-lightning==2.4.0", "upgrade torch to at least v2.6"])
def test_a_bound_or_another_package_is_no_stated_version(text):
    assert stated_versions(text, {"torch"}) == {}


def test_stated_python():
    assert [stated_python(text) for text in (PLAIN, "- Python version: 3.9.18", ERROR)] == ["3.10", "3.9", None]
