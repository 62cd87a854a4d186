"""A simulated depth camera that triangulates, with the faults of real ones.

Such a camera measures disparity, which is inverse depth. Its noise and its steps are even in
disparity, so in depth they grow with the square of the range.
"""

from dataclasses import dataclass

import numpy as np

from pointwright.geometry.transforms import normalise
from pointwright.simulate.rays import RayCaster

_FULL_WIDTH = 640  # Lengths in pixels are given for an image this wide.
_SPECKLE_PIXELS = 2.5  # Neighbouring pixels share a matching window, and so share their errors.
_PATCH_PIXELS = 7.0
_SAME_SURFACE = 0.012  # The matching window blends depths that differ by less than this share.


@dataclass(frozen=True)
class DepthCamera:
    """The image and the faults of a camera. The defaults are near those of a Kinect.

    Attributes:
        width, height: in pixels.
        view_deg: the field of view across the width.
        baseline: metres from the camera to its projector, which casts shadows beside objects.
        step: between two disparities, as the step in metres of a depth of 1 m. 0 gives no steps.
        noise: the standard deviation in metres of a depth of 1 m.
        raggedness: how many pixels an edge wanders by.
        blur: how many pixels a crease is rounded over. Grooves twice as wide are not seen.
        max_incidence_deg: a surface that is seen more obliquely returns nothing.
        dropouts: the share of the image that is lost in small patches.
        flying: the share of the pixels at a jump in depth that land between the two surfaces.
    """

    width: int = 640
    height: int = 480
    view_deg: float = 62.7
    baseline: float = 0.075
    step: float = 0.0029
    noise: float = 0.0009
    raggedness: float = 1.0
    blur: int = 2
    max_incidence_deg: float = 80.0
    dropouts: float = 0.003
    flying: float = 0.0

    @property
    def focal_length(self) -> float:
        """In pixels."""
        return float(self.width / 2 / np.tan(np.radians(self.view_deg / 2)))

    @property
    def rays(self) -> np.ndarray:
        """(H, W, 3) the point at a depth of 1 of each pixel, with x right, y down and z ahead."""
        rays = np.ones((self.height, self.width, 3), np.float32)
        rays[..., 0] = (np.arange(self.width) - (self.width - 1) / 2) / self.focal_length
        rays[..., 1] = (np.arange(self.height)[:, None] - (self.height - 1) / 2) / self.focal_length
        return rays

    def capture(
        self, caster: RayCaster, world_from_camera: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (H, W) depths in metres, NaN without a return, and the triangles, or -1."""
        shape, scale = (self.height, self.width), self.width / _FULL_WIDTH
        rays = normalise(self.rays.reshape(-1, 3))
        hits = caster.cast(world_from_camera[:3, 3], rays @ np.float32(world_from_camera[:3, :3].T))
        disparity = (1 / (hits.ranges * rays[:, 2])).reshape(shape)
        disparity = _fill_grooves(disparity, round(self.blur * scale))
        patches = _draw_smooth_noise(shape, _PATCH_PIXELS * scale, rng)
        least_cosine = np.cos(np.radians(self.max_incidence_deg + 2 * patches))
        disparity[self._find_shadows(disparity) | (hits.cosines.reshape(shape) < least_cosine)] = 0

        down, right, errors = (
            _draw_smooth_noise(shape, _SPECKLE_PIXELS * scale, rng) for _ in "yxz"
        )
        rows, columns = np.indices(shape, sparse=True)
        rows = np.rint(rows + self.raggedness * scale * down).clip(0, shape[0] - 1).astype(int)
        columns = np.rint(columns + self.raggedness * scale * right).clip(0, shape[1] - 1)
        source = rows * shape[1] + columns.astype(int)
        disparity = _blur_surfaces(disparity.take(source), round(self.blur * scale))
        if self.flying:
            _add_flying_pixels(disparity, self.flying, rng)
        lost = (disparity == 0) | (patches > np.quantile(patches[::4, ::4], 1 - self.dropouts))
        disparity += self.noise * errors
        if self.step:
            disparity = np.rint(disparity / self.step) * self.step
        lost |= disparity <= 0
        disparity[lost] = np.nan
        return 1 / disparity, np.where(lost, -1, hits.triangles.take(source))

    def _find_shadows(self, disparity: np.ndarray) -> np.ndarray:
        """Return the pixels that something nearer hides from the projector beside the lens."""
        side = 1 if self.baseline > 0 else -1
        columns = (
            np.arange(self.width) + self.focal_length * abs(self.baseline) * disparity[:, ::side]
        )
        return np.asarray(columns < np.maximum.accumulate(columns, axis=1) - 0.5)[:, ::side]


def _draw_smooth_noise(
    shape: tuple[int, int], pixels: float, rng: np.random.Generator
) -> np.ndarray:
    """Return an image of noise with a deviation of 1, which is alike within so many pixels."""
    noise = rng.standard_normal([int(size / pixels / 2) + 2 for size in shape], np.float32)
    for size in shape:
        shares, cells = np.modf(np.arange(size, dtype=np.float32) / np.float32(2 * pixels))
        low, high = noise[cells.astype(int)], noise[cells.astype(int) + 1]
        noise = (low + (high - low) * shares[:, None]).T
    return np.asarray(noise / noise.std())


def _fill_grooves(disparity: np.ndarray, radius: int) -> np.ndarray:
    """Return the morphological closing: a matching window cannot look into a narrower gap."""
    for extreme in (np.maximum, np.minimum):
        for axis in (0, 1):
            for _ in range(radius):
                beside = extreme(np.roll(disparity, 1, axis), np.roll(disparity, -1, axis))
                disparity = extreme(disparity, beside)
    return disparity


def _blur_surfaces(disparity: np.ndarray, radius: int) -> np.ndarray:
    """Return the mean of each pixel's window, leaving out what lies across a jump in depth."""
    for axis in (0, 1):
        total = disparity.copy()
        for shift in range(1, radius + 1):
            bend = (
                np.roll(disparity, shift, axis) + np.roll(disparity, -shift, axis) - 2 * disparity
            )
            total += bend * (np.abs(bend) < _SAME_SURFACE * disparity) / (2 * radius + 1)
        disparity = total
    return disparity


def _add_flying_pixels(disparity: np.ndarray, share: float, rng: np.random.Generator) -> None:
    """Move some pixels at jumps in depth part of the way to their neighbours, in place."""
    for axis in (0, 1):
        beside = np.roll(disparity, 1, axis)
        rows, columns = np.nonzero(np.abs(beside - disparity) > 2 * _SAME_SURFACE * disparity)
        own, other = disparity[rows, columns], beside[rows, columns]
        flies = (rng.random(len(own)) < share) & (own > 0) & (other > 0)
        disparity[rows, columns] = own + flies * rng.random(len(own)) * (other - own)
