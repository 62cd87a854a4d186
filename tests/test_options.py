import pytest

import pointwright as pw
from pointwright.options import check_choice, check_range, spell_flags


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        ('give `units="mm"`', "give --units mm"),
        ("`label_field=` or `overwrite=True`", "--label-field or --overwrite"),
        ("`deskew=False`", "--no-deskew"),
        ("`sensor=(X, Y, Z)`", "--sensor X Y Z"),
        ("a=b.ply needs the extra `e57`", "a=b.ply needs the extra `e57`"),
    ],
)
def test_keywords_are_spelt_as_flags(message, printed):
    assert spell_flags(message) == printed


def test_a_wrong_value_is_refused_by_its_keyword():
    check_range("jobs", 4, 1, 4)
    with pytest.raises(pw.UsageError, match="`jobs=` must be from 1 to 4, not nan"):
        check_range("jobs", float("nan"), 1, 4)
    with pytest.raises(pw.UsageError, match="`up=` must be one of y, z, not 'w'"):
        check_choice("up", "w", [None, "y", "z"])
