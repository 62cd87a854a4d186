import json
import re
import shutil
import tarfile
import tracemalloc

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, Writer

import pointwright as pw
from pointwright.sensor.info import describe_recording
from pointwright.sensor.paths import is_recording
from tests.sensor.bags import JAZZY_METADATA, Bag, table
from tests.sensor.world import EPOCH, turn

CONTAINERS = [
    (1, "a.bag", None),
    (1, "a.bag", "lz4"),
    (1, "a.bag", "bz2"),
    (1, "a.mcap", "zstd"),
    (2, "a.mcap", None),
    (2, "a.mcap", "lz4"),
    (2, "a.db3", None),
    (2, "a.db3", "zstd"),
]


def assert_sweeps(path, count, **options):
    clouds = list(pw.read_sweeps(path))
    assert len(clouds) == count
    for number, cloud in enumerate(clouds):
        made = turn(number, **options)
        assert np.array_equal(cloud.xyz, made.xyz.astype(np.float32))
        assert np.abs(cloud.fields["time"] - EPOCH - made.start - made.offsets).max() < 1e-6


@pytest.mark.parametrize(("ros", "name", "compression"), CONTAINERS)
def test_every_container_gives_the_sweeps_at_their_header_times(tmp_path, ros, name, compression):
    assert_sweeps(Bag(ros).sweeps(3).write(tmp_path / name, compression), 3)


def split_bag(folder, storage, parts=11):
    whole, suffix = Bag().sweeps(parts), {"mcap": "mcap", "sqlite3": "db3"}[storage]
    names = [f"{folder.name}_{number}.{suffix}" for number in range(parts)]
    for name, message in zip(names, whole.messages, strict=True):
        part = Bag()
        part.messages = [message]
        part.write(folder / name)
    (folder / "metadata.yaml").write_text(JAZZY_METADATA.format(storage=storage, files=names))
    return folder


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_split_jazzy_bag_is_read_in_order_with_or_without_its_metadata(tmp_path, storage):
    folder = split_bag(tmp_path / "run #1?", storage)
    assert_sweeps(folder, 11)
    assert_sweeps(folder / "metadata.yaml", 11)
    (folder / "metadata.yaml").unlink()
    assert_sweeps(folder, 11)


def test_a_missing_part_is_named(tmp_path):
    folder = split_bag(tmp_path / "run", "mcap", 3)
    (folder / "run_1.mcap").unlink()
    with pytest.raises(pw.FileError, match=r"lacks run_1\.mcap"):
        next(pw.read_sweeps(folder))


def test_packed_bags_are_unpacked_out_of_sight(tmp_path):
    folder = split_bag(tmp_path / "run", "sqlite3", 2)
    with tarfile.open(tmp_path / "run.tar.gz", "w:gz") as archive:
        archive.add(folder, "run")
    parts = list(folder.glob("*.db3"))
    assert parts
    for part in parts:
        part.with_suffix(".db3.zstd").write_bytes(zstandard.compress(part.read_bytes()))
        part.unlink()
    before = sorted(tmp_path.rglob("*"))
    assert_sweeps(folder, 2)
    assert_sweeps(tmp_path / "run.tar.gz", 2)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_of_scans_is_not_a_recording(tmp_path):
    folder = split_bag(tmp_path / "run", "mcap", 1)
    pw.write(pw.PointCloud(np.zeros((99, 3), np.float32)), tmp_path / "scans" / "0.bin")
    shutil.copy(folder / "run_0.mcap", tmp_path / "scans")
    assert is_recording(folder)
    assert not any(map(is_recording, [tmp_path, tmp_path / "scans", tmp_path / "scans" / "0.bin"]))


