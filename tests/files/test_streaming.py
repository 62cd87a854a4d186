import logging

import laspy
import numpy as np
import pytest

import pointwright as pw
from pointwright.io import reading
from pointwright.io.formats import FORMATS
from pointwright.io.options import ReadOptions
from pointwright.io.text import reading as text_reading

# .txt and .asc are written just as .xyz is.
SUFFIXES = [s for s, entry in FORMATS.items() if entry.writable and s not in (".txt", ".asc")]


def read_in_chunks(monkeypatch):
    monkeypatch.setattr(reading, "WHOLE_POINTS", 100)
    monkeypatch.setattr(reading, "CHUNK_POINTS", 70)
    monkeypatch.setattr(text_reading, "BLOCK_BYTES", 5000)


def make_plain_cloud(seed):
    """Each field is plain but for one row, which changes how a format must store it."""
    rng = np.random.default_rng(seed)

    def but_one(usual, odd):
        values = np.array(np.broadcast_to(usual, 300), np.result_type(usual, odd))
        values[rng.integers(300)] = odd
        return values

    xyz = rng.integers(1, 999, (300, 3)) / 8
    xyz[rng.integers(300), 1] += 1e-5
    fields = {
        "intensity": but_one(np.arange(300.0), 7.5),
        "label": but_one(0, rng.choice([0, 9, 300])),
        "class": but_one(np.arange(300) % 3, 40),
        "stamp": but_one(np.arange(300), 2**40),
        "height": but_one(1.0, np.nan),
        **{name: but_one(np.arange(300) % 256 * 257, 999) for name in ("red", "green", "blue")},
    }
    return pw.PointCloud(xyz, fields)


def assert_same(one, other):
    assert np.array_equal(one.xyz, other.xyz, equal_nan=True)
    assert {n: v.dtype for n, v in one.fields.items()} == {
        n: v.dtype for n, v in other.fields.items()
    }
    np.testing.assert_equal(one.fields, other.fields)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("source", "target"), [*((s, ".ply") for s in SUFFIXES), *((".npz", s) for s in SUFFIXES)]
)
def test_chunks_give_the_file_and_notices_that_the_whole_does(
    tmp_path, monkeypatch, caplog, source, target, seed
):
    path = tmp_path / f"a{source}"
    pw.write(make_plain_cloud(seed), path)
    caplog.set_level(logging.INFO)
    described, notices = [], []
    for name in ("whole", "chunks"):
        described.append(pw.info(path))
        caplog.clear()
        assert pw.convert(path, tmp_path / f"{name}{target}").points == 300
        notices.append(caplog.messages)
        read_in_chunks(monkeypatch)
    assert_same(pw.read(tmp_path / f"chunks{target}"), pw.read(tmp_path / f"whole{target}"))
    assert described[0] == described[1]
    assert notices[0] == notices[1]
    assert not list(tmp_path.glob(".*"))


def test_a_scratch_folder_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    pw.write(make_plain_cloud(0), tmp_path / "a.npz")
    read_in_chunks(monkeypatch)
    with pytest.raises(pw.FileError, match=r"nowhere.*`scratch=`"):
        pw.convert(tmp_path / "a.npz", tmp_path / "a.ply", scratch=tmp_path / "nowhere")


def test_one_row_that_float32_would_move_gives_doubles_in_a_streamed_pcd(tmp_path, monkeypatch):
    xyz = np.column_stack([np.arange(300) + 1e6, np.zeros((300, 2))])
    xyz[10, 0] += 1e-5
    xyz[200, 0] += 0.03
    pw.write(pw.PointCloud(xyz), tmp_path / "a.npz")
    read_in_chunks(monkeypatch)
    pw.convert(tmp_path / "a.npz", tmp_path / "a.pcd")
    assert np.array_equal(pw.read(tmp_path / "a.pcd").xyz, xyz)


def test_an_edit_in_one_chunk_makes_exact_intensity_stale_in_all(tmp_path, monkeypatch):
    pw.write(pw.PointCloud(np.ones((300, 3)), {"intensity": np.full(300, 0.2)}), tmp_path / "a.las")
    las = laspy.read(tmp_path / "a.las")
    las.intensity[250] = 5
    las.write(tmp_path / "a.las")
    read_in_chunks(monkeypatch)
    pw.convert(tmp_path / "a.las", tmp_path / "a.npz")
    assert np.array_equal(pw.read(tmp_path / "a.npz").intensity, las.intensity)


