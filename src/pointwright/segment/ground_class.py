"""Deciding which of a model's classes are the ground and the water."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

ASPRS_GROUND, ASPRS_WATER = 2, 9
_LAST_USUAL_ASPRS_ID = 6
_FIRST_RESERVED_ID, _LAST_RESERVED_ID = 23, 63


class GroundClasses(NamedTuple):
    """The names of the classes that make up the terrain."""

    ground: str
    water: str | None


def find_ground_classes(ids: Mapping[str, Sequence[int]], is_las: bool) -> GroundClasses | None:
    """Return the ground and the water among classes with these `ids`, or None without a ground.

    The ground is the class named "ground". In a LAS file whose ids follow ASPRS, it is otherwise
    the class that is written as 2. A street's "terrain" or "road" is only a part of the ground.
    """
    by_name = {name.casefold(): name for name in ids}
    by_id = {own[0]: name for name, own in ids.items()} if is_las and _follow_asprs(ids) else {}
    ground = by_name.get("ground", by_id.get(ASPRS_GROUND))
    water = by_name.get("water", by_id.get(ASPRS_WATER))
    return None if ground is None else GroundClasses(ground, water)


def _follow_asprs(ids: Mapping[str, Sequence[int]]) -> bool:
    """Return whether the ids are those of ASPRS, and not the user's own numbering.

    Ids that are counted from 0 or 1 without a gap are the user's own, unless the classes are only
    the usual 1 to 6 and have no names but their ids.
    """
    found = sorted(label for own in ids.values() for label in own)
    if any(_FIRST_RESERVED_ID <= label <= _LAST_RESERVED_ID for label in found):
        return False
    if found[0] > 1 or found != list(range(found[0], found[-1] + 1)):
        return True
    is_unnamed = all(name == str(own[0]) for name, own in ids.items())
    return is_unnamed and found[0] == 1 and found[-1] <= _LAST_USUAL_ASPRS_ID
