"""Input past a limit is refused within a cap on memory and CPU, and below it the work grows linearly."""

import cProfile
import pstats
import subprocess
import sys
from pathlib import Path

import pytest

from mlpin.checking.run import check
from projects import read, texts, write

DEEP = 200_000
TOO_MUCH = {
    "cycle": (
        {"a.txt": "-r b.txt", "b.txt": "\n-c ./a.txt"},
        "b.txt:2: the includes form a cycle: a.txt -> b.txt -> a.txt",
    ),
    "includes": ({f"{n}.txt": f"-r {n + 1}.txt" for n in range(40)}, "more than 32 levels"),
    "toml arrays": ({"pyproject.toml": "a = " + "[" * DEEP}, "more than 32 levels"),
    "toml keys": ({"uv.lock": "a" + ".a" * DEEP + " = 1"}, "more than 32 levels"),
    "yaml": ({"environment.yml": "dependencies: " + "[" * DEEP}, "nest"),
    "yaml, a little": ({"environment.yml": "dependencies: " + "[" * 40 + "]" * 40}, "more than 32 levels"),
    "aliases": (
        {
            "environment.yml": "dependencies: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
        },
        "more than 20 aliases",
    ),
    "setup.py": ({"setup.py": "setup(install_requires=" + "[" * DEEP}, "setup.py"),
    "binary": ({"requirements.txt": b"\x7fELF\0\0"}, "is not text"),
}


def capped_check(path):
    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (200 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    done = subprocess.run(
        [sys.executable, "-m", "mlpin", "check", path], preexec_fn=cap, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused(case):
    files, message = TOO_MUCH[case]
    write(".", files)
    assert message in capped_check(next(iter(files)))


def test_a_100_mb_file_is_refused():
    with Path("requirements.txt").open("wb") as file:
        file.truncate(100 * 2**20)
    assert "larger than the limit of 32 MB" in capped_check("requirements.txt")


def test_what_doubles_at_each_step_is_read_once():
    includes = {f"{n}.txt": f"-r {n + 1}.txt\n" * 2 for n in range(30)} | {"30.txt": "peft"}
    lists = "".join(f"a{n + 1} = a{n} + a{n}\n" for n in range(60))
    script = {"setup.py": f"a0 = ['peft']\n{lists}setup(install_requires=a60)"}
    image = {"Dockerfile": "FROM ubuntu\nENV A=x\n" + "ENV A=$A$A\n" * 60 + "RUN pip install peft"}
    for files in (includes, script, image):
        assert texts(read(files).requirements) == ["peft"]


@pytest.mark.parametrize(
    ("name", "head", "line"),
    [
        ("requirements.txt", "", "{}=={}\n"),
        ("pyproject.toml", "[tool.poetry.dependencies]\n", '{} = "{}"\n'),
        ("uv.lock", "", '[[package]]\nname = "{}"\nversion = "{}"\n'),
        ("environment.yml", "dependencies:\n", "- {}={}\n"),
        ("Dockerfile", "FROM ubuntu\n", "RUN pip install {}=={}\n"),
    ],
)
def test_ten_times_the_pins_take_at_most_ten_times_the_calls(name, head, line):
    def calls(pins):
        clash = line.format("transformers", "4.44.2") + line.format("tokenizers", "0.15.2")  # so that a fix is sought
        write(".", {name: head + clash + "".join(line.format(f"package-{n}", "1.0.0") for n in range(pins))})
        with cProfile.Profile() as profile:
            (verdict,) = check(name).verdicts
        assert sum(name.startswith("package-") for name in verdict.subject.versions) == pins
        assert "tokenizers" in verdict.fix.pins
        return pstats.Stats(profile).total_calls

    calls(1)  # so that imports are not counted
    few = 500 if name == "requirements.txt" else 100  # profiling is slow, and only the reader differs
    assert calls(10 * few) <= 10 * calls(few)
