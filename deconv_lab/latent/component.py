"""One more component beside any family, with more coefficients: its log odds, and then its own."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from deconv_lab._types import Array
from deconv_lab.numerics.scoring import Dense, DenseFamily

# From its coefficients to its masses in the cells of X, and the means to a row of their derivatives in each. None is
# normalised.
Component: TypeAlias = Callable[[list[float]], tuple[Array, Callable[[], Array]]]


def beside(family: DenseFamily, component: Component, count: int) -> DenseFamily:
    """`count` is the number of the component's own coefficients."""

    def mixed(coefficients: Array) -> tuple[Array, Dense]:
        front, derivative = family(coefficients[: -count - 1])
        log_odds, *own = (min(max(each, -30), 30) for each in coefficients[-count - 1 :].tolist())
        back, slopes = component(own)
        total = float(back.sum()) + 1e-100
        scale = math.exp(log_odds) / total
        masses = front + scale * back

        def rows() -> Array:
            result, changes = np.empty((len(coefficients), len(masses))), slopes()
            result[: -count - 1] = (derivative.transpose - derivative.total(front)[:, None]) * (front / masses)
            result[-count - 1], result[-count:] = back, changes - changes.sum(axis=1, keepdims=True) / total * back
            result[-count - 1 :] *= scale / masses
            return result

        return masses / masses.sum(), Dense(rows)

    return mixed
