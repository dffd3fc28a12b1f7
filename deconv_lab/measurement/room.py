"""The refusal of a noise that is wider than the readings which are said to hold it."""

import math

import numpy as np

from deconv_lab.measurement.first_guess import Column

_FREQUENCIES = np.array([0.25, 0.5, 1.0])
_ERRORS = 3.5  # Standard errors by which the readings must be too narrow.


def require_room(column: Column, name: str, unit: float, *, factor: float, leeway: float, learned: bool) -> None:
    """Refuse the column's noise, times `factor`, if it is too wide beyond sampling error even over `leeway`.

    Readings that hold the noise have |φ_Y| ≤ |φ_ε|. At low frequencies that compares the variances, in a way that a few
    huge error bars, or heavy tails, cannot upset. `unit` is the size of the column's standard unit.
    """
    variances, t = np.array([law.cov[0, 0] for law in column.laws]), _FREQUENCIES
    spread = float(column.weights @ (column.values - column.weights @ column.values) ** 2)
    if column.shares @ variances * (factor / leeway) ** 2 <= spread:
        return
    seen, rows = np.abs(column.fourier(t)[0].sum(axis=0)), 1 / (1 / column.n + 1 / column.laws[0].sample_size)

    def fits(size: float) -> bool:
        sizes = np.abs([law.characteristic(size * np.r_[t, 2 * t]) for law in column.laws])
        bound, doubled = np.split(column.shares @ sizes, 2)
        return bool((seen <= bound + _ERRORS * np.sqrt(np.maximum((1 + doubled) / 2 - bound**2, 0) / rows)).all())

    if fits(factor / leeway):
        return
    if factor > 1 and fits(1):
        low, high = 1.0, factor
        while high > 1.002 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if fits(middle) else (low, middle)
        raise ValueError(
            f"noise_factor={factor:g} makes the noise in {name!r} wider than the readings, which include it. The "
            f"largest factor that fits is {math.floor(100 * low) / 100:g}."
        )
    order = np.argsort(variances)
    typical = variances[order[np.searchsorted(np.cumsum(column.shares[order]), 0.5)]]
    noise = math.sqrt(typical if typical > spread else column.shares @ variances) * unit * factor
    data = math.sqrt(spread) * unit
    question = (
        "The readings of a row are less alike than those of different rows: are they of the same thing, in one order?"
        if learned
        else "Did you give a variance as an sd, or an sd as a scale? Are the noise and the data in the same units?"
    )
    raise ValueError(
        f"The noise in {name!r} has an sd of {noise:.3g} (variance {noise**2:.3g}), but the data, which include that "
        f"noise, have an sd of only {data:.3g} (variance {data**2:.3g}). {question}"
    )
