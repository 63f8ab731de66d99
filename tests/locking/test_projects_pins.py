"""Old and broken pins: repairs, the choice of Python, the project's date, and constraints for other tools."""

import itertools
import random
import sys
from pathlib import Path

import pytest

from mlpin.locking.repair import cheapest
from mlpin.solver.uv import run_uv
from sources import PYTHON, buildable, commit, installed
from world import ids


def publish(world, name, releases, **listing):
    for version, requires in releases.items():
        world.index.add(name, version, requires=requires, **listing)


def compiled(world, name, wheels, date="2024-01-01"):
    """Each release has one wheel, and an sdist that cannot be built."""
    for version, tag in wheels.items():
        world.index.add(name, version, tag=tag, date=date)
        world.index.add(name, version, buildable(name, version, first="1 / 0"), tag=None, date=date)


def moves(answer):
    return {change["package"]: change["after"] for change in answer["changes"]}


def test_a_refusal_shows_every_conflict_and_repair_makes_the_same_moves(world):
    publish(world, "lib", {"1.0": [], "1.1": [], "1.2": [], "2.0": []})
    publish(world, "app", {"1.0": ["lib>=1.1"], "2.0": ["lib>=2"]})
    publish(world, "web", {"1.0": ["proto<3"]})
    publish(world, "proto", {"1.0": [], "2.5": [], "3.0": []})
    publish(world, "gone", {"1.0": [], "1.2": [], "3.0": []})
    publish(world, "built", {"1.0": []})
    world.index.add("winapi", "1.0", tag="py3-none-win_amd64")
    stack = ["core==3.0.dev0", "hub==1.9", "built @ file:///croot/built_1700000000/work"]
    name = world.file(
        "freeze.txt", *stack, "app==1.0", "lib==1.0", "web==1.0", "proto==3.0", "gone==1.1", "winapi==1.0"
    )
    code, refusal = world.lock(name)
    troubled = {name for f in refusal["findings"] if f["severity"] == "error" for name in f["packages"]}
    assert (code, troubled) == (1, {"core", "hub", "built", "app", "lib", "web", "proto", "gone", "winapi"})
    assert ids(refusal, "note") == ["try-repair"]
    assert sorted(refusal["fix"]) == ["built", "core==3.0", "gone==1.2", "hub==2.0", "lib==1.1", "proto==2.5"]

    _, answer = world.lock(name, "--repair", python=PYTHON)
    expected = {"core": "3.0", "hub": "2.0", "built": "1.0", "gone": "1.2", "winapi": "", "lib": "1.1", "proto": "2.5"}
    assert moves(answer) == expected
    assert {change["package"]: change["reason"] for change in answer["changes"]}["lib"].endswith("on lib>=1.1")
    assert installed(answer) == answer["packages"]
    world.index.requests.clear()
    assert (world.json("lock", "--check")[0], world.index.requests) == (0, [])


def test_what_conda_lists_as_a_checkout_is_not_taken_from_the_index(world):
    publish(world, "mine", {"0.1": []})
    name = world.file(
        "conda_list.txt", "# Name Version Build Channel", "mine 0.1 dev_0 <develop>", "hub 1.0 pypi_0 pypi"
    )
    assert ids(world.lock(name)[1]) == ["mine-unpublished"]
    assert world.lock(name, "--repair")[1]["packages"] == {"hub": "1.0"}


def test_one_pin_moves_where_that_spares_two(world):
    for name in ("a", "b"):
        publish(world, name, {"1.0": [], "1.0.1": []})
    publish(world, "app", {"1.0": [], "1.5": [], "2.0": ["a>1.0", "b>1.0"]})
    assert moves(world.lock("app==2.0", "a==1.0", "b==1.0", "--repair")[1]) == {"app": "1.5"}


def test_of_two_pins_the_one_with_the_shorter_step_moves(world):
    publish(world, "lib", {"1.0": [], "2.0": []})
    publish(world, "app", {"1.0.0": ["lib<2"], "1.0.1": ["lib"], "1.0.2": ["lib"]})
    assert moves(world.lock("app==1.0.0", "lib==2.0", "--repair")[1]) == {"app": "1.0.1"}


def test_a_move_that_uv_finds_is_checked_against_the_matrix(world):
    publish(world, "app", {"1.0": ["core<2"]})
    answer = world.lock("app==1.0", "core==2.0", "tuner==2.0", "--repair")[1]
    assert moves(answer) == {"core": "1.5", "tuner": "1.1"}


def test_the_cheapest_choice_is_the_true_minimum():
    chance, names = random.Random(0), "abcdefg"
    for _ in range(100):
        price = {name: chance.randint(1, 3) for name in names}
        clashes = [frozenset(chance.sample(names, chance.randint(1, 3))) for _ in range(chance.randint(1, 6))]
        subsets = (set(s) for size in range(8) for s in itertools.combinations(names, size))
        least = min(sum(map(price.get, subset)) for subset in subsets if all(subset & clash for clash in clashes))
        chosen = cheapest(clashes, price)
        assert all(chosen & clash for clash in clashes)
        assert sum(map(price.get, chosen)) == least


