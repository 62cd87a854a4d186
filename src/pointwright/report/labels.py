"""Naming the classes of a scan, and colouring its points by class and by error."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointwright.errors import DataError, UsageError
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import is_model_path
from pointwright.learn.task import Model
from pointwright.report import palette
from pointwright.report.scene import Colouring, LegendEntry, format_percent

if TYPE_CHECKING:
    from pointwright.segment.classes import Classes

NO_LABEL = np.iinfo(np.int64).min
"""Stands for the label of a point whose scan has none."""
_MAX_ENTRIES = 250
_RESERVED_BY_ASPRS = range(23, 64)
_ASPRS_NAMES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    13: "guard wire",
    14: "conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
}
_ERROR_LEGEND = (
    LegendEntry("right", palette.SKY),
    LegendEntry("wrong", palette.RED),
    LegendEntry("true id never predicted", palette.YELLOW),
    LegendEntry("not scored", palette.GREY),
)
_RIGHT, _WRONG, _UNCLEAR, _NOT_SCORED = range(4)

NamesById = Mapping[int, str]
"""Each id's class. Ids with the same name are one class, and those not listed are ignored."""


class IndexedLabels(NamedTuple):
    """The labels of N points, as indices into their distinct ids."""

    ids: np.ndarray
    """The distinct ids, sorted."""
    rows: np.ndarray
    """(N,) index of each point's id in `ids`."""
    names: NamesById | None

    @classmethod
    def from_labels(cls, labels: np.ndarray, names: NamesById | None) -> "IndexedLabels":
        ids = np.unique(labels)
        return cls(ids, np.searchsorted(ids, labels), names)


class ClassNames(NamedTuple):
    """The classes of the labels and of the truth, where the user has given them."""

    labels: NamesById | None
    truth: NamesById | None


def read_class_names(
    names: NamesById | None, model: StrPath | Model | None, classes: StrPath | None
) -> ClassNames:
    """Return the classes that these keywords of `view` give.

    `names` or `model` names the labels, and `classes` names the truth. Where only one is given,
    it names both.
    """
    if names is not None and model is not None:
        raise UsageError("give either `names` or `model`, since both name the labels' classes")
    listed = None
    if classes is not None:
        listed = _read_model_names(classes) if is_model_path(classes) else _read_file_names(classes)
    own = names if model is None else _read_model_names(model)
    if own and listed and set(own.values()) != set(listed.values()):
        wanted = ", ".join(dict.fromkeys(own.values()))
        raise DataError(f"the classes file must name the model's classes: {wanted}")
    return ClassNames(listed if own is None else own, listed or own)


def _read_model_names(model: StrPath | Model) -> NamesById:
    from pointwright.tasks import read_model_spec  # It loads Numba.

    return _name_ids(read_model_spec(model, "segment").classes)


def _read_file_names(path: StrPath) -> NamesById:
    from pointwright.segment.classes import read_classes  # It loads pydantic.

    return _name_ids(read_classes(Path(path)))


def _name_ids(classes: "Classes") -> NamesById:
    named_ids = zip(classes.names, classes.ids, strict=True)
    return {label: name for name, ids in named_ids for label in ids}


def may_be_asprs(labels: IndexedLabels, confidence: np.ndarray | None) -> bool:
    """Return whether a LAS file's classes may be the standard's, and not the user's own scheme."""
    counted_from_0 = len(labels.ids) > 2 and (labels.ids == np.arange(len(labels.ids))).all()
    if counted_from_0 or np.isin(labels.ids, _RESERVED_BY_ASPRS).any():
        return False
    # No model predicts "never classified".
    return confidence is None or not (confidence[(labels.ids == 0)[labels.rows]] > 0).any()


