"""Fourier sums over binned rows, and their exact integration into a CDF. φ(t) = E exp(i⟨t, X⟩) throughout."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from deconv_lab._types import Array
from deconv_lab.numerics.grid import Axis, contract

_RUN = 64  # A long axis is summed in runs of this many nodes, which share one small matrix of phases.
_PANEL = 96  # The most Gauss–Legendre nodes in one rule.


def powers(base: Array, count: int, factor: Array | float = 1.0) -> Array:
    """`factor` × base^0 … base^(count − 1) down a new first axis: far cheaper than as many complex exponentials."""
    table = np.empty((count, len(base)), dtype=complex)
    table[0], done = factor, 1
    while done < count:
        np.multiply(table[: min(done, count - done)], base, out=table[done : 2 * done])
        base, done = base * base, 2 * done
    return table


def transform(table: Array, axes: Sequence[Axis], frequencies: Sequence[Array]) -> Array:
    """Σ mass × exp(i⟨t, x⟩) on a product of frequencies, with the blur of linear binning undone.

    Leading dimensions of the table are a batch. The last axis goes first, while the table is still real.
    """
    for j in reversed(range(len(axes))):
        axis, t, place = axes[j], frequencies[j], j - len(axes)
        table = table.swapaxes(place, -1)
        rest, turn = table.shape[:-1], np.exp(1j * axis.step * t)
        half = np.abs(t) * (axis.step / 2) + 1e-20
        factor = np.exp(1j * axis.low * t) * (half / np.sin(half)) ** 2
        if axis.size > 8 * _RUN and axis.size % _RUN == 0:
            run = _RUN if axis.size > _RUN**2 // 2 else _RUN // 2
            phases = powers(np.concatenate([turn, np.exp(1j * run * axis.step * t)]), max(run, axis.size // run))
            runs = _times(table.reshape(-1, run), phases[:run, : len(t)]).reshape(-1, axis.size // run, len(t))
            runs *= phases[: axis.size // run, len(t) :]
            table = runs.sum(axis=1) * factor
        else:
            table = _times(table.reshape(-1, axis.size), powers(turn, axis.size, factor))
        table = table.reshape(*rest, len(t)).swapaxes(place, -1)
    return table


def _times(rows: Array, matrix: Array) -> Array:
    """rows @ matrix, at half the cost where the rows are real."""
    return np.asarray(rows @ matrix if np.iscomplexobj(rows) else (rows @ matrix.view(float)).view(complex))


def convolve(
    masses: Array, step: float, characteristic: Callable[[Array], Array] | None = None, blur: float = 0
) -> Array:
    """Evenly spaced masses after adding an error, and a normal one of sd `blur`. What passes one end wraps round."""
    t = 2 * math.pi * np.fft.rfftfreq(masses.shape[-1], step)
    factor = np.exp(-((blur * t) ** 2) / 2) * (1 if characteristic is None else np.conj(characteristic(t)))
    return np.fft.irfft(np.fft.rfft(masses) * factor, masses.shape[-1])


class Quadrature:
    """Gauss–Legendre frequencies within ±`reach` on each axis, for the Gil-Pelaez inversion formula.

    On each axis, 1{X ≤ x} = ½ − (1/2π) ∫ exp(it(X − x)) / (it) dt. Nothing is periodic, so no tail wraps round; the
    rule is exact while |X − x| stays within `span`. The last axis holds only t ≥ 0, as φ(−t) is the conjugate of φ(t).
    A `rough` rule has evenly spaced frequencies, half as many, and lets the kernel's far tails wrap round.
    """

    def __init__(self, reach: Array, span: Array, *, rough: bool = False) -> None:
        self.frequencies: list[Array] = []
        self._weights: list[Array] = []
        for j, count in enumerate(self.counts(reach, span, rough=rough)):
            nodes, weights = ((np.arange(count) + 0.5) / count, np.full(count, 1 / count)) if rough else _rule(count)
            t, weights = reach[j] * nodes, 1j * weights / (2 * math.pi * nodes)
            last = j == len(reach) - 1
            self.frequencies.append(np.concatenate([[0.0], t] if last else [[0.0], t, -t]))
            self._weights.append(np.concatenate([[0.5], 2 * weights] if last else [[0.5], weights, -weights]))

    @staticmethod
    def counts(reach: Array, span: Array, *, rough: bool = False) -> list[int]:
        """The number of positive frequencies on each axis. The margin resolves the kernel's own shape."""
        margin = (24, 20, 10, 6)[len(reach) - 1]
        if rough:
            return [math.ceil(r * s / (2 * math.pi)) + margin // 6 for r, s in zip(reach, span)]
        return [4 * math.ceil((0.3 * r * s + margin) / 4) for r, s in zip(reach, span)]

    def matrix(self, j: int, x: Array) -> Array:
        """The (points, frequencies) matrix that turns φ into the CDF along one axis. Points may be ±inf."""
        finite = np.isfinite(x)
        angles = np.where(finite, x, 0)[:, None] * -self.frequencies[j]
        matrix = np.empty(angles.shape, dtype=complex)
        matrix.real, matrix.imag = np.cos(angles), np.sin(angles)
        matrix *= self._weights[j]
        if not finite.all():
            matrix[~finite] = 0
            matrix[~finite, 0] = (np.sign(x[~finite]) + 1) / 2
        return matrix

    def cdf(self, spectrum: Array, points: Array) -> Array:
        """The CDF at (m, d) points, of the measure whose φ on `frequencies` is `spectrum`."""
        result = np.empty(len(points))
        rows = max(1, 2**20 // max(*spectrum.shape, spectrum[0].size))
        for start in range(0, len(points), rows):
            first, *others = (self.matrix(j, x) for j, x in enumerate(points[start : start + rows].T))
            values = first @ spectrum.reshape(len(spectrum), -1)
            for matrix in others:
                values = (matrix[:, None, :] @ values.reshape(*matrix.shape, -1))[:, 0]
            result[start : start + rows] = values[:, 0].real
        return result

    def running_sums(self, spectrum: Array, knots: Sequence[Array]) -> Array:
        """The running sums of the tent masses at `knots` whose CDF matches the measure's half-way between knots.

        The last sum on each axis takes in all that lies beyond. Leading dimensions of `spectrum` are a batch.
        """
        matrices = []
        for j, (x, t) in enumerate(zip(knots, self.frequencies)):
            widths = x[1:] - x[:-1]
            even = widths.max() - widths.min() < 1e-10 * widths[0]
            widths = widths[:1] if even else widths
            # LinearBSplines add width² f′/8 to the CDF there, which is taken off beforehand.
            sharpened = 1 + np.minimum(widths[:, None] ** 2 / 8 * t**2, 0.6)
            rows = self.matrix(j, x[: len(widths)] + widths / 2) * sharpened
            matrix = powers(np.exp(-1j * widths * t), len(x), rows[0]) if even else np.vstack([rows, t])
            matrix[-1] = t == 0
            matrices.append(matrix)
        return np.ascontiguousarray(contract(spectrum, matrices).real)


@lru_cache(maxsize=256)
def _rule(count: int) -> tuple[Array, Array]:
    """At least `count` nodes on (0, 1), and their weights."""
    panels = math.ceil(count / _PANEL)
    nodes, weights = np.polynomial.legendre.leggauss(math.ceil(count / panels))
    return ((np.arange(panels)[:, None] + (nodes + 1) / 2) / panels).ravel(), np.tile(weights / (2 * panels), panels)