@pytest.mark.parametrize(("ros", "name", "compression"), [c for c in CONTAINERS if c[2] != "bz2"])
def test_a_cut_off_bag_gives_its_whole_sweeps_and_says_where_it_ends(
    tmp_path, run, ros, name, compression
):
    size = {"beams": 16, "columns": 256}
    path = Bag(ros).sweeps(8, **size).write(tmp_path / name, compression)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.7)])
    outcome = run("prepare", path, "--out", tmp_path / "out", "--json")
    done = json.loads(outcome.stdout)
    assert outcome.code == 0
    assert 4 <= done["sweeps"] <= 5
    assert f"cut off after {done['sweeps']} messages" in outcome.stderr
    assert_sweeps(path, done["sweeps"], **size)


@pytest.mark.parametrize(("ros", "name", "compression"), CONTAINERS)
def test_a_bag_cut_anywhere_gives_true_sweeps_or_one_line(tmp_path, ros, name, compression):
    path = Bag(ros).sweeps(3).write(tmp_path / name, compression)
    data = path.read_bytes()
    for end in [0, 4096, 16384, *np.random.default_rng(0).integers(len(data), size=12)]:
        path.write_bytes(data[:end])
        try:
            count = len(list(pw.read_sweeps(path)))
        except pw.PointwrightError:
            continue
        assert_sweeps(path, count)
        assert count == 3 or describe_recording(path).cut_off


