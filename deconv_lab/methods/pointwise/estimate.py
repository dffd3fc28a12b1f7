"""A density with its own bandwidth vector at every point, after Goldenshluger and Lepski."""

import itertools
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.methods.base import BinnedEstimate, Estimate, Settings, Traits
from deconv_lab.methods.binned.kernels import HigherOrder, resolve
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.binned.spectrum import refuse_zeros
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.methods.pointwise import rule
from deconv_lab.methods.pointwise.family import Family
from deconv_lab.methods.pointwise.kernels import BandLimitedKernel, CompactKernel, LocalKernel
from deconv_lab.methods.pointwise.layout import lay_out
from deconv_lab.methods.pointwise.rule import Tuning
from deconv_lab.numerics.grid import corners

# By dimension, and whether there is noise.
TUNING = {
    (1, False): Tuning(threshold=1.2, penalty=0.35, row=0.5, growth=1.1, window=1.2, softness=0.12, spread=1.0),
    (2, False): Tuning(threshold=1.2, penalty=0.5, row=0.5, growth=0.7, window=1.2, softness=0.15, spread=1.0),
    (3, False): Tuning(threshold=0.9, penalty=0.4, row=0.5, growth=0.7, window=1.2, softness=0.15, spread=1.0),
    (1, True): Tuning(threshold=1.3, penalty=0.25, row=0.3, growth=2.0, window=2.5, softness=0.25, spread=2.0),
    (2, True): Tuning(threshold=1.3, penalty=0.25, row=0.3, growth=2.0, window=2.5, softness=0.25, spread=1.2),
    (3, True): Tuning(threshold=1.3, penalty=0.25, row=0.3, growth=2.0, window=2.5, softness=0.25, spread=1.2),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class PointwiseEstimate(BinnedEstimate):
    """The pointwise estimate. `bandwidth` is the geometric mean of the local bandwidths over the distribution."""

    method = "pointwise"
    takes = frozenset({"target", "kernel", "penalty", "grid", "blend"})
    max_dimension = 3
    traits = Traits(
        local_bandwidths=True, source="Goldenshluger and Lepski, “On adaptive minimax density estimation on ℝᵈ”."
    )

    ladders: tuple[Array, ...]  # Each axis' increasing bandwidths.
    criterion: Array  # R̂: (candidates, *knots)
    log_bandwidths: Array  # (d, *knots)
    signed: Array  # The estimate at the knots, before it is made a density.

    @classmethod
    def fit(cls, sample: BinnedData, settings: Settings, previous: Estimate | None = None) -> "PointwiseEstimate":
        if settings.target == "cdf":
            raise ValueError('method="pointwise" is tuned for the density: for target="cdf", use method="kernel".')
        d, noisy, paper = sample.dimension, sample.noisy, settings.penalty == "paper"
        kernels = [_kernel(name, noisy, paper) for name in settings.kernel or (None,) * d]
        family = lay_out(sample, kernels, settings.grid, paper)
        scores, weights = select(family, TUNING[d, noisy], settings)

        signed = (weights * family.estimates).sum(axis=tuple(range(d)), dtype=float)
        distribution = as_density(family, signed)
        ladders = tuple(ladder.bandwidths for ladder in family.ladders)
        logs = np.log(_product(ladders)).T @ weights.reshape(-1, signed.size)
        bandwidth = np.exp(logs @ distribution.masses.ravel())
        refuse_zeros(sample, 1 / bandwidth)
        return cls(
            sample=sample,
            settings=settings,
            distribution=distribution,
            bandwidth=bandwidth,
            ladders=ladders,
            criterion=scores.reshape(-1, *signed.shape),
            log_bandwidths=logs.reshape(d, *signed.shape),
            signed=signed,
        )

    @property
    def candidates(self) -> Array:
        """The (m, d) bandwidth vectors: the product of `ladders`, with the last axis changing fastest."""
        return _product(self.ladders)

    def criterion_at(self, points: Array) -> Array:
        """R̂ at (k, d) points, as (k, candidates). It is infinite where a candidate is ruled out."""
        return self._interpolate(self.criterion, points)

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """Those of the kernel estimate."""
        return KernelEstimate.fit(self.sample, Settings()).draws(count, rng)

    def local_bandwidth(self, points: Array) -> Array:
        return np.exp(self._interpolate(self.log_bandwidths, points))

    def _interpolate(self, tables: Array, points: Array) -> Array:
        """Tables over the knots, at points; beyond the knots, at the nearest end. Without blending they are steps."""
        cells = [tents.locate(x) for tents, x in zip(self.distribution.tents, points.T)]
        if not _blends(self.settings):
            cells = [(index, fraction.round()) for index, fraction in cells]
        flat = tables.reshape(len(tables), -1)
        terms = (np.where(share > 0, flat[:, index], 0) * share for index, share in corners(cells, tables.shape[1:]))
        return np.asarray(sum(terms)).T


def select(family: Family, tuning: Tuning, settings: Settings) -> tuple[Array, Array]:
    """The criterion, and each candidate's weight, at every knot."""
    if settings.penalty == "paper":
        terms = rule.proof_terms(family, *family.proof_majorants())
    else:
        terms = rule.calibrated_terms(family, tuning, float(settings.penalty or 1))
    return rule.blend(family, *terms, tuning) if _blends(settings) else rule.choose(family, *terms)


def as_density(family: Family, signed: Array) -> Distribution:
    """The estimate made non-negative, of mass 1, and zero at the open ends of its knots."""
    for j, ladder in enumerate(family.ladders):
        signed = ladder.axis.tighten(signed, j)
    density = rule.settle(family, signed)
    for j, ladder in enumerate(family.ladders):
        np.moveaxis(density, j, 0)[[end for end, closed in zip((0, -1), ladder.axis.closed) if not closed]] = 0
    return Distribution.from_density([ladder.axis.knots for ladder in family.ladders], density)


def _blends(settings: Settings) -> bool:
    return settings.penalty != "paper" if settings.blend is None else settings.blend


def _kernel(name: str | HigherOrder | None, noisy: bool, paper: bool) -> LocalKernel:
    if noisy or isinstance(name, str):
        return BandLimitedKernel(resolve(name).transform)
    if name is None:
        return CompactKernel(terms=1 if paper else None)
    # w is even, so (3.3) with an odd ℓ also cancels the moment ℓ.
    return CompactKernel(terms=name.order - 1 + name.order % 2)


def _product(ladders: tuple[Array, ...]) -> Array:
    return np.array(list(itertools.product(*ladders)))
