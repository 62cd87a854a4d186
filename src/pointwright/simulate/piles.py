"""Arranging meshes on a table: apart, side by side, stacked and leaning on each other.

Each mesh is lowered onto a map of the heights of those before it, so none enters another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.mesh import Mesh, sample_surface
from pointwright.geometry.transforms import (
    levelling_transform,
    rotation_about_z,
    transforms_from_rotations,
)

_SURFACE_POINTS = 12_000
_CELLS_PER_OBJECT = 64  # Cells of the height map along a typical object's diagonal.
_MAP_CELLS = 768
_TRIES = 8
_AS_MODELLED = 0.65  # The share of the meshes that stay upright, if they are stable so.
_MIN_TIPPING_DEG = 7  # A side is stable if the mesh must be tipped by this much to leave it.
_ALIGNED = 0.5  # The share of neighbours that are set down square to each other.
_PACKED = 0.6  # The share of the tables on which each thing goes as near the middle as it can.
_LEANS_DEG = np.arange(4, 50, 3)


class PlacedMesh(NamedTuple):
    """A mesh's place on a table whose top is at z = 0."""

    source: int
    """Its index among the meshes that were given."""
    world_from_mesh: np.ndarray
    rests_on: int
    """0 for the table, or else the number, counted from 1, of the placed mesh below."""


class Body:
    """A mesh with the points on its surface and the sides that it can stand on."""

    def __init__(self, mesh: Mesh) -> None:
        from scipy.spatial import ConvexHull  # Slow to load.

        self.mesh = mesh
        points = sample_surface(mesh, _SURFACE_POINTS, np.random.default_rng(0))[0]
        self.centre = points.mean(axis=0)
        self.points = points - self.centre
        self.size = float(np.linalg.norm(np.ptp(points, axis=0)))
        hull = ConvexHull(mesh.vertices - self.centre, qhull_options="QJ")
        self.corners = hull.points[hull.vertices]
        # A mesh comes to rest on a face of its hull if no face near it lies nearer to its centre.
        normals, heights = hull.equations[:, :3], -hull.equations[:, 3]
        self.downs: list[np.ndarray] = []
        unvisited = np.ones(len(normals), bool)
        for face in np.argsort(heights):
            if unvisited[face]:
                cosines = normals @ normals[face]
                unvisited &= cosines < np.cos(np.radians(2 * _MIN_TIPPING_DEG))
                if self._is_stable(normals[face], heights[face]):
                    self.downs.append(normals[face])
        self.downs = self.downs or [normals[heights.argmin()]]

    def _is_stable(self, down: np.ndarray, height: float) -> bool:
        angles = np.arange(12) * np.pi / 6
        around = np.column_stack([np.cos(angles), np.sin(angles)]) @ _to_up(down)[:2]
        tip = np.radians(_MIN_TIPPING_DEG)
        tipped = (self.corners @ (np.cos(tip) * down + np.sin(tip) * around).T).max(axis=0)
        return bool(tipped.min() > height - 0.002 * self.size)

    def draw_rotation(self, rng: np.random.Generator) -> np.ndarray:
        """Return a rotation that sets the mesh on a stable side, with its long side along x."""
        downs = np.array(self.downs)
        chances = (self.corners @ downs.T).max(axis=0) ** -0.7
        side = rng.choice(len(downs), p=chances / chances.sum())
        if downs[:, 2].min() < -0.95 and rng.random() < _AS_MODELLED:
            side = int(downs[:, 2].argmin())
        rotation = _to_up(downs[side])
        heading = footprint_heading((self.points[:300] @ rotation.T).astype(np.float32))
        return np.asarray(rotation_about_z(-heading) @ rotation)


def _to_up(down: np.ndarray) -> np.ndarray:
    return levelling_transform(-down)[:3, :3]


