import pytest

from loopback import LoopbackIndex
from world import World


@pytest.fixture
def world(tmp_path, monkeypatch, capsys):
    with LoopbackIndex() as index:
        yield World(tmp_path, index, monkeypatch, capsys)
