"""Finding the table or floor that things stand on, at any tilt and among other planes.

Of the large planes, the support is the one that carries things: groups of points that touch it and
lie within its outline. An object's own face carries nothing.
"""

from dataclasses import dataclass

import numpy as np

from pointwright.complete.planar_faces import MIN_TABLE_HEIGHT_M, PlanarFace, find_planar_faces
from pointwright.geometry.least_squares import robust_deviation
from pointwright.geometry.sampling import random_subsample
from pointwright.geometry.transforms import levelling_transform

_SAMPLE_POINTS = 5000
_FEWEST_POINTS = 200
_MIN_WITHIN, _MIN_FURNITURE_WITHIN = 0.6, 0.2
_FURNITURE_EVIDENCE = 0.005  # Furniture counts as much as small things with this share of points.
_LEVEL_COSINE = np.cos(np.radians(30))
_SIDEWAYS_COSINE = np.cos(np.radians(75))
_PARALLEL_COSINE = np.cos(np.radians(8))
_SQUARE_COSINE = np.sin(np.radians(12))
_CLEARANCE_DEVIATIONS = 3.5
_OBJECT_DEVIATIONS = 7.0
_MIN_SHARE_OVER = 0.3
_MIN_BARE_SHARE = 0.9

# Sizes in metres.
_MIN_TABLE_LENGTH = 0.45
_MIN_TRAY_LENGTH = 0.2  # A support this small counts only if nothing else is attached to it.
_MIN_WALL_LENGTH = 0.6
_MIN_FURNITURE_HEIGHT = 0.55


@dataclass(frozen=True)
class TableTop:
    """The table or floor of a scene.

    Attributes:
        levelling: (3, 3) the smallest rotation that makes it level. All else is in that frame.
        centre: (3,) a point in its middle.
        outline: (16, 3) a line's normal and offset for each of its sides, from `centre`.
        walls: (K, 4) the same for planes that bound the scene, facing it.
        surface: (2, 6) quadratics in x and y: its height, and the deviation of its noise.
        spacing: the distance between neighbours in the sample that it was found in.
        is_table: whether a floor shows beneath it.
        carries_things: whether things may stand within it, of which it is not just a part.
        carries_furniture: whether most of that is too large to be an object on a table.
    """

    levelling: np.ndarray
    centre: np.ndarray
    outline: np.ndarray
    walls: np.ndarray
    surface: np.ndarray
    spacing: float
    is_table: bool
    carries_things: bool
    carries_furniture: bool

    @property
    def length(self) -> float:
        """Its greatest width."""
        return float((self.outline[:8, 2] + self.outline[8:, 2]).max())

    def carries(self, xyz: np.ndarray) -> bool:
        """Return whether an object's (N, 3) points stand over it, and clear of its noise."""
        least = 0 if self.carries_furniture else _MIN_SHARE_OVER
        is_over = np.mean(self.measure_insets(xyz) > -self.spacing) > least
        return bool(is_over and np.mean(self.measure_heights(xyz, _OBJECT_DEVIATIONS) > 0) > 0.2)

    def measure_heights(self, xyz: np.ndarray, deviations: float = 0.0) -> np.ndarray:
        """Return how far (N, 3) points lie above it, less so many deviations of its noise."""
        x, y, z = ((xyz[:, axis] - self.centre[axis]).astype(np.float32) for axis in range(3))
        a, b, c, d, e, f = (self.surface[0] + deviations * self.surface[1]).astype(np.float32)
        return np.asarray(z - (a + x * (b + d * x + f * y) + y * (c + e * y)))

    def measure_insets(self, xyz: np.ndarray) -> np.ndarray:
        """Return how far within its outline (N, 3) points lie. It is negative outside."""
        local = (xyz[:, :2] - self.centre[:2]).astype(np.float32)
        return np.asarray((self.outline[:, 2:] - self.outline[:, :2] @ local.T).min(axis=0))

    def find_raised(self, xyz: np.ndarray) -> np.ndarray:
        """Return the rows of (N, 3) points that lie clear above it, and before its walls."""
        rows = np.flatnonzero(self.measure_heights(xyz, _CLEARANCE_DEVIATIONS) > 0)
        for wall in self.walls:
            rows = rows[xyz.take(rows, axis=0) @ wall[:3] > wall[3] + self.centre @ wall[:3]]
        return rows


