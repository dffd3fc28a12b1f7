"""Errors that are not normal, as a mixture of normal laws: those of a stated law, and those of replicates.

Replicates' errors have heavy tails when a day is unusual in all its readings. The difference between two readings of a
row shows the error alone. Where the data call for it, the differences are fitted with two normal laws about 0.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.measurement.normal_errors import NormalErrors, Readings
from deconv_lab.methods.mixture.observations import Observations, Tails
from deconv_lab.methods.mixture.prior import Prior
from deconv_lab.methods.mixture.sample import Sample
from deconv_lab.methods.mixture.search import Search
from deconv_lab.methods.mixture.stated_tails import as_mixture
from deconv_lab.numerics.normal import matrix_power

_ROWS = 6000
_START = Mixture(np.array([0.8, 0.2]), np.zeros((2, 1)), np.array([0.6, 2.6])[:, None, None])  # As multiples.


def of(rows: Rows, reader: NormalErrors, dimension: int) -> Tails | None:
    """None if one normal law will do."""
    stated, learned = _stated(reader, dimension), _learned(rows, reader, dimension)
    if stated is None or learned is None:
        return stated or learned
    assert stated.shifts is not None
    multipliers = (stated.multipliers[..., None] * learned.multipliers[:, :, None]).reshape(dimension, dimension, -1)
    shifts = stated.shifts.repeat(len(learned.chances), axis=1)
    return Tails(np.outer(stated.chances, learned.chances).ravel(), multipliers, shifts)


def _multipliers(laws: Array, correlation: Array, columns: Sequence[int], dimension: int) -> Array:
    """Those that turn the correlation of some columns into each of the laws. The other columns keep their noise."""
    multipliers = np.ones((dimension, dimension, len(laws)))
    ratios = np.divide(laws, correlation, out=np.ones_like(laws), where=np.abs(correlation) > 1e-12)
    multipliers[np.ix_(columns, columns)] = ratios.transpose(1, 2, 0)
    return multipliers


def _stated(reader: NormalErrors, dimension: int) -> Tails | None:
    stated = reader.plan.stated
    if stated is None or (laws := as_mixture(stated.law)) is None:
        return None
    sds = np.maximum(stated.law.sd, 1e-150)
    multipliers = _multipliers(laws.covariances, stated.law.cov / np.outer(sds, sds), range(len(sds)), dimension)
    return Tails(laws.weights, multipliers, np.pad(laws.means.T, [(0, dimension - len(sds)), (0, 0)]))


def _learned(rows: Rows, reader: NormalErrors, dimension: int) -> Tails | None:
    replication = reader.replication
    if replication is None:
        return None
    sds = np.sqrt(replication.covariance.diagonal())
    correlation, d = replication.covariance / np.outer(sds, sds), len(sds)
    sample = rows.sum(partial(_differences, reader, sds))
    if len(sample.rows) < 2 * d:
        return None
    pairs, size = sample.first(_ROWS)
    pairs = pairs.weighted(size / pairs.weights.sum() / 2)
    both = Observations.joined([pairs, pairs.rescaled(np.zeros(d), -np.ones(d))])  # So that the means stay at 0.
    search = Search(both, Prior(np.zeros(d), np.ones(d)))
    one = search.fit(search.start())
    two = search.improved(one, Mixture(_START.weights, np.zeros((2, d)), _START.covariances * one.mixture.cov()))
    if two is None:
        return None
    # The two laws are scaled to have the learned covariance between them. A mean of more readings is nearer to normal.
    chances, laws = two.mixture.weights, two.mixture.covariances
    matrix = matrix_power(correlation, 0.5) @ matrix_power(np.tensordot(chances, laws, 1), -0.5)
    excess = (matrix @ laws @ matrix.T - correlation) * min(np.sqrt(2 / replication.typical_count), 1)
    return Tails(chances, _multipliers(correlation + excess, correlation, reader.plan.repeated, dimension))


def _differences(reader: NormalErrors, sds: Array, block: Block) -> Sample:
    assert reader.replication is not None
    values = reader.replication.differences(reader.plan.replicates(block))
    weights = block.masses * ~np.isnan(values).all(axis=0)
    readings = Readings(values, np.zeros((len(sds), 1)), weights, block.squares)
    return Sample.of(Observations.of(readings, np.zeros(len(sds)), sds), _ROWS)
