"""What an estimator takes and gives. Everything here is in the sample's standard units."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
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
    point_mass: float | bool | None = None  # Its place, in the user's units; or False for none.


@dataclass(frozen=True)
class Traits:
    """What a method's fits have to show, so that no chart, control or report need know a method by name."""

    cross_checked: bool = False  # It rests on models of X, and so carries the kernel estimate beside it.
    one_bandwidth: bool = False  # Each column has a bandwidth, tuned for a target, and the estimate is projected.
    local_bandwidths: bool = False  # Each point has a bandwidth, tuned for the density.
    source: str | None = None  # The paper to cite.


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """An estimate of the bulk's distribution. Each method extends it with what it alone knows."""

    method: ClassVar[str]
    takes: ClassVar[frozenset[str]]  # The fields of `Settings` that the method honours; others are refused.
    max_dimension: ClassVar[int]
    traits: ClassVar[Traits]

    settings: Settings
    distribution: Distribution
    bandwidth: Array | None = None  # (d,)
    notes: tuple[str, ...] = ()  # Plain sentences for the summary, with no figure in standard units.


@dataclass(frozen=True, eq=False, kw_only=True)
class BinnedEstimate(Estimate):
    """One of the papers' estimates, which divide the noise out of the binned readings."""

    sample: BinnedData

    @classmethod
    def fit(cls, sample: BinnedData, settings: Settings, previous: Estimate | None = None) -> "BinnedEstimate":
        """Estimate from `sample`. `previous`, an estimate by this method from the same sample, may save work."""
        raise NotImplementedError

    def local_bandwidth(self, points: Array) -> Array:
        """The (m, d) bandwidths in use at (m, d) points."""
        assert self.bandwidth is not None
        return np.broadcast_to(self.bandwidth, points.shape)

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """The sampling uncertainty, for joint questions in more columns than the likelihood method takes."""
        raise NotImplementedError
