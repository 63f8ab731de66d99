import io
import json
import sys
from pathlib import Path

import pytest

from mlpin.cli import main

SITE = "/venv/lib/python3.10/site-packages"


def traceback(error, *frames, source="main()"):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', f"    {source}"]
    for path, _, function in (frame.partition(" ") for frame in frames):
        lines += [f'  File "{SITE}/{path}", line 1, in {function or "<module>"}', "    pass"]
    return "\n".join([*lines, error, ""])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def causes(capsys):
    def explained(log, pins="", *words):
        Path("log.txt").write_text(log)
        Path("requirements.txt").write_text("\n".join([*pins.split(), "einops==0.8.0"]))
        code = main(["explain", "log.txt", "--format", "json", *(words or ["--env", "requirements.txt"])])
        found = json.loads(capsys.readouterr().out)["causes"]
        assert code == (0 if found else 1)
        return found

    return explained


def environment(folder, **versions):
    site = folder / "lib/python3.10/site-packages"
    for name, version in versions.items():
        (site / f"{name}-{version}.dist-info").mkdir(parents=True)
        (site / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (folder / "pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.10.13\n")
    (folder / "bin").mkdir()
    (folder / "bin/python").touch(0o755)
    return folder


FOUNDING = {
    "trlx-gptj-position-ids": traceback(
        "AttributeError: 'NoneType' object has no attribute 'device'",
        "trlx/models/modeling_ppo.py forward_hydra",
        "transformers/models/gptj/modeling_gptj.py _get_embed_positions",
    ),
    "ppo-query-shape": traceback(
        "ValueError: too many values to unpack (expected 2)",
        "trl/trainer/ppo_trainer.py generate",
        "transformers/models/llama/modeling_llama.py forward",
    ),
    "trainer-dropped-columns": traceback(
        "IndexError: Invalid key: 47682 is out of bounds for size 0",
        "transformers/trainer.py _inner_training_loop",
        "datasets/formatting/formatting.py _check_valid_index_key",
    ),
    "flexgen-decodes-dummy-output": traceback(
        "TypeError: sequence item 6: expected str instance, NoneType found",
        "flexgen/dist_flex_opt.py run_flexgen_dist",
        "transformers/models/gpt2/tokenization_gpt2.py convert_tokens_to_string",
    ),
}


@pytest.mark.parametrize("expected", FOUNDING)
def test_the_founding_tracebacks_need_no_versions(causes, expected):
    [cause] = causes(FOUNDING[expected])
    assert cause["id"] == expected
    assert bool(cause["fix"]) == (cause["kind"] == "version") == expected.startswith(("trlx", "flexgen"))


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        ("petals==2.2.0 transformers==4.35.0", ["petals-llama-cache-placeholder"]),
        ("petals==2.2.0 transformers==4.34.1", []),
        ("transformers==4.35.0", []),
    ],
)
def test_a_generic_message_needs_the_versions_to_bear_it_out(causes, pins, expected):
    assert [cause["id"] for cause in causes("IndexError: tuple index out of range", pins)] == expected


def test_a_generic_message_from_other_code_is_no_match(causes):
    log = traceback("IndexError: tuple index out of range", "pandas/core/frame.py")
    assert causes(log, "petals==2.2.0 transformers==4.35.0") == []


def test_versions_come_from_the_environment_or_the_text(causes, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(environment(tmp_path / "env", petals="2.2.0", transformers="4.35.0")))
    error, words = "IndexError: tuple index out of range", ("--gpu", "none")
    assert causes(error, "", *words)[0]["fix"] == ["petals>=2.2.0.post1", "transformers<4.35"]
    assert causes(f"petals 2.2.0\n- `transformers` version: 4.34.1\n\n{error}", "", *words) == []


def test_an_environment_that_did_not_write_the_log_does_not_refute_it(causes, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(environment(tmp_path / "env", transformers="4.20.0")))
    assert causes(FOUNDING["trlx-gptj-position-ids"], "", "--gpu", "none")[0]["id"] == "trlx-gptj-position-ids"


def test_a_lazy_importer_does_not_hide_the_root(causes):
    root = traceback("RuntimeError: operator torchvision::nms does not exist", "torchvision/_meta_registrations.py")
    wrapper = traceback("ModuleNotFoundError: Could not import module 'Trainer'", "transformers/utils/import_utils.py")
    log = f"{root}\nThe above exception was the direct cause of the following exception:\n\n{wrapper}"
    for text in (log, wrapper):
        cause = causes(text, "torch==2.6.0 torchvision==0.19.1 transformers==4.57.1")[0]
        assert (cause["packages"], cause["fix"]) == (["torchvision", "torch"], ["torch==2.4.1"])