def find_support(
    xyz: np.ndarray, sensor: np.ndarray, metre: float, up_is_given: bool
) -> TableTop | None:
    """Return the table or floor of (N, 3) points, or None if no plane can be one.

    Args:
        metre: the length of a metre in the points' unit.
        up_is_given: the user has said that z is nearer to up than to level.
    """
    if len(xyz) < _FEWEST_POINTS:
        return None
    points = random_subsample(xyz, _SAMPLE_POINTS)
    middle = np.median(points, axis=0)
    faces = find_planar_faces(points - middle, metre)
    is_optical = not up_is_given and is_optical_frame(points - sensor)
    candidates = []
    for face in faces:
        others = [one for one in faces if one is not face]
        large = [one for one in others if one.length >= _MIN_WALL_LENGTH or one.share > face.share]
        for side in (face, face.flip()):
            if not (prior := _weigh_side(side, sensor - middle, is_optical, up_is_given)):
                continue
            carried = side.find_carried(large, _MIN_WITHIN)
            evidence = carried.mean()
            # Furniture has large faces of its own, and hides the floor behind it.
            if side.hanging_share < 0.05 * side.share and side.length > _MIN_WALL_LENGTH:
                bulky = side.find_carried([], _MIN_FURNITURE_WITHIN)
                evidence = max(evidence, _FURNITURE_EVIDENCE * bulky.any())
                carried = carried if carried.any() else bulky
            if evidence or side.share > max(0.1, 3 * side.hanging_share):
                candidates.append((prior * np.sqrt(side.share) * (evidence + 1e-4), side, carried))
    if not candidates:
        return None
    _, best, carried = max(candidates, key=lambda candidate: candidate[0])
    for _, side, on_side in sorted(candidates, key=lambda candidate: candidate[0]):
        if side is not best and side.normal @ best.normal > _PARALLEL_COSINE:
            is_above = np.median(best.heights[side.inliers]) > 0
            upper, lower = (side, best) if is_above else (best, side)
            is_over = np.median(lower.insets[upper.inliers]) > 0
            if is_above and on_side.any() and _is_table_on(upper, lower):
                best, carried = side, on_side
            elif not is_above and not _is_table_on(upper, lower) and is_over:
                best, carried = side, carried | on_side | upper.inliers
    return _describe_support(best, carried, faces, middle, is_optical)


def is_optical_frame(rays: np.ndarray) -> bool:
    """Return whether (N, 3) offsets from the sensor lie ahead along z, as a camera's do."""
    return bool(np.mean(rays[:, 2] > 0.4 * np.linalg.norm(rays, axis=1)) > 0.98)


def _weigh_side(side: PlanarFace, sensor: np.ndarray, is_optical: bool, up_is_given: bool) -> float:
    """Return how likely a face is to point up, by the axes and the sensor; 0 rules it out."""
    _, down, up = side.normal
    sample = side.sample
    above = side.heights[(side.heights > sample.bands) & (side.insets > -2 * sample.spacing)]
    things = np.median(above) if len(above) else 0
    if len(above) and not is_optical and up < _SIDEWAYS_COSINE:
        # An origin on the floor is no sensor that sees legs standing on a table's underside.
        things = 1.1 * above.max()
    clear = max(0.1 * np.linalg.norm(sensor), things)
    is_seen = sensor @ side.normal - side.offset > clear
    if up > _LEVEL_COSINE:
        return 0.1 if is_optical and not is_seen else 1.0
    if not is_seen or (up_is_given and up < 0.1):
        return 0.0
    # A camera is seldom upside down, and a wall leans towards the top of its image.
    return float(np.clip(0.6 - 2 * down if is_optical else 0.2 + up, 0.1, 1))


def _is_table_on(upper: PlanarFace, lower: PlanarFace) -> bool:
    """Return whether a level face is a table above a floor, and not a box or tray on a table."""
    height = np.median(lower.heights[upper.inliers]) / upper.sample.metre
    is_large = upper.length >= _MIN_WALL_LENGTH or upper.share > lower.share
    return bool(height > MIN_TABLE_HEIGHT_M and is_large)


