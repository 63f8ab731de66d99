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
