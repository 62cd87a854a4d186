"""The classes of a model: their names, and the label ids that stand for them in scans."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from pointwright.errors import DataError, FileError, UsageError
from pointwright.io.typed_yaml import read_yaml_nodes

log = logging.getLogger("pointwright")

MAX_CLASSES = 255
IGNORED = -1
"""The class index of a point that belongs to no class."""
_MAX_CLASSES_IN_REPR = 16
_ID_LIMIT = 2**31

LabelId = Annotated[int, Field(ge=-_ID_LIMIT, lt=_ID_LIMIT)]
IdLists = dict[str, tuple[int, ...]]
"""The contents of a classes file: the ids under each name. Several names may share an id."""
ClassSets = tuple[tuple[int, ...], ...]
"""The class indices in each set that a shared id stands for.

Among C classes, the index C + k means that a point is of one of the classes of set k.
"""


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

    @classmethod
    def from_id_lists(cls, listed: Mapping[str, Sequence[int]]) -> "Classes":
        """Return the classes with these names and ids."""
        return cls(names=tuple(listed), ids=tuple(map(tuple, listed.values())))

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        entries = [f"{name}: {list(ids)}" for name, ids in zip(self.names, self.ids, strict=True)]
        if len(entries) > _MAX_CLASSES_IN_REPR:
            entries[_MAX_CLASSES_IN_REPR:] = [f"and {len(entries) - _MAX_CLASSES_IN_REPR} more"]
        return f"Classes({', '.join(entries)})"

    __str__ = __repr__

    @property
    def id_lists(self) -> IdLists:
        """The ids of each class, by name."""
        return dict(zip(self.names, self.ids, strict=True))

    @property
    def sets(self) -> ClassSets:
        """As for a `LabelMap`. A model's classes share no id, so there are none."""
        return ()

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
        owners = [index for index, ids in enumerate(self.ids) for _ in ids]
        return _look_up_indices(labels, self.known_ids, owners)


@dataclass(frozen=True)
class LabelMap:
    """What the label ids of a scan mean to a model: each is one class, or one of several.

    Attributes:
        names: the names of the model's classes.
        index_of_id: the index of each id's class or set.
        sets: the classes in each set.
    """

    names: tuple[str, ...]
    index_of_id: dict[int, int]
    sets: ClassSets

    @classmethod
    def make_all(cls, names: tuple[str, ...], lists: Iterable[IdLists]) -> list["LabelMap"]:
        """Return a map for each of the lists. A set has the same index in all of them."""
        index_of_members: dict[tuple[int, ...], int] = {(i,): i for i in range(len(names))}
        tables = []
        for listed in lists:
            table = {}
            for label, owners in invert_id_lists(listed).items():
                members = tuple(sorted(map(names.index, owners)))
                table[label] = index_of_members.setdefault(members, len(index_of_members))
            tables.append(table)
        return [cls(names, table, tuple(index_of_members)[len(names) :]) for table in tables]

    @property
    def known_ids(self) -> list[int]:
        """Every id that stands for a class or a set."""
        return list(self.index_of_id)

    def indices(self, labels: np.ndarray) -> np.ndarray:
        """Return the int16 index of each label id's class or set, or `IGNORED` if it has none."""
        return _look_up_indices(labels, self.known_ids, list(self.index_of_id.values()))


def _look_up_indices(labels: np.ndarray, ids: list[int], indices: list[int]) -> np.ndarray:
    if not ids:
        return np.full(np.shape(labels), IGNORED, np.int16)
    known, owners = np.array(ids), np.array(indices, np.int16)
    order = np.argsort(known)
    found = order[np.searchsorted(known[order][:-1], labels)]
    return np.where(known[found] == labels, owners[found], np.int16(IGNORED))


def tabulate_members(class_count: int, sets: ClassSets) -> np.ndarray:
    """Return (C + S, C) whether each of the C classes is meant by each class and set index."""
    members = np.eye(class_count + len(sets), class_count, dtype=bool)
    for row, classes in enumerate(sets, class_count):
        members[row, list(classes)] = True
    return members


def invert_id_lists(listed: IdLists) -> dict[int, tuple[str, ...]]:
    """Return the names under which each id is listed."""
    names_of_id: dict[int, tuple[str, ...]] = {}
    for name, ids in listed.items():
        for label in dict.fromkeys(ids):
            names_of_id[label] = (*names_of_id.get(label, ()), name)
    return names_of_id


def read_id_lists(path: Path) -> IdLists:
    """Return the ids under each name in a YAML file whose lines are `name: [id, ...]`."""
    document = read_yaml_nodes(path)
    if not isinstance(document, yaml.MappingNode) or not document.value:
        raise FileError(f"{path} must hold a line for each class, such as `ground: [2]`")

    listed: IdLists = {}
    for key, value in document.value:
        line = f"{path}, line {key.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        is_plain = all(isinstance(node, yaml.ScalarNode) for node in (key, *items))
        text = " ".join(item.value for item in items) if is_plain else ""
        words = re.split(r"[\s,;]+", text.strip())
        if not all(re.fullmatch(r"-?\d{1,20}", word) for word in words):
            raise FileError(
                f"{line}: expected a class name and its whole-number ids, such as `ground: [2]`"
            )
        if key.value in listed:
            raise FileError(f"{path}: the class {key.value!r} is listed twice")
        listed[key.value] = tuple(map(int, words))
        if not all(-_ID_LIMIT <= label < _ID_LIMIT for label in listed[key.value]):
            raise FileError(f"{line}: an id must be from {-_ID_LIMIT} to {_ID_LIMIT - 1}")
    return listed


def read_classes(path: Path) -> Classes:
    """Return the classes of a YAML file whose lines are `name: [id, ...]`, with no shared id."""
    try:
        return Classes.from_id_lists(read_id_lists(path))
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise FileError(f"{path}: {reason}") from error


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
