import json
import re
import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from rosbags.rosbag1 import Reader
from scipy.spatial import KDTree

import pointwright as pw
from pointwright.sensor.info import describe_recording
from pointwright.sensor.paths import is_recording
from tests.sensor.bags import Bag
from tests.sensor.world import EPOCH

STREET = "ouster_pcap/OS-1-128_v2.3.0_1024x10_lb_n3"
VELODYNE = "nebula_ros2_sqlite3/vlp16/1673400471837873222"


@pytest.fixture
def recordings(data):
    pytest.importorskip("ouster.sdk")
    return data / "recordings"


@pytest.mark.parametrize(
    "name",
    [
        "ouster_pcap/OS-0-32-U1_v2.2.0_1024x10.pcap",
        "ouster_pcap/OS-1-32-G_v2.1.1_1024x10.pcap",
        f"{STREET}.pcap",
        "ouster_osf/OS-1-128_v2.3.0_1024x10_lb_n3.osf",
        "ouster_packets_ros1/512x10_raw.bag",
    ],
)
def test_ouster_recordings_match_the_maker_s_reader(recordings, name):
    lines = (recordings / "sources.tsv").read_text().splitlines()
    facts = next(line for line in lines if line.startswith(name))
    frames, returns, low, high, times = (
        json.loads(re.search(rf"{key}(\[.*?\]|\d+)", facts)[1])
        for key in ("frames=", "returns=", "xyz_min=", "xyz_max=", "u64 ns ")
    )
    clouds = list(pw.read_sweeps(recordings / name))
    assert (len(clouds), len(clouds[0])) == (frames, returns)
    assert np.allclose(
        [clouds[0].xyz.min(axis=0), clouds[0].xyz.max(axis=0)], [low, high], atol=1e-3
    )
    assert times[0] - 1e3 <= clouds[0].fields["time"].min() * 1e9 <= times[1]


@pytest.mark.parametrize(
    ("name", "points", "start"),
    [
        ("ouster_ros1_mcap/test.mcap", [131072 - 85356, 131072 - 85263], 1588075038.629916),
        ("ros2_cdr_message/dds_message.bin", [64000 - 4578], 1714506077.25096),
    ],
)
def test_real_cloud_messages_give_their_returns_and_times(recordings, name, points, start):
    clouds = list(pw.read_sweeps(recordings / name))
    assert [len(cloud) for cloud in clouds] == points
    assert start <= clouds[0].fields["time"].min() < clouds[0].fields["time"].max() < start + 0.1


def test_a_scan_with_absolute_times_is_one_sweep(recordings):
    (cloud,) = pw.read_sweeps(recordings / "hesai_scan/1660893203427820940.pcd")
    assert len(cloud) == 37012
    assert np.array_equal(cloud.fields["time"], cloud.fields["time_stamp"])


def test_velodyne_packets_match_another_decoder(recordings):
    other = pw.read(recordings / "nebula_ros2_sqlite3/vlp16/1673400472138016708.pcd")
    clouds = list(pw.read_sweeps(recordings / VELODYNE))
    assert len(clouds) == 4
    gaps = clouds[-1].xyz[KDTree(clouds[-1].xyz).query(other.xyz)[1]] - other.xyz
    # The other leaves out the heights of the VLP-16's lasers, which reach 11.2 mm.
    assert (np.percentile(np.abs(gaps), 95, axis=0) < [0.01, 0.01, 0.012]).all()


