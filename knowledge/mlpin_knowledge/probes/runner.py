"""Runs probes in this interpreter: `python runner.py EVENTS PROBE...`, from a scratch folder.

Each event is a line of JSON, written to the file EVENTS at once, so that a crash still shows which stage it was in.
If `smoke` fails, the probes after it are not run: they could only repeat its error.
"""

from __future__ import annotations

import gc
import hashlib
import json
import marshal
import os
import re
import sys
import traceback
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER, module_from_spec
from pathlib import Path
from typing import Any

PACKAGE = "mlpin_probes"
LONGEST_ERROR = 240


def describe(error: BaseException) -> str:
    """One line, true on any machine: the first cause, and the library file that raised it."""
    while error.__cause__ is not None:
        error = error.__cause__
    text = " ".join(str(error).split())
    text = re.sub(r" \((?:/|[A-Z]:\\)[^()]*\)", "", text)  # where "cannot import name" says it looked
    text = re.sub(r"""(?<![\w:/.])(?:/|[A-Z]:\\)[^\s'"]*[/\\]""", ".../", text)
    frames = [frame.filename.replace("\\", "/") for frame in traceback.extract_tb(error.__traceback__)]
    files = [name.rpartition("-packages/")[2] for name in frames if "-packages/" in name and "/probes/" not in name]
    line = f"{type(error).__name__}: {text}"[:LONGEST_ERROR]
    return f"{line} [{files[-1]}]" if files else line


def share_bytecode(store: Path) -> None:
    """Keep bytecode by the digest of its source, where it outlives the environment and serves the next release.

    Compiling takes several times longer than all the probes together.
    """
    import _imp

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        path = loader.get_filename(name)
        source = loader.get_data(path)
        cached = store / hashlib.sha256(MAGIC_NUMBER + source).hexdigest()
        try:
            code = marshal.loads(cached.read_bytes())
        except FileNotFoundError:
            code = loader.source_to_code(source, path)
            draft = cached.with_suffix(f".{os.getpid()}")
            draft.write_bytes(marshal.dumps(code))
            draft.replace(cached)
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
        return code

    store.mkdir(parents=True, exist_ok=True)
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def forget(environ: dict[str, str]) -> None:
    """Undo what a trainer leaves in the process, so that each stage starts as a script would."""
    os.environ.clear()
    os.environ.update(environ)
    for name in ("AcceleratorState", "PartialState", "GradientState"):
        state = getattr(sys.modules.get("accelerate.state"), name, None)
        getattr(state, "_shared_state", {}).clear()


def device_name() -> str:
    torch = sys.modules.get("torch")
    return str(torch.cuda.get_device_name()) if torch and torch.cuda.is_available() else "cpu"


def main(events: Path, probes: list[str]) -> None:
    def emit(**event: str) -> None:
        with events.open("a", encoding="utf-8") as file:
            print(json.dumps(event), file=file)

    skip = import_module(f"{PACKAGE}.kit").Skip
    for probe in probes:
        failed = False
        for stage in import_module(f"{PACKAGE}.{probe.replace('-', '_')}").stages():
            emit(probe=probe, stage=stage.__name__, state="started")
            gc.freeze()  # each trainer asks for a collection, which would walk all of torch again
            environ, state, text, trace = dict(os.environ), "passed", "", ""
            try:
                stage()
            except skip as reason:
                state, text = "skipped", str(reason)
            except (Exception, SystemExit) as error:
                print(trace := traceback.format_exc(), file=sys.stderr)
                state, text, failed = "failed", describe(error), True
            forget(environ)
            emit(probe=probe, stage=stage.__name__, state=state, text=text, traceback=trace, device=device_name())
        if failed and probe == "smoke":
            break


if __name__ == "__main__":
    # This folder becomes a package and leaves sys.path, where its names could shadow a library's.
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = ModuleSpec(PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(here)]
    sys.modules[PACKAGE] = module_from_spec(spec)
    if os.environ.get("MLPIN_BYTECODE"):
        share_bytecode(Path(os.environ["MLPIN_BYTECODE"]))
    gc.disable()  # collecting takes a quarter of the time, and the models are tiny
    main(Path(sys.argv[1]), sys.argv[2:])
    sys.stdout.flush()
    os._exit(0)  # tearing torch down takes a second
