import random
import zlib

import pytest

from loopback import LoopbackIndex
from mlpin.errors import MlpinError
from mlpin.index import archives
from mlpin.index import releases as index_module
from mlpin.index.archives import Member, open_archive, spans
from mlpin.index.releases import Index, IndexFailure, Unreadable


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(index_module, "BACKOFF", 0)
    with LoopbackIndex() as server:
        yield server


def archive_of(url, package):
    index = Index(url)
    return open_archive(index, index.releases(package)[-1].representative)


def test_only_final_releases_are_listed_in_version_order(server):
    for version in ("0.10.0", "0.9.0", "0.11.0rc1", "0.11.0.dev0", "0.10.0.post1"):
        server.add("peft", version)
    assert [release.version for release in Index(server.url).releases("peft")] == ["0.9.0", "0.10.0", "0.10.0.post1"]


def test_dates_bound_releases_and_their_late_wheels(server):
    server.add("torch", "1.0", date="2020-01-01")
    server.add("torch", "2.0", date="2023-01-01", tag="cp310-cp310-win_amd64")
    server.add("torch", "2.0", date="2024-06-01", tag="cp312-cp312-win_amd64")
    [release] = Index(server.url).releases("torch", since="2023-01-01", until="2024-01-01")
    assert (release.version, release.date, len(release.files)) == ("2.0", "2023-01-01", 1)


def test_linux_stands_for_a_release_and_an_sdist_before_a_foreign_wheel(server):
    for tag in ("cp39-cp39-macosx_11_0_arm64", "cp310-cp310-manylinux1_x86_64", None):
        server.add("torch", "2.0", tag=tag)
    for tag in ("cp311-cp311-win_amd64", None):
        server.add("deepspeed", "0.15", tag=tag)
    index = Index(server.url)
    assert index.releases("torch")[0].representative.name == "torch-2.0-cp310-cp310-manylinux1_x86_64.whl"
    assert index.releases("deepspeed")[0].representative.name == "deepspeed-0.15.tar.gz"


def test_passing_faults_are_retried(server):
    server.add("peft", "1.0", {"peft.py": "x = 1"})
    server.faults += [429, 500, None, 503, "cut"]
    assert archive_of(server.url, "peft").read(["peft.py"]) == {"peft.py": b"x = 1"}


@pytest.mark.parametrize("outage", [429, 500, 401, "cut"])
def test_a_lasting_fault_names_the_index_without_its_credentials(server, outage):
    server.add("peft", "1.0")
    server.outage = outage
    with pytest.raises(IndexFailure, match=f"cannot list peft from {server.url}") as raised:
        Index(server.url.replace("//", "//me:s3cret@")).releases("peft")
    assert "s3cret" not in str(raised.value)


def test_credentials_open_the_index_and_its_files():
    with LoopbackIndex(credentials="me:s3cret") as server:
        server.add("peft", "1.0")
        assert "peft/__init__.py" in archive_of(server.url.replace("//", "//me:s3cret@"), "peft").members


def test_a_missing_package_and_an_index_without_dates_are_named():
    with LoopbackIndex(json_api=False) as server:
        server.add("peft", "1.0")
        with pytest.raises(MlpinError, match="no package named trl"):
            Index(server.url).releases("trl")
        with pytest.raises(MlpinError, match="no upload times"):
            Index(server.url).releases("peft", since="2022-10-01")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_large_wheel_is_read_without_its_binaries(server, ranges):
    sources = {f"torch/m{number}.py": f"x = {number}" for number in range(200)}
    server.add("torch", "2.0", {**sources, "torch/lib.so": random.Random(0).randbytes(4 << 20), "torch/z.py": ""})
    server.ranges = ranges
    archive = archive_of(server.url, "torch")
    assert archive.members["torch/m7.py"] == Member(zlib.crc32(b"x = 7"), 5)
    read = archive.read([*sources, "torch/z.py"])
    assert {name: content.decode() for name, content in read.items()} == {**sources, "torch/z.py": ""}
    assert len(server.requests) <= 3
    assert (sum(size for _, size in server.requests) < 1 << 20) == ranges


def test_an_sdist_is_laid_out_as_installed(server):
    server.add("deepspeed", "0.9", {"src/deepspeed/__init__.py": "y = 2"}, tag=None)
    assert archive_of(server.url, "deepspeed").read(["deepspeed/__init__.py"]) == {"deepspeed/__init__.py": b"y = 2"}


@pytest.mark.parametrize("filename", ["peft-1.0-py3-none-any.whl", "peft-1.0.tar.gz"])
@pytest.mark.parametrize("content", [b"", b"<html>sign in</html>" * 9])
def test_a_broken_file_is_unreadable(server, filename, content):
    server.add_file("peft", "1.0", filename, content)
    with pytest.raises(Unreadable, match="is broken"):
        archive_of(server.url, "peft")


def test_an_oversized_member_is_refused(server, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBER", 1 << 20)
    server.add("peft", "1.0", {"peft.py": " " * (2 << 20)})
    with pytest.raises(Unreadable, match="larger than 1 MB"):
        archive_of(server.url, "peft").read(["peft.py"])


def test_spans_cover_what_is_wanted_within_their_limit():
    draw = random.Random(1)
    for _ in range(200):
        wanted = [range(start, start + draw.randint(1, 9)) for start in draw.sample(range(0, 500, 10), 12)]
        joined = spans(wanted, gap=15, longest=60)
        assert all(any(span.start in whole and span[-1] in whole for whole in joined) for span in wanted)
        assert max(map(len, joined)) <= 60
