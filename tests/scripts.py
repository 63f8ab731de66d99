"""Writes scripts and notebooks, and reads what `check` says of them."""

import json
from pathlib import Path
from textwrap import dedent

import mlpin


def save(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text), encoding="utf-8")


def notebook(*cells):
    """A cell that starts with `# ` is Markdown."""
    rows = [
        {"cell_type": "markdown" if cell.startswith("# ") else "code", "source": cell.splitlines(keepends=True)}
        for cell in cells
    ]
    return json.dumps({"nbformat": 4, "cells": rows})


def on_code(result):
    return [finding for finding in result.findings if finding.id.startswith("code-")]


def checked(code, *pins):
    save({"train.py": code, "requirements.txt": "\n".join(pins)})
    return on_code(mlpin.check("requirements.txt", "train.py"))
