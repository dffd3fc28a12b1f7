"""The spacing at which binned readings heap up, whether all of them were rounded or only some."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deconv_lab._types import Array
from deconv_lab.data.histogram import typical_gap
from deconv_lab.numerics.grid import Axis

_FEWEST = 6  # Fewer heaps than this are taken for real features.
_FINE = 0.2  # A pattern that repeats within this many sd is taken for rounding, whatever its shape.


def heap_step(axis: Axis, masses: Array, readings: float) -> float:
    """The spacing of tied values, among `masses` that add to 1; 0 if they show none."""
    held = masses > 1e-11 * masses.max()
    # A tied value fills two bins at most, so it stands clear of the median of seven. A narrow peak does not.
    some = (held[:-3] & held[1:-2] & held[2:-1] & held[3:]).sum() > 0.02 * held.sum()
    excess = masses * held
    if some:
        suspects = np.flatnonzero(masses[3:-3] > 2 * np.minimum(masses[:-6], masses[6:]) + 3 / readings)
        if len(suspects) < _FEWEST:
            return 0.0
        background, excess = np.median(sliding_window_view(masses, 7)[suspects], axis=1), np.zeros(len(masses))
        rise = masses[suspects + 3] - background
        excess[suspects + 3] = rise * (rise > background + 4 * np.sqrt(np.abs(background) / readings) + 3 / readings)
    starts = np.flatnonzero((excess > 0) & (np.append(0, excess[:-1]) == 0))
    if len(starts) < (_FEWEST if some else 2):
        return 0.0
    weights = np.add.reduceat(excess, starts)  # Linear binning spreads a value over two nodes, and keeps their mean.
    if 1.5 * (len(starts) - 2) > readings * (1 - weights.max()):  # One pile among untied values is no rounding.
        return 0.0
    values = np.add.reduceat(excess * axis.nodes, starts) / weights
    step, gaps = typical_gap(values, weights), np.diff(values)
    regular = np.abs(gaps - step * np.maximum(np.round(gaps / step), 1)) < min(axis.step, 0.2 * step)
    return step if not some or regular.mean() > 0.7 else 0.0


def fine_period(axis: Axis, masses: Array, n: float) -> float:
    """For heaps as fine as the bins: the longest short period at which the spectrum has a line beyond chance."""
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
