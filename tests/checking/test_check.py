import subprocess
import sys

import pytest

import mlpin
from mlpin.cli import main
from mlpin.solver.uv import run_uv
from world import ids


def test_a_rule_of_two_packages(world):
    code, answer = world.check("core==1.5", "tuner==2.0", "hub==1.9")
    assert (code, answer["fix"]) == (1, ["core==2.0"])
    (finding,) = answer["findings"]
    assert finding["message"] == "tuner 2.0 cannot be imported with core 1.5"
    assert finding["packages"] == ["tuner", "core"]
    assert finding["fix"] == ["tuner<2.0", "core>=2.0"]
    assert finding["error"] == "ImportError: cannot import name 'Cache' from 'core'"
    assert (finding["evidence"], finding["file"], finding["line"]) == ("derived", "requirements.txt", 2)


def test_a_rule_of_three_packages_needs_all_three(world):
    assert world.check("core==2.0", "hub==1.0")[0] == 0
    code, answer = world.check("core==2.0", "hub==1.0", "tuner==1.0")
    assert (code, ids(answer), answer["fix"]) == (1, ["three-way"], ["hub==1.9"])


def test_a_rule_of_an_absent_package_holds_only_in_a_closed_set(world):
    code, answer = world.check("rl==1.0", "core==2.0", "hub==1.9")
    assert (code, ids(answer), answer["fix"]) == (1, ["rl-pretty"], ["pretty==1.0"])
    assert answer["findings"][0]["message"] == "rl 1.0 without pretty breaks rl.Trainer"
    assert world.check("rl==1.0", "core==2.0")[0] == 0


@pytest.mark.parametrize(("gpu", "errors"), [("V100", ["old-card"]), ("A100", []), ("none", [])])
def test_a_rule_of_a_gpu(world, gpu, errors):
    assert ids(world.check("rl==2.0", "core==3.0", "hub==2.0", options=["--gpu", gpu])[1]) == errors


def test_a_feature_is_a_warning_until_a_task_uses_it(world):
    pins = "core==2.1", "hub==1.9"
    code, answer = world.check(*pins)
    assert (code, ids(answer, "warning"), answer["fix"]) == (0, ["accumulation"], [])
    assert answer["findings"][0]["message"] == "core 2.1 silently breaks gradient accumulation"
    assert world.check(*pins, options=["--strict"])[0] == 1
    assert world.check(*pins, options=["--task", "train"])[1]["fix"] == ["core==2.0"]


def test_a_version_outside_a_tasks_bounds_is_an_error(world):
    code, answer = world.check("rl==2.0", "core==2.0", "hub==1.9", options=["--task", "classic"])
    assert (code, ids(answer)) == (1, ["task-classic-needs-rl"])
    assert answer["fix"] == ["rl==1.0", "pretty==1.0"]


def test_an_unmet_declared_requirement(world):
    code, answer = world.check("core==3.0", "hub==1.9")
    assert (code, answer["fix"]) == (1, ["hub==2.0"])
    assert answer["findings"][0]["message"] == "core 3.0 requires hub>=2, not 1.9"


def test_loose_pins_are_judged_as_an_installer_would_pick_them(world):
    code, answer = world.check("rl==1.0", "core>=1.5")
    assert (code, ids(answer)) == (1, ["rl-legacy"])
    assert "an installer picks core 3.0 as of 2027-01-01" in answer["findings"][0]["why"]
    assert answer["checked"][0]["bounds"] == {"core": "<=2.1", "pretty": ""}
    assert world.text("check", "requirements.txt", "--fix")[0] == 0
    assert (world.project / "requirements.txt").read_text() == "rl==1.0\ncore>=1.5,<=2.1\npretty\n"


def test_a_loose_file_whose_newest_resolution_works_is_clean(world):
    code, answer = world.check("rl", "tuner")
    assert (code, answer["findings"]) == (0, [])
    assert answer["checked"][0]["predicted"] == {"core": "3.0", "rl": "2.0", "tuner": "2.0", "hub": "2.0"}


def test_ranges_that_no_installer_could_meet(world):
    code, answer = world.check("rl>=2", "core<2")
    assert (code, ids(answer)) == (1, ["no-working-set", "rl-requires-core"])


def test_two_lines_that_contradict_each_other(world):
    assert "core-asked-twice" in ids(world.check("core==2.0", "core>=3", "hub==1.9")[1])


def test_the_interpreter_is_the_fix_where_a_pin_has_no_wheel(world):
    code, answer = world.check("core==1.0", "hub==1.0", options=["--python-version", "3.12"])
    assert (code, ids(answer), answer["fix"], answer["python"]) == (1, ["core-no-wheel"], [], "3.10")


