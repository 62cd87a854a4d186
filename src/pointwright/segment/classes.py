"""Class names and the user's own label ids."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from pointwright.errors import DataError, FileError
from pointwright.io.formats import StrPath
from pointwright.io.typed_yaml import read_yaml_nodes

MAX_CLASSES = 255
IGNORED = -1

LabelId = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class Classes(BaseModel, frozen=True, extra="forbid"):
    """Each class's name and the ids that count as it. The first id is the one written."""

    names: tuple[str, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    ids: tuple[Annotated[tuple[LabelId, ...], Field(min_length=1)], ...]

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        owners: dict[int, str] = {}
        for name, ids in zip(self.names, self.ids, strict=True):
            if self.names.count(name) > 1:
                raise ValueError(f"the class {name!r} is listed twice")
            for label in ids:
                if owners.setdefault(label, name) != name:
                    raise ValueError(f"id {label} is in both {owners[label]!r} and {name!r}")
        return self

    @classmethod
    def of_ids(cls, ids: Iterable[int]) -> "Classes":
        """One class for each id, named after it."""
        found = sorted(ids)
        if len(found) > MAX_CLASSES:
            raise DataError(
                f"the labels hold {len(found):,} different ids and the limit is {MAX_CLASSES} "
                "classes: group them with --classes, or name the right field with --label-field"
            )
        return cls(names=tuple(map(str, found)), ids=tuple((label,) for label in found))

    def __len__(self) -> int:
        return len(self.names)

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
        """For rows with no position: 0, or the highest free id that a LAS class can hold."""
        known = set(self.known_ids)
        choices = (0, *range(255, 0, -1), max(known) + 1)
        return next(label for label in choices if label not in known)

    def indices(self, labels: np.ndarray) -> np.ndarray:
        """The int16 class index of each id, or `IGNORED`."""
        known = np.array(self.known_ids)
        owners = np.repeat(np.arange(len(self), dtype=np.int16), [len(ids) for ids in self.ids])
        order = np.argsort(known)
        found = order[np.searchsorted(known[order][:-1], labels)]
        return np.where(known[found] == labels, owners[found], np.int16(IGNORED))


def read_classes(path: Path) -> Classes:
    """Read YAML lines of `name: [id, ...]`."""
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


def read_class_ids(file: StrPath | None, models: Classes) -> Classes:
    """The model's classes, with the ids of the user's classes file if there is one."""
    if file is None:
        return models
    own = read_classes(Path(file))
    if set(own.names) != set(models.names):
        raise DataError(
            f"the classes file must name the model's classes: {', '.join(models.names)}"
        )
    ids = dict(zip(own.names, own.ids, strict=True))
    return Classes(names=models.names, ids=tuple(ids[name] for name in models.names))