def test_a_velodyne_capture_gives_what_its_packets_give_in_a_bag(recordings, tmp_path):
    stored = next((recordings / VELODYNE).glob("*.db3"))
    with closing(sqlite3.connect(f"{stored.as_uri()}?immutable=1", uri=True)) as database:
        data = b"".join(row for (row,) in database.execute("SELECT data FROM messages"))
    capture = struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    addresses = bytes([127, 0, 0, 2, 127, 0, 0, 1])
    headers = (
        bytes(12) + b"\x08\0\x45" + bytes(11) + addresses + struct.pack(">4H", 9, 2368, 1214, 0)
    )
    for stamp, packet in re.findall(rb"(?s)(.{8})(\xff\xee.{98}\xff\xee.{1104})", data):
        seconds, nanoseconds = struct.unpack("<II", stamp)
        capture += struct.pack("<4I", seconds, nanoseconds // 1000, 1248, 1248) + headers + packet
    (tmp_path / "a.pcap").write_bytes(capture[:-50_000])
    done = pw.prepare(tmp_path / "a.pcap", tmp_path / "map.ply", poses="none")
    assert (done.topic, done.sweeps) == ("127.0.0.2:2368", 3)
    assert "cut off within the sweep" in done.cut_off
    in_bag = np.vstack([cloud.xyz for cloud in pw.read_sweeps(recordings / VELODYNE)])
    assert KDTree(in_bag).query(pw.read(done.output).xyz)[0].max() < 0.01


def test_a_cut_off_ouster_capture_gives_its_whole_sweeps(recordings, tmp_path):
    (tmp_path / "a.pcap").write_bytes((recordings / f"{STREET}.pcap").read_bytes()[:1_400_000])
    with pytest.raises(pw.FileError, match="`metadata=`"):
        pw.prepare(tmp_path / "a.pcap", tmp_path / "out")
    shutil.copy(recordings / "ouster_pcap/OS-1-32-G_v2.1.1_1024x10.json", tmp_path)
    with pytest.raises(pw.DataError, match="no Ouster packets that fit"):
        pw.prepare(tmp_path / "a.pcap", tmp_path / "out")
    metadata = recordings / "ouster_pcap/OS-1-128_v2.3.0_1024x10.json"
    done = pw.prepare(tmp_path / "a.pcap", tmp_path / "out", metadata=metadata)
    assert done.sweeps == 2
    assert "991.787" in done.cut_off


def test_a_real_pose_file_lays_the_sweeps_on_each_other(recordings):
    def gap(**options):
        first, _, last = pw.read_sweeps(recordings / f"{STREET}.pcap", min_range=5, **options)
        return np.percentile(KDTree(first.xyz).query(last.xyz[::20])[0], 75)

    assert gap(frame="map", poses=recordings / f"{STREET}_poses_kitti.txt") < 0.7 * gap()


def test_the_description_has_topics_fields_rates_and_tf(recordings):
    found = describe_recording(recordings / "ouster_ros1_mcap/test.mcap")
    topics = {topic.name: topic for topic in found.topics}
    points = topics["/os1_cloud_node/points"]
    assert (len(topics), topics["/os1_node/lidar_packets"].messages) == (10, 206)
    assert (points.frame, round(points.rate), points.cloud.fields["t"]) == (
        "os1_lidar",
        10,
        "uint32",
    )
    assert {(link.parent, link.child) for link in found.tf} == {
        ("os1_sensor", "os1_imu"),
        ("os1_sensor", "os1_lidar"),
    }
    assert not is_recording(recordings.parent / "street/test/08/velodyne/000000.bin")


def test_ouster_packets_under_ptp_are_moved_to_the_utc_of_tf(recordings, tmp_path):
    source, bag = recordings / "ouster_packets_ros1/512x10_raw.bag", Bag(1).moving(0, 40, step=0.1)
    start, packets = 291_159_252_580, "/os_node0/lidar_packets"
    with Reader(source) as reader:
        for channel, _, data in reader.messages():
            data = bytearray(data)
            if channel.topic == packets:
                # Each of the 16 columns starts with its time, after the length and packet header.
                times = np.ndarray(16, "<u8", data, 4 + 32, (12 + 128 * 4,))
                times += np.uint64(int(EPOCH + 37) * 10**9 - start)
            logged = int(EPOCH + 3600) * 10**9
            bag.messages.append((logged, channel.topic, channel.msgtype, bytes(data)))
    bag.tf(0, "lidar", "os_sensor", np.eye(4), "/tf_static")
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "map.ply")
    assert (done.topic, done.deskewed, done.time_offset) == (packets, 1, -37)
    assert np.abs(pw.read(done.output).fields["time"] - EPOCH - 0.05).max() < 0.051
