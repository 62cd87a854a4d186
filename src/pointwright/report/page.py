"""Writing a scene as a self-contained HTML page. The templates escape all text."""

import zlib
from base64 import b64encode
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

import pointwright
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.io.atomic import atomic_write
from pointwright.options import spell_flags
from pointwright.report.palette import hex_to_rgb
from pointwright.report.scene import Scene, SceneTransform


def write_page(template: str, scene: Scene, path: Path, **values: object) -> None:
    """Fill in one of the templates in `pages`, whose viewer shows the scene."""
    pages = Environment(
        loader=PackageLoader("pointwright.report", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["spell_flags"] = spell_flags
    shared = {"scene": scene, "data": _encode_scene(scene), "version": pointwright.__version__}
    text = pages.get_template(template).render(values | shared)
    with atomic_write(path) as temporary:
        temporary.write_text(text, "utf-8", errors="replace")


_MORTON_CELLS = 2**16
_MAX_REACH_BOXES = 500  # Times the box. Points farther out would overflow a 32-bit coordinate.
_SPACING_STRIDE = 6


def _encode_scene(scene: Scene) -> dict[str, object]:
    """Return the points and the settings that `viewer.html` passes to its JavaScript."""
    size = float(np.ptp(scene.box, axis=0).max()) or 1.0
    rows = np.flatnonzero(
        is_inside_box(scene.xyz, scene.box + _MAX_REACH_BOXES * size * np.array([[-1], [1]]))
    )
    rows = rows[_morton_order((scene.xyz.take(rows, axis=0) - scene.box[0]) / size)]
    xyz = scene.xyz.take(rows, axis=0)
    spacing = _estimate_spacing(xyz) or size / 100

    # The step is a power of ten in the scan's units, so that coordinates read as in its file.
    origin, metres, rotation = scene.coordinates or SceneTransform(np.zeros(3), np.ones(3))
    decimals = np.ceil(-np.log10(max(spacing / 10, size / 1e5) / metres))
    steps, rounded = 10**-decimals, np.rint(origin * 10**decimals) / 10**decimals
    quantised = np.rint((xyz / metres + (origin - rounded)) / steps).astype(np.int32)

    panels = sum(panel.rows.astype(np.uint8) << bit for bit, panel in enumerate(scene.panels))
    planes = [np.take(codes, rows) for codes in (panels, *(one.codes for one in scene.colourings))]
    return {
        "count": len(rows),
        "packed": _compress_points(quantised, planes),
        "step": (steps * metres).tolist(),
        "spacing": spacing,
        "box": scene.box.tolist(),
        "camera": {
            key: np.asarray(value).tolist() for key, value in scene.camera._asdict().items()
        },
        "coordinates": scene.coordinates
        and {
            "origin": rounded.tolist(),
            "step": steps.tolist(),
            "decimals": decimals.tolist(),
            "axes": np.abs(rotation).argmax(axis=0).tolist(),
            "signs": rotation.sum(axis=0).tolist(),
        },
        "colourings": [
            {"title": one.title, "table": one.table.tolist()} for one in scene.colourings
        ],
        "lines": [
            {"ends": ends.round(3).ravel().tolist(), "pixels": pixels, "colour": colour.tolist()}
            for entry, ends, pixels in scene.lines
            for colour in hex_to_rgb([entry.colour])
        ],
        "marks": [mark._replace(xyz=mark.xyz.tolist())._asdict() for mark in scene.marks],
    }


def _morton_order(unit: np.ndarray) -> np.ndarray:
    """Return the Morton order of (N, 3) points from 0 to 1.

    Neighbours in this order are near in space, so their differences compress well, and every k-th
    point is an even sample.
    """
    numbers = np.arange(_MORTON_CELLS)
    spread = np.sum([(numbers >> bit & 1) << 3 * bit for bit in range(16)], axis=0)
    x, y, z = (
        spread.take((axis.clip(0, 1) * (_MORTON_CELLS - 1)).astype(np.intp)) for axis in unit.T
    )
    return np.argsort(x | y << 1 | z << 2)


def _estimate_spacing(ordered: np.ndarray) -> float:
    """Return the usual distance between points in Morton order, or 0 if too few are distinct."""
    starts = sample_for_quantiles(np.arange(len(ordered) - _SPACING_STRIDE))
    gaps = np.linalg.norm(ordered[starts + _SPACING_STRIDE] - ordered[starts], axis=1)
    return float(np.median(gaps[gaps > 0]) / np.sqrt(_SPACING_STRIDE)) if gaps.any() else 0.0


def _compress_points(quantised: np.ndarray, planes: list[np.ndarray]) -> str:
    """Return (N, 3) int32 positions and (N,) byte `planes` as text, which `points.js` reads.

    The steps are delta coding, zigzag coding, splitting into planes of bytes, zlib and Base64.
    """
    moves = np.diff(quantised, axis=0, prepend=np.zeros((1, 3), np.int32))
    unsigned = (moves << 1 ^ moves >> 31).astype("<i4")
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    changes = [np.diff(plane, prepend=np.uint8(0)) for plane in planes]
    chunks = [packer.compress(plane.tobytes()) for plane in (*unsigned.view(np.uint8).T, *changes)]
    return b64encode(b"".join([*chunks, packer.flush()])).decode()
