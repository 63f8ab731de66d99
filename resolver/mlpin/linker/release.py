"""One release of one package: its modules, and the names that each of them provides."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from importlib.util import decode_source

from mlpin.linker.outline import statement
from mlpin.linker.shapes import PERHAPS
from mlpin.linker.space import CLOSED, MODULE, OPAQUE, OPEN, SERVED
from mlpin.linker.summary import UNPARSED, Span, Summary, exported_names, summarise

_CODE = re.compile(r"(?:[A-Za-z_]\w*/)+\w+\.(?:pyi?|pyx|(?:[\w-]+\.)?(?:so|pyd))")
_NEVER_IMPORTED = re.compile(r"(^|/)(tests|benchmarks|examples|include)/|^torch/testing/_internal/")


def is_code(path: str) -> bool:
    return _CODE.fullmatch(path) is not None


def is_read(path: str) -> bool:
    return path.endswith((".py", ".pyi")) and not _NEVER_IMPORTED.search(path)


class Sources:
    """Reads files by digest, and remembers what it made of each, since releases share most of their files."""

    def __init__(self, load: Callable[[str], bytes]) -> None:
        self._load = load
        self._summaries: dict[tuple[str, str], Summary] = {}
        self.lines = lru_cache(64)(lambda digest: self.text(digest).split("\n"))
        self.exported = lru_cache(None)(lambda digest: exported_names(self.text(digest)))
        self.mentions = lru_cache(None)(lambda digest, top: set(re.findall(rf"{top}\.(\w+)", self.text(digest))))
        self.statement = lru_cache(4096)(lambda digest, span: statement(self.lines(digest), *span))

    def text(self, digest: str) -> str:
        """A file that cannot be read gives text that cannot be parsed, so that nothing is concluded from it."""
        try:
            return decode_source(self._load(digest))
        except (OSError, SyntaxError, ValueError, LookupError):
            return "?"

    def summary(self, path: str, digest: str) -> Summary:
        if (path, digest) not in self._summaries:
            self._summaries[path, digest] = self.summarise(path, digest)
        return self._summaries[path, digest]

    def summarise(self, path: str, digest: str) -> Summary:
        return summarise(self.text(digest), module_name(path), "/__init__." in path)


def module_name(path: str) -> str:
    return path.partition(".")[0].removesuffix("/__init__").replace("/", ".")


def prefixes(dotted: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`."""
    parts = dotted.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


