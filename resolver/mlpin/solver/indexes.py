"""Which package indexes to use: the command line's, the files', uv's own, or pip's."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from configparser import Error, RawConfigParser
from dataclasses import dataclass
from pathlib import Path

from platformdirs import site_config_dir, user_config_path

from mlpin.errors import InputError, Location
from mlpin.files import parse_toml
from mlpin.inputs.text import read_text


@dataclass(frozen=True, slots=True)
class Indexes:
    main: str = ""
    """Empty for the default index."""
    uv_options: tuple[str, ...] = ()


def choose_indexes(stated: Sequence[str]) -> Indexes:
    """`stated` are `--option=value` words, of which the first `--index-url` counts."""
    values: dict[str, list[str]] = {"--index-url": [], "--extra-index-url": [], "--find-links": []}
    for option, _, value in (word.partition("=") for word in stated):
        values.setdefault(option, []).append(os.path.expandvars(value))
    main, extra = next(iter(values["--index-url"]), ""), values["--extra-index-url"]
    options = [f"--find-links={link}" for link in values["--find-links"]]
    if not main and (own := _uv_index()) is not None:
        return Indexes(own, (*options, *(f"--extra-index-url={url}" for url in extra)))
    if not main:
        pip = _pip_settings()
        main, extra = pip.get("index-url", ""), extra + pip.get("extra-index-url", "").split()
    if extra:  # as pip does: the best version of any index, and the main one's file where they tie
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        *first, last = dict.fromkeys([main or PYPI_SIMPLE_ENDPOINT, *extra])
        options += [
            *(f"--index={url}" for url in first),
            f"--default-index={last}",
            "--index-strategy=unsafe-best-match",
        ]
    elif main:
        options.append(f"--default-index={main}")
    return Indexes(main, tuple(options))


def _uv_index() -> str | None:
    """uv's main index if it has been told of any index, which is empty when only further ones were named."""
    if url := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return url
    for path in _uv_files():
        if path.is_file():
            table = parse_toml(read_text(path), str(path))
            table = table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table
            named = [index for index in table.get("index", []) if not index.get("explicit")]
            url = table.get("pip", {}).get("index-url") or table.get("index-url")
            if url or named:
                return str(url or next((index["url"] for index in named if index.get("default")), ""))
    return "" if os.environ.get("UV_INDEX") or os.environ.get("UV_EXTRA_INDEX_URL") else None


def _uv_files() -> Iterator[Path]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        yield Path(chosen)
    elif not os.environ.get("UV_NO_CONFIG"):
        yield from (
            folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml")
        )
        home = os.environ.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME") or Path.home() / ".config"
        yield from (Path(home, "uv/uv.toml"), Path("/etc/uv/uv.toml"))


def _pip_settings() -> dict[str, str]:
    """In pip's order, in which later sources win: https://pip.pypa.io/en/stable/topics/configuration/"""
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    folders = [*site_config_dir("pip", False, multipath=True).split(os.pathsep), "/etc"]
    if not (chosen and Path(chosen).exists()):
        folders += map(
            str, (Path.home() / ".pip", Path.home() / ".config/pip", user_config_path("pip", False, roaming=True))
        )
    folders.append(os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix)
    parser = RawConfigParser(strict=False)
    for path in [] if chosen == os.devnull else [*(Path(folder, name) for folder in folders), Path(chosen)]:
        try:
            parser.read_string(read_text(path) if path.is_file() else "")
        except Error:  # its message would quote the line, which may hold a password
            raise InputError("pip's configuration cannot be read", Location(str(path))) from None
    sections = (parser[section].items() for section in ("global", "install") if section in parser)
    settings = {key.replace("_", "-"): value for items in sections for key, value in items}
    variables = {"index-url": "PIP_INDEX_URL", "extra-index-url": "PIP_EXTRA_INDEX_URL"}
    return settings | {key: os.environ[variable] for key, variable in variables.items() if os.environ.get(variable)}
