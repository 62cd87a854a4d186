"""Groups of patches, and the features that tell whether two groups are parts of one object.

The features measure creases and jumps along the border, convexity, whether the straight lines
between the two cross empty space, and whether both fit one plane, box or solid of revolution.
"""

import numpy as np

from pointwright.complete.splitting.patches import (
    PLAN_DIRECTIONS,
    Patches,
    sort_groups,
    sum_by_pair,
)
from pointwright.complete.splitting.range_image import RangeImage
from pointwright.runtime.jit import kernel

_MOST_SAMPLES = 28  # Cells that stand for a region.
_LINE_STEPS = 6
_ON_SURFACE = 1.5
_FEWEST_TO_REACH = 15  # A smaller region is compared only with those that it borders on.
_FARTHEST_REACH = 50.0  # The widest occluder that two parts are joined across.
_HALF = PLAN_DIRECTIONS // 2


class Regions:
    """The patches of an image in R groups.

    Attributes:
        of_patch: (P,) the region of each patch.
        sizes: (R,) their numbers of cells.
    """

    def __init__(self, image: RangeImage, patches: Patches) -> None:
        """Start with a region for each patch."""
        self._image, self._patch_of_cell = image, patches.of_cell
        self._moments, self._extents = patches.moments, patches.extents
        self._outline, self._pairs, self._borders = patches.outline, patches.pairs, patches.borders
        self._noise = np.log(np.median(image.roughness[::8]))
        self.of_patch = np.arange(len(patches.moments), dtype=np.int32)

    @property
    def sizes(self) -> np.ndarray:
        return self._moments[:, 0]

    def join(self, groups: np.ndarray) -> None:
        """Join the regions that have the same one of (R,) numbers, which leave no gap from 0."""
        order, starts = sort_groups(groups)
        self._moments = np.add.reduceat(self._moments[order], starts)
        self._outline = np.add.reduceat(self._outline[order], starts)
        self._extents = np.maximum.reduceat(self._extents[order], starts)
        pairs = groups[self._pairs]
        apart = pairs[:, 0] != pairs[:, 1]
        self._pairs, self._borders = sum_by_pair(pairs[apart], self._borders[apart])
        self.of_patch = groups[self.of_patch].astype(np.int32)

    def list_pairs(self, across_gaps: bool) -> np.ndarray:
        """Return (E, 2) regions that border on each other, or are near. The larger comes first."""
        pairs = self._pairs
        if across_gaps:
            large = np.flatnonzero(self.sizes >= _FEWEST_TO_REACH)
            extents = self._extents[large]
            gaps = -(extents[:, None, :PLAN_DIRECTIONS] + _reverse(extents)).min(axis=2)
            reach = np.minimum(_FARTHEST_REACH, 4 * np.sqrt(self.sizes[large]))
            near = np.zeros((len(self.sizes),) * 2, bool)
            near[np.ix_(large, large)] = gaps < np.minimum.outer(reach, reach)
            near[pairs[:, 0], pairs[:, 1]] = True
            pairs = np.argwhere(near)
        ranks = np.argsort(np.argsort(self.sizes, kind="stable"))
        return np.asarray(pairs[ranks[pairs[:, 0]] > ranks[pairs[:, 1]]], np.int64)

    def describe(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 features of each of (E, 2) pairs, and of each region alone."""
        count, (one, other) = len(self.sizes), pairs.T
        moments, extents = self._moments, self._extents
        shapes = _describe_shapes(
            np.vstack([moments, moments[one] + moments[other]]),
            np.vstack([extents, np.maximum(extents[one], extents[other])]),
        )
        of_cell = self.of_patch[self._patch_of_cell]
        order, starts = sort_groups(of_cell)
        image, selves = self._image, np.arange(count).repeat(2).reshape(-1, 2)
        sights = _compare_samples(
            np.vstack([selves, pairs]),
            order,
            np.append(starts, len(order)),
            np.append(of_cell, [-1, -1]).astype(np.int32),
            image.xyz,
            image.normals,
            image.pixels,
            image.depths,
            image.cells,
        )
        # A border with another region is touching, or in front of it; the rest is behind it.
        inner = [np.bincount(self._pairs[:, 0], self._borders[:, k], count) for k in (0, 1, 4)]
        perimeter = self._outline.sum(axis=1) + inner[0] + 1
        alone = np.column_stack(
            [
                shapes[:count],
                sights[:count, [0, 2, 4, 7, 13, 14, 16]],
                np.column_stack([self._outline, *inner]) / perimeter[:, None],
                np.log(perimeter / np.sqrt(self.sizes)),
                np.full(count, self._noise),
            ]
        ).astype(np.float32)

        forward, backward = self._find_borders(one, other), self._find_borders(other, one)
        length, touching = forward[:, 0], forward[:, 1]
        tops, bottoms = extents[:, -2], -extents[:, -1]
        columns = [np.log1p(length), np.log1p(touching), length > 0, touching > 0]
        for border, own, far in ((forward, one, other), (backward, other, one)):
            means = border[:, 1:9] / np.maximum(length, 1)[:, None]
            beyond = (extents[own] - extents[far])[:, :PLAN_DIRECTIONS].clip(0)
            columns += [
                np.delete(means, 1, axis=1),
                border[:, 9:] / np.maximum(touching, 1)[:, None],
                np.arcsinh(tops[own] - means[:, 1]) * (length > 0),
                np.arcsinh(means[:, 1] - bottoms[own]) * (length > 0),
                length / perimeter[own],
                touching / (inner[1][own] + 1),
                np.arcsinh(bottoms[own] - tops[far]),
                np.log1p(beyond.mean(axis=1)),
                np.log1p(beyond.max(axis=1)),
            ]
        overlap = (extents[one, :PLAN_DIRECTIONS] + _reverse(extents)[other]).min(axis=1)
        columns += [np.arcsinh([overlap, tops[one] - tops[other], bottoms[one] - bottoms[other]]).T]
        parts = [alone[one], alone[other, :-1], shapes[count:], sights[count:], *columns]
        return np.column_stack([part.astype(np.float32, copy=False) for part in parts]), alone

    def _find_borders(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return the sums along the border from each region `one` to `other`, or zeros."""
        keys = np.append(self._pairs[:, 0].astype(np.int64) << 32 | self._pairs[:, 1], 2**62)
        rows = np.searchsorted(keys, one << 32 | other)
        found = keys[rows] == one << 32 | other
        borders = np.zeros((len(one), self._borders.shape[1]), np.float32)
        borders[found] = self._borders[rows[found]]
        return borders


def _reverse(extents: np.ndarray) -> np.ndarray:
    """Return the reach against each direction of the plan."""
    return np.hstack([extents[:, _HALF:PLAN_DIRECTIONS], extents[:, :_HALF]])


def _describe_shapes(moments: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Return the size of each group of cells, and how well simple shapes fit it."""
    means = np.ascontiguousarray(moments.T) / moments[:, 0]
    _, x, y, z, xx, yy, zz, xy, xz, yz, a, b, c, aa, bb, ab, ac, bc = means[:18]
    radial, axial, ta, tb, tt, sx, sy, ss, cos4, sin4, level, flat, upright, rough = means[18:]
    square = xx + yy
    xx, yy, zz = xx - x * x + 0.02, yy - y * y + 0.02, zz - z * z + 0.02
    xy, xz, yz = xy - x * y, xz - x * z, yz - y * z
    spread, minors, volume = _compute_invariants(xx, yy, zz, xy, xz, yz)
    _, fan, scatter = _compute_invariants(aa + 1e-3, bb + 1e-3, 1.001 - aa - bb, ab, ac, bc)

    # On a solid of revolution every normal points at the axis: `twist` about it is 0.
    ta, tb, tt = (
        ta - aa * y + ab * x,
        tb - ab * y + bb * x,
        tt - 2 * (ta * y - tb * x) + aa * y * y - 2 * ab * x * y + bb * x * x,
    )
    soft_aa, soft_bb = aa + 2e-3, bb + 2e-3
    axis_y = (ta * soft_bb - tb * ab) / (soft_aa * soft_bb - ab * ab)
    axis_x = (ta * ab - tb * soft_aa) / (soft_aa * soft_bb - ab * ab)
    twist = (tt - ta * axis_y + tb * axis_x).clip(0)
    # The circle through the plan, by Kasa's algebraic fit.
    sx, sy, plan = sx - square * x, sy - square * y, xx * yy - xy * xy
    p, q = (sx * yy - sy * xy) / plan, (sy * xx - sx * xy) / plan
    radius_squared = (p / 2 - x) ** 2 + (q / 2 - y) ** 2 + xx + yy
    off_circle = (ss - square**2 - p * sx - q * sy).clip(0) / (4 * radius_squared)

    widths = (extents[:, :_HALF] + extents[:, _HALF:PLAN_DIRECTIONS]).T + 1
    rectangle = (widths[: _HALF // 2] * widths[_HALF // 2 :]).min(axis=0)
    lengths = [
        moments[:, 0], spread, minors / spread, volume / minors, plan / (xx + yy),
        fan, scatter / fan,
        twist + 0.01, twist / (xx + yy) / (aa + bb + 0.01) + 1e-3, axis_x**2 + axis_y**2 + 1,
        radius_squared, off_circle + 0.01, widths.min(axis=0), widths.max(axis=0),
        rectangle / widths.mean(axis=0) ** 2, extents[:, -2] + extents[:, -1] + 1, rough,
    ]  # fmt: skip
    others = [
        *np.arcsinh([extents[:, -2] / 3, -extents[:, -1] / 3]),
        c, a * a + b * b + c * c, flat, upright, np.hypot(cos4, sin4) / (level + 0.01),
        (radial - a * x - b * y) / np.sqrt(xx + yy), (axial - c * z) / np.sqrt(zz),
    ]  # fmt: skip
    return np.vstack([np.log(np.maximum(lengths, 1e-6)), others]).T


def _compute_invariants(*terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the trace, the sum of the minors and the determinant of symmetric 3 x 3 matrices."""
    xx, yy, zz, xy, xz, yz = terms
    minors = xx * yy - xy * xy + xx * zz - xz * xz + yy * zz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - xz * yz) + xz * (xy * yz - xz * yy)
    return xx + yy + zz, minors, determinant


@kernel
def _compare_samples(
    pairs: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    region_of_cell: np.ndarray,
    xyz: np.ndarray,
    normals: np.ndarray,
    pixels: np.ndarray,
    depths: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    """Return (E, 19) means over sampled cells of two regions, whose cells `order` lists.

    The first 11 say how each lies to the other's tangent plane, and the next is the least
    distance. The rest say what the sensor saw along the lines between them.
    """
    out, samples = np.zeros((len(pairs), 19), np.float32), np.empty((2, _MOST_SAMPLES), np.int64)
    counts, near = np.empty(2, np.int64), np.float32(_ON_SURFACE)
    for e in range(len(pairs)):
        for side in range(2):
            start = starts[pairs[e, side]]
            size = starts[pairs[e, side] + 1] - start
            counts[side] = min(int(np.sqrt(size)), _MOST_SAMPLES)
            for k in range(counts[side]):
                share = (k + ((k + side + 1) * 0.618034) % 1) / counts[side]
                samples[side, k] = order[start + int(share * size)]
        least, weight = np.float32(1e9), np.float32(1 / (counts[0] * counts[1]))
        for k in range(counts[0] * counts[1]):
            i, j = samples[0, k // counts[1]], samples[1, k % counts[1]]
            length = above = under = cosine = np.float32(0)
            for axis in range(3):
                step = xyz[j, axis] - xyz[i, axis]
                length, cosine = length + step * step, cosine + normals[i, axis] * normals[j, axis]
                above, under = above + step * normals[i, axis], under - step * normals[j, axis]
            length = np.sqrt(length) + near
            least, slack = min(least, length), near + np.float32(0.06) * length
            terms = (
                above / length, under / length, np.float32(above > slack),
                np.float32(under > slack), np.float32(min(above, under) > slack),
                np.float32(abs(above) < slack), np.float32(abs(under) < slack),
                abs(above - under) / length, np.float32(max(abs(above), abs(under)) < slack),
                np.float32(max(above, under) < slack), cosine,
            )  # fmt: skip
            for term in range(11):
                out[e, term] += weight * terms[term]
        out[e, 11] = np.log(least)

        lines = 2 * max(counts[0], counts[1])
        for k in range(lines):
            i, j = samples[0, k % counts[0]], samples[1, (k * 11 + k // counts[0] * 5) % counts[1]]
            crossed = 0.0
            for step in range(_LINE_STEPS):
                t = (step + 0.1 + 0.8 * (k * 0.618034 % 1)) / _LINE_STEPS
                column = int(pixels[i, 0] + t * (pixels[j, 0] - pixels[i, 0]))
                row = int(pixels[i, 1] + t * (pixels[j, 1] - pixels[i, 1]))
                beyond = depths[row, column] - 1 / ((1 - t) / pixels[i, 2] + t / pixels[j, 2])
                owner = region_of_cell[cells[row, column]]
                is_own = owner == pairs[e, 0] or owner == pairs[e, 1]
                if depths[row, column] == 0:
                    kind = 12
                elif beyond > _ON_SURFACE:
                    kind, crossed = 13 if is_own else 14, 1.0
                else:
                    kind = -1 if is_own else 15 if beyond < -_ON_SURFACE else 17
                if kind >= 0:
                    out[e, kind] += 1 / (lines * _LINE_STEPS)
                if kind == 13 or kind == 14:
                    out[e, 18] += min(beyond, 20.0) / (10 * lines * _LINE_STEPS)
            out[e, 16] += crossed / lines
    return out
