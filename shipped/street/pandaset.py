"""Real street scans from PandaSet, as they are and as other sensors would have taken them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pointwright as pw

_SPINNING_SENSOR, _REFLECTION = 0, 4
_VEHICLE_RADIUS_M = 5.0
_SENSOR_ABOVE_RACK_M = 0.35
_THINNED_COPIES = 3
_BEAM_PITCH_DEGREES = 1 / 6


def iter_views(folder: Path, held_out: bool) -> Iterator[pw.PointCloud]:
    """Yield each frame whole, as each of its two sensors, and with fewer beams.

    One quadrant of each scene is held out. The other part keeps its points, but not its labels.
    """
    rng = np.random.default_rng(0)
    for path in sorted(folder.glob("*.laz")):
        frame = pw.read(path)
        xyz, labels = frame.xyz, frame.labels
        is_held = (xyz[:, 0] > 0) & (xyz[:, 1] < 0)
        fields = {"intensity": frame.intensity, "label": np.where(is_held == held_out, labels, 0)}
        is_spinning = frame.fields["point_source_id"] == _SPINNING_SENSOR
        selections = [is_spinning]
        if not held_out:
            selections += [np.ones(len(xyz), bool), ~is_spinning]
            elevations = _measure_elevations(xyz, labels)
            for _ in range(_THINNED_COPIES):
                beams = elevations / _BEAM_PITCH_DEGREES + 10 * rng.random()
                is_kept = beams.astype(int) % rng.integers(2, 6) == 0
                # The lower beams are a degree or more apart already.
                is_kept |= elevations < -6
                selections.append(is_spinning & is_kept & (elevations < rng.choice([2.5, 20])))
        for rows in selections:
            chosen = {name: values[rows] for name, values in fields.items()}
            yield pw.PointCloud(xyz[rows].astype(np.float32), chosen)


def _measure_elevations(xyz: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each point's degrees above the sensor, which the echoes of its own rack surround."""
    is_rack = (labels == _REFLECTION) & (np.linalg.norm(xyz, axis=1) < _VEHICLE_RADIUS_M)
    offsets = xyz - np.median(xyz[is_rack], axis=0) - (0, 0, _SENSOR_ABOVE_RACK_M)
    return np.degrees(np.arctan2(offsets[:, 2], np.hypot(offsets[:, 0], offsets[:, 1])))
