import re

import pytest
from packaging.requirements import Requirement

from mlpin.explain import pattern, signatures
from mlpin.explain.model import Scene
from mlpin.inputs.log import parse_log
from mlpin.machine.model import Machine, Target
from mlpin.matrix.knowledge import Knowledge

SIGNATURES = signatures.load(Knowledge())


@pytest.mark.parametrize(
    ("quoted", "text", "expected"),
    [
        ("TypeError: A.__init__() got 'b'", "RuntimeError: A.init() got `b`. Did you mean", {}),
        ("ZeRO stage 2", "ZeRO\nstage 3", {}),
        ("module 'torch' has no attribute 'int1'", "module 'torch' has no attribute 'int16'", None),
        ("OSError: [WinError 126] ... fbgemm.dll", "[WinError 126] Error loading lib/fbgemm.dll", {}),
        ("found {name}=={found}.", "but found tokenizers==0.15.2.", {"name": "tokenizers", "found": "0.15.2"}),
        ("KeyError: 'eval_loss'", "{'eval_loss': 0.3}", None),
        ("No module named 'torch'", "No module named 'torch._C._x'", None),
        ("", "anything", None),
    ],
)
def test_search(quoted, text, expected):
    assert pattern.search(quoted, text) == expected


def test_ids_are_unique():
    ids = [signature.id for signature in SIGNATURES]
    ids += [rule.id for rule in Knowledge().all_rules() if rule.evidence == "reported" and rule.source]
    assert {name for name in ids if ids.count(name) > 1} == set()


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: signature.id)
def test_each_quote_of_a_signature_gives_a_complete_answer(signature):
    def filled(quoted):
        values = {"wanted": "tokenizers>=1", "range": ">=2", "floor": "2.6"}
        return re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], "x1"), quoted).replace("...", "and so on")

    assert not (signature.kind == "usage" and signature.fix)
    for quoted in signature.errors:
        log = parse_log(f"RuntimeError: {filled(quoted)}\n\n{filled(''.join(signature.context[:1]))}")
        scene = Scene(log=log, target=Target(python="3.11", machines=(Machine(platform="linux"),)), versions={})
        [(_, cause)] = signatures.matches([signature], log.failures[0], scene)
        assert all(Requirement(requirement).name for requirement in cause.fix)