class Release:
    def __init__(self, package: str, version: str, files: Mapping[str, str], sources: Sources) -> None:
        """`files` gives each path's digest, or an empty one for a file that is not read, such as a binary."""
        self.package, self.version, self.files, self.sources = package, version, files, sources
        self._tables: dict[str, Mapping[str, str]] = {}

    @cached_property
    def modules(self) -> dict[str, str]:
        """The path of each module's Python file; empty for a binary, and `/` for a bare folder."""
        found: dict[str, str] = {}
        for folder in {path.rpartition("/")[0] for path in self.files} - {""}:
            found |= dict.fromkeys(prefixes(folder.replace("/", ".")), "/")
        for path, digest in self.files.items():
            name = module_name(path)
            if digest and path.endswith(".py"):
                if not found.get(name, "").endswith("/__init__.py"):
                    found[name] = path
            elif found.get(name, "/") == "/":
                found[name] = ""
        return found

    def summary(self, module: str) -> Summary | None:
        path = self.modules.get(module, "")
        return self.sources.summary(path, self.files[path]) if path in self.files else None

    def statement(self, module: str, span: Span) -> ast.stmt | None:
        return self.sources.statement(self.files[self.modules[module]], span)

    def package_of(self, module: str) -> str:
        return module if self.modules[module].endswith("/__init__.py") else module.rpartition(".")[0]

    def table(self, module: str) -> Mapping[str, str]:
        """The shape of each name in a module, with the module's own under `MODULE`. Empty if there is none."""
        if module not in self._tables:
            self._tables[module] = {MODULE: OPEN}  # what a circle of star imports sees
            self._tables[module] = self._table(module) if module in self.modules else {}
        return self._tables[module]

    def shape(self, module: str, name: str) -> str | None:
        """As `table`, without building one where the file's own text settles it."""
        summary = self.summary(module)
        if summary and name in summary.names and not summary.gathers:
            return summary.names[name]
        return None if self.is_plain(module) and name not in (MODULE, SERVED) else self.table(module).get(name)

    def is_plain(self, module: str) -> bool:
        """Whether a module's table follows from its own file alone."""
        summary = self.summary(module)
        return summary is not None and not summary.stars and not summary.gathers and not self._stub(module)

    def definition(self, dotted: str) -> Iterator[tuple[str, str]]:
        """The way from a dotted name to where it is defined, as modules, each with the rest of the name.

        It ends early where the name leads out of this release, with an empty module.
        """
        for _ in range(12):
            module, *rest = dotted.split(".")
            if module not in self.modules:
                yield "", dotted
                return
            while rest and f"{module}.{rest[0]}" in self.modules and not self._hides(module, rest):
                module = f"{module}.{rest.pop(0)}"
            yield module, ".".join(rest)
            shape = self.shape(module, rest[0]) if rest else None
            if not shape or shape[0] not in "=~":
                return
            dotted = ".".join([shape[2:], *rest[1:]])

    def _hides(self, module: str, rest: list[str]) -> bool:
        """Whether a package binds the name of a submodule to something else, as in `from .load import load`."""
        summary = self.summary(module)
        shape = summary.names.get(rest[0], "") if summary and len(rest) == 1 else ""
        return shape.startswith(("=", "~")) and shape[2:] != f"{module}.{rest[0]}"

    def _stub(self, module: str) -> Summary | None:
        base = module.replace(".", "/")
        path = next((path for path in (f"{base}.pyi", f"{base}/__init__.pyi") if self.files.get(path)), None)
        return self.sources.summary(path, self.files[path]) if path else None

    def _table(self, module: str) -> dict[str, str]:
        summary, stub = self.summary(module), self._stub(module)
        table = dict.fromkeys((name for name in stub.names if "." not in name), "") if stub else {}
        if summary is None or (summary == UNPARSED and "." not in module):
            return {**table, MODULE: CLOSED if self.modules[module] == "/" else OPAQUE}
        # A stub that says far more than its module describes what a binary puts there, as with `numpy.dtypes`.
        is_filled_later = "." in module and len(table.keys() - summary.names.keys()) > len(summary.names)
        # An incomplete stub matters only where it would have stood in for names made at run time.
        is_vague = bool(stub and stub.serves_any and (summary.dynamic or not stub.names))
        serves_any = summary.serves_any or is_vague or is_filled_later
        is_open, stubbed = serves_any, bool(stub)
        for star in summary.stars:
            names, source = self.table(star), self.summary(star)
            listed = source.exported if source else None
            public = (name for name in names if name.isidentifier() and not name.startswith("_"))
            table |= {name: f"= {star}.{name}" for name in (public if listed is None else listed)}
            compiled = names.get(MODULE) == OPAQUE and len(names) > 1
            stubbed |= compiled and "." not in module
            is_open |= listed is None and names.get(MODULE) != CLOSED and not (compiled and "." not in module)
        table |= summary.names
        if summary.gathers:
            table |= self._gathered(summary.gathers)
        if stubbed and "." not in module:
            # A stub stands in for names made at run time, but may lag: what the package itself uses may exist too.
            is_open = serves_any
            table = {**dict.fromkeys(sorted(self._mentioned(module)), PERHAPS), **table}
        else:
            is_open |= summary.dynamic
        if summary.served_modules:
            table[SERVED] = summary.served_modules
        return {**table, MODULE: OPEN if is_open else CLOSED}

    def _gathered(self, package: str) -> dict[str, str]:
        return {
            name: f"~ {module}.{name}"
            for module, path in self._by_folder.get(package, ())
            for name in self.sources.exported(self.files[path])
        }

    @cached_property
    def _by_folder(self) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = {}
        for module, path in sorted(self.modules.items()):
            if path in self.files and not re.search(r"/(__init__\.py|(modular|convert)_\w+\.py)$", path):
                for parent in prefixes(module)[:-1]:
                    found.setdefault(parent, []).append((module, path))
        return found

    def _mentioned(self, top: str) -> set[str]:
        near = (digest for path, digest in self.files.items() if digest and path.rpartition("/")[0] == top)
        return {name for digest in near for name in self.sources.mentions(digest, top)}
