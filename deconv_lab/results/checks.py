"""Is the model believable? Findings in plain words, which give no single reading away."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.measurement.model import FAR
from deconv_lab.measurement.replicates import Quantity
from deconv_lab.methods.likelihood.fitting import Problem
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.wording import percent

_KOLMOGOROV = 1.63  # √n times the largest error of an ECDF stays under this 99% of the time.
_SLACK = 0.01  # A gap that smoothing alone may leave.
_PILE = 0.005  # A share of exact zeros that is worth a word.
_POINTS = 1024
_COARSE = (
    "A joint fit of so many columns has a coarse grid, which blurs a sharp edge or peak: give a support or a "
    "transform, or fit this column alone. If that does not help, the noise may be too large or of another shape."
)


@dataclass(frozen=True, eq=False)
class Checks:
    """Each field before `findings` has an entry for each column.

    noise_share : the noise's share of the variance of the readings, on the working scale
    readings : the readings that were fitted (with replicates, the rows' means after the shift between occasions)
    renoised : the fit put back through the measurement model, which should match `readings`
    gap : the largest difference between those two CDFs
    tolerance : the largest gap that chance and smoothing account for
    findings : all this in words; `concerns` are those that speak against the fit
    """

    noise_share: Array
    readings: tuple[Distribution, ...]
    renoised: tuple[Distribution, ...]
    gap: Array
    tolerance: Array
    findings: tuple[str, ...]
    concerns: tuple[str, ...]

    @classmethod
    def of(cls, columns: Sequence[tuple[ComponentFit, int]], further: Sequence[str] = ()) -> "Checks":
        """`further` are concerns that were found elsewhere."""
        checked = [_Column(piece, j) for piece, j in columns]
        findings = [
            (f"{column.name}: {text[0].lower()}{text[1:]}" if len(checked) > 1 else text, against)
            for column in checked
            for text, against in column.findings()
        ] + [(text, True) for text in further]
        return cls(
            np.array([column.noise_share for column in checked]),
            tuple(column.readings for column in checked),
            tuple(column.renoised for column in checked),
            np.array([column.gap for column in checked]),
            np.array([column.tolerance for column in checked]),
            tuple(text for text, _ in findings),
            tuple(text for text, against in findings if against),
        )


class _Column:
    """One column of any method's fit, put through that column's measurement model and set against its rows."""

    def __init__(self, piece: ComponentFit, j: int) -> None:
        self.coarse = piece.dimension > 2 and piece.estimate.bandwidth is not None
        self.name, self.alone = piece.sample.names[j], piece.alone(j)
        problem, far = self.alone.problem, self.alone.outliers
        self.apart = piece is not self.alone
        smoothed = self.apart and not piece.distribution.marginal([j]).point_mass
        self.smoothed_mass = self.alone.distribution.point_mass if smoothed else 0.0
        self.model, cells, data = problem.model, problem.cells, problem.data
        self.noise_share = float(self.model.noise_share[0])
        self.tolerance = _KOLMOGOROV / math.sqrt(data.n) + _SLACK
        masses = problem.average.masses
        if self.apart:
            x, spread = self.alone.to_user(0, problem.grid.edges[0]), piece.distribution.marginal([j])
            masses = np.diff(np.r_[0, spread.cdf(x[1:-1]), 1]).clip(0)
            masses = np.pad(masses, (0, data.matrix.shape[1] - len(masses)))
        (points, seen, expected), scale = _compared(problem, masses), self.model.frame.columns[0]
        self.gap = float(np.abs(seen - expected).max(initial=0))
        by_class = self.model.has_bars and cells.reported is None
        self.misfit = _misfit(cells.classes, data.counts, data.n * data.expected(masses)) if by_class else 0
        precise, spread = self.model.pilots[0].noise ** 2, self.alone.estimate.distribution.cov().item()
        self.faintness = min(self.noise_share, precise / (precise + spread))  # The noise's share in the better rows.
        self.readings, self.renoised = (
            far.attached(Distribution.from_histogram([points], np.diff(np.r_[0, cdf, 1]).clip(0))).mapped(
                [scale.reading]
            )
            for cdf in (seen, expected)
        )

    def findings(self) -> Iterator[tuple[str, bool]]:
        """Each finding, and whether it speaks against the fit."""
        share = f"Noise makes up {percent(self.noise_share)} of the variance of the readings."
        swamped = self.noise_share == 1 and self.faintness > 0.5
        if swamped:
            yield (
                "Noise accounts for all the variance of the readings, so the true values may all be the same, or the "
                "noise may be overstated. Trust the fit's centre, but not its width or shape.",
                True,
            )
        else:
            faint = self.faintness > 0.8
            yield share + faint * " With so little signal left, the shape of the fit is uncertain.", faint
        match = f"With the noise put back, the fit is up to {100 * self.gap:.1f} percentage points from the readings"
        if self.gap > self.tolerance:
            cause = _COARSE if self.coarse else "The noise may be too large or of another shape, or the fit too smooth."
            yield f"{match}, more than chance allows. {cause}", True
        else:
            yield match + ("." if swamped else ", so they do not speak against the noise."), False
        if self.smoothed_mass:
            yield (
                f"About {percent(self.smoothed_mass)} of the true values seem to be exactly 0, and this fit smooths "
                "them out, so shares that end near 0 are wrong. The default fit of the column alone has a point mass.",
                True,
            )
        if self.misfit > 0.02:
            yield (
                f"{percent(self.misfit)} of the rows have error bars of a size that their readings do not bear out. "
                "Those bars may be too large or too small.",
                True,
            )
        for text in self.model.concerns:
            yield f"In this column's own likelihood fit, {text[0].lower()}{text[1:]}" if self.apart else text, True
        prepared = self.alone.sample.prepared
        if prepared.replication is not None:
            yield from _of_replicates(prepared.replication.quantities[0])
        if not self.model.explains_zeros and self._zeros_stand_out():
            yield (
                f"{percent(prepared.zeros[0])} of the readings are exactly 0. Added noise makes no such pile: if they "
                "stand for missing readings, make them NaN; if not, do not rely on the fit near 0.",
                True,
            )

    def _zeros_stand_out(self) -> bool:
        """Whether there are far more zeros than rounding would give a value in their neighbourhood."""
        sample = self.alone.sample
        zeros, observed = sample.prepared.zeros[0], sample.observed([0])
        if zeros < _PILE or zeros * sample.prepared.row_counts.readings <= 5 or not self.noise_share:
            return False
        inner = sample.step / 2
        outer = inner + max(2 * sample.step, float(np.ptp(observed.ppf([0.1, 0.9]))) / 13, 1e-100)
        cdf = observed.cdf([-outer, -inner, inner, outer])
        return bool(zeros > 3 * sample.step * max(cdf[1] - cdf[0], cdf[3] - cdf[2]) / (outer - inner))


def _compared(problem: Problem, masses: Array) -> tuple[Array, Array, Array]:
    """Increasing readings, and their CDF at all but the outer two: by the data, and by these masses."""
    cells, data, edges = problem.cells, problem.data, problem.grid.edges[0]
    if cells.reported is not None:
        home = np.eye(len(edges) - 1)[np.searchsorted(edges[1:-1], problem.grid.points[0])]  # Of a point mass too.
        return problem.model.compared(cells, edges, data.model.chances(data.values) * masses @ home)
    # The cells of each error class have edges of their own, so each cell's share is spread evenly over it.
    lows, highs = cells.lows[0], cells.highs[0]
    inner = np.unique(np.r_[lows[lows > -FAR], highs[highs < FAR]])
    points = inner[np.unique(np.linspace(0, len(inner) - 1, _POINTS).round().astype(int))]
    lows, highs = np.where(lows > -FAR, lows, highs), np.where(highs < FAR, highs, lows)
    below = np.clip((points[1:-1, None] - lows) / np.maximum(highs - lows, 1e-100), 0, 1)
    return points, below @ data.counts / data.n, below @ data.expected(masses)


def _misfit(classes: Array, counts: Array, expected: Array) -> float:
    """The share of the rows that are in error classes whose own readings the fit misses by far more than chance."""
    missed = 0.0
    for label in np.unique(classes):
        own, fitted = counts[classes == label], expected[classes == label]
        gap = np.abs(np.cumsum(own / own.sum() - fitted / fitted.sum())).max()
        missed += own.sum() * (gap > 1.3 * _KOLMOGOROV / np.sqrt(own.sum()) + 8 * _SLACK)
    return missed / counts.sum()


def _of_replicates(quantity: Quantity) -> Iterator[tuple[str, bool]]:
    if quantity.unlinked:
        reference = quantity.labels[quantity.reference]
        yield (
            f"No row links {', '.join(quantity.unlinked)} to {reference}, so any shift between them cannot be told "
            "from a difference between their rows, and none was taken out.",
            True,
        )
    if quantity.alike:
        first, second, ratio = quantity.alike
        yield (
            f"Readings {first} and {second} agree far better than other pairs (their difference has {percent(ratio)} "
            "of the usual variance), so their errors are correlated and the noise is underestimated. Average the "
            "readings of each visit, and pass one column for each visit.",
            True,
        )