def test_memory_does_not_grow_with_the_length(tmp_path):
    peaks = []
    for count in (8, 8, 80):
        bag, points = Bag(), table(turn(0, 16, 256).xyz)
        for number in range(count):
            bag.cloud(number / 10, points)
        path = bag.write(tmp_path / f"{count}.mcap")
        tracemalloc.start()
        assert sum(1 for _ in pw.read_sweeps(path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_several_cloud_topics_are_named_and_one_can_be_chosen(tmp_path, run):
    path = Bag().sweeps(1, "/front").sweeps(2, "/rear").write(tmp_path / "a.mcap")
    refused = run("prepare", path, "--out", tmp_path / "out")
    assert refused.code == 2
    assert "--topic: /front, /rear" in refused.stderr
    assert run("prepare", path, "--out", tmp_path / "out", "--topic", "rear").code == 0
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [
        "000000.ply",
        "000001.ply",
    ]
    assert "/front, /rear" in run("prepare", path, "--out", tmp_path / "b", "--topic", "x").stderr


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3", "a.pcap", "a.osf", "a.tar.xz"])
@pytest.mark.parametrize("content", [None, b"", b"not a recording" * 99])
def test_a_file_that_is_no_recording_gets_one_line(tmp_path, run, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    outcome = run("prepare", tmp_path / name, "--out", tmp_path / "out")
    assert (outcome.code, outcome.stderr.count("\n")) == (1, 1)
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(tmp_path, run):
    path = Bag().sweeps(1).write(tmp_path / "a.mcap")
    assert run("prepare", path, "--out", tmp_path / "out").code == 0
    before = {file: file.read_bytes() for file in (path, tmp_path / "out" / "000000.ply")}
    for arguments in (
        [path, "--out", path],
        [path, "--out", tmp_path / "b", "--poses-out", path],
        [tmp_path / "out", "--out", tmp_path / "out"],
        [tmp_path / "out" / "000000.ply", "--out", tmp_path / "out"],
        [tmp_path / "out", "--out", tmp_path / "out" / "000000.ply"],
    ):
        assert run("prepare", *arguments, "--voxel", 1).code == 2
    assert all(file.read_bytes() == data for file, data in before.items())


@pytest.mark.parametrize(
    "names",
    [["drive_0.bag", "drive_1.bag"], ["2026-01-05-09-59-58_9.bag", "2026-01-05-10-00-01_10.bag"]],
)
def test_a_split_ros_1_bag_is_one_run_and_separate_runs_are_not(tmp_path, names):
    whole = Bag(1).sweeps(4)
    for folder, pause in (("split", 0), ("apart", 600 * 10**9)):
        for number, name in enumerate(names):
            part, own = Bag(1), whole.messages[2 * number : 2 * number + 2]
            part.messages = [(logged + number * pause, *rest) for logged, *rest in own]
            part.write(tmp_path / folder / name)
    assert_sweeps(tmp_path / "split", 4)
    assert_sweeps(shutil.make_archive(tmp_path / "packed", "tar", tmp_path / "split"), 4)
    with pytest.raises(pw.FileError, match="is not one recording"):
        next(pw.read_sweeps(tmp_path / "apart"))


@pytest.mark.parametrize(
    "layout",
    [
        {"compression": CompressionType.NONE},
        {"compression": CompressionType.LZ4},
        {"use_chunking": False, "enable_data_crcs": True},
    ],
)
def test_one_flipped_bit_in_an_mcap_file_is_named_as_damage(tmp_path, layout):
    path = tmp_path / "a.mcap"
    with path.open("wb") as stream:
        writer = Writer(stream, chunk_size=1000, **layout)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/PointCloud2", "ros2msg", b"")
        channel = writer.register_channel("/points", "cdr", schema)
        for logged, _, _, message in Bag().sweeps(5).messages:
            writer.add_message(channel, logged, message, logged)
        writer.finish()
    assert_sweeps(path, 5)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    if "compression" in layout:
        assert "is damaged" in describe_recording(path).damage
        assert pw.prepare(path, tmp_path / "out").left_out == [2]
    else:
        with pytest.raises(pw.FileError, match="damaged: its data fails its checksum"):
            describe_recording(path)


@pytest.mark.parametrize("number", [0, 2])
@pytest.mark.parametrize("length", [6, 500])
def test_one_unreadable_message_costs_its_own_sweep(tmp_path, number, length):
    bag = Bag().sweeps(4).moving(0, 0.4)
    for at in (number, 9):  # A cloud and a transform.
        *start, data = bag.messages[at]
        bag.messages[at] = *start, data[: min(length, len(data) // 2)]
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "out")
    assert (done.deskewed, done.left_out) == (3, [number])
    assert done.files[-1].name == "000003.ply"
    assert "1 unreadable messages of /tf" in done.notices[0]


@pytest.mark.parametrize("number", [0, 2, 4])
@pytest.mark.parametrize(
    ("ros", "name", "compression"),
    [(2, "a.mcap", None), (2, "a.mcap", "zstd"), (1, "a.bag", "bz2")],
)
def test_a_damaged_chunk_costs_only_its_own_sweep_and_gives_exit_1(
    tmp_path, run, ros, name, compression, number
):
    path = Bag(ros, chunk_size=1000).sweeps(5).write(tmp_path / name, compression)
    data = bytearray(path.read_bytes())
    mark = {None: b"intensity", "zstd": b"\x28\xb5\x2f\xfd", "bz2": b"BZh9"}[compression]
    data[[found.start() for found in re.finditer(re.escape(mark), data)][number] + 2000] ^= 1
    path.write_bytes(data)
    outcome = run("prepare", path, "--out", tmp_path / "out", "--json")
    done = json.loads(outcome.stdout)
    assert (outcome.code, done["sweeps"], done["left_out"]) == (1, 4, [number])
    assert "is damaged" in outcome.stderr
    described = run("info", path)
    assert (described.code, "is damaged" in described.stdout) == (1, True)
    for other in set(range(5)) - {number}:
        written = pw.read(tmp_path / "out" / f"{other:06}.ply")
        assert np.array_equal(written.xyz, turn(other).xyz.astype(np.float32))


def test_overwriting_deletes_no_other_sweep_and_counts_them(tmp_path):
    out = tmp_path / "out"
    pw.prepare(Bag().sweeps(3).write(tmp_path / "long.mcap"), out)
    (out / "map.ply").write_text("mine")
    done = pw.prepare(Bag().sweeps(1).write(tmp_path / "short.mcap"), out, overwrite=True)
    assert len(list(out.iterdir())) == 4
    assert "also holds 2 sweeps" in done.notices[-1]
