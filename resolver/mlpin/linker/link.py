"""Links one release against the others: which of its entry points break, and where."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mlpin.linker.declared import Declarations
from mlpin.linker.guards import Guards
from mlpin.linker.needs import Failure, Fault, Needs, override
from mlpin.linker.reach import Graph, Node
from mlpin.linker.release import Release
from mlpin.linker.space import PYTHON, Cube, Space, both, top_modules
from mlpin.linker.uses import Guard, Use

COMMON_METHODS = ("train", "evaluate", "prepare", "from_pretrained", "save_pretrained", "push_to_hub", "map")
"""Methods of a main class that are followed too. A break in one is named after the method."""

DISTRIBUTIONS = {
    **{name: name for name in ("aiohttp", "dill", "einops", "filelock", "httpx", "jinja2", "matplotlib", "networkx")},
    **{name: name for name in ("packaging", "pandas", "psutil", "regex", "requests", "rich", "scipy", "sentencepiece")},
    **{name: name for name in ("six", "sympy", "tqdm")},
    "yaml": "pyyaml",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "typing_extensions": "typing-extensions",
}
"""Modules, beside the covered ones, that only one distribution provides."""

_TRAINING_LOOP = frozenset(
    {"train", "_inner_training_loop", "_run_epoch", "training_step", "get_train_dataloader", "_maybe_log_save_evaluate"}
)
_FAMILY = re.compile(r"(\w+\.(?:models|pipelines)\.\w+)\.")


@dataclass(frozen=True, slots=True)
class Break:
    failure: Failure
    cube: Cube
    """The failure's own, narrowed to where the entry points reach it."""
    entries: tuple[str, ...]
    source: str
    absent: str = ""
    """A package that the release imports, and that must be missing for this to happen."""


