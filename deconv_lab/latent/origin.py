"""A peak or an edge that lies exactly at the origin, which is where a point mass may be.

Effects scatter round 0, and amounts begin there. A point mass pays nothing for its place, while a free peak or edge
pays for all the places that it might have had; these fits are spared that cost too.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.numerics.scoring import Candidate, Mode, Prior

_FIRM = 1e-4  # The prior sd of a pinned place, over that of a free one.
_HOPELESS = 3.5  # No fit is made if the normal approximation puts it this far behind the best.


class Pinned(Candidate):
    """A fit with a peak or an edge at the origin."""


@dataclass(frozen=True)
class Origin:
    place: float
    log_odds: float  # Of a model with a feature there, against the same model with that feature anywhere.

    def pinned(
        self, free: Candidate, prior: Prior, indices: range, refit: Callable[[Prior], Mode], rival: float
    ) -> list[Candidate]:
        """The candidate with one of these coefficients held at the origin, if that has a chance against the `rival`."""
        mode, own = free.mode, slice(indices.start, indices.stop)
        units = np.eye(len(mode.coefficients))[:, own]
        covariances = np.linalg.solve(prior.precision, units[: len(prior.mean)])
        before, after = covariances[own].diagonal(), mode.solve(units)[own].diagonal()
        # Savage and Dickey: the gain in evidence is the posterior density at the origin over the prior density.
        gains = _log_density(mode.coefficients[own] - self.place, after)
        gains -= _log_density(prior.mean[own] - self.place, before)
        if free.score + self.log_odds + gains.max() < rival - _HOPELESS:
            return []
        k = gains.argmax()
        mean = prior.mean + covariances[:, k] * (self.place - prior.mean[own][k]) / before[k]
        held = refit(Prior(mean, prior.precision + np.diag(units[: len(prior.mean), k]) / (_FIRM**2 * before[k])))
        return [Pinned(free.family, held, free.log_odds + self.log_odds, free.mean, free.moving, free.warp)]


def _log_density(offsets: Array, variances: Array) -> Array:
    return -(offsets**2 / variances + np.log(variances)) / 2
