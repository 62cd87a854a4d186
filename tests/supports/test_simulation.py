"""The truth of a simulated face, against plain fits to what was built."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.simulate.rays import RayCaster
from pointwright.supports.sheet import Sheet
from pointwright.supports.simulation.design import draw_design
from pointwright.supports.simulation.face import draw_face
from pointwright.supports.simulation.layout import compute_true_postures, draw_supports
from pointwright.supports.simulation.materials import CANOPY, LEG, SHIELD
from pointwright.supports.simulation.options import FAULTS, FaceOptions
from pointwright.supports.simulation.run import SimulatedRun
from pointwright.supports.simulation.scanner import SimulatedScanner
from pointwright.supports.simulation.support import SupportBuilder

LIMITS = {"straightness": 0.05, "spacing": 0.1, "pitch": 7, "lean": 5}


def degrees_from_vertical(direction):
    return np.degrees(np.arccos(abs(direction[2]) / np.linalg.norm(direction)))


def plane_met(solid, map_from_base, origin, direction):
    """A point and the upward normal of the surface that three close rays meet."""
    origins = origin + np.array([(0, 0, 0), (0.02, 0, 0), (0, 0.02, 0)])
    ranges = solid.cast(origins, np.tile(direction, (3, 1))).ranges
    hits = transform_points(origins + ranges[:, None] * direction, map_from_base)
    normal = np.cross(hits[1] - hits[0], hits[2] - hits[0])
    return hits[0], normal / np.linalg.norm(normal)


@pytest.mark.parametrize("seed", range(6))
def test_the_true_posture_is_that_of_the_built_support(seed):
    rng = np.random.default_rng(seed)
    options = FaceOptions(supports=3, detail=0, legs=(2, 4)[seed % 2], faults=[FAULTS[seed % 4]])
    design = draw_design(options, rng)
    supports = draw_supports(design, options, rng)
    map_from_seam = transform_from_euler((500, -300, 40), yaw=60 * seed, pitch=5, roll=-12)
    truth = compute_true_postures(supports, map_from_seam)[1]
    mesh = SupportBuilder(design, rng).build(supports[1].joints, rng)
    map_from_base = map_from_seam @ supports[1].seam_from_base
    canopy, shield = (
        RayCaster(mesh.vertices, mesh.faces[mesh.materials == part]) for part in (CANOPY, SHIELD)
    )

    head = transform_points(truth[1:4], np.linalg.inv(map_from_base))
    up = np.array([0, 0, 1.0])
    point, normal = plane_met(canopy, map_from_base, head - up, up)
    np.testing.assert_allclose(point, truth[1:4], atol=1e-4)
    top = 20 - canopy.cast(head * (1, 1, 0) + 20 * up, -up[None]).ranges[0]
    assert truth.height_m == pytest.approx(top, abs=1e-4)
    left = map_from_base[:3, 1]
    angles = np.degrees(np.arcsin([np.cross(left, normal)[2], left[2]]))
    assert (truth.canopy_pitch_deg, truth.canopy_roll_deg) == pytest.approx(angles, abs=0.02)
    _, normal = plane_met(shield, map_from_base, np.zeros(3), up)
    assert truth.shield_angle_deg == pytest.approx(degrees_from_vertical(normal), abs=0.02)

    # The first solid of the legs is a barrel of the front pair: two rings of corners.
    corners = mesh.vertices[np.unique(mesh.faces[mesh.materials == LEG])]
    rings = transform_points(corners[:64], map_from_base).reshape(2, 32, 3)
    foot, axis = rings[0].mean(axis=0), rings[1].mean(axis=0) - rings[0].mean(axis=0)
    assert truth.leg_angle_deg == pytest.approx(degrees_from_vertical(axis), abs=0.01)
    beside = np.cross(point - foot, axis / np.linalg.norm(axis))
    assert np.linalg.norm(beside) == pytest.approx(design.leg_spacing / 2, abs=1e-3)
    radii = np.linalg.norm(rings[0] - foot, axis=1)
    np.testing.assert_allclose(2 * radii, design.to_sheet()["leg_diameter_m"], atol=1e-6)


@pytest.mark.parametrize("size", [None, "6/18", "20/40", "ZY21000/56/80D"])
def test_planted_faults_are_well_over_their_limits_and_all_else_is_well_under(size):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        options = FaceOptions(size=size, faults=FAULTS if seed % 2 else None)
        design = draw_design(options, rng)
        sheet, supports = Sheet(**design.to_sheet()), draw_supports(design, options, rng)
        rows = compute_true_postures(supports, np.eye(4))
        x, y, z, height, pitch, roll = np.array([row[1:7] for row in rows]).T
        advance = np.array([support.advance for support in supports])
        errors = {
            "straightness": x - advance,
            "spacing": np.r_[0, np.diff(y) - sheet.centre_distance_m],
            "pitch": pitch,
            "lean": roll,
        }
        for name, limit in LIMITS.items():
            planted = np.array([row.faults == name for row in rows])
            assert (np.abs(errors[name][planted]) > 1.2 * limit).all()
            assert (np.abs(errors[name][~planted]) < 0.6 * limit).all()
            assert options.faults is None or planted.sum() == 1
        assert (np.abs(np.diff(z)) < 0.9 * sheet.side_plate_height_m * 2 / 3).all()
        assert sheet.height_range_m[0] < height.min() < height.max() < sheet.height_range_m[1]
        assert advance.max() == 0 or 0.6 <= advance.max() <= 0.9


@pytest.mark.parametrize("stepped", [False, True])
def test_as_many_faults_are_planted_as_the_options_let_through(stepped):
    for seed in range(30):
        rng, faults = np.random.default_rng(seed), ["lean"] * (seed % 4)
        fewest = FaceOptions(faults=faults, stepped=stepped).min_supports
        options = FaceOptions(supports=fewest, faults=faults, stepped=stepped)
        supports = draw_supports(draw_design(options, rng), options, rng)
        assert [support.fault for support in supports if support.fault] == faults
        assert len({support.advance for support in supports}) == 1 + stepped


def test_supports_are_numbered_to_the_left_on_a_seam_that_dips_as_asked():
    options = FaceOptions(supports=8, dip=15, cross_dip=0, faults=[], stepped=False, detail=0)
    face = draw_face(options, np.random.default_rng(1))
    along = np.subtract(face.truth[-1][1:4], face.truth[0][1:4])
    corners = face.mesh.vertices[face.mesh.faces[:, 0]]
    canopies, shields = (corners[face.mesh.materials == part].mean(0) for part in (CANOPY, SHIELD))
    to_coal = face.map_from_seam[:3, :3] @ (canopies - shields)
    assert np.cross(to_coal, along)[2] > 0
    assert 90 - degrees_from_vertical(along) == pytest.approx(15, abs=1.5)
    assert along[2] > 0


def test_a_frame_and_the_sweeps_of_a_run_land_on_the_accumulated_scan():
    rng = np.random.default_rng(2)
    options = FaceOptions(supports=2, noise=0, dust=0, points=100_000, mount="tilted")
    scanner = SimulatedScanner(draw_face(options, rng), options, rng)
    scan, (frame, origin) = scanner.scan_face(rng), scanner.scan_frame(rng)
    sweep = SimulatedRun(scanner, 10, "steady", rng).scan_sweep(1)
    poses = sweep.map_from_lidar[sweep.cloud.fields["column"]]
    placed = np.einsum("nij,nj->ni", poses[:, :3, :3], sweep.cloud.xyz) + poses[:, :3, 3]
    tree = cKDTree(scan.xyz)
    for xyz, labels in ((frame.xyz + origin, frame.labels), (placed, sweep.cloud.labels)):
        distances, nearest = tree.query(xyz[::10])
        assert np.median(distances) < 0.02
        assert (scan.labels[nearest] == labels[::10]).mean() > 0.98
    assert len(scan) == pytest.approx(200_000, rel=0.05)
    assert np.ptp(sweep.cloud.fields["time"]) == pytest.approx(0.1, abs=0.01)
    assert np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0)) == pytest.approx(1, abs=0.1)
