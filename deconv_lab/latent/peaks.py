"""Sums of a few elliptical peaks, whose tails run from Student's through the normal law's to lighter ones."""

from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import numpy as np

from deconv_lab._types import Array
from deconv_lab.latent.background import Background
from deconv_lab.latent.origin import Origin
from deconv_lab.numerics.scoring import Candidate, Dense, Fitter, Prior, softmax

_MOST = {1: 4, 2: 7}
_CORE = 2.0  # Squared radius within which every peak is close to normal.
_TAILS = 0.5  # The prior sd of β round 1.
_ALIKE, _WIDTH = 0.3, 0.5  # The prior sds of a peak's log width round the others', and of what they share.
_UNLIKE, _UNLIKE_ODDS = 0.9, 1.0  # The first of those for a narrow peak beside a broad one, and their log prior odds.
_NARROWING = 0.7  # The prior expects each of k peaks to cover k^−this of the whole.
_SHEAR, _HEIGHT = 1.0, 0.8  # Those of its slope, and of its log weight.
_ODDS, _COST = 2.7, 0.7  # The log prior odds of this family, and what each peak takes from them.
_NESTED, _NESTED_ODDS = 0.7, -0.5  # Peaks round one centre: the prior sd of each log width, and their log prior odds.
# One peak with almost no core, which at β = 1/2 is Laplace's law. Without it a cusp at 0 would pass for a point mass.
_CUSP, _CUSP_ODDS = 0.1, 1.0
_CUSP_PRIOR = Prior(np.array([0.5, 0, 0, np.log(_CUSP / 2) / 2]), np.diag(np.array([0.1, 1, 0.5, 0.7]) ** -2))
_FAR = 100.0  # If all sums of free peaks score this far below the rival, no other form is tried.
_HOPELESS = 3.0  # No more peaks are tried once the score has fallen this far below its best.


@dataclass(frozen=True, eq=False)
class Peaks:
    """Each peak is exp(−c ((1 + r²/c)^β − 1) / 2β) in its own radius r. β is shared, and is 1 for normal peaks.

    The coefficients are β, then a table with a column for each peak and these rows: the log weight, the d coordinates
    of the centre, the d log widths and, in 2-D, the slope of the second coordinate on the first.
    """

    points: Array  # (d, cells), in sds of X from its mean.
    log_volumes: Array
    core: float = _CORE  # c

    def __call__(self, coefficients: Array) -> tuple[Array, Dense]:
        d = len(self.points)
        beta, table = min(max(float(coefficients[0]), -3.0), 6.0) or 1e-9, coefficients[1:].reshape(3 * d, -1, 1)
        log_widths = np.minimum(np.maximum(table[1 + d : 1 + 2 * d], -12), 12)
        narrowness = np.exp(-log_widths)
        offsets = self.points[:, None] - table[1 : 1 + d]
        if d == 2:
            offsets[1] -= table[5] * offsets[0]
        z = offsets * narrowness
        stretch = reduce(np.add, squares := z * z) / self.core + 1
        spread = np.log(stretch)
        rise = np.expm1(beta * spread)
        parts = softmax(self.log_volumes - (self.core / 2 / beta) * rise + reduce(np.subtract, log_widths, table[0]))
        masses = parts.sum(axis=0)

        def rows() -> Array:
            result, shares, growth = np.empty((len(coefficients), len(masses))), parts / masses, rise + 1
            own, pulls = result[1:].reshape(3 * d, -1, len(masses)), shares * growth / stretch
            own[0], own[1 : 1 + d], own[1 + d : 1 + 2 * d] = shares, pulls * z * narrowness, pulls * squares - shares
            if d == 2:
                own[1] -= table[5] * own[2]
                own[5] = own[2] * offsets[0]
            result[0] = (shares * (rise / beta - growth * spread)).sum(axis=0) * (self.core / 2 / beta)
            return result

        return masses, Dense(rows)


@cache
def _prior(count: int, d: int, alike: float = _ALIKE) -> Prior:
    own = np.repeat([_HEIGHT**2, *[1.5] * d, *[alike**2] * d, *[_SHEAR**2] * (d - 1)], count)
    covariance = np.diag(np.r_[_TAILS**2, own])
    for j in range(d):
        widths = slice(1 + (1 + d + j) * count, 1 + (2 + d + j) * count)
        covariance[widths, widths] += _WIDTH**2
    mean = np.repeat([0, *[0] * d, *[-_NARROWING * np.log(count) / d] * d, *[0] * (d - 1)], count)
    return Prior(np.r_[1, mean], np.linalg.inv(covariance))


