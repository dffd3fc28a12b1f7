"""The fit of some columns where the true values of others are known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.data import matching
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.rows import Block
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.measurement.replicates import row_means
from deconv_lab.results.fit import Fit
from deconv_lab.results.sample import Sample

_TAIL = 1e-7  # A value with less than this share beyond it is outside its column's range.
_NEIGHBOURS = 30  # The fewest rows that stand for the raw data near the given values.


def given(joint: Fit, values: Mapping[str, Any]) -> Fit:
    """`values` are by the name of the column."""
    known = {name: _checked(joint, name, value) for name, value in values.items()}
    free = [name for name in joint.names if name not in known]
    if not (known and free):
        raise ValueError(f"given needs values for some of {list(joint.names)}, and must leave at least one free.")
    return joint.marginal(free) if joint.parts else GivenColumns(joint, known)


def _checked(joint: Fit, name: str, value: Any) -> float:
    column = joint.marginal(name)
    number = matching.points(value, column.names, column._own_units)
    if not (isinstance(number, Real) or getattr(number, "shape", None) == ()) or not np.isfinite(number):
        raise ValueError(f"given needs one finite number for {name!r}; got {value!r}.")
    low, high = column.ppf([_TAIL, 1 - _TAIL])
    if not low <= number <= high:
        low, high = column.ppf([0.001, 0.999])
        raise ValueError(f"{name}={value} is outside the range of that column, about {low:.3g} to {high:.3g}.")
    return float(number)


class GivenColumns(Fit):
    """Its `rows` and `checks` are those of the joint fit."""

    def __init__(self, joint: Fit, values: Mapping[str, float]) -> None:
        self._joint, self._known = joint, values
        self._at = {joint.place(name): value for name, value in values.items()}
        free = [j for place, j in enumerate(joint._columns) if place not in self._at]
        super().__init__(joint._job, free, joint._whole and GivenColumns(joint._whole, values))

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenColumns, (self._joint, self._known)

    @property
    def condition(self) -> Mapping[str, float]:
        return dict(self._known)

    @cached_property
    def _factors(self) -> Sequence[Distribution]:
        return [self._joint._factors[0].given(self._at)]

    def _draws(self, seed: int | None) -> list[Draws]:
        return [self._kept_draws if seed is None else self._joint._draws(seed)[0].given(self._at)]

    @cached_property
    def _kept_draws(self) -> Draws:
        return self._joint._draws(None)[0].given(self._at)

    @cached_property
    def observed(self) -> Any:
        """The raw data of the rows whose readings are near the given values, weighted by a kernel of Scott's width."""
        joint, sample = self._joint, self.pieces[0][0].sample
        columns, prepared = [joint._columns[place] for place in self._at], sample.prepared
        raw = [sample.observed([j]) for j in columns]
        spreads = np.array([np.ptp(each.ppf([0.16, 0.84])) / 2 or each.std().item() for each in raw])
        widths, point = spreads * self.n ** (-1 / (4 + len(columns))), np.array([*self._at.values()])
        for _ in range(40):
            rows = prepared.rows.map(partial(_near, prepared.plan.occasions, columns, point, widths))
            counts, widths = RowCounts.of(rows), widths * 1.5
            if counts.squares and counts.n >= min(_NEIGHBOURS, self.n / 4):
                break
        return Sample(replace(prepared, kept=rows, row_counts=counts)).observed(self._columns)

    @cached_property
    def raw(self) -> Any:
        return self._joint.raw.given(self._at)  # type: ignore[union-attr]

    def raw_cdf(self, x: ArrayLike) -> Any:
        return self.raw.cdf(self._points(x))

    def given(self, **values: Any) -> Fit:
        return given(self._joint, {**self._known, **values})

    def marginal(self, columns: int | str | Sequence[int | str]) -> Fit:
        names = super().marginal(columns).names
        return self if names == self.names else GivenColumns(self._joint.marginal([*names, *self._known]), self._known)

    def refit(self, **options: Any) -> Fit:
        return given(self._joint.refit(**options), self._known)

    @cached_property
    def groups(self) -> dict[Any, Fit]:
        return {label: GivenColumns(group, self._known) for label, group in self._joint.groups.items()}

    def _has_no_rows(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError("A fit at given values has no rows of its own: ask the joint fit.")

    posterior = predict = misclassification = regress = _has_no_rows


def _near(occasions: int, columns: Sequence[int], point: Array, widths: Array, block: Block) -> Block:
    means = row_means(occasions, block).values
    distances = sum(((means[j] - x) / width) ** 2 for j, x, width in zip(columns, point, widths))
    kernel = np.exp(-distances / 2)
    squares = block.squares
    return block.with_sides(weights=block.masses * kernel, squares=squares * kernel**2).without(~(kernel > 1e-30))
