"""One planned stack, completed by uv with a file for every package."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mlpin.inputs.model import Wanted
from mlpin.locking import sources
from mlpin.locking.client import OLD_SETUPTOOLS, Client
from mlpin.locking.dated import SECURITY, as_it_was
from mlpin.locking.sdist import read_sdist
from mlpin.locking.summary import index_versions
from mlpin.machine.markers import ASSUMED_GLIBC, oldest_glibc
from mlpin.machine.model import numbers
from mlpin.matrix.axis import Axis, bits
from mlpin.matrix.matrix import Versions
from mlpin.solver.addresses import at_commit, public
from mlpin.solver.closure import Entry, Job, Unsatisfiable, files_of, is_source_only
from mlpin.solver.plan import Plan

ANCIENT = 3 * 365
"""A wheel this many days older than the sdist is no stand-in for it."""


@dataclass(kw_only=True)
class Resolver:
    client: Client
    torch_index: str
    overrides: Sequence[Wanted]
    progress: Callable[[str], None]
    preferences: Versions
    """Versions to keep where they still fit, before any other preference."""
    commits: Mapping[str, str]
    """For the address of a repository, the commit to keep."""
    dated: Versions = field(default_factory=dict)
    """The other packages as they were on the project's date, once that is known."""

    def exactly(self, plan: Plan) -> dict[str, Entry]:
        """With the planned release of every covered package. Raises Unsatisfiable if another package forbids one."""
        target = plan.request.target
        if run := plan.recorded:
            usual = numbers(oldest_glibc(target) or ASSUMED_GLIBC) >= numbers(ASSUMED_GLIBC)
            if usual and not self.preferences and not self.overrides:
                with suppress(Unsatisfiable):  # a mirror may lack one of the releases
                    return self.client.files((f"{name}=={version}" for name, version in run.freeze.items()), target)
        wheels = self._from_torch_index(plan)
        if (when := plan.request.as_of or plan.request.era) and not self.dated:
            self.progress(f"Finding the other packages as they were on {when}")
            self.dated = as_it_was(when, plan, replace(self.job(plan), preferences=self.preferences), self.client)
        job = self.job(plan)
        stated = {demand.wanted.name for demand in plan.request.demands if demand.wanted.pin or demand.wanted.url}
        pins = [f"{name}=={version}" for name, version in plan.versions.items() if version and name not in stated]
        direct = [f"{name} @ {url}" for name, (url, _) in wheels.items()]
        job = replace(job, requirements=[*job.requirements, *direct], constraints=[*job.constraints, *pins])
        entries = self._preferring_wheels(plan, job) | {name: entry for name, (_, entry) in wheels.items()}
        described = [
            f"{name}=={entry['version']}" for name, entry in entries.items() if entry.keys() == {"name", "version"}
        ]
        return entries | (self.client.files(described, target) if described else {})

    def loose_job(self, plan: Plan) -> Job:
        """With the plan only as a preference, within what the matrix leaves open."""
        job, planned = self.job(plan), {name: version for name, version in plan.versions.items() if version}
        ranges = [
            name + bounds for name, mask in plan.allowed.items() if (bounds := _range(plan.matrix.axis(name), mask))
        ]
        return replace(job, constraints=[*job.constraints, *ranges], preferences={**job.preferences, **planned})

    def job(self, plan: Plan) -> Job:
        """What was asked for, with no release newer than the knowledge unless it was asked for by name."""
        known, demands = plan.matrix.knowledge, plan.request.demands
        own = [demand for demand in demands if not demand.supplied]
        stated = {demand.wanted.name for demand in demands if demand.wanted.url or demand.wanted.pin}
        unplanned = (name for name in known.packages if name not in plan.versions and name not in stated)
        newest = [f"{name}<={releases[-1].version}" for name in unplanned if (releases := known.catalog(name).releases)]
        ran = plan.guide.freeze if plan.guide and not plan.guide.as_of else {}
        older = {name: version for name, version in {**ran, **self.dated}.items() if name not in SECURITY}
        return Job(
            requirements=[*(self._line(d.wanted) for d in own if d.installs), *plan.added, *sources.build_tools(plan)],
            constraints=[*(self._line(d.wanted) for d in own if not d.installs and not d.wanted.url), *newest],
            overrides=list(map(self._line, self.overrides)),
            excludes=[demand.wanted.name for demand in demands if demand.supplied],
            preferences={name: version for name, version in {**older, **self.preferences}.items() if version},
            described=sources.descriptions(plan),
        )

    def after_torch(self, plan: Plan, entries: Mapping[str, Entry]) -> set[str]:
        """The packages of a set that must be built in the finished environment."""
        met = {name for name, version in self.client.after_torch if entries.get(name, {}).get("version") == version}
        return met | {
            n for n, entry in entries.items() if sources.imports_torch_to_build(plan, n) and "wheels" not in entry
        }

    def build_constraints(self, plan: Plan, entries: Mapping[str, Entry]) -> list[str]:
        """What pip needs to build the others with today's tools. uv cannot tell of an sdist: it remembers builds."""
        isolated = [entries[name] for name in entries.keys() - self.after_torch(plan, entries)]
        sdists = (read_sdist(entry, self.client.indexes.main) for entry in isolated if is_source_only(entry))
        if any(sdist.may_need_pkg_resources for sdist in sdists):
            return [OLD_SETUPTOOLS]
        unread = any(entry.keys() & {"vcs", "directory", "archive"} for entry in isolated)
        return sorted(self.client.build_constraints) if unread else []

    def _preferring_wheels(self, plan: Plan, job: Job) -> dict[str, Entry]:
        """uv keeps a release that has no wheel for the target, even where the one before it has."""
        target = plan.request.target
        entries = self.client.resolve(job, target)
        pinned = (demand.wanted.name for demand in plan.request.demands if demand.wanted.pin)
        for name in sorted(entries.keys() - {*pinned, *plan.request.existing}):
            entry = entries.get(name, {})
            # A dated release that has only an sdist was published so; its successors are not of the date.
            if is_source_only(entry) and entry["version"] != self.dated.get(name):
                stricter = replace(job, options=[*job.options, f"--only-binary={name}"])
                with suppress(Unsatisfiable):
                    other = self.client.resolve(stricter, target)
                    if name in other and _uploaded(entry) - _uploaded(other[name]) < ANCIENT:
                        job, entries = stricter, other
        return entries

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

    def _line(self, wanted: Wanted) -> str:
        """For uv, which reads its input in another folder. Markers have been evaluated already."""
        url = wanted.url
        if url and "://" not in url:  # without the name, which for a folder is only a guess
            extras = f"[{','.join(wanted.extras)}]" if wanted.extras else ""
            return "-e " * wanted.editable + Path(os.path.expandvars(url)).resolve().as_uri() + extras
        if commit := self.commits.get(public(url)):
            url = at_commit(url, commit)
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
