"""Writing a scene as a self-contained HTML page. The templates escape all text."""

import zlib
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

import pointwright
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.io.atomic import atomic_write
from pointwright.options import spell_flags
from pointwright.report.palette import hex_to_rgb
from pointwright.report.scene import Scene, SceneTransform


class EncodedScene(NamedTuple):
    """A scene in the form that a page's JavaScript reads."""

    settings: dict[str, object]
    packed: bytes
    """The compressed points."""
    rows: np.ndarray
    """The scene's row of each packed point."""


def write_page(template: str, scene: Scene, path: Path, **values: object) -> None:
    """Write one of the templates in `pages`, with a viewer that holds the scene's points."""
    encoded = encode_scene(scene)
    data = encoded.settings | {"packed": b64encode(encoded.packed).decode()}
    text = render_page(template, **values | {"scene": scene, "data": data})
    with atomic_write(path) as temporary:
        temporary.write_text(text, "utf-8", errors="replace")


def render_page(template: str, **values: object) -> str:
    """Return one of the templates in `pages`, filled in with the values."""
    pages = Environment(
        loader=PackageLoader("pointwright.report", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["spell_flags"] = spell_flags
    return pages.get_template(template).render(values, version=pointwright.__version__)


_MORTON_CELLS = 2**16
_MAX_REACH_BOXES = 500  # Times the box. Points farther out would overflow a 32-bit coordinate.
_SPACING_STRIDE = 6


def encode_scene(scene: Scene) -> EncodedScene:
    """Return the scene's settings, and its points in Morton order, without the farthest strays."""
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
    settings: dict[str, object] = {
        "count": len(rows),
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
            "rotation": rotation.tolist(),
        },
        "colourings": [
            {
                "key": one.key,
                "title": one.title,
                "table": one.table.tolist(),
                "ends": one.bar and one.bar.ends,
            }
            for one in scene.colourings
        ],
        "lines": [
            {"ends": ends.round(4).ravel().tolist(), "pixels": pixels, "colour": colour.tolist()}
            for entry, ends, pixels in scene.lines
            for colour in hex_to_rgb([entry.colour])
        ],
        "marks": [mark._replace(xyz=mark.xyz.tolist())._asdict() for mark in scene.marks],
    }
    return EncodedScene(settings, _compress_points(quantised, planes), rows)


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


def _compress_points(quantised: np.ndarray, planes: list[np.ndarray]) -> bytes:
    """Return (N, 3) int32 positions and (N,) byte `planes` in the form that `points.js` reads.

    The steps are delta coding, zigzag coding, splitting into planes of bytes, and zlib.
    """
    moves = np.diff(quantised, axis=0, prepend=np.zeros((1, 3), np.int32))
    unsigned = (moves << 1 ^ moves >> 31).astype("<i4")
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    changes = [np.diff(plane, prepend=np.uint8(0)) for plane in planes]
    chunks = [packer.compress(plane.tobytes()) for plane in (*unsigned.view(np.uint8).T, *changes)]
    return b"".join([*chunks, packer.flush()])
