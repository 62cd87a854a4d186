"""The colourings that one or two scans support, and the reader's choice among them."""

from collections.abc import Callable, Sequence

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import is_numeric_column
from pointwright.report import values
from pointwright.report.labels import (
    NO_LABEL,
    ClassNames,
    IndexedLabels,
    colour_by_classes,
    colour_by_error,
    may_be_asprs,
)
from pointwright.report.scene import Colouring

COLOURINGS = {
    "seen": "a result of `complete`",
    "label": "labels",
    "truth": "a field original_label, or --truth",
    "error": "labels, and a field original_label or --truth",
    "confidence": "a field confidence, as `segment` writes",
    "rgb": "a colour for each point",
    "height": "nothing",
    "intensity": "an intensity that varies",
}
"""Each colouring, in the order of a page's list."""
_DEFAULTS = ("seen", "label", "rgb", "height")


def colour_by_legends(
    clouds: Sequence[PointCloud], truths: Sequence[np.ndarray | None], naming: ClassNames
) -> list[Colouring]:
    """Return the colourings that have a legend, for the clouds' points one after another."""
    confidence = _gather(clouds, lambda cloud: cloud.confidence)
    found = _colour_by_labels(clouds, truths, naming, confidence)
    if (seen := _gather(clouds, get_seen_mask)) is not None:
        found.insert(0, values.colour_by_seen(seen, _gather(clouds, _get_reliable)))
    return found


def colour_by_values(clouds: Sequence[PointCloud]) -> list[Colouring]:
    """Return the colourings by confidence, intensity and own colour that the clouds support."""
    found = []
    confidence = _gather(clouds, lambda cloud: cloud.confidence)
    if confidence is not None and np.isfinite(confidence).any():
        found.append(values.colour_by_confidence(confidence))
    if (intensity := _gather(clouds, _get_varying_intensity)) is not None:
        found.append(values.colour_by_intensity(intensity))
    if (rgb := _gather(clouds, _get_unit_rgb)) is not None:
        found.append(values.colour_by_rgb(rgb))
    return found


def _gather(
    clouds: Sequence[PointCloud], get: Callable[[PointCloud], np.ndarray | None]
) -> np.ndarray | None:
    return _concatenate(clouds, [get(cloud) for cloud in clouds], np.nan)


def get_seen_mask(cloud: PointCloud) -> np.ndarray | None:
    """Which points of a completed cloud were measured. None for any other cloud."""
    seen, reliable = cloud.field("seen"), cloud.field("reliable")
    if seen is None or reliable is None or not all(map(is_numeric_column, (seen, reliable))):
        return None
    return np.asarray(seen != 0) if seen.any() else None


def choose_colouring(colourings: Sequence[Colouring], key: str | None, scan: str) -> Colouring:
    by_key = {colouring.key: colouring for colouring in colourings}
    if key is not None and key not in by_key:
        raise DataError(
            f"--colour {key} needs {COLOURINGS[key]}; {scan} allows {', '.join(by_key)}"
        )
    return by_key[key or next(usual for usual in _DEFAULTS if usual in by_key)]


def _colour_by_labels(
    clouds: Sequence[PointCloud],
    truths: Sequence[np.ndarray | None],
    naming: ClassNames,
    confidence: np.ndarray | None,
) -> list[Colouring]:
    own = [cloud.labels if cloud.is_labelled else None for cloud in clouds]
    found = {
        key: IndexedLabels.of(ids, names)
        for key, parts, names in (("label", own, naming.labels), ("truth", truths, naming.truth))
        if (ids := _concatenate(clouds, parts, NO_LABEL)) is not None
    }
    asprs = (
        naming.labels is None
        and "label" in found
        and any(cloud.label_name == "classification" for cloud in clouds)
        and may_be_asprs(found["label"], confidence)
    )
    colourings = colour_by_classes(found, asprs)
    if len(found) == 2:
        colourings.append(colour_by_error(found["label"], found["truth"], confidence))
    return colourings


def _concatenate(
    clouds: Sequence[PointCloud], parts: Sequence[np.ndarray | None], absent: float
) -> np.ndarray | None:
    """The clouds' values one after another, in the type of `absent`. None if no cloud has any."""
    given = [part for part in parts if part is not None]
    if not given:
        return None
    return np.concatenate(
        [
            np.full((len(cloud), *given[0].shape[1:]), absent) if part is None else part
            for cloud, part in zip(clouds, parts, strict=True)
        ],
        dtype=type(absent),
    )


def _get_reliable(cloud: PointCloud) -> np.ndarray | None:
    return None if get_seen_mask(cloud) is None else cloud.field("reliable")


def _get_varying_intensity(cloud: PointCloud) -> np.ndarray | None:
    if (intensity := cloud.intensity) is None:
        return None
    finite = intensity[np.isfinite(intensity)]
    return intensity if (finite != finite[:1]).any() else None


def _get_unit_rgb(cloud: PointCloud) -> np.ndarray | None:
    rgb = cloud.colour
    if rgb is None or not (peak := rgb.max(initial=0, where=np.isfinite(rgb))):
        return None
    # No format records the scale: LAS files often hold 8 bits in their 16.
    return np.asarray(rgb / next((full for full in (1, 255, 65535) if peak <= full), peak))
