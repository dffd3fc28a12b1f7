"""A stated noise: one law for all rows, or error bars that differ from row to row."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import tables
from deconv_lab.data.rows import Block
from deconv_lab.measurement.classes import Describer
from deconv_lab.measurement.laws.algebra import centred, marginal, side_by_side
from deconv_lab.measurement.laws.bars import Bars, Laplace, Normal, split_normal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.laws.sampled import FromSample
from deconv_lab.measurement.standardisation import BoxCox

_SKEW = math.sqrt(2 / math.pi)  # A split normal's mean, over the difference of its bars.
_NEGLIGIBLE = 0.03  # Error bars under this, in standard units, are all much alike.


@dataclass(frozen=True, eq=False)
class Column:
    """One column's noise: `law`, which has an sd of 1 if the column has `bars`."""

    law: Noise
    bars: tuple[str, ...] = ()  # The side that holds its sds; or two, for the bars down and up.
    factor: float = 1.0  # Turns that side into an sd.


@dataclass(frozen=True, eq=False)
class Stated:
    """The noise of each column, and how the columns' errors go together."""

    columns: tuple[Column, ...]
    joint: Noise | None = None  # One law for all columns and rows.
    covariances: bool = False  # Each row has sides "cov i j".

    @property
    def per_row(self) -> bool:
        return any(column.bars for column in self.columns)

    @property
    def law(self) -> Noise:
        return self.joint or side_by_side([column.law for column in self.columns])

    def only(self, j: int) -> "Stated":
        return Stated((self.columns[j],))

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(len(self.columns)), 2)) if self.covariances else []

    def measured(self, transforms: Sequence[BoxCox | None], block: Block) -> Block:
        """Give each row its side "noise": the columns' variances, then their leans, then any covariances.

        Its readings, which are on the working scale, lose their own error's mean; the side "read" keeps them as they
        were. `transforms` carry bars that were given in the user's units over to that scale.
        """
        values, variances, leans, stretches = list(block.values), [], [], []
        for j, (column, transform) in enumerate(zip(self.columns, transforms)):
            bars = [column.factor * np.abs(block.sides[name]) for name in column.bars]
            sd = (bars[0] + bars[-1]) / 2 if bars else np.full(len(block), column.law.sd[0])
            lean = (bars[0] - bars[-1]) / np.maximum(2 * sd, 1e-300) if bars else np.zeros(len(block))
            mean, stretch = 2 * _SKEW * lean * sd if bars else column.law.mean[0], np.ones(len(block))
            if transform is not None:  # The error of a lognormal reading that has this sd, and no bias.
                level = np.maximum(transform.inverse(values[j]) + transform.shift, 1e-100)
                relative = np.log1p(np.minimum(sd / level, 1e100) ** 2)
                stretch = np.sqrt(relative) * level**transform.power / np.maximum(sd, 1e-300)
                # That expansion fails for bars as large as the reading, so its shift is bounded.
                unit = level**transform.power
                mean = np.clip(mean * stretch - (1 - transform.power) * relative * unit / 2, -unit / 2, unit / 2)
            values[j] = values[j] - mean
            variances.append((sd * stretch) ** 2)
            leans.append(lean)
            stretches.append(stretch)
        covariances = [block.sides[f"cov {i} {j}"] * stretches[i] * stretches[j] for i, j in self._pairs]
        noise = np.array(variances + leans + covariances)
        return replace(block, values=values).with_sides(noise=noise, read=np.array(block.values))

    def describer(self, scale: Array) -> Describer:
        """For rows that have been `measured`."""
        return Describer(partial(self._features, scale), partial(self._law, scale))

    def _features(self, scale: Array, parameters: Array) -> Array:
        d = len(scale)
        padded = parameters[:d] + (_NEGLIGIBLE * scale[:, None]) ** 2
        leans = [parameters[d + j] for j, column in enumerate(self.columns) if len(column.bars) == 2]
        ties = [c / np.sqrt(padded[i] * padded[j]) for c, (i, j) in zip(parameters[2 * d :], self._pairs)]
        features = np.array([*(0.5 * np.log(padded / scale[:, None] ** 2)), *leans, *ties])
        return np.asarray(features / (0.025 * len(features) ** 1.3))

    def _law(self, scale: Array, parameters: Array) -> Noise:
        d = len(scale)
        sds = np.sqrt(parameters[:d]) / scale
        if self.covariances:
            cov = np.diag(sds**2)
            for value, (i, j) in zip(parameters[2 * d :], self._pairs):
                cov[i, j] = cov[j, i] = value / (scale[i] * scale[j])
            return Normal(cov=cov)
        if self.joint is not None:
            return centred(self.joint, sds / np.maximum(self.joint.sd, 1e-300))
        laws = []
        for column, sd, lean in zip(self.columns, sds, parameters[d : 2 * d]):
            if len(column.bars) == 2:
                laws.append(centred(split_normal(1 + lean, 1 - lean), sd))
            else:
                laws.append(centred(column.law, sd / (column.law.sd[0] or 1)))
        return side_by_side(laws)


