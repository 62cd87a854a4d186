"""Picking a scan's points by the name of their class."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pointwright.api.models import model_classes, read_any_spec, segment_model
from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import names_model, shipped_models
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import Spec

log = logging.getLogger("pointwright")


def rows_of_class(
    label: str | None,
    classes: StrPath | None,
    segment_with: StrPath | SegmentModel | None,
    units: str | None,
    device: str,
) -> Callable[[PointCloud], np.ndarray] | None:
    """A function that marks a cloud's points of the class `label`, which is a name or an id.

    Names are those of the model `segment_with`, which then labels each cloud first; or those of
    the classes file or model `classes`; or else those of the shipped models.
    """
    if label is None:
        if classes or segment_with:
            raise UsageError("--classes and --segment-with need --label")
        return None
    if classes and segment_with:
        raise UsageError("--segment-with brings its own classes, so leave --classes out")
    model = segment_model(segment_with, device) if segment_with else None
    ids = _ids(label, [model.classes] if model else _named_classes(classes))

    def marked(cloud: PointCloud) -> np.ndarray:
        labels = (model.segment(cloud, units=units) if model else cloud).labels
        if labels is None:
            raise DataError(
                f"{cloud.name} has no labels: run `segment` first, or add --segment-with"
            )
        return np.isin(labels, ids)

    return marked


def _named_classes(classes: StrPath | None) -> list[Classes]:
    if classes is None:
        specs = (read_any_spec(path)[0] for path in shipped_models().values())
        return [spec.classes for spec in specs if isinstance(spec, Spec)]
    if names_model(classes):
        return [model_classes(classes)]
    return [read_classes(Path(classes))]


def _ids(label: str, schemes: list[Classes]) -> tuple[int, ...]:
    named = [pair for one in schemes for pair in zip(one.names, one.ids, strict=True)]
    found = {ids for name, ids in named if name == label} or {
        ids for name, ids in named if name.casefold() == label.casefold()
    }
    if len(found) == 1:
        (ids,) = found
        log.info("The class %s is id %s.", label, ", ".join(map(str, ids)))
        return ids
    if label.removeprefix("-").isdecimal():
        return (int(label),)
    known = ", ".join(dict.fromkeys(name for name, _ in named))
    problem = "has several ids" if found else f"is not one of {known}"
    raise UsageError(f"--label {label} {problem}: give an id, or the scan's model with --classes")
