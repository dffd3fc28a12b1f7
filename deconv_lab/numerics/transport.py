"""Masses in cells that are moved along their axis, for many distributions at once.

A place on the axis is given as a rank: the number of cells below it, with a fraction for the one that it cuts.
"""

import numpy as np

from deconv_lab._types import Array


def as_ranks(places: Array, edges: Array) -> Array:
    return np.interp(places, edges, np.arange(len(edges)))


def inverse(ranks: Array) -> Array:
    """Where each edge comes from, given the rising (draws, edges) ranks that each goes to. The ends stay."""
    count, size = ranks.shape
    own, lifts = np.arange(size), (size + 1) * np.arange(count)[:, None]  # So lifted, all rise as one sequence.
    sources = np.interp(own + lifts, (ranks + lifts).ravel(), np.tile(own, count))
    sources[own < ranks[:, :1]], sources[own > ranks[:, -1:]] = 0, size - 1
    sources[:, 0], sources[:, -1] = 0, size - 1
    return sources


def between(masses: Array, ranks: Array) -> Array:
    """The mass between each of the rising `ranks` and the next, where it is even within each cell of the last axis."""
    cells = masses.shape[-1]
    index = np.minimum(ranks.astype(np.intp), cells - 1)
    flat = index + np.arange(0, masses.size, cells).reshape(*masses.shape[:-1], 1)
    running = masses.cumsum(axis=-1).take(flat) - masses.take(flat) * (1 + index - ranks)
    return np.maximum(running[..., 1:] - running[..., :-1], 0)
