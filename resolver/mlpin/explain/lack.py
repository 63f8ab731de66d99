"""What an error says is missing, and who asked for it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from mlpin.explain.model import callers, distribution, package_of
from mlpin.inputs.log import Failure

Form = Literal["name", "module", "keyword", "member", "model"]

_FORMS: tuple[tuple[Form, str], ...] = (
    ("name", r"cannot import name '?(?P<name>\w+)'? from '?(?P<owner>[\w.]*\w)"),
    ("name", r"module '?(?P<owner>[\w.]+)'? has no attribute '?(?P<name>\w+)"),
    ("module", r"No module named '?(?P<owner>\w+(?:\.\w+)*)\.(?P<name>\w+)"),
    ("keyword", r"(?P<owner>(?:\w+\.)?\w+)\(\) got an unexpected keyword argument '?(?P<name>\w+)"),
    ("member", r"(?P<owner>[A-Z]\w+)'? (?:object )?has no attribute '?(?P<name>\w+)"),
    ("model", r"(?P<owner>has model type|^KeyError:) '(?P<name>[a-z][a-z0-9_-]+)'"),
)


@dataclass(frozen=True, slots=True)
class Lack:
    form: Form
    owner: str
    """The module, function or class that lacks it."""
    name: str

    @property
    def is_imported(self) -> bool:
        return self.form in ("name", "module")

    @property
    def top(self) -> str:
        return self.owner.partition(".")[0]


def lack_in(failure: Failure) -> Lack | None:
    text = str(failure).replace("`", "'")
    signs = ("import name", "no attribute", "No module", "unexpected keyword", "model type", "KeyError")
    if any(sign in text for sign in signs):
        for form, expression in _FORMS:
            if found := re.search(r"(?<!\w)" + expression, text):
                return Lack(form, found["owner"], found["name"])
    return None


def asker(lack: Lack, failure: Failure, provider: str) -> str | None:
    """The package that asked `provider` for it: empty for the user's own code, None if the traceback does not show."""
    importing = "import name" in failure.message or lack.form == "module"
    for frame in callers(failure):
        package = package_of(frame)
        if package == provider and not importing:  # its `__getattr__`, or a wrapper of the callee
            continue
        return package or ("" if _could_ask(frame.source, lack) else None)
    return None


def is_asked_elsewhere(lack: Lack, failure: Failure, covered: bool) -> bool:
    """Whether the innermost frame is beyond doubt the one that asked, though a paste often leaves frames out.

    With `covered`, that frame is of a package whose needs are known, so it has to show its line.
    """
    return asker(lack, failure, distribution(lack.top)) is not None and (
        not covered or _could_ask(callers(failure)[0].source, lack)
    )


def _could_ask(line: str, lack: Lack) -> bool:
    """An import of something else only led there. So did `trainer.train()`, unless its class lacks the name."""
    if lack.is_imported and line.startswith(("import ", "from ")):
        return lack.top in line or lack.name in line
    return any(word in line for word in (lack.name, lack.top, "**", "trust_remote_code")) or line.endswith(("(", ","))
