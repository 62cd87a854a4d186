"""The data of the 3D viewer in `pages/viewer.html`, which any page may include."""

from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Layer(NamedTuple):
    """Points of one colour, which the reader can switch on and off."""

    name: str
    colour: str
    """As #RRGGBB."""
    xyz: np.ndarray
    """(N, 3) with z up."""
    shown: bool = True
    line_width: int = 0
    """In pixels, if each two rows are the ends of a line."""


class Mark(NamedTuple):
    """A label at a place. `viewer.lookAt(text)` brings it close."""

    text: str
    colour: str
    xyz: np.ndarray


class Camera(NamedTuple):
    target: np.ndarray
    distance: float
    azimuth: float
    """Degrees from x towards y, of the camera as seen from the target."""
    elevation: float


def viewer_scene(
    layers: Sequence[Layer], camera: Camera, point_size: float, marks: Sequence[Mark] = ()
) -> dict[str, object]:
    """What `viewer.html` takes as `scene`. A point costs 8 bytes of the page."""
    layers = [layer for layer in layers if len(layer.xyz)]
    low = np.min([layer.xyz.min(axis=0) for layer in layers], axis=0)
    high = np.max([layer.xyz.max(axis=0) for layer in layers], axis=0)
    step = np.maximum(high - low, 1e-9) / 65535

    def packed(xyz: np.ndarray) -> str:
        return b64encode(np.rint((xyz - low) / step).astype("<u2").tobytes()).decode()

    return {
        "step": step.tolist(),
        "pointSize": point_size,
        "camera": camera._replace(target=(camera.target - low).tolist())._asdict(),
        "layers": [layer._asdict() | {"xyz": packed(layer.xyz)} for layer in layers],
        "marks": [mark._replace(xyz=(mark.xyz - low).tolist())._asdict() for mark in marks],
    }
