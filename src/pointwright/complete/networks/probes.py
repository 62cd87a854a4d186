"""What `anchor` can look up about a place: the rays through it, the floor and its mirror images.

None of this has weights or gradients. All lengths are in the network's frame.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pointwright.complete.depth_image import IMAGE_HALF_WIDTH, IMAGE_PIXELS
from pointwright.learn.devices import full_precision
from pointwright.learn.ops.nearest import find_nearest, take_rows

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

    def __init__(self, xyz: Tensor, view: Tensor, image: Tensor, context: Tensor) -> None:
        self.xyz, self.image = xyz, image
        self.axes = context[:, :9].unflatten(1, (3, 3))
        self.flags, self.nearness = context[:, None, 9:], view[:, None, 3:4]
        self.lowest = xyz[..., 2:].amin(dim=1, keepdim=True)
        self.seen = self._project(xyz)
        self.flat = self.seen * _place_constant([0, 1, 1], xyz)

    def describe_seeds(self, at: Tensor) -> Tensor:
        """Return (B, M, 100): what the sensor saw on rings around (B, M, 3) seeds, and the flags.

        Something nearer beyond the outline means that the object is cut there, and may go on.
        """
        angles = [2 * math.pi * n / _RING_DIRECTIONS for n in range(_RING_DIRECTIONS)]
        rings = [(0, r * math.cos(a), r * math.sin(a)) for r in _RING_RADII for a in angles]
        around = self._project(at)[:, :, None] + _place_constant(rings, at)
        pixels = self._read_image(around.flatten(1, 2)).reshape(*at.shape[:2], -1)
        return torch.cat([0.4 * pixels, self.flags.expand(-1, at.shape[1], -1)], dim=2)

    def describe_places(self, at: Tensor, centre: Tensor, half: Tensor) -> Tensor:
        """Return (B, M, 36) for (B, M, 3) places in boxes with a (B, 1, 3) centre and half size."""
        with torch.no_grad(), full_precision(at.device):
            projected, heights = self._project(at), at[..., 2:]
            above_floor = self.flags[..., :1] * (20 * (heights - self.flags[..., 1:2])).tanh()
            parts = [
                self._read_image(projected),
                *self._describe_outline(projected),
                above_floor,
                (20 * (heights - self.lowest)).tanh(),
                *_describe_box(at - centre, half),
                *self._describe_mirror_images(at, centre),
            ]
            return torch.cat(parts, dim=2)

    def _project(self, at: Tensor) -> Tensor:
        """Return the depth of (B, M, 3) places, and where the sensor sees them: left and up."""
        with full_precision(at.device):
            local = at @ self.axes.mT
        depth = local[..., :1]
        scale = (1 + depth * self.nearness).clamp_min(_NEAREST_DEPTH)
        return torch.cat([depth, local[..., 1:] / scale], dim=2)

    def _read_image(self, projected: Tensor) -> Tensor:
        """Return (B, M, 3): whether a pixel shows the object, or another thing, and its depth."""
        cells = (projected[..., 1:] / IMAGE_HALF_WIDTH + 1) * (IMAGE_PIXELS / 2)
        column, row = cells.clamp(0, IMAGE_PIXELS - 1).long().unbind(dim=2)
        starts = torch.arange(len(self.image), device=row.device)[:, None] * IMAGE_PIXELS**2
        pixels = take_rows(self.image, starts + row * IMAGE_PIXELS + column)
        behind = pixels[..., 1:2] * (6 * (pixels[..., 2:] - projected[..., :1])).tanh()
        return torch.cat([pixels[..., :2], behind], dim=2)

    def _describe_outline(self, projected: Tensor) -> list[Tensor]:
        """Return 6 columns on the measured point that the sensor sees nearest to each place."""
        flat = projected * _place_constant([0, 1, 1], projected)
        offsets = take_rows(self.seen, find_nearest(self.flat, flat, 1)[..., 0]) - projected
        depth, across = offsets[..., :1], offsets[..., 1:] @ self.axes[:, 1:]
        distance = across.square().sum(dim=2, keepdim=True).sqrt()
        return [
            (20 * across).tanh(),
            (15 * distance).tanh(),
            (20 * depth).tanh(),
            (4 * depth).tanh(),
        ]

    def _describe_mirror_images(self, at: Tensor, centre: Tensor) -> list[Tensor]:
        """Return 4 columns a symmetry: the way to the measured surface, mirrored in the box."""
        parts = []
        for signs in _place_constant(_SYMMETRIES, at):
            mirrored = centre + (at - centre) * signs
            near = take_rows(self.xyz, find_nearest(self.xyz, mirrored, _MIRROR_NEIGHBOURS))
            offsets = (sum(near.unbind(dim=2)) / _MIRROR_NEIGHBOURS - mirrored) * signs
            nearness = (-150 * offsets.square().sum(dim=2, keepdim=True)).exp()
            parts += [30 * offsets * nearness, nearness]
        return parts


def _place_constant(values: Sequence[Any], beside: Tensor) -> Tensor:
    """Return the values as a tensor of another's type, on its device."""
    return torch.tensor(values).to(beside)


def _describe_box(offsets: Tensor, half: Tensor) -> list[Tensor]:
    """Return 13 columns: the way to the box's faces, and to the drum and the ball inside it."""
    in_box = offsets / (half + 0.01)
    to_faces = (15 * (half - offsets.abs())).tanh()
    squares = in_box.square()
    level = squares[..., :1] + squares[..., 1:2]
    to_drum, to_ball = ((4 - 4 * part).tanh() for part in (level, level + squares[..., 2:]))
    return [
        in_box,
        to_faces,
        to_faces * offsets.sign(),
        to_drum,
        to_ball,
        to_drum * in_box[..., :2],
    ]
