"""Is the model believable? Findings in plain words, which give no single reading away."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.numerics.fourier import convolve
from deconv_lab.numerics.grid import Axis, rebin
from deconv_lab.results.component import ComponentFit, readings
from deconv_lab.results.wording import percent

_NODES = 2048
_KOLMOGOROV = 1.63  # √n times the largest error of an ECDF stays under this 99% of the time.
_SLACK = 0.01  # A gap that smoothing alone may leave.
_PILE = 0.005  # A share of exact zeros that is worth a word.


@dataclass(frozen=True, eq=False)
class Checks:
    """Each field before `findings` has an entry for each column.

    noise_share : the noise's share of the variance of the readings, on the working scale
    readings : the readings that were fitted (with replicates, the rows' means after the shift between occasions)
    renoised : the fit with the noise put back, which should match `readings`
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
    def of(cls, columns: Sequence[tuple[ComponentFit, int]]) -> "Checks":
        checked = [_Column(piece, j) for piece, j in columns]
        findings = [
            (f"{column.name}: {text[0].lower()}{text[1:]}" if len(checked) > 1 else text, against)
            for column in checked
            for text, against in column.findings()
        ]
        return cls(
            np.array([column.noise_share for column in checked]),
            tuple(column.in_user_units(column.seen) for column in checked),
            tuple(column.in_user_units(column.renoised) for column in checked),
            np.array([column.gap for column in checked]),
            np.array([column.tolerance for column in checked]),
            tuple(text for text, _ in findings),
            tuple(text for text, against in findings if against),
        )


class _Column:
    def __init__(self, piece: ComponentFit, j: int) -> None:
        self.piece, self.j, self.name = piece, j, piece.reduction.names[j]
        sample = self.sample = piece.estimate.sample
        own, laws = sample.axes[j], [marginal(noise, j) for noise in sample.noises]
        self.sds = np.array([law.sd[0] for law in laws])
        layers = sample.margin(j)
        self.means = layers @ own.nodes / np.maximum(sample.shares, 1e-300)
        variance = layers.sum(axis=0) @ (own.nodes - sample.shares @ self.means) ** 2
        self.noise_share = min(float(sample.shares @ self.sds**2 / variance), 1.0)

        margin = 3 + 0.1 * (own.high - own.low)
        self.axis = axis = Axis(own.low - margin, own.high + margin, _NODES)
        layers = rebin(layers, 1, own.nodes, axis)
        edges = np.append(axis.nodes - axis.step / 2, axis.high + axis.step / 2)
        fitted = np.diff(piece.estimate.distribution.marginal([j]).cdf(edges))
        shares = sample.shares[:, None]
        if sample.entangled:  # Each value gets the errors of the rows that lie near it.
            near = np.maximum(convolve(layers, axis.step, blur=0.1), 0) + 1e-9 * shares
            shares = near / near.sum(axis=0)
        renoised = sum(
            convolve(part, axis.step, law.characteristic, axis.step) for part, law in zip(shares * fitted, laws)
        )
        self.seen, self.renoised = layers.sum(axis=0), np.maximum(renoised, 0)
        # Rounded readings make a staircase, which no smooth curve matches, so both are blurred over a step.
        blur = max(0.6 * sample.steps[j], own.step)
        self.gap = float(
            np.abs(np.cumsum(convolve(self.seen - self.renoised / self.renoised.sum(), axis.step, blur=blur))).max()
        )

    def in_user_units(self, masses: Array) -> Distribution:
        scale, far = self.piece.reduction.frame.columns[self.j], self.piece.reduction.outliers
        kept = self.axis.nodes > scale.floor - scale.offset / scale.scale
        if masses is self.seen:  # At their own resolution: rebinning leaves gaps where those bins are the wider.
            table = Distribution((self.sample.axes[self.j].nodes,), self.sample.histogram(self.j))
        else:
            table = Distribution((self.axis.nodes[kept],), masses[kept] / masses[kept].sum())
        return far.marginal([self.j]).attached(table).mapped([scale.reading])

    @property
    def tolerance(self) -> float:
        return _KOLMOGOROV / math.sqrt(self.sample.n) + _SLACK

    def findings(self) -> Iterator[tuple[str, bool]]:
        """Each finding, and whether it speaks against the fit."""
        share = f"Noise makes up {percent(self.noise_share)} of the variance of the readings."
        faint = self.noise_share > 0.8
        if self.noise_share < 1:
            yield share + faint * " With so little signal left, the shape of the fit is uncertain.", faint
        else:
            cause = "Unless it has heavy tails, or a few huge error bars, it is too large and the fit too narrow."
            yield f"The noise alone has more variance than the readings, which include it. {cause}", True
        match = f"With the noise put back, the fit is within {100 * self.gap:.1f} points of the readings"
        if self.gap <= self.tolerance:
            yield match + (", so they do not speak against the noise." if self.noise_share < 1 else "."), False
        else:
            cause = "The noise may be too large or of another shape, or the fit too smooth."
            yield f"{match}, more than chance allows. {cause}", True
        yield from self._growth()
        overstated = self.piece.reduction.overstated
        if overstated and overstated[self.j] > 0.02:
            yield (
                f"{percent(overstated[self.j])} of the rows scatter less than their own error bars allow, so those "
                "bars were cut down to that scatter. If they are overstated by more, the fit is still too narrow.",
                True,
            )
        if self._zeros_stand_out():
            yield (
                f"{percent(self.piece.reduction.zeros[self.j])} of the readings are exactly 0. Added noise makes no "
                "such pile: if they stand for missing readings, make them NaN; if not, do not rely on the fit near 0.",
                True,
            )

    def _growth(self) -> Iterator[tuple[str, bool]]:
        reduction, shares = self.piece.reduction, self.sample.shares
        growth = 1.0 if reduction.lesson is None else reduction.lesson.growth[self.j]
        differ = f"readings differ {growth:.1f} times as much in the top third of rows as in the bottom"
        if growth > 1.25 and reduction.frame.columns[self.j].transform is None:
            cure = 'Skewed noise does that, and is allowed for; if it is the level that does, use transform="log".'
            yield f"Errors grow with the value: repeated {differ}. {cure}", False
        elif not 0.7 < growth < 1.4:
            cure = (
                "A transform=BoxCox(power) with a " + ("lower" if growth > 1 else "higher") + " power evens that out."
            )
            yield f"Repeated {differ}, which was read as skewed noise. {cure}", False
        if self.sample.entangled and reduction.lesson is not None:
            yield (
                "Rows with fewer readings differ from the rest, so each kind was corrected alone, and then mixed.",
                False,
            )
        elif self.sample.entangled:
            trend = shares @ ((self.means - shares @ self.means) * self.sds)
            how = "grow with" if trend > 0.02 * shares @ self.sds else "depend on"
            yield (
                f"Errors {how} the value, so rows were corrected in classes of like error size, and then mixed.",
                False,
            )

    def _zeros_stand_out(self) -> bool:
        """Whether there are far more zeros than rounding would give a value in their neighbourhood."""
        reduction, j = self.piece.reduction, self.j
        zeros, plain = reduction.zeros[j], reduction.as_read
        if zeros < _PILE or zeros * reduction.row_counts.readings <= 5:
            return False
        step = plain.sample.steps[j] * plain.frame.scale[j]
        inner, outer = step / 2, step / 2 + max(2 * step, 0.2 * plain.frame.scale[j])
        cdf = readings(plain, [j]).cdf([-outer, -inner, inner, outer])
        return bool(zeros > 3 * step * max(cdf[1] - cdf[0], cdf[3] - cdf[2]) / (outer - inner))
