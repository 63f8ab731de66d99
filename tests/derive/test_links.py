"""Linking again only what may have changed, and knowing which releases were linked."""

import re

import pytest

from loopback import LoopbackIndex
from mlpin.derive import links
from mlpin.derive.refresh import refresh
from mlpin.index.releases import Index
from mlpin.machine.model import Machine, Target
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.survey import Survey


@pytest.fixture
def index(tmp_path, monkeypatch):
    (tmp_path / "packages.toml").write_text("trl = {}\npeft = {}\ntransformers = {}\n")
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(links, "MAX_WORKERS", 1)
    with LoopbackIndex() as index:
        index.add("transformers", "4.0", {"transformers/__init__.py": "Cache = 1"})
        index.add("peft", "0.1", {"peft/__init__.py": "from transformers import Cache"}, requires=["transformers"])
        index.add("trl", "0.1", {"trl/__init__.py": "from transformers import Cache"}, requires=["transformers"])
        yield index


def refreshed(root, index):
    """How many releases of each package were linked."""
    lines = []
    refresh(root, Index(index.url), [], "2025-01-01", lines.append)
    return {name: int(count) for name, count in re.findall(r"(\w+): .* (\d+) releases linked", "\n".join(lines))}


def derived(root):
    return {path: path.read_bytes() for path in root.glob("derived/**/*.json")}


def states_of_peft(root):
    target = Target(python="3.11", machines=(Machine(platform="linux"),))
    grid = Survey(Knowledge(root), target, any_python=False).grid("peft", "transformers")
    return {version: "+".join(grid.states(row)) for row, version in enumerate(grid.rows.labels)}


def test_only_what_a_new_release_can_change_is_linked_again(tmp_path, index, monkeypatch):
    assert refreshed(tmp_path, index) == {"trl": 1, "peft": 1, "transformers": 1}
    assert refreshed(tmp_path, index) == {"trl": 0, "peft": 0, "transformers": 0}
    index.add("transformers", "5.0", {"transformers/__init__.py": ""})
    assert refreshed(tmp_path, index) == {"trl": 1, "peft": 1, "transformers": 1}
    index.add("peft", "0.2", {"peft/__init__.py": ""}, requires=["transformers"])
    assert refreshed(tmp_path, index) == {"trl": 0, "peft": 1, "transformers": 0}
    assert [rule.when for rule in Knowledge(tmp_path).rules("peft")] == [{"peft": "<0.2", "transformers": ">=5.0"}]

    incremental = derived(tmp_path)
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(tmp_path / "empty"))
    assert refreshed(tmp_path, index) == {"trl": 1, "peft": 2, "transformers": 2}
    assert derived(tmp_path) == incremental


def test_a_release_whose_code_was_not_read_is_not_links_clean(tmp_path, index, monkeypatch):
    index.add("peft", "0.2", {"elsewhere/__init__.py": ""})
    index.add("peft", "0.3", {"peft/__init__.py": "def ("})
    refreshed(tmp_path, index)
    index.add("peft", "0.4", {"peft/__init__.py": ""})
    monkeypatch.setattr(links, "derive", lambda *_: None)  # as if it had been stopped after the catalogs
    refreshed(tmp_path, index)
    assert states_of_peft(tmp_path) == {"0.1": "links-clean", "0.2": "unknown", "0.3": "unknown", "0.4": "unknown"}
