"""A known distribution to draw from, and the distance of a fit from it."""

import inspect
import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.distributions.product import Product
from deconv_lab.numerics.grid import accumulate, mesh

_CELLS = {1: 4000, 2: 160, 3: 48}  # On each axis of the grid that errors are measured on.
_PILOT = 50_000


@dataclass(frozen=True, eq=False)
class Signal:
    """A mixture. Each component is a tuple of independent laws, one for each column, or holds one joint law."""

    shares: Array
    components: tuple[tuple[Any, ...], ...]

    @classmethod
    def read(cls, signal: Any) -> "Signal":
        """From a law, a list of independent laws, or a list of (share, either of those) pairs."""
        pairs = signal if _is_mixture(signal) else [(1.0, signal)]
        shares = np.array([share for share, _ in pairs], dtype=float)
        if not (np.isfinite(shares) & (shares > 0)).all():
            raise ValueError(f"A mixture's shares must be positive; got {shares.tolist()}.")
        components = tuple(tuple(part) if isinstance(part, list | tuple) else (part,) for _, part in pairs)
        for laws in components:
            if not laws or not all(hasattr(law, "pdf") and _sampler(law) for law in laws):
                raise TypeError(
                    "signal must be a continuous SciPy distribution, such as scipy.stats.gamma(2); a list of them, one "
                    f"for each column; or a mixture as a list of (share, law) pairs. Got {reprlib.repr(signal)}."
                )
        widths = [[_draw(law, 2, np.random.default_rng(0)).shape[1] for law in laws] for laws in components]
        if len({sum(row) for row in widths}) > 1 or any(len(row) > 1 and max(row) > 1 for row in widths):
            raise ValueError("Each part of signal needs the same columns: one joint law, or one law for each column.")
        if sum(widths[0]) not in _CELLS:
            raise ValueError(f"simulate measures errors in up to {max(_CELLS)} columns; signal has {sum(widths[0])}.")
        return cls(shares / shares.sum(), components)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """(size, d) rows, in no order."""
        counts = rng.multinomial(size, self.shares)
        parts = [np.hstack([_draw(law, k, rng) for law in laws]) for k, laws in zip(counts, self.components) if k]
        return rng.permutation(np.vstack(parts))

    def masses(self, edges: Sequence[Array]) -> Array:
        """The probability of each cell of a grid. The first cell on each axis takes in all that lies below it."""
        total = np.zeros([len(x) for x in edges])
        for share, laws in zip(self.shares, self.components):
            if len(laws) == len(edges):
                total += share * math.prod(mesh([np.diff(law.cdf(x), prepend=0) for law, x in zip(laws, edges)]))
            else:  # A joint law's CDF costs an integral at each point, so its density is summed instead.
                total[(slice(1, None),) * len(edges)] += share * _integrated(laws[0], edges)
        return total

    def smoothness(self, edges: Sequence[Array], p: int) -> Array:
        """The Nikol'skii index in L_p along each axis, from how the density's detail fades octave by octave."""
        indices = np.full(len(edges), np.inf)
        for laws in self.components:
            if len(laws) == len(edges):
                indices = np.minimum(indices, [_smoothness(law, x[0], x[-1], p) for law, x in zip(laws, edges)])
            elif not type(laws[0]).__name__.startswith(("multivariate_normal", "multivariate_t")):
                return np.full(len(edges), np.nan)
        return indices


