"""One more component beside any family, with more coefficients: its log odds, and then its own."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from deconv_lab._types import Array
from deconv_lab.numerics.scoring import Dense, DenseFamily

# From its coefficients to its masses in the cells of X, and a row of their derivatives in each. None is normalised.
Component: TypeAlias = Callable[[Array], tuple[Array, Array]]


def beside(family: DenseFamily, component: Component, count: int) -> DenseFamily:
    """`count` is the number of the component's own coefficients."""

    def mixed(coefficients: Array) -> tuple[Array, Dense]:
        logs, derivative = family(coefficients[: -count - 1])
        front = np.exp(np.maximum(logs - logs.max(), -200))
        front /= front.sum()
        own = coefficients[-count - 1 :].clip(-30, 30)
        back, slopes = component(own[1:])
        total = back.sum() + 1e-100
        masses = front + (scale := np.exp(own[0]) / total) * back
        share, rows = front / masses, derivative.transpose
        result = np.empty((len(coefficients), len(masses)))
        np.multiply(rows - (rows @ front)[:, None], share, out=result[: len(rows)])
        result[len(rows)] = 1 - share
        result[-count:] = (slopes - slopes.sum(axis=1, keepdims=True) / total * back) * (scale / masses)
        return np.log(masses), Dense(result)

    return mixed
