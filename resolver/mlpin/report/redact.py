"""Takes credentials, and if asked home folders, out of text that is about to be shown."""

from __future__ import annotations

import os
import re

MASK = "****"

# A password may hold a raw `/` or `@`. A port, as in host:8080/repository.git@main, is not one.
_USER_INFO = re.compile(r"""(?<=://)(?:[^\s/:\[]*:(?![0-9]+/)[^\s@]{0,4096}@)?(?:[^\s/@'"]*@)*(?<=@)""")
_HARMLESS_USER = re.compile(r"git@(?:[\w.-]+:[\w./-]+\.git@)?|(?:\$\{\w+\}|[\w.-]+(?=:\$))(?::\$\{\w+\})?@")
_IN_QUERY = re.compile(
    r"""([?&;][\w.-]{0,40}(?:token|key|secret|sig|signature|pass|password|auth|credential|jwt)=)(?!\$\{)[^\s&#'"]+""",
    re.IGNORECASE,
)
_IN_PATH = re.compile(r"""(anaconda\.\w+/t/|dl\.cloudsmith\.io/(?!public/|basic/))[^\s/]+""")
_TOKEN = re.compile(r"\b(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|pypi-Ag)[\w-]{20,})")
_ANY_HOME = re.compile(r"""(?:(?<![\w.~-])/(?:home|Users)/|\b[A-Za-z]:[\\/]+Users[\\/]+)[^\s/\\'":]+""")


def redact(text: str, *, homes: bool = False) -> str:
    """`${VARIABLE}` and ssh's `git@` stay, since they are no secret. With `homes`, a home folder becomes `~`."""
    text = _USER_INFO.sub(lambda found: found[0] if _HARMLESS_USER.fullmatch(found[0]) else f"{MASK}@", text)
    text = _TOKEN.sub(MASK, _IN_PATH.sub(rf"\1{MASK}", _IN_QUERY.sub(rf"\1{MASK}", text)))
    if homes:
        if len(home := os.path.expanduser("~").rstrip("/\\")) > 1:  # noqa: PTH111 (Path.home raises without a home)
            text = re.sub(rf"(?<![\w.~-]){re.escape(home)}(?![\w.-])", "~", text)
        text = _ANY_HOME.sub("~", text)
    return text
