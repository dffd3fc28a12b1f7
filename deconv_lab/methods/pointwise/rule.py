"""Goldenshluger and Lepski's pointwise selection rule, and a smooth blend in place of its minimum."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.pointwise.axis import local_mean
from deconv_lab.methods.pointwise.family import Family, Rungs, orientations

KNOTS_ACROSS = 4  # A kernel that spans fewer knots than this would be sampled too coarsely to keep its mass.


@dataclass(frozen=True)
class Tuning:
    """The calibrated rule's constants. Its majorant is a standard error plus `row` times one row's largest term."""

    threshold: float  # Majorants are multiplied by this in the bias proxy,
    penalty: float  # and by this in the penalty.
    row: float
    growth: float  # How fast the threshold rises as η narrows.
    window: float  # R̂ is averaged over this many kernel widths;
    softness: float  # a candidate's weight falls by e for each such share by which its R̂ exceeds the least;
    spread: float  # and the weights are averaged over this many kernel widths.


def bias_proxy(family: Family, margin: Callable[[Rungs, Rungs], Array]) -> Array:
    """The first term of (2.10), where `margin(η, h ∨ η)` is what sampling error may add to |f̂_{h,η} − f̂_η|.

    The auxiliary estimators are made and used one at a time, so memory grows with the candidates, not their pairs.
    """
    estimates, allowed = family.estimates, family.allowed
    proxy = np.zeros_like(estimates)
    excess = np.empty(estimates.shape[allowed.ndim :], dtype=estimates.dtype)
    for wide, narrow, auxiliary in family.auxiliaries():
        for h, eta in orientations(wide, narrow):
            if allowed[h] and allowed[eta]:
                np.abs(np.subtract(auxiliary, estimates[eta], out=excess), out=excess)
                excess -= margin(eta, wide)
                np.maximum(proxy[h], excess, out=proxy[h])
    return proxy


def proof_terms(family: Family, own: Array, joint: Array) -> tuple[Array, Array]:
    """The bias proxy and the penalty whose sum is R̂_h(x) of (2.10)."""
    widest = joint
    for j in range(family.allowed.ndim):
        widest = np.flip(np.maximum.accumulate(np.flip(widest, j), axis=j), j)
    return bias_proxy(family, lambda eta, wide: own[eta] + joint[wide]), widest + own


def calibrated_terms(family: Family, tuning: Tuning, multiple: float) -> tuple[Array, Array]:
    """The same two terms with the estimates' own standard errors as majorants, times `multiple`."""
    errors, rows = family.deviations()
    majorants = multiple * (errors + tuning.row * rows)
    levels = tuning.growth * np.log(np.maximum(rows, 1e-30)).reshape(family.rungs)

    def margin(eta: Rungs, wide: Rungs) -> Array:
        # The noisier η is than h, the more a chance excess would outweigh h's own error, so the rarer it must be.
        return np.asarray(majorants[eta] * (tuning.threshold * math.sqrt(1 + max(levels[eta] - levels[wide], 0))))

    return bias_proxy(family, margin), tuning.penalty * majorants


def choose(family: Family, proxy: Array, penalty: Array) -> tuple[Array, Array]:
    """R̂, and the weights of (2.11): at each knot, 1 for the candidate with the least."""
    scores = proxy + penalty
    scores[~family.allowed] = np.inf
    flat = scores.reshape(family.allowed.size, -1)
    return scores, np.equal.outer(np.arange(len(flat)), flat.argmin(axis=0)).reshape(scores.shape)


def blend(family: Family, proxy: Array, penalty: Array, tuning: Tuning) -> tuple[Array, Array]:
    """A locally averaged R̂, and weights that vary smoothly from knot to knot: its soft minimum, averaged again."""
    rungs, usable = tuple(range(len(family.ladders))), _usable(family)
    proxy, penalty = (_averaged(family, term, tuning.window) * usable for term in (proxy, penalty))
    scores = np.where(usable, _rising(proxy, penalty) + penalty, np.inf)
    weights = np.exp(np.maximum((1 - scores / scores.min(axis=rungs)) / tuning.softness, -50))
    weights = np.maximum(_averaged(family, weights / weights.sum(axis=rungs), tuning.spread), 1e-30) * usable
    return scores, weights / weights.sum(axis=rungs)


def settle(family: Family, signed: Array) -> Array:
    """An estimate at the knots with its negative mass taken out of the nearest positive mass.

    Clipping alone would inflate a spike by the negative lobes round it, at the cost of everything else.
    """

    def mean(table: Array, reach: float) -> Array:
        for j, ladder in enumerate(family.ladders):
            narrowest, widest = ladder.widths[[0, -1]]
            table = local_mean(table, ladder.axis.knots, 2 * narrowest * (widest / narrowest) ** reach, axis=j)
        return table

    for reach in np.linspace(0, 1, 6):
        credit, debt = np.maximum(signed, 0), np.maximum(-signed, 0)
        near = mean(credit, reach)
        claims = debt / np.maximum(np.maximum(near, mean(debt, reach)), 1e-9 * credit.max())
        signed = signed - credit * mean(claims, reach) + claims * near
    return np.maximum(signed, 0)


def _usable(family: Family) -> Array:
    """Where each rung is a candidate, and its kernel wide enough for the knots."""
    d = len(family.ladders)
    usable = np.zeros(family.shape, dtype=bool)
    usable[family.allowed] = True
    for j, ladder in enumerate(family.ladders):
        least = np.minimum(KNOTS_ACROSS * ladder.axis.spacing, ladder.widths[-1]) * (1 - 1e-6)
        np.moveaxis(usable, (j, d + j), (0, 1))[ladder.widths[:, None] < least] = False
    return usable


def _averaged(family: Family, table: Array, window: float) -> Array:
    """Each candidate's values averaged over `window` times its own kernel's width."""
    d, result = len(family.ladders), table.copy()
    for j, ladder in enumerate(family.ladders):
        for rung, width in zip(np.moveaxis(result, j, 0), ladder.widths):
            rung[...] = local_mean(rung, ladder.axis.knots, window * width, axis=d - 1 + j)
    return result


def _rising(proxy: Array, penalty: Array) -> Array:
    """An averaged bias proxy, raised past that of any narrower candidate whose own bias is beyond doubt.

    A wide window dilutes a spike's proxy. Left so, the widest kernel would win at the spike, and lose its mass.
    """
    d, result = proxy.ndim // 2, proxy.copy()
    floor = 2 * (proxy - 2 * penalty)
    for j in range(d):
        for narrower, wider in itertools.pairwise(np.moveaxis(floor, j, 0)):
            np.maximum(wider, narrower, out=wider)
    for j in range(d):
        wider = np.moveaxis(result, j, 0)[1:]
        np.maximum(wider, np.moveaxis(floor, j, 0)[:-1], out=wider)
    return result
