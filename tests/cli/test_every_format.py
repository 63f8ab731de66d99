"""One broken pair gives one finding, whatever file it is written in and however that was saved."""

import json
from pathlib import Path

import pytest

from mlpin.cli import main
from projects import BROKEN_PAIR, VARIANTS, write

# A rule of the project's own, so that this tests the path from file to report and not the knowledge.
SETTINGS = """[tool.mlpin]
python-version = "3.11"
[[tool.mlpin.rule]]
id = "the-pair"
when = { peft = "==0.14.0", transformers = "<4.43" }
why = "It imports EncoderDecoderCache."
"""


@pytest.mark.parametrize("name", BROKEN_PAIR)
def test_the_same_finding_at_the_right_line(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, line = BROKEN_PAIR[name]
    path = Path("größe 大", name)
    for variant, saved in VARIANTS.items():
        write(".", {"pyproject.toml": SETTINGS, path: saved(text)})
        assert main(["check", "größe 大", "--format", "json"]) == 1
        (finding,) = (one for one in json.loads(capsys.readouterr().out)["findings"] if one["id"] == "the-pair")
        assert (finding["severity"], finding["packages"]) == ("error", ["peft", "transformers"]), variant
        assert (finding["file"], finding["line"]) == (str(path), line), variant


def test_a_bare_torch_is_predicted_at_the_last_release_that_its_index_has(tmp_path, capsys):
    write(tmp_path, {"requirements.txt": "--index-url https://download.pytorch.org/whl/cu118\ntorch\n"})
    main(["check", str(tmp_path), "--python-version", "3.11", "--format", "json"])
    assert json.loads(capsys.readouterr().out)["checked"][0]["predicted"]["torch"] == "2.7.1"


def test_an_override_does_not_loosen_the_pin_in_a_lock(tmp_path, capsys):
    lock = BROKEN_PAIR["uv.lock"][0] + '[manifest]\noverrides = [{ name = "transformers", specifier = ">=4" }]\n'
    write(tmp_path, {"uv.lock": lock, "pyproject.toml": SETTINGS})
    main(["check", str(tmp_path), "--format", "json"])
    assert "the-pair" in [finding["id"] for finding in json.loads(capsys.readouterr().out)["findings"]]
