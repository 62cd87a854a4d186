"""The large planes in a sample of a scan, found by RANSAC, and what stands on each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.neighbours import neighbourhoods
from pointwright.geometry.transforms import levelling_transform

MIN_TABLE_HEIGHT_M = 0.25

_NEIGHBOURS = 9
_TRIALS = 160
_MOST_PLANES = 5
_MIN_PLANE_SHARE = 0.04
_BAND = 0.3  # A plane's half thickness, as a share of the distance to the sample's neighbours.
_OUTLINE_ANGLES = np.arange(16) * np.pi / 8
_FEWEST_CARRIED = 4


class _Sample(NamedTuple):
    xyz: np.ndarray
    """(S, 3), centred."""
    neighbours: np.ndarray
    bands: np.ndarray
    """(S,) how far each may lie from a plane that it belongs to."""
    spacing: float
    metre: float


@dataclass(frozen=True)
class PlanarFace:
    """One side of a large plane in a sample."""

    sample: _Sample
    normal: np.ndarray
    offset: float
    inliers: np.ndarray
    """(S,) the points that lie on it, with all their neighbours."""

    def flip(self) -> "PlanarFace":
        return replace(self, normal=-self.normal, offset=-self.offset)

    @cached_property
    def heights(self) -> np.ndarray:
        return np.asarray(self.sample.xyz @ self.normal - self.offset)

    @cached_property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """(16, 3) directions in the plane, and how far the face reaches along each."""
        axes, xyz = levelling_transform(self.normal)[:3, :3], self.sample.xyz[self.inliers]
        some = xyz[:: len(xyz) // 200 + 1] @ axes.T
        angles = _OUTLINE_ANGLES + footprint_heading(some.astype(np.float32))
        directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes[:2]
        return directions, (directions @ xyz.T).max(axis=1)

    @cached_property
    def insets(self) -> np.ndarray:
        """(S,) how far within the outline each point lies."""
        directions, reach = self.outline
        return np.asarray((reach[:, None] - directions @ self.sample.xyz.T).min(axis=0))

    @cached_property
    def length(self) -> float:
        """In metres."""
        reach = self.outline[1]
        return float(max(reach[0] + reach[8], reach[4] + reach[12]) / self.sample.metre)

    @property
    def share(self) -> float:
        return float(self.inliers.mean())

    @property
    def hanging_share(self) -> float:
        """The share of the sample just beneath it, such as the sides of a box."""
        sample = self.sample
        depth = max(MIN_TABLE_HEIGHT_M, 0.3 * self.length) * sample.metre
        beneath = (self.heights < -2 * sample.bands) & (self.heights > -depth)
        return float(np.mean(beneath & (self.insets > -3 * sample.spacing)))

    def find_carried(self, without: list["PlanarFace"], within: float) -> np.ndarray:
        """Return (S,) the points of things that touch it, and have this share `within` it."""
        sample = self.sample
        free = self.heights > 1.5 * sample.bands
        for other in without:
            near = other.insets > -0.1 * other.length * sample.metre
            free &= ~((np.abs(other.heights) < 1.5 * sample.bands) & near)
        carried, rows = np.zeros(len(free), bool), np.flatnonzero(free)
        if len(rows):
            groups = cluster_ids(sample.xyz[rows], sample.spacing)
            sizes, heights, bands = np.bincount(groups), self.heights[rows], sample.bands[rows]
            is_within = np.bincount(groups, self.insets[rows] > sample.spacing / 2) > within * sizes
            touches = np.bincount(groups, heights < bands + 1.5 * sample.spacing) > 0
            stands_out = np.bincount(groups, heights > 3 * bands) > 1
            carried[rows] = (is_within & touches & stands_out & (sizes >= _FEWEST_CARRIED))[groups]
        return carried


def find_planar_faces(xyz: np.ndarray, metre: float) -> list[PlanarFace]:
    """Return the large planes of (S, 3) points, one after the other, from local trial planes."""
    distances, neighbours = neighbourhoods(xyz, _NEIGHBOURS)
    spacing = float(np.median(distances[:, -1]))
    if not spacing > 0:
        return []
    seeds = np.arange(_TRIALS) * len(xyz) // _TRIALS
    around = xyz[neighbours[neighbours[seeds, -3:]].reshape(_TRIALS, -1)]
    centres = around.mean(axis=1)
    spreads, axes = np.linalg.eigh((around - centres[:, None]).mT @ (around - centres[:, None]))
    noise = np.median(np.sqrt(spreads[:, 0].clip(0) / around.shape[1])) / spacing
    bands = max(_BAND, 3 * noise) * distances[:, -1].clip(0.7 * spacing, 4 * spacing)
    sample, normals = _Sample(xyz, neighbours, bands, spacing, metre), axes[:, :, 0]
    offsets = np.einsum("ij,ij->i", normals, centres)
    votes = np.abs(normals @ xyz[::4].T - offsets[:, None]) < bands[::4]

    faces, unused = [], np.ones(len(xyz), bool)
    for _ in range(_MOST_PLANES):
        counts = np.count_nonzero(votes & unused[::4], axis=1) * unused[seeds]
        if counts.max() < _MIN_PLANE_SHARE * len(xyz) / 4:
            break
        normal, offset = normals[counts.argmax()], offsets[counts.argmax()]
        unused[seeds[counts.argmax()]] = False
        for _ in range(3):
            near = np.abs(xyz @ normal - offset) < bands
            # A plane also cuts through other things, whose points have neighbours off it.
            inliers = near[neighbours].all(axis=1) & unused
            if np.count_nonzero(inliers) < _MIN_PLANE_SHARE * len(xyz) / 2:
                break
            weights, on_plane = bands[inliers] ** -2, xyz[inliers]
            centre = weights @ on_plane / weights.sum()
            normal = np.linalg.eigh((on_plane - centre).T * weights @ (on_plane - centre))[1][:, 0]
            offset = normal @ centre
        else:
            groups = cluster_ids(on_plane, 2 * np.quantile(distances[inliers, -1], 0.9))
            inliers[inliers] = (np.bincount(groups) >= 0.1 * np.count_nonzero(groups == 0))[groups]
            faces.append(PlanarFace(sample, normal, float(offset), inliers))
        unused &= ~near
    return faces
