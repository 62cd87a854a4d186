"""The fitted parts of a face as solids: a PLY mesh for other viewers, and outlines for the report.

Each solid is a prism, given as a (2, K, 3) array of the corners of its two ends.
"""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.mesh import join_meshes, loft, unit_circle
from pointwright.io.atomic import atomic_write
from pointwright.io.columns import build_table
from pointwright.supports.face import FittedSupport
from pointwright.supports.plates import Plate
from pointwright.supports.points import ScanTransform
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace

STATUS_COLOURS = {"pass": "#1B7562", "fail": "#A81C14", "unknown": "#B07A00"}
_SHIELD_THICKNESS_M = 0.05  # Only for drawing: neither the sheet nor the scan gives it.
_LEG_SIDES = 16
_CHANNELS = ("red", "green", "blue")


def write_mesh(face: CheckedFace, sheet: Sheet, transform: ScanTransform, path: Path) -> None:
    """Write one PLY mesh. Each vertex has its support's number and the colour of its status."""
    supports = face.survey.supports
    meshes = [join_meshes(map(loft, _support_prisms(one, sheet))) for one in face.fitted]
    sizes = [len(mesh.vertices) for mesh in meshes]
    whole = join_meshes(meshes)

    colours = [list(bytes.fromhex(STATUS_COLOURS[support.status][1:])) for support in supports]
    columns = dict(zip(_CHANNELS, np.array(colours, "u1").repeat(sizes, axis=0).T, strict=True))
    numbers = np.array([support.number for support in supports], "i4")
    columns["scalar_support"] = numbers.repeat(sizes)
    vertices = build_table(transform.to_scan(whole.vertices), columns)
    faces = whole.faces.view([("vertex_indices", "i4", 3)]).ravel()
    elements = PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")
    header = f"{PlyData(elements, byte_order='<').header}\n".encode()
    # plyfile would write the faces one at a time. Each row starts with its count of corners.
    rows = np.insert(whole.faces.astype("<i4").view("u1"), 0, 3, axis=1)
    with atomic_write(path) as temporary:
        temporary.write_bytes(header + vertices.tobytes() + rows.tobytes())


def outline_parts(support: FittedSupport, sheet: Sheet) -> list[np.ndarray]:
    """Return, for each solid of a support, the (2 E, 3) ends of the E lines that outline it.

    The lines run around both ends of the solid, and four run between the ends.
    """
    outlines = []
    for prism in _support_prisms(support, sheet):
        around = np.stack([prism, np.roll(prism, 1, axis=1)], axis=2)
        between = prism[:, :: prism.shape[1] // 4].swapaxes(0, 1)
        outlines.append(np.concatenate([around.reshape(-1, 3), between.reshape(-1, 3)]))
    return outlines


def _support_prisms(support: FittedSupport, sheet: Sheet) -> list[np.ndarray]:
    """Return the prisms of the legs, the canopy and the shield, as far as they were fitted."""
    sheet = support.sheet or sheet
    legs = (*support.pair.legs, *support.pair.rear) if support.pair else ()
    prisms = [prism for leg in legs for prism in _leg_prisms(leg)]
    if support.canopy:
        prisms.append(_plate_prism(support.canopy, sheet.canopy_width_m, sheet.canopy_thickness_m))
    if support.shield:
        prisms.append(_plate_prism(support.shield, sheet.canopy_width_m, _SHIELD_THICKNESS_M))
    return prisms


def _leg_prisms(leg: Cylinder) -> list[np.ndarray]:
    """Return a prism for each stage of a leg."""
    ring = unit_circle(_LEG_SIDES) @ leg.frame[:2]
    joints = leg.centre + leg.ends[:, None, None] * leg.axis
    return [joints[stage : stage + 2] + radius * ring for stage, radius in enumerate(leg.radii)]


def _plate_prism(plate: Plate, width: float, thickness: float) -> np.ndarray:
    """Return a slab on top of a plate, over the length of it that the scan shows."""
    back, front = plate.span
    half = width / 2
    outline = np.array([[back, -half], [front, -half], [front, half], [back, half]])
    level = plate.plane.coefficients[0] + outline @ plate.plane.coefficients[1:]
    corners = plate.frame.to_parent(np.column_stack([outline, level]))
    return np.array([corners, corners + thickness * plate.normal])
