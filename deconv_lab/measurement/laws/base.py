"""What every noise law offers."""

import math
import reprlib
from abc import ABC, abstractmethod
from numbers import Real

import numpy as np

from deconv_lab._types import Array, Seed


class Noise(ABC):
    """The law of the error ε in Y = X + ε, for one column or several.

    Every stated law is one. For a law of your own, use `FromCharacteristic` or `FromSample`.

    Examples
    --------
    >>> import deconv_lab as dl
    >>> law = dl.Laplace(sd=2)
    >>> isinstance(law, dl.Noise), law.beta, law.rvs(5, rng=0).shape
    (True, 2.0, (5,))
    """

    @property
    def dimension(self) -> int:
        return 1

    @abstractmethod
    def characteristic(self, *t: Array) -> Array:
        """φ(t) = E exp(i⟨t, ε⟩), at one array of frequencies for each column. The arrays broadcast together."""

    @property
    def mean(self) -> Array:
        """The mean of each column, or its centre of symmetry where there is no mean. Shape (d,)."""
        return np.zeros(self.dimension)

    @property
    @abstractmethod
    def cov(self) -> Array:
        """The (d, d) covariance. A law with none gives that of a normal law of the same width."""

    @property
    def sd(self) -> Array:
        return np.sqrt(self.cov.diagonal())

    @property
    def beta(self) -> float | Array:
        """β in |φ(t)| ~ |t|^(−β), one for each column if there are several: inf if supersmooth, NaN if unknown."""
        return math.nan

    @property
    def supersmooth(self) -> bool:
        """Whether φ falls faster than any power."""
        return bool(np.isinf(self.beta).any())

    @property
    def may_vanish(self) -> bool:
        """Whether φ can have zeros, which no Fourier method can divide by."""
        return False

    @property
    def per_row(self) -> bool:
        """Whether this stands for a different law in each row."""
        return False

    @property
    def learned(self) -> bool:
        """Whether the law was estimated from data."""
        return False

    @property
    def sample_size(self) -> float:
        """The number of errors whose empirical characteristic function this is; inf for a formula."""
        return math.inf

    def redrawn(self, seed: int) -> "Noise":
        """A bootstrap copy of a learned law, the same for the same seed."""
        return self

    def rvs(self, size: int = 1, rng: Seed = None, *, random_state: Seed = None) -> Array:
        """Random errors: shape (size,) for one column, else (size, d). `random_state` is SciPy's name for `rng`."""
        draws = self._draw(size, generator(rng, random_state))
        return draws.reshape(size) if self.dimension == 1 else draws

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        raise ValueError(f"{self!r} cannot be sampled: only its characteristic function is known.")


def generator(rng: Seed, random_state: Seed) -> np.random.Generator:
    """The generator for a seed that may come under either name."""
    if rng is not None and random_state is not None:
        raise TypeError("rng and random_state are two names for the seed: give one.")
    return np.random.default_rng(random_state if rng is None else rng)


def positive(name: str, value: object, *, zero: bool = False) -> float:
    """`value` as a finite float above 0 (or at 0, if allowed)."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be one number; got {reprlib.repr(value)}.")
    number = float(value)
    if not (math.isfinite(number) and (number > 0 or (zero and number == 0))):
        raise ValueError(f"{name} must be a finite number {'of at least' if zero else 'above'} 0; got {number}.")
    return number
