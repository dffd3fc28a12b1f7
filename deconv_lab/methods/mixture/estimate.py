"""The likelihood estimate of three or more columns: a mixture of normal laws, whose number the data choose.

Bovy, Hogg and Roweis (2011). Extreme deconvolution. Annals of Applied Statistics 5, 1657–1677.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from deconv_lab._types import Array
from deconv_lab.data.design import Design
from deconv_lab.data.rows import Block, Sums
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.limits import MIXTURE_COLUMNS
from deconv_lab.measurement.normal_errors import NormalErrors
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.standardisation import Scale, Standardisation
from deconv_lab.methods.base import Estimate, Settings
from deconv_lab.methods.mixture.fitting import SEARCH_ROWS, Problem, Units
from deconv_lab.methods.mixture.margins import Margin, margins
from deconv_lab.methods.mixture.uncertainty import Uncertainty

_FINE_TOLERANCE, _FEW_ROWS, _ERRORS = 0.002, 1500, 64  # For a regression.


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureEstimate(Estimate):
    method: ClassVar[str] = "likelihood"
    takes: ClassVar[frozenset[str]] = frozenset({"grid", "point_mass"})
    max_dimension: ClassVar[int] = MIXTURE_COLUMNS

    problem: Problem
    mixture: Mixture  # Of the quantities, and then of any error bars that depend on them.
    factor: float  # Of the noise.

    @property
    def components(self) -> int:
        return len(self.mixture.weights)

    @classmethod
    def of(cls, prepared: Prepared, problem: Problem, factor: float, settings: Settings) -> "MixtureEstimate":
        names = prepared.plan.names
        mixture = problem.solve(*NormalErrors.of(prepared, factor))
        return cls(
            settings=settings,
            distribution=mixture.marginal(range(len(names))),  # type: ignore[arg-type]
            notes=tuple(_notes(problem.units, names)),
            problem=problem,
            mixture=mixture,
            factor=factor,
        )

    @cached_property
    def margins(self) -> tuple[Margin, ...]:
        (rows, size), rough = self.problem.sample.first(SEARCH_ROWS), self.problem.units.bars.from_readings
        return margins(self.mixture, rows.weighted(size / rows.weights.sum()), self.distribution.dimension, rough)

    def frame(self, prepared: Prepared) -> Standardisation:
        units, learned = self.problem.units, prepared.learned
        scales = (
            learned[j].scale(centre, unit) if j in learned else Scale(centre, unit, 0.0, transform)
            for j, (centre, unit, transform) in enumerate(zip(units.centre, units.scale, prepared.plan.transforms))
        )
        return Standardisation(tuple(scales)).with_noise_scaled(self.factor)

    def for_regression(self, prepared: Prepared, rng: np.random.Generator) -> tuple[Mixture, Array]:
        """The mixture under one component's prior shared among all, and plausible errors in its covariance.

        The prior keeps each component from lying flat. Where two columns are nearly one, the little by which they
        differ would otherwise be the prior's doing, and a slope is inverse to it.
        """
        prior = replace(self.problem.prior, rows=self.problem.prior.rows / self.components)
        problem = replace(self.problem, prior=prior)
        mixture = problem.finished(*NormalErrors.of(prepared, self.factor), self.mixture, _FINE_TOLERANCE)
        uncertainty = Uncertainty.of(mixture, problem.held, prior)
        return mixture, uncertainty.covariance_errors(prior, problem.first(_FEW_ROWS), _ERRORS, rng)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty.of(self.mixture, self.problem.held, self.problem.prior)

    def draws(
        self, prepared: Prepared, count: int, rng: np.random.Generator, survey: np.random.Generator
    ) -> list[Mixture]:
        """Plausible mixtures, in standard units. `survey` gives the changes to the weights of a design's clusters."""
        uncertainty, strata, gradients = self._uncertainty, prepared.plan.strata, None
        if strata is not None:
            rows, reader = NormalErrors.of(prepared, self.factor)
            weights, totals = rows.sum(partial(_clusters, reader, self.problem.units, uncertainty, len(strata)))
            gradients = Design(csr_array(weights[:, None]), strata).changes(totals, count, survey)
        # The prior widens what lies close to a line, so each draw is freed of a random share of its pull.
        pull = uncertainty.pull(self.problem.prior)
        shares = 2 * rng.random((count, 1)) / max(np.abs(pull).max(), 1)
        steps = uncertainty.steps(count, rng, gradients) - shares * pull
        parts = steps, *self._noise_doubt(prepared, count, rng)
        return [uncertainty.draw(*each).marginal(range(self.distribution.dimension)) for each in zip(*parts)]

    def _noise_doubt(self, prepared: Prepared, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The changes to the mean and the covariance of X that another sample of replicates might have made."""
        size, replication = self.mixture.dimension, prepared.replication
        shifts, widenings = np.zeros((count, size)), np.zeros((count, size, size))
        if replication is None:
            return shifts, widenings
        rows, frame, own = self.problem.held, self.frame(prepared), list(prepared.learned)
        for j, quantity in prepared.learned.items():
            usual, *changes = quantity.doubt
            places, middle = frame.to_standard(j, usual), len(usual) // 2
            slope = np.ptp(places[middle - 1 : middle + 2]) / np.ptp(usual[middle - 1 : middle + 2])
            shifts[:, j] = rng.normal(0, np.linalg.norm(np.array(changes)[:, middle]) * slope, count)
        # A reading's variance is the sum of that of X and that of its error, so what the one gains the other loses.
        precisions = rows.read[own] * rows.weights / (self.mixture.var()[own, None] + rows.variances[own]) ** 2
        sds = np.sqrt(np.sum(precisions * rows.variances[own], axis=1) / precisions.sum(axis=1))
        widenings[np.ix_(range(count), own, own)] = -replication.covariance_errors(count, rng) * np.outer(sds, sds)
        return shifts, widenings


def _clusters(reader: NormalErrors, units: Units, uncertainty: Uncertainty, count: int, block: Block) -> Sums:
    """Each cluster's weight and gradient."""
    codes = block.sides["clusters"].astype(np.intp)
    return Sums((np.bincount(codes, block.masses, count), uncertainty.totals(units(reader(block)), codes, count)))


def _notes(units: Units, names: Sequence[str]) -> Iterator[str]:
    def listed(columns: Iterable[int]) -> str:
        return ", ".join(names[j] for j in sorted(columns))

    if units.bars.columns:
        yield f"The error bars of {listed(units.bars.columns)} depend on the true values, which was allowed for."
    if units.bars.from_readings:
        yield (
            f"The error bars of {listed(units.bars.from_readings)} seem to have been worked out from the readings, "
            "so each was taken at the true value."
        )
