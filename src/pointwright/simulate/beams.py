"""Where the beams of a spinning LiDAR point."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pointwright.errors import FileError, UsageError

_MOST_RAYS = 256 * 8192


@dataclass(frozen=True, eq=False)
class Beams:
    """B beams, fired together at each column of a clockwise turn that starts at +x."""

    elevations: np.ndarray
    """(B,) degrees above the sensor's xy plane."""
    offsets: np.ndarray
    """(B,) degrees clockwise from the column's own azimuth."""
    columns: int = 1024

    def __len__(self) -> int:
        return len(self.elevations)

    @cached_property
    def directions(self) -> np.ndarray:
        """(columns * B, 3) unit vectors, column after column."""
        turn = np.arange(self.columns)[:, None] * 360 / self.columns
        azimuth, elevation = np.radians(-turn - self.offsets), np.radians(self.elevations)
        x, y = np.cos(elevation) * [np.cos(azimuth), np.sin(azimuth)]
        return np.stack([x, y, np.broadcast_to(np.sin(elevation), x.shape)], axis=2).reshape(-1, 3)


def _os1(rows: np.ndarray) -> Beams:
    """Some of the OS1's 128 emitters, which lie evenly behind a lens in four staggered files."""
    elevations = np.degrees(np.arctan(np.linspace(0.3918, -0.3918, 128))) - 0.43
    return Beams(elevations[rows], np.array([4.22, 1.41, -1.41, -4.22])[rows % 4])


def _os0(count: int) -> Beams:
    even = np.linspace(1, -1, count)
    return Beams(43.6 * even + 1.04 * even**3 - 0.72, np.full(count, -2.7))


_DENSE_AT_THE_HORIZON = np.r_[27:52:8, 54, 57:73, 74:81:2, 84:109:4]

LAYOUTS = {
    "os0-32": _os0(32),
    "os0-64": _os0(64),
    "os1-32": _os1(np.arange(0, 128, 4)),
    "os1-32-gradient": _os1(_DENSE_AT_THE_HORIZON),
    "os1-64": _os1(np.arange(0, 128, 2)),
    "os1-128": _os1(np.arange(128)),
    "vlp-16": Beams(np.linspace(15, -15, 16), np.zeros(16), 1800),
}


def find_beams(source: str | os.PathLike[str]) -> Beams:
    """One of `LAYOUTS` by name, or the table in an Ouster metadata file."""
    if str(source).lower() in LAYOUTS:
        return LAYOUTS[str(source).lower()]
    path = Path(source)
    if not path.is_file():
        raise UsageError(f"--beams {source} is not a file, nor one of {', '.join(LAYOUTS)}")
    try:
        return _of_metadata(json.loads(path.read_bytes()))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except KeyError as error:
        raise FileError(f"{path} is not Ouster metadata: it has no {error}") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FileError(f"{path} is not Ouster metadata: {error}") from error


def _of_metadata(metadata: dict) -> Beams:
    # Firmware 2.4 moved these keys into sections, and older sensors are still in use.
    table = metadata.get("beam_intrinsics", metadata)
    mode = metadata.get("config_params", metadata).get("lidar_mode", "1024x10")
    angles = [np.array(table[f"beam_{name}_angles"], float) for name in ("altitude", "azimuth")]
    elevations, offsets = angles
    columns = int(mode.split("x")[0])
    if elevations.ndim != 1 or elevations.shape != offsets.shape:
        raise ValueError("it needs one altitude and one azimuth for each beam")
    if not (np.abs(angles) <= 90).all():
        raise ValueError("its beam angles must lie between -90 and 90 degrees")
    if not 0 < columns * len(elevations) <= _MOST_RAYS:
        raise ValueError(f"a sweep must have between 1 and {_MOST_RAYS:,} rays")
    return Beams(elevations, offsets, columns)
