"""Decoding Velodyne's packets with velodyne-decoder, which finds the sensor's model in them."""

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
_MAX_RANGE = 1000.0
_COMPLETE_SHARE = 0.98
"""A revolution is complete if it lasts this share of the one before."""


def build_scan_decoder(calibration: Path | None) -> Any:
    """Return the decoder that `decode_scan` takes. By default it uses the model's calibration."""
    return velodyne_decoder.ScanDecoder(_build_config(calibration))


def decode_scan(decoder: Any, message: Any, name: str) -> Sweep:
    """Return a `velodyne_msgs/VelodyneScan` as a sweep."""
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
    """Yield the revolutions of a stream of packets, each given with its time of arrival."""
    decoder = velodyne_decoder.StreamDecoder(_build_config(calibration))

    def decode_packets() -> Iterator[Any]:
        for arrived, data in packets:
            yield decoder.decode(arrived, list(data))
        yield decoder.finish()

    previous_duration = 0.0
    for start, points in filter(None, decode_packets()):
        duration = float(points[:, 4].max(initial=0))
        sweep = Sweep(_build_cloud(points, start.host, name), "velodyne", start.host)
        yield Revolution(sweep, is_complete=duration >= _COMPLETE_SHARE * previous_duration)
        previous_duration = duration


def _build_config(calibration: Path | None) -> Any:
    beams = calibration and velodyne_decoder.Calibration.read(str(calibration))
    return velodyne_decoder.Config(
        calibration=beams, max_range=_MAX_RANGE, timestamp_first_packet=True
    )


def _build_cloud(points: np.ndarray, start: float, name: str) -> PointCloud:
    """Return the decoder's (N, 8) rows as a cloud, with `start` added to their times."""
    fields = {key: points[:, at].astype(kind) for at, (key, kind) in enumerate(_FIELDS.items(), 3)}
    fields["time"] = fields["time"].astype(np.float64) + start
    return PointCloud(points[:, :3], fields, name=name)
