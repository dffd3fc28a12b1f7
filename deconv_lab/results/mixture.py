"""A mixture of normal laws in the place of a gridded fit, for three or more columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.mixture import Mixture, Transform
from deconv_lab.distributions.mixture_draws import MixtureDraws
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.normal_errors import NormalErrors
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.standardisation import Scale
from deconv_lab.methods.base import Settings
from deconv_lab.methods.mixture.dependence import Recorrelation
from deconv_lab.methods.mixture.estimate import MixtureEstimate
from deconv_lab.methods.mixture.fitting import Problem, Units
from deconv_lab.methods.mixture.moments import Unbiased
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.posterior import Posterior, posteriors
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.component import ComponentFit, Support, standard_support
from deconv_lab.results.sample import Sample

_DRAWS = 400

_Answer = Callable[[Posterior], Array]  # With the rows along its first axis.


@dataclass(frozen=True, eq=False)
class MixtureComponent(ComponentFit):
    """A far row gets a normal law of its own, so there are no `outliers`."""

    estimate: MixtureEstimate

    @classmethod
    @single_threaded()
    def of(cls, sample: Sample, support: Support, factor: float, settings: Settings) -> "MixtureComponent":
        prepared, key = sample.prepared, ("mixture", factor)
        if (found := sample.fits.get(key)) is None:
            problem = Problem.of(*NormalErrors.of(prepared, factor), sample.names, prepared.plan.barred)
            _require_room(sample, problem, factor)
            estimate, d = MixtureEstimate.of(prepared, problem, factor, settings), len(support)
            none = Outliers.none(d)
            found = cls(sample, prepared.row_counts, estimate.frame(prepared), none, estimate, support, factor)
            sample.keep(key, found)
        assert isinstance(found, cls)
        if (support, settings.grid) != (found.support, found.estimate.settings.grid):
            found = replace(found, support=support, estimate=replace(found.estimate, settings=settings))
        if np.isfinite(support).any():
            rows = found.estimate.problem.held
            own = [
                (np.sort(y[read]), rows.weights[read][np.argsort(y[read])]) for y, read in zip(rows.values, rows.read)
            ]
            for j, warp in found.estimate.problem.units.bars.from_readings.items():
                own[j] = warp.inverse(own[j][0]), own[j][1]
            standard_support(sample.names, found.frame, support, [(y, w / w.sum()) for y, w in own], found.row_counts.n)
        return found

    @cached_property
    def _scales(self) -> tuple["_UserScale", ...]:
        warps = map(self.estimate.problem.units.bars.from_readings.get, range(len(self.support)))
        return tuple(map(_UserScale, self.frame.columns, self.support, warps))

    def whole(self, bulk: Any, *, outliers: bool = True) -> Any:
        """A column with no transform and no bounds is only rescaled, so its moments stay exact."""
        transforms = [None if own.linear else own for own in self._scales]
        plain = np.array([each.linear for each in self._scales])
        centres = np.array([column.centre for column in self.frame.columns])
        moved = bulk.affine(centres * plain, np.diag(np.where(plain, self.frame.scale, 1)))
        return replace(moved, transforms=tuple(transforms), grid=self.estimate.settings.grid or ())

    @cached_property
    def distribution(self) -> Any:
        fit, change = self._warped
        return change.estimate(fit) if change and change.share else fit

    @cached_property
    @single_threaded()
    def _warped(self) -> tuple[Mixture, Recorrelation | None]:
        """With the columns that need it as in their fits alone; and then the change that its correlations may need."""
        plain, warps = self.whole(self.estimate.distribution), {}
        for j, margin in enumerate(self.estimate.margins):
            if margin.alone:
                own = self.alone(j).distribution
                (warps[j],) = margin.warps([plain.marginal([j])], Draws(own.knots, own.masses[None]), np.zeros((1, 3)))
        fit, problem = plain.with_transforms(warps), self.estimate.problem
        exact = self._unbiased(problem.as_read) if problem.units.bars.from_readings else None
        return fit, Recorrelation.of(fit, plain, exact) if warps else None

    def draws(self, columns: Sequence[int], seed: int | None) -> Any:
        return (self._kept_draws if seed is None else self._draws(seed)).marginal(columns)

    @single_threaded()
    def _draws(self, seed: int | None) -> Any:
        rng, survey = self.generators(seed)
        draws = [self.whole(each) for each in self.estimate.draws(self.sample.prepared, _DRAWS, rng, survey)]
        for j, margin in enumerate(self.estimate.margins):
            if len(chosen := rng.permutation(_DRAWS)[: round(margin.chance * _DRAWS)]):
                warps = margin.draws([draws[k].marginal([j]) for k in chosen], self.alone(j).draws([0], seed), rng)
                for k, warp in zip(chosen, warps):
                    draws[k] = draws[k].with_transforms({j: warp})
        change = self._warped[1]
        return MixtureDraws(self.distribution, change.draws(draws, rng) if change else draws)

    @single_threaded()
    def summaries(self, new: Prepared | None, length: int, columns: list[int], level: float, cuts: Array) -> Array:
        """The (5, rows, columns) means, sds, limits and chances above `cuts`, of `new` rows or else of its own."""
        values = np.full((5, length, len(columns)), np.nan)
        answer = partial(_summaries, level, cuts)
        for places, found in self._of_rows(self.estimate.mixture, new or self.sample.prepared, columns, answer):
            values[:, places] = found.swapaxes(0, 1)
        return values

    @cached_property
    def _for_regression(self) -> tuple[Mixture, Array]:
        return self.estimate.for_regression(self.sample.prepared, self.generators(None)[0])

    @single_threaded()
    def moments(self, length: int, columns: list[int]) -> tuple[Array, Array, Array]:
        """For a regression: its rows' posterior means and covariances, and plausible errors in X's covariance."""
        (mixture, errors), values = self._for_regression, np.full((length, 1 + len(columns), len(columns)), np.nan)
        for places, found in self._of_rows(mixture, self.sample.prepared, columns, _moments):
            values[places] = found
        stretches = (self.whole(self.estimate.distribution).std() / self.estimate.distribution.std())[columns]
        return values[:, 0], values[:, 1:], errors[:, columns][:, :, columns] * np.outer(stretches, stretches)

    def _unbiased(self, rows: Observations) -> Unbiased:
        scales = replace(self.estimate.mixture.marginal(range(self.dimension)), transforms=self._scales)
        return Unbiased.of(rows, self.estimate.problem.units, self.estimate.mixture, scales)

    @single_threaded()
    def unbiased(self, columns: list[int]) -> Unbiased | None:
        """For a regression: its rows' readings, if the bars of any of those columns were worked out from them."""
        units = self.estimate.problem.units
        if units.bars.from_readings.keys().isdisjoint(columns):
            return None
        rows, reader = NormalErrors.of(self.sample.prepared, self.noise_factor)
        return self._unbiased(Observations.joined(rows.sum(partial(_standardised, units, reader)))).marginal(columns)

    def _of_rows(
        self, mixture: Mixture, prepared: Prepared, columns: list[int], answer: _Answer
    ) -> list[tuple[Array, Array]]:
        """For each block, the places of its rows and the answers from their posteriors."""
        rows, reader = NormalErrors.of(prepared, self.noise_factor)
        scales = replace(mixture.marginal(columns), transforms=tuple(self._scales[j] for j in columns))
        units = self.estimate.problem.units
        if prepared is not self.sample.prepared and not reader.replication:  # The tails are those of the fit's noise.
            units = replace(units, tails=None)
        return rows.sum(partial(_answers, mixture, units, reader, scales, columns, answer))


