"""A stated noise: one law for all rows, or error bars that differ from row to row."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching, partitions, tables, units
from deconv_lab.data.rows import Block
from deconv_lab.measurement.laws.algebra import centred, marginal, side_by_side
from deconv_lab.measurement.laws.bars import Bars, Laplace, Normal, split_normal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.laws.sampled import FromSample
from deconv_lab.measurement.occasions import Replicates
from deconv_lab.measurement.scheme import Scheme
from deconv_lab.measurement.standardisation import BoxCox

_SKEW = math.sqrt(2 / math.pi)  # A split normal's mean, over the difference of its bars.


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
    repeated: tuple[int, ...] = ()  # In a noise by name, the columns that have replicates instead. Their law is nil.

    @property
    def per_row(self) -> bool:
        return any(column.bars for column in self.columns)

    @property
    def law(self) -> Noise:
        return self.joint or side_by_side([column.law for column in self.columns])

    def only(self, j: int) -> "Stated | None":
        return None if j in self.repeated else Stated((self.columns[j],))

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(len(self.columns)), 2)) if self.covariances else []

    def measured(self, transforms: Sequence[BoxCox | None], block: Block) -> Block:
        """Give each row its side "noise": the columns' variances, then their leans, then any covariances.

        Its readings, which are on the working scale, lose their own error's mean. `transforms` carry bars that were
        given in the user's units over to that scale.
        """
        values, variances, leans, stretches = list(block.values), [], [], []
        for j, (column, transform) in enumerate(zip(self.columns, transforms)):
            bars = [np.abs(block.sides[name]) * column.factor for name in column.bars]
            sd: Any = bars[0] if bars else column.law.sd[0]
            lean: Any = 0.0
            mean: Any = 0.0 if bars else column.law.mean[0]
            stretch: Any = 1.0
            if len(bars) == 2:
                sd = (bars[0] + bars[1]) / 2
                lean = (bars[0] - bars[1]) / np.maximum(2 * sd, 1e-300)
                mean = 2 * _SKEW * lean * sd
            if transform is not None:  # The error of a lognormal reading that has this sd, and no bias.
                level = np.maximum(transform.inverse(values[j]) + transform.shift, 1e-100)
                relative = np.log1p(np.minimum(sd / level, 1e100) ** 2)
                stretch = np.sqrt(relative) * level**transform.power / np.maximum(sd, 1e-300)
                # That expansion fails for bars as large as the reading, so its shift is bounded.
                unit = level**transform.power
                mean = np.clip(mean * stretch - (1 - transform.power) * relative * unit / 2, -unit / 2, unit / 2)
            values[j] = values[j] - mean if np.any(mean) else values[j]
            variances.append((sd * stretch) ** 2)
            leans.append(lean)
            stretches.append(stretch)
        covariances = [block.sides[f"cov {i} {j}"] * stretches[i] * stretches[j] for i, j in self.pairs]
        noise = np.array([np.broadcast_to(each, len(block)) for each in variances + leans + covariances])
        return replace(block, values=values).with_sides(noise=noise)

    def law_of(self, scale: Array, parameters: Array) -> Noise:
        """The centred law, in multiples of `scale`, of a row with this side "noise"."""
        d = len(scale)
        sds = np.sqrt(parameters[:d]) / scale
        if self.covariances:
            cov = np.diag(sds**2)
            for value, (i, j) in zip(parameters[2 * d :], self.pairs):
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


def read(noise: Any, table: tables.Table, picked: Mapping[str, Any]) -> tuple[Stated, dict[str, Any]]:
    """Match a noise to the data's columns, rows and units. Returns it with the sides that hold its error bars.

    `picked` has the columns that the noise may name.
    """
    d = len(table.columns)
    sides: dict[str, Any] = {}
    if isinstance(noise, list | tuple):
        if len(noise) != d:
            raise ValueError(f"noise lists {len(noise)} law(s), but the data have {d} column(s). Give one for each.")
        for law in noise:
            if _checked(law).dimension > 1:
                raise ValueError(f"{law!r} covers several columns: pass it alone, not in a list.")
        return Stated(tuple(_columns(law, [j], table, picked, sides)[0] for j, law in enumerate(noise))), sides
    noise = _matched(_checked(noise), table.names, table.units)
    if noise.dimension not in (1, d):
        raise ValueError(f"{noise!r} is a law for {noise.dimension} columns, but the data have {d}.")
    if noise.dimension == 1 and not (isinstance(noise, Normal) and "cov" in noise.given and noise.per_row):
        return Stated(tuple(_columns(noise, range(d), table, picked, sides))), sides
    if not noise.per_row:
        return Stated(tuple(Column(marginal(noise, j)) for j in range(d)), noise), sides
    assert isinstance(noise, Normal)
    cov = noise.given["cov"]
    partitions.require_fixed_order(table.columns[0], "cov")
    if cov.shape != (table.length, d, d):
        raise ValueError(f"cov for each row needs shape ({table.length}, {d}, {d}); got {cov.shape}.")
    sides |= {f"bar {j}": np.sqrt(cov[:, j, j]) for j in range(d)}
    sides |= {f"cov {i} {j}": cov[:, i, j] for i, j in itertools.combinations(range(d), 2)}
    return Stated(tuple(Column(Normal(sd=1), (f"bar {j}",)) for j in range(d)), covariances=d > 1), sides


def _checked(law: Any) -> Noise:
    if isinstance(law, Noise):
        return law
    if isinstance(law, type) and issubclass(law, Noise | Replicates | Scheme):
        raise TypeError(f"Call the noise law to make one: {law.__name__}(...).")
    if isinstance(law, Scheme):
        raise TypeError(f"{type(law).__name__}(...) is for all the columns: pass it alone, not in a list.")
    raise TypeError(
        "noise must be a law such as Normal(sd=...) or Laplace(sd=...), a list or a dict of one for each column, or "
        f"'replicates'; got {type(law).__name__}. For exact readings, use NoNoise()."
    )


def _matched(law: Noise, names: Sequence[str], targets: Sequence[Any]) -> Noise:
    """A sample of errors or a covariance, in the order and the units of some columns. Other laws stay as they are."""
    if not (isinstance(law, FromSample) or (isinstance(law, Normal) and "cov" in law.given)):
        return law
    places = matching.order(law.names, names, repr(law)) if law.dimension > 1 else None
    if places is None and law.dimension != len(names):
        return law
    places = places or list(range(len(names)))
    if isinstance(law, Normal):
        factors = np.sqrt([units.factor(law.units["cov"], target, "cov", 2) for target in targets])
        return Normal(cov=law.given["cov"][..., places, :][..., places] * np.outer(factors, factors))
    factors = np.array([units.factor(law.units[k], target, "errors") for k, target in zip(places, targets)])
    if places == list(range(law.dimension)) and (factors == 1).all():
        return law
    return FromSample(law.errors[:, places] * factors)


def _columns(
    law: Noise, served: Sequence[int], table: tables.Table, picked: Mapping[str, Any], sides: dict[str, Any]
) -> list[Column]:
    """The noise of the columns that one law serves. Its error bars are added to `sides`."""
    names, targets = [table.names[j] for j in served], [table.units[j] for j in served]
    if not isinstance(law, Bars) or "cov" in law.given:
        if law.per_row:
            raise ValueError("Pass Normal(cov=...) alone, not in a list.")
        return [Column(_matched(law, [name], [target])) for name, target in zip(names, targets)]
    family = Laplace if isinstance(law, Laplace) else Normal
    sizes = {key: _sizes(key, size, law.units[key], names, table, picked) for key, size in law.given.items()}
    columns = []
    for k, (j, target) in enumerate(zip(served, targets)):
        own = {}
        for key, each in sizes.items():
            size, unit = each[k]
            factor = units.factor(unit, target, key, 2 if key == "var" else 1)
            own[key] = size if factor == 1 else partitions.mapped(size, partial(np.multiply, factor))
        if all(isinstance(size, float) for size in own.values()):
            columns.append(Column(family(**own)))
            continue
        for key, size in own.items():
            size = np.broadcast_to(size, table.length) if isinstance(size, float) else size
            sides[f"bar {j} {key}"] = partitions.mapped(size, _signed_root) if key == "var" else size
        bars = tuple(f"bar {j} {key}" for key in own)
        columns.append(Column(family(sd=1), bars, math.sqrt(2) if "scale" in own else 1.0))
    return columns


def _sizes(
    key: str, size: Any, unit: Any, names: Sequence[str], table: tables.Table, picked: Mapping[str, Any]
) -> list[tuple[Any, Any]]:
    """For each of the named columns, a number or a column of error bars, and its unit."""
    count = len(names)
    if isinstance(size, float):
        return [(size, unit)] * count
    size = matching.looked_up(size, picked, key)
    listed = not (partitions.is_lazy(size) or tables.split(size, key)) and bool(np.iterable(size))
    if listed and len(size) != table.length:
        each = matching.by_column(size, names, key)
        if len(each) == count and not isinstance(each, Mapping) and not any(map(np.ndim, each)):
            return [(float(one.columns[0][0]), one.units[0]) for one in (tables.read([value], key) for value in each)]
    bars = matching.beside(size, table, key)
    places = matching.order(bars.names, names, key) if bars.named and len(bars.names) > 1 else None
    if places is None and len(bars.columns) not in (1, count):
        raise ValueError(f"{key} has {len(bars.columns)} columns of error bars, for {count} column(s) of data.")
    return [(bars.columns[k], bars.units[k]) for k in places or np.arange(count) % len(bars.columns)]


def _signed_root(variances: Any) -> Any:
    """A negative variance stays negative, to be refused with its row."""
    return np.sign(variances) * np.sqrt(np.abs(variances))
