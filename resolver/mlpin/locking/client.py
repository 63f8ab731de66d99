"""uv, set up for one project: its indexes, its interpreter, and what has been learnt about its builds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from mlpin.locking.sdist import read_sdist
from mlpin.machine.model import Target
from mlpin.solver.closure import BuildFailure, Entry, Job, Unsatisfiable, resolve
from mlpin.solver.indexes import Indexes

OLD_SETUPTOOLS = "setuptools<81"
"""The last releases whose pkg_resources can be imported without complaint."""


@dataclass(frozen=True, slots=True)
class Client:
    indexes: Indexes
    interpreter: str
    build_constraints: set[str] = field(default_factory=set)
    """Found to be needed along the way."""
    after_torch: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """Likewise the releases whose build imports torch, with the metadata that stands in for a build."""
    _jobs: Iterator[int] = field(default_factory=count)

    def files(self, requirements: Iterable[str], target: Target, *options: str) -> dict[str, Entry]:
        """The newest release for each requirement, without its dependencies. Nothing is built."""
        return self._run(Job(requirements=list(requirements), options=["--no-deps", *options]), target)

    def resolve(self, job: Job, target: Target) -> dict[str, Entry]:
        """Where a build fails, it is given what it lacks, or else a release that has a wheel is taken."""
        failures: dict[str, BuildFailure] = {}
        while True:
            wheels_only = (f"--only-binary={name}" for name in failures)
            described = {**job.described, **self.after_torch}
            try:
                return self._run(replace(job, options=[*job.options, *wheels_only], described=described), target)
            except BuildFailure as error:
                release = error.package, error.version
                if "pkg_resources" in str(error) and OLD_SETUPTOOLS not in self.build_constraints:
                    self.build_constraints.add(OLD_SETUPTOOLS)
                elif "named 'torch'" in str(error) and error.version and release not in self.after_torch:
                    self.after_torch[release] = self._described(*release, target)
                elif error.package in failures:
                    raise
                else:
                    failures[error.package] = error
            except Unsatisfiable as error:
                raise next((failures[name] for name in sorted(error.among(failures))), error) from None

    def _described(self, name: str, version: str, target: Target) -> list[str]:
        sdist = read_sdist(self.files([f"{name}=={version}"], target)[name], self.indexes.main)
        tools = ("torch", "wheel", OLD_SETUPTOOLS if sdist.may_need_pkg_resources else "setuptools")
        return [f"Requires-Dist: {line}" for line in (*sdist.requires, *tools)]

    def _run(self, job: Job, target: Target) -> dict[str, Entry]:
        job = replace(job, options=[*job.options, *self.indexes.uv_options], build_constraints=self.build_constraints)
        return resolve(replace(job, again=next(self._jobs) > 0), target, self.interpreter)
