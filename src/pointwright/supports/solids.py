"""The fitted parts as triangle meshes, for viewers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from plyfile import PlyData, PlyElement

from pointwright.geometry.cylinders import Cylinder
from pointwright.io.atomic import replacing
from pointwright.supports.face import Fitted
from pointwright.supports.plates import Plate
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import Judged, Placement

STATUS_COLOURS = {"pass": "#2E8B6A", "fail": "#C8321E", "unknown": "#D99A00"}
_SHIELD_PLATE = 0.05
_SIDES = 16


class Prism(NamedTuple):
    """A solid between two rings of corners."""

    rings: np.ndarray
    """(2, K, 3)."""

    @property
    def triangles(self) -> np.ndarray:
        """(T, 3) rows of the corners, counted through both rings, anticlockwise from outside."""
        count = self.rings.shape[1]
        this, fan = np.arange(count), np.arange(1, count - 1)
        following = (this + 1) % count
        corners = [
            (this, following, following + count),
            (this, following + count, this + count),
            (0 * fan, fan + 1, fan),
            (0 * fan + count, fan + count, fan + 1 + count),
        ]
        return np.concatenate([np.column_stack(three) for three in corners])

    @property
    def edges(self) -> np.ndarray:
        """(2 E, 3) the ends of the lines that outline it: both rings, and four between them."""
        around = np.stack([self.rings, np.roll(self.rings, 1, axis=1)], axis=2)
        between = self.rings[:, :: self.rings.shape[1] // 4].swapaxes(0, 1)
        return np.concatenate([around.reshape(-1, 3), between.reshape(-1, 3)])


def leg_prisms(leg: Cylinder) -> list[Prism]:
    """One for each stage, as far as the scan shows it."""
    turn = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)]) @ leg.frame[:2]
    joints = leg.centre + leg.ends[:, None, None] * leg.axis
    return [Prism(joints[at : at + 2] + radius * circle) for at, radius in enumerate(leg.radii)]


def plate_prism(plate: Plate, width: float, thickness: float) -> Prism:
    """A slab of the sheet's width, over the length of the plate that was seen."""
    (back, front), half = plate.span, width / 2
    outline = np.array([[back, -half], [front, -half], [front, half], [back, half]])
    level = plate.plane.coefficients[0] + outline @ plate.plane.coefficients[1:]
    corners = plate.pose.placed(np.column_stack([outline, level]))
    return Prism(np.array([corners, corners + thickness * plate.normal]))


def prisms_of(one: Fitted, sheet: Sheet) -> list[Prism]:
    legs = (*one.stand.legs, *one.stand.rear) if one.stand else ()
    plates = ((one.canopy, sheet.canopy_thickness_m), (one.shield, _SHIELD_PLATE))
    return [
        *(prism for leg in legs for prism in leg_prisms(leg)),
        *(plate_prism(plate, sheet.canopy_width_m, thick) for plate, thick in plates if plate),
    ]


def write_mesh(judged: Judged, sheet: Sheet, placement: Placement, path: Path) -> None:
    """Write one PLY mesh, whose vertices have their support's number and its status's colour."""
    types = [*((axis, "f8") for axis in "xyz"), *((c, "u1") for c in ("red", "green", "blue"))]
    vertices: list[tuple[float, ...]] = []
    triangles = [np.empty((0, 3), int)]
    for support, one in zip(judged.survey.supports, judged.fitted, strict=True):
        colour = bytes.fromhex(STATUS_COLOURS[support.status][1:])
        for prism in prisms_of(one, sheet):
            triangles.append(prism.triangles + len(vertices))
            corners = placement.in_scan(prism.rings.reshape(-1, 3)).tolist()
            vertices += [(*corner, *colour, support.number) for corner in corners]
    faces = np.empty(sum(map(len, triangles)), [("vertex_indices", "i4", 3)])
    faces["vertex_indices"] = np.concatenate(triangles)
    elements = [
        PlyElement.describe(np.array(vertices, [*types, ("scalar_support", "i4")]), "vertex"),
        PlyElement.describe(faces, "face"),
    ]
    with replacing(path) as temporary, temporary.open("wb") as stream:
        PlyData(elements, byte_order="<").write(stream)
