"""Reads the knowledge folder, each part only when it is first asked for."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from mlpin.errors import Location, unknown
from mlpin.files import knowledge_dir, own_dir, parse_toml
from mlpin.matrix.axis import Axis
from mlpin.matrix.catalog import Catalog
from mlpin.matrix.rule import Rule, read_rule
from mlpin.matrix.run import Run, read_run
from mlpin.matrix.task import Task, read_task


class Knowledge:
    def __init__(self, root: Path | None = None, own_rules: Iterable[Rule] = (), own_tasks: Iterable[Task] = ()):
        self.root = root or knowledge_dir()
        self.own_rules = tuple(own_rules)
        self._own_tasks = {task.name: task for task in own_tasks}
        self._catalogs: dict[str, Catalog] = {}
        self._axes: dict[str, Axis] = {}
        self._rules: dict[str, list[Rule]] = {}

    @cached_property
    def packages(self) -> dict[str, dict[str, Any]]:
        """The covered packages, each with its line of `packages.toml`."""
        return self.toml("packages.toml")

    @cached_property
    def linked(self) -> list[str]:
        """The covered packages whose code is read."""
        return [package for package, line in self.packages.items() if line.get("link", True)]

    @cached_property
    def date(self) -> str:
        """The day on which the index was last read."""
        return str(self.json("derived/date.json"))

    def catalog(self, package: str) -> Catalog:
        """Empty for a package that is not covered."""
        if package not in self._catalogs:
            data = package in self.packages and self.json(f"derived/releases/{package}.json")
            self._catalogs[package] = Catalog.from_dict(data) if data else Catalog((), ())
        return self._catalogs[package]

    def axis(self, package: str, seen: str = "") -> Axis:
        """The package's releases, with a place for `seen` if the catalog lacks it."""
        if package not in self._axes:
            self._axes[package] = Axis(self.catalog(package).releases)
        axis = self._axes[package]
        return Axis(axis.releases, [seen]) if seen and axis.bit(seen) == axis.unknown else axis

    def rules(self, package: str) -> list[Rule]:
        """The rules under which `package` breaks: the user's, the curated, then the derived."""
        if package not in self._rules:
            found = [rule for rule in self.own_rules if rule.packages[0] == package]
            if package in self._curated:
                name = f"rules/{package}.toml"
                found += [read_rule(data, Location(name)) for data in self.toml(name).get("rule", [])]
            if package in self.packages:
                derived = self.json(f"derived/rules/{package}.json") or []
                derived += self.json(f"derived/build-rules/{package}.json") or []
                found += [Rule(**{**data, "breaks": tuple(data["breaks"])}, evidence="derived") for data in derived]
            self._rules[package] = found
        return self._rules[package]

    def all_rules(self) -> Iterator[Rule]:
        for package in sorted({*self.packages, *self._curated, *(rule.packages[0] for rule in self.own_rules)}):
            yield from self.rules(package)

    def task_names(self) -> list[str]:
        return sorted({*self._names("tasks"), *self._own_tasks})

    def task(self, name: str) -> Task:
        if name not in self.task_names():
            raise unknown("task", name, self.task_names())
        path = f"tasks/{name}.toml"
        return self._own_tasks.get(name) or read_task(name, self.toml(path), Location(path))

    def runs(self, python: str = "*") -> list[Run]:
        """The shipped runs, then those that the user recorded in their project."""
        pattern = f"runs/{python}/[!.]*.json"
        shipped = (Run.from_dict(json.loads(path.read_bytes())) for path in sorted(self.root.glob(pattern), key=str))
        return [*shipped, *map(read_run, sorted(own_dir().glob(pattern)))]

    def toml(self, name: str) -> dict[str, Any]:
        return parse_toml((self.root / name).read_text(encoding="utf-8"), name)

    def json(self, name: str) -> Any:
        """None where nothing has been generated."""
        path = self.root / name
        return json.loads(path.read_bytes()) if path.exists() else None

    @cached_property
    def _curated(self) -> set[str]:
        return self._names("rules")

    def _names(self, folder: str) -> set[str]:
        return {path.stem for path in (self.root / folder).glob("*.toml")}
