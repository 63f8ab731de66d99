"""The search against brute force, on random rules of one to three terms."""

import random
from itertools import product
from types import MappingProxyType

import pytest

from mlpin.matrix.axis import bits
from mlpin.matrix.catalog import Catalog, Release
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.matrix import Matrix
from mlpin.matrix.rule import Rule
from mlpin.solver.mend import smallest_change
from mlpin.solver.order import staying_near
from mlpin.solver.problem import Problem, strikes
from targets import target

NAMES, SIZE = "abcde", 4
TARGET = target("none")


class Invented(Knowledge):
    packages = MappingProxyType({name: {} for name in NAMES})

    def catalog(self, package):
        return Catalog(tuple(Release(f"{n}.0", f"202{n}-01-01", "", [], "") for n in range(SIZE)), ())


def draw(seed):
    chance = random.Random(seed)

    def term():
        return " || ".join(f"=={n}.0" for n in chance.sample(range(SIZE), chance.randint(1, 3)))

    whens = [{name: term() for name in chance.sample(NAMES, chance.choice([1, 2, 2, 2, 2, 3, 3]))} for _ in range(14)]
    rules = [
        Rule(id=str(n), when=when, breaks=(next(iter(when)),), why="", evidence="ran") for n, when in enumerate(whens)
    ]
    matrix = Matrix(Invented(own_rules=rules), TARGET)
    everything = dict.fromkeys(NAMES, (1 << SIZE) - 1)
    conflicts = [conflict for name in NAMES for conflict in matrix.conflicts(name, everything[name])]
    candidates = (dict(zip(NAMES, picks, strict=True)) for picks in product(*map(list, map(bits, everything.values()))))
    answers = [answer for answer in candidates if not any(strikes(conflict, answer) for conflict in conflicts)]
    return chance, Problem(matrix, everything), answers


@pytest.mark.parametrize("seed", range(150))
def test_an_answer_is_found_exactly_when_one_exists(seed):
    _, problem, answers = draw(seed)
    found = problem.solve({}, staying_near(problem.matrix, {}))
    assert found in answers if answers else found is None


@pytest.mark.parametrize("seed", range(150, 220))
def test_the_smallest_change_moves_no_more_than_it_must(seed):
    chance, problem, answers = draw(seed)
    current = {name: 1 << chance.randrange(SIZE) for name in NAMES}

    def moved(answer):
        return sum(answer[name] != current[name] for name in NAMES)

    found = smallest_change(problem, current, current)
    assert (found and moved(found)) == min(map(moved, answers), default=None)


def test_the_draws_include_both_outcomes():
    assert 0 < sum(bool(draw(seed)[2]) for seed in range(40)) < 40
