"""A simulated spinning LiDAR: its beams, dust, range noise, dropouts and intensity."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import FileError, UsageError
from pointwright.simulate.rays import RayCaster

DUST = -1  # In place of a triangle's index, for a return from dust.

_MAX_RAYS = 256 * 8192  # Of one sweep; more than any sensor has.
_DUST_REFLECTIVITY = 0.025
_MAX_PLUME_DISTANCE_M = 12.0  # Farther plumes are left out, to save time.
_MEAN_HAZE_RANGE_M = 1.5
_SPECKLE_SD = 0.15  # Of the intensity, as a share of it.


@dataclass(frozen=True, eq=False)
class Beams:
    """The layout of B beams, which fire together at each column of a clockwise turn from +x."""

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
        azimuth = np.radians(-turn - self.offsets)
        elevation = np.radians(self.elevations)
        x, y = np.cos(elevation) * [np.cos(azimuth), np.sin(azimuth)]
        return np.stack([x, y, np.broadcast_to(np.sin(elevation), x.shape)], axis=2).reshape(-1, 3)


def _make_os1_beams(rows: np.ndarray) -> Beams:
    """Return some of the Ouster OS1's 128 beams, whose emitters form four staggered lines."""
    elevations = np.degrees(np.arctan(np.linspace(0.3918, -0.3918, 128))) - 0.43
    return Beams(elevations[rows], np.array([4.22, 1.41, -1.41, -4.22])[rows % 4])


def _make_os0_beams(count: int) -> Beams:
    """Return `count` beams of the Ouster OS0, which are almost evenly spread."""
    even = np.linspace(1, -1, count)
    return Beams(43.6 * even + 1.04 * even**3 - 0.72, np.full(count, -2.7))


_DENSE_AT_THE_HORIZON = np.r_[27:52:8, 54, 57:73, 74:81:2, 84:109:4]

BEAM_LAYOUTS = {
    "os0-32": _make_os0_beams(32),
    "os0-64": _make_os0_beams(64),
    "os1-32": _make_os1_beams(np.arange(0, 128, 4)),
    "os1-32-gradient": _make_os1_beams(_DENSE_AT_THE_HORIZON),
    "os1-64": _make_os1_beams(np.arange(0, 128, 2)),
    "os1-128": _make_os1_beams(np.arange(128)),
    "vlp-16": Beams(np.linspace(15, -15, 16), np.zeros(16), 1800),
}


def load_beams(source: str | os.PathLike[str]) -> Beams:
    """Return one of `BEAM_LAYOUTS` by its name, or the layout in an Ouster metadata file."""
    if str(source).lower() in BEAM_LAYOUTS:
        return BEAM_LAYOUTS[str(source).lower()]
    path = Path(source)
    if not path.is_file():
        raise UsageError(f"`beams={source}` is not a file, nor one of {', '.join(BEAM_LAYOUTS)}")
    try:
        return _parse_ouster_metadata(json.loads(path.read_bytes()))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except KeyError as error:
        raise FileError(f"{path} is not Ouster metadata: it has no {error}") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FileError(f"{path} is not Ouster metadata: {error}") from error


def _parse_ouster_metadata(metadata: dict) -> Beams:
    """Return the beams that parsed metadata describes. Raise `ValueError` if they are invalid."""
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
    if not 0 < columns * len(elevations) <= _MAX_RAYS:
        raise ValueError(f"a sweep must have between 1 and {_MAX_RAYS:,} rays")
    return Beams(elevations, offsets, columns)


class Dust(NamedTuple):
    """Dust that stops some rays early: P round Gaussian plumes, and a haze around the sensor."""

    centres: np.ndarray
    """(P, 3) positions of the plumes."""
    widths: np.ndarray
    """(P,) standard deviations in metres."""
    depths: np.ndarray
    """(P,) optical depths through the middle."""
    haze: float = 0.0
    """The share of all rays that the haze stops."""

    def sample_ranges(
        self, origin: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the (N,) distance from `origin` at which dust stops each ray, or infinity."""
        ranges = np.full(len(directions), np.inf)
        specks = np.flatnonzero(rng.random(len(ranges)) < self.haze)
        ranges[specks] = rng.exponential(_MEAN_HAZE_RANGE_M, len(specks))
        offsets = self.centres - origin
        for plume in np.flatnonzero(np.linalg.norm(offsets, axis=1) < _MAX_PLUME_DISTANCE_M):
            offset = offsets[plume]
            width = self.widths[plume]
            closest = directions @ offset
            depth = self.depths[plume] * np.exp((closest**2 - offset @ offset) / (2 * width**2))
            stopped = np.flatnonzero(rng.standard_exponential(len(ranges)) < depth)
            at = rng.normal(closest[stopped], width)
            ranges[stopped] = np.minimum(ranges[stopped], np.where(at > 0, at, np.inf))
        return ranges


class Returns(NamedTuple):
    """The R rays that gave an echo."""

    rays: np.ndarray
    """(R,) rising indices into the rays that were sent."""
    ranges: np.ndarray
    """(R,) metres, with noise."""
    triangles: np.ndarray
    """(R,) indices of the mesh's faces, or `DUST`."""
    intensity: np.ndarray
    """(R,) float32 from 0 to 255."""


@dataclass(frozen=True)
class Lidar:
    """A sensor with its noise model, in a scene."""

    scene: RayCaster
    reflectivity: np.ndarray
    """(F,) of each triangle, from 0 to 1."""
    dust: Dust
    noise: float = 0.0
    """The standard deviation of a range, in metres."""
    dropouts: float = 0.0
    """The share of rays that is lost whatever they meet."""
    min_strength: float = 0.0
    """Echoes fade out at about this strength. A white surface at 1 m has strength 1."""
    min_range: float = 0.0
    max_range: float = 100.0

    def cast_rays(
        self, origins: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> Returns:
        """Return the echoes of rays with (N, 3) unit directions.

        They start from one (3,) origin, or from (N, 3) origins that lie close together.
        """
        hits = self.scene.cast(origins, directions)
        to_dust = self.dust.sample_ranges(origins.reshape(-1, 3)[0], directions, rng)
        dusty = (to_dust < hits.ranges) & (to_dust > self.min_range)
        ranges = np.where(dusty, to_dust, hits.ranges)
        brightness = np.where(dusty, _DUST_REFLECTIVITY, self.reflectivity[hits.triangles])
        brightness *= np.where(dusty, 1, np.sqrt(hits.cosines))
        in_range = (ranges > self.min_range) & (ranges < self.max_range)
        kept = rng.random(len(ranges)) >= self.dropouts
        strengths = brightness / (ranges**2 + 1e-6) * rng.standard_exponential(len(ranges))
        rays = np.flatnonzero(in_range & kept & (strengths >= self.min_strength))
        speckle = rng.normal(1, _SPECKLE_SD, len(rays))
        return Returns(
            rays,
            ranges[rays] + rng.normal(0, self.noise, len(rays)),
            np.where(dusty, DUST, hits.triangles)[rays],
            np.clip(255 * brightness[rays] * speckle, 1, 255).round().astype(np.float32),
        )
