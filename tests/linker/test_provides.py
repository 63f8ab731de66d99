"""What a release has, lacks, or leaves undecided."""

import pytest

from linking import space_of
from mlpin.linker import lookup

LAZY = """
    from typing import TYPE_CHECKING
    _import_structure = {"core": ["A"]}
    _import_structure["more"] = ["B"]
    _import_structure["more"].extend(["C"])
    sys.modules[__name__] = _LazyModule(__name__, _import_structure)
"""
GATHERED = {
    "__init__.py": 'structure = define_import_structure(Path(__file__).parent / "models", prefix="models")',
    "models/gpt/modeling_gpt.py": 'class A: ...\nclass Hidden: ...\n__all__ = ["A"]',
}
SERVED = """
    _OLD = {"A": 1}
    def __getattr__(name):
        if name in _OLD:
            return _OLD[name]
        if name == "gone":
            raise AttributeError("removed")
        raise AttributeError(name)
"""
STUBBED = {
    "__init__.py": "from lib._C import *\nfor n in dir(_C):\n    globals()[n] = 1",
    "_C.so": None,
    "_C/__init__.pyi": "float16: int",
    "storage.py": "def f():\n    return lib.uint16",
}


def has(files, dotted):
    answers = space_of(lib=[files]).explore(lambda world: isinstance(lookup.find(world, dotted, False), lookup.Place))
    return next(iter(answers), None)


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ("a, (b, *c) = f()", "c", True),
        ("a = 1\ndel a", "a", False),
        ("try:\n    from x import a\nexcept ImportError:\n    pass", "a", True),
        ("def f():\n    a = 1", "a", False),
        ("def f():\n    global a\n    a = 1", "a", True),
        ("if TYPE_CHECKING:\n    from x import a", "a", None),
        ("globals()['b'] = 1", "a", None),
        ("def broken(:", "a", None),
        ("from elsewhere import *", "a", None),
        ({"__init__.py": "from .m import *", "m.py": "a = _b = 1"}, "a", True),
        ({"__init__.py": "from .m import *", "m.py": "a = _b = 1"}, "_b", False),
        ({"__init__.py": "from .m import *", "m.py": "a = b = 1\n__all__ = ['b']"}, "a", False),
        ({"__init__.py": "from .m import *", "m.py": "from lib import *"}, "a", None),
        ({"__init__.py": "", "fast.cpython-311-x86_64-linux-gnu.so": None}, "fast.a", None),
        ({"__init__.py": "", "folder/m.py": "a = 1"}, "folder.m.a", True),
        (LAZY, "C", True),
        (LAZY, "D", False),
        (GATHERED, "A", True),
        (GATHERED, "Hidden", False),
        (SERVED, "A", None),
        (SERVED, "gone", False),
        (SERVED + "    for name in others: ...", "gone", False),
        ("def __getattr__(name):\n    return getattr(other, name)", "a", None),
        (STUBBED, "float16", True),
        (STUBBED, "float8", False),
        (STUBBED, "uint16", None),
        ({"__init__.py": "b = 1", "__init__.pyi": "def __getattr__(name): ..."}, "a", False),
        ({**STUBBED, "__init__.pyi": "def f[T]]"}, "float8", None),
        ("class A:\n    def m(self): ...\nclass B(A): ...", "B.m", True),
        ("class A:\n    def m(self): ...\nclass B(A): ...", "B.n", False),
        ("class A(Foreign): ...", "A.n", None),
        ("class A:\n    def __init__(self):\n        self.x = 1", "A().x", True),
        ("class A:\n    def __getattr__(self, name): ...", "A().x", None),
        ("import enum\nclass Task(str, enum.Enum):\n    LM = 'LM'", "Task.OTHER", False),
    ],
)
def test_a_name(files, name, expected):
    assert has(files, f"lib.{name}") is expected


CONFIGS = """
    from dataclasses import dataclass
    @dataclass
    class Base:
        a: int = 0
    @dataclass
    class Config(Base):
        b: int = 0
        c = 0
"""


@pytest.mark.parametrize(
    ("text", "callee", "keyword", "expected"),
    [
        ("def f(a, *, b): ...", "f", "b", True),
        ("def f(a, *rest): ...", "f", "rest", False),
        ("def f(a, **more): ...", "f", "b", None),
        ("@wraps_somehow\ndef f(a): ...", "f", "b", None),
        ("@deprecate_kwarg('old', new_name='a')\ndef f(a): ...", "f", "old", True),
        ("class A:\n    def __init__(self, a): ...\nclass B(A): ...", "B", "b", False),
        ("class A(metaclass=M):\n    def __init__(self, a): ...", "A", "b", None),
        (CONFIGS, "Config", "a", True),
        (CONFIGS, "Config", "c", False),
        (CONFIGS, "Base", "b", False),
    ],
)
def test_a_keyword(text, callee, keyword, expected):
    answers = space_of(lib=[text]).explore(lambda world: lookup.accepts(world, f"lib.{callee}", keyword).accepted)
    assert next(iter(answers), None) is expected


def test_a_module_that_an_import_hook_serves_is_not_called_missing():
    space = space_of(lib=["ALIASES = {'old': 'new'}\nsys.meta_path.append(Finder())"])
    assert space.explore(lambda world: lookup.missing_module(world, "lib.old")) == {}
    assert list(space.explore(lambda world: lookup.missing_module(world, "lib.other"))) == [("lib", "other", False)]
