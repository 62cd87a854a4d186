import numpy as np
import pytest

import pointwright as pw
from pointwright.io.units import Coordinates
from pointwright.segment.scan_check import PROFILE_KEY, check_scan, summarise_profiles
from pointwright.tasks import read_model_spec

AERIAL, SUPPORTS = read_model_spec("aerial"), read_model_spec("supports")


def forest(side=60, slope=0.0, count=20_000):
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, side, (count, 3)) * (1, 1, 0)
    xyz[:, 2] = rng.normal(0, 0.03, count) + slope * xyz[:, 1]
    xyz[::2, 2] += rng.uniform(2, 20, count // 2)
    return xyz


def box(size, sides=range(6)):
    """Points on some of the sides of a box: first the three low ones, then the three high ones."""
    rng = np.random.default_rng(0)
    parts = []
    for side in sides:
        area = np.prod(size) / size[side % 3]
        part = rng.uniform(0, size, (int(area * 100), 3))
        part[:, side % 3] = size[side % 3] * (side // 3)
        parts.append(part + rng.normal(0, 0.01, part.shape))
    return np.concatenate(parts)


def y_up(xyz):
    return xyz[:, [0, 2, 1]] * (1, 1, -1)


def in_degrees(xyz):
    return xyz / (75_000, 111_000, 1) + (2.3, 47.1, 0)


def check(xyz, spec=None, header=None, **options):
    return check_scan(pw.PointCloud(xyz, crs=header), xyz, len(xyz), Coordinates(**options), spec)


@pytest.mark.parametrize("spec", [AERIAL, None])
@pytest.mark.parametrize(
    ("xyz", "remedy", "word"),
    [
        (forest() * 1000, '`units="mm"`', {"units": "m"}),
        (forest() * 100, '`units="cm"`', {"units": "m"}),
        (in_degrees(forest()), "reproject", {"units": "m", "up": "z"}),
        (in_degrees(forest() * (1, 1, 0)), "reproject", {"units": "m"}),
        (y_up(forest()), '`up="y"`', {"up": "z"}),
        (forest()[:, [2, 0, 1]], '`up="x"`', {"up": "z"}),
    ],
)
def test_wrong_coordinates_are_refused_unless_the_user_insists(spec, xyz, remedy, word):
    with pytest.raises(pw.DataError, match=remedy):
        check(xyz, spec)
    check(xyz, spec, **word)


def test_the_remedy_gives_the_measures_of_the_true_scan():
    mended = check(y_up(forest()) * 1000, AERIAL, units="mm", up="y")
    assert mended.profile == pytest.approx(check(forest()).profile)
    assert (mended.notice, mended.metres_assumed) == (None, False)


def test_a_header_that_the_numbers_contradict_names_the_option_crs():
    with pytest.raises(pw.DataError, match='`crs="none"` with `units="mm"`'):
        check(forest() * 1000, AERIAL, "EPSG:2154")
    assert check(forest() * 1000, AERIAL, "EPSG:2154", crs="none", units="mm").notice is None


@pytest.mark.parametrize("spec", [AERIAL, None])
@pytest.mark.parametrize(
    "xyz",
    [
        forest(slope=1.2),
        forest(side=600),
        np.vstack([forest(), np.random.default_rng(0).normal(0, 1e30, (100, 3))]),
        box((40, 1.2, 3)),
        box((60, 10, 25), [1, 2, 4]),
        np.ones((5000, 3)),
        box((20, 20, 80), [0, 1, 3, 4, 5]),
        np.random.default_rng(0).uniform(0, 100, (3000, 3)),
    ],
    ids=["steep", "sparse", "outliers", "corridor", "canyon", "one place", "tower", "random box"],
)
def test_unusual_scans_in_metres_are_not_refused(spec, xyz):
    assert check(xyz, spec).metres_assumed


def test_facades_may_be_trained_on_but_are_fields_on_their_side_to_a_model_of_terrain():
    facade = box((30, 1, 20), [1])
    trained = {PROFILE_KEY: summarise_profiles([check(facade).profile])}
    assert check(facade, AERIAL.model_copy(update={"training": trained})).notice is None
    with pytest.raises(pw.DataError, match='`up="y"`'):
        check(facade, AERIAL)


def test_a_scan_of_another_kind_gets_a_notice():
    assert "unlike" in check(box((6, 4, 3)), AERIAL).notice
    assert "unlike" in check(forest(), SUPPORTS).notice
    assert check(forest(), AERIAL).notice is None


def test_a_scan_too_small_to_judge_passes_with_metres_assumed():
    found = check(forest(count=500) * 1000, AERIAL)
    assert (found.metres_assumed, found.notice, found.profile) == (True, None, None)


def test_a_face_on_its_end_is_refused_by_a_model_of_faces():
    with pytest.raises(pw.DataError, match='`up="y"`'):
        check(y_up(box((5, 30, 3))), SUPPORTS)


def test_a_face_on_its_side_is_refused_by_a_model_of_faces():
    face = box((30, 8, 3), [0, 2, 3, 5])
    check(face, SUPPORTS)
    with pytest.raises(pw.DataError, match='`up="y"`'):
        check(y_up(face), SUPPORTS)


def test_a_cliff_with_a_crs_is_believed_but_a_northing_is_no_height():
    place = np.array([700_000, 6_600_000, 300])
    check(box((90, 1, 50), [1]) + place, AERIAL, "EPSG:2154")
    with pytest.raises(pw.DataError, match='`up="y"`'):
        check(y_up(forest() + place), AERIAL, "EPSG:2154")


def test_a_model_takes_scans_like_those_that_it_was_trained_on():
    coarse = forest(side=3000)
    profile = summarise_profiles([check(coarse, units="m").profile, None])
    with pytest.raises(pw.DataError, match="`units="):
        check(coarse, AERIAL)
    assert (
        check(coarse, AERIAL.model_copy(update={"training": {PROFILE_KEY: profile}})).notice is None
    )