def test_a_binary_is_blamed_by_its_path(causes):
    error = f"ImportError: {SITE}/mamba_ssm/ops.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"
    assert causes(traceback(error))[0]["packages"] == ["mamba-ssm", "torch"]


def test_the_target_sharpens_a_cuda_error(causes):
    log = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    assert causes(log)[0]["id"] == "no-kernel-image"
    words = ("--env", "requirements.txt", "--platform", "linux", "--gpu", "RTX 5090")
    [cause] = causes(log, "torch==2.5.1+cu121", *words)
    assert cause["kind"] == "hardware"
    assert "sm_120" in cause["message"]
    assert cause["fix"][0].startswith("torch==2.7")


@pytest.mark.parametrize(
    "log",
    [
        "ImportError: cannot import name 'load_dataset' from 'datasets' (unknown location)",
        "ImportError: cannot import name 'load_dataset' from 'datasets' (/home/me/yolo/datasets/__init__.py)",
        "ModuleNotFoundError: No module named 'datasets.utils'; 'datasets' is not a package",
        "ImportError: cannot import name 'pipeline' from partially initialized module 'transformers' "
        "(most likely due to a circular import) (/home/me/transformers.py)",
        f'File "{SITE}/transformers/quantizers/auto.py", line 1, in <module>\n  import torchao\n'
        'File "/home/me/torchao.py", line 1, in <module>\n  import diffusers\nImportError: cannot import name X',
    ],
)
def test_a_local_file_that_shadows_a_package(causes, log):
    assert [(cause["id"], cause["kind"]) for cause in causes(log)] == [("shadowed", "usage")]


def test_a_harmless_warning_is_not_offered_for_an_unknown_error(causes):
    noise = "Skipping import of cpp extensions due to incompatible torch version 2.7.1\n"
    assert causes(noise + traceback("ValueError: my own mistake")) == []


def test_text_says_when_no_pin_helps_and_when_it_does_not_know(monkeypatch, capsys):
    def said(log):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log.encode())))
        return main(["explain"]), " ".join(capsys.readouterr().out.split())

    code, text = said(FOUNDING["ppo-query-shape"])
    assert (code, "No change of versions mends this. Pass query[0]" in text) == (0, True)
    code, text = said("OSError: cannot reach https://me:s3cret@example.org/ \x07")
    assert (code, "does not know the cause of: OSError" in text) == (1, True)
    assert "s3cret" not in text
    assert "\x07" not in text


def test_a_missing_file_is_exit_2(capsys):
    assert main(["explain", "nowhere.log"]) == 2
    assert "nowhere.log: cannot be read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("module", "frames", "pins", "remedy"),
    [
        ("accelerate", [], "", "pip install accelerate"),
        ("accelerate", [], "accelerate==1.0.0", "which Python"),
        ("tyro", ["trl/trainer/ppo_config.py"], "", "pip install tyro"),
        ("my_helpers", ["trl/trainer/ppo_config.py"], "", None),
    ],
)
def test_only_a_known_name_is_offered_for_installing(causes, module, frames, pins, remedy):
    found = causes(traceback(f"ModuleNotFoundError: No module named '{module}'", *frames), pins)
    assert remedy in found[0]["remedy"] if remedy else found == []


def test_a_package_that_is_not_covered_gets_a_way_out_too(causes):
    [cause] = causes(FOUNDING["trlx-gptj-position-ids"], "trlx==0.6.0 transformers==4.28.1")
    assert (cause["confirmed"], cause["fix"]) == (True, ["trlx>=0.7", "transformers<4.28"])


@pytest.mark.parametrize(
    ("pins", "gpu", "expected"),
    [
        ("vllm==0.8.5", ["--gpu", "RTX 5090"], "vllm-blackwell"),
        ("vllm==0.8.5", ["--gpu", "P100"], "vllm-before-volta"),
        ("vllm==0.8.5", [], "no-kernel-image"),
        ("torch==2.5.1 flash-attn==2.7.4", ["--gpu", "RTX 5090"], "torch-no-kernel"),
    ],
)
def test_the_card_decides_between_the_causes_of_one_cuda_error(causes, pins, gpu, expected):
    log = traceback("RuntimeError: CUDA error: no kernel image is available for execution on the device")
    assert causes(log, pins, "--env", "requirements.txt", "--platform", "linux", *gpu)[0]["id"] == expected
