"""The inner loops of the fits. They are imported on first use, since Numba is slow to load."""

import numpy as np

from pointwright.runtime.jit import kernel


@kernel
def add_smoothed_histograms(
    values: np.ndarray, lowest: np.ndarray, width: float, window: np.ndarray, out: np.ndarray
) -> None:
    """Add to the (T, B) `out` a histogram of each row of `values`, smoothed by an odd `window`.

    The bins are `width` apart, and each row's first is centred on its `lowest`.
    """
    bins, half = out.shape[1], len(window) // 2
    counts = np.empty(bins + 2 * half)
    for row in range(len(values)):
        for b in range(len(counts)):
            counts[b] = 0
        for i in range(values.shape[1]):
            place = np.rint((values[row, i] - lowest[row]) / width)
            if 0 <= place < bins:
                counts[np.uint64(place + half)] += 1
        for k in range(len(window)):
            for b in range(bins):
                out[row, b] += window[k] * counts[np.uint64(b + k)]


@kernel
def sum_normal_equations(
    residuals: np.ndarray, jacobian: np.ndarray, limit: float, weights: np.ndarray, out: np.ndarray
) -> None:
    """Fill in Tukey's (N,) `weights`, and the (P, P + 1) sums J W [J', r] for a (P, N) J."""
    for i in range(len(residuals)):
        weights[i] = max(1 - (residuals[i] / limit) ** 2, 0.0) ** 2
    for p in range(len(jacobian)):
        for q in range(p, len(jacobian) + 1):
            other, total = jacobian[q] if q < len(jacobian) else residuals, 0.0
            for i in range(len(residuals)):
                total += weights[i] * jacobian[p, i] * other[i]
            out[p, q] = total
            if q < len(jacobian):
                out[q, p] = total
