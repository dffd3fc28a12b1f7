"""The two laws whose size can be given as error bars, one for each row."""

import copy
import math
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching, tables
from deconv_lab.data.partitions import is_lazy
from deconv_lab.data.units import unit_of
from deconv_lab.measurement.laws.algebra import project
from deconv_lab.measurement.laws.base import Noise, positive
from deconv_lab.measurement.laws.formulas import SplitNormal


class Bars(Noise):
    """A law whose size is one number, or an array or a column's name that is matched to the data in the fit."""

    given: dict[str, Any]

    def __init__(self, bare: tuple[Any, ...], forms: tuple[tuple[str, ...], ...], **sizes: Any) -> None:
        given = {name: value for name, value in sizes.items() if value is not None}
        if bare or tuple(given) not in forms:
            calls = [f"{type(self).__name__}({', '.join(f'{name}=...' for name in form)})" for form in forms]
            raise TypeError(f"Name the size of the noise, in one of these ways: {' or '.join(calls)}.")
        self.given = {name: kept_size(name, value) for name, value in given.items()}
        self.units = {name: unit_of(value) for name, value in given.items()}

    @cached_property
    def per_row(self) -> bool:
        return any(size.ndim > 2 if name == "cov" else not isinstance(size, float) for name, size in self.given.items())

    def _shared(self, name: str) -> Any:
        if self.per_row:
            raise ValueError(f"{self!r} is a different law in each row, so it has no one value for this.")
        return self.given[name]

    def __repr__(self) -> str:
        def show(name: str, value: Any) -> str:
            if isinstance(value, float):
                return f"{value:g}" if self.units[name] is None else f"{value:g} {self.units[name]}"
            if isinstance(value, str):
                return repr(value)
            return str(value.tolist()) if name == "cov" and not self.per_row else "<array>"

        return f"{type(self).__name__}({', '.join(f'{k}={show(k, v)}' for k, v in self.given.items())})"


class Laplace(Bars):
    """Laplace noise, with β = 2, by its `sd` or by its `scale` (sd = √2 × scale).

    An array with a value for each row gives each its own error bar; one of shape (n, d), each cell.

    Parameters
    ----------
    sd, scale : number, one for each row or cell, or a column's name

    Examples
    --------
    >>> Laplace(scale=1).sd.round(2)
    array([1.41])
    """

    beta = 2.0

    def __init__(self, *bare: Any, sd: Any = None, scale: Any = None) -> None:
        super().__init__(bare, (("sd",), ("scale",)), sd=sd, scale=scale)

    @property
    def scale(self) -> float:
        return float(self._shared("scale") if "scale" in self.given else self._shared("sd") / math.sqrt(2))

    def characteristic(self, *t: Array) -> Array:
        return 1 / (1 + (self.scale * np.asarray(t[0])) ** 2)

    @property
    def cov(self) -> Array:
        return np.array([[2 * self.scale**2]])

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        ((name, value),) = self.given.items()
        return rng.laplace(0, np.asarray(value) / (math.sqrt(2) if name == "sd" else 1), size)


