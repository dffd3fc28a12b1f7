"""One run of an estimator, brought back to the user's units. A joint fit has one; an independent fit, one a column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from deconv_lab._types import Array, Seed
from deconv_lab.data.rows import Block
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.methods import estimator
from deconv_lab.methods.base import Draws, Estimate
from deconv_lab.methods.binned.outliers import Outliers
from deconv_lab.methods.binned.reduction import Reduction
from deconv_lab.options import Options

NO_ROWS = "This fit was pickled without its rows, which were too many: call deconvolve again."
_DRAWS = (800, 300, 120, 100)  # By dimension.
_POSTERIOR_ROWS = 2**14


@dataclass(frozen=True, eq=False)
class ComponentFit:
    reduction: Reduction
    estimate: Estimate
    support: tuple[tuple[float, float], ...]  # In the user's units.

    @classmethod
    def fit(
        cls, reduction: Reduction, options: Options, columns: slice, previous: "ComponentFit | None"
    ) -> "ComponentFit":
        """`previous` is an earlier piece from the same rows, which may save work."""
        if options.noise_factor != 1:
            reduction = reduction.with_noise_scaled(options.noise_factor)
        support, settings = options.support[columns], options.settings
        settings = replace(
            settings,
            bandwidth=None if settings.bandwidth is None else settings.bandwidth[columns] / reduction.frame.scale,
            kernel=settings.kernel and settings.kernel[columns],
            grid=settings.grid and settings.grid[columns],
        )
        sample, bounds = reduction.sample, _standard_support(reduction, support)
        earlier = previous.estimate if previous and previous.estimate.method == options.method else None
        if earlier is not None:
            sample = earlier.sample
        elif bounds != sample.support:
            sample = replace(sample, support=bounds)
        return cls(reduction, estimator(options.method).fit(sample, settings, earlier), support)

    @cached_property
    def outliers(self) -> Outliers:
        return self.reduction.outliers.within(self.estimate.sample.support)

    def to_user(self, j: int, z: Array) -> Array:
        return np.clip(self.reduction.frame.to_user(j, z), *self.support[j])

    def to_standard(self, points: Array, columns: Sequence[int]) -> Array:
        """(m, d) points in standard units, from points in some columns. The other columns are at +inf."""
        standard = np.full((len(points), len(self.support)), np.inf)
        for j, x in zip(columns, points.T):
            standard[:, j] = self.reduction.frame.to_standard(j, x)
        return standard

    def whole(self, bulk: Distribution, *, outliers: bool = True) -> Distribution:
        """A distribution of the bulk in standard units, with the outliers, in the user's units."""
        maps = [partial(self.to_user, j) for j in range(bulk.dimension)]
        return (self.outliers.attached(bulk) if outliers else bulk).mapped(maps)

    @cached_property
    def distribution(self) -> Distribution:
        return self.whole(self.estimate.distribution)

    def raw_cdf(self, points: Array, columns: Sequence[int]) -> Array:
        standard, far = self.to_standard(points, columns), self.outliers
        values = (1 - far.share) * self.estimate.raw_cdf(np.nan_to_num(standard, posinf=np.inf, neginf=-np.inf))
        for point, mass in zip(far.points, far.masses):
            values += mass * (point <= standard).all(axis=1)
        return np.where(np.isnan(points).any(axis=1), np.nan, values)

    def draws(self, rng: Seed) -> Draws:
        """With no `rng`, the draws are seeded and kept, so that every output shows the same intervals."""
        if rng is None:
            return self._kept_draws
        return self.estimate.draws(_DRAWS[len(self.support) - 1], np.random.default_rng(rng))

    @cached_property
    def _kept_draws(self) -> Draws:
        return self.draws(0)

    def posterior(self, length: int, level: float) -> Array:
        """The (4, rows, d) mean, sd and interval of each row's X: NaN in rows that were left out."""
        rows = self.reduction.rows
        if rows is None:
            raise ValueError(NO_ROWS)
        table = np.full((4, length, len(self.support)), np.nan)
        for places, values in rows.sum(partial(_posterior, self, level)):
            table[:, places] = values
        return table

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("reduction", "estimate", "support")}


def readings(reduction: Reduction, columns: Sequence[int], *, outliers: bool = True) -> Distribution:
    """The binned readings of some columns, in the user's units."""
    sample, far = reduction.sample, reduction.outliers
    table = Distribution(tuple(axis.nodes for axis in sample.axes), sample.masses.sum(axis=0)).marginal(columns)
    if outliers:
        table = far.marginal(columns).attached(table)
    maps: list[Callable[[Array], Array]] = [reduction.frame.columns[j].reading for j in columns]
    return table.mapped(maps)


def _standard_support(reduction: Reduction, support: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    result = []
    for j, (name, scale, pair) in enumerate(zip(reduction.names, reduction.frame.columns, support)):
        if np.isinf(pair).all():
            result.append((scale.floor, np.inf))
            continue
        low, high = scale.to_standard(np.array(pair)).tolist()
        low, axis = max(low, scale.floor), reduction.sample.axes[j]
        if not min(high, axis.high) - max(low, axis.low) > 1e-6:
            raise ValueError(f"support={pair} leaves out all the readings of {name!r}. It is in the data's own units.")
        # Noise may carry most readings out of the support, but not their mean.
        mean, slack = reduction.sample.histogram(j) @ axis.nodes, 0.5 + 4 / reduction.sample.n**0.5
        if not low - slack < mean < high + slack:
            typical = float(scale.to_user(np.array(mean)))
            raise ValueError(f"support={pair} cannot be right: the readings of {name!r} centre on {typical:.4g}.")
        result.append((low, high))
    return tuple(result)


def _posterior(piece: ComponentFit, level: float, block: Block) -> list[tuple[Array, Array]]:
    from scipy.special import ndtri

    sample, frame, parts = piece.estimate.sample, piece.reduction.frame, []
    lows, highs = np.array([(axis.low, axis.high) for axis in sample.axes]).T
    sds = np.array([noise.sd for noise in sample.noises])
    standard = np.transpose([(x - column.centre) / column.scale for x, column in zip(block.values, frame.columns)])
    places, layers = block.places, block.sides.get("layers", np.zeros(len(block), dtype=np.intp))
    for start in range(0, len(block), _POSTERIOR_ROWS):
        run = slice(start, start + _POSTERIOR_ROWS)
        z = standard[run]
        quantiles, ends = piece.estimate.posterior(np.clip(z, lows, highs), layers[run], level)
        spots = np.concatenate([quantiles, ends], axis=2)
        far = ((z < lows - 1e-9) | (z > highs + 1e-9)).any(axis=1)  # Out there the fit says nothing: only noise does.
        count = quantiles.shape[2]
        scores = ndtri(np.append((np.arange(count) + 0.5) / count, [(1 - level) / 2, (1 + level) / 2]))
        spots[far] = z[far, :, None] + sds[layers[run][far], :, None] * scores
        user = np.stack([piece.to_user(j, spots[:, j]) for j in range(z.shape[1])], axis=1)
        values = user[..., :count].mean(axis=2), user[..., :count].std(axis=2), user[..., -2], user[..., -1]
        parts.append((places[run], np.array(values)))
    return parts
