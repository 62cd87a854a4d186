"""Packet captures of Ouster and Velodyne sensors, and Ouster's OSF files, as `Recording`s."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pointwright.errors import DataError, FileError
from pointwright.extras import require_extra
from pointwright.sensor.drivers import ouster
from pointwright.sensor.recording import ImuReadings, Recording, TopicStats, translate_read_errors
from pointwright.sensor.sweep import Sweep

_VELODYNE_BYTES = 1206
# A UDP header for 1,206 bytes, and the flags of the first two blocks.
_VELODYNE_PACKET = re.compile(rb"\x04\xbe..\xff\xee.{98}\xff[\xee\xdd]", re.S)
_PCAP_MAGIC = re.compile(rb"(\xd4\xc3|\x4d\x3c)\xb2\xa1|\xa1\xb2(\xc3\xd4|\x3c\x4d)|\n\r\r\n")


def open_capture(path: Path, metadata: Path | None) -> Recording:
    """Return the reader of an OSF file, or of a capture by the maker of its first packets."""
    if path.suffix.lower() == ".osf":
        return OusterOsf(path)
    with path.open("rb") as stream:
        start = stream.read(1 << 20)
    if not _PCAP_MAGIC.match(start):
        raise FileError(f"{path} is {'not a packet capture' if start else 'empty'}")
    kind = VelodynePcap if _VELODYNE_PACKET.search(start) else OusterPcap
    return kind(path, metadata)


class VelodynePcap(Recording):
    """A Velodyne capture. It has a topic for each address and port that packets came from."""

    def __init__(self, path: Path, calibration: Path | None) -> None:
        require_extra("recordings")
        super().__init__(path, "Velodyne packet capture")
        self._calibration = calibration
        for sender, arrived, _ in self._read_packets():
            if sender not in self.topics:
                self.topics[sender] = TopicStats(sender, "Velodyne packets", frame="velodyne")
            self.topics[sender].add_message(arrived)
        self.cloud_topics = list(self.topics)

    def takes_metadata(self, topic: str) -> bool:
        return True

    def _read_packets(self) -> Iterator[tuple[str, float, bytes]]:
        """Yield the sender, the time of arrival and the payload of each data packet."""
        import dpkt

        with self.path.open("rb") as stream, suppress(dpkt.NeedData):
            for arrived, frame in dpkt.pcap.UniversalReader(stream):
                found = _VELODYNE_PACKET.search(frame, 24, 200)
                if found and len(frame) >= found.start() + 4 + _VELODYNE_BYTES:
                    at = found.start()
                    address = ".".join(map(str, frame[at - 12 : at - 8]))
                    sender = f"{address}:{int.from_bytes(frame[at - 2 : at])}"
                    yield sender, float(arrived), frame[at + 4 : at + 4 + _VELODYNE_BYTES]

    def _decode_sweeps(self, topic: str) -> Iterator[Sweep]:
        from pointwright.sensor.drivers.velodyne import decode_stream

        packets = (
            (arrived, data) for sender, arrived, data in self._read_packets() if sender == topic
        )
        return self._drop_partial_end(decode_stream(packets, self._calibration, str(self.path)))


class _OusterRecording(Recording):
    """A recording of Ouster sensors. It has a topic for each, named by its serial number."""

    def _add_sensors(self, infos: list[Any], type_name: str) -> None:
        self._infos = infos
        self.cloud_topics = [f"os-{info.sn}" for info in infos]
        self.topics = {
            name: TopicStats(name, type_name, frame=ouster.FRAME) for name in self.cloud_topics
        }

    def uses_ptp(self, topic: str) -> bool:
        return ouster.uses_ptp(self._infos[self.cloud_topics.index(topic)])


class OusterPcap(_OusterRecording):
    """An Ouster capture, with the sensors that the user's metadata or a JSON file near it gives."""

    def __init__(self, path: Path, metadata: Path | None) -> None:
        super().__init__(path, "Ouster packet capture")
        files = [metadata] if metadata else ouster.find_metadata_files(path)
        self.inputs += files
        self._add_sensors([ouster.read_metadata(file) for file in files], "Ouster packets")
        lidar = ouster.load_sdk().LidarPacket
        for sensor, packet in self._open_source():
            if isinstance(packet, lidar):
                self.topics[self.cloud_topics[sensor]].add_message(packet.host_timestamp * 1e-9)
        if not any(topic.messages for topic in self.topics.values()):
            raise DataError(
                f"{path} holds no Velodyne packets, and no Ouster packets that fit {files[0]}; "
                "`metadata=` names another file"
            )

    def takes_metadata(self, topic: str) -> bool:
        return True

    def _open_source(self) -> Any:
        from ouster.sdk.pcap import PcapPacketSource

        return PcapPacketSource(str(self.path), sensor_info=self._infos)

    def _read_packets(self, topic: str, kind: type) -> Iterator[Any]:
        """Yield one sensor's packets of this class."""
        wanted = self.cloud_topics.index(topic)
        return (p for sensor, p in self._open_source() if sensor == wanted and isinstance(p, kind))

    def _decode_sweeps(self, topic: str) -> Iterator[Sweep]:
        info = self._infos[self.cloud_topics.index(topic)]
        frames = ouster.batch_frames(self._read_packets(topic, ouster.load_sdk().LidarPacket), info)
        return self._drop_partial_end(ouster.decode_frames(frames, info, str(self.path)))

    def read_imus(self, topic: str, offset: float = 0.0) -> list[ImuReadings]:
        with translate_read_errors(self.path):
            packets = self._read_packets(topic, ouster.load_sdk().ImuPacket)
            return [ouster.decode_imu(packets, offset)]


class OusterOsf(_OusterRecording):
    """An OSF file. Any poses that SLAM stored in it serve as its tf."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "Ouster OSF")
        ouster.load_sdk()
        from ouster.sdk.osf import OsfFrameSetSource

        self._source = OsfFrameSetSource(str(path))
        self._add_sensors(list(self._source.sensor_info), "Ouster frames")
        for topic, index in zip(self.topics.values(), self._source.individual_index, strict=True):
            for time, _ in index:
                topic.add_message(time * 1e-9)
        poses_only = OsfFrameSetSource(str(path), field_names=[])  # It decodes no images.
        for sensor, name in enumerate(self.cloud_topics):
            self.trees[name] = ouster.read_frame_tree(
                _iter_frames(poses_only, sensor), self._infos[sensor]
            )

    def _decode_sweeps(self, topic: str) -> Iterator[Sweep]:
        sensor = self.cloud_topics.index(topic)
        frames = _iter_frames(self._source, sensor)
        return self._drop_partial_end(
            ouster.decode_frames(frames, self._infos[sensor], str(self.path))
        )


def _iter_frames(source: Any, sensor: int) -> Iterator[Any]:
    return (frame for frames in source.single(sensor) for frame in frames if frame)
