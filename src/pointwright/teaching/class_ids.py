"""Checking the name of a new class, and choosing the label id that results give it."""

from collections.abc import Collection, Sequence
from itertools import chain

from pointwright.errors import UsageError
from pointwright.fields import LAS_NOISE_IDS, LAS_OVERLAP_ID
from pointwright.segment.classes import MAX_CLASSES, Classes
from pointwright.segment.marks import ClassEntry

_MAX_NAME_LENGTH = 100
_LARGEST_ID, _LARGEST_ID_IN_LAS = 2**31 - 1, 255
# LAS gives a meaning to the classes below this one, or reserves them.
_FIRST_USER_ID_IN_LAS = 64


def check_class_name(name: object, classes: Sequence[ClassEntry]) -> None:
    """Raise `UsageError` unless `name` is one line of text that no class has yet."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"a class needs a name of one line of text, not {name!r}")
    if len(name) > _MAX_NAME_LENGTH:
        raise UsageError(f"a class's name may have {_MAX_NAME_LENGTH} characters at most")
    if any(entry.name == name for entry in classes):
        raise UsageError(f"there is a class {name!r} already")


def choose_class_id(
    name: str,
    requested: int | None,
    classes: Sequence[ClassEntry],
    usual: Classes | None,
    las_ids: Collection[int] | None,
) -> int:
    """Return the id for a new class, or raise `UsageError` if the class cannot be added.

    Args:
        name: the new class's name. A whole number is taken as its id.
        requested: the id that the user asks for, if any.
        classes: the classes that exist.
        usual: the classes of a model for this kind of scan. The same name gets the same id.
        las_ids: the classes that the LAS scans hold, or None if no scan is LAS.
    """
    check_class_name(name, classes)
    if len(classes) >= MAX_CLASSES:
        raise UsageError(f"a model has {MAX_CLASSES} classes at most; remove one first")
    owners = {label: entry.name for entry in classes for label in entry.ids}
    largest = _LARGEST_ID if las_ids is None else _LARGEST_ID_IN_LAS
    if requested is not None:
        if not hasattr(requested, "__index__") or not 0 <= requested <= largest:
            raise UsageError(
                f"a class's id is a whole number from 0 to {largest}, not {requested!r}"
            )
        if requested in owners:
            raise UsageError(f"id {requested} belongs to the class {owners[requested]!r}")
        return int(requested)
    usual_ids = {} if usual is None else dict(zip(usual.names, usual.written_ids, strict=True))
    natural = int(name) if name.isdecimal() else usual_ids.get(name.casefold())
    if natural is not None and natural <= largest and natural not in owners:
        return natural
    taken = {*owners, *usual_ids.values(), *(las_ids or ()), *LAS_NOISE_IDS, LAS_OVERLAP_ID}
    first = 1 if las_ids is None else _FIRST_USER_ID_IN_LAS
    free = (
        label for label in chain(range(first, largest + 1), range(1, first)) if label not in taken
    )
    if (label := next(free, None)) is None:
        raise UsageError("no LAS class is free for another class; remove one first")
    return label
