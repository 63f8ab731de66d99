import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from mlpin.errors import InputError
from mlpin.matrix.axis import Axis, bits
from mlpin.matrix.catalog import Release
from mlpin.matrix.spans import term_for
from mlpin.matrix.wording import bounds_around, releases

VERSIONS = ["0.9.0", "1.0.0", "1.0.0.post1", "1.0.1", "1.2.0", "1.10.0", "2.0.0", "2.3.0", "2.4.0"]
QUICK = settings(derandomize=True, max_examples=300, deadline=None)


def axis(*seen):
    return Axis([Release(version, "2024-01-01", "", [], "") for version in VERSIONS], seen)


def chosen(axis, term):
    return [axis.version(bit) for bit in bits(axis.mask(term) & axis.listed)]


clauses = st.one_of(
    st.builds(
        "".join,
        st.tuples(
            st.sampled_from(["<", "<=", ">", ">=", "==", "!=", "~="]), st.sampled_from([*VERSIONS, "1.0", "1.1", "3.0"])
        ),
    ),
    st.sampled_from(["==1.*", "!=1.0.*", "==2.3.*"]),
)


@QUICK
@given(st.lists(clauses, min_size=1, max_size=3))
def test_a_mask_agrees_with_packaging(parts):
    assert chosen(axis(), ",".join(parts)) == list(SpecifierSet(",".join(parts)).filter(VERSIONS))


@QUICK
@given(st.sets(st.sampled_from(VERSIONS), min_size=1))
def test_any_set_of_releases_survives_being_written_as_a_term(picked):
    assert set(chosen(axis(), term_for(VERSIONS, picked))) == picked


@pytest.mark.parametrize(
    ("version", "release"),
    [("2.4.0a0+07cecf4168.nv24.05", "2.4.0"), ("2.3.0.dev0", "2.3.0"), ("2.0.0+cu121", "2.0.0"), ("2.3", "2.3.0")],
)
def test_builds_and_previews_count_as_their_release(version, release):
    assert axis(version).versions == VERSIONS
    assert axis(version).version(axis(version).bit(version)) == release


def test_a_release_that_the_catalog_lacks_gets_its_own_place():
    wider = axis("1.5")
    assert chosen(wider, ">1.2,<1.10") == ["1.5"]
    assert wider.release(wider.bit("1.5")).state == "unread"


def test_an_unknown_version_is_installed_and_meets_no_bound():
    one = axis("not a version")
    assert one.bit("not a version") == one.unknown
    assert [bool(one.mask(term) & one.unknown) for term in ("*", ">=1", "not >=1", "absent")] == [
        True,
        False,
        False,
        False,
    ]


def test_a_declared_requirement_forbids_absence_too():
    assert axis().mask("not >=1") == axis().mask("<1 || absent")


def test_a_malformed_term_is_named():
    with pytest.raises(InputError, match="'=>1'"):
        axis().mask("=>1")


def test_wording():
    one = axis()
    assert releases(one, one.mask("<1.0.1 || ==1.10 || >=2.3")) == "up to 1.0.0.post1, 1.10.0 and from 2.3.0"
    assert bounds_around(one, one.mask(">=1.2,<2.3"), one.bit("2.0")) == ["<1.2", ">=2.3"]
