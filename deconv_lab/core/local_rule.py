"""Goldenshluger and Lepski's pointwise selection rule, and a smooth blend in place of its minimum."""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.core.grid import mesh
from deconv_lab.core.local_axis import local_mean
from deconv_lab.core.local_family import Family, orientations

KNOTS_ACROSS = 4  # A kernel that spans fewer knots than this would be sampled too coarsely to keep its mass.


def bias_proxy(family: Family, own: Array, joint: Array) -> Array:
    """The first term of (2.10), from the majorants `own` = M̂_h(K, x) and `joint` = M̂_h(Q, x).

    The auxiliary estimators are made and used one at a time, so memory grows with the candidates, not their pairs.
    """
    estimates, allowed = family.estimates, family.allowed
    proxy = np.zeros_like(estimates)
    excess = np.empty(estimates.shape[allowed.ndim :], dtype=estimates.dtype)
    for wide, narrow, auxiliary in family.auxiliaries():
        for h, eta in orientations(wide, narrow):
            if allowed[h] and allowed[eta]:
                np.abs(np.subtract(auxiliary, estimates[eta], out=excess), out=excess)
                excess -= own[eta]
                excess -= joint[wide]
                np.maximum(proxy[h], excess, out=proxy[h])
    return proxy


def criterion(family: Family, own: Array, joint: Array) -> Array:
    """R̂_h(x) of (2.10). It is infinite for rungs that are no candidate."""
    widest = joint
    for j in range(family.allowed.ndim):
        widest = np.flip(np.maximum.accumulate(np.flip(widest, j), axis=j), j)
    result = bias_proxy(family, own, joint) + widest + own
    result[~family.allowed] = np.inf
    return result


def choose(scores: Array) -> Array:
    """The weights of (2.11): at each knot, 1 for the candidate with the least score."""
    flat = scores.reshape(-1, *scores.shape[scores.ndim // 2 :])
    return np.equal.outer(np.arange(len(flat)), flat.argmin(axis=0)).reshape(scores.shape)


def averaged(family: Family, table: Array, window: float, fill: float) -> Array:
    """Each candidate's values averaged over `window` times its own kernel's width.

    `fill` stands for rungs that are no candidate, and wherever a kernel is too narrow for the knots.
    """
    d = len(family.ladders)
    result = np.where(np.expand_dims(family.allowed, tuple(range(d, 2 * d))), table, 0)
    for j, ladder in enumerate(family.ladders):
        for rung, width in zip(np.moveaxis(result, j, 0), ladder.widths):
            rung[...] = local_mean(rung, ladder.axis.knots, window * width, axis=d - 1 + j)
    for j, ladder in enumerate(family.ladders):
        widths, spacing = mesh([ladder.widths, ladder.axis.spacing])
        least = np.minimum(KNOTS_ACROSS * spacing, ladder.widths[-1]) * (1 - 1e-6)
        np.moveaxis(result, (j, d + j), (0, 1))[widths < least] = fill
    result[~family.allowed] = fill
    return result


def blend(family: Family, scores: Array, softness: float, window: float) -> Array:
    """Weights that vary smoothly from knot to knot: a soft minimum of the scores, averaged locally."""
    rungs = tuple(range(len(family.ladders)))
    weights = np.exp(np.maximum((1 - scores / scores.min(axis=rungs)) / softness, -50))
    weights = np.maximum(averaged(family, weights / weights.sum(axis=rungs), window, fill=0), 0)
    return weights / weights.sum(axis=rungs)