@dataclass(frozen=True, eq=False)
class Truth:
    """A signal's masses on a grid that covers it, with room for what a fit spreads beyond it."""

    edges: tuple[Array, ...]
    masses: Array

    @classmethod
    def of(cls, signal: Signal, noise_sd: Array) -> "Truth":
        pilot = np.sort(signal.draw(_PILOT, np.random.default_rng(0)), axis=0)
        cells, edges = _CELLS[pilot.shape[1]], []
        for column, sd in zip(pilot.T, np.broadcast_to(noise_sd, pilot.shape[1])):
            margin = 3 * sd + (column[-_PILOT // 4] - column[_PILOT // 4]) * (3 if pilot.shape[1] == 1 else 0.5)
            # Half of the cells are of equal width, and half of about equal probability.
            x = np.concatenate([[column[0] - margin], column[::250], [column[-1] + margin]])
            pace = (x - x[0]) / (x[-1] - x[0]) + np.linspace(0, 1, len(x))
            edges.append(np.interp(np.linspace(0, 2, cells + 1), pace, x))
        return cls(tuple(edges), signal.masses(edges))

    def error(self, distribution: Distribution | Product, loss: str) -> float:
        d = len(self.edges)
        cdf = distribution.cdf(self.edges[0]) if d == 1 else distribution.cdf_grid(self.edges)
        gap = cdf - accumulate(self.masses)
        if loss == "kolmogorov":
            return float(np.abs(gap).max())
        if loss == "cdf":
            return float(reduce(lambda table, x: np.trapezoid(table, x, axis=0), self.edges, np.abs(gap)))
        cells = reduce(lambda table, j: np.diff(table, axis=j), range(d), gap)
        return math.sqrt(np.sum(cells**2 / math.prod(mesh([np.diff(x) for x in self.edges]))))


def _is_mixture(signal: Any) -> bool:
    return (
        isinstance(signal, list | tuple)
        and bool(signal)
        and all(isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], Real) for pair in signal)
    )


def _sampler(law: Any) -> Any:
    return getattr(law, "rvs", None) or getattr(law, "sample", None)


def _draw(law: Any, size: int, rng: np.random.Generator) -> Array:
    """SciPy's frozen laws, its newer ones and our fits each name the size and the generator in their own way."""
    sampler = _sampler(law)
    if "rng" in inspect.signature(sampler).parameters:
        return np.reshape(sampler(int(size), rng=rng), (size, -1))
    return np.reshape(sampler(size=int(size), random_state=rng), (size, -1))


def _integrated(law: Any, edges: Sequence[Array]) -> Array:
    """A joint density's mass in each cell, by two-point Gauss quadrature."""
    offsets = 0.5 + np.array([-0.5, 0.5]) / math.sqrt(3)
    points = [(x[:-1, None] + np.diff(x)[:, None] * offsets).ravel() for x in edges]
    density = law.pdf(np.stack(np.meshgrid(*points, indexing="ij"), axis=-1))
    means = density.reshape([size for x in edges for size in (len(x) - 1, 2)]).mean(tuple(range(1, 2 * len(edges), 2)))
    return np.asarray(means * math.prod(mesh([np.diff(x) for x in edges])))


def _smoothness(law: Any, low: float, high: float, p: int) -> float:
    size = 2**16
    places = np.linspace(-1, 1, size + 1)
    quartiles = np.quantile(_draw(law, 1000, np.random.default_rng(0)), [0.25, 0.5, 0.75])
    reach = min(max(high - quartiles[1], quartiles[1] - low), 30 * (quartiles[2] - quartiles[0]))
    masses = np.diff(law.cdf(quartiles[1] + 2 * reach * places)) * np.exp(-((1.7 * places[1:]) ** 8))
    spectrum, cycles = np.fft.rfft(masses), np.arange(size // 2 + 1)
    norms = []
    for centre in 2.0 ** np.arange(7, 12):
        band = np.exp(-0.5 * ((cycles / centre - 1) / 0.1) ** 2)
        norms.append(np.linalg.norm(np.fft.irfft(spectrum * band), p) / np.linalg.norm(masses, p))
    # The finest octave that stands clear of rounding error counts. Detail that fades faster than any power has none.
    clear = [k for k in range(1, len(norms)) if norms[k] > 1e-11]
    index = math.log2(norms[clear[-1] - 1] / norms[clear[-1]]) if clear else math.inf
    return max(round(index, 1), 0.0) if index < 6.5 else math.inf
