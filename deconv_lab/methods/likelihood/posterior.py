"""The distribution of X given one reading."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.likelihood.blur import Blur
from deconv_lab.methods.likelihood.pilot import midpoints
from deconv_lab.numerics.grid import corners, mesh

_NODES = {1: 600, 2: 44}  # Readings on each axis that are solved exactly; the others are interpolated.
_THINNING = {1: 2, 2: 2}


def quantiles(edges: Sequence[Array], masses: Array, blur: Blur, readings: Array, levels: Array) -> Array:
    """The (m, d, levels) quantiles of each column of X given (m, d) readings, if X has `masses` between `edges`."""
    d = len(edges)
    nodes = [_nodes(column, _NODES[d]) for column in readings.T]
    error_edges, errors = _thinned(blur, _THINNING[d])
    prior, noise = _density(edges, masses), _density(error_edges, errors)
    # Between these cuts both the density of X and that of the error y − x are constant.
    cuts = [
        np.sort(np.hstack([np.broadcast_to(x, (len(y), len(x))), (y[:, None] - e).clip(x[0], x[-1])]), axis=1)
        for y, x, e in zip(nodes, edges, error_edges)
    ]
    middles = [midpoints(cut.T).T for cut in cuts]
    values = [np.searchsorted(x, middle) for x, middle in zip(edges, middles)]
    offsets = [np.searchsorted(e, y[:, None] - middle) for e, y, middle in zip(error_edges, nodes, middles)]
    widths = [np.diff(cut) for cut in cuts]
    if d == 1:
        margins = [prior[values[0]] * noise[offsets[0]] * widths[0]]
    else:
        across_prior, across_noise = prior[:, values[1]] * widths[1], noise[:, offsets[1]]
        first, second = [], []
        for value, offset, width in zip(values[0], offsets[0], widths[0]):
            joint = across_prior[value] * across_noise[offset]
            first.append(joint.sum(axis=2).T * width)
            second.append(np.tensordot(width, joint, 1))
        margins = [np.array(first), np.array(second)]
    shape = [len(y) for y in nodes]
    table = np.empty((*shape, d, len(levels)))
    for index in np.ndindex(*shape):
        for j in range(d):
            running = np.concatenate([[0], margins[j][index].cumsum()])
            if running[-1] > 0:
                table[index][j] = np.interp(levels * running[-1], running, cuts[j][index[j]])
            else:  # No X in the fit's range can give this reading: the nearest is the best there is.
                table[index][j] = np.clip(nodes[j][index[j]], edges[j][0], edges[j][-1])
    places = [np.interp(column, y, np.arange(len(y))) for column, y in zip(readings.T, nodes)]
    cells = [(np.minimum(place.astype(np.intp), size - 2), place) for place, size in zip(places, shape)]
    flat, result = table.reshape(-1, d, len(levels)), np.zeros((len(readings), d, len(levels)))
    for node, share in corners([(cell, place - cell) for cell, place in cells], shape):
        result += flat[node] * share[:, None, None]
    return result


def _nodes(column: Array, most: int) -> Array:
    """The distinct readings if they are few; else points that follow both their ranks and their range."""
    distinct = np.unique(column)
    if len(distinct) <= most:
        return distinct if len(distinct) > 1 else distinct + np.arange(2)
    reach = np.arcsinh(distinct)
    rank = np.linspace(0, 1, len(distinct)) + 3 * (reach - reach[0]) / (reach[-1] - reach[0])
    return np.interp(np.linspace(0, 4, most), rank, distinct)


def _thinned(blur: Blur, stride: int) -> tuple[list[Array], Array]:
    """The noise on wider cells, without those far out that hold nothing but rounding error."""
    masses, edges = blur.masses, []
    for j, axis in enumerate(blur.edges):
        masses = np.add.reduceat(masses, np.arange(0, len(axis) - 1, stride), axis=j)
        edges.append(np.r_[axis[:-1:stride], axis[-1]])
    for j, axis in enumerate(edges):
        held = np.flatnonzero(np.moveaxis(masses, j, 0).reshape(len(axis) - 1, -1).sum(axis=1) > 1e-14)
        masses, edges[j] = masses.take(range(held[0], held[-1] + 1), axis=j), axis[held[0] : held[-1] + 2]
    return edges, np.maximum(masses, 0)


def _density(edges: Sequence[Array], masses: Array) -> Array:
    """The density in each cell, with a border of zeros."""
    return np.pad(masses / reduce(np.multiply, mesh([np.diff(axis) for axis in edges])), 1)
