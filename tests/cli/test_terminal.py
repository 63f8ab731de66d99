import os
import subprocess
import sys
from contextlib import suppress

import pytest

from mlpin.cli import COMMANDS, main


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns(command, capsys):
    with suppress(SystemExit):
        main([command, "--help"])
    assert 0 < max(map(len, capsys.readouterr().out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("encoding", "heading"), [("ascii", r"\u6a21.txt - Python"), ("cp1252", r"\u6a21.txt · Python")]
)
def test_a_locale_that_lacks_a_character_still_gets_the_report(world, encoding, heading):
    words = [sys.executable, "-m", "mlpin", "check", world.file("模.txt", "core==2.0")]
    done = subprocess.run(words, env={**os.environ, "PYTHONIOENCODING": encoding}, capture_output=True, check=True)
    assert done.stdout.decode(encoding).startswith(heading)


@pytest.mark.parametrize("word", ["https://ann:s3cret@example.org/r.txt", "--index=https://ann:s3cret@example.org"])
def test_a_slip_is_one_line_without_the_credential(word, capsys):
    with suppress(SystemExit):
        assert main(["check", word]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "s3cret" not in line


def test_a_system_error_names_the_file(world, monkeypatch):
    monkeypatch.setenv("MLPIN_CACHE_DIR", world.file("not-a-folder"))
    code, printed = world.text("verify", world.file("requirements.txt", "core==2.0"))
    assert code == 2
    assert "not-a-folder" in printed and "Errno" not in printed
