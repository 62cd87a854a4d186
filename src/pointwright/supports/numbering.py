"""The mine's numbers for its supports: which way they run, and lists of them as people type."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field
from pydantic_core import PydanticCustomError

_MAX_SUPPORTS = 2000
_RANGE = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?")
_DASH = re.compile(r"\s*(?:[-\u2010-\u2015~]|\.\.|to)\s*")
_SEPARATOR = re.compile(r"[\s,;\uff0c\u3001]+")


def _parse_numbers(typed: object) -> tuple[int, ...]:
    """Return the rising numbers in text such as "1-3, 148", or in a list of numbers and ranges."""
    items = [typed] if isinstance(typed, str | Integral) else typed or ()
    text = ",".join(map(str, items)) if isinstance(items, Iterable) else "?"
    numbers: set[int] = set()
    for word in filter(None, _SEPARATOR.split(_DASH.sub("-", text))):
        match = _RANGE.fullmatch(word)
        low, high = sorted((int(match[1]), int(match[2] or match[1]))) if match else (0, 0)
        if not match or len(numbers) + high - low >= _MAX_SUPPORTS:
            raise PydanticCustomError("numbers", "should be support numbers such as 1-3, 148")
        numbers.update(range(low, high + 1))
    return tuple(sorted(numbers))


Numbers = Annotated[tuple[int, ...], BeforeValidator(_parse_numbers)]


class Numbering(BaseModel, frozen=True, allow_inf_nan=False):
    """How the mine numbers its supports. The fields are the keywords of `measure`."""

    first_number: int = Field(default=1, ge=0, lt=10**6)
    reverse: bool = False
    expect: int | None = Field(default=None, ge=1, le=_MAX_SUPPORTS)
    skip: Numbers = ()

    def number_slots(self, count: int) -> list[int]:
        """Return the numbers of a row of `count` supports, from right to left."""
        numbers = list(range(self.first_number, self.first_number + count))
        return numbers[::-1] if self.reverse else numbers


def group_consecutive(numbers: Iterable[int]) -> list[list[int]]:
    """Return rising numbers in groups that each have no gap."""
    groups: list[list[int]] = []
    for number in numbers:
        if groups and number == groups[-1][-1] + 1:
            groups[-1].append(number)
        else:
            groups.append([number])
    return groups


def format_ranges(numbers: Iterable[int]) -> str:
    """Return rising numbers in the form "1 to 3, 7"."""
    return ", ".join(
        f"{group[0]} to {group[-1]}" if len(group) > 2 else ", ".join(map(str, group))
        for group in group_consecutive(numbers)
    )
