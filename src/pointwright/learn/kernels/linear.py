"""A linear layer for many rows of few channels, with its bias, ReLU and residual in one pass.

BLAS would take a pass over memory for each of those, and bring a thread pool of its own.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from pointwright.learn.kernels.gather import NO_ROWS
from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows
from pointwright.runtime.simd import WIDTH, broadcast, emit_broadcast, load, store, where_greater

# A tile of the result is this many rows by two vectors, which fills the registers of AVX2.
_TILE_ROWS, _TILE_COLUMNS = 6, 2 * WIDTH
# The rows of a chunk stay in the cache while each panel of weights passes over them.
_CHUNK_ROWS = 8 * _TILE_ROWS
_LEAST_PRODUCTS = 2_500_000  # For a thread.


class PackedLayer(NamedTuple):
    """The weights of a linear layer, in the order in which the kernel reads them."""

    panels: np.ndarray
    """(P, 1 + I, 16): for each 16 outputs, the bias and then the weight of each input."""
    outputs: int


def pack_layer(weight: np.ndarray, bias: np.ndarray | None = None) -> PackedLayer:
    """Return the layer with this (O, I) weight and (O,) bias."""
    outputs, inputs = weight.shape
    matrix = np.zeros((outputs + -outputs % _TILE_COLUMNS, 1 + inputs), np.float32)
    matrix[:outputs, 0], matrix[:outputs, 1:] = 0 if bias is None else bias, weight
    panels = matrix.reshape(-1, _TILE_COLUMNS, 1 + inputs).mT
    return PackedLayer(np.ascontiguousarray(panels), outputs)


def apply_layer(
    layer: PackedLayer,
    first: np.ndarray,
    second: np.ndarray = NO_ROWS,
    base: np.ndarray = NO_ROWS,
    relu: bool = False,
) -> np.ndarray:
    """Return the layer's (N, O) result for the columns of `first` and `second`, plus any `base`.

    All arrays are contiguous float32.
    """
    if first.shape[1] + second.shape[1] != layer.panels.shape[1] - 1:
        raise ValueError("the rows are not as wide as the layer's input")
    spare = -layer.outputs % WIDTH
    out = np.empty((len(first), layer.outputs + spare), np.float32)
    base = np.pad(base, ((0, 0), (0, spare))) if spare and len(base) else base
    least = _LEAST_PRODUCTS // layer.panels.size + 1
    share_rows(_apply_layer, len(out), least, layer.panels, first, second, base, relu, out)
    return np.ascontiguousarray(out[:, : layer.outputs])


@kernel
def _apply_layer(
    start: int,
    stop: int,
    panels: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    base: np.ndarray,
    relu: bool,
    out: np.ndarray,
) -> None:
    """Fill some rows of `out`. A tile that overhangs the last of them repeats it."""
    width, lowest = out.shape[1], broadcast(np.float32(0 if relu else -3e38))
    for step in range((stop - start + _CHUNK_ROWS - 1) // _CHUNK_ROWS * len(panels)):
        chunk, panel = start + step // len(panels) * _CHUNK_ROWS, step % len(panels)
        last = min(chunk + _CHUNK_ROWS, stop) - 1
        bias = panel * panels.shape[1] * _TILE_COLUMNS
        for top in range(chunk, last + 1, _TILE_ROWS):
            pair = load(panels, bias), load(panels, bias + WIDTH)
            tile, at = (pair, pair, pair, pair, pair, pair), bias
            for rows in (first, second):
                for k in range(rows.shape[1]):
                    at += _TILE_COLUMNS
                    pair = load(panels, at), load(panels, at + WIDTH)
                    tile = _add_outer_product(tile, rows, top, last, k, pair)
            for row in range(_TILE_ROWS):
                for half in range(2):
                    column = panel * _TILE_COLUMNS + half * WIDTH
                    if top + row <= last and column < width:
                        place, value = (top + row) * width + column, tile[row][half]
                        if len(base):
                            value = value + load(base, place)
                        store(out, place, where_greater(lowest, value, lowest, value))


@intrinsic
def _add_outer_product(_: Any, tile: Any, rows: Any, top: Any, last: Any, k: Any, pair: Any) -> Any:
    """Return `tile + rows[top:, k, None] * pair`, unrolled so that the tile stays in registers."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums, matrix, first, end, column, vectors = arguments
        array = context.make_array(rows)(context, builder, matrix)
        width = builder.extract_value(array.shape, 1)
        for n in range(len(tile)):
            row = builder.add(first, first.type(n))
            row = builder.select(builder.icmp_signed("<", row, end), row, end)
            start = builder.gep(array.data, [builder.mul(row, width)])
            factor = emit_broadcast(builder, builder.load(builder.gep(start, [column])))
            for half in range(len(pair)):
                product = builder.fmul(factor, builder.extract_value(vectors, half))
                total = builder.fadd(builder.extract_value(sums, [n, half]), product)
                sums = builder.insert_value(sums, total, [n, half])
        return sums

    return tile(tile, rows, top, last, k, pair), emit
