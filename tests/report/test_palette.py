import numpy as np
import pytest
from scipy.spatial.distance import pdist

from pointwright.report import palette
from pointwright.report.face_mesh import STATUS_COLOURS

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISIONS = {
    "typical": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
BACKGROUND = "#F4F6F8"


def as_seen(colours, vision):
    """In CIELAB, where a distance of about 2 can just be noticed."""
    rgb = palette.hex_to_rgb(colours) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    xyz = (linear @ np.transpose(VISIONS[vision])).clip(0, 1) @ XYZ.T / XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISIONS)
def test_colour_blind_readers_can_tell_all_colours_apart(vision):
    assert pdist(as_seen([*palette.COLOURS, palette.GREY, BACKGROUND], vision)).min() > 15
    assert pdist(as_seen(list(STATUS_COLOURS.values()), vision)).min() > 20
    for ramp in (palette.HEIGHT_RAMP, palette.CONFIDENCE_RAMP, palette.INTENSITY_RAMP):
        assert np.diff(as_seen(ramp, vision)[:, 0]).min() > 3


def test_every_status_stands_out_from_the_page():
    lightness = as_seen([*STATUS_COLOURS.values(), BACKGROUND], "typical")[:, 0]
    luminance = ((lightness + 16) / 116) ** 3 + 0.05
    assert (luminance[-1] / luminance[:-1]).min() >= 3


def test_no_two_classes_share_a_colour_while_there_are_enough():
    names = ["road", "Vegetation", "high vegetation", *"abcdefghijklmno"]
    colours = palette.assign_colours(names)
    assert (colours[1], colours[16:]) == (palette.GREEN, [palette.GREY] * 2)
    assert sorted(colours[:16]) == sorted(palette.COLOURS)
