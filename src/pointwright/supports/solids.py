"""The fitted parts as triangle meshes, for viewers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from plyfile import PlyData, PlyElement

from pointwright.geometry.cylinders import Cylinder
from pointwright.io.atomic import replacing
from pointwright.io.columns import as_table
from pointwright.simulate.solids import circle, join, loft
from pointwright.supports.face import Fitted
from pointwright.supports.plates import Plate
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import Judged, Placement

STATUS_COLOURS = {"pass": "#2E8B6A", "fail": "#C8321E", "unknown": "#D99A00"}
_SHIELD_PLATE = 0.05
_SIDES = 16
_COLOURS = ("red", "green", "blue")


class Prism(NamedTuple):
    """A solid between two rings of corners."""

    rings: np.ndarray
    """(2, K, 3)."""

    @property
    def edges(self) -> np.ndarray:
        """(2 E, 3) the ends of the lines that outline it: both rings, and four between them."""
        around = np.stack([self.rings, np.roll(self.rings, 1, axis=1)], axis=2)
        between = self.rings[:, :: self.rings.shape[1] // 4].swapaxes(0, 1)
        return np.concatenate([around.reshape(-1, 3), between.reshape(-1, 3)])


def leg_prisms(leg: Cylinder) -> list[Prism]:
    """One for each stage, as far as the scan shows it."""
    ring = circle(_SIDES) @ leg.frame[:2]
    joints = leg.centre + leg.ends[:, None, None] * leg.axis
    return [Prism(joints[at : at + 2] + radius * ring) for at, radius in enumerate(leg.radii)]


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
    meshes, numbers, colours = [], [], []
    for support, one in zip(judged.survey.supports, judged.fitted, strict=True):
        meshes.append(join(loft(prism.rings) for prism in prisms_of(one, sheet)))
        numbers.append(support.number)
        colours.append(list(bytes.fromhex(STATUS_COLOURS[support.status][1:])))
    whole, sizes = join(meshes), [len(mesh.vertices) for mesh in meshes]
    columns = dict(zip(_COLOURS, np.array(colours, "u1").repeat(sizes, axis=0).T, strict=True))
    columns["scalar_support"] = np.array(numbers, "i4").repeat(sizes)
    vertices = as_table(placement.in_scan(whole.vertices), columns)
    faces = whole.faces.view([("vertex_indices", "i4", 3)]).ravel()
    elements = PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")
    header = f"{PlyData(elements, byte_order='<').header}\n".encode()
    # plyfile would write the faces one at a time. Each row starts with its count of corners.
    rows = np.insert(whole.faces.astype("<i4").view("u1"), 0, 3, axis=1)
    with replacing(path) as temporary:
        temporary.write_bytes(header + vertices.tobytes() + rows.tobytes())
