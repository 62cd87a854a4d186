"""The classes of a model: their names, and the label ids that stand for them in scans."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from pointwright.errors import DataError, FileError, UsageError
from pointwright.io.formats import StrPath
from pointwright.io.typed_yaml import read_yaml_nodes

log = logging.getLogger("pointwright")

MAX_CLASSES = 255
IGNORED = -1
"""The class index of a point that belongs to no class."""
_MAX_CLASSES_IN_REPR = 16

LabelId = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class Classes(BaseModel, frozen=True, extra="forbid"):
    """The classes that a model tells apart.

    Attributes:
        names: the name of each class.
        ids: for each class, the label ids that count as it. Results get the first one.
    """

    names: tuple[str, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    ids: tuple[Annotated[tuple[LabelId, ...], Field(min_length=1)], ...]

    @model_validator(mode="after")
    def _refuse_duplicates(self) -> Self:
        owners: dict[int, str] = {}
        for name, ids in zip(self.names, self.ids, strict=True):
            if self.names.count(name) > 1:
                raise ValueError(f"the class {name!r} is listed twice")
            for label in ids:
                if owners.setdefault(label, name) != name:
                    raise ValueError(f"id {label} is in both {owners[label]!r} and {name!r}")
        return self

    @classmethod
    def from_ids(cls, ids: Iterable[int]) -> "Classes":
        """Return one class for each id, named after it."""
        found = sorted(ids)
        if len(found) > MAX_CLASSES:
            raise DataError(
                f"the labels hold {len(found):,} different ids and the limit is {MAX_CLASSES} "
                "classes: group them with `classes=`, or name the right field with `label_field=`"
            )
        return cls(names=tuple(map(str, found)), ids=tuple((label,) for label in found))

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        entries = [f"{name}: {list(ids)}" for name, ids in zip(self.names, self.ids, strict=True)]
        if len(entries) > _MAX_CLASSES_IN_REPR:
            entries[_MAX_CLASSES_IN_REPR:] = [f"and {len(entries) - _MAX_CLASSES_IN_REPR} more"]
        return f"Classes({', '.join(entries)})"

    __str__ = __repr__

    @property
    def known_ids(self) -> list[int]:
        """Every id that belongs to a class."""
        return [label for ids in self.ids for label in ids]

    @property
    def written_ids(self) -> list[int]:
        """The id that stands for each class in a result."""
        return [ids[0] for ids in self.ids]

    @property
    def unlabelled_id(self) -> int:
        """The id for rows with no position: 0 if it is free, or else the highest free LAS class."""
        known = set(self.known_ids)
        choices = (0, *range(255, 0, -1), max(known) + 1)
        return next(label for label in choices if label not in known)

    def indices(self, labels: np.ndarray) -> np.ndarray:
        """Return the int16 class index of each label id, or `IGNORED` for an id of no class."""
        known = np.array(self.known_ids)
        owners = np.repeat(np.arange(len(self), dtype=np.int16), [len(ids) for ids in self.ids])
        order = np.argsort(known)
        found = order[np.searchsorted(known[order][:-1], labels)]
        return np.where(known[found] == labels, owners[found], np.int16(IGNORED))


def read_classes(path: Path) -> Classes:
    """Return the classes of a YAML file whose lines are `name: [id, ...]`."""
    document = read_yaml_nodes(path)
    if not isinstance(document, yaml.MappingNode) or not document.value:
        raise FileError(f"{path} must hold a line for each class, such as `ground: [2]`")

    names, ids = [], []
    for key, value in document.value:
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        words = re.split(r"[\s,;]+", " ".join(str(item.value) for item in items).strip())
        if not all(re.fullmatch(r"-?\d+", word) for word in words):
            raise FileError(
                f"{path}, line {key.start_mark.line + 1}: expected a class name and its "
                "whole-number ids, such as `ground: [2]`"
            )
        names.append(str(key.value))
        ids.append(tuple(map(int, words)))
    try:
        return Classes(names=tuple(names), ids=tuple(ids))
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise FileError(f"{path}: {reason}") from error


def read_class_ids(file: StrPath | None, model_classes: Classes) -> Classes:
    """Return the model's classes in its own order, with the ids of a classes file if given."""
    if file is None:
        return model_classes
    names, listed = model_classes.names, read_classes(Path(file))
    if set(listed.names) != set(names):
        raise DataError(f"the classes file must name the model's classes: {', '.join(names)}")
    ids = dict(zip(listed.names, listed.ids, strict=True))
    return Classes(names=names, ids=tuple(ids[name] for name in names))


def find_class_ids(label: str, schemes: Sequence[Classes]) -> tuple[int, ...]:
    """Return the ids of the class `label`: an exact name, a name in any letter case, or an id.

    Raises:
        UsageError: if no scheme has that name, or if the schemes give it different ids.
    """
    named = [pair for scheme in schemes for pair in zip(scheme.names, scheme.ids, strict=True)]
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
    raise UsageError(
        f'`label="{label}"` {problem}: give an id, or the scan\'s model with `classes=`'
    )
