"""An axis: its range, its ticks, and what a click along it means."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.results.wording import figure, round_step

Setting: TypeAlias = tuple[str, int]  # A name, such as "threshold" or "bandwidth", and its column.
_MOST_TICKS = 7


@dataclass(frozen=True, eq=False)
class Axis:
    """A range of values, shown evenly or in logs. It serves for colour bars too."""

    label: str
    low: float
    high: float
    log: bool = False
    style: Literal["number", "percent", "times", "bare"] = "number"  # A bare axis has no ticks.
    sets: Setting | None = None  # What a click or a drag along the axis changes, in a live panel.
    stops: Array | None = None  # The only values that a click may pick, on a log axis.
    named: dict[float, str] | None = None  # Ticks and their text, in place of round values.

    @classmethod
    def around(cls, label: str, *values: ArrayLike) -> "Axis":
        """From a little below all the values to a little above."""
        low, high = (float(end(np.array(values))) for end in (np.min, np.max))
        margin = 0.1 * (high - low) or 1
        return cls(label, low - margin, high + margin)

    def fraction(self, values: ArrayLike) -> Array:
        """How far along the axis each value lies: 0 at `low` and 1 at `high`."""
        values = np.asarray(values, dtype=float)
        if not self.log:
            return (values - self.low) / (self.high - self.low)
        return np.log(np.maximum(values / self.low, 1e-300)) / math.log(self.high / self.low)

    def value(self, fractions: ArrayLike) -> Array:
        """The inverse of `fraction`."""
        fractions = np.asarray(fractions, dtype=float)
        if self.log:
            return self.low * (self.high / self.low) ** fractions
        return self.low + (self.high - self.low) * fractions

    def points(self, count: int) -> Array:
        """`count` values spread evenly from end to end."""
        return self.value(np.linspace(0, 1, count))

    def centres(self, count: int) -> Array:
        """The middles of `count` equal cells."""
        return self.value((np.arange(count) + 0.5) / count)

    def pick(self, fraction: float) -> float:
        """The value that a pointer at `fraction` means: short to write, and within a pixel or two of it."""
        value = float(self.value(min(max(fraction, 0), 1)))
        if self.stops is not None:
            value = float(self.stops[nearest(self.stops, value)])
        if self.log:
            return significant(value)
        step = round_step((self.high - self.low) / 500)
        return round(round(value / step) * step, _decimals(step))

    def ticks(self, most: int = _MOST_TICKS) -> dict[float, str]:
        """At most about `most` round values with their text; fewer where the text is long."""
        if self.style == "bare" or self.named:
            return self.named or {}
        if self.log and self.high > 4 * self.low:
            return self._log_ticks(most)
        unit = 100 if self.style == "percent" else 1
        low, high = self.low * unit, self.high * unit
        for count in range(most, 0, -1):
            step = round_step((high - low) / count)
            values = step * np.arange(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
            texts = [self._text(value, step, max(abs(low), abs(high))) for value in values]
            if sum(len(text) + 2 for text in texts) <= 9 * most or len(texts) <= 2:
                break
        if len(texts) < 2 and most < _MOST_TICKS:  # One tick gives no scale.
            return self.ticks(most + 1)
        return dict(zip((values / unit).tolist(), texts))

    def _log_ticks(self, most: int) -> dict[float, str]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            values = [float(f"{lead}e{power}") for power in powers for lead in leads]
            values = [value for value in values if self.low * 0.999 <= value <= self.high * 1.001]
            if len(values) <= most:
                break
        return {value: self._text(value, value, value) for value in values[:: math.ceil(len(values) / most)]}

    def _text(self, value: float, step: float, largest: float) -> str:
        if value == 0:
            text = "0"
        elif 1e-4 <= largest < 1e7 or (step < 1e-3 * largest < 1e9 * step and 1 < largest < 1e13):
            text = f"{value:,.{max(_decimals(step), 0)}f}"
        else:
            mantissa, power = f"{value:.{math.floor(math.log10(abs(value)) + 1e-9) + _decimals(step)}e}".split("e")
            text = f"{mantissa}e{int(power)}"
        return text.replace("-", "−") + {"percent": "%", "times": "×"}.get(self.style, "")


def significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def number(value: float) -> str:
    """A value to three significant digits."""
    return figure(significant(value))


def shortened(label: object, most: int) -> str:
    """A label in at most `most` letters. It keeps its end, where a year or a number often tells it from others."""
    text, end = str(label), most // 5
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def nearest(candidates: Array, values: ArrayLike) -> Array:
    """The index of the positive candidate nearest to each value, in ratio."""
    return np.abs(np.log(np.asarray(values)[..., None] / candidates)).argmin(axis=-1)


def _decimals(step: float) -> int:
    return -math.floor(math.log10(step) + 1e-9)
