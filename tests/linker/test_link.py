"""From a package's source to the rules under which it breaks."""

import pytest

from linking import link, space_of, terms

SPACE = space_of(lib=["old = 1", "old = new = 1", "new = 1"], extra=["", ""])
HELPERS = """
    import importlib.metadata, importlib.util, operator, os, sys
    from packaging import version
    from packaging.version import Version
    OPERATORS = {">=": operator.ge, "<": operator.lt}
    def _is_package_available(name):
        exists, found = importlib.util.find_spec(name) is not None, "N/A"
        if exists:
            try:
                found = importlib.metadata.version(name)
            except importlib.metadata.PackageNotFoundError:
                exists = False
        return exists, found
    _available, _version = _is_package_available("lib")
    def is_lib_available(least="1.0"):
        return _available and version.parse(_version) >= version.parse(least)
    def is_extra_available():
        return _is_package_available("extra")[0]
    def is_lib_version(sign, other):
        return OPERATORS[sign](Version(_version), Version(other))
    IS_NEW = _available and is_lib_version(">=", "2")
"""


def app(text, **others):
    head = "import os, sys, lib\nfrom packaging.version import Version\nfrom .helpers import *\n"
    names = "from .helpers import is_lib_available, is_extra_available, is_lib_version, IS_NEW\n"
    return {"__init__.py": head + names + text, "helpers.py": HELPERS, **{f"{k}.py": v for k, v in others.items()}}


def test_a_missing_name_reads_like_a_colleague():
    (rule,) = link("from lib import new", SPACE)
    assert (rule.id, rule.when, rule.breaks) == ("app:lib.new", {"app": "==1.0", "lib": "<2.0"}, ("app",))
    assert rule.why == "It imports new, which arrived in lib 2.0."
    assert rule.error == "ImportError: cannot import name 'new' from 'lib'"


@pytest.mark.parametrize(
    "text",
    [
        "try:\n    from lib import new\nexcept ImportError:\n    new = None",
        "try:\n    lib.new\nexcept AttributeError:\n    from lib import old",
        "try:\n    from lib import new\nexcept ImportError:\n    from lib import old",
        "with suppress(ImportError):\n    from lib import new",
        "if TYPE_CHECKING:\n    from lib import new",
        "def f():\n    from lib import new",
        "f = lambda: lib.new",
        "if hasattr(lib, 'new'):\n    lib.new",
        "x = lib.new if IS_NEW else lib.old",
        "x = IS_NEW and lib.new",
        "if is_lib_available('2.0'):\n    from lib import new",
        "if is_lib_version('<', '3'):\n    lib.old\nelse:\n    lib.new",
        "if tuple(map(int, lib.__version__.split('.')[:2])) >= (2, 0):\n    lib.new",
        "if Version(lib.__version__).major > 1:\n    lib.new",
        "if nobody_knows():\n    from lib import new",
        "if os.environ.get('OPT_IN'):\n    from lib import new",
        "lib.new = 1\nlib.new",
        "lib = object()\nlib.new",
        "if __name__ == '__main__':\n    lib.new",
    ],
)
def test_what_is_guarded_or_undecided_is_not_reported(text):
    assert link(app(text), SPACE) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f(a=lib.old): ...", {"lib": ">=3.0"}),
        ("def f(a: lib.old): ...", {"lib": ">=3.0"}),
        ("class A:\n    x = lib.old", {"lib": ">=3.0"}),
        ("if IS_NEW:\n    lib.old", {"lib": ">=3.0"}),
        ("if is_lib_available('1.0'):\n    from lib import new", {"lib": "<2.0"}),
        ("if is_extra_available():\n    from lib import new", {"lib": "<2.0", "extra": "*"}),
        ("if not is_extra_available():\n    from lib import new", {"lib": "<2.0", "extra": "absent"}),
        ("if sys.version_info >= (3, 12):\n    lib.new", {"lib": "<2.0", "python": ">=3.12"}),
        ("if nobody_knows() or is_lib_available():\n    lib.new", {"lib": "<2.0"}),
        ("try:\n    from lib import new\nexcept ImportError:\n    from lib import older", {"lib": "<2.0"}),
        ("import re\nif int(re.match(r'(\\d+)', lib.__version__).group(1)) - 1 > 0:\n    lib.old", {"lib": ">=3.0"}),
        ("if [int(x) for x in lib.__version__.split('.')] >= [2, 0]:\n    lib.old", {"lib": ">=3.0"}),
        ("if not IS_NEW:\n    raise ImportError('too old')", {"lib": "<2.0"}),
        ("assert is_lib_version('<', '3'), 'too new'", {"lib": ">=3.0"}),
        ("from x import require_version\nfor r in ['lib>=2.0']:\n    require_version(r)", {"lib": "<2.0"}),
    ],
)
def test_guards_become_terms(text, expected):
    assert terms(link(app(text), SPACE)) == [expected]


