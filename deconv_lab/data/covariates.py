"""What else is known of each row, numeric or categorical, and the columns of a model that it makes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching, partitions, tables, units
from deconv_lab.data.tables import Table

MOST_LEVELS, MOST_TERMS = 100, 200
_FEW = 5  # A category with more levels has its effects shrunk; a number with more values may have a smooth effect.
_WAVES = 8
_MARKS = np.r_[0.002, 0.01, 0.03, np.linspace(0.1, 0.9, 9), 0.97, 0.99, 0.998]  # Ranks are interpolated between these.
_INTERACTIONS = 45  # The most products of pairs of terms that a model has.


@dataclass(frozen=True, eq=False)
class Covariate:
    name: str
    values: Array  # Numbers, or codes of the levels; NaN where missing.
    levels: tuple[Any, ...] | None = None
    unit: Any = None

    @property
    def varies(self) -> bool:
        return len(np.unique(self.values[~np.isnan(self.values)])) > 1

    def code(self, value: Any) -> float:
        """What stands in `values` for one of the user's."""
        if self.levels is not None:
            if not np.ndim(value) and value in self.levels:
                return self.levels.index(value)
            raise ValueError(f"{self.name} has no category {value!r}: it has {', '.join(map(repr, self.levels))}.")
        number = units.plain(value, self.unit, self.name)
        if not (isinstance(number, Real | np.bool_) and np.isfinite(float(number))):
            raise ValueError(f"{self.name} is numeric, so it needs one finite number; got {value!r}.")
        return float(number)

    def recoded(self, other: "Covariate") -> Array:
        """Another column's values of this covariate, in its codes."""
        known = ~np.isnan(other.values)
        distinct, places = np.unique(other.values[known], return_inverse=True)
        if self.levels is None and other.levels is None:
            return units.converted(other.values, other.unit, self.unit, self.name)
        given = distinct.tolist() if other.levels is None else [other.levels[int(k)] for k in distinct]
        values = np.full(len(known), np.nan)
        values[known] = np.array([self.code(value) for value in given])[places]
        return values

    def within(self, rows: Array) -> "Covariate":
        """In some rows, with only the levels that they have."""
        values = self.values[rows]
        if self.levels is None:
            return replace(self, values=values)
        held = np.unique(values[~np.isnan(values)])
        codes = np.where(np.isnan(values), np.nan, np.searchsorted(held, values))
        return replace(self, values=codes, levels=tuple(self.levels[int(k)] for k in held))

    def categorical_if_few(self) -> "Covariate":
        levels = np.unique(self.values[~np.isnan(self.values)])
        if len(levels) > 4 * _FEW:
            return self
        return replace(self, values=np.searchsorted(levels, self.values) + 0 * self.values, levels=tuple(levels))

    def terms(self, values: Array) -> dict[str, Array]:
        """By name: a number as it is; a category as an indicator of each level but the first."""
        if self.levels is None:
            return {self.name: values}
        gaps = 0 * values
        return {f"{self.name}: {level}": gaps + (values == k) for k, level in enumerate(self.levels) if k}


def read(value: Any, table: Table, what: str) -> list[Covariate]:
    """From a frame, a dict of columns, an array or one column, with an entry for each row of `table`."""
    frame = tables.split(value, what)
    if frame is not None or isinstance(value, Mapping):
        columns = frame.by_name if frame else {str(name): column for name, column in value.items()}
    elif isinstance(value, list | tuple) and value and all(hasattr(each, "shape") and each.shape for each in value):
        columns = {str(getattr(each, "name", None) or f"z{k}"): each for k, each in enumerate(value)}
    elif np.ndim(value) == 2:
        columns = {f"z{k}": column for k, column in enumerate(np.asanyarray(value).T)}
    else:
        columns = {str(getattr(value, "name", None) or "z"): value}
    return [_covariate(name, column, table, f"{what} {name!r}") for name, column in columns.items()]


def _covariate(name: str, column: Any, table: Table, what: str) -> Covariate:
    partitions.require_fixed_order(table.columns[0], what)
    if not str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum")):
        try:
            found = matching.beside(column, table, what)
        except tables.NotNumbers:
            pass
        else:
            (values,) = partitions.computed(found.columns)
            if np.isinf(values).any():
                raise ValueError(f"{what} is infinite at position {np.isinf(values).argmax()}: make it NaN.")
            return Covariate(name, np.asarray(values, dtype=float), None, found.units[0])
    codes, levels = matching.labels(column, table, what)
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"{what} has {len(levels):,} categories, such as {levels[0]!r} and {levels[-1]!r}, over the limit of "
            f"{MOST_LEVELS}. If it is a number that was read as text, convert it."
        )
    return Covariate(name, partitions.computed([codes])[0], tuple(levels))


def stacked(covariates: Sequence[Covariate], rows: int) -> Array:
    """Their (covariates, rows) values, even if there are none."""
    return np.reshape([each.values for each in covariates], (len(covariates), rows))


