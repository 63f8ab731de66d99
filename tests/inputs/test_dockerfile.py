import pytest

from projects import lines, read, skipped, texts


def test_base_image_and_install_commands():
    text = """ARG CUDA=12.1.1
FROM --platform=linux/amd64 nvidia/cuda:${CUDA}-devel-ubuntu22.04
ARG PEFT="0.14.0"
ENV TRL 0.7.1
RUN apt-get install -y python3-pip git && echo "pip install nothing"
RUN --mount=type=cache,target=/root/.cache \\
    python3.10 -m pip install --no-cache-dir --timeout 60 \\
      # the stack
      peft==$PEFT 'transformers>=4.36,<5' \\

      trl==${TRL} vllm==$UNSET > log 2>&1 ; pip3 install torch -i https://download.pytorch.org/whl/cu121
run ["uv", "pip", "install", "rich>=13"]
RUN <<EOF
set -e
MAX_JOBS=4 pip install flash-attn --no-build-isolation  # slow
EOF
CMD pip install later
"""
    file = read({"Dockerfile": text})
    assert texts(file.requirements) == [
        "peft==0.14.0",
        "transformers>=4.36,<5",
        "trl==0.7.1",
        "torch",
        "rich>=13",
        "flash-attn",
    ]
    assert lines(file) == {"peft": 9, "transformers": 9, "trl": 11, "torch": 11, "rich": 12, "flash-attn": 15}
    assert (file.cuda_toolkit, file.python, file.torch_backend, file.index_options) == ("12.1", "==3.10.*", "cu121", ())
    assert list(skipped(file)) == ["vllm==$UNSET"]


@pytest.mark.parametrize(
    ("later", "expected", "backend"),
    [
        ("pip install torch 'torch>=2'", ["torch==2.1.0"], "cu118"),
        ("pip install torch==2.2.2", ["torch==2.2.2"], None),
        ("pip install -qU torch", ["torch"], None),
        ("pip uninstall -y torch", [], None),
        ("uv pip install -U torch --torch-backend=cpu", ["torch"], "cpu"),
        ("conda install -y -c pytorch pytorch=2.3.1 pytorch-cuda=12.1", ["torch==2.3.1"], "cu121"),
    ],
)
def test_a_later_command_replaces_what_it_must(later, expected, backend):
    file = read({"Dockerfile": f"FROM pytorch/pytorch:2.1.0-cuda11.8-cudnn8-runtime\nRUN {later}\n"})
    assert (texts(file.requirements), file.torch_backend) == (expected, backend)


@pytest.mark.parametrize(
    "steps",
    [
        "COPY requirements.txt .\nRUN pip install -r requirements.txt",
        "COPY requirements.txt /tmp/r.txt\nRUN pip install -qr /tmp/r.txt",
        "COPY --chown=1 requirements*.txt /tmp/\nRUN cd /tmp && pip install -r requirements.txt",
        "WORKDIR /app\nCOPY . .\nRUN pip install --requirement=/app/requirements.txt",
        "RUN --mount=type=bind,source=requirements.txt,target=/r.txt pip install -r /r.txt",
    ],
)
def test_copied_requirements_are_followed(steps):
    file = read({"docker/Dockerfile": f"FROM python:3.11-slim\n{steps}\n", "requirements.txt": "peft"})
    assert (texts(file.requirements), file.includes, file.python) == (["peft"], ("requirements.txt",), "==3.11.*")


def test_a_cloned_repositorys_files_are_not_mistaken_for_the_projects():
    steps = "COPY . /app\nWORKDIR /app\nRUN git clone x && cd x && pip install -r requirements.txt -e ."
    file = read({"Dockerfile": f"FROM ubuntu\n{steps}", "requirements.txt": "peft"})
    assert (file.requirements, len(file.skipped)) == ((), 2)


def test_stages_are_not_mixed():
    text = "FROM ubuntu AS base\nRUN pip install rich\nFROM base AS old\nRUN pip install peft==0.1\n"
    file = read({"Dockerfile": text + "FROM base AS new\nRUN pip install trl\nFROM ubuntu\nCOPY --from=new /a /a\n"})
    assert (texts(file.requirements), [item.where.line for item in file.skipped]) == (["rich", "trl"], [3])
