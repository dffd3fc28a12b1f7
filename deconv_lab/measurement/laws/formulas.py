"""Noise laws given by a formula, the same for every row."""

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.base import Noise, positive


class Formula(Noise):
    """A law for one column. As a dataclass, all its fields are positive numbers."""

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            positive(field.name, getattr(self, field.name))

    def characteristic(self, *t: Array) -> Array:
        return self._characteristic(np.asarray(t[0], dtype=float))

    def _characteristic(self, t: Array) -> Array:
        raise NotImplementedError

    @property
    def variance(self) -> float:
        raise NotImplementedError

    @property
    def cov(self) -> Array:
        return np.array([[self.variance]])


@dataclass(frozen=True)
class NoNoise(Formula):
    """Exact readings: the fit only smooths.

    Examples
    --------
    >>> NoNoise().sd
    array([0.])
    """

    beta = 0.0
    variance = 0.0

    def _characteristic(self, t: Array) -> Array:
        return np.ones_like(t)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.zeros(size)


@dataclass(frozen=True, kw_only=True)
class Gamma(Formula):
    """Gamma noise, with β = shape. It is not centred: its mean, shape × scale, is part of the noise.

    Parameters
    ----------
    shape, scale : number

    Examples
    --------
    >>> Gamma(shape=4, scale=0.5).mean
    array([2.])
    """

    shape: float
    scale: float

    def _characteristic(self, t: Array) -> Array:
        return (1 - 1j * self.scale * t) ** -self.shape

    @property
    def mean(self) -> Array:
        return np.array([float(self.shape * self.scale)])

    @property
    def variance(self) -> float:
        return float(self.shape * self.scale**2)

    @property
    def beta(self) -> float:
        return float(self.shape)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, self.scale, size)


@dataclass(frozen=True, kw_only=True)
class SymmetricGamma(Formula):
    """The difference of two Gamma errors, with β = 2 × shape. Shape 1 is the Laplace law.

    Parameters
    ----------
    shape, scale : number
        Of each of the two.

    Examples
    --------
    >>> SymmetricGamma(shape=2, scale=1).sd
    array([2.])
    """

    shape: float
    scale: float

    def _characteristic(self, t: Array) -> Array:
        return (1 + (self.scale * t) ** 2) ** -self.shape

    @property
    def variance(self) -> float:
        return 2.0 * self.shape * self.scale**2

    @property
    def beta(self) -> float:
        return 2.0 * self.shape

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, self.scale, size) - rng.gamma(self.shape, self.scale, size)


@dataclass(frozen=True, kw_only=True)
class ExpPower(Formula):
    """The sum of `folds` errors whose density is proportional to exp(−|x / scale|^shape).

    Shape 1 is the Laplace law and shape 2 the normal. Below 2, β = folds × (shape + 1).

    Parameters
    ----------
    shape : number from 0.1 to 2
    scale : number
    folds : whole number

    Examples
    --------
    >>> ExpPower(shape=1, scale=1).sd.round(2)
    array([1.41])
    """

    shape: float
    scale: float
    folds: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.1 <= self.shape <= 2:
            raise ValueError(
                f"ExpPower's shape must be from 0.1 to 2 (above 2 its characteristic function has zeros); "
                f"got {self.shape}."
            )
        if self.folds != int(self.folds):
            raise ValueError(f"folds must be a whole number; got {self.folds}.")

    def _characteristic(self, t: Array) -> Array:
        if self.shape == 2:
            return np.exp(-self.variance * t**2 / 2)
        spline = _exp_power_spline(float(self.shape))
        log_t = np.log(np.maximum(np.abs(self.scale * t), 1e-300))
        beyond = np.maximum(log_t - spline.x[-1], 0)
        log_value = spline(np.clip(log_t, spline.x[0], spline.x[-1])) - (self.shape + 1) * beyond
        return np.exp(self.folds * np.where(log_t < spline.x[0], 0, log_value))

    @property
    def variance(self) -> float:
        return self.folds * self.scale**2 * math.gamma(3 / self.shape) / math.gamma(1 / self.shape)

    @property
    def beta(self) -> float:
        return math.inf if self.shape == 2 else self.folds * (self.shape + 1.0)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        shape = (int(self.folds), size)
        sizes = rng.gamma(1 / self.shape, 1, shape) ** (1 / self.shape)
        return self.scale * (rng.choice([-1.0, 1.0], shape) * sizes).sum(axis=0)


@lru_cache(maxsize=16)
def _exp_power_spline(shape: float) -> Any:
    """log φ against log t at scale 1. The Fourier integral is taken along a ray on which it does not oscillate."""
    from scipy.interpolate import CubicSpline

    log_t = np.linspace(math.log(1e-6 / ExpPower(shape=shape, scale=1).sd[0]), math.log(500), 900)
    step = 0.07
    x = np.exp(np.arange(-42, math.log(90) / shape, step) + 1j * math.pi / (4 * max(shape, 1)))
    values = (np.exp(1j * np.outer(np.exp(log_t), x) - x**shape) @ x).real * step / math.gamma(1 + 1 / shape)
    return CubicSpline(log_t, np.log(np.maximum(values, 1e-300)))