def linear_terms(covariates: Sequence[Covariate], values: Array) -> tuple[list[str], Array]:
    """Names and (rows, terms) columns in the covariates' own units, from (covariates, rows) values."""
    terms = {name: term for each, own in zip(covariates, values) for name, term in each.terms(own).items()}
    return list(terms), np.reshape(list(terms.values()), (len(terms), values.shape[1])).T


def require_estimable(covariates: Sequence[Covariate]) -> None:
    """Refuse a covariate that is constant, or that the earlier ones determine."""
    if not covariates:
        return
    for each in covariates:
        if not each.varies:
            raise ValueError(
                f"Covariate {each.name!r} is constant in the rows used, so it explains nothing: leave it out."
            )
    names, terms = linear_terms(covariates, np.array([each.values for each in covariates]))
    if len(names) > min(MOST_TERMS, len(terms) - 3):
        limit = f"over the limit of {MOST_TERMS}" if len(names) > MOST_TERMS else f"too many for {len(terms)} rows"
        raise ValueError(f"The covariates make {len(names)} terms, {limit}.")
    scaled = np.nan_to_num((terms - np.nanmean(terms, axis=0)) / np.nanstd(terms, axis=0)) / np.sqrt(len(terms))
    root = np.asarray(np.linalg.qr(scaled, mode="r"))
    if (spare := np.abs(root.diagonal()) < 1e-5).any():
        k = int(spare.argmax())
        others = [name for name, size in zip(names, np.linalg.solve(root[:k, :k], root[:k, k])) if abs(size) > 1e-4]
        raise ValueError(f"Covariate {names[k]!r} is collinear with {', '.join(map(repr, others))}: leave one out.")


def waves(along: Array, count: int) -> Array:
    """(points, count) sines on [0, 1]. With a line they span the natural splines, under their usual prior."""
    orders = np.arange(1, count + 1)
    return np.sin(np.pi * np.outer(along, orders)) / orders**2


def _curves(values: Array, marks: Array, first: Array, ties: Array) -> Array:
    """Waves along an axis midway between the values and their ranks, so a skewed one can bend where its rows are."""
    ranks = np.interp(first + (ties - 1) / 2, np.arange(len(_MARKS)), _MARKS)
    straight, ranked = (np.interp(values, marks, (each - each[0]) / np.ptp(each)) for each in (marks, ranks))
    return 2 * np.c_[waves((straight + ranked) / 2, _WAVES), ranked - straight]


class Basis:
    """The columns of a model for X, in blocks. The first block has the plain effects; each other is shrunk as one.

    Those are a curve for each number, the effects of a category with many levels, and the products of pairs. A missing
    value counts as the mean, with an effect of its own.
    """

    def __init__(self, covariates: Sequence[Covariate], plain: int) -> None:
        """Only the first `plain` covariates have effects that are not shrunk."""
        self.covariates, self.plain = covariates, plain
        values = np.array([each.values for each in covariates]) if covariates else np.zeros((0, 1))
        self._means = [np.nanmean(own) for own in values]
        self._sds = [np.nanstd(own) or 1.0 for own in values]
        self._marks = [np.unique(np.nanquantile(own, _MARKS), return_index=True, return_counts=True) for own in values]
        self._smooth = [
            len(np.unique(own[~np.isnan(own)][:5000])) > _FEW and len(marks[0]) > 1
            for own, marks in zip(values, self._marks)
        ]
        self._gaps = [np.isnan(own).any() for own in values]
        self._centres: Array | float = 0.0
        blocks = self._blocks(values[:, :: max(1, values.shape[1] // 20_000)])
        self.sizes, self._centres = [block.shape[1] for block in blocks], np.hstack(blocks).mean(axis=0)

    def __call__(self, values: Array) -> Array:
        """The centred (rows, terms) columns, from (covariates, rows) values."""
        return np.hstack(self._blocks(values)) - self._centres

    def _blocks(self, values: Array) -> list[Array]:
        plain, shrunk = [], []
        for j, (each, own) in enumerate(zip(self.covariates, values)):
            missing = np.isnan(own)[:, None]
            if each.levels is None:
                own = np.where(missing, self._means[j], own[:, None])
                columns = (own - self._means[j]) / self._sds[j]
                if self._smooth[j]:
                    shrunk.append(_curves(own, *self._marks[j]))
            else:
                columns = (own[:, None] == np.arange(len(each.levels))) * 1.0
            if j >= self.plain or len(columns.T) > _FEW:
                shrunk.append(columns)
            else:
                plain.append(columns if each.levels is None else 2 * columns[:, 1:] - 2 / len(each.levels))
            if self._gaps[j]:
                shrunk.append(missing * 1.0)
        pairs = [(a[:, :, None] * b[:, None]).reshape(len(a), -1) for a, b in itertools.combinations(plain, 2)]
        if 0 < sum(pair.shape[1] for pair in pairs) <= _INTERACTIONS:
            shrunk.append(np.hstack(pairs))
        return [np.hstack([np.zeros((values.shape[1], 0)), *plain]), *shrunk]
