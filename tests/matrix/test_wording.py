import pytest

from mlpin.matrix.axis import Axis
from mlpin.matrix.catalog import Release
from mlpin.matrix.wording import releases

AXIS = Axis(Release(f"{n}.0", "2024-01-01", "", [], "yanked" if n in (3, 7) else "") for n in range(1, 8))


@pytest.mark.parametrize(
    ("term", "words"),
    [
        (">=2,<6,!=3", "2.0 to 5.0"),
        (">=2,<7,!=3,!=5", "2.0 to 4.0 and 6.0"),
        ("<3", "up to 2.0"),
        ("==4 || ==6", "4.0 and 6.0"),
    ],
)
def test_a_yanked_release_does_not_split_a_range(term, words):
    assert releases(AXIS, AXIS.mask(term) | AXIS.unknown) == words
