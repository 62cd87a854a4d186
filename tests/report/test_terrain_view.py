import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import pointwright as pw
from pointwright.io.options import ReadOptions
from pointwright.report import palette
from pointwright.report.hillshade import shade_relief
from pointwright.report.labels import ClassNames
from pointwright.report.options import ViewOptions
from pointwright.report.scan_scene import SceneReader
from pointwright.report.terrain_scene import read_terrain_scene
from tests.report.scans import EAST, has


def make_village():
    """A slope of 100 x 60 m with two roofs. The one at (70, 40) is labelled as ground."""
    x, y = np.mgrid[:100:0.5, :60:0.5].reshape(2, -1)
    left, found = (np.maximum(abs(x - east), abs(y - 40)) < 5 for east in (70, 20))
    xyz = np.column_stack([x, y, x / 5 + 8 * (left | found)]) + EAST
    truth = np.where(left | found, 6, 2)
    return pw.PointCloud(xyz, {"classification": np.where(found, 6, 2), "original_label": truth})


def read_terrain(scan, reading=None, **given):
    usual = {"colour": None, "hide": [], "truth_field": None, "look_from": None, "points": 3000}
    options = ViewOptions(hillshade=True, **usual | given)
    reader = SceneReader([scan], None, ClassNames(None, None), options, reading or ReadOptions())
    scene, (sample,) = reader.read_scene()
    return read_terrain_scene(reader, sample, scene)


def test_a_slope_that_faces_north_west_is_the_brightest():
    south, east = np.mgrid[:5, :5] / 3
    slopes = [south + east, 0 * east, -south - east]
    facing, flat, away = (shade_relief(heights, 1.0)[2, 2] for heights in slopes)
    assert facing > flat > away


def test_the_default_section_crosses_the_roof_that_was_left_in_the_ground():
    terrain = read_terrain(make_village(), section=True)
    ends = terrain.transform.to_plan(np.array(terrain.section.slab[:2])) - EAST[:2]
    np.testing.assert_allclose(ends, [[0, 40], [100, 40]], atol=4.9)
    assert [entry.name for entry in terrain.section.colouring.entries] == ["ground", "building"]


def test_a_section_in_feet_with_y_up_holds_every_point_of_its_slab_in_metres():
    scan = make_village()
    scan.xyz = scan.xyz[:, [0, 2, 1]] * (1, 1, -1) / 0.3048
    line = ((EAST[:2] + np.array([[70, -0.25], [70, 59.75]])) * (1, -1) / 0.3048).ravel().tolist()
    terrain = read_terrain(scan, ReadOptions(units="ft", up="y"), line=line, width=1.2)
    along, _ = terrain.section.slab.project(terrain.section.xyz)
    heights = terrain.section.xyz[:, 2] + terrain.transform.height_of_origin
    assert len(along) == 3 * 120
    np.testing.assert_allclose(heights, 114 + 8 * (abs(along - 40.25) < 4.9), atol=0.11)


def test_a_hidden_true_class_is_in_neither_the_terrain_nor_the_section():
    line = (EAST[:2] + np.array([[0, 40], [100, 40]])).ravel().tolist()
    terrain = read_terrain(make_village(), line=line, hide=["building"])
    x, _, z = (terrain.section.xyz + terrain.transform.origin - EAST).T
    np.testing.assert_allclose(z, x / 5, atol=1e-6)
    roof = terrain.transform.to_scene(EAST + np.array([[70, 40, 22]]))
    assert terrain.surface.measure_heights_above(roof) == pytest.approx(8)


def test_the_page_holds_the_picture_with_its_mound_and_its_classes(tmp_path):
    options = {"hillshade": True, "section": True}
    page = pw.view(make_village(), tmp_path / "a.html", **options).read_text("utf-8")
    png = b64decode(re.search('src="data:image/png;base64,(.*?)"', page)[1])
    image = np.asarray(Image.open(BytesIO(png)))
    assert has(image[len(image) * 3 // 5 :], palette.RED).sum() > 500
    plan = image[200:800, 500:1400, :3].max(axis=2) < 60
    rows = np.flatnonzero(plan.any(axis=1))
    assert 120 < np.ptp(rows) < 180  # The shaded walls of a roof of 10 m, at 14 pixels a metre.


@pytest.mark.parametrize("xyz", [[[1, 2, 3]], [[1, 2, 3], [1, 2, 9]], [[1, 2, 3], [50, 2, 3]]])
def test_scans_without_an_area_are_drawn(tmp_path, xyz):
    scan = pw.PointCloud(xyz, {"label": [2] * len(xyz)})
    assert pw.view(scan, tmp_path / "a.png", hillshade=True, section=True).stat().st_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"line": (0, 0, 10, 10)}, "the scan reaches from 700000 6600000 to 700099.5 6600059.5"),
        ({"line": (1, 2, 1, 2)}, "two different places"),
        ({"line": (1, 2, 3, float("nan"))}, "two different places"),
        ({"width": 0}, "`width=` must be from"),
        ({"hillshade": True, "hide": "ground"}, "check that `hide=` leaves it in"),
        ({"hillshade": True, "names": {2: "shield", 6: "leg"}}, "no ground class"),
        ({"section": True, "beside": make_village()}, "leave out `beside=`"),
    ],
)
def test_what_cannot_be_shown_is_refused(tmp_path, options, message):
    with pytest.raises(pw.PointwrightError, match=message):
        pw.view(make_village(), tmp_path / "a.png", **options)
    assert not list(tmp_path.iterdir())


def test_the_new_asprs_classes_have_their_own_colours():
    names = ["other", "water", "wire", "bridge", "low noise", "high noise"]
    colours = [palette.SKY, palette.INDIGO, palette.BROWN, palette.PLUM, palette.LILAC]
    assert palette.assign_colours(names)[1:] == colours
