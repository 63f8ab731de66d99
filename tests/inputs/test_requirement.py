import random
import subprocess
import sys

import pytest
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from mlpin.errors import InputError, Location
from mlpin.inputs.requirement import all_of, hull, parse_requirement


def test_agrees_with_packaging_on_what_is_a_requirement_and_what_it_means():
    rng = random.Random(0)
    parts = [
        ["torch", "Flash_Attn", "a.b-c", "x", "bad-", "_x", "é"],
        ["", "", "[dev]", " [A_b, c]", "[]"],
        [
            "",
            "==1.0",
            " >= 1.0, <2",
            "~=1",
            "~=1.2",
            "==1.*",
            ">=1.*",
            "==2.0+cu118",
            ">=2+cpu",
            "(>=1)",
            "=1",
            "<1!2rc1",
        ],
        ["", "", "; os_name == 'nt'", ";python_version<'3.9' or extra==\"x\"", "; ('a' in os_name)", "; nope", ";"],
    ]
    accepted = 0
    for _ in range(2000):
        text = "".join(map(rng.choice, parts))
        try:
            expected = Requirement(text)
        except InvalidRequirement:
            with pytest.raises(InputError):
                parse_requirement(text)
            continue
        wanted, accepted = parse_requirement(text), accepted + 1
        assert wanted.name == canonicalize_name(expected.name)
        assert SpecifierSet(wanted.specifier) == expected.specifier
        assert set(wanted.extras) == set(map(canonicalize_name, expected.extras))
        assert (Marker(wanted.marker) if wanted.marker else None) == expected.marker
        assert parse_requirement(str(wanted)) == wanted
    assert accepted > 400


@pytest.mark.parametrize(
    ("text", "name", "specifier"),
    [
        ("git+https://example.org/org/peft.git", "peft", ""),
        ("git+https://example.org/org/peft@feature/x", "peft", ""),
        ("git+ssh://git@example.org/org/Flash_Attention.git@v2", "flash-attention", ""),
        ("git+https://example.org/org/repo.git@abc#egg=trlx", "trlx", ""),
        ("git+https://example.org/org/repo.git#subdirectory=csrc/layer_norm", "layer-norm", ""),
        ("https://example.org/org/transformers/archive/refs/heads/main.zip", "transformers", ""),
        ("https://example.org/files/deep-speed-0.9.1.tar.gz", "deep-speed", ""),
        ("https://example.org/torch-2.0.1%2Bcu118-cp310-cp310-linux_x86_64.whl#sha256=00", "torch", "==2.0.1+cu118"),
        ("flash_attn-2.5.7-cp310-cp310-linux_x86_64.whl", "flash-attn", "==2.5.7"),
        ("certifi @ file:///croot/certifi_1707229174982/work/certifi", "certifi", ""),
        ("trl@git+https://${TOKEN}@example.org/org/other.git", "trl", ""),
    ],
)
def test_an_address_gives_away_its_package(text, name, specifier):
    wanted = parse_requirement(text)
    assert (wanted.name, wanted.specifier) == (name, specifier)
    assert text.endswith(wanted.url)


def test_an_address_keeps_extras_and_marker():
    wanted = parse_requirement("git+https://example.org/x.git#egg=trl[peft] ; os_name == 'posix'")
    assert str(wanted) == "trl[peft] @ git+https://example.org/x.git#egg=trl ; os_name == 'posix'"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("torch=2.0", "with ==, not ="),
        ("pip install torch", "leave out `pip install`"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("torch\u22652.0", "U\\+2265"),
        ("torch; python is old", "not an environment marker"),
        ("torch; " + "(" * 5000, "not an environment marker"),
    ],
)
def test_a_bad_requirement_names_its_cause_and_place(text, cause):
    with pytest.raises(InputError, match=f"^r.txt:3: .*{cause}"):
        parse_requirement(text, Location("r.txt", 3))


def test_a_long_credential_is_not_quoted_in_part():
    with pytest.raises(InputError) as raised:
        parse_requirement(f"https://aws:{'s3cret' * 200}@example.org/x.zip and more")
    assert "s3cret" not in str(raised.value)


def test_plain_requirements_import_no_packaging():
    script = """import sys; from mlpin.inputs.requirement import parse_requirement
parse_requirement('a[b] (>=1.2,!=1.3.*) ; sys_platform == "linux" and python_version < "3.12"')
assert "packaging" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_markers_are_joined_without_changing_their_meaning():
    assert all_of("", "a or b") == "a or b"
    assert all_of("a or b", "c", "c") == "(a or b) and c"


@pytest.mark.parametrize(
    ("sides", "spanning"),
    [
        ([">=10,<11", ">=2,<3"], ">=2,<11"),
        (["==1.2", "==1.4.*"], ">=1.2,<1.5"),
        (["<1", "~=2.1"], "<3"),
        (["==1", ""], ""),
    ],
)
def test_the_hull_spans_every_alternative(sides, spanning):
    assert hull(sides) == spanning
