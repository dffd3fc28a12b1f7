"""A law close to the standard normal, for a scale that a parametric model of the rows has chosen to that end."""

import numpy as np

from deconv_lab.numerics.scoring import Candidate, Dense, Fitter, Prior, softmax
from deconv_lab.numerics.spline import Spline

_PRIOR = Prior(np.array([0.0, 1.0]), np.eye(2) / 0.2**2)  # Of the mean times the precision, and of the precision.
_ODDS = 2.0


def fits(fit: Fitter, spline: Spline) -> list[Candidate]:
    terms = np.array([spline.points[0], -(spline.points[0] ** 2) / 2])
    mode = fit(lambda c: (softmax(c @ terms + spline.log_volumes), Dense(lambda: terms)), _PRIOR, _PRIOR.mean)
    return [Candidate("normal", mode, _ODDS)]
