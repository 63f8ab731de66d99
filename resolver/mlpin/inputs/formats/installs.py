"""The install commands in a shell script, and what each does to the packages that are already there."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.inputs.formats.conda import add_spec
from mlpin.inputs.formats.draft import Draft, backend_of
from mlpin.inputs.formats.requirements import SHORT_OPTIONS, VALUE_OPTIONS, apply_option
from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import parse_requirement
from mlpin.matrix.rule import canonical

_TOKEN = re.compile(r"""\\\n|#.*|(?:"[^"]*"|'[^']*'|\$\([^()]*\)|\\.|[^\s"';&|()<>\\]+)+|[0-9]?[<>]+&?|[\n;&|()]""")
_INSTALLER = re.compile(r"(pip)[0-9.]*|(?:micro)?(mamba|conda)")
_PIP_VALUES = {*VALUE_OPTIONS, "--cache-dir", "--target", "-t", "--prefix", "--root", "--src", "--upgrade-strategy"}
_PIP_VALUES |= {"--timeout", "--default-timeout", "--retries", "--proxy", "--cert", "--log", "--progress-bar", "-p"}
_PIP_VALUES |= {"--root-user-action", "--python", "--platform", "--python-version", "--index-strategy", "--link-mode"}
_PIP_VALUES |= {"--torch-backend", "--index", "--default-index", "--extra", "--group", "--override", "--exclude-newer"}
_CONDA_VALUES = {"-c", "--channel", "-n", "--name", "-p", "--prefix", "-f", "--file", "--solver"}


@dataclass(frozen=True, slots=True)
class Command:
    installer: str
    """`pip`, `uninstall` or `conda`."""
    python: str
    """The version in `python3.10 -m pip` or `pip3.10`."""
    words: tuple[tuple[str, Location], ...]
    folder: str


def split_commands(script: str, folder: str, where: Location) -> Iterator[Command]:
    words: list[tuple[str, Location]] = []
    line, redirected = where.line or 1, False
    for token in _TOKEN.findall(script + "\n\n"):
        if token in "\n;&|()":
            if len(words) == 2 and words[0][0] == "cd":
                folder = posixpath.join(folder, words[1][0])
            elif command := _install_command(words, folder):
                yield command
            words, redirected = [], False
        elif token[0] in "<>":
            words, redirected = words[:-1] if words and words[-1][0].isdigit() else words, True
        elif token != "\\\n" and token[0] != "#":
            if not redirected:
                unquoted = re.sub(r"""\"([^"]*)"|'([^']*)'|\\(.)""", lambda part: part[part.lastindex or 0], token)
                words.append((unquoted, replace(where, line=line)))
            redirected = False
        line += token.count("\n")


def _install_command(words: list[tuple[str, Location]], folder: str) -> Command | None:
    texts = [text for text, _ in words]
    verb = next((at for at, text in enumerate(texts) if text in ("install", "uninstall", "create")), 0)
    tools = [found for text in texts[:verb] if (found := _INSTALLER.fullmatch(posixpath.basename(text)))]
    if not tools or texts[0] == "echo":
        return None
    installer = "uninstall" if texts[verb] == "uninstall" else "pip" if tools[-1][1] else "conda"
    python = re.search(r"(?:python|pip)(3\.[0-9]+)\b", " ".join(texts[:verb]))
    return Command(installer, python[1] if python else "", tuple(words[verb + 1 :]), folder)


def run_install(
    draft: Draft, command: Command, installed: dict[str, list[Wanted]], locate: Callable[[str], Path | None]
) -> None:
    """Update `installed`. `locate` finds the project's file for a path that the command sees."""
    draft.requirements, indexes_before = [], len(draft.index_options)
    builds, draft.torch_backends = draft.torch_backends, []
    draft.python = f"=={command.python}.*" if command.python else draft.python
    for option, value, where in _arguments(command):
        if "$" in value and "://" not in value:
            draft.skip(value, "depends on a variable with no default", where)
        elif command.installer == "uninstall":
            installed.pop(canonical(value), None)
        elif command.installer == "pip":
            _pip_argument(draft, option, value, where, lambda path: locate(posixpath.join(command.folder, path)))
        elif not option:
            add_spec(draft, value, where)
    # An index on one command serves that command alone.
    own, draft.index_options[indexes_before:] = draft.index_options[indexes_before:], []
    draft.index_options += [option for option in own if not backend_of([option])]
    upgrade = any(re.fullmatch("-[qv]*U.*|--upgrade|--force-reinstall", word) for word, _ in command.words)
    fresh: dict[str, list[Wanted]] = {}
    for wanted in draft.requirements:
        if upgrade or not _is_met(wanted, installed.get(wanted.name, [])):
            fresh.setdefault(wanted.name, []).append(wanted)
    if "torch" in fresh:
        by_pip = Draft(selection=draft.selection, requirements=fresh["torch"], index_options=own).builds()
        builds = draft.torch_backends or by_pip
    installed |= fresh
    draft.torch_backends = builds if "torch" in installed else []


def _arguments(command: Command) -> Iterator[tuple[str, str, Location]]:
    """Each option that has a value, with it, and each other word under an empty option."""
    is_conda = command.installer == "conda"
    words = iter(command.words)
    for word, where in words:
        if not word.startswith("-"):
            yield "", word, where
            continue
        option, _, value = word.partition("=")
        if not is_conda and not word.startswith("--"):  # as in -qr requirements.txt
            short = "-" + word[1:].lstrip("Uqv")
            option, value = SHORT_OPTIONS.get(short[:2], short[:2]), short[2:]
        if option in (_CONDA_VALUES if is_conda else _PIP_VALUES):
            yield option, value or next(words, ("", where))[0], where


def _pip_argument(draft: Draft, option: str, value: str, where: Location, locate: Callable[[str], Path | None]) -> None:
    if option in ("--requirement", "--constraint") and "://" not in value:
        if (path := locate(value)) and path.is_file():
            apply_option(draft, option, str(path), Path(), where)
        else:
            draft.skip(f"{option} {value}", "this file does not come from the project", where)
    elif option in ("", "--editable"):
        try:
            wanted = replace(parse_requirement(value, where), editable=bool(option))
        except InputError:
            draft.skip(value, "not a requirement", where)
            return
        if not wanted.url or "://" in wanted.url:
            draft.requirements.append(wanted)
        elif path := locate(wanted.url):
            draft.require(replace(wanted, url=str(path.absolute())))
        else:
            draft.skip(value, "this does not come from the project", where)
    elif option == "--torch-backend":
        if backend_of([index := f"https://download.pytorch.org/whl/{value}"]):
            draft.index_options.append(f"--index-url={index}")
    else:
        aliases = {"--index": "--extra-index-url", "--default-index": "--index-url"}
        apply_option(draft, aliases.get(option, option), value, Path(), where)


def _is_met(wanted: Wanted, present: list[Wanted]) -> bool:
    """Whether pip would leave the package as it is."""
    if not present or wanted.url or wanted.extras:
        return False
    from packaging.specifiers import SpecifierSet

    pins = [one.pin for one in present if one.pin]
    return not wanted.specifier or any(SpecifierSet(wanted.specifier).contains(pin, prereleases=True) for pin in pins)
