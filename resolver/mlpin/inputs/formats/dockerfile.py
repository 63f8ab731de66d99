"""A Dockerfile: its base image, and what its `pip install` and `conda install` commands leave installed."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from mlpin.errors import Location
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.formats.installs import Command, run_install, split_commands
from mlpin.inputs.model import Wanted

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^${}]*))?\})")
_ASSIGNMENT = re.compile(r"""\b(\w+)=("[^"]*"|'[^']*'|\S*)""")
_HEREDOC = re.compile(r"""<<-?["']?([A-Za-z_]\w*)["']?""")
_MAX_VALUE = 4096
"""Longer variables stay unexpanded: a few lines that each double one would otherwise fill the memory."""


@dataclass(kw_only=True)
class _Stage:
    """What the instructions since a FROM have set up. A stage that starts from another goes on from its state."""

    where: Location
    image: str
    parent: _Stage | None = None
    variables: dict[str, str]
    workdir: str = "/"
    copies: list[tuple[str, str]] = field(default_factory=list)
    """From a path in the image to its source in the build context."""
    commands: list[Command] = field(default_factory=list)

    def lineage(self) -> list[_Stage]:
        stages = [self]
        while stages[-1].parent:
            stages.append(stages[-1].parent)
        return stages[::-1]


def read_dockerfile(draft: Draft, path: Path, text: str) -> None:
    """Of several stages, the last that installs anything is read, with those that it is built on."""
    stages = _stages(path, text)
    installing = [stage for stage in stages if stage.commands]
    lineage = (installing or stages)[-1].lineage() if stages else []
    read = set(map(id, lineage))
    for stage in installing:
        if id(stage) not in read:
            draft.skip(f"FROM {stage.image}", "only the last stage that installs packages is read", stage.where)
    if lineage:
        _read_image(draft, lineage[0].image, lineage[0].where)
    copies = [copy for stage in lineage for copy in stage.copies]
    installed = {wanted.name: [wanted] for wanted in draft.requirements}
    for command in (command for stage in lineage for command in stage.commands):
        run_install(draft, command, installed, lambda inside: _in_context(inside, copies, path.parent))
    draft.requirements = [wanted for same_name in installed.values() for wanted in same_name]


def _stages(path: Path, text: str) -> list[_Stage]:
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    arguments: dict[str, str] = {}  # those before the first FROM
    for number, instruction, rest in _instructions(text):
        variables = stages[-1].variables if stages and instruction != "FROM" else arguments
        rest = _expand(rest, variables)
        words = [word for word in rest.split() if not word.startswith("--")]
        if instruction in ("ARG", "ENV") and words:
            if "=" not in words[0]:
                value = " ".join(words[1:]) if instruction == "ENV" else arguments.get(words[0])
                rest = "" if value is None else f'{words[0]}="{value}"'
            variables |= {
                name: value.strip("\"'") for name, value in _ASSIGNMENT.findall(rest) if len(value) < _MAX_VALUE
            }
        elif instruction == "FROM" and words:
            stage = _Stage(where=Location(str(path), number), image=words[0], variables={})
            if parent := named.get(words[0].lower()):
                stage = replace(stage, parent=parent, variables=dict(parent.variables), workdir=parent.workdir)
            stages.append(stage)
            named |= {name.lower(): stage for name in words[2:3]}
        elif stages and words:
            _apply(stages[-1], instruction, rest, Location(str(path), number))
    return stages


