"""An environment that is installed on one node and probed on another, and the note that it carries between them."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from mlpin.errors import InputError, Location
from mlpin.files import write_atomically
from mlpin.inputs.environment import python_version
from mlpin.inputs.model import Environment
from mlpin.inputs.text import read_text
from mlpin.lab.install import Lock, install, interpreter_for
from mlpin.lab.sandbox import Sandbox
from mlpin.tables import Table

NOTE = "mlpin-prepared.json"


@dataclass(frozen=True, kw_only=True, slots=True)
class Note:
    """What the second step would otherwise learn from the lock."""

    tasks: tuple[str, ...] = ()
    direct: tuple[str, ...] = ()
    for_cpu: bool = False


def prepare(lock: Lock, python: str | None, folder: Path, note: Note, progress: Callable[[str], None]) -> None:
    """Install into a new or empty folder, which a failure leaves as it was, or into one that was prepared before."""
    interpreter = interpreter_for(lock, python)
    existed, again = folder.exists(), (folder / NOTE).exists()
    if existed and not again and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("already exists, and mlpin did not prepare it; choose a new folder", Location(str(folder)))
    if again and (has := python_version(str(folder))) != python_version(str(interpreter)):
        raise InputError(f"was prepared with Python {has}; choose a new folder", Location(str(folder)))
    try:
        box = Sandbox.create(folder.absolute(), str(interpreter))
        write_atomically(folder / NOTE, "{}\n")
        install(lock, box, python, progress)
        write_atomically(folder / NOTE, json.dumps({**asdict(note), "complete": True}) + "\n")
    except BaseException:
        if not again:
            shutil.rmtree(folder.resolve(), ignore_errors=True)
            if existed:
                folder.resolve().mkdir(exist_ok=True)
        raise


def read_note(environment: Environment) -> Note:
    """An empty one for an environment that mlpin did not prepare."""
    path = environment.interpreter.parent.parent / NOTE
    if not path.exists():
        return Note()
    where = Location(str(path))
    try:
        table = Table(json.loads(read_text(path)), where, "the note")
    except (ValueError, RecursionError):
        raise InputError("is damaged; prepare the environment again", where) from None
    if table.data.get("complete") is not True:
        raise InputError("was not prepared to the end; prepare it again", Location(environment.label))
    return Note(tasks=table.texts("tasks"), direct=table.texts("direct"), for_cpu=table.data.get("for_cpu") is True)
