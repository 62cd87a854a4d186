"""Tiles that abut get the labels of the uncut scan, and other scans get their own."""

import json
from collections import Counter

import laspy
import numpy as np
import pytest

import pointwright as pw
from pointwright.io import las, reading
from pointwright.learn.devices import keep_random_state
from pointwright.segment import files, joining, streaming
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import DEFAULT_SCALING, InputField
from pointwright.segment.model import SegmentModel
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.task import SegmentTask

ORIGIN = np.array([6e5, 6.5e6, 80])
LENGTH, WIDTH = 240, 24


@pytest.fixture(scope="module")
def terrain_model():
    """An untrained network with the terrain input. Any change of an input shows in its output."""
    import torch

    names = "intensity", "terrain"
    inputs = [
        InputField(name=n, optional=n != "terrain", scaling=DEFAULT_SCALING[n]) for n in names
    ]
    classes = Classes.from_id_lists({"ground": [2], "vegetation": [5, 3, 4]})
    spec = SegmentSpec(
        network=SwiftSettings(), classes=classes, inputs=inputs, voxel=0.5, patch=999
    )
    with keep_random_state():
        torch.manual_seed(0)
        return SegmentTask().wrap_network(spec, spec.build_network().eval(), "cpu")


def make_strip(seed=0, crs="EPSG:2154", count=16_000):
    """A long hillside with trees. Its intensity has the same percentiles in any large sample."""
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(0, (LENGTH, WIDTH, 0.05), (count, 3))
    is_tree = (np.sin(xyz[:, 0] / 3) > 0.5) & (rng.random(count) < 0.6)
    xyz[:, 2] += 9 * np.sin(xyz[:, 0] / 40) + is_tree * rng.uniform(1, 9, count)
    intensity = 40 * rng.integers(2, 5, count) + 40 * (xyz[:, 0] > LENGTH / 2)
    fields = {"intensity": intensity.astype(np.uint16), "label": np.where(is_tree, 5, 2)}
    return pw.PointCloud(xyz.round(2) + ORIGIN, fields, crs=crs)


def put_on_map(scan):
    return pw.PointCloud(scan.xyz + ORIGIN, scan.fields, crs="EPSG:2154")


def write_tiles(scan, folder, count=3, buffer=0.0, suffix=".las"):
    """Cut the scan along x, and return the rows of each tile."""
    x, rows = scan.xyz[:, 0] - scan.xyz[:, 0].min(), {}
    side = (x.max() + 0.001) / count
    for number in range(count):
        name = f"{number}{suffix}"
        rows[name] = np.flatnonzero(
            (x >= number * side - buffer) & (x < (number + 1) * side + buffer)
        )
        pw.write(scan.take(rows[name]), folder / name)
    return rows


def assert_same_confidence(whole, folder, rows_of_tile):
    for name, rows in rows_of_tile.items():
        gaps = np.abs(pw.read(folder / name).confidence - whole.confidence[rows])
        assert np.quantile(gaps, 0.99) < 0.02 * whole.confidence.std(), name


def assert_labelled_alone(model, result):
    assert result.joined_tiles == 0
    for file in result.files:
        alone = model.segment(pw.read(file.input))
        np.testing.assert_array_equal(pw.read(file.output).confidence, alone.confidence)


@pytest.fixture
def shrink(monkeypatch):
    """Sets the number of points above which scans and mosaics are cut up."""

    def set_limit(points):
        monkeypatch.setattr(reading, "WHOLE_POINTS", points)
        monkeypatch.setattr(reading, "CHUNK_POINTS", 3000)
        monkeypatch.setattr(streaming, "BLOCK_POINTS", points)
        # An untrained network responds to the far ends of its view, which a trained one ignores.
        monkeypatch.setattr(streaming, "_HALO_VOXELS", 144)

    return set_limit


