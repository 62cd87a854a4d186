"""Eight float32 values as one SIMD value inside Numba kernels.

LLVM's own vectoriser does little for rows of 8 to 32 channels, and keeps no tile of a matrix
product in registers. These are its portable vectors, so they compile for any CPU. `+`, `-`, `*`
and `/` work on them. Nothing here checks bounds, and each row of an array must be contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pointwright.kernels import kernel

LANES = 8

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
# Low enough to vanish in a sum with 1, high enough that products stay clear of slow subnormals.
_LEAST_POWER_OF_TWO = -40.0


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Lanes) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_lanes = _Lanes()
# An intrinsic's callers leave out its first argument, which a type checker cannot know.
_intrinsic: Callable[[Any], Any] = intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The pointer to `array[row, column]`, which are a call's first three arguments."""
    kinds = signature.args
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    place = [context.cast(builder, arguments[n], kinds[n], types.intp) for n in (1, 2)]
    return cgutils.get_item_pointer(context, builder, kinds[0], array, place)


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _lanes(array, row, column), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """`array[row, column : column + LANES] = value`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, row, column, value), emit


@_intrinsic
def spread(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]` in every lane. This array may have any strides."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, signature, arguments)))

    return _lanes(array, row, column), emit


@_intrinsic
def constant(_: Any, value: Any) -> Any:
    """A number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0])

    return _lanes(types.float32), emit


@_intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """The larger value of each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *arguments)

    return _lanes(left, right), emit


@_intrinsic
def exp(_: Any, value: Any) -> Any:
    """e to the power of values that are at most 0, to float32's precision or within 1e-12."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rounding = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.rint.v{LANES}f32"
        )
        power = builder.fmul(arguments[0], _FLOATS(math.log2(math.e)))
        power = _larger(builder, power, _FLOATS(_LEAST_POWER_OF_TWO))
        whole = builder.call(rounding, [power])
        fraction = builder.fsub(power, whole)
        # 2 ** fraction by its Taylor series; 2 ** whole by adding to the exponent's bits.
        terms = [_FLOATS(math.log(2) ** n / math.factorial(n)) for n in range(7)]
        series = terms.pop()
        for term in reversed(terms):
            series = builder.fadd(builder.fmul(series, fraction), term)
        exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)

    return _lanes(value), emit


def _define(operation: Any, instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(left, right), emit

    def implement(left, right):  # type: ignore[no-untyped-def]  # Numba compares the annotations.
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None

    overload(operation)(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@kernel
def add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out += left @ right` for small matrices, where `out` is a multiple of LANES wide.

    Each tile of 4 rows by 2 vectors stays in registers. A tile that overhangs an edge repeats
    its last row or vector, and so stores the same value twice.
    """
    height, width = out.shape
    for x in range(0, width, 2 * LANES):
        y = min(x + LANES, width - LANES)
        for a in range(0, height, 4):
            b, c, d = min(a + 1, height - 1), min(a + 2, height - 1), min(a + 3, height - 1)
            ax, bx, cx, dx = load(out, a, x), load(out, b, x), load(out, c, x), load(out, d, x)
            ay, by, cy, dy = load(out, a, y), load(out, b, y), load(out, c, y), load(out, d, y)
            for n in range(len(right)):
                at_x, at_y = load(right, n, x), load(right, n, y)
                ax, ay = ax + spread(left, a, n) * at_x, ay + spread(left, a, n) * at_y
                bx, by = bx + spread(left, b, n) * at_x, by + spread(left, b, n) * at_y
                cx, cy = cx + spread(left, c, n) * at_x, cy + spread(left, c, n) * at_y
                dx, dy = dx + spread(left, d, n) * at_x, dy + spread(left, d, n) * at_y
            store(out, a, x, ax)
            store(out, a, y, ay)
            store(out, b, x, bx)
            store(out, b, y, by)
            store(out, c, x, cx)
            store(out, c, y, cy)
            store(out, d, x, dx)
            store(out, d, y, dy)
