"""What `anchor` can look up about a place: the rays through it, the floor and its mirror images.

None of this has weights or gradients. All lengths are in the network's frame.
"""

import math

from pointwright.complete.depth_image import IMAGE_HALF_WIDTH, IMAGE_PIXELS
from pointwright.learn.backends import Array, get_ops_of

_RING_RADII = (0.05, 0.11, 0.22, 0.42)
_RING_DIRECTIONS = 8
_SYMMETRIES = ((-1, 1, 1), (1, -1, 1), (-1, -1, 1))
_MIRROR_NEIGHBOURS = 4
_NEAREST_DEPTH = 0.2  # As a share of the sensor's distance. It keeps the projection finite.

SEED_COLUMNS = 3 * len(_RING_RADII) * _RING_DIRECTIONS + 4
"""The width of `Probes.describe_seeds`."""
PLACE_COLUMNS = 24 + 4 * len(_SYMMETRIES)
"""The width of `Probes.describe_places`."""


class Probes:
    """Looks places up in a batch's (B, N, 3) points, and in the rest of its `NetworkInput`."""

    def __init__(self, xyz: Array, view: Array, image: Array, context: Array) -> None:
        self.ops = get_ops_of(xyz)
        self.xyz, self.image, self.xp = xyz, image, self.ops.xp
        self.axes = context[:, :9].reshape(-1, 3, 3)
        self.flags, self.nearness = context[:, None, 9:], view[:, None, 3:4]
        self.lowest = self.xp.amin(xyz[..., 2:], axis=1, keepdims=True)
        with self.ops.without_gradients(xyz):
            self.seen = self._project(xyz)
        self.flat = self.seen * self.ops.cast([0, 1, 1], xyz)

    def describe_seeds(self, at: Array) -> Array:
        """Return (B, M, 100): what the sensor saw on rings around (B, M, 3) seeds, and the flags.

        Something nearer beyond the outline means that the object is cut there, and may go on.
        """
        angles = [2 * math.pi * n / _RING_DIRECTIONS for n in range(_RING_DIRECTIONS)]
        rings = [(0, r * math.cos(a), r * math.sin(a)) for r in _RING_RADII for a in angles]
        with self.ops.without_gradients(at):
            around = self._project(at)[:, :, None] + self.ops.cast(rings, at)
        pixels = self._read_image(around.reshape(at.shape[0], -1, 3)).reshape(*at.shape[:2], -1)
        flags = self.xp.broadcast_to(self.flags, (*at.shape[:2], self.flags.shape[2]))
        return self.xp.concatenate([0.4 * pixels, flags], axis=2)

    def describe_places(self, at: Array, centre: Array, half: Array) -> Array:
        """Return (B, M, 36) for (B, M, 3) places in boxes with a (B, 1, 3) centre and half size."""
        tanh = self.xp.tanh
        with self.ops.without_gradients(at):
            projected, heights = self._project(at), at[..., 2:]
            parts = [
                self._read_image(projected),
                *self._describe_outline(projected),
                self.flags[..., :1] * tanh(20 * (heights - self.flags[..., 1:2])),
                tanh(20 * (heights - self.lowest)),
                *self._describe_box(at - centre, half),
                *self._describe_mirror_images(at, centre),
            ]
            return self.xp.concatenate(parts, axis=2)

    def _project(self, at: Array) -> Array:
        """Return the depth of (B, M, 3) places, and where the sensor sees them: left and up."""
        local = at @ self.axes.mT
        depth = local[..., :1]
        scale = (1 + depth * self.nearness).clip(min=_NEAREST_DEPTH)
        return self.xp.concatenate([depth, local[..., 1:] / scale], axis=2)

    def _read_image(self, projected: Array) -> Array:
        """Return (B, M, 3): whether a pixel shows the object, or another thing, and its depth."""
        xp, cells = self.xp, (projected[..., 1:] / IMAGE_HALF_WIDTH + 1) * (IMAGE_PIXELS / 2)
        cells = self.ops.to_index(cells.clip(0, IMAGE_PIXELS - 1))
        starts = xp.arange(len(self.image), device=cells.device)[:, None] * IMAGE_PIXELS**2
        rows = starts + cells[..., 1] * IMAGE_PIXELS + cells[..., 0]
        pixels = self.ops.take_rows(self.image, rows)
        behind = pixels[..., 1:2] * xp.tanh(6 * (pixels[..., 2:] - projected[..., :1]))
        return xp.concatenate([pixels[..., :2], behind], axis=2)

    def _describe_outline(self, projected: Array) -> list[Array]:
        """Return 6 columns on the measured point that the sensor sees nearest to each place."""
        ops = self.ops
        nearest = ops.find_nearest(self.flat, projected * ops.cast([0, 1, 1], projected), 1)
        offsets = ops.take_rows(self.seen, nearest[..., 0]) - projected
        depth, across = offsets[..., :1], offsets[..., 1:] @ self.axes[:, 1:]
        distance = self.xp.sqrt(sum_squares(across))
        return [*map(self.xp.tanh, (20 * across, 15 * distance, 20 * depth, 4 * depth))]

    def _describe_mirror_images(self, at: Array, centre: Array) -> list[Array]:
        """Return 4 columns a symmetry: the way to the measured surface, mirrored in the box."""
        ops, parts = self.ops, []
        for signs in ops.cast(_SYMMETRIES, at):
            mirrored = centre + (at - centre) * signs
            near = ops.take_rows(self.xyz, ops.find_nearest(self.xyz, mirrored, _MIRROR_NEIGHBOURS))
            mean = sum(near[:, :, n] for n in range(_MIRROR_NEIGHBOURS)) / _MIRROR_NEIGHBOURS
            offsets = (mean - mirrored) * signs
            nearness = self.xp.exp(-150 * sum_squares(offsets))
            parts += [30 * offsets * nearness, nearness]
        return parts

    def _describe_box(self, offsets: Array, half: Array) -> list[Array]:
        """Return 13 columns: the way to the box's faces, and to the drum and the ball inside it."""
        xp, in_box = self.xp, offsets / (half + 0.01)
        to_faces = xp.tanh(15 * (half - abs(offsets)))
        squares = in_box * in_box
        level = squares[..., :1] + squares[..., 1:2]
        to_drum, to_ball = (xp.tanh(4 - 4 * part) for part in (level, level + squares[..., 2:]))
        return [
            in_box,
            to_faces,
            to_faces * xp.sign(offsets),
            to_drum,
            to_ball,
            to_drum * in_box[..., :2],
        ]


def sum_squares(vectors: Array) -> Array:
    """Return the (..., 1) squared lengths of (..., 3) vectors."""
    squares = vectors * vectors
    return squares[..., :1] + squares[..., 1:2] + squares[..., 2:]
