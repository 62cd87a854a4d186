"""SIMD intrinsics for Numba kernels, on vectors of 8 float32 or int32 numbers.

Numba does not vectorise loops as short as a layer's width or a neighbour list. These operations
compile directly to LLVM vector instructions, which LLVM translates for any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8


class SimdVector(types.Type):
    """The Numba type of a vector of `WIDTH` float32 or int32 numbers, called its lanes."""

    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"SimdVector({dtype})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the pointer to the vector at a flat position of an array."""
    kind = signature.args[0]
    data = context.make_array(kind)(context, builder, arguments[0]).data
    start = context.cast(builder, arguments[1], signature.args[1], types.intp)
    vector = context.get_value_type(SimdVector(kind.dtype))
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return the vector at a flat position of a C-contiguous array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, signature, arguments), align=4)

    return (SimdVector(array.dtype)(array, start), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector at a flat position of a C-contiguous array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments), align=4)

    return (types.none(array, start, vector), emit) if array.layout == "C" else None


def emit_broadcast(builder: Any, number: Any) -> Any:
    """Emit the vector with an LLVM number in every lane."""
    blank = ir.VectorType(number.type, WIDTH)(None)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return a vector with the same float32 or int32 number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return emit_broadcast(builder, arguments[0])

    return SimdVector(number)(number), emit


@intrinsic
def where_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where `left > right`, and `otherwise` in the others."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        floats = isinstance(left.dtype, types.Float)
        compare = builder.fcmp_ordered if floats else builder.icmp_signed
        return builder.select(compare(">", *arguments[:2]), *arguments[2:])

    return then(left, right, then, otherwise), emit


@intrinsic
def pack_index(_: Any, vector: Any, index: Any) -> Any:
    """Return the bits of non-negative floats as int32, with `index` in place of the lowest byte.

    The integers sort in the same order as the floats, so a sort of them carries the indices along.
    """

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integers = arguments[1].type
        bits = builder.bitcast(arguments[0], integers)
        return builder.or_(builder.and_(bits, integers([-256] * WIDTH)), arguments[1])

    return index(vector, index), emit


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Make a Python operator on two float32 vectors compile to an LLVM instruction."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return left(left, right), emit

    @overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's
        if left == right == SimdVector(types.float32):
            return lambda left, right: apply(left, right)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
