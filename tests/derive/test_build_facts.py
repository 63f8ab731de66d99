import shutil

from loopback import LoopbackIndex
from mlpin.derive.build_facts import refresh_builds
from mlpin.index.releases import Index
from mlpin.machine.builds import Unfit, choose_build
from mlpin.matrix.knowledge import Knowledge
from targets import SHIPPED, target

LINUX = "cp311-cp311-manylinux_2_28_x86_64"
TORCH = {
    "torch/version.py": "__version__ = '3.0.0+cu135'\ncuda: Optional[str] = '13.5'\n",
    "torch/include/ATen/cuda/CUDAConfig.h": '#define NVCC_FLAGS_EXTRA "-gencode;arch=compute_80,code=sm_80"',
    "torch/share/cmake/Torch/TorchConfig.cmake": 'set(TORCH_CXX_FLAGS "-D_GLIBCXX_USE_CXX11_ABI=1")',
}


def test_new_releases_reach_the_tables_and_the_rules(tmp_path):
    shutil.copytree(SHIPPED.root / "hardware", tmp_path / "hardware")
    (tmp_path / "packages.toml").write_text("bitsandbytes = {}")
    with LoopbackIndex() as index:
        index.add("torch", "3.0.0", TORCH, tag=LINUX)
        for version, cuda in (("0.49.0", 130), ("0.50.0", 130), ("0.60.0", 140)):
            index.add("bitsandbytes", version, {f"bitsandbytes/libbitsandbytes_cuda{cuda}.so": ""}, tag=LINUX)
        for package in ("bitsandbytes", "torch"):
            assert refresh_builds(tmp_path, Index(index.url), package, "2027-01-01") == []
        index.requests.clear()
        refresh_builds(tmp_path, Index(index.url), "torch", "2027-01-01")
        assert [path for path, _ in index.requests] == ["/simple/torch/"]

    knowledge = Knowledge(tmp_path)
    facts = {"flavor": "cu135", "archs": "sm_80", "cxx11_abi": True}
    assert knowledge.json("derived/builds/torch.json") == {"3.0.0": {"linux": facts}}
    assert choose_build("3.0.0", target("A100"), knowledge).confirmed
    assert isinstance(choose_build("3.0.0", target("T4"), knowledge), Unfit)
    (rule,) = knowledge.rules("bitsandbytes")
    assert rule.when == {"bitsandbytes": "<0.50.0 || >=0.60.0", "cuda": "==13.5", "gpu": "nvidia"}
