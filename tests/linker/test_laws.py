"""The shortcuts give the same answers as the long way."""

import ast
import sysconfig
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linking import space_of
from mlpin.linker.outline import _without_bodies
from mlpin.linker.shipped import read_mask, write_mask

AWKWARD = '''
def a(x=")", y=(1, 2)):  # why:
    """
def not_real():
"""
    return {
        "#": 1,
    }
# a comment at the margin
    pass
class B:
    def c(self): return 1
    async def d(
        self,
    ) -> dict[str, int]:
        s = 'it\\'s'
    e = 1
'''


def skeleton(text):
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = []
    return ast.dump(tree), [node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)]


@pytest.mark.parametrize("name", ["", "argparse.py", "dataclasses.py", "tokenize.py"])
def test_an_outline_keeps_everything_but_bodies(name):
    text = Path(sysconfig.get_path("stdlib"), name).read_text(encoding="utf-8") if name else AWKWARD
    assert skeleton(_without_bodies(text)) == skeleton(text)
    assert len(_without_bodies(text)) < len(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 2**40 - 1))
def test_masks_survive_being_written(mask):
    assert read_mask(write_mask(mask, 40), 40) == mask


SPACE = space_of(a=["", ""], b=["", ""], c=["", ""])


def points(cubes):
    states = product((1, 2, 4), repeat=3)
    return {
        s for s in states if any(all(cube.get(p, 7) & bit for p, bit in zip("abc", s, strict=True)) for cube in cubes)
    }


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(1, 7)), max_size=6))
def test_merging_cubes_changes_no_combination(cubes):
    merged = SPACE.merged(cubes)
    assert points(merged) == points(cubes)
    assert len(merged) <= len(cubes)