class Normal(Bars):
    """Gaussian noise, which is supersmooth.

    Parameters
    ----------
    sd : one number, or an array with an error bar for each row (n,) or each cell (n, d); or names of columns
    var : the same, as variances
    cov : the covariance of several columns' errors, (d, d), or one for each row, (n, d, d)
    sd_minus, sd_plus : unequal bars, as catalogues give them: the truth is the reading +sd_plus −sd_minus

    Examples
    --------
    >>> Normal(var=0.25).sd
    array([0.5])
    """

    def __init__(
        self, *bare: Any, sd: Any = None, var: Any = None, cov: Any = None, sd_minus: Any = None, sd_plus: Any = None
    ) -> None:
        forms = (("sd",), ("var",), ("cov",), ("sd_minus", "sd_plus"))
        super().__init__(bare, forms, sd=sd, var=var, cov=cov, sd_minus=sd_minus, sd_plus=sd_plus)
        self.names = None  # Those of a labelled covariance.
        if cov is not None:
            cov, self.names = matching.square(cov, "cov") if tables.split(cov, "cov") else (cov, None)
            self.given["cov"] = _covariance(cov)

    @property
    def dimension(self) -> int:
        return int(self.given["cov"].shape[-1]) if "cov" in self.given else 1

    @property
    def beta(self) -> float:
        return SplitNormal.beta if "sd_plus" in self.given else math.inf

    @property
    def _split(self) -> SplitNormal | None:
        if "sd_plus" not in self.given:
            return None
        return split_normal(self._shared("sd_minus"), self._shared("sd_plus"))

    def characteristic(self, *t: Array) -> Array:
        if split := self._split:
            return split.characteristic(*t)
        t = tuple(np.asarray(u, dtype=float) for u in t)
        if len(t) == 1:
            return np.exp(-0.5 * self.cov.item() * t[0] ** 2)
        return np.exp(-0.5 * sum(u * project(row, t) for u, row in zip(t, self.cov)))

    @property
    def mean(self) -> Array:
        return split.mean if (split := self._split) else super().mean

    @property
    def cov(self) -> Array:
        if split := self._split:
            return split.cov
        (name,) = self.given
        return np.array(self._shared(name) ** (2 if name == "sd" else 1), ndmin=2)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        if "sd" in self.given:
            return rng.normal(0, np.asarray(self.given["sd"]), size)
        if "var" in self.given:
            return rng.normal(0, np.sqrt(self.given["var"]), size)
        if "cov" in self.given:
            values, vectors = np.linalg.eigh(self.given["cov"])
            parts = np.sqrt(np.maximum(values, 0)) * rng.standard_normal((size, self.dimension))
            return np.asarray((vectors @ parts[..., None])[..., 0])
        minus, plus = (np.abs(np.asarray(value)) for value in self.given.values())
        return np.abs(rng.standard_normal(size)) * np.where(rng.random(size) * (minus + plus) < minus, minus, -plus)


def split_normal(minus: float, plus: float) -> SplitNormal:
    """The error of a reading whose truth lies `plus` above it or `minus` below: a high truth is a low reading."""
    least = 1e-9 * (minus + plus) or 1e-150
    return SplitNormal(below=max(plus, least), above=max(minus, least))


def kept_size(name: str, value: Any) -> Any:
    """A checked number, or a copy of an array that later changes to the user's own cannot reach."""
    if is_lazy(value) and getattr(value, "ndim", 0) == 0:
        value = value.compute()
    if name != "cov" and (isinstance(value, Real) or getattr(value, "shape", None) == ()):
        number: Any = value if isinstance(value, Real) else tables.filled(tables.with_mask(value)).item()
        return positive(name, abs(number) if name == "sd_minus" else number, zero=True)
    if isinstance(value, np.memmap) or is_lazy(value):
        return value
    return copy.copy(value)


def _covariance(cov: Any) -> Array:
    matrices = np.array(tables.filled(tables.with_mask(cov)), dtype=float)
    if matrices.ndim not in (2, 3) or matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError(f"cov must have shape (d, d), or (n, d, d) for one in each row; got {matrices.shape}.")
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    known = np.isfinite(stack).all(axis=(1, 2))
    if matrices.ndim == 2 and not known.all():
        raise ValueError("cov must hold finite numbers.")
    sds = np.sqrt(np.abs(np.einsum("nii->ni", stack[known])))
    sds[sds == 0] = 1
    unitless = stack[known] / sds[:, :, None] / sds[:, None, :]
    bad = np.abs(unitless - unitless.swapaxes(1, 2)).max(axis=(1, 2), initial=0) > 1e-6
    bad |= np.linalg.eigvalsh(unitless)[:, 0] < -1e-6
    if bad.any():
        where = f" The first that is not is in row {np.flatnonzero(known)[bad.argmax()]}." if matrices.ndim == 3 else ""
        raise ValueError(f"cov must be a covariance matrix: symmetric, with no negative eigenvalue.{where}")
    return matrices
