"""What an estimator takes and gives. Everything here is in the sample's standard units."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.methods.binned.sample import BinnedData


@dataclass(frozen=True, eq=False)
class Settings:
    """The options that steer an estimator, already checked for form. None means the method's default."""

    target: str | None = None
    bandwidth: Array | None = None  # (d,) or (d, d)
    kernel: tuple[Any, ...] | None = None  # For each column, a name or a `HigherOrder`.
    penalty: float | str | None = None  # A multiple of the calibrated constant, or "paper".
    projection: str | None = None
    grid: tuple[int, ...] | None = None  # Nodes on each axis of the result.
    blend: bool | None = None


@dataclass(frozen=True, eq=False)
class Draws:
    """Tables of masses on one grid, whose scatter round `centre` is the uncertainty of an estimate.

    Masses may be negative. The centre need not be the estimate itself: a less biased one makes for better coverage.
    """

    knots: tuple[Array, ...]
    centre: Array
    masses: Array  # (draws, *shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """An estimate of the bulk's distribution. Each method extends it with what it alone knows."""

    method: ClassVar[str]
    takes: ClassVar[frozenset[str]]  # The fields of `Settings` that the method honours; others are refused.
    max_dimension: ClassVar[int]

    sample: BinnedData
    settings: Settings
    distribution: Distribution
    bandwidth: Array | None = None  # (d,)
    notes: tuple[str, ...] = ()  # Plain sentences for the summary, with no figure in standard units.

    @classmethod
    def fit(cls, sample: BinnedData, settings: Settings, previous: "Estimate | None" = None) -> "Estimate":
        """Estimate from `sample`. `previous`, an estimate by this method from the same sample, may save work."""
        raise NotImplementedError

    def raw_cdf(self, points: Array) -> Array:
        """The estimate before projection, at (m, d) points."""
        raise ValueError(f'raw_cdf belongs to method="kernel"; this fit used method="{self.method}".')

    def local_bandwidth(self, points: Array) -> Array:
        """The (m, d) bandwidths in use at (m, d) points."""
        if self.bandwidth is None:
            raise ValueError(f'method="{self.method}" has no bandwidth.')
        return np.broadcast_to(self.bandwidth, points.shape)

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """The sampling uncertainty, that of learned noise included."""
        raise ValueError(f'method="{self.method}" has no intervals: use refit(method="kernel") or "likelihood".')

    def posterior(self, values: Array, layers: Array, level: float) -> tuple[Array, Array]:
        """For (m, d) readings in the given layers, the distribution of each one's X, column by column.

        Returns (m, d, k) quantiles at k evenly spread levels, from which moments on any scale follow, and the
        (m, d, 2) central intervals at `level`.
        """
        raise ValueError(f'posterior() belongs to method="likelihood"; this fit used method="{self.method}".')
