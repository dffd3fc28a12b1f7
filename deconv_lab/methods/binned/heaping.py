"""Rounding that a count of distinct values misses: that of only some rows, or of a step as fine as the bins."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deconv_lab._types import Array
from deconv_lab.numerics.grid import Axis

_FEWEST = 6  # Fewer heaps than this are taken for real features.
_FINE = 0.2  # A pattern that repeats within this many sd is taken for rounding, whatever its shape.


def heap_step(axis: Axis, masses: Array, n: float) -> float:
    """The spacing at which a column's binned values heap up, in standard units; 0 if they do not."""
    return max(_tied_step(axis, masses, n), _fine_period(axis, masses, n))


def _tied_step(axis: Axis, masses: Array, n: float) -> float:
    """The spacing of a lattice of tied values."""
    # A tied value fills two bins at most, so it stands clear of the median of seven. A narrow peak does not.
    shifted = sliding_window_view(np.pad(masses, 3), len(masses))

    def clear(background: Array) -> Array:
        return masses > 2 * background + 4 * np.sqrt(np.abs(background) / n) + 3 / n

    background = shifted.min(axis=0)
    suspects = clear(background)  # Few bins stand clear even of the least, and only they need the median.
    background[suspects] = np.median(shifted[:, suspects], axis=0)
    excess = np.where(clear(background), masses - background, 0)
    starts = np.flatnonzero((excess > 0) & (np.append(0, excess[:-1]) == 0))
    if len(starts) < _FEWEST:
        return 0.0
    gaps = np.diff(np.add.reduceat(excess * axis.nodes, starts) / np.add.reduceat(excess, starts))
    step = np.sort(gaps)[len(gaps) // 2]
    regular = np.abs(gaps - step * np.maximum(np.round(gaps / step), 1)) < min(axis.step, 0.2 * step)
    return float(step) if regular.mean() > 0.7 else 0.0


def _fine_period(axis: Axis, masses: Array, n: float) -> float:
    """The longest short period at which the characteristic function has a line that is no chance."""
    sizes = np.abs(np.fft.rfft(masses, 2 * axis.size))
    index = np.arange(1, len(sizes))
    running = np.cumsum(sizes)
    low, high = (0.7 * index).astype(int), np.minimum(1.3 * index + 1, len(sizes) - 1).astype(int)
    surround = (running[high] - running[low]) / (high - low)
    peaks = (sizes[1:] >= sizes[:-1]) & (sizes[1:] >= np.append(sizes[2:], 0))
    periods = 2 * axis.size * axis.step / index[peaks & (sizes[1:] > np.maximum(2.5 * surround, 4.5 / np.sqrt(n)))]
    # A few narrow, evenly spaced peaks have overtones. Then only periods too short for the bins to draw are trusted.
    longest = min(8 * axis.step, _FINE) if (periods > _FINE).any() else _FINE
    return float(periods[periods <= longest].max(initial=0))
