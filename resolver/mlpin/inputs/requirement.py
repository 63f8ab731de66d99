"""One requirement, as pip takes it on a command line or in Requires-Dist.

Importing `packaging.requirements` would take a quarter of `check`'s time. So the common spellings of
specifiers and markers are recognised here, and packaging is asked only about the rest.
"""

from __future__ import annotations

import re

from mlpin.errors import InputError, Location
from mlpin.inputs.model import Wanted
from mlpin.inputs.text import brief
from mlpin.matrix.rule import canonical

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_HEAD = re.compile(rf"({NAME})\s*(?:\[([\w\s,.-]*)\])?\s*", re.ASCII)
_RELEASE = r"[0-9]+(?:\.[0-9]+)*"
_PLAIN_SPECIFIER = re.compile(rf"(?:[<>]=?|[=!]=|~=[0-9]+\.){_RELEASE}|[=!]={_RELEASE}(?:\.\*|\+[a-z0-9]+)")
_PLAIN_CLAUSE = re.compile(
    r"(?:python_(?:full_)?version|sys_platform|os_name|platform_(?:system|machine|python_implementation)|extra)"
    r""" ?(?:[<>]=?|[=!]=) ?(?:"[\w.*-]*"|'[\w.*-]*')"""
)
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def parse_requirement(text: str, where: Location | None = None) -> Wanted:
    """A local path is taken as written, relative to the working directory."""
    text = text.strip()
    head = _HEAD.match(text)
    rest = text[head.end() :] if head else text
    if head and rest.startswith("@") and (rest[1:2].isspace() or is_address(rest[1:])):
        return _direct(rest[1:].strip(), canonical(head[1]), _extras(head[2]), where)
    if is_address(text):
        return _direct(text, "", (), where)
    specifier, has_marker, marker = rest.partition(";")
    specifier = specifier.strip()
    if specifier.startswith("(") and specifier.endswith(")"):
        specifier = specifier[1:-1]
    valid = valid_specifier(specifier)
    if not head or valid is None:
        raise InputError(f"{brief(text)!r} is not a requirement{_hint(text, rest)}", where)
    return Wanted(
        name=canonical(head[1]),
        specifier=valid,
        extras=_extras(head[2]),
        marker=valid_marker(marker, where) if has_marker else "",
        where=where,
    )


def is_address(text: str) -> bool:
    """Whether this is a URL or a path, with no name before it."""
    word = re.split(r"[\s;\[<>=@]", text, maxsplit=1)[0]
    return word.startswith((".", "${")) or "/" in word or "\\" in word or word.lower().endswith(_ARCHIVES)


def valid_specifier(text: str) -> str | None:
    """The specifiers in their order and without spaces, or None if they are not PEP 440."""
    clauses = [clause.strip() for clause in text.split(",") if clause.strip()]
    if unusual := [clause for clause in clauses if not _PLAIN_SPECIFIER.fullmatch(clause)]:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            SpecifierSet(",".join(unusual))
        except InvalidSpecifier:
            return None
    return "".join(",".join(clauses).split())


def valid_marker(text: str, where: Location | None) -> str:
    text = text.strip()
    if not all(map(_PLAIN_CLAUSE.fullmatch, re.split(" and | or ", text))):
        from packaging.markers import Marker

        try:
            Marker(text).evaluate(context="lock_file" if re.search("extras|dependency_groups", text) else "metadata")
        except (ValueError, KeyError, RecursionError):  # `python_version ~= "3"` parses, and then cannot be compared
            raise InputError(f"{brief(text)!r} is not an environment marker", where) from None
    return text


def all_of(*markers: str) -> str:
    """The marker that holds where each of these does."""
    given = list(dict.fromkeys(filter(None, markers)))
    return " and ".join(
        f"({marker})" if len(given) > 1 and re.search(r"\bor\b", marker) else marker for marker in given
    )


