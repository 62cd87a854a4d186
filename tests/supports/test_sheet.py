import pytest

import pointwright as pw
from pointwright.supports.sheet import Limits, Sheet, read_settings

SHEET = """name: ZY9000/20/40
legs: 2
centre_distance_m: 1.75
height_range_m: [2.0, 4.0]
canopy_length_m: 4.2
canopy_width_m: 1.66
canopy_thickness_m: 0.42
side_plate_height_m: 0.48
leg_diameter_m: 0.43
leg_spacing_m: 0.88
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text, kind=Sheet, encoding="utf-8"):
        (tmp_path / "typed.yaml").write_bytes(text.encode(encoding))
        return read_settings(tmp_path / "typed.yaml", kind)

    return read_text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sheet_saved_on_windows_reads_the_same(read, encoding):
    assert read(SHEET.replace("\n", " \r\n"), encoding=encoding) == read(SHEET)


def test_a_name_stays_as_typed(read):
    assert read(SHEET.replace("ZY9000/20/40", "020:40")).name == "020:40"


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("legs: 2\n", "", "legs is missing"),
        ("0.88", "", "leg_spacing_m is missing"),
        ("centre_", "center_", "did you mean centre_distance_m"),
        ("legs: 2", "legs: 3", "legs must be 2 or 4"),
        ("legs: 2", "legs: 2\nlegs: 4", "line 3: legs is given twice"),
        ("1.75", "1750", "centre_distance_m is '1750'"),
        ("1.75", "1,75", "centre_distance_m must be a number with a decimal point"),
        ("0.43", "-0.43", "leg_diameter_m is '-0.43'"),
        ("0.43", "nan", "leg_diameter_m is 'nan'"),
        ("0.43", "0.89", "legs would overlap"),
        ("1.66", "1.9", "canopy_width_m cannot exceed"),
        ("[2.0, 4.0]", "[4.0, 2.0]", r"height_range_m must be \[least, greatest\]"),
        ("[2.0, 4.0]", "4.0", "height_range_m must be two numbers"),
        (SHEET, "", "must hold lines"),
    ],
)
def test_a_bad_value_is_named(read, right, wrong, message):
    with pytest.raises(pw.FileError, match=message):
        read(SHEET.replace(right, wrong))


def test_limits_that_are_not_given_keep_their_defaults(read):
    limits = read("pitch_deg: 5\n", Limits).for_sheet(read(SHEET))
    assert (limits.pitch_deg, limits.lean_deg, limits.height_range_m) == (5, 5, (2, 4))
    assert limits.step_mm == pytest.approx(320)


def test_a_limit_in_metres_is_caught(read):
    with pytest.raises(pw.FileError, match=r"straightness_mm is '0\.05'"):
        read("straightness_mm: 0.05", Limits)


def test_a_sheet_prints_as_its_name_and_main_sizes(read):
    assert repr(read(SHEET)) == "Sheet(name='ZY9000/20/40', legs=2, height_range_m=(2.0, 4.0))"
