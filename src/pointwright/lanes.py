"""Eight numbers at once, for Numba kernels.

Numba's own vectoriser gives up on loops as short as a layer's width or a neighbour list. These
few operations lower straight to LLVM vectors, which suit every processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8


class Lanes(types.Type):
    """The Numba type of `WIDTH` float32 or int32 numbers held in a register."""

    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    data = context.make_array(kind)(context, builder, arguments[0]).data
    start = context.cast(builder, arguments[1], signature.args[1], types.intp)
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Read from a C-contiguous array at a flat position. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (Lanes(array.dtype)(array, start), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write to a C-contiguous array at a flat position. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.none(array, start, lanes), emit) if array.layout == "C" else None


@intrinsic
def fill(_: Any, number: Any) -> Any:
    """The same float32 or int32 in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blank = context.get_value_type(signature.return_type)(None)
        first = builder.insert_element(blank, arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return Lanes(number)(number), emit


@intrinsic
def where_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `left > right`, and `otherwise` in the rest."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        floats = isinstance(left.dtype, types.Float)
        compare = builder.fcmp_ordered if floats else builder.icmp_signed
        return builder.select(compare(">", *arguments[:2]), *arguments[2:])

    return then(left, right, then, otherwise), emit


@intrinsic
def tagged(_: Any, lanes: Any, tag: Any) -> Any:
    """Non-negative floats as int32 in the same order, with a tag in place of the lowest byte."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integers = arguments[1].type
        bits = builder.bitcast(arguments[0], integers)
        return builder.or_(builder.and_(bits, integers([-256] * WIDTH)), arguments[1])

    return tag(lanes, tag), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return left(left, right), emit

    @overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's
        if left == right == Lanes(types.float32):
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