def _nested_prior(log_widths: list[float]) -> Prior:
    """For a scale mixture: peaks of very different widths that share their centre."""
    count = len(log_widths)
    covariance = np.diag(np.r_[(_TAILS / 2) ** 2, np.repeat([_HEIGHT, 0.02, _NESTED], count) ** 2])
    covariance[1 + count : 1 + 2 * count, 1 + count : 1 + 2 * count] += 0.5**2
    return Prior(np.r_[1, np.zeros(2 * count), log_widths], np.linalg.inv(covariance))


def _moments(points: Array, parts: Array) -> tuple[Array, Array, Array]:
    """The mass, mean and covariance of each row of `parts`. Leading dimensions are a batch."""
    weights, d = parts.sum(axis=-1) + 1e-12, len(points)
    means = parts @ points.T / weights[..., None]
    squares = (parts @ _products(points).T / weights[..., None]).reshape(*weights.shape, d, d)
    return weights, means, squares - means[..., None] * means[..., None, :] + 1e-3 * np.eye(d)


def _products(points: Array) -> Array:
    return (points[:, None] * points).reshape(-1, points.shape[1])


def _refined(points: Array, masses: Array, parts: Array) -> Array:
    """The best sharing of `masses` among normal laws that EM steps reach from any of the sharings `parts`."""
    products = _products(points)
    for _ in range(5):
        weights, means, spreads = _moments(points, parts)
        precisions = np.linalg.inv(spreads)
        slopes = (precisions @ means[..., None])[..., 0]
        squares = precisions.reshape(*weights.shape, -1) @ products + (slopes * means).sum(axis=-1, keepdims=True)
        densities = np.exp(np.maximum(slopes @ points - squares / 2, -200))
        densities *= (weights / np.sqrt(np.linalg.det(spreads)))[..., None]
        total = densities.sum(axis=1)
        parts = densities * (masses / total)[:, None]
    return parts[np.argmax(np.log(total) @ masses)]


def _splits(points: Array, parts: Array) -> Array:
    """Every way to cut one part in two, across one of its principal axes."""
    _, means, spreads = _moments(points, parts)
    splits = []
    for k, part in enumerate(parts):
        for direction in np.linalg.eigh(spreads[k])[1].T:
            side = direction @ (points - means[k, :, None]) > 0
            splits.append(np.vstack([np.delete(parts, k, axis=0), part * side, part * ~side]))
    return np.array(splits)


def fits(fit: Fitter, background: Background, origin: Origin | None, rival: float) -> list[Candidate]:
    """Fits with ever more peaks, while that pays. `rival` is the best log evidence of other fits."""
    points, masses, d = background.points, background.body, len(background.points)
    family, parts, found, pinned = Peaks(points, background.log_volumes), masses[None], list[Candidate](), []
    origin = origin and replace(origin, place=float((origin.place - background.means[0]) / background.sds[0]))

    def add(name: str, family: Peaks, prior: Prior, start: Array, odds: float) -> None:
        count, mode = len(start) // 3, background.under(fit, family, prior, start, rival)
        found.append(free := Candidate(name, mode, odds, moving=range(1 + count, len(start)) if d == 1 else range(0)))
        if origin is not None:
            best = max(rival, *(candidate.score for candidate in found))
            refit = partial(background.under, fit, family, start=free.mode, rival=rival)
            pinned.extend(origin.pinned(free, prior, range(1 + count, 1 + 2 * count), refit, best))

    for count in range(1, _MOST[d] + 1):
        if count > 1:
            parts = _refined(points, masses, _splits(points, parts))
        weights, means, spreads = _moments(points, parts)
        variances, slopes = [spreads[:, 0, 0]], []
        if d == 2:
            slopes = [spreads[:, 0, 1] / variances[0]]
            variances.append(spreads[:, 1, 1] - slopes[0] * spreads[:, 0, 1])
        start = np.concatenate([[1], np.log(weights * count), *means.T, *np.log(variances) / 2, *slopes])
        add("peaks", family, _prior(count, d), start, _ODDS - _COST * count)
        if count > 2 and found[-1].score < max(candidate.score for candidate in found) - _HOPELESS:
            break
    # The other forms are close to some sum of free peaks, and so cannot make up much.
    if d > 1 or max(candidate.score for candidate in found) < rival - _FAR:
        return found + pinned
    add("unlike", family, _prior(2, d, _UNLIKE), found[1].mode.coefficients[:7], _UNLIKE_ODDS)
    if masses @ points[0] ** 4 > 3 * (masses @ points[0] ** 2) ** 2:
        for prior in map(_nested_prior, ([-0.8, 0.4], [-1.5, -0.4, 0.6])):
            add("nested", family, prior, prior.mean, _NESTED_ODDS)
        add("cusp", Peaks(points, background.log_volumes, _CUSP), _CUSP_PRIOR, _CUSP_PRIOR.mean, _CUSP_ODDS)
    return found + pinned
