"""For tests that run programs in real environments, made from the loopback index of a `World`."""

import os
import subprocess
import sys
import time
from pathlib import Path

from mlpin.solver.uv import run_uv

PYTHON = "{}.{}".format(*sys.version_info)
SLEEPER = """
import os, pathlib, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
os.rename("pids.tmp", "pids")
time.sleep(60)
"""


def environment(world, *requirements):
    run_uv("venv", "--python", sys.executable, "env").check_returncode()
    if requirements:
        run_uv(
            "pip", "install", "--python", "env", "--default-index", world.index.url, *requirements
        ).check_returncode()
    return "env"


def leftovers(world):
    """What is in mlpin's cache, apart from the bytecode that it keeps on purpose."""
    return [path.name for path in world.project.parent.glob("cache/*") if path.name != "bytecode"]


def interrupted(words, signal):
    """Signal mlpin once it runs SLEEPER. Returns its exit code, and which of the two sleepers outlived it."""
    scratch = Path("scratch").absolute()
    scratch.mkdir()
    start = (
        "import signal, sys; from mlpin.cli import main; signal.signal(2, signal.default_int_handler); sys.exit(main())"
    )
    process = subprocess.Popen([sys.executable, "-c", start, *words], env={**os.environ, "TMPDIR": str(scratch)})
    while not Path("pids").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal)
    code = process.wait()
    assert [path for path in scratch.iterdir() if path.name.startswith("mlpin")] == []
    states = (
        subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True)
        for pid in Path("pids").read_text().split()
    )
    return code, [state.stdout for state in states if state.stdout.strip() and not state.stdout.startswith(b"Z")]
