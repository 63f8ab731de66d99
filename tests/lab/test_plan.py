import pytest

from mlpin.lab.plan import BUILDS, SERIES, STACK, shard
from targets import SHIPPED


def series(name, seed=0):
    return list(SERIES[name](SHIPPED, seed))


def pins(request):
    return dict(line.split("==") for line in request.requirements if "==" in line)


@pytest.mark.parametrize("name", SERIES)
def test_a_series_is_the_same_on_every_machine_and_keeps_to_the_chosen_builds(name):
    requests = series(name)
    assert requests and requests == series(name)
    assert all(pins(request)["torch"] in BUILDS[request.python] for request in requests)


@pytest.mark.parametrize("count", [1, 3, 16])
def test_shards_share_out_every_request_once_and_evenly(count):
    requests = series("months") + series("lines")
    parts = [shard(requests, index, count) for index in range(1, count + 1)]
    assert sorted(map(str, requests)) == sorted(str(request) for part in parts for request in part)
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    installs = sum(len({(request.python, pins(request)["torch"]) for request in part}) for part in parts)
    assert installs < sum(map(len, BUILDS.values())) + count


def test_each_month_has_the_torch_of_its_time_with_old_and_new_indirect_dependencies():
    leap = [request for request in series("months") if request.when == "2024-02-29"]
    assert [(r.python, pins(r), r.held) for r in leap] == [("3.10", {"torch": "2.0.1"}, held) for held in (True, False)]


def test_lines_take_the_last_patch_of_each():
    trl = {pins(request).get("trl") for request in series("lines")}
    assert "0.11.4" in trl and "0.11.3" not in trl


def test_edges_pin_the_whole_stack_and_draws_a_part_of_it():
    assert all(tuple(pins(request)) == STACK for request in series("edges"))
    assert {len(pins(request)) for request in series("draws")} == {1, 2, 3, 4, 5}
    assert series("draws", seed=1) != series("draws")