def _answers(
    mixture: Mixture,
    units: Units,
    reader: NormalErrors,
    scales: Mixture,
    columns: list[int],
    answer: _Answer,
    block: Block,
) -> list[tuple[Array, Array]]:
    parts = [answer(each) for each in posteriors(mixture, units(reader(block)), scales, columns)]
    return [(block.places, np.concatenate(parts))] if parts else []


def _standardised(units: Units, reader: NormalErrors, block: Block) -> list[Observations]:
    return [Observations.of(reader(block), units.centre, units.scale)] if len(block) else []


def _summaries(level: float, cuts: Array, rows: Posterior) -> Array:
    limits = rows.quantile((1 - level) / 2), rows.quantile((1 + level) / 2)
    return np.stack([*rows.moments(), *limits, rows.above(cuts)], axis=1)


def _moments(rows: Posterior) -> Array:
    return np.hstack([rows.moments()[0][:, None], rows.covariances()])


def _require_room(sample: Sample, problem: Problem, factor: float) -> None:
    """A column whose noise seems wider than its readings is put to the test that a fit of it alone would make."""
    rows = problem.held
    for j, name in enumerate(sample.names):
        weights = rows.weights * rows.read[j] / (rows.weights @ rows.read[j])
        spread = weights @ (rows.values[j] - weights @ rows.values[j]) ** 2
        if np.sum(weights * rows.variances[j]) > spread:
            sample.columns[j].measurement.require_room([name], factor)


@dataclass(frozen=True, eq=False)
class _UserScale:
    """The map between a column's standard values and the user's. What would lie beyond the support lies at its edge."""

    scale: Scale
    support: tuple[float, float]
    warp: Transform | None  # From standard values to the scale on which the column was fitted.

    @property
    def linear(self) -> bool:
        return self.scale.transform is None and self.warp is None and bool(np.isinf(self.support).all())

    @cached_property
    def _table(self) -> tuple[Array, Array] | None:
        """Where a value is an average over the errors, which is slow to work out and slower to invert."""
        scale = self.scale
        if scale.errors is None or scale.transform is None or not scale.transform.power:
            return None
        z = np.sinh(np.linspace(-9, 9, 4095))
        x = scale.to_user(z)
        rising = np.flatnonzero(np.diff(x) > 0)[0]
        return z[rising:], x[rising:]

    def forward(self, x: Array) -> Array:
        table, (low, high) = self._table, self.support
        z = self.scale.to_standard(x) if table is None else np.interp(x, *table[::-1], left=-np.inf, right=np.inf)
        z = self.warp.forward(z) if self.warp else z
        return np.select([(x < low) | (x == -np.inf), x >= high], [-np.inf, np.inf], z)

    def inverse(self, z: Array) -> Array:
        z = self.warp.inverse(z) if self.warp else z
        return np.clip(self.scale.to_user(z) if self._table is None else np.interp(z, *self._table), *self.support)
