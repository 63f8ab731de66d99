"""Addresses of repositories, archives and indexes, in the form that may be written down."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from mlpin.report.redact import redact

_VARIABLE = r"\$\{\w+\}"
_NO_SECRET = re.compile(rf"git|(?:[\w.-]+:)?{_VARIABLE}|{_VARIABLE}:{_VARIABLE}")
_SELECTOR = re.compile(rf"(?:at|download|file|filename|format|path|raw|ref|ref_type|sha|version)=.*|[\w-]+={_VARIABLE}")


def public(url: str) -> str:
    """Without credentials. `${VARIABLE}` stays, since installers expand it, and so does the user name for ssh.

    Of a query, only what is known to select a file stays: a signed address may call its secret anything.
    """
    parts = urlsplit(url)
    if not parts.netloc:
        return url
    user, _, host = parts.netloc.rpartition("@")
    harmless = _NO_SECRET.fullmatch(user) or (parts.scheme.endswith("ssh") and ":" not in user)
    query = "&".join(filter(_SELECTOR.fullmatch, parts.query.split("&")))
    before, _, after = redact(parts._replace(netloc=host, query=query).geturl()).partition("://")
    return f"{before}://{f'{user}@' if user and harmless else ''}{after}"


def revision(url: str) -> str:
    """The branch, tag or commit in a repository's address, if it names one."""
    return urlsplit(url).path.partition("@")[2]


def at_commit(url: str, commit: str) -> str:
    """A repository's address, fixed to a commit."""
    address, _, fragment = url.partition("#")
    kept = "&".join(part for part in fragment.split("&") if part.startswith("subdirectory="))
    return f"{address.removesuffix(f'@{revision(url)}')}@{commit}" + (kept and f"#{kept}")


def is_unpinned_repository(url: str) -> bool:
    return url.startswith("git+") and not revision(url)
