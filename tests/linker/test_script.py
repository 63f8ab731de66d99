from textwrap import dedent

import pytest

from linking import space_of
from mlpin.linker.needs import Needs
from mlpin.linker.script import misses, script_uses

ARGUMENTS = "from dataclasses import dataclass\n@dataclass\nclass Arguments:\n    {}: int = 0\n"
TRAINER = "class Trainer:\n    def train(self):\n        self.loss(1{})\n"
SPACE = space_of(
    lib=[ARGUMENTS.format("old") + TRAINER.format("") + "Adam = 1", ARGUMENTS.format("new") + TRAINER.format(", n=1")],
    top=["import lib\nfrom dataclasses import dataclass\n@dataclass\nclass Config(lib.Arguments): ..."],
)


def found(text):
    text = dedent(text)
    return [
        (miss.use.line, miss.failure.package, SPACE.term("lib", miss.cube["lib"]), miss.certain)
        for miss in misses(text, script_uses(text), Needs(SPACE))
    ]


def test_lines_and_releases():
    text = """\
        from lib import Adam, Trainer
        from top import Config
        def main():
            Config(
                new=1)
        class Mine(Trainer):
            def loss(self, batch): ...
    """
    assert found(text) == [(1, "lib", ">=2.0", True), (5, "lib", "<2.0", False), (7, "lib", ">=2.0", True)]


@pytest.mark.parametrize(
    "text",
    [
        "if lib.__version__ < '2':\n    lib.Adam",
        "def f():\n    modern = parse(lib.__version__) > v\n    if not modern:\n        lib.Adam",
        "def f():\n    if 'old' in inspect.signature(lib.Arguments).parameters:\n        lib.Arguments(old=1)",
        "try:\n    import x\n    OK = True\nexcept ImportError:\n    OK = False\nif OK:\n    lib.Adam",
        "def f(lib):\n    lib.Adam",
        "from .lib import Adam",
    ],
)
def test_code_that_adapts_is_left_alone(text):
    assert found(f"import lib\n{text}") == []


def test_an_ordinary_branch_is_reported_as_uncertain():
    assert found("import lib\nif args.fast:\n    lib.Adam") == [(3, "lib", ">=2.0", False)]


def test_what_is_not_python():
    assert script_uses("print 'a'") is None
