"""A small invented stack, published on a loopback index and described by a knowledge folder of its own.

core    the centre of the stack. 3.0 dropped `legacy` and needs a newer `hub`
tuner   2.0 imports a name that arrived in core 2.0, and declares no bound
rl      1.0 imports `pretty` without declaring it, and `core.legacy`
hub, pretty   indirect
torch   real version numbers, so that the shipped hardware tables apply
"""

import json
import os
import shutil
from pathlib import Path

import mlpin_knowledge
from mlpin.cli import main
from mlpin.inputs.requirement import parse_requirement
from mlpin_knowledge.probes import VERSIONS

RELEASES = {
    "torch": {"2.5.1": ("2024-10-29", []), "2.7.1": ("2025-06-04", []), "2.16.0": ("2026-12-17", [])},
    "core": {
        "1.0": ("2023-01-01", ["hub<2"]),
        "1.5": ("2023-06-01", ["hub<2"]),
        "2.0": ("2024-01-01", ["hub<2"]),
        "2.1": ("2024-06-01", ["hub<2"]),
        "3.0": ("2026-06-01", ["hub>=2"]),
    },
    "rl": {"1.0": ("2023-02-01", ["core"]), "2.0": ("2026-07-01", ["core>=2"])},
    "tuner": {"1.0": ("2023-01-15", ["core"]), "1.1": ("2023-07-01", ["core"]), "2.0": ("2024-02-01", ["core"])},
    "hub": {"1.0": ("2022-12-01", []), "1.9": ("2024-03-01", []), "2.0": ("2026-05-01", [])},
    "pretty": {"1.0": ("2022-01-01", [])},
}
PYTHONS = {("core", "3.0"): ">=3.10", ("core", "1.0"): "<3.11"}
PACKAGES = """
torch = {}
core = { main = ["core.Trainer"] }
rl = { main = ["rl.Trainer"] }
tuner = {}
hub = { indirect = true }
pretty = { indirect = true }
"""
DERIVED = {
    "tuner": [
        {
            "id": "tuner-core-cache",
            "when": {"tuner": ">=2.0", "core": "<2.0"},
            "breaks": ["tuner"],
            "why": "It imports Cache, which arrived in core 2.0.",
            "error": "ImportError: cannot import name 'Cache' from 'core'",
        }
    ],
    "rl": [
        {"id": "rl-pretty", "when": {"rl": "<2.0", "pretty": "absent"}, "breaks": ["rl.Trainer"], "why": "Undeclared."},
        {"id": "rl-legacy", "when": {"rl": "<2.0", "core": ">=3.0"}, "breaks": ["rl"], "why": "core.legacy left."},
    ],
}
RULES = {
    "core": """
[[rule]]
id = "three-way"
when = { core = "==2.0", hub = "==1.0", tuner = "*" }
breaks = "core.Trainer"
why = "Only with tuner installed."
error = "TypeError: no"

[[rule]]
id = "accumulation"
when = { core = "==2.1" }
breaks = "gradient accumulation"
why = "The loss is scaled twice."
""",
    "rl": """
[[rule]]
id = "old-card"
when = { rl = ">=2", gpu = "<8.0" }
breaks = "rl.Trainer"
why = "Its kernel needs Ampere."
error = "RuntimeError: no kernel"
""",
}
TASKS = {
    "classic": 'summary = "The old loop"\nrequires = ["rl<2  # the last with the old loop", "tuner"]\n',
    "train": 'summary = "Training"\nrequires = ["core<3"]\nuses = ["gradient accumulation"]\n',
}


class World:
    def __init__(self, folder, index, monkeypatch, capsys):
        self.root, self.index, self._capsys = folder / "knowledge", index, capsys
        self.project = folder / "project"
        self.project.mkdir()
        shipped = Path(mlpin_knowledge.__file__).parent
        for name in ("hardware", "derived/builds"):
            shutil.copytree(shipped / name, self.root / name)
        self._write("packages.toml", PACKAGES)
        self._write("derived/date.json", '"2027-01-01"')
        for name, releases in RELEASES.items():
            self._publish(name, releases)
        for name, rules in DERIVED.items():
            self._write(f"derived/rules/{name}.json", json.dumps(rules))
        for kind, texts in (("rules", RULES), ("tasks", TASKS)):
            for name, text in texts.items():
                self._write(f"{kind}/{name}.toml", text)
        monkeypatch.chdir(self.project)
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        settings = {
            "MLPIN_KNOWLEDGE": self.root,
            "MLPIN_CACHE_DIR": folder / "cache",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": index.url,
            "PIP_DISABLE_PIP_VERSION_CHECK": 1,
            "UV_CACHE_DIR": folder / "uv",
            "UV_NO_CONFIG": 1,
            "UV_HTTP_RETRIES": 0,
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))

    def record(self, freeze, requested, python="3.11", failed=()):
        """A run in the invented knowledge."""
        name = "-".join(freeze.values()) + python
        outcome = {"version": VERSIONS["smoke"], "failed": dict.fromkeys(failed, "Error"), "skipped": {}}
        run = {"id": name, "python": python, "platform": "linux", "device": "cpu", "date": "2027-01-01", "as_of": None}
        run |= {"requested": requested, "freeze": freeze, "probes": {"smoke": outcome}}
        self._write(f"runs/{python}/{name}.json", json.dumps(run))

    def file(self, name, *lines):
        (self.project / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def text(self, *words):
        """The exit code, and everything printed."""
        code = main(list(map(str, words)))
        printed = self._capsys.readouterr()
        return code, printed.out + printed.err

    def json(self, *words):
        code = main([*map(str, words), "--format", "json"])
        printed = self._capsys.readouterr()
        assert printed.out, printed.err
        return code, json.loads(printed.out)

    def lock(self, *words, python="3.11"):
        return self.json("lock", *words, "--python-version", python, "--platform", "linux")

    def check(self, *lines, options=()):
        return self.json("check", self.file("requirements.txt", *lines), "--python-version", "3.10", *options)

    def _publish(self, name, releases):
        rows, requires = [], []
        for version, (date, needs) in releases.items():
            python = PYTHONS.get((name, version), "")
            self.index.add(name, version, requires=needs, date=date, python=python.replace("<3.11", ""))
            rows.append([version, date, python, [["any", "", "3.0+"]], ""])
            requires += [[w.name, w.specifier, [], "", "", f"=={version}"] for w in map(parse_requirement, needs)]
        self._write(f"derived/releases/{name}.json", json.dumps({"releases": rows, "requires": requires}))

    def _write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)


def ids(answer, severity="error"):
    return [finding["id"] for finding in answer["findings"] if finding["severity"] == severity]
