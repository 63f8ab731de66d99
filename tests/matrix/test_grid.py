"""Laws of the grids over the shipped knowledge."""

import random

import pytest

from mlpin.matrix.axis import satisfies
from mlpin.matrix.grid import union
from mlpin.matrix.survey import Survey
from mlpin.solver.guide import vouches
from targets import SHIPPED, target

PAIRS = [("peft", "transformers"), ("accelerate", "transformers"), ("torch", "numpy"), ("datasets", "pyarrow")]
SURVEY = Survey(SHIPPED, target(), any_python=False)


def cells(grid):
    for row in grid.rows.positions:
        states = grid.states(row)
        assert sum(states.values()) == union(states.values()) == grid.columns.asked
        for column in grid.columns.positions:
            state = next(state for state, mask in states.items() if mask >> column & 1)
            yield (grid.rows.labels[row], grid.columns.labels[column]), state


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_the_order_of_a_pair_does_not_matter(first, second):
    turned = {cell[::-1]: state for cell, state in cells(SURVEY.grid(second, first))}
    assert dict(cells(SURVEY.grid(first, second))) == turned


@pytest.mark.parametrize("names", PAIRS)
def test_bad_is_what_check_would_call_an_error(names):
    matrix = SURVEY.matrix
    for cell, state in random.Random(0).sample(list(cells(SURVEY.grid(*names))), 100):
        versions = dict(zip(names, cell, strict=True))
        brought = {
            line.name: ""
            for name, version in versions.items()
            for line in SHIPPED.catalog(name).requires
            if not line.extra and not line.marker and satisfies(version, line.releases)
        }
        conflicts = matrix.broken(versions, closed=False)
        conflicts += (c for c in matrix.broken(brought | versions, closed=False) if c.masks.keys() >= set(names))
        conflicts += (c for name, v in versions.items() for c in matrix.obstacles(name, matrix.axis(name).bit(v)))
        assert any(conflict.fatal for conflict in conflicts) == (state == "bad"), versions


@pytest.mark.parametrize("names", PAIRS)
def test_good_means_a_recorded_pass(names):
    passed = {tuple(map(run.freeze.get, names)) for run in SHIPPED.runs("3.11") if vouches(run, ["smoke"])}
    good = {cell for cell, state in cells(SURVEY.grid(*names)) if state == "ran-good"}
    assert good and good <= passed
