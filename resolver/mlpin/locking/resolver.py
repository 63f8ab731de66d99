"""One planned stack, completed by uv with a file for every package."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from mlpin.errors import MlpinError
from mlpin.inputs.model import Wanted
from mlpin.locking import sources
from mlpin.locking.summary import index_versions
from mlpin.machine.markers import ASSUMED_GLIBC, oldest_glibc
from mlpin.machine.model import numbers
from mlpin.matrix.axis import Axis, bits
from mlpin.matrix.matrix import Versions
from mlpin.solver.closure import BuildFailure, Entry, Job, Unsatisfiable, files_of, resolve, versions_in
from mlpin.solver.indexes import Indexes
from mlpin.solver.order import day
from mlpin.solver.plan import Plan

SECURITY = frozenset({"certifi", "cryptography", "idna", "pyopenssl", "requests", "truststore", "urllib3"})
"""Never held to an old date: an old stack is no reason for an old TLS bundle."""
OLD_SETUPTOOLS = "setuptools<81"
ANCIENT = 3 * 365
"""A wheel this many days older than the sdist is no stand-in for it."""
BUILD_RETRIES = 6


@dataclass(kw_only=True)
class Resolver:
    indexes: Indexes
    interpreter: str
    torch_index: str
    overrides: list[Wanted]
    progress: Callable[[str], None]
    preferences: dict[str, str] = field(default_factory=dict)
    """Versions to keep where they still fit, before any other preference."""
    build_constraints: set[str] = field(default_factory=set)
    """Found to be needed along the way."""
    _wheels_only: set[str] = field(default_factory=set)
    _dated: dict[str, str] | None = None

    def exactly(self, plan: Plan) -> dict[str, Entry]:
        """With the planned release of every covered package. Raises Unsatisfiable if another package forbids one."""
        run, glibc = plan.recorded, oldest_glibc(plan.request.target) or ASSUMED_GLIBC
        if run and not self.preferences and not self.overrides and numbers(glibc) >= numbers(ASSUMED_GLIBC):
            with suppress(Unsatisfiable):  # a mirror may lack one of the releases
                pins = [f"{name}=={version}" for name, version in run.freeze.items()]
                return self._resolve(plan, Job(requirements=pins, options=["--no-deps"]))
        job, unbuilt = self._job(plan), sources.unbuilt(plan)
        stated = {demand.wanted.name for demand in plan.request.demands if demand.wanted.pin or demand.wanted.url}
        pins = [f"{name}=={version}" for name, version in plan.versions.items() if version and name not in stated]
        wheels = self._from_torch_index(plan)
        direct = [f"{name} @ {url}" for name, (url, _) in wheels.items()]
        job = replace(job, requirements=[*job.requirements, *direct], constraints=[*job.constraints, *pins])
        entries = self._preferring_wheels(plan, job) | {name: entry for name, (_, entry) in wheels.items()}
        return entries | {name: sources.sdist_entry(name, v, self.indexes.main) for name, v in unbuilt.items()}

    def loosely(self, plan: Plan) -> Versions:
        """With the plan only as a preference, within what the matrix leaves open."""
        job, listed = self._job(plan), {name: version for name, version in plan.versions.items() if version}
        ranges = [
            name + bounds for name, mask in plan.allowed.items() if (bounds := _range(plan.matrix.axis(name), mask))
        ]
        job = replace(job, constraints=[*job.constraints, *ranges], preferences={**job.preferences, **listed})
        return versions_in(self._resolve(plan, job))

    def _job(self, plan: Plan) -> Job:
        request, unbuilt = plan.request, sources.unbuilt(plan)
        own = [demand for demand in request.demands if not demand.supplied]
        requirements = [_line(demand.wanted) for demand in own if demand.installs]
        requirements += [*plan.added, *sources.build_tools(plan)]
        requirements += [line for name in unbuilt for line in sources.requirements_of(plan, name)]
        known = plan.matrix.knowledge
        pinned = {demand.wanted.name for demand in request.demands if demand.wanted.url or demand.wanted.pin}
        unplanned = (name for name in known.packages if not plan.versions.get(name) and name not in pinned)
        newest = [f"{name}<={releases[-1].version}" for name in unplanned if (releases := known.catalog(name).releases)]
        job = Job(
            requirements=requirements,
            constraints=[*(_line(demand.wanted) for demand in own if not demand.installs), *newest],
            overrides=list(map(_line, self.overrides)),
            excludes=[*unbuilt, *(demand.wanted.name for demand in request.demands if demand.supplied)],
        )
        ran = plan.guide.freeze if plan.guide and not plan.guide.as_of else {}
        older = {**ran, **self._as_it_was(plan, job)}
        older = {name: version for name, version in older.items() if name not in SECURITY}
        return replace(
            job, preferences={name: version for name, version in {**older, **self.preferences}.items() if version}
        )

    def _as_it_was(self, plan: Plan, job: Job) -> Mapping[str, str]:
        """The uncovered packages on the project's own date, or as soon after it as its requirements could be met."""
        when = plan.request.as_of or plan.request.era
        if when and self._dated is None:
            self._dated = {}
            self.progress(f"Finding the other packages as they were on {when}")
            lenient = [f"--exclude-newer-package={name}=false" for name in plan.added]
            planned = {name: version for name, version in plan.versions.items() if version}
            for delay in (1, 90, 365):
                cutoff = f"--exclude-newer={date.fromordinal(day(when) + delay)}T00:00:00Z"
                with suppress(Unsatisfiable, BuildFailure):
                    dated = replace(job, options=[cutoff, *lenient], preferences={**planned, **self.preferences})
                    self._dated = versions_in(
                        resolve(self._with_settings(dated), plan.request.target, self.interpreter)
                    )
                    break
        return self._dated or {}

    def _preferring_wheels(self, plan: Plan, job: Job) -> dict[str, Entry]:
        """uv keeps a release that has no wheel for the target, even where the one before it has."""
        entries = self._resolve(plan, job)
        fixed = {
            demand.wanted.name for demand in plan.request.demands if demand.wanted.pin
        } | plan.request.existing.keys()
        for name in [name for name in entries if name not in fixed]:
            entry = entries.get(name, {})
            if "sdist" in entry and "wheels" not in entry:
                with suppress(Unsatisfiable):
                    other = self._resolve(plan, replace(job, options=[*job.options, f"--only-binary={name}"]))
                    if name in other and _uploaded(entry) - _uploaded(other[name]) < ANCIENT:
                        self._wheels_only.add(name)
                        entries = other
        return entries

    def _resolve(self, plan: Plan, job: Job) -> dict[str, Entry]:
        """Where a build fails: an older setuptools if it wants pkg_resources, or else a release that has a wheel."""
        failure = None
        for _ in range(BUILD_RETRIES):
            try:
                return resolve(self._with_settings(job), plan.request.target, self.interpreter)
            except BuildFailure as error:
                if "pkg_resources" in str(error) and OLD_SETUPTOOLS not in self.build_constraints:
                    self.build_constraints.add(OLD_SETUPTOOLS)
                elif error.package in self._wheels_only or plan.matrix.axis(error.package).covered:
                    raise
                else:
                    failure = error
                    self._wheels_only.add(error.package)
            except Unsatisfiable as error:
                if failure and failure.package in str(error):
                    self._wheels_only.discard(failure.package)
                    raise failure from None
                raise
        raise failure or MlpinError("too many packages failed to build")

    def _with_settings(self, job: Job) -> Job:
        wheels_only = [f"--only-binary={name}" for name in sorted(self._wheels_only)]
        options = [*job.options, *wheels_only, *self.indexes.uv_options]
        return replace(job, options=options, build_constraints=self.build_constraints)

    def _from_torch_index(self, plan: Plan) -> dict[str, tuple[str, Entry]]:
        """For each wheel that must come from there: the address for uv, and the entry for the lock."""
        if not (wanted := index_versions(plan)) or plan.build is None:
            return {}
        from mlpin.solver.torch_index import find_wheels

        found = {}
        for wheel in find_wheels(wanted, plan.build, plan.request.target, self.torch_index or None, self.progress):
            archive = {"url": wheel.url, "hashes": {"sha256": wheel.sha256}}
            entry = {"name": wheel.name, "version": wheel.version, "archive": archive}
            found[wheel.name] = f"{wheel.private_url.partition('#')[0]}#sha256={wheel.sha256}", entry
        return found


def _line(wanted: Wanted) -> str:
    """For uv, which reads its input in another folder. Markers have been evaluated already."""
    url = os.path.expandvars(wanted.url)
    if url and "://" not in url:
        extras = f"[{','.join(wanted.extras)}]" if wanted.extras else ""
        return Path(url).resolve().as_uri() + extras
    return str(replace(wanted, url=url, marker=""))


def _range(axis: Axis, mask: int) -> str:
    """Specifiers for a mask. They stay open below where the oldest known release is allowed."""
    if not axis.covered or mask & axis.unknown or not mask & axis.listed:
        return ""
    low, high = mask & -mask, 1 << (mask & axis.listed).bit_length() - 1
    holes = [f"!={axis.version(bit)}" for bit in bits(high - low & ~mask)]
    return ",".join([*[f">={axis.version(low)}"] * (low > 1), f"<={axis.version(high)}", *holes])


def _uploaded(entry: Entry) -> int:
    return max((file["upload-time"].toordinal() for file in files_of(entry) if "upload-time" in file), default=0)