def colour_by_classes(by_key: Mapping[str, IndexedLabels], asprs: bool) -> list[Colouring]:
    """Return a colouring for each of "label" and "truth". A class has one colour in both."""
    classes = {key: _list_classes(labels, asprs) for key, labels in by_key.items()}
    known = [name for labels in by_key.values() for name in (labels.names or {}).values()]
    # A model's classes keep their colours from scan to scan, whichever of them a scan has.
    order = dict.fromkeys(known if len(set(known)) <= len(palette.COLOURS) else [])
    for found in classes.values():
        room = max(len(palette.COLOURS) - len(order), 0)
        new = [name for name in found if name not in order]
        order |= dict.fromkeys(sorted(new[:room], key=found.__getitem__) + new[room:])
    colours = dict(zip(order, palette.assign_colours(list(order)), strict=True))
    note = "The names are those of the LAS standard." if asprs else ""
    return [
        _colour_by_class(key, by_key[key], found, colours, note) for key, found in classes.items()
    ]


def _list_classes(labels: IndexedLabels, asprs: bool) -> dict[str, list[int]]:
    """Return the ids of each class by its name, for the commonest classes, commonest first."""
    names = labels.names or (_ASPRS_NAMES if asprs else {})
    commonest = labels.ids[np.argsort(-np.bincount(labels.rows), kind="stable")]
    # Every named id keeps its name, however rare it is, or `hide` would miss it.
    is_listed = (np.arange(len(commonest)) < _MAX_ENTRIES) | np.isin(commonest, list(names))
    found: dict[str, list[int]] = {}
    for label in commonest[is_listed & (commonest != NO_LABEL)].tolist():
        name = names.get(label, str(label))
        if name in found or len(found) < _MAX_ENTRIES:
            found.setdefault(name, []).append(label)
    return {name: sorted(ids) for name, ids in found.items()}


def _colour_by_class(
    key: str, labels: IndexedLabels, found: dict[str, list[int]], colours: dict[str, str], note: str
) -> Colouring:
    """Return a colouring with a legend entry for each of the `found` classes, in id order."""
    names = sorted(found, key=found.__getitem__)
    entries = [LegendEntry(name, colours[name], tuple(found[name])) for name in names]
    codes = np.where(labels.ids == NO_LABEL, len(entries) + 1, len(entries)).astype(np.uint8)
    for code, entry in enumerate(entries):
        codes[np.searchsorted(labels.ids, entry.ids)] = code
    entries += [LegendEntry("rarer ids", palette.GREY), LegendEntry("no label", palette.GREY)]
    return Colouring.from_legend(key, key.capitalize(), codes[labels.rows], entries, note)


def colour_by_error(
    labels: IndexedLabels, truth: IndexedLabels, confidence: np.ndarray | None
) -> Colouring:
    """Return the colouring by right and wrong. With known classes, it agrees with `evaluate`."""
    is_scored = (labels.ids != NO_LABEL)[labels.rows] & (truth.ids != NO_LABEL)[truth.rows]
    if confidence is not None:
        is_scored &= confidence != 0  # `segment` has left these points' classes alone.
    if labels.names and truth.names:
        order = {name: i for i, name in enumerate({*labels.names.values(), *truth.names.values()})}
        predicted, true = (
            _to_class_indices(labels, labels.names, order),
            _to_class_indices(truth, truth.names, order),
        )
        codes = np.where(predicted == true, _RIGHT, _WRONG)
        is_scored &= true >= 0
    else:
        predicted = labels.ids[labels.rows]
        codes = np.where(predicted == truth.ids[truth.rows], _RIGHT, _WRONG)
        # Such an id may be a class's second, one that is ignored, or a class that was missed.
        codes[~np.isin(truth.ids, predicted[is_scored])[truth.rows]] = _UNCLEAR
    codes[~is_scored] = _NOT_SCORED
    right, wrong, unclear, _ = np.bincount(codes, minlength=len(_ERROR_LEGEND))
    if unclear:
        note = "Ids that are never predicted can be scored only with `model=` or `classes=`."
    else:
        note = (
            f"{format_percent(right, right + wrong)} of those scored are right."
            if is_scored.any()
            else ""
        )
    return Colouring.from_legend("error", "Error", codes, _ERROR_LEGEND, note)


def _to_class_indices(labels: IndexedLabels, names: NamesById, order: dict[str, int]) -> np.ndarray:
    """Return the (N,) index in `order` of each point's class, or -1 for an id without a name."""
    own = [order[names[label]] if label in names else -1 for label in labels.ids.tolist()]
    return np.asarray(np.array(own, np.int32)[labels.rows])
