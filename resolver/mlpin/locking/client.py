"""uv, set up for one project: its indexes, its interpreter, and what has been learnt about its builds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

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

    def files(self, requirements: Iterable[str], target: Target, *options: str) -> dict[str, Entry]:
        """The newest release for each requirement, without its dependencies. Nothing is built."""
        return self._run(Job(requirements=list(requirements), options=["--no-deps", *options]), target)

    def resolve(self, job: Job, target: Target) -> dict[str, Entry]:
        """Where a build fails: an older setuptools if it wants pkg_resources, or else a release that has a wheel."""
        failures: dict[str, BuildFailure] = {}
        while True:
            wheels_only = (f"--only-binary={name}" for name in failures)
            try:
                return self._run(replace(job, options=[*job.options, *wheels_only]), target)
            except BuildFailure as error:
                if "pkg_resources" in str(error) and OLD_SETUPTOOLS not in self.build_constraints:
                    self.build_constraints.add(OLD_SETUPTOOLS)
                elif error.package in failures:
                    raise
                else:
                    failures[error.package] = error
            except Unsatisfiable as error:
                raise next((failures[name] for name in sorted(error.among(failures))), error) from None

    def _run(self, job: Job, target: Target) -> dict[str, Entry]:
        options = [*job.options, *self.indexes.uv_options]
        return resolve(
            replace(job, options=options, build_constraints=self.build_constraints), target, self.interpreter
        )
