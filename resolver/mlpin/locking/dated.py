"""The packages outside the matrix, as they were on an old project's date."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from datetime import date

from mlpin.locking.client import Client
from mlpin.locking.wheels import stand_ins
from mlpin.solver.closure import BuildFailure, Job, Unsatisfiable, versions_in
from mlpin.solver.order import day, day_of
from mlpin.solver.plan import Plan

SECURITY = frozenset({"certifi", "cryptography", "idna", "pyopenssl", "requests", "truststore", "urllib3"})
"""Never held to an old date: an old stack is no reason for an old TLS bundle."""
DELAYS = (1, 120, 365, 730, 36500)
"""Days after the date, tried in turn for a package that had no fitting release yet."""
ATTEMPTS = 10


def as_it_was(when: str, plan: Plan, job: Job, client: Client) -> dict[str, str]:
    """Versions to prefer. Empty if the job has no answer by date, as with an index that gives no upload times."""
    planned = {name: version for name, version in plan.versions.items() if version}
    pinned = [demand.wanted.name for demand in plan.request.demands if demand.wanted.pin]
    axes = {name: plan.matrix.axis(name) for name in planned}
    # A stack that is newer than the date would drag all that it depends on through the delays.
    later = [name for name, axis in axes.items() if axis.covered and day_of(axis, axis.bit(planned[name])) > day(when)]
    job = replace(job, excludes=[*job.excludes, *later], preferences={**planned, **job.preferences})
    target = replace(plan.request.target, python=_python_of(when, plan.request.target.python))
    delays = Counter(dict.fromkeys([*pinned, *plan.added], len(DELAYS) - 1))

    def cutoff(step: int) -> str:
        return f"{date.fromordinal(day(when) + DELAYS[step])}T00:00:00Z"

    for _ in range(ATTEMPTS):
        options = [f"--exclude-newer-package={name}={cutoff(step)}" for name, step in delays.items()]
        try:
            entries = client.resolve(replace(job, options=[f"--exclude-newer={cutoff(0)}", *options]), target)
        except BuildFailure as error:
            waiting = {error.package}
        except Unsatisfiable as error:
            waiting = error.too_new
        else:
            found = {name: version for name, version in versions_in(entries).items() if name not in (*planned, *pinned)}
            free = {name: version for name, version in found.items() if entries[name].keys() & {"sdist", "wheels"}}
            return free | stand_ins(free, plan.request.target, client)
        if waiting := {name for name in waiting if delays[name] < len(DELAYS) - 1}:
            delays.update(waiting)
        elif target != plan.request.target:
            target = plan.request.target
        else:
            break
    return {}


def _python_of(when: str, python: str) -> str:
    """This Python, or the newest for which there were wheels by then: 3.N came out in October of 2011 + N."""
    settled = date.fromordinal(day(when) - 150).year - 2012
    return f"3.{min(int(python.split('.')[1]), max(settled, 8))}"
