"""SIMD arithmetic for use inside kernels, on float32 matrices that fit in the processor's cache.

Nothing here checks bounds. A matrix that is loaded from or stored to must be C-contiguous.
"""

import math
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from pointwright.runtime import simd
from pointwright.runtime.jit import Function
from pointwright.runtime.simd import WIDTH, broadcast, where_greater

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
# Low enough to vanish in a sum with 1, high enough that products stay clear of slow subnormals.
_LEAST_POWER_OF_TWO = -40.0
_EXP2_COEFFICIENTS = (
    Chebyshev.interpolate(np.exp2, 4, domain=(-0.5, 0.5)).convert(kind=Polynomial).coef
)


def inline_kernel(function: Function) -> Function:
    """Compile a function into each kernel that calls it, to save the cost of the call."""
    compile_inline = numba.njit(fastmath=True, error_model="numpy", forceinline=True)
    return cast(Function, compile_inline(function))


@inline_kernel
def load(matrix: np.ndarray, row: int, column: int) -> Any:
    """Return `matrix[row, column : column + WIDTH]` as a vector."""
    return simd.load(matrix, row * matrix.shape[1] + column)


@inline_kernel
def store(matrix: np.ndarray, row: int, column: int, value: Any) -> None:
    """Write a vector to `matrix[row, column : column + WIDTH]`."""
    simd.store(matrix, row * matrix.shape[1] + column, value)


@inline_kernel
def broadcast_element(matrix: np.ndarray, row: int, column: int) -> Any:
    """Return a vector with `matrix[row, column]` in every lane. Any strides are allowed."""
    # Unsigned, so that Numba does not test for counting from the end.
    return broadcast(matrix[np.uintp(row), np.uintp(column)])


@inline_kernel
def broadcast_float(number: float) -> Any:
    """Return a vector with a number, as float32, in every lane."""
    return broadcast(np.float32(number))


@inline_kernel
def maximum(left: Any, right: Any) -> Any:
    """Return the larger of two vectors' values in each lane."""
    return where_greater(left, right, left, right)


@intrinsic
def divide(_: Any, left: Any, right: Any) -> Any:
    """Return `left / right` in each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fdiv(*arguments)

    return left(left, right), emit


@intrinsic
def _exp2(_: Any, power: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rounding = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.rint.v{WIDTH}f32"
        )
        whole = builder.call(rounding, arguments)
        fraction = builder.fsub(arguments[0], whole)
        # 2 ** fraction by a polynomial; 2 ** whole by adding to the exponent's bits.
        series = _FLOATS(float(_EXP2_COEFFICIENTS[-1]))
        for coefficient in _EXP2_COEFFICIENTS[-2::-1]:
            series = builder.fadd(builder.fmul(series, fraction), _FLOATS(float(coefficient)))
        exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)

    return power(power), emit


@inline_kernel
def exp(value: Any) -> Any:
    """Return e to the power of each lane, which must be at most 0, by a polynomial approximation.

    The error is at most 4 parts in a million, or 1e-12 for very small results.
    """
    return _exp2(
        maximum(value * broadcast_float(1 / math.log(2)), broadcast_float(_LEAST_POWER_OF_TWO))
    )


@inline_kernel
def add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Compute `out += left @ right`, where the width of `out` is a multiple of WIDTH.

    This is a register-blocked matrix product, with tiles of 4 rows by 2 vectors. A tile that
    overhangs an edge repeats its last row or vector, and so stores the same value twice.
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
                ax, ay = (
                    ax + broadcast_element(left, a, n) * at_x,
                    ay + broadcast_element(left, a, n) * at_y,
                )
                bx, by = (
                    bx + broadcast_element(left, b, n) * at_x,
                    by + broadcast_element(left, b, n) * at_y,
                )
                cx, cy = (
                    cx + broadcast_element(left, c, n) * at_x,
                    cy + broadcast_element(left, c, n) * at_y,
                )
                dx, dy = (
                    dx + broadcast_element(left, d, n) * at_x,
                    dy + broadcast_element(left, d, n) * at_y,
                )
            store(out, a, x, ax)
            store(out, a, y, ay)
            store(out, b, x, bx)
            store(out, b, y, by)
            store(out, c, x, cx)
            store(out, c, y, cy)
            store(out, d, x, dx)
            store(out, d, y, dy)


@inline_kernel
def apply_leaky_layer(rows: np.ndarray, layer: np.ndarray, slope: float, out: np.ndarray) -> None:
    """Compute `out = leaky_relu(layer[0] + rows @ layer[1:], slope)`, for a slope from 0 to 1.

    `layer` may have more rows than the product needs. They are ignored.
    """
    for c in range(0, out.shape[1], WIDTH):
        bias = load(layer, 0, c)
        for i in range(len(out)):
            store(out, i, c, bias)
    add_product(rows, layer[1 : 1 + rows.shape[1]], out)
    for start in range(0, out.size, WIDTH):
        value = simd.load(out, start)
        simd.store(out, start, maximum(value, value * broadcast_float(slope)))
