"""Numbers as a reader would say them, and round numbers that give no reading away."""

import math
import re

from deconv_lab.measurement.standardisation import BoxCox


def percent(share: float) -> str:
    """A share, with a decimal only near 0 and 100%."""
    return f"{share:.0%}" if 0.095 <= share <= 0.99 else f"{max(share, 0):.1%}"


def share_with_interval(share: float, low: float, high: float) -> str:
    """Such as "31% (28 to 34%)", with as many decimals as the interval's width calls for."""
    decimals = 2 if high - low < 0.002 else 1 if high - low < 0.03 or not 0.095 <= share <= 0.99 else 0
    return f"{share:.{decimals}%} ({100 * low:.{decimals}f} to {high:.{decimals}%})"


def figure(value: float, spread: float | None = None) -> str:
    """A value to about a hundredth of `spread`; or, with none, to the digits that it was given with."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if spread is None:
        return f"{value:,.12g}"
    decimals = 2 - math.floor(math.log10(spread)) if spread > 0 else 3
    if -9 < decimals < 8 and abs(value) < 1e15:
        return f"{round(value, decimals) + 0.0:,.{max(decimals, 0)}f}"
    digits = decimals + math.floor(math.log10(abs(value))) + 1 if value else 1
    return f"{value:.{min(max(digits, 1), 15)}g}"


def law_in_words(law: str) -> str:
    """A law as it prints itself, with words in place of the arrays that it leaves out."""
    if law.startswith("{"):  # A noise by name.
        law = re.sub(r'Replicates\([^()]*\)|"replicates"', "learned from replicates", law)
        law = re.sub(r"'([^']*)': |[{}]", lambda name: f"{name[1]}: " if name[1] else "", law)
    law = re.sub(r"FromSample\(<([\d,]+ errors)([^>]*)>\)", r"that of a control sample (\1\2)", law)
    law = re.sub(
        r"(\w+)\(([^()]*<array>[^()]*)\)",
        lambda call: f"{call[1]} with each row's own {'covariance' if 'cov=' in call[2] else 'error bar'}",
        law,
    )
    return re.sub(r"^\[(.+?)(?:, \1)+\]", r"\1, in every column", law)


def scale_in_words(transform: BoxCox | None) -> str:
    if transform is None:
        return "as read"
    name = {0: "logarithm", 0.5: "square root"}.get(transform.power, f"Box–Cox power {transform.power:g}")
    return name + (" after a shift" if transform.shift else "")


def round_step(size: float) -> float:
    """The least of 1, 2 and 5 times a power of ten that is at least `size`."""
    power = 10.0 ** math.floor(math.log10(size))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= size * (1 - 1e-9))


def multiple_of(step: float, count: int) -> float:
    """step × count, free of binary dust."""
    return float(f"{step * count:.15g}")