@dataclass(frozen=True, kw_only=True)
class StudentT(Formula):
    """Student's t law times `scale`. Its tails are heavy, yet it is supersmooth: φ falls exponentially.

    Parameters
    ----------
    df, scale : number

    Examples
    --------
    >>> StudentT(df=4, scale=1).sd.round(2)
    array([1.41])
    """

    df: float
    scale: float
    beta = math.inf

    def _characteristic(self, t: Array) -> Array:
        from scipy.special import kve

        order, z = self.df / 2, math.sqrt(self.df) * np.abs(self.scale * t)
        with np.errstate(all="ignore"):
            exact = order * np.log(z / 2) + np.log(2 * kve(order, z)) - z - math.lgamma(order)
        # The Bessel function overflows where z is small beside its order. Two cumulants are enough there.
        second = self.variance * t**2 / 2
        series = -second / (1 + second / max(self.df - 4, 1))
        return np.exp(np.where(np.isfinite(exact), exact, np.where(z > 1e8, -z, series)))

    @property
    def variance(self) -> float:
        from scipy.special import stdtrit

        if self.df > 2:
            return self.scale**2 * self.df / (self.df - 2)
        return float(self.scale * stdtrit(self.df, 0.8413)) ** 2

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.scale * rng.standard_t(self.df, size)


@dataclass(frozen=True, kw_only=True)
class Uniform(Formula):
    """Noise spread evenly over ±width/2. Its characteristic function has zeros, which the kernel method must avoid.

    Parameters
    ----------
    width : number

    Examples
    --------
    >>> Uniform(width=1).sd.round(2)
    array([0.29])
    """

    width: float
    beta = 1.0
    may_vanish = True

    def _characteristic(self, t: Array) -> Array:
        return np.sinc(self.width * t / (2 * math.pi))

    @property
    def variance(self) -> float:
        return self.width**2 / 12

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-self.width / 2, self.width / 2, size)


class FromCharacteristic(Formula):
    """Any law, from a function that maps an array of frequencies t to E exp(itε).

    The mean and variance are read off the function near 0, and β off its decay unless `beta` is given.

    Parameters
    ----------
    function : from an array to an array
    beta : number

    Examples
    --------
    >>> FromCharacteristic(lambda t: 1 / (1 + t**2)).sd.round(2)
    array([1.41])
    """

    may_vanish = True

    def __init__(self, function: Callable[[Array], Any], *, beta: float | None = None) -> None:
        if not callable(function):
            raise TypeError(f"FromCharacteristic takes a function of the frequency t; got {function!r}.")
        self.function = function
        t = np.geomspace(1e-40, 1e40, 641)
        size = np.abs(self._characteristic(t))
        if not abs(size[0] - 1) < 1e-6 or (size > 1 + 1e-6).any() or self._characteristic(t[:1]).real[0] < 0:
            raise ValueError("That is no characteristic function: it must be 1 at t = 0, and never above 1 in size.")
        self._variance, self._mean, self._beta = 0.0, 0.0, 0.0
        near = t[np.argmax(size < 0.9999)] if (size < 0.9999).any() else 1.0
        self._mean = float(np.angle(self._characteristic(np.array([1e-8 * near])))[0] / (1e-8 * near))
        if (size < 0.9999).any():
            first = [np.argmax(size < level) for level in (0.9999, max(0.7, 1.001 * np.nanmin(size)))]
            at_zero, width = -2 * np.log(size[first]) / t[first] ** 2
            self._variance = float(at_zero if at_zero < 10 * width or not width > 0 else width)
            self._beta = self._decay(t[first[1]])
        if beta is not None:
            self._beta = math.inf if beta == math.inf else positive("beta", beta, zero=True)

    def _decay(self, unit: float) -> float:
        decades = np.outer([1e2, 1e3, 1e4], np.geomspace(1, 1.5, 4001))
        peaks = np.abs(self._characteristic(unit * decades)).max(axis=1)
        if not peaks.min() > 1e-300:
            return math.inf
        early, late = -np.diff(np.log10(peaks))
        return round(float(late), 2) if late < 1.2 * early + 0.05 else math.inf

    def _characteristic(self, t: Array) -> Array:
        rule = "The characteristic function must take an array of frequencies, and return a value for each."
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.function(t.ravel()))
        except (TypeError, ValueError) as error:
            raise TypeError(f"{rule} Write it with NumPy's functions. It raised: {error}") from error
        if values.shape != (t.size,):
            raise ValueError(rule)
        # Formulas such as sin(t)/t have no value at 0, and others overflow where their true value is next to nothing.
        return np.where(t == 0, 1, np.where(np.isfinite(values), values, 0).reshape(t.shape))

    @property
    def mean(self) -> Array:
        return np.array([self._mean])

    @property
    def variance(self) -> float:
        return self._variance

    @property
    def beta(self) -> float:
        return self._beta

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        return {**vars(self), "function": cloudpickle.dumps(self.function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, function=pickle.loads(state["function"]))

    def __repr__(self) -> str:
        return f"FromCharacteristic({getattr(self.function, '__name__', 'function')})"


@dataclass(frozen=True, kw_only=True)
class SplitNormal(Formula):
    """Two half-normal curves that meet at their peak, at 0: the error behind unequal bars."""

    below: float
    above: float
    beta = 3.0

    def _characteristic(self, t: Array) -> Array:
        from scipy.special import wofz

        halves = self.above * wofz(self.above * t / math.sqrt(2)) + self.below * wofz(-self.below * t / math.sqrt(2))
        return np.asarray(halves / (self.above + self.below))

    @property
    def mean(self) -> Array:
        return np.array([math.sqrt(2 / math.pi) * (self.above - self.below)])

    @property
    def variance(self) -> float:
        return (1 - 2 / math.pi) * (self.above - self.below) ** 2 + self.above * self.below


@dataclass(frozen=True, eq=False)
class Tabulated(Noise):
    """A law for one column, by its masses between some edges."""

    edges: Array
    masses: Array

    @property
    def _centres(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def characteristic(self, *t: Array) -> Array:
        return np.exp(1j * np.multiply.outer(t[0], self._centres)) @ self.masses

    @property
    def mean(self) -> Array:
        return np.array([self.masses @ self._centres])

    @property
    def cov(self) -> Array:
        return np.array([[self.masses @ (self._centres - self.mean) ** 2]])
