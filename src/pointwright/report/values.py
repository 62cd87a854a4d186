"""Colouring by a value that each point has. NaN stands for none."""

import math
from collections.abc import Sequence

import numpy as np

from pointwright.geometry.sampling import sample_for_quantiles
from pointwright.report import palette
from pointwright.report.scene import ColourBar, Colouring, LegendEntry

_RAMP_STEPS = 255
_GREY = palette.hex_to_rgb([palette.GREY])
_COMPLETION_LEGEND = (
    LegendEntry("seen", palette.AMBER),
    LegendEntry("filled in", palette.SKY),
    LegendEntry("filled in, unreliable", palette.PLUM),
)


def colour_by_height(heights: np.ndarray, in_view: np.ndarray, unit: str) -> Colouring:
    ends = _find_range(heights[in_view])
    return _colour_by_ramp("height", f"Height ({unit})", heights, ends, palette.HEIGHT_RAMP)


def colour_by_intensity(values: np.ndarray) -> Colouring:
    return _colour_by_ramp(
        "intensity", "Intensity", values, _find_range(values), palette.INTENSITY_RAMP
    )


def colour_by_confidence(values: np.ndarray) -> Colouring:
    """From 0 to 1, unless it is a scanner's own, on another scale."""
    ends = _find_range(values) if (np.abs(values - 0.5) > 0.5).any() else (0, 1)
    return _colour_by_ramp("confidence", "Confidence", values, ends, palette.CONFIDENCE_RAMP)


def colour_by_rgb(rgb: np.ndarray) -> Colouring:
    """(N, 3) from 0 to 1, in the 256 colours that suit them best."""
    from PIL import Image

    pixels = np.where(np.isnan(rgb), _GREY, np.rint(255 * rgb.clip(0, 1))).astype(np.uint8)
    image = Image.fromarray(pixels[None]).quantize(method=Image.Quantize.FASTOCTREE)
    table = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
    return Colouring("rgb", "Own colour", np.asarray(image)[0], table, note="As the scan has it.")


def colour_by_seen(seen: np.ndarray, reliable: np.ndarray | None) -> Colouring:
    """For what `complete` writes. The points of any other scan were seen."""
    codes = (seen == 0).astype(np.uint8)
    if reliable is not None:
        codes[(seen == 0) & (reliable == 0)] = 2
    return Colouring.of_entries("seen", "Completion", codes, _COMPLETION_LEGEND)


def _find_range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = np.quantile(sample_for_quantiles(finite), [0.01, 0.99])
    if low == high:
        low, high = finite.min(), finite.max()
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _colour_by_ramp(
    key: str, title: str, values: np.ndarray, ends: tuple[float, float], ramp: Sequence[str]
) -> Colouring:
    low, high = ends
    span, missing = (high - low) or 1, np.isnan(values)
    places = np.rint((values.clip(low, high) - low) * ((_RAMP_STEPS - 1) / span))
    codes = np.where(missing, _RAMP_STEPS, places).astype(np.uint8)
    decimals = max(0, math.ceil(1 - math.log10(span)))
    ticks = [f"{value:z,.{decimals}f}" for value in np.linspace(low, high, 3)]
    ticks[0] = "≤ " * bool((values < low).any()) + ticks[0]
    ticks[-1] = "≥ " * bool((values > high).any()) + ticks[-1]
    table = np.vstack([palette.interpolate_ramp(ramp, _RAMP_STEPS), _GREY])
    note = "Points without a value are grey." if missing.any() else ""
    return Colouring(key, title, codes, table, bar=ColourBar(ramp, ticks), note=note)
