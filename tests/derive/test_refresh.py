import pytest

from loopback import LoopbackIndex
from mlpin.cli import main
from mlpin.index import releases
from mlpin.matrix.knowledge import Knowledge

LINUX = "cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64"


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "knowledge").mkdir()
    (tmp_path / "knowledge/packages.toml").write_text("peft = {}\nrich = { link = false }\n")
    monkeypatch.setenv("MLPIN_KNOWLEDGE", str(tmp_path / "knowledge"))
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(releases, "BACKOFF", 0)
    return tmp_path / "knowledge"


@pytest.fixture
def server():
    with LoopbackIndex() as server:
        server.add("rich", "13.0")
        yield server


def refreshed(server, root, *words):
    assert main(["refresh", "--index-url", server.url, *words]) == 0
    return Knowledge(root).catalog("peft")


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*.json")}


def test_requirements_are_grouped_by_the_releases_that_carry_them(server, root):
    server.add("peft", "1.0", requires=["Huggingface_Hub (>=0.1.*)", "torch"], python=">=3.7.*")
    server.add("peft", "1.1", requires=["fsspec[HTTP]; python_version<'3.9'", "torch"])
    server.add("peft", "1.2", requires=["torch"], yanked=True)
    catalog = refreshed(server, root)
    assert catalog.releases[0] == ("1.0", "2024-01-01", ">=3.7", [["any", "", "3.0+"]], "")
    assert catalog.releases[2].state == "yanked"
    assert catalog.requires == (
        ("fsspec", "", ["http"], 'python_version < "3.9"', "", ">=1.1,<1.2"),
        ("huggingface-hub", ">=0.1", [], "", "", "<1.1"),
        ("torch", "", [], "", "", "*"),
    )


def test_extras_are_kept_only_for_covered_packages(server, root):
    requires = ["pytest; extra == 'dev'", "rich; (os_name == 'nt' or os_name == 'posix') and extra == 'Pretty_Log'"]
    server.add("peft", "1.0", requires=[*requires, "rich>1; extra == 'a' or extra == 'b'"])
    assert [(need.extra, need.marker) for need in refreshed(server, root).requires] == [
        ("a", ""),
        ("b", ""),
        ("pretty-log", 'os_name == "nt" or os_name == "posix"'),
    ]


def test_what_one_platform_alone_declares_gets_a_marker(server, root):
    server.add("peft", "1.0", tag=LINUX, requires=["nvidia-cudnn", "triton; platform_system == 'Linux'", "numpy"])
    server.add("peft", "1.0", tag="cp310-cp310-win_amd64", requires=["numpy"])
    assert {need.name: need.marker for need in refreshed(server, root).requires} == {
        "numpy": "",
        "nvidia-cudnn": 'sys_platform == "linux" and platform_machine == "x86_64"',
        "triton": 'platform_system == "Linux"',
    }


def test_wheel_rows_cover_ordinary_cpython_only(server, root):
    foreign = ["cp313-cp313t-win_amd64", "pp39-pypy39_pp73-win_amd64", "cp310-cp310-musllinux_1_1_x86_64"]
    for tag in [LINUX, "cp39-cp39-manylinux2014_x86_64", "cp38-abi3-macosx_10_9_universal2", *foreign]:
        server.add("peft", "1.0", tag=tag)
    assert refreshed(server, root).releases[0].wheels == [
        ["linux", "2.17", "3.9 3.10"],
        ["macos", "", "3.8+"],
        ["macos-x86_64", "", "3.8+"],
    ]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("peft.egg-info/requires.txt", "torch>=2\n\n[dev]\npytest\n\n[:python_version < '3.9']\nzipp\n"),
        ("requirements/requirements.txt", "-i mirror\ntorch>=2  # why\nzipp; python_version < '3.9'\n"),
    ],
)
def test_an_sdist_is_read_without_being_built(server, root, path, text):
    server.add("peft", "1.0", {"setup.py": "raise SystemExit(1)", path: text}, tag=None)
    catalog = refreshed(server, root)
    assert catalog.releases[0].wheels == []
    assert [(need.name, need.marker) for need in catalog.requires] == [
        ("torch", ""),
        ("zipp", 'python_version < "3.9"'),
    ]


def test_a_broken_wheel_is_reported_and_counts_as_unknown(server, root, capsys):
    server.add("peft", "1.0")
    server.add_file("peft", "1.1", "peft-1.1-py3-none-any.whl", b"not a zip file, and never was one")
    assert [release.state for release in refreshed(server, root).releases] == ["", "unread"]
    assert "peft-1.1-py3-none-any.whl is broken" in capsys.readouterr().out


def test_a_second_run_reads_only_new_releases_and_needs_no_cache_to_agree(server, root, monkeypatch):
    server.add("peft", "1.0", requires=["torch"])
    refreshed(server, root)
    server.add("peft", "1.1", date="2024-02-01")
    server.requests.clear()
    refreshed(server, root)
    assert {path for path, _ in server.requests if "files" in path} == {"/files/peft-1.1-py3-none-any.whl"}
    incremental = snapshot(root)
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(root.parent / "empty"))
    refreshed(server, root)
    assert snapshot(root) == incremental


def test_until_sets_the_date_of_the_knowledge(server, root):
    server.add("peft", "1.0")
    server.add("peft", "1.1", date="2024-02-01")
    assert len(refreshed(server, root, "--until", "2024-01-31").releases) == 1
    assert Knowledge(root).date == "2024-01-31"


def test_an_outage_loses_nothing(server, root, capsys):
    server.add("peft", "1.0")
    refreshed(server, root)
    before = snapshot(root)
    server.add("peft", "1.1")
    server.faults, server.outage = [None], 500
    assert main(["refresh", "--index-url", server.url]) == 2
    assert "cannot download peft-1.1" in capsys.readouterr().err
    assert snapshot(root) == before


def test_a_misspelt_package_is_named(root, server, capsys):
    assert main(["refresh", "--index-url", server.url, "pefts"]) == 2
    assert "did you mean peft?" in capsys.readouterr().err
