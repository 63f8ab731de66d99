"""The versions that a log or a bug report states: `pip list`, `transformers env`, `collect_env` and the like."""

from __future__ import annotations

import re
from collections.abc import Container

from mlpin.matrix.axis import is_version
from mlpin.matrix.rule import canonical

_VERSION = r"v?(?P<version>\d{1,4}(?:\.\d{1,6}){1,3}(?:\.?(?:a|b|rc|dev|post)\d{1,9}){0,2}(?:\+\w[\w.]{0,40}(?<!\.))?)"
_STATED = re.compile(
    r"(?<![\w./-])(?P<name>[A-Za-z][\w-]{0,30}?)"
    r"(?:(?:\.__version__|`? [Vv]ersion(?: \(\w+\?\))?)?[`*]{0,2} *(?:==|[:=|]| ) *[`'\"]?|-|\nVersion: )" + _VERSION
)
_ADVICE = re.compile(
    r"^.*\b(?:pip3?|conda|uv) (?:install|add)\b.*|^(?:Collecting|Found existing|Uninstalling) .*", re.M
)
_ALIASES = {"pytorch": "torch", "hf-hub": "huggingface-hub"}


def stated_versions(text: str, names: Container[str]) -> dict[str, str]:
    """The first mention of each counts: in a thread that is the reporter's, and later ones are advice."""
    found: dict[str, str] = {}
    for match in _STATED.finditer(_ADVICE.sub("", text)):
        name = _ALIASES.get(canonical(match["name"]), canonical(match["name"]))
        if name in names and is_version(match["version"]):
            found.setdefault(name, match["version"])
    return found


def stated_python(text: str) -> str | None:
    """Major and minor, from the paths in a traceback or else from a line that gives it."""
    found = re.search(r"/[Pp]ython3\.?(\d{1,2})/", text) or re.search(
        r"^\W{0,4}[Pp]ython(?: [Vv]ersion)?[ :=]{1,30}3\.(\d{1,2})\b", text, re.M
    )
    return f"3.{found[1]}" if found else None


def stated_platform(text: str) -> str | None:
    if re.search(r"\b[A-Z]:/\w|Platform: Windows", text):
        return "windows"
    return "macos" if re.search(r"/opt/homebrew/|Platform: macOS", text) else None
