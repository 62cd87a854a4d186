"""The ways to colour the points of one or two scans: by completion, labels or a value.

Each function takes the points of the clouds one after another. NaN stands for no value.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import is_numeric_column
from pointwright.geometry.sampling import sample_for_quantiles
from pointwright.io.colour import guess_full_scale
from pointwright.report import palette
from pointwright.report.labels import (
    NO_LABEL,
    ClassNames,
    IndexedLabels,
    colour_by_classes,
    colour_by_error,
    may_be_asprs,
)
from pointwright.report.options import COLOURINGS
from pointwright.report.scene import ColourBar, Colouring, LegendEntry

_DEFAULTS = ("seen", "label", "rgb", "height")  # The first that a scan supports is chosen.

_RAMP_STEPS = 255  # This leaves one code in a byte for points without a value.
_GREY = palette.hex_to_rgb([palette.GREY])
_COMPLETION_LEGEND = (
    LegendEntry("seen", palette.AMBER),
    LegendEntry("filled in", palette.SKY),
    LegendEntry("filled in, unreliable", palette.PLUM),
)


def colour_by_legends(
    clouds: Sequence[PointCloud], truths: Sequence[np.ndarray | None], class_names: ClassNames
) -> list[Colouring]:
    """Return the colourings that have a legend: by completion, label, truth and error."""
    confidence = _gather(clouds, lambda cloud: cloud.confidence)
    found = _colour_by_labels(clouds, truths, class_names, confidence)
    if (seen := _gather(clouds, get_seen_mask)) is not None:
        found.insert(0, _colour_by_seen(seen, _gather(clouds, _get_reliable)))
    return found


def colour_by_values(clouds: Sequence[PointCloud]) -> list[Colouring]:
    """Return the colourings by confidence, intensity and own colour that the clouds support."""
    found = []
    confidence = _gather(clouds, lambda cloud: cloud.confidence)
    if confidence is not None and np.isfinite(confidence).any():
        found.append(_colour_by_confidence(confidence))
    if (intensity := _gather(clouds, _get_varying_intensity)) is not None:
        found.append(_colour_by_intensity(intensity))
    if (rgb := _gather(clouds, _get_unit_rgb)) is not None:
        found.append(_colour_by_rgb(rgb))
    return found


def _gather(
    clouds: Sequence[PointCloud], get: Callable[[PointCloud], np.ndarray | None]
) -> np.ndarray | None:
    """Return the values that `get` finds in each cloud, as one array of floats, or None."""
    return _concatenate(clouds, [get(cloud) for cloud in clouds], np.nan)


def get_seen_mask(cloud: PointCloud) -> np.ndarray | None:
    """Return which points of a completed cloud were measured, or None for any other cloud."""
    seen, reliable = cloud.field("seen"), cloud.field("reliable")
    if seen is None or reliable is None or not all(map(is_numeric_column, (seen, reliable))):
        return None
    return np.asarray(seen != 0) if seen.any() else None


def choose_colouring(colourings: Sequence[Colouring], key: str | None, scan: str) -> Colouring:
    """Return the colouring with this key, or else the default one.

    Raises:
        DataError: if the scan, whose name is `scan`, does not support it.
    """
    by_key = {colouring.key: colouring for colouring in colourings}
    if key is not None and key not in by_key:
        raise DataError(
            f"`colour={key!r}` needs {COLOURINGS[key]}; {scan} allows {', '.join(by_key)}"
        )
    return by_key[key or next(usual for usual in _DEFAULTS if usual in by_key)]


def _colour_by_labels(
    clouds: Sequence[PointCloud],
    truths: Sequence[np.ndarray | None],
    class_names: ClassNames,
    confidence: np.ndarray | None,
) -> list[Colouring]:
    """Return the colourings by label and by truth, and by error if there are both."""
    own = [cloud.labels if cloud.is_labelled else None for cloud in clouds]
    found = {
        key: IndexedLabels.from_labels(ids, names)
        for key, parts, names in (
            ("label", own, class_names.labels),
            ("truth", truths, class_names.truth),
        )
        if (ids := _concatenate(clouds, parts, NO_LABEL)) is not None
    }
    asprs = (
        class_names.labels is None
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
    """Return the clouds' values as one array, or None if no cloud has any.

    `absent` fills in for a cloud without values, and gives the array its type.
    """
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
    """Return the (N, 3) colours from 0 to 1, or None if there are none or all are black."""
    rgb = cloud.colour
    if rgb is None or not (peak := rgb.max(initial=0, where=np.isfinite(rgb))):
        return None
    return np.asarray(rgb / guess_full_scale(peak))


def colour_by_height(heights: np.ndarray, in_view: np.ndarray, unit: str) -> Colouring:
    """Return the colouring by height, on a scale that suits the points `in_view`."""
    ends = _find_range(heights[in_view])
    return _colour_by_ramp("height", f"Height ({unit})", heights, ends, palette.HEIGHT_RAMP)


def colour_by_ground_height(heights: np.ndarray) -> Colouring:
    """Return the tint of a hillshade, for heights in metres of which some are not NaN."""
    return _colour_by_ramp(
        "height", "Height (m)", heights, _find_range(heights), palette.GROUND_RAMP
    )


def _colour_by_intensity(values: np.ndarray) -> Colouring:
    return _colour_by_ramp(
        "intensity", "Intensity", values, _find_range(values), palette.INTENSITY_RAMP
    )


def _colour_by_confidence(values: np.ndarray) -> Colouring:
    """Return the colouring on a scale from 0 to 1, unless the values lie outside that."""
    ends = _find_range(values) if (np.abs(values - 0.5) > 0.5).any() else (0, 1)
    return _colour_by_ramp("confidence", "Confidence", values, ends, palette.CONFIDENCE_RAMP)


def _colour_by_rgb(rgb: np.ndarray) -> Colouring:
    """Return the colouring by (N, 3) colours from 0 to 1, quantised to 256 colours."""
    from PIL import Image

    pixels = np.where(np.isnan(rgb), _GREY, np.rint(255 * rgb.clip(0, 1))).astype(np.uint8)
    image = Image.fromarray(pixels[None]).quantize(method=Image.Quantize.FASTOCTREE)
    table = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
    return Colouring("rgb", "Own colour", np.asarray(image)[0], table, note="As the scan has it.")


def _colour_by_seen(seen: np.ndarray, reliable: np.ndarray | None) -> Colouring:
    """Return the colouring of a result of `complete`. Points of any other scan count as seen."""
    codes = (seen == 0).astype(np.uint8)
    if reliable is not None:
        codes[(seen == 0) & (reliable == 0)] = 2
    return Colouring.from_legend("seen", "Completion", codes, _COMPLETION_LEGEND)


def _find_range(values: np.ndarray) -> tuple[float, float]:
    """Return the 1st and 99th percentiles, or a wider range if these are equal."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(sample_for_quantiles(finite), [0.01, 0.99])
    if low == high:
        low, high = finite.min(), finite.max()
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _colour_by_ramp(
    key: str, title: str, values: np.ndarray, ends: tuple[float, float], ramp: Sequence[str]
) -> Colouring:
    """Return a colouring with a colour bar, in which `ramp` runs between the two `ends`."""
    low, high = ends
    span, missing = (high - low) or 1, np.isnan(values)
    places = np.rint((values.clip(low, high) - low) * ((_RAMP_STEPS - 1) / span))
    codes = np.where(missing, _RAMP_STEPS, places).astype(np.uint8)
    decimals = max(0, math.ceil(1 - math.log10(span)))
    ticks = [f"{value:z,.{decimals}f}" for value in np.linspace(low, high, 3)]
    if (values < low).any():
        ticks[0] = f"≤ {ticks[0]}"
    if (values > high).any():
        ticks[-1] = f"≥ {ticks[-1]}"
    table = np.vstack([palette.interpolate_ramp(ramp, _RAMP_STEPS), _GREY])
    note = "Points without a value are grey." if missing.any() else ""
    bar = ColourBar(ramp, ticks, (float(low), float(high)))
    return Colouring(key, title, codes, table, bar=bar, note=note)
