"""Decides which lines a fix touches. Nothing here writes."""

from __future__ import annotations

import difflib
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.ranges import VersionRange
from packaging.specifiers import SpecifierSet

from mlpin.edit.syntax import EDITORS, Editor
from mlpin.inputs.discover import kind_of
from mlpin.inputs.formats.requirements import generator_of, is_hashed
from mlpin.inputs.model import Dependencies, Wanted
from mlpin.inputs.pairing import is_lock
from mlpin.inputs.text import encoding_of, read_bytes
from mlpin.machine.model import PYTORCH_INDEX, Target
from mlpin.matrix.conditions import marker_holds
from mlpin.report.redact import redact
from mlpin.solver.demands import backend_of


@dataclass(frozen=True, slots=True)
class Edit:
    path: Path
    before: bytes
    after: bytes

    def diff(self) -> str:
        """A unified diff, for reading: credentials are masked."""
        old, new = (
            data.decode(encoding_of(data), "replace").lstrip("\ufeff").splitlines()
            for data in (self.before, self.after)
        )
        lines = difflib.unified_diff(old, new, str(self.path), str(self.path), n=2, lineterm="")
        return redact("".join(f"{line}\n" for line in lines))


@dataclass(frozen=True, slots=True)
class Plan:
    edits: tuple[Edit, ...] = ()
    instructions: tuple[str, ...] = ()
    """What is left for the user to do once the edits are written: commands, or lines to change."""


def plan_fix(
    unit: Sequence[Dependencies],
    changes: Mapping[str, str],
    target: Target,
    torch_backend: str | None = None,
    read: Callable[[Path], bytes] = read_bytes,
) -> Plan:
    """`changes` maps a package to the specifiers that it must meet, such as `==0.13.2` or `<4.50`.
    `torch_backend` names the part of the PyTorch index that some of them come from.

    A fix holds only as a whole. So if one of its lines cannot be edited, none is, and each becomes an instruction.
    """
    lock = next((file for file in unit if is_lock(file) or file.listing), None)
    loose = lock.stands_for if lock else unit
    then = [_command(lock, changes)] if lock and changes else []
    lines = [
        wanted
        for file in loose
        for wanted in (*file.requirements, *file.constraints, *file.overrides)
        if wanted.name in changes and wanted.where and marker_holds(wanted.marker, target)
    ]
    files = _Files(read)
    by_hand, done = [], True
    for name, specifier in changes.items():
        own = list(dict.fromkeys(wanted for wanted in lines if wanted.name == name))
        barring = [wanted for wanted in own if wanted.url or _range(wanted.specifier).is_disjoint(_range(specifier))]
        for wanted in barring or ([] if lock else own[:1]):
            new = specifier if wanted.url else _narrowed(wanted.specifier, specifier)
            by_hand.append(redact(f"in {wanted.where}, change {wanted} to {name}{new}"))
            done &= not wanted.url and files.change(wanted, new)
        if not own and not lock:
            home = _home(loose)
            by_hand.append(f"add {name}{specifier} to {home}")
            done &= files.add(home, name, specifier)
    if torch_backend and torch_backend != backend_of(unit, target):
        index, home = f"{PYTORCH_INDEX}/{torch_backend}", _home(loose or unit)
        by_hand.insert(0, f"add the index {index} to {home}")
        done &= files.add_index(home, index)
    return Plan(files.edits(), tuple(then)) if done else Plan((), (*by_hand, *then))


