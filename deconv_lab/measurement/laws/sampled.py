"""Noise known only through a sample of pure errors."""

import copy
import math
from functools import lru_cache
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import tables
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.measurement.laws.algebra import project
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.numerics.fourier import transform
from deconv_lab.numerics.grid import Axis, deposit

_FEWEST = 10
_WILD = 50  # Errors further than this many times the central 90% range from the median are slips, not noise.
_CUTOFF = 1.5  # φ is taken as 0 beyond where it falls to this many standard errors.
# By dimension, in units of the errors' sd: bins on an axis, their reach, and the step and reach of the frequencies.
_TABLES = ((8192, 30.0, 0.04, 80.0), (256, 12.0, 0.12, 14.0), (64, 8.0, 0.25, 7.0), (24, 6.0, 0.4, 4.0))


class FromSample(Noise):
    """The law of a sample of pure errors: blanks, controls, or readings of a known standard less its value.

    `errors` has shape (m,), or (m, d) for the joint law of several columns. It may be skewed, and its mean is part of
    the noise. Its characteristic function is used as far as it stands clear of its sampling error.

    Parameters
    ----------
    errors : array or table, of shape (m,) or (m, d)

    Examples
    --------
    >>> FromSample([0.0, 1.0] * 10).mean
    array([0.5])
    """

    learned = True

    def __init__(self, errors: Any) -> None:
        table = tables.read(errors, "errors").owned()
        self.names, self.units = table.names if table.named else None, table.units
        if len(table.columns) > JOINT_COLUMNS:
            raise ValueError(f"FromSample takes up to {JOINT_COLUMNS} columns: for more, give a list of one for each.")
        values = np.column_stack(table.columns)
        if np.isinf(values).any():
            raise ValueError("The sample of errors holds infinite values. Remove them, or make them NaN.")
        values = values[~np.isnan(values).any(axis=1)]
        if len(values) < _FEWEST:
            raise ValueError(f"FromSample needs at least {_FEWEST} complete rows of errors; got {len(values)}.")
        low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=0)
        self.errors = values[((np.abs(values - median) <= _WILD * (high - low)) | (high == low)).all(axis=1)]
        self.wild = len(values) - len(self.errors)
        self._mean, self._cov = self.errors.mean(axis=0), np.atleast_2d(np.cov(self.errors.T))
        sd = np.sqrt(np.diag(self._cov))
        if (np.ptp(self.errors, axis=0) == 0).any():
            raise ValueError("The sample of errors has a constant column: for exact readings, use NoNoise().")
        spread, vectors = np.linalg.eigh(self._cov / np.outer(sd, sd))
        self._root = sd[:, None] * (vectors * np.sqrt(np.maximum(spread, 1e-12))) @ vectors.T
        size, reach, step, top = _TABLES[self.dimension - 1]
        self._axes = [Axis(-reach, reach, size)] * self.dimension
        self._bins = np.zeros((size,) * self.dimension)
        white = np.linalg.solve(self._root, (self.errors - self._mean).T)
        deposit(self._bins, self._axes, list(np.clip(white, -reach, reach)), None)
        self._tabulate(self._bins, round(top / step))

    def _tabulate(self, bins: Array, steps: int) -> None:
        """Tabulate φ of the whitened errors, out to so many steps on each side of 0."""
        from scipy import ndimage

        self._middle = steps
        t = _TABLES[self.dimension - 1][2] * np.arange(-steps, steps + 1)
        values = transform(bins / bins.sum(), self._axes, [t] * self.dimension)
        regions, _ = ndimage.label(np.abs(values) > _CUTOFF / math.sqrt(self.sample_size))
        self._trusted = regions == regions[(self._middle,) * self.dimension]
        self._spline = ndimage.spline_filter(values, output=complex, mode="mirror")

    def characteristic(self, *t: Array) -> Array:
        from scipy.ndimage import map_coordinates

        t = tuple(np.broadcast_arrays(*(np.asarray(u, dtype=float) for u in t)))
        step = _TABLES[self.dimension - 1][2]
        places = np.array([np.broadcast_to(project(column, t), t[0].shape).ravel() for column in self._root.T])
        places = places / step + self._middle
        inside = map_coordinates(self._trusted, places, order=0)
        values = np.zeros(len(inside), dtype=complex)
        values[inside] = map_coordinates(self._spline, places[:, inside], prefilter=False, mode="mirror")
        return np.asarray(values.reshape(t[0].shape) * np.exp(1j * project(self._mean, t)))

    @property
    def dimension(self) -> int:
        return int(self.errors.shape[1])

    @property
    def mean(self) -> Array:
        return np.asarray(self._mean)

    @property
    def cov(self) -> Array:
        return self._cov

    @property
    def sample_size(self) -> float:
        return len(self.errors)

    def redrawn(self, seed: int) -> Noise:
        return _redrawn(self, seed)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.asarray(self.errors[rng.integers(len(self.errors), size=size)])

    def __repr__(self) -> str:
        wild = f", {self.wild:,} wild left out" if self.wild else ""
        return f"FromSample(<{len(self.errors):,} errors{wild}>)"


@lru_cache(maxsize=2 * JOINT_COLUMNS)  # A law that stands in many layers is redrawn once for all of them.
def _redrawn(law: FromSample, seed: int) -> FromSample:
    other = copy.copy(law)
    rng, reach = (
        np.random.default_rng([seed, *law._bins.nonzero()[0][:8]]),
        np.argwhere(law._trusted).max() - law._middle,
    )
    other._tabulate(rng.gamma(np.maximum(law._bins, 0)), min(law._middle, 3 * int(reach) // 2 + 8))
    return other
