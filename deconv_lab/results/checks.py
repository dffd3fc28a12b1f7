"""Is the model believable? Findings in plain words, which give no single reading away."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.core.distribution import Distribution
from deconv_lab.core.fourier import convolve
from deconv_lab.core.grid import Axis, rebin
from deconv_lab.core.outliers import Outliers
from deconv_lab.noise.algebra import marginal
from deconv_lab.results.piece import Piece
from deconv_lab.results.wording import percent

_NODES = 2048
_KOLMOGOROV = 1.63  # √n times the largest error of an ECDF stays under this 99% of the time.
_SLACK = 0.01  # A gap that smoothing alone may leave.
_PILE = 0.02  # A share of exact zeros that is worth a word.


@dataclass(frozen=True, eq=False)
class Checks:
    """Each field but `findings` has an entry for each column.

    noise_share : the noise's share of the variance of the readings, on the working scale
    readings : the readings that were fitted (with replicates, the rows' means after the shift between occasions)
    renoised : the fit with the noise put back, which should match `readings`
    gap : the largest difference between those two CDFs
    """

    noise_share: Array
    readings: tuple[Distribution, ...]
    renoised: tuple[Distribution, ...]
    gap: Array
    findings: tuple[str, ...]

    @classmethod
    def of(cls, columns: Sequence[tuple[Piece, int]]) -> "Checks":
        checked = [_Column(piece, j) for piece, j in columns]
        findings = [
            f"{column.name}: {finding[0].lower()}{finding[1:]}" if len(checked) > 1 else finding
            for column in checked
            for finding in column.findings()
        ]
        return cls(
            np.array([column.noise_share for column in checked]),
            tuple(column.in_user_units(column.seen) for column in checked),
            tuple(column.in_user_units(column.renoised) for column in checked),
            np.array([column.gap for column in checked]),
            tuple(findings),
        )


class _Column:
    def __init__(self, piece: Piece, j: int) -> None:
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
            near = np.maximum(self._blurred(layers, 0.1), 0) + 1e-9 * shares
            shares = near / near.sum(axis=0)
        renoised = sum(convolve(part, axis.step, law.characteristic) for part, law in zip(shares * fitted, laws))
        self.seen, self.renoised = layers.sum(axis=0), np.maximum(self._blurred(np.asarray(renoised), axis.step), 0)
        # Rounded readings make a staircase, which no smooth curve matches, so both are blurred over a step.
        blur = max(0.6 * sample.steps[j], own.step)
        self.gap = float(np.abs(np.cumsum(self._blurred(self.seen - self.renoised / self.renoised.sum(), blur))).max())

    def _blurred(self, masses: Array, sd: float) -> Array:
        return convolve(masses, self.axis.step, lambda t: np.exp(-((sd * t) ** 2) / 2))

    def in_user_units(self, masses: Array) -> Distribution:
        scale, far = self.piece.reduction.frame.columns[self.j], self.piece.reduction.outliers
        kept = self.axis.nodes > scale.floor - scale.offset / scale.scale
        if masses is self.seen:  # At their own resolution: rebinning leaves gaps where those bins are the wider.
            table = Distribution((self.sample.axes[self.j].nodes,), self.sample.margin(self.j).sum(axis=0))
        else:
            table = Distribution((self.axis.nodes[kept],), masses[kept] / masses[kept].sum())
        return Outliers(far.points[:, [self.j]], far.masses, far.count).attached(table).mapped([scale.reading])

    def findings(self) -> list[str]:
        reduction, j = self.piece.reduction, self.j
        found = [f"Noise makes up {percent(self.noise_share)} of the variance of the readings."]
        if self.noise_share > 0.8:
            found[0] += " With so little signal left, the shape of the fit is uncertain: look at its intervals."
        if self.gap <= _KOLMOGOROV / math.sqrt(self.sample.n) + _SLACK:
            verdict = "so they do not speak against the noise"
        else:
            verdict = "more than chance allows. The noise may be too large or of another shape, or the fit too smooth"
        found.append(
            f"With the noise put back, the fit is within {100 * self.gap:.1f} points of the readings, {verdict}."
        )
        transformed = reduction.frame.columns[j].transform is not None
        growth = 1.0 if reduction.lesson is None else reduction.lesson.growth[j]
        if growth > 1.25 and not transformed:
            found.append(
                f"Errors grow with the value: repeated readings differ {growth:.1f} times as much in the top third as in "
                'the bottom. Skewed noise does that, and is allowed for; if it is the level that does, use transform="log".'
            )
        elif not 0.7 < growth < 1.4:
            found.append(
                f"Repeated readings differ {growth:.1f} times as much in the top third as in the bottom, which was read "
                "as skewed noise. Another power in transform=BoxCox(power) may even that out."
            )
        if self.sample.entangled:
            shares = self.sample.shares
            trend = shares @ ((self.means - shares @ self.means) * self.sds)
            how = "grow with" if trend > 0.02 * shares @ self.sds else "depend on"
            found.append(
                f"Errors {how} the value, so rows were corrected in classes of like error size, and then mixed."
            )
        if (
            reduction.zeros[j] > _PILE
            and reduction.zeros[j] * reduction.census.readings > 5
            and self._zeros_stand_out()
        ):
            found.append(
                f"{percent(reduction.zeros[j])} of the readings are exactly 0. Added noise makes no such pile: if the zeros "
                "stand for missing readings, make them NaN; if they are real, do not rely on the fit near 0."
            )
        return found

    def _zeros_stand_out(self) -> bool:
        """Whether there are more zeros than rounding would give any one value."""
        reduction = self.piece.reduction
        plain = reduction.plain or reduction
        step = plain.sample.steps[self.j] if plain.sample.rounded[self.j] else 0
        return bool(reduction.zeros[self.j] > 0.6 * step)
