"""Calculations on values of which some are only limits."""

import numpy as np

from deconv_lab._types import Array


def tobit(values: Array, marks: Array) -> tuple[float, float]:
    """Roughly, the mean and sd of the likeliest normal law, by EM. A mark is −1 below a limit, 1 above, else 0."""
    from scipy.special import log_ndtr

    mean, sd = float(values.mean()), max(float(values.std()), 1.0)
    for _ in range(100):
        z = (values - mean) / sd
        hazard = marks * np.exp(-(z**2) / 2 - log_ndtr(-marks * z)) / np.sqrt(2 * np.pi)
        first, second = np.where(marks, hazard, z).mean(), np.where(marks, 1 + z * hazard, z**2).mean()
        mean, sd = mean + sd * first, sd * np.sqrt(max(second - first**2, 0.25))
    return float(mean), float(sd)


def completed(starts: Array, stops: Array, weights: Array, guess: Array) -> Array:
    """The weight in each cell, if each value is spread over the cells from its start to before its stop as `guess` is.

    This is one step towards Turnbull's estimate, and leaves a guess that fits the values as it is.
    """
    size, shares = len(guess) + 1, guess.clip(0) + 1e-9
    running = np.r_[0, np.cumsum(shares)]
    pulls = weights / (running[stops] - running[starts])
    return shares * np.cumsum(np.bincount(starts, pulls, size) - np.bincount(stops, pulls, size))[:-1]
