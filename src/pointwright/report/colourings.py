"""The colourings that one or two scans support, and the reader's choice among them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import is_numeric_column
from pointwright.report import values
from pointwright.report.labels import (
    NO_LABEL,
    Labels,
    Names,
    class_colourings,
    error_colouring,
    follow_asprs,
)
from pointwright.report.scene import Colouring

NEEDS = {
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


class Naming(NamedTuple):
    """The classes of the labels and of the truth, where the user has given them."""

    labels: Names | None
    truth: Names | None


def colour_by_legends(
    clouds: Sequence[PointCloud], truths: Sequence[np.ndarray | None], naming: Naming
) -> list[Colouring]:
    """Return the colourings that have a legend, for the clouds' points one after another."""
    confidence = _gather(clouds, lambda cloud: cloud.confidence)
    found = _by_labels(clouds, truths, naming, confidence)
    if (seen := _gather(clouds, seen_rows)) is not None:
        found.insert(0, values.by_seen(seen, _gather(clouds, _reliable)))
    return found


def colour_by_values(clouds: Sequence[PointCloud]) -> list[Colouring]:
    """Return the colourings by confidence, intensity and own colour that the clouds support."""
    found = []
    confidence = _gather(clouds, lambda cloud: cloud.confidence)
    if confidence is not None and np.isfinite(confidence).any():
        found.append(values.by_confidence(confidence))
    if (intensity := _gather(clouds, _varying_intensity)) is not None:
        found.append(values.by_intensity(intensity))
    if (rgb := _gather(clouds, _shares_of_full_colour)) is not None:
        found.append(values.by_own_colour(rgb))
    return found


def _gather(
    clouds: Sequence[PointCloud], get: Callable[[PointCloud], np.ndarray | None]
) -> np.ndarray | None:
    return _joined(clouds, [get(cloud) for cloud in clouds], np.nan)


def seen_rows(cloud: PointCloud) -> np.ndarray | None:
    """Which points of a completed cloud were measured. None for any other cloud."""
    seen, reliable = cloud.field("seen"), cloud.field("reliable")
    if seen is None or reliable is None or not all(map(is_numeric_column, (seen, reliable))):
        return None
    return np.asarray(seen != 0) if seen.any() else None


def chosen(colourings: Sequence[Colouring], key: str | None, scan: str) -> Colouring:
    by_key = {colouring.key: colouring for colouring in colourings}
    if key is not None and key not in by_key:
        raise DataError(f"--colour {key} needs {NEEDS[key]}; {scan} allows {', '.join(by_key)}")
    return by_key[key or next(usual for usual in _DEFAULTS if usual in by_key)]


def _by_labels(
    clouds: Sequence[PointCloud],
    truths: Sequence[np.ndarray | None],
    naming: Naming,
    confidence: np.ndarray | None,
) -> list[Colouring]:
    own = [cloud.labels if cloud.is_labelled else None for cloud in clouds]
    found = {
        key: Labels.of(ids, names)
        for key, parts, names in (("label", own, naming.labels), ("truth", truths, naming.truth))
        if (ids := _joined(clouds, parts, NO_LABEL)) is not None
    }
    asprs = (
        naming.labels is None
        and "label" in found
        and any(cloud.label_name == "classification" for cloud in clouds)
        and follow_asprs(found["label"], confidence)
    )
    colourings = class_colourings(found, asprs)
    if len(found) == 2:
        colourings.append(error_colouring(found["label"], found["truth"], confidence))
    return colourings


def _joined(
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


def _reliable(cloud: PointCloud) -> np.ndarray | None:
    return None if seen_rows(cloud) is None else cloud.field("reliable")


def _varying_intensity(cloud: PointCloud) -> np.ndarray | None:
    if (intensity := cloud.intensity) is None:
        return None
    finite = intensity[np.isfinite(intensity)]
    return intensity if (finite != finite[:1]).any() else None


def _shares_of_full_colour(cloud: PointCloud) -> np.ndarray | None:
    rgb = cloud.colour
    if rgb is None or not (peak := rgb.max(initial=0, where=np.isfinite(rgb))):
        return None
    # No format records the scale: LAS files often hold 8 bits in their 16.
    return np.asarray(rgb / next((full for full in (1, 255, 65535) if peak <= full), peak))
