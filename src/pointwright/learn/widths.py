"""Layer widths that record which channels they count, so that pruning can follow the channels.

A network adds and multiplies widths in the order in which it concatenates features. PyTorch's
layers keep the very objects that they are given, as `in_features` for example. Pruning reads them
back, and so finds every weight that a channel touches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

from pydantic import BaseModel, NonNegativeInt, SerializerFunctionWrapHandler, model_serializer


@dataclass(frozen=True)
class ChannelGroup:
    """A named set of channels, attention heads or neighbours, of which pruning may remove some."""

    name: str
    count: int
    step: int = 8
    """The count after pruning is a multiple of this. The CPU kernels take 8 channels at a time."""
    optional: bool = False
    """Whether all may be removed, which also removes their block."""
    ordered: bool = False
    """Whether they must be removed from the last to the first, as nearest neighbours are."""
    time: int = 0
    """The time that each one costs outside linear layers, in multiply-adds."""
    block_time: int = 0
    """The further time that is saved when all are removed, in multiply-adds."""


ChannelRef = tuple[ChannelGroup, int] | None
"""A group and an index in it, or None for a channel that cannot be pruned."""


class Width(int):
    """A number of channels, with a `ChannelRef` for each.

    `a + b` concatenates. `3 * a` repeats the whole, as `np.tile` does, and `a * 3` repeats each
    channel, as `np.repeat` does. Other arithmetic would lose the channels, so it raises TypeError.
    `int(a)` is the plain count, which must not be used as the width of a layer.
    """

    channels: tuple[ChannelRef, ...]

    @classmethod
    def from_channels(cls, channels: tuple[ChannelRef, ...]) -> "Width":
        width = cls(len(channels))
        width.channels = channels
        return width

    def __add__(self, other: int) -> "Width":
        return Width.from_channels(self.channels + list_channels(other))

    def __radd__(self, other: int) -> "Width":
        return Width.from_channels(list_channels(other) + self.channels)

    def __mul__(self, times: int) -> "Width":
        if isinstance(times, Width):
            self._refuse_arithmetic()
        return Width.from_channels(tuple(one for one in self.channels for _ in range(times)))

    def __rmul__(self, times: int) -> "Width":
        return Width.from_channels(self.channels * times)

    def _refuse_arithmetic(self, *_: object) -> NoReturn:
        raise TypeError(
            "this arithmetic would lose the channels of a Width; get a layer's width from "
            "`settings.width`, or use `int(width)` for a plain count"
        )

    __sub__ = __rsub__ = __floordiv__ = __truediv__ = __lshift__ = __rshift__ = _refuse_arithmetic


def list_channels(width: int) -> tuple[ChannelRef, ...]:
    """Return the channels of a width. Those of a plain integer cannot be pruned."""
    return width.channels if isinstance(width, Width) else (None,) * width


class PrunableSettings(BaseModel, frozen=True, extra="forbid"):
    """The base of a network's settings. The widths in a subclass are those before any pruning."""

    channels: dict[str, NonNegativeInt] = {}
    """The width of each channel group that was pruned, by its name."""

    omitted_if_empty: ClassVar[tuple[str, ...]] = ("channels",)
    """The settings that earlier releases lacked."""
    runs_on_arrays: ClassVar[bool] = False
    """Whether the network is made of `Block`s. Only then may its `build` be asked for `arrays`."""

    def width(self, name: str, unpruned: int, **rules: Any) -> Width:
        """Return the present width of the group `name`. `rules` are fields of `ChannelGroup`."""
        group = ChannelGroup(name, min(self.channels.get(name, unpruned), unpruned), **rules)
        return Width.from_channels(tuple((group, index) for index in range(group.count)))

    def each_width(self, name: str, unpruned: Sequence[int], **rules: Any) -> list[Width]:
        """Return the present widths of the groups `name.0`, `name.1` and so on."""
        return [self.width(f"{name}.{n}", count, **rules) for n, count in enumerate(unpruned)]

    def with_channels(self, channels: Mapping[str, int]) -> Self:
        """Return a copy of the settings in which the named groups have these widths."""
        return self.model_copy(update={"channels": {**self.channels, **channels}})

    @model_serializer(mode="wrap")
    def _omit_empty_settings(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out each setting of `omitted_if_empty` that is empty or 0.

        Stored checkpoints and surveys identify their model by this form, and need it to resume.
        """
        items = dump(self).items()
        return {key: value for key, value in items if value or key not in self.omitted_if_empty}