class _Files:
    """The texts being edited. Lines are added last, so that the readers' line numbers hold until then."""

    def __init__(self, read: Callable[[Path], bytes]) -> None:
        self._read = read
        self._before: dict[Path, bytes] = {}
        self._texts: dict[Path, str] = {}
        self._additions: list[tuple[Path, Editor, str, str]] = []

    def change(self, wanted: Wanted, specifier: str) -> bool:
        path = Path(wanted.where.path if wanted.where else "")
        if not (editor := self._editor(path)) or (text := editor.change(self._texts[path], wanted, specifier)) is None:
            return False
        self._texts[path] = text
        return True

    def add(self, path: Path, name: str, specifier: str) -> bool:
        if not (editor := self._editor(path)) or editor.add(self._texts[path], name, specifier) is None:
            return False
        self._additions.append((path, editor, name, specifier))
        return True

    def add_index(self, path: Path, url: str) -> bool:
        return self._editor(path) is EDITORS["requirements"] and self.add(path, "--extra-index-url ", url)

    def edits(self) -> tuple[Edit, ...]:
        for path, editor, name, specifier in self._additions:
            self._texts[path] = editor.add(self._texts[path], name, specifier) or self._texts[path]
        edits = []
        for path, before in self._before.items():
            bom = "\ufeff" if _decode(before).startswith("\ufeff") else ""
            edits.append(Edit(path, before, (bom + self._texts[path]).encode(*_codec(before))))
        return tuple(edit for edit in edits if edit.after != edit.before)

    def _editor(self, path: Path) -> Editor | None:
        if path not in self._before:
            self._before[path] = self._read(path)
            self._texts[path] = _decode(self._before[path]).removeprefix("\ufeff")
        text = self._texts[path].replace("\r\n", "\n").replace("\r", "\n")
        kind = kind_of(path, text)
        compiled = kind == "requirements" and (generator_of(text) or is_hashed(text) or path.suffix == ".lock")
        return None if compiled else EDITORS.get(kind)


def _codec(data: bytes) -> tuple[str, str]:
    """With this error handler, even a comment in another encoding is written back byte for byte."""
    encoding = encoding_of(data)
    return encoding, "surrogateescape" if encoding == "utf-8" else "replace"


def _decode(data: bytes) -> str:
    return data.decode(*_codec(data))


def _range(specifier: str) -> VersionRange:
    return SpecifierSet(specifier).to_range()


def _narrowed(old: str, new: str) -> str:
    """The new specifiers, with those of the old that neither contradict them nor follow from them."""
    if Wanted(name="", specifier=new).pin:
        return new
    wanted = _range(new)
    kept = [
        clause
        for clause in filter(None, old.split(","))
        if not wanted.is_disjoint(_range(clause)) and not wanted.is_subset(_range(clause))
    ]
    return ",".join([new, *kept] if new.startswith(">") else [*kept, new])


def _home(files: Sequence[Dependencies]) -> Path:
    """Where a new line belongs: in the file that holds most of the requirements."""
    counts = Counter(wanted.where.path for file in files for wanted in file.requirements if wanted.where)
    return Path(counts.most_common(1)[0][0] if counts else files[0].path)


def _command(lock: Dependencies, changes: Mapping[str, str]) -> str:
    requirements = [name + specifier for name, specifier in changes.items()]
    upgrades = [word for requirement in requirements for word in ("--upgrade-package", requirement)]
    folder = str(Path(lock.path).parent)
    elsewhere = ["--directory", folder] if folder != "." else []
    if lock.kind == "uv.lock" or lock.generator in ("uv export", "uv"):
        command = shlex.join(["uv", "lock", *elsewhere, *upgrades])
        return command if lock.kind == "uv.lock" else f"{command}, then export {lock.path} again"
    if lock.kind == "poetry.lock":
        return shlex.join(["poetry", "add", *elsewhere, *requirements])
    if lock.generator in ("pip-compile", "uv pip compile"):
        inputs = [file.path for file in lock.stands_for[:1]] or [str(Path(lock.path).with_suffix(".in"))]
        hashes = ["--generate-hashes"] if lock.hashed else []
        return shlex.join([*lock.generator.split(), *upgrades, *hashes, "--output-file", lock.path, *inputs])
    if lock.generator == "mlpin":
        return f"run the `mlpin lock` command that {lock.path} records again"
    if is_lock(lock):
        return f"make {lock.path} again, with {' '.join(requirements)}"
    return f"{shlex.join(['pip', 'install', *requirements])}, in the environment that {lock.path} lists"
