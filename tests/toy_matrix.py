"""A small knowledge folder in which the right verdict on every cell can be read off the rules."""

import json
import shutil

from mlpin_knowledge.probes import VERSIONS
from targets import SHIPPED

PEFT = ["0.1.0", "0.2.0", "0.3.0", "0.4.0"]
TRANSFORMERS = ["4.0.0", "4.1.0", "4.2.0", "4.3.0", "5.0.0"]
PACKAGES = """
peft = { main = ["peft.LoraConfig"] }
transformers = {}
diffusers = {}
rich = { indirect = true, link = false }
torch = {}
"""
RULES = """
[[rule]]
id = "prompt-tuning"
when = { peft = "<0.3", transformers = ">=5" }
breaks = ["prompt tuning"]
why = "The cache changed."
error = "KeyError: 'cache'"
source = "https://example.org/thread/1"

[[rule]]
id = "three-terms"
when = { peft = "==0.3.0", transformers = ">=5", rich = "<2" }
why = "All three disagree."
error = "ImportError: no"

[[rule]]
id = "late-python"
when = { peft = "==0.1.0", transformers = "==4.3.0", python = ">=3.13" }
why = "A module left the standard library."
error = "ImportError: cgi"
"""
DERIVED = {
    "id": "peft-needs-cache",
    "when": {"peft": ">=0.3", "transformers": "<4.2"},
    "breaks": ["peft"],
    "why": "It imports Cache, which arrived in transformers 4.2.0.",
    "error": "ImportError: cannot import name 'Cache' from 'transformers'",
}


def build(root, peft=PEFT, transformers=TRANSFORMERS):
    def write(name, content):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def catalog(name, versions, requires=()):
        rows = [[v, "2024-01-01", "", [["any", "", "3.0+"]], "unread" if v == "4.1.0" else ""] for v in versions]
        write(f"derived/releases/{name}.json", {"releases": rows, "requires": requires})

    for folder in ("hardware", "derived/builds"):
        shutil.copytree(SHIPPED.root / folder, root / folder)
    write("packages.toml", PACKAGES)
    write("derived/date.json", '"2025-01-01"')
    catalog("peft", peft, [["transformers", "<5", [], "", "", ">=0.4"], ["torch", "", [], "", "", "*"]])
    catalog("transformers", transformers)
    catalog("diffusers", ["0.1.0"])
    catalog("rich", ["1.0.0", "2.0.0"])
    catalog("torch", ["2.0.1", "2.7.1", "2.14.1"])
    write("rules/peft.toml", RULES)
    write("derived/rules/peft.json", [DERIVED])
    write("derived/rules/transformers.json", [])
    for name, versions in {"peft": peft, "transformers": transformers}.items():
        write(f"derived/symbols/{name}/index.json", {"shards": 1, "versions": list(versions)})
        write(f"derived/symbols/{name}/0.json", {name: {"": {"open": "0-"}}})
    write("tasks/prompts.toml", 'requires = ["peft"]\nuses = ["prompt tuning"]\nprobes = ["lora"]\n')
    record(root, "good", {"peft": "0.3.0", "transformers": "4.2.0", "diffusers": "0.1.0", "torch": "2.7.1"})
    return root


def record(root, name, freeze, *, probes=("smoke",), failed=(), age=0, python="3.11", platform="linux", device="cpu"):
    outcomes = {
        probe: {
            "version": VERSIONS[probe] - age,
            "failed": {"stage": "Error"} if probe in failed else {},
            "skipped": {},
        }
        for probe in probes
    }
    run = {"id": name, "python": python, "platform": platform, "device": device, "date": "2025-01-01"}
    path = root / f"runs/{python}/{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**run, "requested": [], "as_of": None, "freeze": freeze, "probes": outcomes}))
