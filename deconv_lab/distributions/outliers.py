"""Readings far outside the bulk. Noise hardly moves them, so they go back into a fit as the steps that they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution, LinearBSplines
from deconv_lab.numerics.grid import corners

_STEPS = (400, 24, 8, 3)  # The most on one axis, by dimension. Beyond that, the nearest are merged.


@dataclass(frozen=True, eq=False)
class Outliers:
    points: Array  # (k, d), in standard units.
    masses: Array  # Shares of the whole weight.
    counts: Array  # Of rows.

    @classmethod
    def none(cls, dimension: int) -> "Outliers":
        return cls(np.empty((0, dimension)), np.empty(0), np.empty(0))

    @property
    def count(self) -> int:
        return round(self.counts.sum())

    @property
    def share(self) -> float:
        return float(self.masses.sum())

    def within(self, support: Sequence[tuple[float, float]]) -> "Outliers":
        """Those outside the support are moved to its edge."""
        return replace(self, points=np.clip(self.points, *np.transpose(support))) if len(self.points) else self

    def marginal(self, columns: Sequence[int]) -> "Outliers":
        return replace(self, points=self.points[:, list(columns)])

    def without(self, mask: Array) -> "Outliers":
        return Outliers(self.points[~mask], self.masses[~mask] / (1 - self.masses[mask].sum()), self.counts[~mask])

    def attached(self, bulk: Distribution) -> Distribution:
        """The bulk's distribution with these steps added."""
        if not self.count:
            return bulk
        knots, padding, steps = self._steps(bulk.knots)
        return Distribution(knots, (1 - self.share) * np.pad(bulk.masses, padding) + steps)

    def drawn(self, bulk: Draws, rng: np.random.Generator) -> Draws:
        """The same for draws, in each of which the steps' share is as uncertain as their count leaves it."""
        if not self.count:
            return bulk
        knots, padding, steps = self._steps(bulk.knots)
        odds = rng.gamma(self.count, 1 / self.count, len(bulk)).reshape(-1, *[1] * steps.ndim)
        masses = (1 - self.share) * np.pad(bulk.masses, [(0, 0), *padding]) + odds * steps
        return Draws(knots, masses / (1 + (odds - 1) * self.share))

    def _steps(self, inner: Sequence[Array]) -> tuple[tuple[Array, ...], list[tuple[int, int]], Array]:
        """Knots that reach the steps, how many were added at each end of each axis, and the steps' masses on them."""
        most = _STEPS[len(inner) - 1]
        knots, places = zip(*(_extended(k, x, self.masses, most) for k, x in zip(inner, self.points.T)))
        masses = np.zeros([len(k) for k in knots])
        for index, share in corners([LinearBSplines(k).locate(x) for k, x in zip(knots, places)], masses.shape):
            np.add.at(masses.reshape(-1), index, share * self.masses)
        return (
            knots,
            [(int((new < old[0]).sum()), int((new > old[-1]).sum())) for new, old in zip(knots, inner)],
            masses,
        )


def _extended(knots: Array, x: Array, masses: Array, most: int) -> tuple[Array, Array]:
    """The knots with a narrow tent added for each step beyond them, and the place where each point's mass goes."""
    step = float(np.median(np.diff(np.unique(knots))))
    places, added = np.clip(x, knots[0], knots[-1]), [np.empty(0)]
    sides = [(end, sign, sign * (x - end) > step) for end, sign in ((knots[0], -1), (knots[-1], 1))]
    for end, sign, far in sides:
        if not far.any():
            continue
        allowed = most if sum(side.any() for _, _, side in sides) == 1 else (most + 1) // 2
        distances, members = _merged(sign * (x[far] - end), masses[far], allowed)
        # Each tent stops at its step, so that none crosses a bound of the support, and stays clear of the one before.
        width = np.minimum(np.maximum(step / 4, 1e-9 * distances), np.diff(distances, prepend=0) / 4)
        tents = end + sign * (distances[:, None] - width[:, None] * np.array([2, 1, 0]))
        places[far] = tents[members, 1]
        added += [tents.ravel(), np.array([end + sign * step / 64])]
    return np.sort(np.r_[knots, np.unique(np.concatenate(added))]), places


def _merged(distances: Array, masses: Array, most: int) -> tuple[Array, Array]:
    """At most `most` increasing mean distances, and which of them stands for each point."""
    cells, members = np.unique(np.round(24 * np.log2(1 + distances)), return_inverse=True)
    weights, edges = np.bincount(members, masses), np.arange(len(cells))
    while len(edges) > most:  # Ward's rule on the logarithm of the distance.
        weight = np.add.reduceat(weights, edges)
        cost = np.diff(np.add.reduceat(weights * cells, edges) / weight) ** 2 / (1 / weight[1:] + 1 / weight[:-1])
        edges = np.delete(edges, cost.argmin() + 1)
    members = np.searchsorted(edges, members, side="right") - 1
    return np.bincount(members, masses * distances) / np.bincount(members, masses), members
