"""What a name is bound to, as one line of text, so that equal shapes compare equal between releases.

(empty)             something, of which nothing more is known
?                   perhaps something
= a.b.c             another name for `a.b.c`
~ a.b.c             the same, imported only when it is first asked for
def a b * c **      a function; `*` is `*args`, `|` a bare `*`, and `**` is `**kwargs`
class a.B @ ?       a class and its bases; `@` marks a dataclass, and `?` one that may have more than is written
field               a parameter of a dataclass
text abc            a string constant in a class, such as the value of an enum's member
calls f:2:k g:1:    under `Class.method()`: each caller, with the count of its arguments and their keywords
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from mlpin.linker.uses import Function, branches, dotted

PERHAPS = "?"

_HARMLESS = re.compile(
    r"(^|\.)(staticmethod|classmethod|abstractmethod|overload|final|dataclass|lru_cache|cache|contextmanager|no_grad"
    r"|requires|export|deprecated?|deprecate_kwarg|experimental|\w*docstrings?\w*|total_ordering|unique)$"
)
_ADDS_NOTHING = frozenset({"object", "abc.ABC", "typing.Generic"})
_INSTANCE_ATTRIBUTE = re.compile(r"self\.(\w+)(?=(?:: [^=\n]+|(?:, [\w.]+)+)? ?=[^=])")
_SETS_ANYTHING = ("setattr(self", "self.__dict__", "def __getattr")


def _decorators(node: Function | ast.ClassDef) -> list[str]:
    return [dotted(each.func if isinstance(each, ast.Call) else each) or "" for each in node.decorator_list]


def function_shape(node: Function) -> str:
    """A decorator may change the signature, so only those known not to are looked through."""
    if not all(map(_HARMLESS.search, _decorators(node))):
        return ""
    spec = node.args
    renamed = [
        str(call.args[0].value)
        for call in node.decorator_list
        if isinstance(call, ast.Call) and (dotted(call.func) or "").endswith("deprecate_kwarg")
        if call.args and isinstance(call.args[0], ast.Constant)
    ]
    named = [*(argument.arg for argument in spec.kwonlyargs), *renamed]
    words = ["def", *(argument.arg for argument in (*spec.posonlyargs, *spec.args))]
    words += ["*"] if spec.vararg else ["|"] if named else []
    return " ".join([*words, *named, *(["**"] if spec.kwarg else [])])


def class_shape(node: ast.ClassDef, text: str, resolve: Callable[[ast.expr], str | None]) -> str:
    """`text` is the class's whole source."""
    plain = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
    bases = [resolve(base) or ("object" if dotted(base) == "object" else "unknown") for base in plain]
    decorators = _decorators(node)
    words = ["class", *(base for base in bases if base not in _ADDS_NOTHING)]
    words += ["@"] if any(name.endswith("dataclass") for name in decorators) else []
    if node.keywords or not all(map(_HARMLESS.search, decorators)):
        words.append("unknown")
    return " ".join([*words, *([PERHAPS] if any(word in text for word in _SETS_ANYTHING) else [])])


def members(node: ast.ClassDef, text: str) -> dict[str, str]:
    found = dict.fromkeys(_INSTANCE_ATTRIBUTE.findall(text.replace(" cls.", " self.")), "")
    assigned, written = set(found), set()
    for name, shape in _members(node.body):
        changes = name in written or (name in assigned and shape.startswith("text"))
        found[name] = "" if changes and found[name] != "field" else shape
        written.add(name)
    return found


def _members(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for node in body:
        if isinstance(node, Function):
            yield node.name, function_shape(node)
        elif isinstance(node, ast.ClassDef):
            yield node.name, ""
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, "field"
        elif isinstance(node, ast.Assign):
            value = node.value.value if isinstance(node.value, ast.Constant) else None
            shape = f"text {value}" if isinstance(value, str) and re.fullmatch(r"[\w-]{1,40}", value) else ""
            names = (name for target in node.targets for name in ast.walk(target) if isinstance(name, ast.Name))
            yield from ((name.id, shape) for name in names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((alias.asname or alias.name, "") for alias in node.names)
        else:
            yield from ((name, "") for block, _ in branches(node, ()) for name, _ in _members(list(block)))


def own_calls(node: ast.ClassDef) -> dict[str, str]:
    """How the methods of a class call each other, which is what an override has to accept."""
    calls: dict[str, set[str]] = defaultdict(set)
    for method in node.body:
        if not isinstance(method, Function):
            continue
        for call in ast.walk(method):
            if isinstance(call, ast.Call) and (name := dotted(call.func) or "").rpartition(".")[0] == "self":
                count = sum(not isinstance(argument, ast.Starred) for argument in call.args)
                keywords = ",".join(keyword.arg for keyword in call.keywords if keyword.arg)
                calls[name.removeprefix("self.")].add(f"{method.name}:{count}:{keywords}")
    return {f"{name}()": " ".join(["calls", *sorted(shapes)]) for name, shapes in calls.items()}


def takes(shape: str, keyword: str) -> bool | None:
    """Whether a function accepts a keyword. One with `**kwargs` may hand it to something that does not."""
    kind, *words = shape.split() or [""]
    return None if kind != "def" else True if keyword in words else None if "**" in words else False


def positions(shape: str) -> int | None:
    """How many positional arguments a function takes; None for any number."""
    words = shape.split()[1:]
    return None if "*" in words else next((at for at, word in enumerate(words) if word in ("|", "**")), len(words))
