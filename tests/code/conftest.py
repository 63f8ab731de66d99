import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty repository to work in, with its own cache, and an active environment that holds nothing."""
    folder, environment = tmp_path / "project", tmp_path / "venv"
    (folder / ".git").mkdir(parents=True)
    (environment / "lib/python3.11/site-packages").mkdir(parents=True)
    (environment / "bin").mkdir()
    (environment / "bin/python").touch()
    (environment / "pyvenv.cfg").write_text("version = 3.11.9\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    monkeypatch.setenv("MLPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return folder
