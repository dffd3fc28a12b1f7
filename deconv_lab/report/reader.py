"""The curves behind a report's threshold reader and bandwidth slider, which `assets/reader.js` draws."""

from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.report.privacy import PrivateScene
from deconv_lab.results.bandwidths import at_bandwidths
from deconv_lab.results.fit import Fit
from deconv_lab.results.headline import LEVEL
from deconv_lab.results.wording import round_step

_MULTIPLES = [2 ** (k / 4) for k in range(-6, 7)]  # Of the bandwidth: the slider's stops.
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
    """The slider's stops, and the one that it starts at."""
    found = at_bandwidths(fit, x, _MULTIPLES)
    return {
        "stops": [{"bandwidth": f"{bandwidth:.3g}", "shares": _short(shares)} for bandwidth, shares in found.values()],
        "start": sum(multiple < 1 for multiple in found),
    }


def _short(shares: Array) -> list[float]:
    return list(np.round(shares, 5).tolist())