# A field's usual values, and one value in it that may change how a format stores the whole field.
ODD_VALUES = [
    (np.uint8([0]), [1, 31, 32, 255]),
    (np.int16([0, 1, 2]), [-1, 64, 256, -(2**15)]),
    (np.uint16([0, 257, 65535]), [300]),
    (np.int64([0, 5, 2**30]), [-1, 2**24 + 1, 2**31, 2**32, 2**53 + 1]),
    (np.int64([0, 2**60]), [2**53 + 1]),
    (np.uint64([0, 7]), [2**63, 2**64 - 1]),
    (np.float32([0, 0.5, 1]), [2, 0.3, -1, np.nan, np.inf]),
    (np.float32([0, 100, 255]), [7.5, 256, np.nan, -np.inf]),
    (np.float64([0, 2, 60000]), [0.1, 0.5, 70000, 2**24 + 1, 1e300, np.nan]),
    (np.float64([0.5, 2.5, 9.5]), [1.1]),
    (np.int64([0, 2**40]), [2**24 + 1]),
]
FIELD_NAMES = [
    *("intensity", "reflectance", "class", "return_number", "number_of_returns", "gps_time"),
    *("scan_angle", "user_data", "withheld", "ring", "nir", "other"),
]
SEEDS = 21
COLOURS = ["red", "green", "blue"]


def make_awkward_cloud(seed):
    """Draws types and ranges for the coordinates and fields, each with at most one odd row."""
    rng, count = np.random.default_rng(seed), 300

    def draw(usual, odd):
        values = rng.choice(usual, count)
        if rng.random() < 0.7:
            values[rng.integers(1, count)] = odd[rng.integers(len(odd))]
        return values

    def pick_values():
        return ODD_VALUES[rng.integers(len(ODD_VALUES))]

    xyz = rng.integers(1, 999, (count, 3)) / rng.choice([1, 8, 1000]) + rng.choice([0, 0, 4e6])
    row = rng.integers(1, count)
    odd_rows = [xyz[row], xyz[row] + 1e-5, xyz[row] + 0.03, xyz[row] + 3e6, 0, 0, np.nan]
    xyz[row] = odd_rows[seed % len(odd_rows)]
    fields = {name: draw(*pick_values()) for name in rng.choice(FIELD_NAMES, 6, replace=False)}
    fields["label"] = draw(*ODD_VALUES[rng.integers(2)])
    colour_values = pick_values()
    fields |= {name: draw(*colour_values) for name in COLOURS if seed % 2}
    return pw.PointCloud(xyz.astype(rng.choice(["f4", "f8", "f8"])), fields)


def convert_and_record(source, target, caplog):
    """Returns the notices and the bytes written, or else the refusal. It leaves no file."""
    caplog.clear()
    try:
        pw.convert(source, target)
    except pw.DataError as error:
        return str(error), None
    notices, files = list(caplog.messages), sorted(target.parent.iterdir())
    # E57 has a random id, and a zip archive has the time.
    is_repeatable = target.suffix not in (".e57", ".npz")
    content = [file.read_bytes() for file in files] if is_repeatable else pw.read(target)
    for file in files:
        file.unlink()
    return notices, content


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_writer_decides_by_rows_that_the_summary_lacks(tmp_path, caplog, suffix):
    caplog.set_level(logging.INFO)
    source, target, written = tmp_path / "a.npz", tmp_path / f"out/a{suffix}", 0
    for seed in range(SEEDS):
        pw.write(make_awkward_cloud(seed), source)
        notices, whole = convert_and_record(source, target, caplog)
        with pytest.MonkeyPatch.context() as monkeypatch:
            read_in_chunks(monkeypatch)
            chunk_notices, chunked = convert_and_record(source, target, caplog)
        assert chunk_notices == notices, seed
        if isinstance(whole, pw.PointCloud):
            assert_same(chunked, whole)
        else:
            assert chunked == whole, seed
        written += whole is not None
    assert written > SEEDS / 3


@pytest.fixture
def large_scan(tmp_path, monkeypatch):
    """Five chunks. Only the last row shows that `label` and `intensity` are not blank."""
    last = np.arange(300) == 299
    fields = {"label": last * 7, "class": np.arange(300) % 3, "intensity": last * 9.0}
    cloud = pw.PointCloud(np.arange(900).reshape(-1, 3), fields | {"reflectance": np.ones(300)})
    pw.write(cloud, tmp_path / "a.npz")
    read_in_chunks(monkeypatch)
    with ReadOptions().open(tmp_path / "a.npz") as scan:
        yield scan


def test_chunks_have_only_their_own_rows_and_the_whole_scans_choice_of_fields(large_scan):
    chunks = list(large_scan.iter_chunks("Test"))
    assert [len(chunk) for chunk in chunks] == [70, 70, 70, 70, 20]
    assert [len(chunk) for chunk in large_scan.iter_fields([])] == [70, 70, 70, 70, 20]
    assert {(chunk.label_name, chunk.intensity_name) for chunk in chunks} == {
        ("label", "intensity")
    }


def test_a_change_of_chunks_sees_each_row_with_its_own_value(large_scan):
    def add_field(chunk, values):
        assert np.array_equal(values, chunk.xyz[:, 0] * 2)
        return chunk.with_arrays(chunk.xyz, chunk.fields | {"double": values})

    values = ((chunk.xyz[:, 0] * 2,) for chunk in large_scan.iter_chunks("Test"))
    result = large_scan.map_chunks(add_field, values)
    assert np.concatenate(list(result.iter_field("double"))).tolist() == list(range(0, 1800, 6))
    assert result.summary.fields["double"].max() == 1794
