"""A point mass beside any family, and its rival: a narrow peak in its place, which noise makes hard to tell from it.

The mass is one more cell of X, which comes last, and one more coefficient for its log odds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from deconv_lab._types import Array
from deconv_lab.latent.component import beside
from deconv_lab.numerics.scoring import Dense, DenseFamily, Fitter, Mode, Prior

PRIOR = Prior(np.array([0.0]), np.array([[1.7**-2]]))  # Of the log odds: close to an even prior on the share.
# And of a peak's log sd and its centre, both in sds of the noise.
_PEAK = PRIOR.beside(Prior(np.array([np.log(0.5), 0]), np.diag(np.array([0.3, 0.2]) ** -2)))


def with_atom(family: Callable[[Array], tuple[Array, Any]]) -> Callable[[Array], tuple[Array, Dense]]:
    def mixed(coefficients: Array) -> tuple[Array, Dense]:
        body, derivative = family(coefficients[:-1])
        odds = math.exp(min(max(coefficients[-1], -200), 200))

        def rows() -> Array:
            result = np.zeros((len(coefficients), len(body) + 1))
            result[:-1, :-1], result[:-1, -1], result[-1, -1] = derivative.transpose, derivative.total(body), 1
            return result

        return np.concatenate([body, [odds]]) / (1 + odds), Dense(rows)

    return mixed


def fitter(fit: Fitter, odds: float) -> Fitter:
    """`fit`, with a point mass added to each family. A start that leaves its log odds out gets `odds`."""

    def extended(
        family: Callable[[Array], tuple[Array, Any]], prior: Prior, start: Array | Mode, **options: Any
    ) -> Mode:
        if not isinstance(start, Mode) and len(start) == len(prior.mean):
            start = np.append(start, odds)
        return fit(with_atom(family), prior.beside(PRIOR), start, **options)

    return extended


def peak_fitter(fit: Fitter, odds: float, edges: Array) -> Fitter:
    """`fit`, with a normal peak added to each family. The cells' `edges` are in sds of the noise from the origin."""

    def peak(coefficients: list[float]) -> tuple[Array, Callable[[], Array]]:
        sd = math.exp(coefficients[0])
        below = ndtr(z := (edges - coefficients[1]) / sd)

        def slopes() -> Array:
            density = np.exp(z * z / -2) / math.sqrt(2 * math.pi)
            running = np.array([z * density, density / sd])
            return running[:, :-1] - running[:, 1:]

        return below[1:] - below[:-1], slopes

    def extended(family: DenseFamily, prior: Prior, start: Array | Mode, **options: Any) -> Mode:
        if not isinstance(start, Mode):
            start = np.append(start, [odds, *_PEAK.mean[1:]])
        return fit(beside(family, peak, 2), prior.beside(_PEAK), start, **options)

    return extended