def read(noise: Any, table: tables.Table) -> tuple[Stated, dict[str, Any]]:
    """Match a noise to the data's columns and rows. Returns it with the sides that hold its error bars."""
    d = len(table.columns)
    sides: dict[str, Any] = {}
    if isinstance(noise, list | tuple):
        if len(noise) != d:
            raise ValueError(f"noise lists {len(noise)} law(s), but the data have {d} column(s). Give one for each.")
        for law in noise:
            if _checked(law).dimension > 1:
                raise ValueError(f"{law!r} covers several columns: pass it alone, not in a list.")
        return Stated(tuple(_column(law, j, 0, 1, table, sides) for j, law in enumerate(noise))), sides
    if _checked(noise).dimension not in (1, d):
        raise ValueError(f"{noise!r} is a law for {noise.dimension} columns, but the data have {d}.")
    if (
        isinstance(noise, FromSample)
        and noise.names
        and sorted(noise.names) == sorted(table.names) != list(noise.names)
    ):
        noise = FromSample(noise.errors[:, [noise.names.index(name) for name in table.names]])
    if noise.dimension == 1 and not (isinstance(noise, Normal) and "cov" in noise.given and noise.per_row):
        return Stated(tuple(_column(noise, j, j, d, table, sides) for j in range(d))), sides
    if not noise.per_row:
        return Stated(tuple(Column(marginal(noise, j)) for j in range(d)), noise), sides
    cov = noise.given["cov"]
    if cov.shape != (table.length, d, d):
        raise ValueError(f"cov for each row needs shape ({table.length}, {d}, {d}); got {cov.shape}.")
    sides |= {f"bar {j}": np.sqrt(cov[:, j, j]) for j in range(d)}
    sides |= {f"cov {i} {j}": cov[:, i, j] for i, j in itertools.combinations(range(d), 2)}
    return Stated(tuple(Column(Normal(sd=1), (f"bar {j}",)) for j in range(d)), covariances=d > 1), sides


def _checked(law: Any) -> Noise:
    if isinstance(law, Noise):
        return law
    if isinstance(law, type) and issubclass(law, Noise):
        raise TypeError(f"Call the noise law to make one: {law.__name__}(...).")
    raise TypeError(
        "noise must be a law such as Normal(sd=...) or Laplace(sd=...), a list of one for each column, or "
        f"'replicates'; got {type(law).__name__}. For exact readings, use NoNoise()."
    )


def _column(law: Noise, j: int, place: int, served: int, table: tables.Table, sides: dict[str, Any]) -> Column:
    """Column j's noise, from a law that serves `served` columns, of which this is number `place`."""
    if not law.per_row:
        return Column(law)
    assert isinstance(law, Bars)
    if "cov" in law.given:
        raise ValueError("Pass Normal(cov=...) alone, not in a list.")
    by_column = all(not tables.is_lazy(size) and np.shape(size) == (served,) for size in law.given.values())
    if by_column and served not in (1, table.length):
        sizes = {name: tables.aligned(size, _labels(size, table), name) for name, size in law.given.items()}
        family = Laplace if isinstance(law, Laplace) else Normal
        return Column(family(**{name: float(np.asarray(size)[place]) for name, size in sizes.items()}))
    names = []
    for name, size in law.given.items():
        if np.ndim(size) == 0:
            size = np.full(table.length, size)
        if served > 1 and sorted(map(str, getattr(size, "columns", ()))) == sorted(table.names):
            size = size[next(key for key in size.columns if str(key) == table.names[j])]
        columns = tables.beside(size, table, name)
        if len(columns) not in (1, served):
            raise ValueError(f"{name} has {len(columns)} columns of error bars, for {served} column(s) of data.")
        names.append(f"bar {j} {name}")
        sides[names[-1]] = columns[place % len(columns)]
    unit = Laplace(sd=1) if isinstance(law, Laplace) else Normal(sd=1)
    return Column(unit, tuple(names), math.sqrt(2) if "scale" in law.given else 1.0)


def _labels(size: Any, table: tables.Table) -> Any:
    """The columns' names as an index, if `size` is a Series that is labelled by them."""
    if tables.is_pandas(size) and set(size.index) == set(table.names):
        return type(size.index)(table.names)
    return None