def _describe_support(
    face: PlanarFace,
    carried: np.ndarray,
    faces: list[PlanarFace],
    middle: np.ndarray,
    is_optical: bool,
) -> TableTop:
    """Fit the face's surface, and find its walls and what kind of things it carries."""
    sample, levelling = face.sample, levelling_transform(face.normal)[:3, :3]
    centre = sample.xyz[face.inliers].mean(axis=0)
    raised, walls = face.heights > 1.5 * sample.bands, []
    for other in faces:
        wall = other if other.normal @ centre > other.offset else other.flip()
        is_square = abs(wall.normal @ face.normal) < _SQUARE_COSINE
        if is_square and other.length >= _MIN_WALL_LENGTH:
            band = 1.2 * np.median(sample.bands[wall.inliers])
            if np.mean(wall.heights[face.inliers | carried] < -band) < 0.02:
                walls.append([*levelling @ wall.normal, wall.offset + band - wall.normal @ centre])
                raised &= wall.heights > band
    raised &= face.insets > -2 * sample.spacing

    tall = raised & (face.heights > _MIN_FURNITURE_HEIGHT * sample.metre)
    parallel = [one for one in faces if abs(one.normal @ face.normal) > _PARALLEL_COSINE]
    tops = [one for one in parallel if np.median(face.heights[one.inliers]) > 0]
    is_table = any(
        _is_table_on(face, one if one.normal @ face.normal > 0 else one.flip()) for one in parallel
    )
    is_furniture = tall.sum() > 0.1 * raised.sum() or any(_is_table_on(one, face) for one in tops)

    if carried.any():
        is_apart = is_table or _is_apart_from(face, carried, raised, is_optical)
    else:  # Flat or small things do not show in the sample.
        may_be_level = is_optical or face.normal[2] > _LEVEL_COSINE
        is_bare = face.share > _MIN_BARE_SHARE and face.hanging_share < 0.005 and may_be_level
        is_apart = face.length > _MIN_TABLE_LENGTH and (is_table or is_bare)

    directions, reach = face.outline
    outline = np.column_stack([directions @ levelling[:2].T, reach - directions @ centre])
    return TableTop(
        levelling=levelling,
        centre=levelling @ (middle + centre),
        outline=outline.astype(np.float32),
        walls=np.reshape(walls, (-1, 4)),
        surface=_fit_surface((sample.xyz[face.inliers] - centre) @ levelling.T, sample.spacing),
        spacing=sample.spacing,
        is_table=is_table,
        carries_things=bool(is_apart),
        carries_furniture=bool(is_furniture) and not is_table,
    )


def _is_apart_from(
    face: PlanarFace, carried: np.ndarray, raised: np.ndarray, is_optical: bool
) -> bool:
    """Return whether a face is a table or floor, and not one object with what it carries.

    A cabinet's front carries handles, a crate's bottom lies within its sides, and a lid has a knob.
    """
    directions, reach = face.outline
    things = (directions @ face.sample.xyz[raised | carried].T).max(axis=1)
    is_open = np.mean(reach - things > face.sample.spacing) > 0.4
    if face.length < _MIN_TABLE_LENGTH:
        width = (things[:8] + things[8:]).max() / face.sample.metre
        is_wide = face.length > max(_MIN_TRAY_LENGTH, 2 * width)
        return bool(is_open and is_wide and face.hanging_share < 0.01)
    may_be_upright = not is_optical and face.normal[2] < _LEVEL_COSINE
    most_hanging = (0.5 if may_be_upright else 3) * carried.mean()
    return bool(is_open and face.hanging_share < max(most_hanging, 0.05 * face.share))


def _fit_surface(xyz: np.ndarray, spacing: float) -> np.ndarray:
    """Return quadratics for the height and the noise of a table's points. Cameras bend planes."""
    scale = np.abs(xyz[:, :2]).max()
    x, y = xyz[:, :2].T / scale
    design = np.column_stack([np.ones(len(xyz)), x, y, x * x, y * y, x * y])
    height = np.linalg.lstsq(design, xyz[:, 2])[0]
    errors = np.abs(xyz[:, 2] - design @ height)
    errors = errors.clip(0, 4 * robust_deviation(errors))
    noise = np.append(np.linalg.lstsq(design[:, :3], errors * np.sqrt(np.pi / 2))[0], [0, 0, 0])
    # A steep slope must not take the noise to zero at one end.
    noise[0] += max(0.6 * noise[0] - (design @ noise).min(), 0) + 0.01 * spacing
    return np.array([height, noise]) / scale ** np.array([0, 1, 1, 2, 2, 2])