def hull(sides: list[str]) -> str:
    """PEP 440 has no `or`, so this spans the alternatives, from the lowest one's floor to the highest one's top."""
    if len(sides) == 1:
        return sides[0]
    ordered = sorted(sides, key=lambda side: [(len(part), part) for part in re.findall("[0-9]+", side)])
    floors, tops = (side.split(",") for side in (ordered[0], ordered[-1]))
    bounds = [clause for clause in floors if clause.startswith(">")]
    bounds += [">=" + clause[2:].removesuffix(".*") for clause in floors if clause.startswith(("==", "~="))]
    bounds += [clause for clause in tops if clause.startswith("<")]
    for clause in tops:
        if series := re.fullmatch(r"==([0-9.]*?)([0-9]{1,20})\.\*|~=([0-9.]*?)([0-9]{1,20})\.[0-9]+", clause):
            bounds.append(f"<{series[1] or series[3] or ''}{int(series[2] or series[4]) + 1}")
        elif clause.startswith("=="):
            bounds.append("<=" + clause[2:])
    return ",".join(bound.partition("+")[0] for bound in bounds) if all(sides) else ""


def vcs_url(repository: str, revision: str, subdirectory: str, system: str = "git") -> str:
    """The address in pip's form, from the parts that other tools keep apart."""
    if "://" not in repository:  # git@host:path
        repository = "ssh://" + repository.replace(":", "/", 1)
    url = f"{system}+{repository.removeprefix(f'{system}+')}" + (revision and f"@{revision}")
    return url + (subdirectory and f"#subdirectory={subdirectory}")


def wheel_release(url: str) -> tuple[str, str] | None:
    """The name and version in the address of a wheel."""
    from urllib.parse import unquote

    filename = unquote(re.split(r"[/\\]", re.split("[?#]", url)[0])[-1])
    parts = filename.split("-")
    if filename.endswith(".whl") and len(parts) >= 5 and valid_specifier(f"=={parts[1]}"):
        return canonical(parts[0]), parts[1]
    return None


def _direct(text: str, name: str, extras: tuple[str, ...], where: Location | None) -> Wanted:
    url, *marker = re.split(r"(?<=\s);|;(?=\s)" if "://" in text else ";", text, maxsplit=1)
    url = url.strip()
    if bracketed := re.search(r"\[([\w\s,.-]*)\]$", url):
        url, extras = url[: bracketed.start()].rstrip(), extras + _extras(bracketed[1])
    if not url or ("://" in url and len(url.split()) > 1):
        raise InputError(f"{brief(text)!r} is not an address", where)
    wheel = wheel_release(url)
    return Wanted(
        name=name or (wheel[0] if wheel else _name_in(url, where)),
        specifier=f"=={wheel[1]}" if wheel else "",
        extras=extras,
        marker=valid_marker(marker[0], where) if marker else "",
        url=url,
        where=where,
    )


def _name_in(url: str, where: Location | None) -> str:
    """The name that an address gives away: in `#egg=`, or as its subdirectory, repository, archive or folder."""
    if stated := re.search(rf"[#&]egg=({NAME})", url) or re.search(rf"[#&]subdirectory=(?:[^&]*/)?({NAME})", url):
        return canonical(stated[1])
    if "://" in url:
        path = re.split("[?#]", url)[0].split("://", 1)[1].partition("/")[2]
        path = re.split(r"@|/(?:-/)?(?:archive|zipball|tarball)/", path)[0]
    else:
        from pathlib import Path

        path = Path(url).resolve().name
    last = re.sub(r"\.(git|zip|tgz|tar\.\w+)$", "", re.split(r"[/\\]", path.rstrip("/"))[-1])
    words = re.findall("[A-Za-z0-9]+", re.split(r"-v?[0-9]+\.", last)[0])
    if not words and "://" in url:
        raise InputError(f"cannot tell which package {brief(url)} is; write `NAME @ ` before it", where)
    return "-".join(words).lower() or "local-project"


def _extras(text: str | None) -> tuple[str, ...]:
    return tuple(canonical(extra) for extra in text.replace(",", " ").split()) if text else ()


def _hint(text: str, rest: str) -> str:
    if re.match(r"=\s*[0-9]", rest):
        return "; pin a version with ==, not ="
    if re.match(r"[!%]?pip3? install", text):
        return "; leave out `pip install`"
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "; the file has an unresolved merge conflict"
    if strange := re.search(r"[^\x00-\x7f]", text):
        return f"; it holds the character U+{ord(strange[0]):04X}"
    return ""
