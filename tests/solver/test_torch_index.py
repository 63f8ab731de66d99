import pytest

from mlpin.errors import InputError
from mlpin.machine.builds import build_of
from mlpin.solver.torch_index import NotOnTorchIndex, TorchIndexUnreachable, find_wheels
from targets import SHIPPED, target
from torch_mirror import TorchMirror


@pytest.fixture
def mirror():
    with TorchMirror() as mirror:
        yield mirror


def find(url, torch, where=None, **others):
    where = where or target()
    return find_wheels({"torch": torch, **others}, build_of(torch, where, SHIPPED), where, url)


def test_the_wheel_is_the_backends_own_for_this_python_platform_and_glibc(mirror):
    right = mirror.add("cu126", "torch", "2.6.0+cu126", tag="cp311-cp311-manylinux_2_28_x86_64")
    for tag in (
        "cp312-cp312-linux_x86_64",
        "cp311-cp311t-x",
        "cp311-cp311-win_amd64",
        "cp311-cp311-manylinux_2_39_x86_64",
    ):
        mirror.add("cu126", "torch", "2.6.0+cu126", tag=tag)
    mirror.add("", "torch", "2.6.0")
    mirror.add("", "torch", "2.6.0+xpu")
    for base in (mirror.url, f"{mirror.url}/", f"{mirror.url}/cu118"):
        (wheel,) = find(base, "2.6.0+cu126")
        assert wheel.url == f"{mirror.url}/cu126/torch-2.6.0%2Bcu126-cp311-cp311-manylinux_2_28_x86_64.whl"
        assert (wheel.version, wheel.sha256) == ("2.6.0+cu126", right)
    assert not any(path.endswith(".whl") for path, _ in mirror.requests)


def test_without_a_fragment_the_download_is_hashed_and_not_the_metadata(mirror):
    right = mirror.add("cu121", "torch", "2.5.1+cu121", fragment=False)
    assert find(mirror.url, "2.5.1+cu121")[0].sha256 == right


def test_a_download_that_is_no_wheel_is_not_hashed(mirror):
    mirror.add("cu121", "torch", "2.5.1+cu121", fragment=False, pep658=False)
    mirror.files = dict.fromkeys(mirror.files, b"<html>Sign in to the proxy</html>")
    with pytest.raises(TorchIndexUnreachable, match="other than a wheel"):
        find(mirror.url, "2.5.1+cu121")


def test_the_higher_build_tag_wins(mirror):
    hashes = [mirror.add("cu128", "torch", "2.10.0+cu128", build=build) for build in ("", "-10", "-2")]
    assert find(mirror.url, "2.10.0+cu128")[0].sha256 == hashes[1]


def test_a_wheel_without_a_suffix_counts_only_in_the_backends_folder(mirror):
    arm = target(platform="linux-aarch64", torch_backend="cu124")
    mirror.add("", "torch", "2.5.1", tag="cp311-cp311-manylinux2014_aarch64")
    with pytest.raises(NotOnTorchIndex):
        find(mirror.url, "2.5.1", arm)
    right = mirror.add("cu124", "torch", "2.5.1", tag="cp311-cp311-linux_aarch64")
    assert [(wheel.version, wheel.sha256) for wheel in find(mirror.url, "2.5.1", arm)] == [("2.5.1", right)]


@pytest.mark.parametrize("pep658", [True, False])
def test_dependencies_that_exist_only_there_come_along_and_stale_copies_do_not(mirror, pep658):
    requires = ["pytorch-triton-rocm==3.1.0; platform_system == 'Linux'", "triton-xpu; os_name == 'nt'", "jinja2"]
    mirror.add("rocm6.2", "torch", "2.5.1+rocm6.2", requires=requires, pep658=pep658)
    mirror.add("", "jinja2", "3.1.2", tag="py3-none-any")
    for version in ("3.1.0", "3.2.0"):
        mirror.add("", "pytorch-triton-rocm", version)
    found = {wheel.name: wheel.version for wheel in find(mirror.url, "2.5.1+rocm6.2")}
    assert found == {"torch": "2.5.1+rocm6.2", "pytorch-triton-rocm": "3.1.0"}


def test_403_means_that_a_companion_is_not_there(mirror):
    mirror.add("cu121", "torch", "2.5.1+cu121")
    with pytest.raises(NotOnTorchIndex, match=r"no wheel of xformers==0\.0\.29 for Python 3\.11") as raised:
        find(mirror.url, "2.5.1+cu121", xformers="0.0.29+cu121")
    assert raised.value.package == "xformers"


@pytest.mark.parametrize("status", [401, 403, 503])
def test_an_index_that_refuses_is_unreachable_and_its_password_stays_secret(mirror, status):
    mirror.status = status
    with pytest.raises(TorchIndexUnreachable) as raised:
        find(mirror.url.replace("//", "//me:secret@"), "2.5.1+cu121")
    assert mirror.url in str(raised.value)
    assert "secret" not in str(raised.value)


def test_credentials_go_to_the_mirror_alone():
    with TorchMirror("me:secret") as mirror, TorchMirror() as storage:
        mirror.add("cu121", "torch", "2.5.1+cu121", fragment=False)
        mirror.add("cu121", "torchvision", "0.20.1+cu121", fragment=False, host=storage.root)
        storage.files = mirror.files
        torch, vision = find(mirror.url.replace("//", "//me:secret@"), "2.5.1+cu121", torchvision="0.20.1+cu121")
    assert "secret" in torch.private_url
    assert "secret" not in repr(torch) + vision.private_url
    assert vision.url.startswith(storage.root)
    assert [authorization for _, authorization in storage.requests] == [None]


def test_the_address_must_be_http():
    with pytest.raises(InputError, match="--torch-index"):
        find("mirror.example/whl", "2.5.1+cu121")
