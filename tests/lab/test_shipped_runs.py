"""The shipped rules, tasks and runs agree with each other."""

import re

import pytest

from mlpin.lab.audit import compare, conflicts
from mlpin.matrix.run import read_run
from mlpin.solver.guide import vouches
from mlpin_knowledge.probes import VERSIONS
from targets import SHIPPED

RUNS = {run.id: run for run in SHIPPED.runs()}
TASKS = [SHIPPED.task(name) for name in SHIPPED.task_names()]


def test_no_rule_calls_a_recorded_pass_broken():
    passes = (next(compare(SHIPPED, run)) for run in RUNS.values() if run.passed("smoke"))
    assert [(one.run.id, one.rules) for one in passes if one.is_false_alarm] == []


def test_a_rule_explains_every_recorded_smoke_failure():
    failures = (next(compare(SHIPPED, run)) for run in RUNS.values() if not run.passed("smoke"))
    assert [(one.run.id, one.errors) for one in failures if one.is_hole] == []


@pytest.mark.parametrize("rule", [rule for rule in SHIPPED.all_rules() if rule.evidence == "ran"], ids=lambda r: r.id)
def test_a_ran_rule_cites_runs_that_fail_within_its_terms(rule):
    cited = [RUNS[word] for word in rule.source.split()]
    assert cited
    for run in cited:
        assert any(outcome.failed for outcome in run.probes.values())
        assert rule in [conflict.rule for conflict in conflicts(SHIPPED, run)]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_every_task_has_passed_its_probes_as_they_are_today(task):
    assert set(task.probes) <= VERSIONS.keys()
    assert any(vouches(run, ["smoke", *task.probes]) for run in RUNS.values())


def test_runs_are_stored_under_their_ids_and_name_no_folder():
    for path in SHIPPED.root.glob("runs/*/*.json"):
        run = read_run(path)
        assert (run.python, run.id) == (path.parent.name, path.stem)
        assert set(run.requested) <= run.freeze.keys()
        assert not re.search(r"(?<![\w.:/])/(tmp|home|root|opt|usr)/", path.read_text())
