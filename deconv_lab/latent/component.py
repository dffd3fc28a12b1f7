"""One more component beside any family, with two more coefficients: its log odds and the log of its size."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from deconv_lab._types import Array
from deconv_lab.numerics.scoring import Dense, DenseFamily

# From a size to the masses in the cells of X, and their derivatives in its log. Neither need be normalised.
Component: TypeAlias = Callable[[float], tuple[Array, Array]]


def beside(family: DenseFamily, component: Component) -> DenseFamily:
    def mixed(coefficients: Array) -> tuple[Array, Dense]:
        logs, derivative = family(coefficients[:-2])
        front = np.exp(np.maximum(logs - logs.max(), -200))
        front /= front.sum()
        odds, size = np.exp(coefficients[-2:].clip(-30, 30))
        back, slopes = component(size)
        total = back.sum()
        masses = front + odds / total * back
        share, rows = front / masses, derivative.transpose
        result = np.empty((len(coefficients), len(masses)))
        np.multiply(rows - (rows @ front)[:, None], share, out=result[:-2])
        result[-2] = 1 - share
        result[-1] = odds / total * (slopes - slopes.sum() / total * back) / masses
        return np.log(masses), Dense(result)

    return mixed
