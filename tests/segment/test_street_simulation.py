"""The simulated streets, rooms and table tops that `street` and `general` learn from."""

import numpy as np
import pytest

from pointwright.geometry.mesh import box
from pointwright.geometry.transforms import normalise
from shipped.general.dataset import rescale_cloud
from shipped.general.indoors import simulate_room, simulate_table_top
from shipped.general.network import VOXEL_M
from shipped.street.ground import OutdoorScene, Y
from shipped.street.scene import Label, Scene, Surface
from shipped.street.simulation import simulate_street

pytest.importorskip("embreex")


def test_a_porous_surface_stops_its_share_of_the_rays_and_the_wall_behind_stops_the_rest():
    scene = Scene()
    # A closed sheet has two sides, so it lets through 0.7 * 0.7 of the rays.
    scene.add([(box((2, 2.1), (-9, 9), (-9, 9)), Surface(Label.FENCE, 0.3, opacity=0.3))])
    scene.add([(box((5, 6), (-9, 9), (-9, 9)), Surface(Label.BUILDING, 0.3))])
    rays = np.tile(normalise(np.array([1, 0.1, 0.2])), (5000, 1))
    ranges, surfaces, _ = scene.trace(np.zeros(3), rays, np.random.default_rng(0))
    assert (surfaces == 1).mean() == pytest.approx(0.49, abs=0.03)
    np.testing.assert_allclose(ranges[surfaces == 1] * rays[0, 0], 5, atol=1e-3)


def test_rays_meet_the_road_and_the_raised_sidewalk_of_a_bent_street():
    rng = np.random.default_rng(0)
    scene = OutdoorScene(rng)
    scene.bend = 0.01
    scene.cover[:] = scene.register(Surface(Label.ROAD, 0.2))
    scene.cover[:, Y[0] > 3] = scene.register(Surface(Label.SIDEWALK, 0.2))
    scene.steps[:, Y[0] > 3] = 0.15
    origin = np.array([0, 0, 1.7])
    rays = normalise(np.column_stack([rng.uniform(-15, 15, (2000, 2)), np.full(2000, -1.7)]))
    ranges, surfaces, _ = scene.trace_background(origin, rays, rng)
    x, y, z = (origin + rays * ranges[:, None]).T
    beyond_kerb = y - 0.01 * x**2 - 3
    clear = np.abs(beyond_kerb) > 0.3
    np.testing.assert_array_equal(surfaces[clear], beyond_kerb[clear] > 0)
    np.testing.assert_allclose(z[clear], 0.15 * surfaces[clear], atol=0.03)


def test_a_street_is_scanned_from_above_its_road():
    for scan in simulate_street(0):
        assert np.isfinite(scan.xyz).all()
        assert {Label.ROAD, Label.POLE, Label.CAR} <= set(scan.labels)
        nearby = np.linalg.norm(scan.xyz[:, :2], axis=1) < 12
        road, cars = (scan.xyz[nearby & (scan.labels == c), 2] for c in (Label.ROAD, Label.CAR))
        assert 0.3 < np.median(cars) - np.median(road) < 1.6


def test_a_room_lies_between_its_floor_and_its_ceiling():
    room = simulate_room(np.random.default_rng(0))
    z = room.xyz[:, 2]
    floor, ceiling = (np.median(z[room.labels == label]) for label in (Label.FLOOR, Label.CEILING))
    assert floor == pytest.approx(0, abs=0.01)
    assert ceiling > 2.3
    assert ((z > -0.1) & (z < ceiling + 0.1)).all()


def test_a_table_top_is_rescaled_until_a_voxel_holds_a_few_points():
    rng = np.random.default_rng(0)
    table = rescale_cloud(simulate_table_top([], rng), rng)
    voxels = np.unique(table.xyz // VOXEL_M, axis=0)
    assert 1 < len(table) / len(voxels) < 12