def test_annotations_that_are_never_evaluated():
    assert link("from __future__ import annotations\nimport lib\ndef f(a: lib.new): ...", SPACE) == []


def test_a_condition_carries_through_imports_and_circles():
    files = app(
        "if is_extra_available():\n    from . import a", a="from . import b", b="from . import a\nimport lib\nlib.new"
    )
    assert terms(link(files, SPACE)) == [{"lib": "<2.0", "extra": "*"}]


def test_a_lazy_name_breaks_only_itself_and_a_model_its_family():
    files = {
        "__init__.py": '_import_structure = {"a": ["A"], "b": ["B"], "models.gpt.modeling": ["GptModel"]}',
        "a.py": "from lib import new\nclass A: ...",
        "b.py": "class B: ...",
        "models/gpt/modeling.py": "from lib import old\nclass GptModel: ...",
    }
    assert {rule.id: rule.breaks for rule in link(files, SPACE)} == {
        "app:lib.new": ("app.A",),
        "app:lib.old": ("app.models.gpt",),
    }


def test_a_placeholder_for_a_disabled_backend_is_a_floor():
    text = """
_import_structure = {}
try:
    if not is_lib_available("2.0"):
        raise OptionalDependencyNotAvailable()
except OptionalDependencyNotAvailable:
    pass
else:
    _import_structure["trainer"] = ["Trainer"]
"""
    (rule,) = link(app(text, trainer="from lib import new\nclass Trainer: ..."), SPACE, main=["app.Trainer"])
    assert (terms([rule]), rule.breaks) == ([{"lib": "<2.0"}], ("app.Trainer",))
    assert "demands lib>=2.0" in rule.why


def test_only_what_a_constructor_certainly_runs_breaks_the_class():
    space = space_of(lib=["def f(a): ...", "def f(a, b, c, d, e): ..."])
    text = """
        import lib
        class Trainer:
            def __init__(self, flag):
                self._setup()
                if flag:
                    lib.f(c=1)
                    return
                lib.f(d=1)
            def _setup(self):
                lib.f(b=1)
            def other(self):
                lib.f(e=1)
    """
    (rule,) = link(text, space, main=["app.Trainer"])
    assert rule.breaks == ("app.Trainer",)
    assert rule.error == "TypeError: f() got an unexpected keyword argument 'b'"


def test_an_override_that_the_base_outgrew():
    base = "class Trainer:\n    def train(self):\n        self.log({})\n    def log(self, logs): ..."
    space = space_of(lib=[base, base.replace("log({})", "log({}, 0)")])
    text = "import lib\nclass Mine(lib.Trainer):\n    def log(self, logs): ..."
    (rule,) = link(text, space, main=["app.Mine"])
    assert (terms([rule]), rule.breaks) == ([{"lib": ">=2.0"}], ("app.Mine.train",))
    assert rule.error == "TypeError: Mine.log() takes 2 positional arguments but 3 were given"
    assert link(text.replace("logs)", "logs, *rest)"), space, main=["app.Mine"]) == []


def test_undeclared_imports_need_a_certain_distribution():
    assert terms(link("import rich, yaml, mystery, json", SPACE, declares={"pyyaml": ""})) == [{"rich": "absent"}]


def test_what_metadata_forbids_or_an_earlier_line_breaks_needs_no_rule():
    assert link("from lib import new", SPACE, declares={"lib": ">=2"}) == []
    space = space_of(lib=["", "a = 1", "a = b = 1"])
    assert [rule.id for rule in link("from lib import b, a", space)] == ["app:lib.b"]
    assert [rule.id for rule in link("from lib import a, b", space)] == ["app:lib.a", "app:lib.b"]


@pytest.mark.parametrize(
    "text",
    [
        "def f():\n    return f()\nif f():\n    lib.new",
        "a = b\nb = a\nif a:\n    lib.new",
        "x = " + "(" * 5000 + ")" * 5000,
        "x = 1" + " + 1" * 5000,
        "def f(s):\n    return f(f'{s}{s}')\nif f('x'):\n    lib.new",
    ],
    ids=range(5),
)
def test_endless_or_enormous_code_is_left_undecided(text):
    assert link(app(text), SPACE) == []


def test_a_package_that_vendors_through_the_path_needs_nothing_added():
    assert link("import sys\nsys.path.extend([vendored])\nimport rich", SPACE) == []
