"""Fits of one column that follow from another fit: a function of its true values, or it at given covariates."""

import pickle
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from deconv_lab import options as known
from deconv_lab._types import Array
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.histogram import Histogram
from deconv_lab.data.rows import Block, Rows
from deconv_lab.distributions.binning import tents_for
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.measurement.prepared import BINS
from deconv_lab.measurement.source import Kind
from deconv_lab.measurement.standardisation import BoxCox
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.checks import Checks
from deconv_lab.results.fit import Fit
from deconv_lab.results.sample import as_distribution

if TYPE_CHECKING:
    from deconv_lab.results.conditional import Population

OWN_OPTIONS = ("threshold", "side", "units")  # Options that a derived fit has apart from its parent's.
_POINTS, _DRAWN_POINTS, _DRAWS = 2**18, 2**16, 300
_UNDEFINED = 0.002  # The most mass on which a function may have no finite value.


class Derived(Fit):
    """It has a summary, a panel and a report. Its checks, and its rows' posteriors, are its `parent`'s."""

    def __init__(self, parent: Fit, recipe: Any, own: Mapping[str, Any], whole: Fit | None = None) -> None:
        self.parent: Fit = parent
        self._recipe, self._own = recipe, own
        super().__init__(parent._job, parent._columns[:1], whole)
        self._options = known.Options.read(own, self.names, [None], [Kind(replicates=False, normal=True)])
        _ = self._factors

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # The recipe may hold a lambda.

        return _restored, (type(self), self.parent, cloudpickle.dumps(self._recipe), self._own, self._whole)

    @property
    @abstractmethod
    def _readings(self) -> Rows:
        """The raw data."""

    @abstractmethod
    def derivation_code(self, literal: Callable[[Any], str]) -> str:
        """The call on `parent` that makes this fit. `literal` writes a value as source."""

    @cached_property
    def observed(self) -> Distribution:
        return as_distribution(Histogram.of(self._readings, 0, *BINS[1]))

    @cached_property
    def _row_counts(self) -> Sequence[RowCounts]:
        return [RowCounts.of(self._readings)]

    @property
    def options(self) -> MappingProxyType[str, Any]:
        return MappingProxyType(
            {k: v for k, v in self.parent.options.items() if k not in OWN_OPTIONS} | dict(self._own)
        )

    @property
    def _given_threshold(self) -> Sequence[float | None]:
        return self._options.threshold

    @property
    def threshold_varies(self) -> str | None:
        return None

    @property
    def _adjusts(self) -> bool:
        return False

    @property
    def full(self) -> Fit:
        return self

    @property
    def parts(self) -> None:
        return None

    def refit(self, **options: Any) -> Fit:
        """`threshold`, `side` and `units` are this fit's own; other options refit its parent."""
        own = {
            name: value for name, value in {**self._own, **options}.items() if name in OWN_OPTIONS and value is not None
        }
        others = {name: value for name, value in options.items() if name not in OWN_OPTIONS}
        return type(self)(self.parent.refit(**others) if others else self.parent, self._recipe, own)

    @cached_property
    def groups(self) -> dict[Any, Fit]:
        return {label: type(self)(group, self._recipe, self._own, self) for label, group in self.parent.groups.items()}

    @property
    def checks(self) -> Checks:
        return self.parent.checks

    @property
    def _cross_check(self) -> str:
        return "The kernel estimate is of the readings' own columns: see the fit that this one was derived from."

    def _bulk(self, k: int) -> tuple[Distribution, Distribution, float, float]:
        return self.observed, self._factors[0], 0.0, 0.0

    def _rowless(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError("This fit was derived from another, which has the rows: ask its `parent`.")

    posterior = predict = readings = misclassification = regress = _rowless


def _restored(kind: type[Derived], parent: Fit, recipe: bytes, own: Mapping[str, Any], whole: Fit | None) -> Derived:
    return kind(parent, pickle.loads(recipe), own, whole)


class Function(Derived):
    """Its recipe is the function and its name."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self._recipe[1],)

    @property
    def units(self) -> tuple[str, ...]:
        return self._options.units

    @property
    def _own_units(self) -> tuple[Any, ...]:
        return (None,)

    @property
    def derivation(self) -> str:
        return f"This is a function of the true values of {', '.join(self.parent.names)}, drawn from their fit."

    def derivation_code(self, literal: Callable[[Any], str]) -> str:
        return f".derive(function, {literal(self.names[0])})"

    @property
    def transforms(self) -> tuple[BoxCox | None, ...]:
        return (None,)

    @property
    def steps(self) -> Array:
        return np.zeros(1)

    @property
    def noise(self) -> Any:
        return self.parent.noise

    @property
    def effects(self) -> NoReturn:
        raise ValueError("A derived fit has no effects: compare it at `given` values of the covariates, or by groups.")

    def given(self, **values: Any) -> Fit:
        return Function(self.parent.given(**values), self._recipe, {**self._own, "threshold": float(self.threshold[0])})

    def _apply(self, points: Array) -> Array:
        return _apply(self._recipe[0], self.parent.names, points)

    @cached_property
    def _readings(self) -> Rows:
        (piece, columns), *others = self.parent.pieces
        if others or isinstance(self.parent, Derived) or piece.sample.prepared.kept is None:
            rows = Rows.of(list(self.parent.observed.rvs(_POINTS, 0).reshape(_POINTS, -1).T), {})
            columns = list(range(self.parent.dimension))
        else:
            rows = piece.sample.prepared.as_read
        return rows.map(partial(_applied, self._recipe[0], self.parent.names, columns))

    @property
    def _row_counts(self) -> Sequence[RowCounts]:
        return self.parent._row_counts

    @cached_property
    def _factors(self) -> Sequence[Distribution]:
        values = self._apply(self.parent.rvs(_POINTS, 0).reshape(_POINTS, -1))
        if (share := np.mean(~np.isfinite(values))) > _UNDEFINED:
            raise ValueError(
                f"The function has no finite value for {share:.1%} of the fitted true values. If they cannot be "
                "negative, fit with support=(0, None)."
            )
        if np.ptp(finite := values[np.isfinite(values)]) == 0:
            raise ValueError(f"The function is {finite[0]:g} for all the fitted true values, so nothing varies.")
        knots, matrix = tents_for(values)
        return [Distribution((knots,), matrix.sum(axis=0) / matrix.sum())]

    @cached_property
    def _kept(self) -> Draws:
        return self._drawn(None)

    def _draws(self, seed: int | None) -> list[Draws]:
        return [self._kept if seed is None else self._drawn(seed)]

    @single_threaded()
    def _drawn(self, seed: int | None) -> Draws:
        """One sample of points serves all the draws, with the weights that each gives them."""
        rng, factors = np.random.default_rng(0), self.parent._draws(seed)
        points, weights = zip(*(draws.sample(_DRAWN_POINTS, rng) for draws in factors))
        knots, matrix = tents_for(self._apply(np.hstack(points)))
        masses = np.array(
            [np.prod([each(k) for each in weights], axis=0) @ matrix for k in range(_DRAWS)[: len(factors[0])]]
        )
        return Draws((knots,), masses / masses.sum(axis=1, keepdims=True))


def _apply(function: Callable[[Any], Any], names: Sequence[str], points: Array) -> Array:
    import pandas as pd

    try:
        with np.errstate(all="ignore"):
            values = np.asarray(function(pd.DataFrame(points, columns=list(names))), dtype=float)
    except KeyError as error:
        raise ValueError(f"The function asked for {error}, but the columns are {list(names)}.") from None
    if values.shape not in ((len(points),), (len(points), 1)):
        raise ValueError(f"The function must give one number for each row of its table; got shape {values.shape}.")
    return values.ravel()


def _applied(function: Callable[[Any], Any], names: Sequence[str], columns: Sequence[int], block: Block) -> Block:
    values = _apply(function, names, np.array([block.values[j] for j in columns]).T)
    return Block([values], block.positions, block.sides).without(~np.isfinite(values))


class Given(Derived):
    """Its recipe is the values of covariates, by name. Its raw data are the rows nearest to them."""

    @cached_property
    def _population(self) -> "Population":
        (everyone,) = self.parent._populations
        return everyone.adjusted.given(self._recipe, everyone.rows)

    @property
    def derivation(self) -> str:
        values = ", ".join(f"{name} = {value}" for name, value in self._recipe.items())
        return f"This is the distribution at {values}, from a model of all rows. The raw data are the nearest rows."

    def derivation_code(self, literal: Callable[[Any], str]) -> str:
        return f".given(**{literal(dict(self._recipe))})"

    def given(self, **values: Any) -> Fit:
        return Given(self.parent, {**self._recipe, **values}, self._own)

    @cached_property
    def _readings(self) -> Rows:
        adjusted = self._population.adjusted
        return adjusted.fit.sample.prepared.as_read.map(partial(_at, adjusted.places[self._population.rows]))

    @cached_property
    def _factors(self) -> Sequence[Distribution]:
        return [self._population.distribution]

    def _draws(self, seed: int | None) -> list[Draws]:
        return [self._population.draws(seed)]


def _at(places: Array, block: Block) -> Block:
    return block.without(~np.isin(block.places, places))
