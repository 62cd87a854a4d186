"""A Delaunay triangulation in the plane, and linear interpolation in it.

Points are inserted one at a time with Lawson's edge flips, and each is found by a walk from the
one before. Coordinates are whole numbers, so the test for the side of an edge is exact, also on
a regular grid. It is several times as fast as Qhull, and takes a fraction of its memory.

A triangle has the edges `3 * t` to `3 * t + 2`, anticlockwise. `starts[edge]` is the vertex at
which an edge starts, and `twins[edge]` is the same edge in the next triangle, or -1.
"""

import numpy as np

from pointwright.runtime.jit import kernel

FRAME = np.array([[-(2**30), -(2**30)], [2**30, -(2**30)], [0, 2**30]], np.int64)
"""The first three vertices: a triangle around all others. Its area still fits in 64 bits."""
MAX_COORDINATE = 2**28
"""Every other vertex, and every place that is looked up, is at most this far from 0."""
_ROUNDING = 1e-13


@kernel
def _measure_side(xy: np.ndarray, start: int, end: int, x: int, y: int) -> int:
    """Return twice the area of the triangle of two vertices and (x, y). Left is positive."""
    along_x, along_y = xy[end, 0] - xy[start, 0], xy[end, 1] - xy[start, 1]
    return along_x * (y - xy[start, 1]) - along_y * (x - xy[start, 0])


@kernel
def _next_edge(edge: int) -> int:
    return edge - 2 if edge % 3 == 2 else edge + 1


@kernel
def _is_in_circle(xy: np.ndarray, a: int, b: int, c: int, point: int) -> bool:
    """Return whether a vertex is inside the circle through three others, beyond any rounding."""
    ax, ay = float(xy[a, 0] - xy[point, 0]), float(xy[a, 1] - xy[point, 1])
    bx, by = float(xy[b, 0] - xy[point, 0]), float(xy[b, 1] - xy[point, 1])
    cx, cy = float(xy[c, 0] - xy[point, 0]), float(xy[c, 1] - xy[point, 1])
    first = (ax * ax + ay * ay) * _measure_side(xy, b, c, xy[point, 0], xy[point, 1])
    second = (bx * bx + by * by) * _measure_side(xy, c, a, xy[point, 0], xy[point, 1])
    third = (cx * cx + cy * cy) * _measure_side(xy, a, b, xy[point, 0], xy[point, 1])
    return first + second + third > _ROUNDING * (abs(first) + abs(second) + abs(third))


@kernel
def _find_triangle(
    xy: np.ndarray, starts: np.ndarray, twins: np.ndarray, edge: int, x: int, y: int
) -> int:
    """Return an edge of the triangle that holds (x, y), by a walk from `edge`."""
    sides_passed = 0
    while sides_passed < 3:
        if _measure_side(xy, starts[edge], starts[_next_edge(edge)], x, y) < 0:
            edge, sides_passed = twins[edge], 0
        edge, sides_passed = _next_edge(edge), sides_passed + 1
    return edge


@kernel
def _link_edges(twins: np.ndarray, edge: int, twin: int) -> None:
    twins[edge] = twin
    if twin >= 0:
        twins[twin] = edge


@kernel
def triangulate(xy: np.ndarray, starts: np.ndarray, twins: np.ndarray) -> None:
    """Fill the (6 N - 15,) int32 `starts` and `twins` for (N, 2) distinct int64 vertices.

    The vertices begin with `FRAME`. It is quick if each of the others is near the one before.
    """
    for edge in range(3):
        starts[edge], twins[edge] = edge, -1
    unchecked = np.empty(len(xy) + 3, np.int32)
    edge = 0
    for point in range(3, len(xy)):
        edge = _find_triangle(xy, starts, twins, edge, xy[point, 0], xy[point, 1])
        # Split the triangle in three. If one part has no area, the flips below remove it.
        second = _next_edge(edge)
        third, new = _next_edge(second), 6 * point - 15
        a, b, c = starts[edge], starts[second], starts[third]
        starts[third] = point
        starts[new], starts[new + 1], starts[new + 2] = b, c, point
        starts[new + 3], starts[new + 4], starts[new + 5] = c, a, point
        _link_edges(twins, new, twins[second])
        _link_edges(twins, new + 3, twins[third])
        _link_edges(twins, second, new + 2)
        _link_edges(twins, new + 1, new + 5)
        _link_edges(twins, new + 4, third)

        unchecked[0], unchecked[1], unchecked[2], count = edge, new, new + 3, 3
        while count:
            count -= 1
            edge = unchecked[count]  # It faces the new point.
            twin = twins[edge]
            if twin < 0:
                continue
            after, twin_after = _next_edge(edge), _next_edge(twin)
            twin_before = _next_edge(twin_after)
            a, b, opposite = starts[edge], starts[after], starts[twin_before]
            if _is_in_circle(xy, b, a, opposite, point):
                starts[after], starts[twin_after] = opposite, point
                _link_edges(twins, edge, twins[twin_after])
                _link_edges(twins, twin, twins[after])
                _link_edges(twins, after, twin_after)
                unchecked[count], unchecked[count + 1] = edge, twin_before
                count += 2


@kernel
def interpolate(
    xy: np.ndarray, values: np.ndarray, starts: np.ndarray, twins: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) `values` of the vertices, interpolated at (M, 2) int64 `places`.

    The second result is the (M,) mask of the places outside the data, which depend on `FRAME`.
    """
    result, outside = np.empty(len(places), np.float64), np.empty(len(places), np.bool_)
    edge = 0
    for i in range(len(places)):
        x, y = places[i, 0], places[i, 1]
        edge = _find_triangle(xy, starts, twins, edge, x, y)
        total = area = 0.0
        is_outside = False
        for _ in range(3):
            vertex, edge = starts[edge], _next_edge(edge)
            weight = _measure_side(xy, starts[edge], starts[_next_edge(edge)], x, y)
            is_outside = is_outside or (vertex < 3 and weight > 0)
            total, area = total + weight * values[vertex], area + weight
        result[i], outside[i] = total / area, is_outside
    return result, outside