class Linker:
    def __init__(
        self,
        needs: Needs,
        release: Release,
        declared: Declarations,
        main: Sequence[str],
        peer: Callable[[str], Release | None],
    ) -> None:
        self.needs, self.space, self.release, self.declared = needs, needs.space, release, declared
        self.guards = Guards(self.space, release, peer)
        self.graph = Graph(release, self.guards)
        known = [top for top in top_modules(release.package) if top in release.modules]
        self.tops = known[:1] or sorted(module for module in release.modules if "." not in module)
        self.main = [entry for entry in main if self._exists(entry)]

    def main_breaks(self) -> list[Break]:
        """Of the import and the main uses, in the order in which they would strike."""
        for top in self.tops:
            self.graph.enter(top, top)
        for entry in self.main:
            self.graph.enter(entry, entry, call=True)
        found = [*self._placeholders()]
        for node, use in self.graph.take_outward():
            found += [*self._breaks_at(node, use), *self._undeclared(node, use)]
        return [*found, *self._overrides(self.main)]

    def other_breaks(self) -> list[Break]:
        """Of the other public names, in the code that `main_breaks` did not reach."""
        public = dict(self._public())
        for target, entry in public.items():
            self.graph.enter(entry, target)
        for entry in self.main:
            for method in COMMON_METHODS:
                self.graph.enter(f"{entry}.{method}", f"{entry}.{method}", call=True)
        found = [each for node, use in self.graph.take_outward() for each in self._breaks_at(node, use)]
        return [*found, *self._overrides([name for name in public if name.endswith("Trainer")])]

    def _exists(self, entry: str) -> bool:
        *_, (module, name) = self.release.definition(entry)
        return bool(module) and (not name or self.release.shape(module, name) is not None)

    def _public(self) -> Iterator[tuple[str, str]]:
        """The names that the top module loads lazily, each with the entry point to call it by."""
        seen = set()
        for top in self.tops:
            for name, shape in sorted(self.release.table(top).items()):
                target, home = f"{top}.{name}", shape.rpartition(".")[0]
                if not shape.startswith("~") or name.startswith(("_", "TF", "Flax")) or target in self.main:
                    continue
                if not (family := _FAMILY.match(shape[2:])):
                    yield target, target
                elif name.endswith(("Model", "Pipeline")) and home not in seen:
                    seen.add(home)
                    yield target, target if family[1].endswith(".auto") else family[1]

    def _breaks_at(self, node: Node, use: Use) -> Iterator[Break]:
        if use.kind == "check":
            for failure in floors(self.guards, node.module, use):
                yield from self._reaching(node, (), failure)
            return
        for failure in self.needs.failures(use):
            yield from self._reaching(node, use.guard, failure)

    def _reaching(self, node: Node, guard: Guard, failure: Failure, absent: str = "") -> Iterator[Break]:
        if not self.declared.permit(failure.cube):
            return
        if not (cubes := both([failure.cube], self.guards.passes(node.module, guard))):
            return
        entries: dict[tuple[tuple[str, int], ...], list[str]] = {}
        for entry, ways in self.graph.reached_by(node).items():
            for cube in self.space.merged(both(cubes, ways)) if ways != [{}] else cubes:
                entries.setdefault(tuple(sorted(cube.items())), []).append(entry)
        for key, names in entries.items():
            yield Break(failure, dict(key), tuple(names), self.release.modules[node.module], absent)

    def _undeclared(self, node: Node, use: Use) -> Iterator[Break]:
        top = use.target.partition(".")[0]
        package = self.space.owner(top) or DISTRIBUTIONS.get(top)
        if use.kind not in ("import", "from") or not package or package in self.declared.guaranteed:
            return
        if self._extends_path:
            return
        fault = Fault("undeclared", top, f"ModuleNotFoundError: No module named '{top}'")
        source = "" if top == package.replace("-", "_") else f", which comes with {package},"
        cube = {package: self.space.installed(package) + 1} if self.space.owner(top) else {}
        failure = Failure(fault, cube, package, f"It imports {top}{source} without declaring it.")
        for found in self._reaching(node, use.guard, failure, absent=package):
            # A package that imports without a framework is meant to be usable without it.
            if package != "torch" or set(found.entries) & set(self.tops):
                yield found

    @cached_property
    def _extends_path(self) -> bool:
        """Then it may bring its own copy of what it imports, as setuptools does."""
        paths = (self.release.modules[top] for top in self.tops)
        digests = (self.release.files[path] for path in paths if path in self.release.files)
        return any("sys.path." in self.release.sources.text(digest) for digest in digests)

    def _placeholders(self) -> Iterator[Break]:
        """A lazy package swaps in a placeholder when it finds a dependency too old."""
        for entry in self.main:
            module, guard = self.graph.placeholder_guard(entry)
            for test, wanted in guard:
                for cube in self.guards.outcomes(module, test).get(not wanted, []):
                    for package in (package for package in cube if f"is_{package}_" in test):
                        label = "PyTorch" if package == "torch" else package
                        error = f"ImportError: {entry.rpartition('.')[2]} requires the {label} library but it was not"
                        if failure := _floor(self.space, cube, package, f"{error} found in your environment."):
                            yield Break(failure, failure.cube, (entry,), self.release.modules[module])

    def _overrides(self, entries: Sequence[str]) -> Iterator[Break]:
        for entry in entries:
            members: dict[str, str] = {}
            for module, name in self.graph.lineage(entry):
                if module and (summary := self.release.summary(module)):
                    members = {**members_of(summary.names, name), **members}
                elif self.space.owner(name):
                    for method in (method for method, shape in members.items() if shape.startswith("def")):
                        use = override(name, entry.rpartition(".")[2], method, members, 0)
                        *_, (home, _) = self.release.definition(entry)
                        for failure in self.needs.failures(use):
                            struck = "train" if failure.fault.caller in _TRAINING_LOOP else method
                            yield Break(failure, failure.cube, (f"{entry}.{struck}",), self.release.modules[home])
                    break


def members_of(names: Mapping[str, str], cls: str) -> dict[str, str]:
    return {name.removeprefix(f"{cls}."): shape for name, shape in names.items() if name.startswith(f"{cls}.")}


def floors(guards: Guards, module: str, use: Use) -> Iterator[Failure]:
    """Where a statement that checks versions refuses those that are installed."""
    space = guards.space
    if not (reached := guards.passes(module, use.guard)):
        return
    innermost = guards.passes(module, use.guard[-1:])
    for error, cubes in guards.raises(module, (use.line, int(use.detail))).items():
        if named := next((name for cube in cubes for name in cube if re.match(rf"\w+: {name}[<>=!]", error)), None):
            cubes = space.merged([{named: cube[named]} for cube in cubes])  # the checks before it do not matter
        tested = {package for cube in (*cubes, *innermost) for package in cube} - {PYTHON}
        for cube in both(cubes, reached):
            suspects = [package for package in sorted(tested & set(cube)) if ~cube[package] & space.installed(package)]
            suspects = [package for package in suspects if re.search(f"{package} ?[<>]", error)] or suspects
            if len(suspects) == 1 and (failure := _floor(space, cube, suspects[0], error)):
                yield failure


def _floor(space: Space, cube: Cube, package: str, error: str) -> Failure | None:
    refused = cube[package] & space.installed(package)
    if not refused or package == PYTHON:
        return None
    accepted = space.term(package, space.installed(package) & ~refused).replace(" || ", " or ")
    why = f"Its source demands {package}{accepted}, which its metadata does not say."
    why = why if accepted else f"Its source refuses {package} {space.versions(package)[-1]}."
    return Failure(Fault("floor", package, error[:240]), {**cube, package: refused}, package, why)
