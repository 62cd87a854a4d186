"""Arithmetic inside kernels on float32 matrices that fit the cache, a vector of columns at a time.

Nothing here checks bounds. A matrix that is loaded or stored is C-contiguous.
"""

import math
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from pointwright import lanes
from pointwright.kernels import Function
from pointwright.lanes import WIDTH, fill, where_greater

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
# Low enough to vanish in a sum with 1, high enough that products stay clear of slow subnormals.
_LEAST_POWER_OF_TWO = -40.0
_POWER_OF_TWO = Chebyshev.interpolate(np.exp2, 4, domain=(-0.5, 0.5)).convert(kind=Polynomial).coef


def inlined(function: Function) -> Function:
    """Compile into each kernel that calls it, for work so small that a call would show."""
    compile_inline = numba.njit(fastmath=True, error_model="numpy", forceinline=True)
    return cast(Function, compile_inline(function))


@inlined
def load(matrix: np.ndarray, row: int, column: int) -> Any:
    """`matrix[row, column : column + WIDTH]`."""
    return lanes.load(matrix, row * matrix.shape[1] + column)


@inlined
def store(matrix: np.ndarray, row: int, column: int, value: Any) -> None:
    """`matrix[row, column : column + WIDTH] = value`."""
    lanes.store(matrix, row * matrix.shape[1] + column, value)


@inlined
def spread(matrix: np.ndarray, row: int, column: int) -> Any:
    """`matrix[row, column]` in every lane. This matrix may have any strides."""
    # Unsigned, so that Numba does not test for counting from the end.
    return fill(matrix[np.uintp(row), np.uintp(column)])


@inlined
def constant(number: float) -> Any:
    """A number in every lane."""
    return fill(np.float32(number))


@inlined
def maximum(left: Any, right: Any) -> Any:
    """The larger value of each lane."""
    return where_greater(left, right, left, right)


@intrinsic
def divide(_: Any, left: Any, right: Any) -> Any:
    """`left / right` in each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fdiv(*arguments)

    return left(left, right), emit


@intrinsic
def _power_of_two(_: Any, power: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rounding = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.rint.v{WIDTH}f32"
        )
        whole = builder.call(rounding, arguments)
        fraction = builder.fsub(arguments[0], whole)
        # 2 ** fraction by a polynomial; 2 ** whole by adding to the exponent's bits.
        series = _FLOATS(float(_POWER_OF_TWO[-1]))
        for coefficient in _POWER_OF_TWO[-2::-1]:
            series = builder.fadd(builder.fmul(series, fraction), _FLOATS(float(coefficient)))
        exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)

    return power(power), emit


@inlined
def exp(value: Any) -> Any:
    """e to the power of values that are at most 0, to 4 parts in a million or within 1e-12."""
    return _power_of_two(maximum(value * constant(1 / math.log(2)), constant(_LEAST_POWER_OF_TWO)))


@inlined
def add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out += left @ right` for small matrices, where `out` is a multiple of WIDTH wide.

    Each tile of 4 rows by 2 vectors stays in registers. A tile that overhangs an edge repeats
    its last row or vector, and so stores the same value twice.
    """
    height, width = out.shape
    for x in range(0, width, 2 * WIDTH):
        y = min(x + WIDTH, width - WIDTH)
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


@inlined
def leaky_layer(rows: np.ndarray, layer: np.ndarray, slope: float, out: np.ndarray) -> None:
    """`out = leaky_relu(layer[0] + rows @ layer[1:], slope)`, for a slope from 0 to 1.

    Rows of `layer` beyond those that the product needs are left alone.
    """
    for c in range(0, out.shape[1], WIDTH):
        bias = load(layer, 0, c)
        for i in range(len(out)):
            store(out, i, c, bias)
    add_product(rows, layer[1 : 1 + rows.shape[1]], out)
    for start in range(0, out.size, WIDTH):
        value = lanes.load(out, start)
        lanes.store(out, start, maximum(value, value * constant(slope)))
