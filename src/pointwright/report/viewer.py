"""A scene as the data of `pages/viewer.html`, which any page may include."""

import zlib
from base64 import b64encode

import numpy as np

from pointwright.report.framing import few, inside
from pointwright.report.palette import as_bytes
from pointwright.report.scene import Coordinates, Scene

_CELLS = 2**16
_REACH = 500  # Times the box. Strays farther out would not fit the 32 bits of a coordinate.
_APART = 6


def viewer_data(scene: Scene) -> dict[str, object]:
    """What `viewer.html` takes as `data`, beside the `scene` itself."""
    size = float(np.ptp(scene.box, axis=0).max()) or 1.0
    rows = np.flatnonzero(inside(scene.xyz, scene.box + _REACH * size * np.array([[-1], [1]])))
    rows = rows[_along_a_curve((scene.xyz.take(rows, axis=0) - scene.box[0]) / size)]
    xyz = scene.xyz.take(rows, axis=0)
    spacing = _spacing(xyz) or size / 100

    # A round number of the scan's own units, so that a point's coordinates read as in its file.
    origin, metres, rotation = scene.coordinates or Coordinates(np.zeros(3), np.ones(3))
    decimals = np.ceil(-np.log10(max(spacing / 10, size / 1e5) / metres))
    steps, rounded = 10**-decimals, np.rint(origin * 10**decimals) / 10**decimals
    whole = np.rint((xyz / metres + (origin - rounded)) / steps).astype(np.int32)

    panels = sum(panel.rows.astype(np.uint8) << bit for bit, panel in enumerate(scene.panels))
    planes = [np.take(codes, rows) for codes in (panels, *(one.codes for one in scene.colourings))]
    return {
        "count": len(rows),
        "packed": _packed(whole, planes),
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
            for colour in as_bytes([entry.colour])
        ],
        "marks": [mark._replace(xyz=mark.xyz.tolist())._asdict() for mark in scene.marks],
    }


def _along_a_curve(unit: np.ndarray) -> np.ndarray:
    """The Morton order of (N, 3) points from 0 to 1.

    Neighbours in it are near in space, so they pack well, and every k-th is an even sample.
    """
    numbers = np.arange(_CELLS)
    spread = np.sum([(numbers >> bit & 1) << 3 * bit for bit in range(16)], axis=0)
    x, y, z = (spread.take((axis.clip(0, 1) * (_CELLS - 1)).astype(np.intp)) for axis in unit.T)
    return np.argsort(x | y << 1 | z << 2)


def _spacing(ordered: np.ndarray) -> float:
    """The usual distance between neighbours on a surface, or 0 for too few different points."""
    starts = few(np.arange(len(ordered) - _APART))
    gaps = np.linalg.norm(ordered[starts + _APART] - ordered[starts], axis=1)
    return float(np.median(gaps[gaps > 0]) / np.sqrt(_APART)) if gaps.any() else 0.0


def _packed(whole: np.ndarray, planes: list[np.ndarray]) -> str:
    """Planes of bytes, each holding differences from the point before. `points.js` reads them."""
    moves = np.diff(whole, axis=0, prepend=np.zeros((1, 3), np.int32))
    unsigned = (moves << 1 ^ moves >> 31).astype("<i4")  # Small either way stays small.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    changes = [np.diff(plane, prepend=np.uint8(0)) for plane in planes]
    chunks = [packer.compress(plane.tobytes()) for plane in (*unsigned.view(np.uint8).T, *changes)]
    return b64encode(b"".join([*chunks, packer.flush()])).decode()