def test_without_a_stated_python_the_pins_choose_it(world):
    code, answer = world.json("check", world.file("requirements.txt", "core==1.0", "hub==1.0"))
    assert (code, answer["checked"][0]["python"]) == (0, "3.10")


def test_a_release_newer_than_the_knowledge_is_not_shown_as_good_or_condemned(world):
    code, answer = world.check("rl==1.0", "core==9.0", "pretty==1.0")
    assert (code, ids(answer, "warning"), ids(answer, "note")) == (0, ["rl-legacy"], ["core-unknown"])


def test_a_development_build_on_the_edge_of_a_rule_is_a_warning(world):
    assert ids(world.check("rl==1.0", "core==3.0.dev0", "hub==2.0", "pretty==1.0")[1], "warning") == ["rl-legacy"]


def test_ignored_findings_stay_in_the_json_and_need_no_fix(world):
    code, answer = world.check("core==1.5", "tuner==2.0", "hub==1.9", options=["--ignore", "tuner-core-cache"])
    assert (code, answer["fix"], [finding["id"] for finding in answer["ignored"]]) == (0, [], ["tuner-core-cache"])


def test_a_misspelt_id_is_named(world):
    _, answer = world.check("core==2.0", "hub==1.9", options=["--ignore", "tuner-core-cash"])
    assert "did you mean tuner-core-cache" in answer["skipped"][0]["reason"]


def test_the_users_own_rule_counts(world):
    world.file(
        "pyproject.toml", "[[tool.mlpin.rule]]", 'id = "ours"', 'when = { core = "==2.0" }', 'why = "It broke us."'
    )
    assert ids(world.check("core==2.0", "hub==1.9")[1]) == ["ours"]


def test_the_python_api_returns_what_the_command_prints(world):
    _, answer = world.check("core==3.0", "hub==1.9")
    result = mlpin.check("requirements.txt", target=mlpin.TargetOptions(python_version="3.10"))
    assert (result.ok, result.fix) == (False, answer["fix"])
    assert [finding.message for finding in result.findings] == [finding["message"] for finding in answer["findings"]]


def test_an_environment_is_read_without_running_it_and_its_fix_works(world):
    venv = world.project / ".venv"
    world.index.add("trap", "1.0", {"trap.pth": "import os; open('ran', 'w')"}, requires=["missing-one>=2", "hub<1.5"])
    world.index.add("missing-one", "2.0")
    run_uv("venv", "--python", sys.executable, venv).check_returncode()
    install = ("pip", "install", "--python", venv, "--default-index", world.index.url)
    run_uv(*install, "--no-deps", "core==1.5", "tuner==2.0", "hub==1.0", "trap").check_returncode()
    (world.project / "ran").unlink(missing_ok=True)
    world.index.requests.clear()

    code, answer = world.json("check", "--python", venv)
    assert (code, ids(answer)) == (1, ["trap-requires-missing-one", "tuner-core-cache"])
    assert sorted(answer["fix"]) == ["missing-one>=2", "tuner==1.1"]
    assert not (world.project / "ran").exists()
    assert not world.index.requests

    run_uv(*install, *answer["fix"]).check_returncode()
    assert world.json("check", "--python", venv)[0] == 0


def test_check_loads_nothing_heavy(world):
    script = "import sys; from mlpin.cli import main; main(['check', 'r.txt']); print(*sys.modules)"
    world.file("r.txt", "core==2.0", "hub==1.9")
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rich", "requests", "torch", "yaml", "tomlkit", "pynvml", "resolvelib"} & set(loaded)


def test_the_python_that_is_assumed_suits_what_the_pins_require(world):
    world.file("requirements.txt", "rl==1.0")
    catalog = world.root / "derived/releases/rl.json"
    catalog.write_text(catalog.read_text().replace('["core", "", ', '["core", "<1.5", '))
    code, answer = world.json("check", "requirements.txt")
    assert (code, answer["checked"][0]["python"]) == (0, "3.10")
    assert world.json("check", "requirements.txt", "--python-version", "3.12")[1]["python"] == "3.10"


def test_a_conda_file_is_predicted_for_its_own_python(world):
    answer = world.json("check", world.file("environment.yml", "dependencies:", "- python=3.9", "- core"))[1]
    assert answer["checked"][0]["predicted"]["core"] == "2.1"


