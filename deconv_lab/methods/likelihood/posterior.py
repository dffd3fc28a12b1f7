"""The distribution of X given what was read in one row."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.measurement.model import Measurement, RowLikelihood
from deconv_lab.methods.likelihood.fitting import Problem
from deconv_lab.numerics.knots import midpoints

_RUN = {1: 512, 2: 48}  # Rows at a time, so that the temporaries stay in cache.
_BEYOND = 1e-100  # The prior density outside the fit's range, which counts only where nothing inside explains a row.
UNEXPLAINED = 1e-13  # The least likelihood in a table of them.

Margins = list[tuple[Array, Array]]  # For each column, the (m, q + 1) edges of cells and their (m, q) masses.


class _Cells(NamedTuple):
    edges: Sequence[Array]
    place: float | None  # Of a point mass.


def posteriors(
    problem: Problem, edges: Sequence[Array], priors: Array, block: Block, model: Measurement
) -> Iterator[tuple[Array, Array, Iterator[Margins]]]:
    """For each error class: its rows, which of its distinct posteriors each has, and those posteriors in runs.

    `priors` are equally plausible (k, cells) masses between the `edges`. A posterior is the mean of those that they
    give. `model` is that of the rows, which may be new ones.
    """
    data, grid, d = problem.data, problem.grid, problem.model.dimension
    chances, cells = data.model.chances(data.values), _Cells(edges, grid.place)
    chances = chances[model.nearest_classes(problem.model)][:, grid.nearest(edges[0]) if d == 1 else slice(None)]
    for label, rows, likelihood, which in _by_class(model, block):
        yield rows, which, _runs(cells, priors if label < 0 else priors * chances[label], likelihood)


def own_posteriors(
    edges: Array, place: float | None, priors: Callable[[Array], Array], block: Block, model: Measurement
) -> Iterator[tuple[Array, Array, Iterator[Margins]]]:
    """As `posteriors`, in one column, where `priors` gives the masses of each of some rows of the block."""
    for _, rows, likelihood, which in _by_class(model, block):
        runs = [slice(start, start + _RUN[1]) for start in range(0, len(rows), _RUN[1])]
        margins = (
            _margins(_Cells([edges], place), priors(rows[run]), likelihood, which[run], own=True) for run in runs
        )
        yield rows, np.arange(len(rows)), margins


def likelihood_table(model: Measurement, edges: Array, place: float | None, block: Block) -> tuple[Array, Array]:
    """In one column: each row's likelihood in the cells between the edges and at any point mass, and its class."""
    table, labels = np.empty((len(block), len(edges) - (place is None)), dtype=np.float32), np.zeros(len(block), int)
    cuts = edges if place is None else np.r_[edges, place, place]
    for label, rows, likelihood, which in _by_class(model, block):
        count, parts = len(likelihood.nodes[0]), []
        for start in range(0, count, _RUN[1]):
            shape = min(_RUN[1], count - start), len(cuts)
            values = likelihood.at(slice(start, start + _RUN[1]), [np.broadcast_to(cuts, shape)])
            values = np.broadcast_to(values, (shape[0], shape[1] - 1))
            parts.append((values if place is None else np.delete(values, -2, axis=1)).astype(np.float32))
        table[rows], labels[rows] = np.maximum(np.vstack(parts), UNEXPLAINED)[which], max(label, 0)
    return table, labels


def _by_class(model: Measurement, block: Block) -> Iterator[tuple[int, Array, RowLikelihood, Array]]:
    """Each class, its rows, their distinct likelihoods, and which of those each has. Class −1 says nothing."""
    labels, d = model.classify(block), model.dimension
    for label in np.unique(labels).tolist():
        rows = np.flatnonzero(labels == label)
        if label < 0:
            flat = RowLikelihood([np.empty((1, 0))] * d, lambda rows, edges: np.ones((1,) * (d + 1)))
            yield label, rows, flat, np.zeros(len(rows), dtype=np.intp)
        else:
            yield label, rows, *model.likelihoods(label, block.without(labels != label))


def _runs(grid: _Cells, priors: Array, likelihood: RowLikelihood) -> Iterator[Margins]:
    size = _RUN[len(grid.edges)]
    for start in range(0, len(likelihood.nodes[0]), size):
        yield _margins(grid, priors, likelihood, slice(start, start + size))


def _margins(grid: _Cells, priors: Array, likelihood: RowLikelihood, run: Any, *, own: bool = False) -> Margins:
    """`run` picks some of the likelihoods. With `own`, each has one of the priors."""
    cuts, volumes = [], reduce(np.multiply.outer, map(np.diff, grid.edges))
    for edges, nodes in zip(grid.edges, likelihood.nodes):  # Between cuts, prior and likelihood are all but constant.
        fixed = np.r_[edges, [] if grid.place is None else [grid.place] * 2]
        cuts.append(np.sort(np.hstack([np.broadcast_to(fixed, (len(nodes[run]), len(fixed))), nodes[run]]), axis=1))
    densities = priors[:, : volumes.size].reshape(-1, *volumes.shape) / volumes
    densities = np.pad(densities, [(0, 0), *[(1, 1)] * len(cuts)]) + _BEYOND
    places = [np.searchsorted(edges, midpoints(cut)) for edges, cut in zip(grid.edges, cuts)]
    values, widths = np.maximum(likelihood.at(run, cuts), 0) + _BEYOND**2, [np.diff(cut) for cut in cuts]
    for width, place, cut, edges, nodes in zip(widths, places, cuts, grid.edges, likelihood.nodes):
        if nodes.size:  # The gap between the fit's range and a row far outside it holds nothing.
            low, high = nodes[run].min(axis=1)[:, None], nodes[run].max(axis=1)[:, None]
            width[(place % len(edges) == 0) & ((cut[:, 1:] <= low) | (cut[:, :-1] >= high))] = 0
    if len(cuts) == 2:
        joint = densities.mean(axis=0)[places[0][:, :, None], places[1][:, None, :]] * values
        margins = [(joint @ widths[1][:, :, None])[..., 0] * widths[0], (widths[0][:, None] @ joint)[:, 0] * widths[1]]
    else:
        rows, place = np.arange(len(cuts[0])), places[0]
        if grid.place is not None:
            atom = rows, (cuts[0] == grid.place).argmax(axis=1)
            densities, place[atom], widths[0][atom] = np.c_[densities, priors[:, -1]], densities.shape[1], 1
        index, weights = rows[:, None] * densities.shape[1] + place, values * widths[0]
        if own:
            masses = densities.ravel()[index] * weights
            return [(cuts[0], masses / masses.sum(axis=1, keepdims=True))]
        integrals = np.bincount(index.ravel(), weights.ravel(), len(rows) * densities.shape[1]).reshape(len(rows), -1)
        margins = [((1 / (integrals @ densities.T)) @ densities).ravel()[index] * weights]
    return [(cut, masses / masses.sum(axis=1, keepdims=True)) for cut, masses in zip(cuts, margins)]