def test_a_streamed_scan_gets_the_terrain_of_the_whole_scan(terrain_model, shrink, tmp_path):
    scan = make_strip()
    whole, rows = terrain_model.segment(scan), write_tiles(scan, tmp_path / "in", count=1)
    shrink(6000)
    labelled = terrain_model.segment(scan, tile_voxels=6000)
    pw.write(labelled, tmp_path / "out/0.las")
    assert_same_confidence(whole, tmp_path / "out", rows)


@pytest.mark.parametrize(
    ("limit", "buffer", "suffix"),
    [
        (10**6, 0, ".ply"),
        (10**6, 15, ".laz"),
        (13_000, 0, ".laz"),
        (9000, 20, ".las"),
        (4000, 0, ".las"),
    ],
)
def test_tiles_get_the_labels_of_the_uncut_scan(
    terrain_model, shrink, tmp_path, limit, buffer, suffix
):
    scan = make_strip()
    whole, rows = terrain_model.segment(scan), write_tiles(scan, tmp_path / "in", 3, buffer, suffix)
    shrink(limit)
    result = pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out")
    assert result.joined_tiles == 3
    assert_same_confidence(whole, tmp_path / "out", rows)
    assert sorted(path.name for path in tmp_path.rglob("*")) == sorted([*rows, *rows, "in", "out"])


def test_feet_noise_stale_bounds_and_bad_neighbours_leave_no_seam(terrain_model, shrink, tmp_path):
    scan = make_strip(crs="EPSG:2263")
    scan.xyz = ((scan.xyz - ORIGIN) / 0.3048).round(2) + np.array([1e6, 2e5, 0])
    scan.fields["label"][:40] = 7
    scan.xyz[:40, 2] -= 90
    pw.write(scan, tmp_path / "whole.las")
    whole = terrain_model.segment(pw.read(tmp_path / "whole.las"))
    rows = write_tiles(scan, tmp_path / "in")
    with (tmp_path / "in/1.las").open("r+b") as stream:
        stream.seek(179)  # The header's bounds.
        stream.write(bytes(48))
    (tmp_path / "in/cut.las").write_bytes((tmp_path / "in/0.las").read_bytes()[:-999])
    pw.write(scan.take(slice(0)), tmp_path / "in/empty.las")
    assert not laspy.read(tmp_path / "in/1.las").header.maxs.any()
    shrink(9000)
    result = pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out")
    assert (result.joined_tiles, [path.stem for path in result.failed]) == (3, ["cut", "empty"])
    assert_same_confidence(whole, tmp_path / "out", rows)


def test_a_tile_from_another_sensor_has_its_own_scale_of_intensity(terrain_model, tmp_path):
    scan = make_strip()
    scan.fields["intensity"] = np.resize([80, 120, 160], len(scan)).astype(np.uint16)
    whole = terrain_model.segment(scan)
    scan.fields["intensity"][
        scan.xyz[:, 0] - scan.xyz[:, 0].min() > np.ptp(scan.xyz[:, 0]) / 2
    ] *= 16
    rows = write_tiles(scan, tmp_path / "in", count=2)
    assert pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out").joined_tiles == 2
    assert_same_confidence(whole, tmp_path / "out", rows)


@pytest.mark.parametrize(
    ("seed", "crs", "shift"),
    [
        (1, "EPSG:2154", 0),
        (0, "EPSG:2154", 0),
        (1, "EPSG:2154", 150),
        (1, "EPSG:2154", 300),
        (1, "EPSG:32631", LENGTH),
        (1, None, LENGTH),
    ],
    ids=["repeat", "copy", "partial repeat", "apart", "other CRS", "no CRS"],
)
def test_scans_that_are_not_tiles_are_labelled_alone(terrain_model, tmp_path, seed, crs, shift):
    other = make_strip(seed, crs, count=2000)
    other.xyz[:, 0] += shift
    pw.write(make_strip(crs=crs and "EPSG:2154", count=2000), tmp_path / "in/a.las")
    pw.write(other, tmp_path / "in/b.las")
    result = pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out")
    assert_labelled_alone(terrain_model, result)


