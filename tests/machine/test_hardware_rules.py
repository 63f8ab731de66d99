"""The rules on cards, drivers and builds, through `mlpin check`: each strikes, and its nearest neighbour does not."""

import json

import pytest

from mlpin.cli import main

WINDOWS = "--platform windows"
CASES = [  # the finding, its severity, pins and options under which it strikes, and a replacement that clears it
    (
        "bitsandbytes-no-cu129",
        "error",
        f"torch==2.8.0+cu129 bitsandbytes==0.45.5 --gpu 5090 {WINDOWS}",
        "0.45.5>0.46.1",
    ),
    ("bitsandbytes-no-cu130", "error", "torch==2.11.0 bitsandbytes==0.47.0 --gpu A100", "A100>none"),
    ("bitsandbytes-no-cu132", "warning", "torch==2.15.0 bitsandbytes==0.49.2", "0.49.2>0.50.0"),
    ("bitsandbytes-linux-only", "error", f"torch==2.1.2+cu121 bitsandbytes==0.42.0 {WINDOWS}", "0.42.0>0.43.0"),
    ("bitsandbytes-int8-hopper", "warning", "torch==2.4.1 bitsandbytes==0.44.1 --gpu H100", "H100>A100"),
    ("bitsandbytes-maxwell", "error", "torch==2.6.0 bitsandbytes==0.48.0 --gpu M40", "M40>P40"),
    ("torchvision-cuda-13-only", "error", "torch==2.14.1+cu126 torchvision==0.29.2", "0.29.2>0.29.1+cu126"),
    ("torchvision-other-build", "warning", "torch==2.5.1+cu118 torchvision==0.20.1", "0.20.1>0.20.1+cu118"),
    ("torch-no-gpu-support", "warning", f"torch==2.8.0+cpu --gpu 3080 {WINDOWS}", "3080>none"),
    ("torchaudio-2-11-0-cuda-minor", "error", "torch==2.15.0 torchaudio==2.11.0", "2.15.0>2.14.1"),
    ("xformers-hopper-kernel-on-blackwell", "warning", "torch==2.7.1+cu128 xformers==0.0.31 --gpu 5090", "5090>H100"),
    ("xformers-before-turing", "error", "torch==2.7.1 xformers==0.0.31 --gpu V100", "V100>T4"),
    ("xformers-cuda-12-wheel", "warning", "torch==2.11.0 xformers==0.0.35", "2.11.0>2.10.0"),
    ("flash-attn-before-ampere", "warning", "torch==2.6.0 flash-attn==2.7.4.post1 --gpu T4", "T4>A10"),
    ("flash-attn-prebuilt-2-8-3", "warning", "torch==2.9.1 flash-attn==2.8.3", "2.9.1>2.8.0"),
    ("vllm-cuda-13-wheel", "error", "torch==2.11.0+cu129 vllm==0.21.0", "0.21.0>0.21.0+cu129"),
    ("vllm-before-volta", "error", "torch==2.7.0 vllm==0.9.1 --gpu 1080ti", "1080ti>2080ti"),
    ("triton-before-volta", "warning", "torch==2.6.0 --gpu P100", "P100>V100"),
    ("triton-ptxas-driver", "warning", "torch==2.2.0+cu118 triton==2.2.0 --gpu T4 --driver 470", "470>525"),
    ("torch-bf16-before-ampere", "warning", "torch==2.2.2 --gpu V100", "2.2.2>2.3.0"),
    ("torch-cufft-ada", "warning", "torch==2.0.1 --gpu 4090", "2.0.1>2.0.1+cu118"),
    ("torch-cublas-h20", "warning", "torch==2.3.0 --gpu H20", "H20>H200"),
    ("torch-cudnn-before-turing", "warning", "torch==2.9.1 nvidia-cudnn-cu12==9.12.0.46 --gpu V100", "V100>T4"),
    ("deepspeed-windows", "warning", f"deepspeed==0.16.2 {WINDOWS}", "0.16.2>0.16.3"),
]


@pytest.mark.parametrize(("rule", "severity", "words", "change"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_strikes_only_where_it_should(tmp_path, monkeypatch, capsys, rule, severity, words, change):
    monkeypatch.chdir(tmp_path)

    def grade(words):
        pins, options = ([word for word in words.split() if ("==" in word) is pin] for pin in (True, False))
        (tmp_path / "requirements.txt").write_text("\n".join(pins))
        main(["check", "requirements.txt", "--format=json", "--python-version=3.11", "--platform=linux", *options])
        return {finding["id"]: finding["severity"] for finding in json.loads(capsys.readouterr().out)["findings"]}

    assert grade(words).get(rule) == severity
    assert rule not in grade(words.replace(*change.split(">")))
