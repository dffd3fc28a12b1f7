"""What one column's readings suggest before any fit: its units, where X lies, and which rows stray from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import rows
from deconv_lab.data.histogram import quantiles
from deconv_lab.measurement.error_table import ErrorTable
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.numerics.knots import Pilot

_FREQUENCIES = np.array([0.35, 0.7, 1.0, 1.4, 2.8])
_SPREAD_Z = 2.5  # Standard errors by which the data must be wider than the noise, at the best of those frequencies.
_GROWING = 0.4  # The correlation of log bars with their readings' ranks, beyond chance, at which they plainly grow.
_STRAYS, _REMOTE = 10, 10.0  # So few values that lie this many times further out than all others have no shape to fit.


@dataclass(frozen=True, eq=False)
class Column:
    """Increasing readings in standard units, each with its weight, its error class and the step of its rounding."""

    values: Array
    weights: Array
    classes: Array
    laws: Sequence[Noise]
    tables: Sequence[ErrorTable]
    steps: Array
    n: float
    order: Array  # The entries that these are.
    bars: Array | None = None  # The log of each one's error bar.

    @cached_property
    def shares(self) -> Array:
        return np.bincount(self.classes, self.weights, len(self.laws))

    @cached_property
    def sds(self) -> Array:
        """Of each class's error; less, where heavy tails make that a poor measure of its width."""
        widths = np.array([np.ptp(table.quantiles(np.array([0.16, 0.84]))) for table in self.tables])
        return np.minimum([law.sd[0] for law in self.laws], 0.9 * widths)

    @property
    def noise_share(self) -> float:
        variance = self.weights @ (self.values - self.weights @ self.values) ** 2
        return min(float(self.shares @ [law.cov[0, 0] for law in self.laws] / max(variance, 1e-300)), 1.0)

    def fourier(self, t: Array) -> tuple[Array, Array, Array]:
        """The (classes, frequencies) sums of weight × exp(itY), and each class's φ_ε at t and at 2t."""
        new, size = np.diff(self.values, prepend=np.nan) != 0, len(self.laws)  # Many entries share a bin's value.
        angles, places = np.outer(t, self.values[new]), np.cumsum(new) - 1
        real, imaginary = (
            np.transpose([np.bincount(self.classes, row.take(places) * self.weights, size) for row in part(angles)])
            for part in (np.cos, np.sin)
        )
        laws = np.array([law.characteristic(np.r_[t, 2 * t]) for law in self.laws])
        return real + 1j * imaginary, laws[:, : len(t)], laws[:, len(t) :]

    @cached_property
    def beyond_noise(self) -> tuple[float, bool]:
        """X's width, and whether it is surely above 0.

        Both come from |φ_Y(t)| / |φ_ε(t)|, which is 1 if X is constant, and needs no moment of either law.
        """
        t, (sums, single, double) = _FREQUENCIES, self.fourier(_FREQUENCIES)
        power = np.abs(single) ** 2
        expected = np.maximum(self.shares @ power, 1e-12)
        variance = self.shares @ ((power + (single.conj() ** 2 * double).real) / 2 - power**2)
        error = np.sqrt(np.maximum(variance, 1e-12) / self.n) / expected
        ratio = np.abs(np.sum(single.conj() * sums, axis=0)) / expected
        best = np.argmin(error[1:4] / t[1:4] ** 2) + 1
        loss = np.clip(max(-np.log(max(ratio[best], 1e-3)), 2 * error[best]), 1e-4, t[best] ** 2 / 2)
        return float(np.sqrt(2 * loss) / t[best]), bool(np.max((1 - ratio) / error) > _SPREAD_Z or not self.sds.any())

    @cached_property
    def _proven(self) -> Array:
        """Where bars plainly grow with the readings: those readings that are over two bars from the centre.

        Such a bar is large because its value is, so it is no reason to take the reading for an error.
        """
        if self.bars is None:
            return np.zeros(len(self.values), dtype=bool)
        ranks, sizes = np.cumsum(self.weights) - self.weights / 2 - 0.5, self.bars - self.weights @ self.bars
        products = np.array([ranks, sizes]) * self.weights @ np.transpose([ranks, sizes])
        growing = abs(products[0, 1]) > (_GROWING + 2 / np.sqrt(self.n)) * np.sqrt(products[0, 0] * products[1, 1])
        return growing & (self.values * np.sign(products[0, 1]) > 2 * np.exp(self.bars))

    @cached_property
    def guesses(self) -> Array:
        """The readings, drawn in towards their class's centre by the noise's share of their spread."""
        scale, guesses = self.beyond_noise[0], self.values.copy()
        centre = quantiles(self.values, self.weights / (1 + self.sds[self.classes] ** 2), [0.5])[0]
        for label in np.flatnonzero(self.shares).tolist():
            own, sd, count = self.classes == label, self.sds[label], max(self.n * self.shares[label], 1)
            y = self.values[own]
            low, middle, high = quantiles(y, self.weights[own], [0.1, 0.5, 0.9])
            # A class has a centre and a width of its own only as far as they are beyond chance.
            offset, doubt = middle - centre, 4.6 * np.hypot(scale, sd) / np.sqrt(count)
            middle = centre + offset - np.clip(offset, -doubt, doubt)
            width = np.sqrt(max(((high - low) / 2.563) ** 2 * np.exp(-5 / np.sqrt(count)) - sd**2, scale**2))
            target = middle + np.clip(width / np.hypot(width, sd) * (y - middle), -5 * width, 5 * width)
            rare = 0.01 / self.n
            guesses[own] = y - np.clip(y - target, *(1.2 * self.tables[label].quantiles(np.array([rare, 1 - rare]))))
        return guesses

    def pilot(self) -> Pilot:
        order, by_size = np.argsort(self.guesses, kind="stable"), np.argsort(self.sds)
        points, scale = self.guesses[order], self.beyond_noise[0]
        noise = float(quantiles(self.sds[by_size], self.shares[by_size], [0.25])[0])
        ends = np.clip(self.values[[0, -1]], points[0] - 3 * scale, points[-1] + 3 * scale)
        # A reading that no error could have carried there from the bulk may be as far out as it looks.
        limits = 1.2 * np.array([table.quantiles(np.array([0.01, self.n - 0.01]) / self.n) for table in self.tables])
        offsets = self.values - quantiles(points, self.weights[order], [0.5])[0]
        far = (np.abs(offsets - np.clip(offsets, *limits[self.classes].T)) > 5 * scale) | self._proven
        ends = np.r_[ends, points[[0, -1]], self.values[far]]
        reach = float(ends.min()), float(ends.max())
        return Pilot(points, self.weights[order], self.steps[order], self.n, scale, noise, reach)

    def strays(self) -> Array:
        """The entries that lie so far from the rest that they say nothing about it, nor it about them."""
        places = np.where(self._proven, self.values, self.guesses)
        distinct = rows.distinct(places)
        few = min(_STRAYS, len(distinct) // 5)
        low, high = distinct[few], distinct[-1 - few]
        usual = self.sds[self.classes[(places >= low) & (places <= high)]].max()
        reach = _REMOTE * (high - low + np.minimum(self.sds[self.classes], usual) + self.steps)
        return self.order[(places < low - reach) | (places > high + reach)]


def trend(values: Array, sizes: Array, weights: Array, n: float) -> tuple[Array, Array]:
    """A broken line through the `sizes` of increasing values: its knots, and its heights there."""
    from scipy.special import ndtr, ndtri

    levels = ndtr(np.linspace(1, -1, int(np.clip(n ** (1 / 3), 3, 24))) * ndtri(0.5 / n))
    knots = np.unique(quantiles(values, weights, levels))
    place = np.interp(values, knots, np.arange(len(knots)))
    hats = np.maximum(1 - np.abs(place - np.arange(len(knots))[:, None]), 0)
    bends = np.diff(np.eye(len(knots)), 2, axis=0)
    gram = (hats * weights) @ hats.T + (3 * bends.T @ bends + 1e-9 * np.eye(len(knots))) / n
    return knots, np.linalg.solve(gram, hats @ (weights * sizes))


def robust_unit(values: Array, weights: Array, sds: Array) -> tuple[float, float]:
    """The median and a robust sd of increasing readings, in which those with far larger errors count for little."""
    own, unit = weights, np.inf
    for _ in range(40):
        (low, centre, high), before = quantiles(values, own, [0.1, 0.5, 0.9]), unit
        others = np.abs(values[values != centre] - centre)  # Where nearly all are tied, the nearest others set it.
        unit = (high - low) / 2.563 or (float(np.median(others)) / 3 if len(others) else 0.0)
        unit = max(unit, float(np.min(sds)) / 2)
        if unit > 0.9 * before or np.ptp(sds) == 0:
            break
        own = weights / (1 + np.minimum(sds / unit, 1e30) ** 2) ** 2
    return float(centre), float(unit)