def arrange_meshes(
    bodies: Sequence[Body], rng: np.random.Generator, touching: float, stacked: float
) -> list[PlacedMesh]:
    """Set down the bodies around the origin, in their order. One that finds no place is left out.

    A share `touching` is pushed against another, and a share `stacked` is put on or leant on one.
    """
    size = float(np.median([body.size for body in bodies]))
    table = _PileTop(size / _CELLS_PER_OBJECT)
    spread = 0.45 * size * np.sqrt(len(bodies))
    is_packed = rng.random() < _PACKED
    placed: list[PlacedMesh] = []
    headings: list[float] = []
    centres: list[np.ndarray] = []
    for source, body in enumerate(bodies):
        choice = rng.random() if placed else np.inf
        for attempt in range(_TRIES):
            heading, anchor = rng.uniform(0, 2 * np.pi), rng.uniform(-spread, spread, 2) * 0.7
            direction = rng.uniform(0, 2 * np.pi)
            if choice < stacked + touching:
                other = rng.integers(len(placed))
                anchor = centres[other][:2] + rng.normal(0, 0.12 * size, 2)
                if rng.random() < _ALIGNED:
                    heading, direction = headings[other] + rng.integers(4, size=2) * np.pi / 2
                    heading += rng.normal(0, 0.06)
            rotation = rotation_about_z(heading) @ body.draw_rotation(rng)
            if choice < stacked and attempt < _TRIES - 1:
                pose = table.stack(body, rotation, anchor)
            else:
                gap = 0 if choice < stacked + touching else rng.uniform(0.05, 0.3) * size
                turns = range(3 if is_packed else 1)
                poses = [
                    table.push_aside(body, rotation, anchor, direction + turn * np.pi / 2, gap)
                    for turn in turns
                ]
                pose = min(filter(None, poses), key=lambda one: np.hypot(*one[1][:2]), default=None)
            if pose is not None:
                rotation, centre = pose
                below = table.add(body.points @ rotation.T + centre, len(placed) + 1)
                (transform,) = transforms_from_rotations(rotation[None], body.centre, centre)
                placed.append(PlacedMesh(source, transform, below))
                headings.append(heading)
                centres.append(centre)
                break
    return placed


class _PileTop:
    """The top of everything on the table, and whose top it is."""

    def __init__(self, cell: float) -> None:
        self.cell = cell
        self.heights = np.zeros(_MAP_CELLS**2)
        self.owners = np.zeros(_MAP_CELLS**2, int)

    def _find_cells(self, xy: np.ndarray) -> np.ndarray:
        cells = (xy / self.cell + _MAP_CELLS / 2).astype(int).clip(1, _MAP_CELLS - 2)
        return np.asarray(cells[:, 0] * _MAP_CELLS + cells[:, 1])

    def _measure_lifts(self, points: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Return the height of a body's centre at which each of its points would touch."""
        return np.asarray(self.heights[self._find_cells(points[:, :2] + at)] - points[:, 2])

    def add(self, points: np.ndarray, number: int) -> int:
        """Enter a body, and return the number of the body that it rests on, or 0."""
        cells = self._find_cells(points[:, :2])
        rests = (points[:, 2] - self.heights[cells] < self.cell) & (self.owners[cells] > 0)
        below = int(np.bincount(self.owners[cells[rests]], minlength=1).argmax())
        np.maximum.at(self.heights, cells, points[:, 2])
        self.owners[cells] = number
        return below

    def push_aside(
        self, body: Body, rotation: np.ndarray, start: np.ndarray, direction: float, gap: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the first pose on the bare table along a line from `start`, and `gap` beyond."""
        points, along = body.points @ rotation.T, np.array([np.cos(direction), np.sin(direction)])
        height = -(body.corners @ rotation[2]).min()

        def is_free(distance: float, stride: int) -> bool:
            lifts = self._measure_lifts(points[::stride], start + distance * along)
            return bool(lifts.max() <= height + 1e-9)

        distance = 0.0
        for stride, step in ((30, 2), (1, 0.5)):
            while not is_free(distance, stride) and distance < 4 * body.size:
                distance += step * self.cell
        if not is_free(distance + gap, 1):
            return None
        return rotation, np.array([*(start + (distance + gap) * along), height])

    def stack(
        self, body: Body, rotation: np.ndarray, at: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a pose on top of what lies at a place, tipped if it overhangs, or None."""
        points = body.points @ rotation.T
        lifts = self._measure_lifts(points, at)
        contacts = points[lifts > lifts.max() - 0.5 * self.cell, :2]
        angles = np.sort(np.arctan2(contacts[:, 1], contacts[:, 0]))
        gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
        if gaps.max() < 0.8 * np.pi:  # The contacts surround the centre.
            return rotation, np.array([*at, lifts.max()])
        overhang = angles[gaps.argmax()] + gaps.max() / 2
        outward = np.array([np.cos(overhang), np.sin(overhang)])
        for lean in np.radians(_LEANS_DEG):
            tipped = _to_up(np.array([*(np.sin(lean) * outward), -np.cos(lean)])) @ rotation
            points = body.points @ tipped.T
            lifts = self._measure_lifts(points, at)
            reach = points[lifts > lifts.max() - 2 * self.cell, :2] @ outward
            if reach.min() < -0.05 * body.size and reach.max() > 0.05 * body.size:
                return tipped, np.array([*at, lifts.max()])
        return None
