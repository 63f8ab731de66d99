"""`bisect` with real uv on a loopback index, and the laws of its search."""

import json
import random
import signal
from pathlib import Path

import pytest

from mlpin.lab.search import boundary
from running import PYTHON, SLEEPER, environment, interrupted, leftovers
from world import ids

WORKS, BROKEN = "def run(): pass", "def run(): raise TypeError('needs \"position\"\\x1b[31m')"
COMMAND = ("--", "python", "-c", "import demo; demo.run()")


def publish(world, *sources):
    """Releases 1.0, 1.1 and so on. A source may come with the other keywords of `LoopbackIndex.add`."""
    for minor, source in enumerate(sources):
        text, keywords = source if isinstance(source, tuple) else (source, {})
        world.index.add("demo", f"1.{minor}", {"demo/__init__.py": text}, **keywords)


def bisect(world, *words, command=COMMAND):
    code, text = world.text("bisect", "demo", "--format", "json", *words, *command)
    return code, json.JSONDecoder().raw_decode(text)[0]


def own_rule(world, releases, error):
    lines = "[[tool.mlpin.rule]]", 'id = "ours"', f'when = {{ demo = "{releases}" }}', 'why = "Known."'
    world.file("pyproject.toml", *lines, f'error = "{error}"')


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("installed", ["demo==1.0", "demo==1.4", "pretty"])
def test_it_finds_the_break_from_any_start_and_touches_nothing(world, installed):
    publish(world, *[WORKS] * 3, *[BROKEN] * 3)
    python = environment(world, installed)
    before = snapshot(".")
    code, answer = bisect(world, "--python", python)
    assert (code, answer["good"], answer["bad"], answer["pin"]) == (0, "1.2", "1.3", "demo<1.3")
    assert snapshot(".") == before and leftovers(world) == []


def test_the_printed_rule_loads_and_strikes(world):
    publish(world, WORKS, BROKEN)
    _, text = world.text("bisect", "demo", "--python", environment(world, "demo"), *COMMAND)
    assert "demo 1.1 is the first release that breaks the command" in text and "\x1b" not in text
    world.file("pyproject.toml", "[[tool" + text.partition("[[tool")[2].partition("Starting from")[0])
    assert ids(world.check("demo==1.1")[1]) == ["demo-1.1-bisected"]
    assert world.check("demo==1.0")[0] == 0
    assert world.lock("demo")[1]["packages"] == {"demo": "1.0"}


def test_it_finds_a_fix_too_and_starts_from_a_lock(world):
    publish(world, BROKEN, BROKEN, WORKS, WORKS)
    world.lock("demo==1.0", python=PYTHON)
    code, answer = bisect(world, "--lock", "requirements.lock")
    assert (code, answer["bad"], answer["good"], answer["pin"]) == (0, "1.1", "1.2", "demo>=1.2")
    assert 'demo = "<=1.1"' in answer["rule"] and leftovers(world) == []


def test_other_packages_move_only_where_the_release_demands_it(world):
    publish(world, *((WORKS, {"requires": [need]}) for need in ("hub", "hub>=1", "hub>=2")))
    command = ("--", "python", "-c", "import hub; assert hub.__version__ == '1.0'")
    _, answer = bisect(world, "--python", environment(world, "demo==1.0", "hub==1.0"), command=command)
    assert {t["version"]: t["moved"] for t in answer["trials"]} == {"1.0": {}, "1.1": {}, "1.2": {"hub": "2.0"}}
    assert answer["bad"] == "1.2"


def test_a_build_that_no_index_has_stays_in_play(world):
    url = world.index.add("core", "2.0+ours")
    publish(world, *((source, {"requires": ["core"]}) for source in (WORKS, WORKS, BROKEN)))
    python = environment(world, "demo==1.0", url)
    del world.index.files[url.rpartition("/")[2]]
    command = ("--", "python", "-c", "import core, demo; demo.run(); assert 'ours' in core.__version__")
    assert bisect(world, "--python", python, command=command)[1]["good"] == "1.1"


def test_releases_that_give_no_verdict_are_skipped_and_left_out_of_pin_and_rule(world):
    unusable = (WORKS, {"requires": ["nowhere"]}), "raise SystemExit(125)", (WORKS, {"yanked": True})
    publish(world, WORKS, *unusable, BROKEN, (BROKEN, {"python": ">=4"}))
    _, answer = bisect(world, "--python", environment(world, "demo==1.0"))
    assert (answer["between"], answer["pin"]) == (["1.1", "1.2"], "demo<=1.0")
    assert 'demo = ">=1.4"' in answer["rule"]


