"""Widths that know which channels they count, so that a network's wiring can be read from it.

A network adds and multiplies widths in the order in which it joins features, and PyTorch's layers
keep what they were given. Pruning then finds every weight that a channel touches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, NonNegativeInt, SerializerFunctionWrapHandler, model_serializer


@dataclass(frozen=True)
class Group:
    """Channels, attention heads or neighbours, of which some may be removed."""

    name: str
    count: int
    step: int = 8
    """What is kept is a multiple of this. The CPU's kernels take 8 channels at a time."""
    optional: bool = False
    """Whether all may go, and their block with them."""
    ordered: bool = False
    """Whether the last must go first, as of nearest neighbours."""
    time: int = 0
    """What each takes outside linear layers, in multiply-adds."""
    block_time: int = 0
    """What else is saved when all go."""


Member = tuple[Group, int] | None
"""A group and a place in it, or None for a channel that must stay."""


class Width(int):
    """A number of channels. `a + b` joins, `3 * a` repeats the whole and `a * 3` each channel."""

    members: tuple[Member, ...]

    @classmethod
    def of(cls, members: tuple[Member, ...]) -> "Width":
        width = cls(len(members))
        width.members = members
        return width

    def __add__(self, other: int) -> "Width":
        return Width.of(self.members + members_of(other))

    def __radd__(self, other: int) -> "Width":
        return Width.of(members_of(other) + self.members)

    def __mul__(self, times: int) -> "Width":
        return Width.of(tuple(member for member in self.members for _ in range(times)))

    def __rmul__(self, times: int) -> "Width":
        return Width.of(self.members * times)


def members_of(width: int) -> tuple[Member, ...]:
    return width.members if isinstance(width, Width) else (None,) * width


class Prunable(BaseModel, frozen=True, extra="forbid"):
    """A network's settings, whose own widths are those before any pruning."""

    channels: dict[str, NonNegativeInt] = {}
    """The width of each layer that was pruned."""

    def width(self, name: str, unpruned: int, **rules: Any) -> Width:
        """A layer's width. `rules` are those of `Group`."""
        group = Group(name, min(self.channels.get(name, unpruned), unpruned), **rules)
        return Width.of(tuple((group, place) for place in range(group.count)))

    def each_width(self, name: str, unpruned: Sequence[int], **rules: Any) -> list[Width]:
        """The widths of `name.0`, `name.1` and so on."""
        return [self.width(f"{name}.{n}", count, **rules) for n, count in enumerate(unpruned)]

    def narrowed(self, channels: Mapping[str, int]) -> Self:
        """The settings with these layers at these widths."""
        return self.model_copy(update={"channels": {**self.channels, **channels}})

    @model_serializer(mode="wrap")
    def _as_before_unless_pruned(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that earlier releases open unpruned models, and their checkpoints resume."""
        return {key: value for key, value in dump(self).items() if value or key != "channels"}
