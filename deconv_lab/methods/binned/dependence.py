"""Error sizes that depend on the value: how to tell, and what to do about bars that their own rows contradict."""

import math
from dataclasses import replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import centred, marginal
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.numerics.fourier import transform
from deconv_lab.numerics.grid import mesh

_SURPRISE = 3.6  # The z score at which X is taken to depend on the size of the error.
_ROUNDS = 6  # Of Richardson–Lucy sharpening.


def entangled(sample: BinnedData) -> bool:
    """Whether X's distribution changes with the size of the error, so that the layers may not be pooled.

    A score test, at a few low frequencies of each column, for a trend in φ_X along the ranks of the layers' sds.
    """
    shares = sample.shares
    if len(shares) < 2:
        return False
    sds, t = np.array([noise.sd for noise in sample.noises]), np.array([0.3, 1.0, 1.8])
    trends = []
    for sd in sds.T:
        ranks = (np.sign((sd[:, None] - sd).round(9)) @ shares)[:, None]
        trends += [ranks, ranks**2]
    for j, axis in enumerate(sample.axes):
        noises = np.array([marginal(noise, j).characteristic(t) for noise in sample.noises])
        others = tuple(k + 1 for k in range(sample.dimension) if k != j)
        power, sums = np.abs(noises) ** 2, transform(sample.margin(j), [axis], [t])
        pooled = (noises.conj() * sums).sum(axis=0) / np.maximum(shares @ power, 1e-300)
        squares = sample.squares.sum(axis=others)
        terms = noises.conj()[:, :, None] * np.exp(1j * np.outer(t, axis.nodes)) - (power * pooled)[:, :, None]
        for part in (terms.real, terms.imag):
            scores, variances = (part @ sample.margin(j)[:, :, None])[..., 0], (part**2 @ squares[:, :, None])[..., 0]
            for trend in trends:
                centred = trend - shares @ (power * trend) / np.maximum(shares @ power, 1e-300)
                if (
                    (centred * scores).sum(axis=0) ** 2 > _SURPRISE**2 * (centred**2 * variances).sum(axis=0) + 1e-18
                ).any():
                    return True
    return False


def _room(sample: BinnedData, j: int) -> tuple[Array, float]:
    """Each layer's sd over its noise's, where plainly under 1, else 1; and the layers' share of the variance."""
    nodes, shares = sample.axes[j].nodes, sample.shares
    masses = sample.margin(j) / shares[:, None]
    means = masses @ nodes
    within, between = np.maximum(masses @ nodes**2 - means**2, 0), shares @ (means - shares @ means) ** 2
    noise = np.array([law.cov[j, j] for law in sample.noises])
    narrow = within < noise * np.exp(-2 * np.sqrt(5 / (sample.n * shares)))  # By two standard errors.
    return np.sqrt(np.divide(within, noise, out=np.ones_like(noise), where=narrow)), between / (
        between + shares @ within
    )


def bars_follow_readings(sample: BinnedData) -> bool:
    """Whether the bars cut the readings into slices narrower than their noise, as "15% of the reading" does."""
    rooms = (_room(sample, j) for j in range(sample.dimension))
    return any(sample.shares @ (room < 1) > 0.1 and sliced > 0.2 for room, sliced in rooms)


def deflated(sample: BinnedData) -> tuple[BinnedData, Array]:
    """Cut overstated bars down to the scatter of their own rows. Returns also the share of such rows, by column.

    Taking out more noise than a layer holds gives it negative tails, which would cancel the other layers' true ones.
    """
    rooms = np.transpose([_room(sample, j)[0] for j in range(sample.dimension)])
    noises = tuple(centred(law, room) if (room < 1).any() else law for law, room in zip(sample.noises, rooms))
    return replace(sample, noises=noises), sample.shares @ (rooms < 1)


def relabelled(sample: BinnedData) -> BinnedData:
    """Share each reading among the layers by the bar that its true value would have had.

    A bar that was worked out from a reading y describes the noise of a true value y, not that of this row. So a true
    value is given the bars of the readings at its place, and Bayes' rule says which of them made each reading.
    """
    from scipy import fft

    shape, dimensions = sample.masses.shape[1:], tuple(range(-sample.dimension, 0))
    padded = [fft.next_fast_len(3 * size // 2, real=True) for size in shape]
    t = [2 * math.pi * fft.fftfreq(size, axis.step) for size, axis in zip(padded, sample.axes)]
    t = mesh([*t[:-1], np.abs(t[-1][: padded[-1] // 2 + 1])])
    softened = np.exp(-sum((axis.step * u) ** 2 for axis, u in zip(sample.axes, t)) / 2)
    noises = np.array([softened * noise.characteristic(*t) for noise in sample.noises])

    def through(table: Array, filters: Array) -> Array:
        spread = fft.irfftn(fft.rfftn(table, padded, dimensions) * filters, padded, dimensions)
        return np.asarray(np.maximum(spread[(..., *map(slice, shape))], 1e-30))

    seen, truth = sample.masses.sum(axis=0), sample.masses
    for _ in range(_ROUNDS):
        expected = through(truth, noises.conj()).sum(axis=0)
        truth = truth * (sample.masses * through(seen / expected, noises)).sum(axis=0) / np.maximum(seen, 1e-30)
    parts = through(truth, noises.conj())
    parts /= parts.sum(axis=0)
    design = sample.design
    if design is not None:
        from scipy.sparse import diags_array, hstack

        whole = sum(design.masses[:, at : at + seen.size] for at in range(0, parts.size, seen.size))
        design = replace(design, masses=hstack([whole @ diags_array(part.ravel()) for part in parts], format="csr"))
    return replace(sample, masses=parts * seen, squares=parts * sample.squares.sum(axis=0), design=design)
