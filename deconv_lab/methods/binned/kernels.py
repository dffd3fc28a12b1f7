"""Kernels, by their Fourier transforms. Each transform is even, 1 at 0, and 0 outside (−1, 1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol

import numpy as np

from deconv_lab._types import Array

FLAT = 0.35  # The flat-top transform is 1 up to here.


class Kernel(Protocol):
    def transform(self, u: Array) -> Array: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class _Named:
    transform: Callable[[Array], Array]


def _flat_top(u: Array) -> Array:
    s = np.asarray((np.abs(u) - FLAT) / (1 - FLAT))
    result, descent = np.array(s <= 0, dtype=float), (s > 0) & (s < 1)
    s = s[descent]
    result[descent] = 0.5 + 0.5 * np.tanh((0.5 - s) / (s * (1 - s)))  # Every derivative is 0 at both its ends.
    return result


def _second_order(u: Array) -> Array:
    return np.maximum(1 - u * u, 0) ** 3


def _sinc(u: Array) -> Array:
    return (np.abs(u) < 1).astype(float)


NAMED = {"flat-top": _Named(_flat_top), "second-order": _Named(_second_order), "sinc": _Named(_sinc)}


@dataclass(frozen=True)
class HigherOrder:
    """The finite-difference kernel whose moments 1 to `order` − 1 vanish. By symmetry, so does every odd one.

    K(x) = Σ C(ℓ, k) (−1)^(k+1) u(x/k)/k over k = 1 … ℓ, with u a power of the sinc function (Scricciolo, §2.3).

    Parameters
    ----------
    order : whole number

    References
    ----------
    Scricciolo, "Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise filtering, and a
    1-Wasserstein equivalence".

    Examples
    --------
    >>> HigherOrder(4)
    HigherOrder(order=4)
    """

    order: int

    def __post_init__(self) -> None:
        if not isinstance(self.order, Integral) or not 1 <= self.order <= 12:
            raise ValueError(f"HigherOrder takes a whole number from 1 to 12; got {self.order!r}.")

    def transform(self, u: Array) -> Array:
        from scipy.interpolate import BSpline

        spline = BSpline.basis_element(np.linspace(-1, 1, self.order + 5))
        size = np.abs(u)
        total = sum(
            (-1) ** (k + 1) * math.comb(self.order, k) * np.where(k * size < 1, spline(np.minimum(k * size, 1)), 0)
            for k in range(1, self.order + 1)
        )
        return np.asarray(total / spline(0.0))


def resolve(kernel: "str | HigherOrder | None") -> Kernel:
    """The kernel that a name stands for; flat-top for None."""
    return kernel if isinstance(kernel, HigherOrder) else NAMED[kernel or "flat-top"]
