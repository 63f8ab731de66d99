"""From an index to the knowledge, and from there to releases that the knowledge lacks."""

import json
import os
import subprocess
import sys

import pytest

from loopback import LoopbackIndex
from mlpin.derive.newer import link_release
from mlpin.derive.refresh import refresh
from mlpin.index.releases import Index
from mlpin.inputs.installed import installed_packages
from mlpin.inputs.model import Environment
from mlpin.linker import lookup
from mlpin.linker.installed import link_installed
from mlpin.linker.shipped import shipped_space
from mlpin.matrix.knowledge import Knowledge

TODAY = "2024-06-01"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "packages.toml").write_text("peft = {}\ntransformers = {}\n")
    with LoopbackIndex() as index, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLPIN_CACHE_DIR", str(folder / "cache"))
        for version, text, date in [("4.0", "", "2024-01-01"), ("4.1", "def Cache(size): ...", "2024-01-01")]:
            index.add("transformers", version, {"transformers/__init__.py": text}, date=date)
        index.add("transformers", "5.0", {"transformers/__init__.py": "New = 1"}, date="2025-01-01")
        for version, text in [("0.1", ""), ("0.2", "from transformers import Cache")]:
            index.add("peft", version, {"peft/__init__.py": text}, requires=["transformers"])
        index.add("peft", "0.3", {"peft/__init__.py": "from transformers import New"}, date="2025-01-01")
        assert refresh(folder, Index(index.url), [], TODAY, lambda _: None) == []
        yield Knowledge(folder), index


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(tmp_path / "cache"))
    install(tmp_path / "site-packages", "transformers", "4.0", {"transformers/__init__.py": ""})
    return tmp_path / "site-packages"


def install(site, name, version, files, requires=(), **more):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = f"Name: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
    records = {"METADATA": metadata, "RECORD": "".join(f"{path},,\n" for path in files)}
    records |= {f"{key}.json": json.dumps(value) for key, value in more.items()}
    for path, text in {**files, **{f"{info}/{key}": text for key, text in records.items()}}.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)


def linked(site, knowledge):
    packages = installed_packages([site])
    found = Environment(label="", interpreter=site / "python", python="3.11", site_dirs=(site,), packages=packages)
    return link_installed(found, knowledge)


def test_refresh_writes_rules_and_a_history_that_agree(built):
    knowledge, _ = built
    assert [rule.when for rule in knowledge.rules("peft")] == [{"peft": ">=0.2", "transformers": "<4.1"}]
    space = shipped_space(knowledge)
    answers = space.explore(lambda world: lookup.accepts(world, "transformers.Cache", "size").accepted)
    assert answers == {True: [{"transformers": 0b10}]}
    assert list(space.provider("transformers").homes("Cache")) == [("transformers", 0b10)]


def test_a_second_refresh_downloads_and_changes_nothing(built, monkeypatch):
    knowledge, index = built
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(knowledge.root / "cache"))
    before, asked = {path: path.read_bytes() for path in knowledge.root.glob("derived/**/*.json")}, len(index.requests)
    refresh(knowledge.root, Index(index.url), [], TODAY, lambda _: None)
    assert {path: path.read_bytes() for path in knowledge.root.glob("derived/**/*.json")} == before
    assert not [request for request in index.requests[asked:] if ".whl" in str(request)]


def test_a_newer_release_is_linked_both_ways_from_the_index(built):
    knowledge, index = built
    (rule,) = link_release("transformers", "5.0", knowledge, index.url, {"peft": "0.2"})
    assert rule.when == {"peft": "==0.2", "transformers": "==5.0"}
    (rule,) = link_release("peft", "0.3", knowledge, index.url, {})
    assert rule.when == {"peft": "==0.3", "transformers": "*"}


def test_known_releases_are_not_read(built, site):
    install(site, "peft", "0.2+local", {"peft/__init__.py": "from transformers import Other"}, ["transformers"])
    assert linked(site, built[0]) == ([], [])


def test_anyones_package_gets_the_full_span_of_a_known_provider(built, site):
    install(site, "my-research", "1", {"research/__init__.py": "from transformers import Cache"}, ["Transformers>1"])
    (rule,) = linked(site, built[0]).rules
    assert (rule.when, rule.breaks) == ({"my-research": "==1", "transformers": "<4.1"}, ("research",))
    assert linked(site, built[0]).rules == [rule]


def test_a_development_build_is_read_as_a_provider(built, tmp_path, monkeypatch):
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(tmp_path / "cache"))
    install(tmp_path, "transformers", "5.0.dev0", {"transformers/__init__.py": ""})
    install(tmp_path, "peft", "0.2", {"peft/__init__.py": "from transformers import Cache"}, ["transformers"])
    (rule,), replaces = linked(tmp_path, built[0])
    assert (rule.when, replaces) == ({"peft": "==0.2", "transformers": "==5.0.dev0"}, ["transformers"])
    assert rule.why == "It imports Cache, which transformers 5.0.dev0 lacks."


@pytest.mark.parametrize("style", ["path", "finder"])
def test_an_editable_package_is_linked_again_when_it_changes(built, site, style):
    source = site.parent / "repo/src/research/__init__.py"
    source.parent.mkdir(parents=True)
    source.write_text("")
    files = {"research.pth": f"{source.parents[1]}\n"}
    if style == "finder":
        files = {"__editable___research_finder.py": f"MAPPING: dict = {{'research': {str(source.parent)!r}}}\n"}
    install(site, "research", "0", files, direct_url={"dir_info": {"editable": True}})
    assert linked(site, built[0]).rules == []
    source.write_text("from transformers import Cache")
    assert [rule.when["transformers"] for rule in linked(site, built[0]).rules] == ["<4.1", "absent"]


@pytest.mark.parametrize("damage", ["", "[]", '{"state": 1}', "\0"])
def test_a_damaged_or_unwritable_cache_does_not_matter(built, site, damage, monkeypatch):
    install(site, "app", "1", {"app.py": "from transformers import Cache"}, ["transformers"])
    first = linked(site, built[0])
    (entry,) = site.parent.glob("cache/links/*")
    entry.write_text(damage)
    assert len(first.rules) == 1
    assert linked(site, built[0]) == first
    monkeypatch.setenv("MLPIN_CACHE_DIR", os.fspath(entry))
    assert linked(site, built[0]) == first


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (b"\xef\xbb\xbffrom transformers import (\r\n Cache)\r\n", 1),
        (b"# coding: latin-1\n# \xe9\nfrom transformers import Cache", 1),
        (b"from transformers import Cache\n\xff\0", 0),
    ],
)
def test_source_is_decoded_as_python_would(built, site, content, count):
    install(site, "app", "1", {"app.py": ""}, ["transformers"])
    (site / "app.py").write_bytes(content)
    assert len(linked(site, built[0]).rules) == count


def test_the_linker_is_not_imported_until_it_is_needed():
    program = "import sys, mlpin.linker.installed; print([name for name in sys.modules if 'mlpin.linker.' in name])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['mlpin.linker.installed']\n"
