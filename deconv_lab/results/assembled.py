"""The part of a fit that says what was fitted, and puts its components together as one distribution."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching
from deconv_lab.data.cleaning import MISSING, MISSING_BAR, RowCounts
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.distributions.product import Product, product
from deconv_lab.measurement.standardisation import BoxCox, Standardisation
from deconv_lab.methods import estimator
from deconv_lab.methods.base import Traits
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.conditional import Population
from deconv_lab.results.job import Job
from deconv_lab.results.questions import Questions

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit


class Assembled(Questions):
    def __init__(self, job: Job, columns: Sequence[int] | None = None, whole: Any = None) -> None:
        self._job, self._whole = job, whole  # `whole` is the fit of all rows, where this is one group's.
        self._columns = tuple(range(len(job.names)) if columns is None else columns)
        pieces = job.pieces
        self._places = [(pieces[0], j) if len(pieces) == 1 else (pieces[j], 0) for j in self._columns]
        if self._adjusts:
            _ = self._populations

    @property
    def dimension(self) -> int:
        return len(self._columns)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._job.names[j] for j in self._columns)

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(self._job.options.units[j] for j in self._columns)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, with their units."""
        return tuple(
            f"{name} ({unit})" if unit and unit != name else name for name, unit in zip(self.names, self.units)
        )

    @property
    def _own_units(self) -> tuple[Any, ...]:
        """The units that came with the data, to which values with units are converted."""
        return tuple(self._job.units[j] for j in self._columns)

    def _points(self, x: Any) -> Any:
        return matching.points(x, self.names, self._own_units)

    def place(self, column: int | str) -> int:
        """The position of a column, from its name or position."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        if isinstance(column, int | np.integer) and -self.dimension <= column < self.dimension:
            return int(column) % self.dimension
        raise ValueError(f"There is no column {column!r}: this fit has {', '.join(map(repr, self.names))}.")

    @property
    def method(self) -> str:
        return self._job.options.method

    @property
    def traits(self) -> Traits:
        """What the method's fits have to show."""
        return estimator(self.method).traits

    @property
    def options(self) -> MappingProxyType[str, Any]:
        """What the user set. An option with a value for each row shows only that it was set."""
        return MappingProxyType(self._job.given)

    @property
    def group(self) -> Any:
        """The label of the group that this is the fit of, or None for a fit of all rows."""
        return self._job.label

    @property
    def noise(self) -> Any:
        """The law in use: as it was stated, or that of one reading's error as learned, on the scale of `transforms`."""
        return self._job.law(self._columns)

    @property
    def noise_description(self) -> str:
        text = "learned from the repeated readings" if self._job.replicates else self._job.noise
        if (scheme := self.pieces[0][0].sample.prepared.plan.scheme) is not None:
            text = scheme.in_words(text if self._job.replicates else repr(scheme.noise))
        factor = self._job.options.noise_factor
        return text if factor == 1 else f"{text}, times {factor:g}"

    @property
    def noise_code(self) -> str:
        """The noise as it would be typed, with a stand-in for each array or function."""
        return self._job.noise.replace("Replicates()", '"replicates"')

    @property
    def has_replicates(self) -> bool:
        """Whether any of its columns has repeated readings."""
        return any(self._job.kinds[j].replicates for j in self._columns)

    @property
    def noisy(self) -> bool:
        """Whether there is an added error to correct for, whose size `noise_factor` could change."""
        return any(piece.sample.prepared.plan.noisy for piece, _ in self.pieces) and self._job.options.noise_factor > 0

    @property
    def transforms(self) -> tuple[BoxCox | None, ...]:
        """The scale on which each column was fitted, whether given or chosen from the data."""
        return tuple(self._job.transforms[j] for j in self._columns)

    @property
    def frame(self) -> Standardisation:
        return Standardisation(tuple(piece.frame.columns[j] for piece, j in self._places))

    @property
    def steps(self) -> Array:
        """The spacing of each column's raw values where they lie on a lattice, and otherwise 0."""
        return np.array([piece.sample.columns[j].step for piece, j in self._places])

    @property
    def rows(self) -> int:
        """The number of rows that were used."""
        return min(counts.rows for counts in self._row_counts)

    @property
    def _row_counts(self) -> Sequence[RowCounts]:
        return [piece.row_counts for piece, _ in self.pieces]

    @property
    def n(self) -> float:
        """The effective sample size: the rows used, the sum of the counts, or (Σw)²/Σw²."""
        n = min(counts.n for counts in self._row_counts)
        return round(n) if abs(n - round(n)) < 1e-9 * n else n

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value or error bar; if independent, the most in any column."""
        counts = (piece.row_counts.left_out for piece, _ in self.pieces)
        return max(left_out[MISSING] + left_out[MISSING_BAR] for left_out in counts)

    @property
    def far(self) -> int:
        """The number of rows so far outside the rest that they are kept as read."""
        return sum(piece.outliers.count for piece, _ in self.pieces)

    @cached_property
    def pieces(self) -> list[tuple[ComponentFit, list[int]]]:
        """The independent factors, each with those of its columns that this fit has."""
        if len(self._job.pieces) == 1:
            return [(self._job.pieces[0], list(self._columns))]
        return [(piece, [0]) for piece, _ in self._places]

    def _assembled(self, part: Callable[[ComponentFit, list[int]], Distribution]) -> Distribution | Product:
        return product([part(piece, columns) for piece, columns in self.pieces])

    @property
    def _adjusts(self) -> bool:
        """Whether the distribution is the mix of the rows' own, given their covariates."""
        options = self._job.options
        alone = options.independent or len(self._job.names) == 1
        return "covariates" in self._job.given and alone and options.method == "likelihood"

    @cached_property
    def _populations(self) -> list[Population]:
        """For each column, this fit's rows under the model of all rows."""
        if self._whole is None:
            return [self._job.adjusted(j).everyone() for j in self._columns]
        whole = self._whole._job
        chosen = whole.group_codes == self._job.group
        return [whole.adjusted(j).among(piece.alone(k), chosen) for j, (piece, k) in zip(self._columns, self._places)]

    @cached_property
    def _factors(self) -> Sequence[Distribution]:
        if self._adjusts:
            return [population.distribution for population in self._populations]
        return [piece.distribution.marginal(columns) for piece, columns in self.pieces]

    @cached_property
    def distribution(self) -> Distribution | Product:
        return product(self._factors)

    @cached_property
    def observed(self) -> Distribution | Product:
        """The raw data, finely binned. With replicates, each row's plain mean."""
        return self._assembled(lambda piece, columns: piece.sample.observed(columns))

    @property
    def point_mass(self) -> float:
        """The share of the true values that lie exactly at 0, or at the place that `point_mass` named; 0 if none do."""
        if self.dimension > 1:
            raise ValueError("point_mass needs one column: take marginal(column) first.")
        return self._factors[0].point_mass

    def _draws(self, seed: int | None) -> list[Draws]:
        if self._adjusts and self._whole is not None:
            return [population.draws(seed) for population in self._populations]
        return [piece.draws(columns, seed) for piece, columns in self.pieces]

    @abstractmethod
    def refit(self, **options: Any) -> "Fit": ...