def _apply(stage: _Stage, instruction: str, rest: str, where: Location) -> None:
    flags = re.match(r"(?:[\s\\]*--\S+)*", rest)
    options, rest = (flags[0], rest[flags.end() :]) if flags else ("", rest)
    if rest.lstrip().startswith('["'):  # the JSON form
        try:
            rest = " ".join(f"'{word}'" for word in json.loads(rest.replace("\\\n", " ")))
        except (ValueError, RecursionError):
            return
    if instruction == "WORKDIR":
        stage.workdir = posixpath.join(stage.workdir, rest.strip().strip("\"'"))
    elif instruction in ("COPY", "ADD") and "--from" not in options and rest.strip():
        *sources, target = (word.strip("\"'") for word in rest.split() if word != "\\")
        for source in sources:  # whether the target is the file, a folder for it, or a folder's new name
            inside = posixpath.join(stage.workdir, target)
            stage.copies += [(inside, posixpath.dirname(source))] if "*" in source else [(inside, source)]
            stage.copies.append((posixpath.join(inside, posixpath.basename(source)), source))
    elif instruction == "RUN":
        for mount in re.findall(r"--mount=(\S+)", options):
            fields = dict(re.findall(r"(\w+)=([^,]*)", mount))
            if fields.get("type", "bind") == "bind" and "from" not in fields and "target" in fields:
                stage.copies.append((posixpath.join(stage.workdir, fields["target"]), fields.get("source", ".")))
        start = replace(where, line=(where.line or 1) + options.count("\n"))
        stage.commands += split_commands(rest, stage.workdir, start)


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    """Each instruction with its first line's number. Line breaks stay in, so that each word's line can be counted."""
    lines = enumerate(text.split("\n"), 1)
    for number, first in lines:
        if not first.strip() or first.lstrip().startswith("#"):
            continue
        parts = [first.strip()]
        while parts[-1].endswith("\\") and (following := next(lines, None)):
            line = following[1].rstrip()
            parts.append(line if line and not line.lstrip().startswith("#") else "\\")
        instruction, *rest = re.split(r"[ \t]+|(?=\\\n)", "\n".join(parts), maxsplit=1)
        body = "".join(rest)
        if heredoc := _HEREDOC.search(body):
            script = []
            while (following := next(lines, None)) and following[1].strip() != heredoc[1]:
                script.append(following[1])
            is_shell = all(word in ("sh", "bash", "\\") or word[0] == "-" for word in _HEREDOC.sub("", body).split())
            body = "\n".join([_HEREDOC.sub("", body), *(script if is_shell else [])])
        yield number, instruction.upper(), body


def _expand(text: str, variables: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2]) or (match[0] if match[3] is None else match[3])

    return _VARIABLE.sub(value, text)


def _read_image(draft: Draft, image: str, where: Location) -> None:
    name, _, tag = image.partition("@")[0].rpartition(":")
    version = re.match(r"[0-9]+\.[0-9]+(?:\.[0-9]+)?", tag)
    if name.endswith("nvidia/cuda") and version:
        draft.cuda_toolkit = ".".join(version[0].split(".")[:2])
    elif name.rpartition("/")[2] == "python" and version:
        draft.python = "=={}.{}.*".format(*version[0].split("."))
    elif name.endswith("pytorch/pytorch") and version and (cuda := re.search(r"cuda([0-9]+)\.([0-9]+)", tag)):
        draft.requirements.append(Wanted(name="torch", specifier=f"=={version[0]}", where=where))
        draft.torch_backends.append(("", f"cu{cuda[1]}{cuda[2]}"))
        draft.cuda_toolkit = f"{cuda[1]}.{cuda[2]}"
        draft.skip(image, f"read as torch=={version[0]}; its other packages are unknown", where)
    elif not re.match(r"(.*/)?(ubuntu|debian|alpine|scratch)\b", image):
        draft.skip(image, "the packages in this base image are unknown", where)


def _in_context(inside: str, copies: list[tuple[str, str]], folder: Path) -> Path | None:
    """The project's file that a COPY put at this path. The context is the Dockerfile's folder, or the one above."""
    inside = posixpath.normpath(inside)
    for target, source in reversed(copies):
        relative = posixpath.relpath(inside, target)
        for context in (folder, folder / "..") if not relative.startswith("..") else ():
            if os.path.lexists(path := os.path.normpath(context / source.lstrip("/") / relative)):
                return Path(path)
    return None
