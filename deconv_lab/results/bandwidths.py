"""Kernel estimates of one column at other bandwidths than the chosen one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.base import BinnedEstimate, Settings
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.results.fit import Fit


def at_bandwidths(fit: Fit, x: Array, multiples: Sequence[float]) -> dict[float, tuple[float, Array]]:
    """For each multiple that the kernel method allows: the bandwidth on the working scale, and the CDF at `x`.

    They are multiples of a one-column fit's bandwidth, or else of the one that a kernel fit would choose. A margin of
    the kernel estimate is the estimate from that margin, so none needs a joint fit.
    """
    own = fit.traits.one_bandwidth
    if fit.cross_check_refusal or fit.parent or fit.condition:
        return {}
    fit = fit.cross_check or fit
    ((piece, (j,)),) = fit.pieces
    assert isinstance(piece.estimate, BinnedEstimate)
    estimate, sample = piece.estimate, piece.estimate.sample.marginal(j)
    if isinstance(estimate, KernelEstimate):
        kernel = estimate.settings.kernel and (estimate.settings.kernel[j],)
        settings, middle = replace(estimate.settings, grid=None, kernel=kernel), np.diag(estimate.smoother.matrix)[[j]]
    elif chosen := _attempt(sample, settings := Settings()):
        middle = np.diag(chosen.smoother.matrix)
    else:
        return {}
    z, bulk, unit = fit.frame.to_standard(0, x), 1 - piece.outliers.share, middle[0] * fit.frame.scale[0]
    far, found = fit.cdf(x) - bulk * estimate.distribution.marginal([j]).cdf(z), {}
    for multiple in multiples:
        if multiple == 1 and own:
            found[multiple] = unit, fit.cdf(x)
        elif other := _attempt(sample, replace(settings, bandwidth=multiple * middle, penalty=None)):
            found[multiple] = multiple * unit, np.clip(far + bulk * other.distribution.cdf(z), 0, 1)
    return found


def _attempt(sample: BinnedData, settings: Settings) -> KernelEstimate | None:
    """None where the kernel method refuses: the noise, or the bins, allow no such bandwidth."""
    try:
        return KernelEstimate.fit(sample, settings)
    except ValueError:
        return None
