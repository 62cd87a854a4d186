"""Velodyne packets, by velodyne-decoder, which finds the model in them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import velodyne_decoder

from pointwright.cloud import PointCloud
from pointwright.sensor.drivers.ros import normalise_frame, to_seconds
from pointwright.sensor.sweep import Revolution, Sweep

_FIELDS = {
    "intensity": np.float32,
    "time": np.float32,
    "column": np.uint16,
    "ring": np.uint8,
    "return_type": np.uint8,
}
_FARTHEST = 1000.0
_WHOLE_SHARE = 0.98


def build_scan_decoder(calibration: Path | None) -> Any:
    return velodyne_decoder.ScanDecoder(_build_config(calibration))


def decode_scan(decoder: Any, message: Any, name: str) -> Sweep:
    """A `velodyne_msgs/VelodyneScan`."""
    frame, stamp = normalise_frame(message.header.frame_id), to_seconds(message.header.stamp)
    if not message.packets:
        return Sweep(PointCloud(np.empty((0, 3)), name=name), frame, stamp)
    packets = velodyne_decoder.PacketVector(
        velodyne_decoder.VelodynePacket(to_seconds(packet.stamp), packet.data.tolist())
        for packet in message.packets
    )
    start, points = decoder.decode(packets)
    return Sweep(_build_cloud(points, start.host, name), frame, stamp)


def decode_stream(
    packets: Iterable[tuple[float, bytes]], calibration: Path | None, name: str
) -> Iterator[Revolution]:
    """Sweeps from packets and their times of arrival."""
    decoder = velodyne_decoder.StreamDecoder(_build_config(calibration))

    def turns() -> Iterator[Any]:
        for arrived, data in packets:
            yield decoder.decode(arrived, list(data))
        yield decoder.finish()

    earlier = 0.0
    for start, points in filter(None, turns()):
        duration = float(points[:, 4].max(initial=0))
        sweep = Sweep(_build_cloud(points, start.host, name), "velodyne", start.host)
        yield Revolution(sweep, duration >= _WHOLE_SHARE * earlier)
        earlier = duration


def _build_config(calibration: Path | None) -> Any:
    beams = calibration and velodyne_decoder.Calibration.read(str(calibration))
    return velodyne_decoder.Config(
        calibration=beams, max_range=_FARTHEST, timestamp_first_packet=True
    )


def _build_cloud(points: np.ndarray, start: float, name: str) -> PointCloud:
    fields = {key: points[:, at].astype(kind) for at, (key, kind) in enumerate(_FIELDS.items(), 3)}
    fields["time"] = fields["time"].astype(np.float64) + start
    return PointCloud(points[:, :3], fields, name=name)
