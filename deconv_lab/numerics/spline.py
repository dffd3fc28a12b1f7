"""Cubic B-splines on uneven knots, their tensor products, and their roughness."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.interpolate import BSpline

from deconv_lab._types import Array
from deconv_lab.numerics.grid import contract
from deconv_lab.numerics.knots import midpoints, subdivide
from deconv_lab.numerics.kronecker import Kronecker
from deconv_lab.numerics.scoring import softmax

_MANY_ROWS, _BAND = 200, 8  # With so many rows, it is quicker to take so many B-splines at a time.


def extended(knots: Array) -> Array:
    """The knots, with the three more at each end that cubic B-splines need."""
    more = np.arange(1, 4)
    return np.r_[knots[0] - (knots[1] - knots[0]) * more[::-1], knots, knots[-1] + (knots[-1] - knots[-2]) * more]


def basis(knots: Array, x: Array) -> Array:
    """The (points, len(knots) + 2) values of the cubic B-splines."""
    return BSpline(extended(knots), np.eye(len(knots) + 2), 3)(x)


def derivatives(knots: Array) -> list[tuple[Array, Array]]:
    """For orders 0 to 3: the matrix from a spline's coefficients to its derivative's, and where each of those acts."""
    t, matrix, result = extended(knots), np.eye(len(knots) + 2), []
    for width in (4, 3, 2, 1):
        result.append((matrix, (t[width:] + t[:-width]) / 2))
        t = t[1:-1]
        if width > 1:
            matrix = np.diff(matrix, axis=0) * ((width - 1) / (t[width - 1 :] - t[: 1 - width]))[:, None]
    return result


class Spline:
    """Log densities that are tensor-product splines, on cells made by cutting each gap between knots into `parts`."""

    def __init__(self, knots: Sequence[Array], parts: int) -> None:
        self.knots, self.parts = tuple(knots), parts
        self.edges = tuple(subdivide(k, parts) for k in knots)
        self.centres = tuple(midpoints(edges) for edges in self.edges)
        self.bases = [basis(k, x) for k, x in zip(knots, self.centres)]
        self.shape = tuple(len(x) for x in self.centres)
        self.sizes = tuple(len(k) + 2 for k in knots)
        self.points = np.array([x.ravel() for x in np.meshgrid(*self.centres, indexing="ij")])  # (d, cells)
        self.log_volumes = reduce(np.add.outer, [np.log(np.diff(edges)) for edges in self.edges]).ravel()

    def __call__(self, coefficients: Array) -> tuple[Array, "Spline"]:
        """A spline is linear in its coefficients, and so serves as its own derivative."""
        return softmax(self.changes(coefficients) + self.log_volumes), self

    @property
    def transpose(self) -> Array:
        """The (coefficients, cells) derivative, in one column."""
        return self.bases[0].T

    def changes(self, steps: Array) -> Array:
        if len(self.bases) == 1:
            return steps @ self.bases[0].T
        batch = steps.shape[:-1]
        return (self.bases[0] @ steps.reshape(*batch, *self.sizes) @ self.bases[1].T).reshape(*batch, -1)

    def sums(self, rows: Array | Kronecker, weights: Array) -> Array:
        if isinstance(rows, Kronecker):
            return rows.weighted(weights, *self.bases)
        if len(self.bases) == 1:
            return self._banded(rows, weights[:, None] * self.bases[0])
        weighted = weights.reshape(*self.shape, 1) * self.bases[1]
        inner = rows.reshape(len(rows), *self.shape).swapaxes(0, 1) @ weighted
        outer = self.bases[0].T @ inner.reshape(self.shape[0], -1)
        return outer.reshape(self.sizes[0], len(rows), -1).swapaxes(0, 1).reshape(len(rows), -1)

    def _banded(self, rows: Array, basis: Array) -> Array:
        """rows @ basis in one column, where a B-spline is 0 outside four gaps between knots."""
        if len(rows) < _MANY_ROWS:
            return rows @ basis
        result = np.empty((len(rows), basis.shape[1]))
        for first in range(0, basis.shape[1], _BAND):
            own, cells = (
                slice(first, first + _BAND),
                slice(self.parts * max(first - 3, 0), self.parts * (first + _BAND)),
            )
            np.matmul(rows[:, cells], basis[cells, own], out=result[:, own])
        return result

    def total(self, weights: Array) -> Array:
        if len(self.bases) == 1:
            return weights @ self.bases[0]
        return (self.bases[0].T @ weights.reshape(self.shape) @ self.bases[1]).ravel()

    def nearest(self, log_density: Array) -> Array:
        """The coefficients of the least-squares fit to values at the cells' centres."""
        return contract(log_density.reshape(self.shape), [np.linalg.solve(b.T @ b, b.T) for b in self.bases]).ravel()

    def differences(self, order: int) -> tuple[Array, Array]:
        """Every partial derivative of one order, in units of the knots' spacing, and each row's place among them.

        On even knots these are the differences of the coefficients. The sum of their squares does not depend on
        direction, and vanishes for polynomials of lower degree.
        """
        by_axis = [
            [
                (m * np.interp(x, midpoints(k), np.diff(k))[:, None] ** a, np.interp(x, k, np.arange(len(k))))
                for a, (m, x) in enumerate(derivatives(k))
            ]
            for k in self.knots
        ]
        rows, places = [], []
        for orders in itertools.product(range(order + 1), repeat=len(self.knots)):
            if sum(orders) == order:
                matrices, positions = zip(*(options[a] for options, a in zip(by_axis, orders)))
                rows.append(math.sqrt(math.comb(order, orders[0])) * reduce(np.kron, matrices))
                places.append(np.stack([x.ravel() for x in np.meshgrid(*positions, indexing="ij")], axis=1))
        return np.vstack(rows), np.vstack(places)
