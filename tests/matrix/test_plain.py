"""The shortcuts for plain specifiers and markers give packaging's answer, or none."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from mlpin.machine.markers import marker_environment
from mlpin.matrix import plain
from targets import target

QUICK = settings(derandomize=True, max_examples=400, deadline=None)
ENVIRONMENT = {**marker_environment(target("none", python="3.10")), "extra": ""}

numbers = st.lists(st.sampled_from(["0", "1", "2", "10"]), min_size=1, max_size=4).map(".".join)
clauses = st.one_of(
    st.tuples(st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), numbers),
    st.tuples(st.sampled_from(["==", "!="]), numbers, st.just(".*")),
    st.tuples(st.just("~=1."), numbers),
).map("".join)
comparisons = st.one_of(
    st.tuples(
        st.sampled_from(["python_version", "python_full_version"]),
        st.sampled_from(["<", "<=", ">", ">=", "==", "!="]),
        st.sampled_from(['"3.9"', '"3.10"', "'3.10.0'", '"3.11"', '"3"']),
    ),
    st.tuples(
        st.sampled_from(["sys_platform", "platform_system", "platform_machine", "extra"]),
        st.sampled_from(["==", "!="]),
        st.sampled_from(['"linux"', '"Linux"', '"x86_64"', '"win32"']),
    ),
).map(" ".join)
markers = st.recursive(
    comparisons,
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["and", "or"]), inner).map(" ".join), inner.map("({})".format)
    ),
    max_leaves=6,
)


@QUICK
@given(numbers, st.lists(clauses, min_size=1, max_size=2).map(",".join))
def test_specifiers(version, specifiers):
    assert plain.meets(version, specifiers) is SpecifierSet(specifiers).contains(version)


@QUICK
@given(markers)
def test_markers(marker):
    assert plain.holds(marker, ENVIRONMENT) is Marker(marker).evaluate(ENVIRONMENT)


@pytest.mark.parametrize(
    ("version", "specifiers"), [("1.0rc1", ">=1"), ("1.0", ">=1.0a1"), ("1.0", "===1.0"), ("1", "~=1")]
)
def test_other_specifiers_are_left_to_packaging(version, specifiers):
    assert plain.meets(version, specifiers) is None


@pytest.mark.parametrize("marker", ['"lin" in sys_platform', 'platform_release >= "5"', 'platform_version == "(x)"'])
def test_other_markers_are_left_to_packaging(marker):
    assert plain.holds(marker, ENVIRONMENT) is None
