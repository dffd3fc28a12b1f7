"""The curves behind a report's threshold reader and bandwidth slider, which `assets/reader.js` draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.base import BinnedEstimate, Settings
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.report.privacy import PrivateScene
from deconv_lab.results.fit import Fit
from deconv_lab.results.headline import LEVEL
from deconv_lab.results.wording import round_step

_MULTIPLES = 2 ** (np.arange(-6, 7) / 4)  # Of the bandwidth: the slider's stops.
_SLIDERS = 4  # Columns that get one.
_SERIES = 60
_POINTS, _ALL_POINTS = 200, 5000  # At the most: on a curve, and over all series.


def series(scene: PrivateScene) -> list[dict[str, Any]]:
    """What the reader offers: each column, and then each column in each group."""
    columns = range(scene.fit.dimension)
    wanted = [(scene, j, "") for j in columns]
    wanted += [(group, j, f", group {label}") for label, group in scene.groups().items() for j in columns]
    del wanted[_SERIES:]
    points = min(_POINTS, _ALL_POINTS // len(wanted))
    return [_series(each, j, suffix, points, each is scene and j < _SLIDERS) for each, j, suffix in wanted]


def _series(scene: PrivateScene, j: int, suffix: str, points: int, slider: bool) -> dict[str, Any]:
    fit, axis, grid = scene.part(j), scene.axis(j), scene.grid(j, points)
    threshold = float(np.clip(fit.threshold[0], axis.low, axis.high))
    x = np.unique(np.clip(grid, axis.low, axis.high))
    edges, observed = scene.observed(j)
    return {
        "name": axis.label + suffix,
        "label": axis.label,
        "column": j,
        "low": axis.low,
        "high": axis.high,
        "step": round_step((axis.high - axis.low) / _POINTS),
        "ticks": [list(axis.ticks(most).items()) for most in (8, 4)],  # For a wide and for a narrow page.
        "threshold": threshold,
        "side": fit.side,
        "x": x.tolist(),
        "shares": _short(fit.cdf(x)),
        "interval": [_short(end) for end in fit.prob_interval(None, x, LEVEL)[1:]],
        "edges": [float(f"{edge:.15g}") for edge in edges],
        "observed": _short(observed),
        "atThreshold": _short(fit.observed.cdf([threshold]))[0] if threshold == fit.threshold[0] else None,
        "mass": (mass := scene.point_mass(j)) and {"place": mass[0], "share": round(mass[1], 5)},
        "own": fit.traits.one_bandwidth,
        **(_stops(fit, x) if slider else {"stops": [], "start": 0}),
    }


def _stops(fit: Fit, x: Array) -> dict[str, Any]:
    """Kernel estimates of one column around the fit's bandwidth, or else around the one that a kernel fit would choose.

    A margin of the kernel estimate is the estimate from that margin, so no stop needs a joint fit.
    """
    own = fit.traits.one_bandwidth
    if fit.cross_check_refusal or fit.parent or fit.condition:
        return {"stops": [], "start": 0}
    fit = fit.cross_check or fit
    ((piece, (j,)),) = fit.pieces
    assert isinstance(piece.estimate, BinnedEstimate)
    estimate, sample = piece.estimate, piece.estimate.sample.marginal(j)
    if isinstance(estimate, KernelEstimate):
        settings = replace(
            estimate.settings, grid=None, kernel=estimate.settings.kernel and (estimate.settings.kernel[j],)
        )
        middle = np.diag(estimate.smoother.matrix)[[j]]
    elif chosen := _attempt(sample, settings := Settings()):
        middle = np.diag(chosen.smoother.matrix)
    else:
        return {"stops": [], "start": 0}
    z = fit.frame.to_standard(0, x)
    bulk = 1 - piece.outliers.share
    far = fit.cdf(x) - bulk * estimate.distribution.marginal([j]).cdf(z)
    stops: list[dict[str, Any]] = []
    start = 0
    for multiple in _MULTIPLES:
        if multiple == 1:
            start = len(stops)
        if multiple == 1 and own:
            shares = fit.cdf(x)
        elif other := _attempt(sample, replace(settings, bandwidth=multiple * middle, penalty=None)):
            shares = np.clip(far + bulk * other.distribution.cdf(z), 0, 1)
        else:
            continue
        stops.append({"bandwidth": f"{multiple * middle[0] * fit.frame.scale[0]:.3g}", "shares": _short(shares)})
    return {"stops": stops, "start": start}


def _attempt(sample: BinnedData, settings: Settings) -> KernelEstimate | None:
    """None where the kernel method refuses: the noise, or the bins, allow no such bandwidth."""
    try:
        return KernelEstimate.fit(sample, settings)
    except ValueError:
        return None


def _short(shares: Array) -> list[float]:
    return list(np.round(shares, 5).tolist())