def test_a_release_known_bad_for_another_reason_does_not_mislead(world):
    publish(world, WORKS, WORKS, "import left_out_of_wheel", WORKS, BROKEN)
    own_rule(world, "==1.2", "ModuleNotFoundError: No module named 'left_out_of_wheel'")
    _, answer = bisect(world, "--python", environment(world, "demo==1.0"))
    assert answer["bad"] == "1.4"
    assert [t["reason"] for t in answer["trials"] if t["version"] == "1.2"] == ["known bad for another reason (ours)"]


@pytest.mark.parametrize("newest", ["import left_out_of_wheel", BROKEN])
def test_the_hunted_break_is_not_skipped_for_being_known(world, newest):
    publish(world, WORKS, WORKS, *["import left_out_of_wheel"] * 2, newest)
    own_rule(world, ">=1.2", "ModuleNotFoundError: No module named 'left_out_of_wheel'")
    _, answer = bisect(world, "--python", environment(world, "demo==1.0"))
    assert (answer["bad"], answer["between"]) == ("1.2", [])


def test_a_module_that_a_release_lacks_is_not_taken_from_the_installed_one(world):
    publish(world, WORKS)
    world.index.add("demo", "2.0", {"renamed.py": WORKS})
    _, answer = bisect(world, "--python", environment(world, "demo==1.0"))
    assert answer["trials"][-1]["reason"] == "ModuleNotFoundError: No module named 'demo'"


def test_a_hang_counts_as_a_failure(world):
    publish(world, WORKS, "import time; time.sleep(60)")
    _, answer = bisect(world, "--python", environment(world, "demo==1.0"), "--timeout", "3")
    assert answer["trials"][-1]["reason"] == "still running after 3 seconds"


def test_no_boundary_and_wrong_claims(world):
    publish(world, WORKS, WORKS)
    python = ("--python", environment(world, "demo==1.0"))
    for words, code, message in [
        (("demo", *COMMAND), 1, "Nothing breaks"),
        (("demo", "--", "python", "-c", "1/0"), 1, "fails with every release tried"),
        (("demo", "--bad", "1.1", *COMMAND), 2, "--bad 1.1: the command passes"),
        (("demo", "--good", "7", *COMMAND), 2, "unknown demo release '7'"),
        (("demo", "--good", "1.0", "--bad", "1.0.0", *COMMAND), 2, "the same release"),
        (("demo==1.0", *COMMAND), 2, "name only the package"),
        (("dmeo", *COMMAND), 2, "no package named dmeo"),
        (("demo", "--", "pyhton", "x.py"), 2, "pyhton: no such command"),
    ]:
        found, text = world.text("bisect", *python, *words)
        assert found == code and message in text


def test_an_outage_is_not_taken_for_a_bad_release(world):
    publish(world, WORKS, BROKEN)
    python = environment(world, "demo==1.0")
    world.index.faults += [None, *[503] * 20]
    code, text = world.text("bisect", "demo", "--python", python, *COMMAND)
    assert code == 2 and "skipped" not in text


def test_an_interrupt_leaves_nothing_behind(world):
    publish(world, WORKS)
    words = ["bisect", "demo", "--python", environment(world), "--", world.file("sleep.py", SLEEPER)]
    assert interrupted(words, signal.SIGINT) == (130, []) and leftovers(world) == []


@pytest.mark.parametrize("seed", range(5))
def test_only_skipped_releases_lie_between_the_two_that_are_found(seed):
    chance = random.Random(seed)
    for _ in range(200):
        count = chance.randint(2, 200)
        edge, skipping, asked = chance.randrange(1, count), chance.choice([0, 0.3]), set()
        verdicts = ["good"] * edge + ["bad"] * (count - edge)
        verdicts[1:-1] = ["skipped" if chance.random() < skipping else verdict for verdict in verdicts[1:-1]]
        good, bad = chance.choice([(0, count - 1), (0, None), (None, count - 1)])
        if good is not None and bad is not None and chance.random() < 0.5:
            verdicts, good, bad = verdicts[::-1], bad, good
        found = boundary(lambda at: asked.add(at) or verdicts[at], count, good, bad)  # noqa: B023
        assert [verdicts[at] for at in found] == ["good", "bad"]
        assert set(verdicts[min(found) + 1 : max(found)]) <= {"skipped"}
        assert skipping or len(asked) <= 2 * count.bit_length()


def test_a_window_of_good_releases_is_found_behind_failing_ones():
    verdicts = ["bad"] * 40 + ["good"] * 25 + ["bad"] * 135
    assert boundary(verdicts.__getitem__, 200, None, 199) == (64, 65)
