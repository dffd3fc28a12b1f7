"""The way between the user's units and the standard ones in which estimators work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.measurement.laws.algebra import Linear
from deconv_lab.measurement.laws.base import Noise, positive

_TABLE = 4096  # More points than this are averaged over the errors by way of a table.


@dataclass(frozen=True)
class BoxCox:
    """The scale (y + shift)^power / power, or log(y + shift) at power 0, on which the noise is additive.

    Use it where noise grows with the level. A `shift` lets readings of 0 through a logarithm.

    Parameters
    ----------
    power : number, at least 0
    shift : number

    References
    ----------
    Box and Cox, "An analysis of transformations".

    Examples
    --------
    >>> BoxCox(0.5).forward(np.array([4.0]))
    array([4.])
    """

    power: float
    shift: float = 0.0

    def __post_init__(self) -> None:
        positive("BoxCox's power", self.power, zero=True)
        positive("The size of BoxCox's shift", abs(self.shift), zero=True)

    def forward(self, y: Array) -> Array:
        """−inf below the domain."""
        moved = y + self.shift
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(moved < 0, -np.inf, moved**self.power / self.power if self.power else np.log(moved))

    def inverse(self, z: Array) -> Array:
        with np.errstate(over="ignore"):
            return (np.maximum(self.power * z, 0) ** (1 / self.power) if self.power else np.exp(z)) - self.shift


TRANSFORMS = {"log": BoxCox(0), "sqrt": BoxCox(0.5)}


def transformed(names: tuple[str, ...], transforms: tuple[BoxCox | None, ...], block: Block) -> Block:
    """The block with each column of readings on its working scale."""
    values = list(block.values)
    for j, (name, transform) in enumerate(zip(names, transforms)):
        if transform is not None:
            values[j] = transform.forward(values[j])
            if np.isinf(values[j]).any():
                worst = float(np.nanmin(block.values[j]))
                raise ValueError(
                    f"Column {name!r} has {'zeros' if worst == 0 else f'values down to {worst:g}'}, which this "
                    "transform cannot take. If they stand for missing readings, make them NaN. If they are real, add a "
                    "shift, as in transform=BoxCox(0, shift=c) with c near a tenth of a typical value; "
                    'transform="sqrt" takes zeros as they are.'
                )
    return replace(block, values=values)


def constant(name: str, transform: BoxCox | None, lows: Array, highs: Array) -> ValueError:
    """The refusal of a column whose least and greatest readings, on the working scale, cannot be told apart."""
    if not len(lows):
        return ValueError(f"Column {name!r} has no usable values: each is missing, or has an infinite error bar.")
    value = float(lows[0] if transform is None else transform.inverse(lows)[0])
    cure = "" if lows[0] == highs[0] else " If the last digits matter, subtract a round offset first."
    return ValueError(
        f"Column {name!r} is constant: every value is {value:.10g}, so there is no spread to estimate.{cure}"
    )


@dataclass(frozen=True, eq=False)
class Scale:
    """One column's units: a reading is centre + scale × z on the working scale, and X is `offset` lower."""

    centre: float
    scale: float
    offset: float = 0.0  # The mean of the noise.
    transform: BoxCox | None = None
    # With replicates, X is what readings average to in the user's units: the values and weights of a reading's error.
    errors: tuple[Array, Array] | None = None

    def reading(self, z: Array) -> Array:
        working = self.centre + self.scale * z
        return working if self.transform is None else self.transform.inverse(working)

    def standard_reading(self, y: Array) -> Array:
        """The inverse of `reading`."""
        return ((y if self.transform is None else self.transform.forward(y)) - self.centre) / self.scale

    def to_user(self, z: Array) -> Array:
        working = self.centre - self.offset + self.scale * z
        if self.transform is None:
            return working
        if self.errors is None:
            return self.transform.inverse(working)
        errors, weights = self.errors
        if self.transform.power == 0:
            return self.transform.inverse(working + np.log(weights @ np.exp(errors)))
        if z.size <= _TABLE:
            return self.transform.inverse(working[..., None] + errors) @ weights
        nodes = np.sinh(np.linspace(np.arcsinh(np.nanmin(z)), np.arcsinh(np.nanmax(z)), _TABLE))
        return np.interp(z, nodes, self.to_user(nodes))

    def to_standard(self, x: Array) -> Array:
        working = x if self.transform is None else self.transform.forward(x)
        z = (working - (self.centre - self.offset)) / self.scale
        if self.transform is None or self.errors is None:
            return z
        known = np.isfinite(z)
        middle, reach = np.where(known, z, 0), np.abs(self.errors[0]).max() / self.scale
        for _ in range(20):  # The average lies between the extreme errors, so bisect, and then interpolate.
            reach /= 2
            middle = middle + np.where(self.to_user(middle) < x, reach, -reach)
        low, high = self.to_user(middle - reach), self.to_user(middle + reach)
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.fmin(np.fmax((x - low) / (high - low), 0), 1)
        return np.where(known, middle + reach * (2 * share - 1), z)

    @property
    def floor(self) -> float:
        """The standard value below which the working scale has no meaning."""
        if self.transform is None or not self.transform.power:
            return -np.inf
        return (self.offset - self.centre) / self.scale

    @property
    def ceiling(self) -> float:
        """The standard value above which it has none."""
        return np.inf


@dataclass(frozen=True, eq=False)
class Standardisation:
    """Each column's units."""

    columns: tuple[Scale, ...]

    @property
    def scale(self) -> Array:
        """The size of one standard unit on each column's working scale, where bandwidths are given."""
        return np.array([column.scale for column in self.columns])

    def laws(self, laws: Sequence[Noise]) -> tuple[Noise, ...]:
        """Laws of errors on the working scale, in standard units."""
        offsets = np.array([column.offset for column in self.columns])
        return tuple(Linear((law,), np.diag(1 / self.scale), -offsets / self.scale) for law in laws)

    def with_noise_scaled(self, factor: float) -> "Standardisation":
        scaled = (
            c if c.errors is None else replace(c, errors=(factor * c.errors[0], c.errors[1])) for c in self.columns
        )
        return Standardisation(tuple(scaled))

    def to_user(self, j: int, z: ArrayLike) -> Array:
        return self.columns[j].to_user(np.asarray(z, dtype=float))

    def to_standard(self, j: int, x: ArrayLike) -> Array:
        return self.columns[j].to_standard(np.asarray(x, dtype=float))
