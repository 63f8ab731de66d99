"""A requested release that is newer than the knowledge is linked before it is accepted."""

import pytest

from world import ids


@pytest.fixture
def later(world):
    """The knowledge has read core, in which `Pool` arrived with 3.0. Then tuner 9.0 comes out, and imports it."""
    world.index.add("core", "3.0", {"core/__init__.py": "class Pool: ..."}, requires=["hub>=2"], date="2026-06-01")
    assert world.text("refresh", "core", "tuner", "--index-url", world.index.url)[0] == 0
    world.index.add("tuner", "9.0", {"tuner/__init__.py": "from core import Pool"}, requires=["core"])
    return world


def test_what_it_needs_is_found_in_its_source(later):
    code, answer = later.lock("tuner==9.0", "core==2.0")
    assert (code, ids(answer)[0], answer["fix"]) == (1, "no-working-set", ["tuner==2.0"])
    assert "Pool, which arrived in core 3.0" in answer["findings"][1]["why"]


@pytest.mark.parametrize("asked", ["tuner==9.0", "tuner>=9"])
def test_it_is_accepted_where_it_links(later, asked):
    assert later.lock(asked, "core")[1]["packages"] == {"core": "3.0", "hub": "2.0", "tuner": "9.0"}