def test_the_python_is_chosen_by_the_wheels_of_uncovered_pins_too(world):
    tags = {"1.0": "cp38-cp38", "1.1": "cp39-cp39", "1.2": f"cp3{sys.version_info.minor}-abi3", "2.0": "cp39-abi3"}
    compiled(world, "fast", {version: f"{tag}-manylinux_2_17_x86_64" for version, tag in tags.items()})
    name = world.file("requirements.txt", "fast==1.1")
    _, answer = world.json("lock", name, "--platform", "linux", "--python-version", PYTHON)
    assert (ids(answer), answer["fix"]) == (["fast-no-wheel"], ["fast==1.2"])
    _, answer = world.json("lock", name, "--platform", "linux")
    assert (answer["python"], answer["packages"]) == ("3.9", {"fast": "1.1"})
    assert "python-chosen" in ids(answer, "note")
    assert world.json("lock", "--check")[0] == 0


def test_an_old_glibc_gets_the_last_release_with_a_wheel_for_it(world):
    compiled(world, "fast", {"1.0": "cp39-abi3-manylinux_2_17_x86_64", "2.0": "cp39-abi3-manylinux_2_28_x86_64"})
    assert world.lock("fast")[1]["packages"] == {"fast": "2.0"}
    assert world.lock("fast", "--glibc", "2.17", "--upgrade")[1]["packages"] == {"fast": "1.0"}
    assert world.lock("fast==2.0", "--glibc", "2.17")[1]["fix"] == ["fast==1.0"]


def old_project(world, *lines):
    for name in ("click", "certifi", "gui"):
        for version, date in {"1.0": "2023-01-01", "1.5": "2026-01-01"}.items():
            world.index.add(name, version, date=date)
    world.index.add("typer", "1.0", requires=["click", "certifi"], date="2023-01-01")
    return world.file("requirements.txt", "typer", "gui", *lines)


@pytest.mark.parametrize("shown_by", ["pins", "commit"])
def test_uncovered_packages_are_held_to_the_projects_date_but_not_security_ones(world, shown_by):
    name = old_project(world, "core==1.5" if shown_by == "pins" else "core")
    if shown_by == "commit":
        commit(world.project, {name: Path(name).read_text()}, date="2023-07-01")
    _, answer = world.lock(name)
    assert answer["packages"] == {
        "certifi": "1.5",
        "click": "1.0",
        "core": "1.5",
        "gui": "1.0",
        "hub": "1.0",
        "typer": "1.0",
    }
    assert [f["packages"] for f in answer["findings"] if f["id"] == "not-covered"] == [["gui", "typer"]]


def test_a_project_in_use_is_not_held(world):
    name = old_project(world, "core==1.5")
    commit(world.project, {name: Path(name).read_text()}, date="2026-12-01")
    assert world.lock(name)[1]["packages"]["gui"] == "1.5"


def test_what_did_not_exist_on_that_date_moves_alone_and_no_further_than_it_must(world):
    for version, date in {"1.0": "2024-03-01", "2.0": "2026-01-01"}.items():
        world.index.add("late", version, date=date)
    compiled(world, "fast", {"1.0": "cp310-cp310-manylinux_2_17_x86_64"}, date="2023-01-01")
    compiled(world, "fast", dict.fromkeys(["1.1", "2.0"], "cp312-abi3-manylinux_2_17_x86_64"), date="2025-01-01")
    packages = world.lock(old_project(world, "core==1.5", "late", "fast"), python="3.12")[1]["packages"]
    assert (packages["late"], packages["fast"], packages["click"]) == ("1.0", "1.1", "1.0")


def compiled_by_uv(world, name):
    done = run_uv("pip", "compile", name, "-c", "constraints.txt", "--no-annotate", "--default-index", world.index.url)
    return dict(line.split("==") for line in done.stdout.splitlines() if not line.startswith("#"))


def test_constraints_steer_another_resolver_and_are_no_closed_lock(world):
    name = world.file("requirements.in", "rl<2", "tuner", "pretty")
    _, answer = world.lock(name, "--constraints-only")
    assert list(answer["constraints"]) == ["core"]
    picks = compiled_by_uv(world, name)
    assert world.check(*(f"{name}=={version}" for name, version in picks.items()))[0] == 0
    world.lock(name, "--constraints-only", "-o", "bounds.txt")
    assert world.json("check", "constraints.txt")[0] == world.json("check", "bounds.txt")[0] == 0
    world.index.requests.clear()
    assert (world.json("lock", "--check", "-o", "constraints.txt")[0], world.index.requests) == (0, [])
    world.file("pyproject.toml", "[[tool.mlpin.rule]]", 'id = "ours"', 'when = { tuner = "==2.0" }', 'why = "No."')
    assert ids(world.json("lock", "--check", "-o", "constraints.txt")[1]) == ["ours"]


def test_constraints_hold_an_old_project_to_its_date(world):
    name = old_project(world, "core==1.5")
    world.lock(name, "--constraints-only")
    picks = compiled_by_uv(world, name)
    assert (picks["gui"], picks["click"], picks["certifi"]) == ("1.0", "1.0", "1.5")
