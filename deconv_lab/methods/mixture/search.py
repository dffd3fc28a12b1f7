"""The number of components, chosen by splitting and merging while the expected held-out likelihood rises."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture import moves
from deconv_lab.methods.mixture.ascent import Point, maximise, parameter_count
from deconv_lab.methods.mixture.likelihood import Statistics, responsibilities
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.prior import Prior

MOST_COMPONENTS = 24
# What a parameter must gain in log likelihood. By Akaike's argument, a gain of 1 leaves that of held-out rows as it
# was. The rest allows for the search, which tries many splits and keeps the best.
PENALTY = 2.0
_TOLERANCE = 0.1
_THINNING = 0.3  # In the trial of a split, rows of less responsibility than this are thinned in proportion.


@dataclass(frozen=True, eq=False)
class Search:
    rows: Observations  # In a random order, with weights that add to their effective number.
    prior: Prior
    slack: float = 0.0  # What a row's log likelihood could gain only because it is approximate.

    @cached_property
    def price(self) -> float:
        """What a component must gain."""
        return PENALTY * (parameter_count(1, self.rows.dimension) + 1) + self.slack * self.rows.weights.sum()

    def start(self) -> Mixture:
        widest = Mixture(np.ones(1), self.prior.centre[None], np.diag(self.prior.variances)[None])
        return moves.em_step(widest, self.rows)

    def fit(self, start: Mixture, goal: float | None = None, rows: Observations | None = None) -> Point:
        return maximise(start, partial(Statistics.of, rows=rows or self.rows), self.prior, _TOLERANCE, goal)

    def improved(self, point: Point, start: Mixture) -> Point | None:
        """The fit from a start with another number of components, if it pays."""
        goal = point.sums.log_likelihood + self.price * (len(start.weights) - len(point.mixture.weights))
        trial = self.fit(start, goal)
        return self.fit(trial.mixture) if trial.sums.log_likelihood >= goal else None

    def grown(self, start: Mixture, thorough: bool) -> Point:
        """Split every component that pays on its own rows, and repeat.

        A `thorough` search then tries the best remaining split with all the other components free to move.
        """
        point = self.fit(start)
        while (room := MOST_COMPONENTS - len(point.mixture.weights)) > 0:
            mixture = point.mixture
            parts = [moves.component(mixture, k) for k in range(len(mixture.weights))]
            pairs, gains = zip(*map(self._trial_split, parts, responsibilities(mixture, self.rows)))
            paying = min(sum(gain >= self.price for gain in gains), room)
            order, better = np.argsort(np.negative(gains)), None
            for count in sorted({paying, min(paying + thorough, 1)} - {0}, reverse=True):
                chosen = [pairs[k] if k in order[:count] else part for k, part in enumerate(parts)]
                if better := self.improved(point, moves.combined(mixture.weights, chosen)):
                    break
            if better is None:
                break
            gain, point = better.sums.log_likelihood - point.sums.log_likelihood, better
            if gain < 2 * self.price * count:  # Returns diminish, so another round would not pay.
                break
        return point

    def _trial_split(self, normal: Mixture, shares: Array) -> tuple[Mixture, float]:
        """Two components fitted to the rows of one, and their gain in log likelihood."""
        uniform = np.arange(1, len(shares) + 1) * (np.sqrt(5) - 1) / 2 % 1
        kept = np.flatnonzero(shares > _THINNING * uniform)
        if len(kept) < 2:
            return normal, -np.inf
        rows = self.rows.take(kept).weighted(np.maximum(shares[kept], _THINNING))
        before = Statistics.of(normal, rows).log_likelihood
        pairs = [self.fit(start, before + self.price, rows) for start in moves.splits(normal, rows, self.price)]
        pair = max(pairs, key=lambda each: each.sums.log_likelihood)
        return pair.mixture, pair.sums.log_likelihood - before

    def pruned(self, point: Point) -> Point:
        """Merge the closest components while that pays: an early split may have cut through a cluster."""
        while len(point.mixture.weights) > 1:
            start = moves.merged(point.mixture, responsibilities(point.mixture, self.rows), self.rows.weights)
            if (better := self.improved(point, start)) is None:
                break
            point = better
        return point