@pytest.mark.parametrize("line", ["pretty==9.0", "pretty>=9", "pretty<1"])
def test_what_matches_no_known_release_is_not_called_free_of_errors(world, line):
    code, printed = world.text("check", world.file("requirements.txt", line))
    assert code == 0
    assert "known on 2027-01-01" in printed
    assert "No known error" not in printed


def test_a_yanked_pin_is_noted(world):
    catalog = world.root / "derived/releases/pretty.json"
    catalog.write_text(catalog.read_text().replace(']], ""]', ']], "yanked"]'))
    assert "yanked" in world.check("pretty==1.0")[1]["findings"][0]["message"]


def test_the_fix_bounds_a_pinned_package_that_only_a_rule_knows(world):
    world.file(
        "pyproject.toml", "[[tool.mlpin.rule]]", 'id = "x"', 'when = { core = "*", other = "<2" }', 'why = "No."'
    )
    assert world.check("core==2.0", "other==1.0")[1]["fix"] == ["other>=2"]


@pytest.mark.parametrize(
    ("when", "ways"),
    [
        ('core = ">=1.5", hub = ">=2"', ["hub<2.0"]),
        ('core = ">=1.5"', ["core<1.5"]),
        ('hub = ">=2", tuner = "*"', ["hub<2.0"]),
    ],
)
def test_a_way_back_to_long_before_the_rest_is_offered_only_for_want_of_another(world, when, ways):
    world.file("pyproject.toml", "[[tool.mlpin.rule]]", 'id = "x"', f"when = {{ {when} }}", 'why = "No."')
    assert world.check("core==3.0", "hub==2.0", "tuner==2.0")[1]["findings"][0]["fix"] == ways


def test_a_wheel_for_another_torch_is_one_finding(tmp_path):
    wheel = "https://example.org/flash_attn-2.8.3+cu128torch2.10-cp312-cp312-linux_x86_64.whl"
    (path := tmp_path / "requirements.txt").write_text(f"torch==2.11.0\nflash-attn @ {wheel}\n")
    found = [finding.id for finding in mlpin.check(path).findings if "flash-attn" in finding.packages]
    assert found == ["flash-attn-built-for-torch"]


def test_constraints_bind_the_file_beside_them_and_install_nothing(world):
    world.file("requirements.txt", "rl==1.0", "pretty", "core")
    assert world.json("check", ".")[0] == 1
    assert world.lock("requirements.txt", "--constraints-only")[0] == 0
    assert world.json("check", ".")[0] == world.json("check", "requirements.txt")[0] == 0
    world.file("constraints.txt", "core<2", "tuner==2.0")
    code, printed = world.text("check", ".")
    assert code == 0
    assert "  constraints.txt: read as constraints on requirements.txt" in printed


def test_a_fix_edits_the_constraint_that_is_in_the_way(world):
    world.file("requirements.txt", "core", "tuner==2.0")
    world.file("constraints.txt", "core==1.5")
    assert world.text("check", ".", "--fix")[0] == 0


def test_only_the_cards_that_a_rule_strikes_are_named(world):
    answer = world.check("rl==2.0", "core==3.0", "hub==2.0", options=["--gpu", "A100", "--gpu", "V100"])[1]
    assert answer["findings"][0]["message"] == "rl 2.0 on Tesla V100 (sm_70) breaks rl.Trainer"


def test_a_marker_that_cannot_be_evaluated_is_named(world):
    code, printed = world.text("check", world.file("requirements.txt", 'core; python_version ~= "3"'))
    assert (code, printed.startswith("mlpin: requirements.txt:1:")) == (2, True)


def test_an_environment_given_as_a_path_is_not_called_clean(world):
    run_uv("venv", "--python", sys.executable, "venv").check_returncode()
    assert world.text("check", "venv") == (2, "mlpin: venv: is an environment, which --python venv names\n")


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["trl~=0.13.0"], ["--task", "ppo-gptj"]),
        (["torch==2.4.0", "transformers<4.42.2", "accelerate<0.20.1", "peft"], ["--task", "ppo-gptj"]),
        (["petals==2.0.1", "trl", "accelerate==0.20.1"], ["--gpu", "5090", "--driver", "570"]),
    ],
)
def test_one_fix_of_a_loose_file_is_enough(tmp_path, capsys, lines, options):
    (path := tmp_path / "requirements.txt").write_text("\n".join(lines))
    assert main(["check", str(path), *options]) == 1
    assert main(["check", str(path), "--fix", *options]) == 0, capsys.readouterr().out


def test_a_range_that_holds_no_version_is_an_error(world):
    code, answer = world.check("core>=2,<1")
    assert (code, ids(answer)) == (1, ["no-working-set"])