def test_two_years_in_two_folders_are_joined_year_by_year(terrain_model, tmp_path):
    scans = {"2019": make_strip(0, count=3000), "2023": make_strip(1, count=3000)}
    rows = {year: write_tiles(scan, tmp_path / "in" / year) for year, scan in scans.items()}
    assert pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out").joined_tiles == 6
    for year, scan in scans.items():
        assert_same_confidence(terrain_model.segment(scan), tmp_path / "out" / year, rows[year])


def test_vegetation_is_measured_from_the_ground_of_neighbours(terrain_model, shrink, tmp_path):
    def predict_vegetation(graph):
        return np.tile(np.float32([0, 1]), (len(graph[0].xyz), 1))

    scan, model = make_strip(), SegmentModel(terrain_model.spec, predict_vegetation)
    x = scan.xyz[:, 0] - ORIGIN[0]
    scan = scan.take(np.flatnonzero((np.abs(x - 120) > 5) | (scan.labels == 5)))
    options = {"keep": [2], "vegetation_heights": (2, 5)}
    whole, rows = model.segment(scan, **options), write_tiles(scan, tmp_path / "in", count=2)
    shrink(12_000)
    result = pw.segment_files(tmp_path / "in", model, tmp_path / "out", **options)
    for file, own in zip(result.files, rows.values(), strict=True):
        labels = pw.read(file.output).labels
        assert (labels == whole.labels[own]).mean() > 0.9995
        assert file.classes["medium_vegetation"] == (labels == 4).sum() > 0


@pytest.mark.parametrize(
    ("limit", "room", "most"), [(10**6, 10**9, 1), (3000, 10**9, 2), (3000, 0, 3)]
)
def test_a_tile_is_decoded_few_times(
    terrain_model, shrink, monkeypatch, tmp_path, limit, room, most
):
    write_tiles(make_strip(count=8000), tmp_path / "in", count=4)
    shrink(limit)
    monkeypatch.setattr(joining, "MAX_RIM_BYTES", room)
    reads, read = Counter(), las.read
    monkeypatch.setattr(las, "read", lambda path, ask: reads.update([path]) or read(path, ask))
    pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out")
    assert max(reads.values()) == most


def test_a_resumed_run_gives_the_labels_of_an_unbroken_one(
    terrain_model, shrink, monkeypatch, tmp_path
):
    rows, written = write_tiles(make_strip(count=6000), tmp_path / "in"), []
    shrink(4500)
    pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "unbroken")

    def write(scan, path):
        written.append(path.stem)
        if "".join(written) == "0101":
            raise KeyboardInterrupt
        pw.write(scan, path)

    monkeypatch.setattr(files, "write", write)
    last = tmp_path / "in/2.las"
    content = last.read_bytes()
    last.write_bytes(content[:-999])
    assert len(pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out").failed) == 1
    last.write_bytes(content)  # The results of its neighbours are now out of date.
    with pytest.raises(KeyboardInterrupt):
        pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out")
    assert pw.segment_files(tmp_path / "in", terrain_model, tmp_path / "out").joined_tiles == 3
    assert "".join(written) == "01" + "01" + "12"
    for name in rows:
        resumed, unbroken = (pw.read(tmp_path / out / name) for out in ("out", "unbroken"))
        np.testing.assert_array_equal(resumed.confidence, unbroken.confidence)


def test_the_command_counts_joined_tiles_and_scores_their_labels(run, model_path, yard, tmp_path):
    write_tiles(put_on_map(yard(5, side=14.0)), tmp_path / "in", suffix=".ply")
    command = "segment", tmp_path / "in", "--model", model_path, "--out", tmp_path / "out"
    assert "Joined 3 tiles" in run(*command).stdout
    assert json.loads(run(*command, "--overwrite", "--json").stdout)["joined_tiles"] == 3
    results = [pw.read(path) for path in (tmp_path / "out").iterdir()]
    right = sum((one.labels == one.fields["original_label"]).sum() for one in results)
    assert pw.evaluate_segment(tmp_path / "in", model_path).scores.confusion.trace() == right
