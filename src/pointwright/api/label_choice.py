"""Picking a scan's points by the name of their class."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from pointwright.api.models import model_classes, read_any_spec, segment_model
from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.io.formats import StrPath
from pointwright.io.units import Coordinates
from pointwright.learn.model_file import names_model, shipped_models
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import Spec

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class LabelChoice:
    """The class whose points are wanted, and the model that labels each cloud first, if any."""

    ids: tuple[int, ...]
    known_ids: tuple[int, ...]
    """Ids that the user's classes give a meaning, so that they are not LAS's noise."""
    model: SegmentModel | None

    def mask(self, cloud: PointCloud, coordinates: Coordinates) -> np.ndarray:
        """Return (N,) whether each of the cloud's points is of the class."""
        if self.model is not None:  # A class that other software gave must not hide an object.
            cloud = self.model.segment(cloud, **asdict(coordinates), relabel_all=True)
        labels = cloud.labels
        if labels is None:
            raise DataError(
                f"{cloud.name} has no labels: run `segment` first, or add --segment-with"
            )
        return np.isin(labels, self.ids)


def choose_label(
    label: str | None,
    classes: StrPath | None,
    segment_with: StrPath | SegmentModel | None,
    device: str,
) -> LabelChoice | None:
    """Return the choice of the class `label`, which is a name or an id; None without a label.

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
    schemes = [model.classes] if model else _named_classes(classes)
    ids = _ids(label, schemes)
    return LabelChoice(ids, (*ids, *schemes[0].known_ids) if model or classes else ids, model)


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
