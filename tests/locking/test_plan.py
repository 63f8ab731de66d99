"""`lock --plan`: the choice of a stack, offline."""

from world import ids


def plan(world, *words, **options):
    code, answer = world.lock("--plan", *words, **options)
    assert not world.index.requests
    assert not list(world.project.glob("*.lock"))
    return code, answer


def test_with_nothing_in_the_way_it_is_the_newest(world):
    _, answer = plan(world, "rl", "tuner")
    assert answer["packages"] == {"core": "3.0", "rl": "2.0", "tuner": "2.0", "hub": "2.0"}
    assert (answer["status"], answer["reasons"]) == ("predicted", {})


def test_a_task_holds_back_what_it_must_and_says_why(world):
    _, answer = plan(world, "--task", "classic")
    assert answer["packages"] == {"core": "2.0", "rl": "1.0", "tuner": "2.0", "hub": "1.9", "pretty": "1.0"}
    assert answer["reasons"] == {
        "core": "held back: rl 1.0 cannot be imported with core 3.0",
        "rl": "held back: task classic asks for rl<2 (the last with the old loop)",
        "hub": "held back: core 2.0 requires hub<2, not 2.0",
        "pretty": "added: rl imports it without declaring it",
    }


def test_a_silent_fault_is_avoided_when_free_and_warned_of_when_pinned(world):
    assert plan(world, "core<3")[1]["packages"]["core"] == "2.0"
    code, answer = plan(world, "core==2.1")
    assert (code, ids(answer, "warning")) == (0, ["accumulation"])


def test_a_rule_of_three_packages_is_respected(world):
    assert plan(world, "core<2.1", "hub==1.0", "tuner")[1]["packages"] == {"core": "1.5", "tuner": "1.1", "hub": "1.0"}


def test_the_gpu_decides_jointly_with_the_rest(world):
    _, answer = plan(world, "rl", "torch", "--gpu", "V100", "--driver", "580.65")
    assert (answer["packages"]["torch"], answer["packages"]["rl"]) == ("2.5.1", "1.0")


def test_an_old_pin_gets_the_stack_of_its_time(world):
    assert plan(world, "core==1.0", "tuner", python="3.10")[1]["packages"]["tuner"] == "1.0"


def test_a_recorded_good_run_beats_the_newest_and_a_failed_one_counts_for_nothing(world):
    world.record({"core": "2.0", "hub": "1.9", "tuner": "1.1"}, ["tuner"])
    world.record({"core": "3.0", "hub": "2.0", "tuner": "1.0"}, ["tuner"], failed=["import"])
    _, answer = plan(world, "tuner")
    assert (answer["packages"], answer["status"]) == ({"core": "2.0", "tuner": "1.1", "hub": "1.9"}, "verified")


def test_a_run_on_another_python_guides_but_does_not_verify(world):
    world.record({"core": "2.0", "hub": "1.9", "tuner": "1.1"}, ["tuner"])
    _, answer = plan(world, "tuner", python="3.12")
    assert (answer["packages"]["tuner"], answer["status"]) == ("1.1", "predicted")


def test_as_of_takes_that_days_stack_and_mends_it(world):
    assert plan(world, "tuner", "--as-of", "2023-08-01")[1]["packages"] == {"core": "1.5", "tuner": "1.1", "hub": "1.0"}
    assert plan(world, "tuner", "--as-of", "2024-02-15")[1]["packages"] == {"core": "2.0", "tuner": "2.0", "hub": "1.9"}


def test_a_refusal_gives_the_chain_and_the_nearest_pins(world):
    code, answer = plan(world, "rl==1.0", "hub==2.0", "tuner==2.0")
    assert code == 1
    messages = [finding["message"] for finding in answer["findings"]]
    assert messages[0] == "no working set has rl==1.0 and hub==2.0"
    assert "rl 1.0 cannot be imported with core 3.0" in messages
    assert any("requires hub<2" in message for message in messages)
    assert answer["fix"] == ["hub==1.9"]
    assert plan(world, "rl==1.0", "tuner==2.0", *answer["fix"])[0] == 0


def test_a_refusal_shows_every_clash(world):
    _, answer = plan(world, "core==1.5", "tuner==2.0", "torch==2.5.1", "--gpu", "RTX 5090")
    assert ids(answer).count("no-working-set") == 2
    assert "torch==2.7.1" in answer["fix"]


def test_a_fix_never_leaves_the_task(world):
    code, answer = plan(world, "rl==2.0", "--task", "classic")
    assert (code, answer["fix"]) == (1, ["rl==1.0"])


def test_the_python_is_chosen_unless_the_user_fixed_it(world):
    world.file("pyproject.toml", "[project]", 'name = "x"', 'requires-python = ">=3.9"', 'dependencies = ["core==1.0"]')
    code, answer = world.json("lock", "--plan", "pyproject.toml")
    assert (code, answer["python"]) == (0, "3.10")
    code, answer = plan(world, "pyproject.toml", python="3.12")
    assert (code, answer["fix"]) == (1, ["core==1.5"])


def test_a_rule_that_the_project_ignores_binds_nothing(world):
    assert plan(world, "core==1.5", "tuner==2.0")[0] == 1
    world.file("pyproject.toml", "[tool.mlpin]", 'ignore = ["tuner-core-cache"]')
    assert plan(world, "core==1.5", "tuner==2.0")[0] == 0


def test_two_tasks_that_contradict_each_other_are_named(world):
    world.file("pyproject.toml", "[tool.mlpin.task.modern]", 'requires = ["rl>=2  # the new loop"]')
    code, answer = plan(world, "--task", "classic", "--task", "modern")
    (finding,) = answer["findings"]
    assert (code, answer["fix"], finding["packages"]) == (1, [], ["rl"])
    assert finding["message"] == "task classic and task modern cannot share an environment"
    assert "rl>=2 (the new loop)" in finding["why"]


def test_a_plan_says_what_it_takes_on_trust(world):
    for line in ("pretty==9.0", "pretty<1"):
        assert ids(plan(world, line)[1], "note") == ["pretty-unknown"]
    assert not plan(world, "pretty==1.0")[1]["findings"]


def test_each_reason_of_a_refusal_points_at_its_own_line(world):
    headline, reason = plan(world, world.file("requirements.in", "core==1.5", "tuner==2.0"))[1]["findings"][:2]
    assert (headline["line"], reason["id"], reason["line"]) == (1, "tuner-core-cache", 2)


def test_a_refusal_accounts_for_the_releases_that_its_reason_leaves_out(world):
    rule = 'id = "x"', 'when = { tuner = "<2", core = "==1.5" }', 'why = "No."'
    world.file("pyproject.toml", "[[tool.mlpin.rule]]", *rule)
    assert plan(world, "tuner", "core==1.5")[1]["findings"][1]["why"] == "No. Other limits rule out tuner 2.0."


def test_an_indirect_package_that_the_run_lacks_is_as_new_as_those_it_has(world):
    world.record({"core": "1.5", "tuner": "1.1"}, ["tuner"])
    assert plan(world, "tuner")[1]["packages"] == {"core": "1.5", "tuner": "1.1", "hub": "1.9"}
