"""A contamination component: a faint, wide background under a simple model, which stray values then do not rule out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.latent.component import beside
from deconv_lab.numerics.scoring import DenseFamily, Fitter, Mode, Prior
from deconv_lab.numerics.spline import Spline

# For the background's log odds, and the log of its squared width in sds of the body.
_PRIOR = Prior(np.array([-7.0, 2.5]), np.diag([1 / 2.5**2, 1 / 1.0**2]))
_STEPS, _TOLERANCE = 20, 0.05
_FAR = 1.2  # No background unless a first fit puts half a row this many sds beyond the reach of a normal sample.
_FAINT = 0.03  # The density, over the typical one, below which a first fit's mass is not counted as its body.


@dataclass(frozen=True, eq=False)
class Background:
    """A Cauchy law round the `body` of a first fit."""

    body: Array  # That fit's masses, without its thin tails.
    means: Array
    sds: Array
    points: Array  # (d, cells), in those sds from its mean.
    log_volumes: Array
    odds: float  # The log of the mass outside the body.
    needed: bool

    @classmethod
    def of(cls, spline: Spline, masses: Array, n: float) -> "Background":
        logs = np.log(masses) - spline.log_volumes
        body = masses / (1 + (_FAINT * np.exp(masses @ logs - logs)) ** 2)
        odds = float(np.log(max(1 - body.sum(), 1e-9)))
        body /= body.sum()
        means = spline.points @ body
        offsets = spline.points - means[:, None]
        sds = np.sqrt(offsets**2 @ body) + [np.diff(edges).min() for edges in spline.edges]
        points = offsets / sds[:, None]
        needed = n * masses[np.square(points).sum(axis=0) > (_FAR + np.sqrt(2 * np.log1p(n))) ** 2].sum() > 0.5
        return cls(body, means, sds, points, spline.log_volumes, odds, bool(needed))

    @cached_property
    def _squares_and_volumes(self) -> tuple[Array, Array]:
        return np.square(self.points).sum(axis=0), np.exp(self.log_volumes)

    def _cauchy(self, log_width: list[float]) -> tuple[Array, Callable[[], Array]]:
        (squares, volumes), power = self._squares_and_volumes, (len(self.points) + 1) / 2
        distance = squares + (width := math.exp(log_width[0]))
        masses = volumes / distance**power
        return masses, lambda: (-power * width) * (masses / distance)[None]

    def under(self, fit: Fitter, family: DenseFamily, prior: Prior, start: Array | Mode, rival: float) -> Mode:
        """Fit `family` on this background, whose two coefficients follow its own. `start` may leave them out."""
        if not self.needed:
            return fit(family, prior, start, steps=_STEPS, tolerance=_TOLERANCE, rival=rival)
        if not isinstance(start, Mode) and len(start) == len(prior.mean):
            start = np.r_[start, self.odds - 1, _PRIOR.mean[1]]
        family, prior = beside(family, self._cauchy, 1), prior.beside(_PRIOR)
        return fit(family, prior, start, steps=_STEPS, tolerance=_TOLERANCE, rival=rival)
