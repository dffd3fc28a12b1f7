"""What `deconvolve` returns."""

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.data import matching, partitions
from deconv_lab.data.cleaning import MISSING, MISSING_BAR, RowCounts
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution, as_points
from deconv_lab.distributions.product import Product, product
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.measurement.standardisation import BoxCox, Standardisation
from deconv_lab.methods.base import BinnedEstimate, Estimate
from deconv_lab.methods.kernel import selection as rule
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.methods.kernel.projection import Projection
from deconv_lab.results import rows, summary
from deconv_lab.results.checks import Checks
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.conditional import Population
from deconv_lab.results.cross_check import disagreements
from deconv_lab.results.headline import headline
from deconv_lab.results.job import Job
from deconv_lab.results.mixture import MixtureComponent
from deconv_lab.results.questions import Questions
from deconv_lab.results.wording import multiple_of, round_step

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from deconv_lab.notebook.panel import Panel
    from deconv_lab.results.regression import Regression


class Fit(Questions):
    """The estimated distribution of X, in the user's units. It never changes: `refit` makes another."""

    parent: "Fit | None" = None  # Of a fit from `derive` or `given`.
    regression: "Regression | None" = None  # One for the panel and the report to show.

    def __init__(self, job: Job, columns: Sequence[int] | None = None, whole: "Fit | None" = None) -> None:
        self._job, self._whole = job, whole  # `whole` is the fit of all rows, where this is one group's.
        self._columns = tuple(range(len(job.names)) if columns is None else columns)
        pieces = job.pieces
        self._places = [(pieces[0], j) if len(pieces) == 1 else (pieces[j], 0) for j in self._columns]
        if self._adjusts:
            _ = self._populations

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._job, self._columns, self._whole)

    # What was fitted

    @property
    def derivation(self) -> str:
        """How the fit came from its `parent`, in a sentence."""
        return ""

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

    @property
    def method(self) -> str:
        return self._job.options.method

    @property
    def options(self) -> MappingProxyType[str, Any]:
        """What the user set. An option with a value for each row shows only that it was set."""
        return MappingProxyType(self._job.given)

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

    # The distribution

    @cached_property
    def pieces(self) -> list[tuple[ComponentFit, list[int]]]:
        """The independent factors, each with those of its columns that this fit has."""
        if len(self._job.pieces) == 1:
            return [(self._job.pieces[0], list(self._columns))]
        return [(piece, [0]) for piece, _ in self._places]

    def _assembled(self, part: Callable[[ComponentFit, list[int]], Distribution]) -> Distribution | Product:
        return product([part(piece, columns) for piece, columns in self.pieces])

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

    def marginal(self, columns: int | str | Sequence[int | str]) -> "Fit":
        """The fit of one column, or of a list of them, by name or position."""
        places = [self.place(c) for c in ([columns] if isinstance(columns, str | int | np.integer) else columns)]
        if not places or len(set(places)) < len(places):
            raise ValueError(f"marginal needs one or more different columns; got {columns!r}.")
        chosen = tuple(self._columns[j] for j in places)
        return self if chosen == self._columns else Fit(self._job, chosen, self._whole and self._whole.marginal(places))

    @property
    def condition(self) -> Mapping[str, Any]:
        """The true values of other columns that this fit is `given`."""
        return {}

    @cached_property
    def full(self) -> "Fit":
        """The fit of all the columns, of which this may be a marginal."""
        if self._columns == tuple(range(len(self._job.names))):
            return self
        return Fit(self._job, None, self._whole and self._whole.full)

    def place(self, column: int | str) -> int:
        """The position of a column, from its name or position."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        if isinstance(column, int | np.integer) and -self.dimension <= column < self.dimension:
            return int(column) % self.dimension
        raise ValueError(f"There is no column {column!r}: this fit has {', '.join(map(repr, self.names))}.")

    @property
    def parts(self) -> "tuple[Fit, ...] | None":
        """The factors of an independent fit."""
        return tuple(self.marginal(j) for j in range(self.dimension)) if len(self.pieces) > 1 else None

    def refit(self, **options: Any) -> "Fit":
        """A new fit with some of `deconvolve`'s options changed. None returns one to its default.

        Only a change to the noise, the transform, `independent` or an option given row by row reads the rows again. On
        a marginal, options with a value for each column still follow the columns of the whole fit.
        """
        if self._whole is not None and ("covariates" in self.options or self._job.by_row):
            return self._whole.refit(**options)._group(self.group)  # type: ignore[return-value]
        return Fit(self._job.changed(options), self._columns, None if "threshold" in options else self._whole)

    # How it was smoothed

    @cached_property
    def _cross_check(self) -> "Fit | str":
        """The kernel fit, or why there can be none."""
        if self.components and len(self._job.names) > JOINT_COLUMNS:
            return f"The kernel method fits up to {JOINT_COLUMNS} columns jointly."
        try:
            return self if self.method == "kernel" else self.refit(method="kernel")
        except ValueError as error:
            return str(error)

    @property
    def cross_check(self) -> "Fit | None":
        """For a likelihood fit, the kernel estimate of the same rows; None if the noise does not allow one."""
        return self._cross_check if self.method == "likelihood" and isinstance(self._cross_check, Fit) else None

    @property
    def cross_check_refusal(self) -> str | None:
        """Why a likelihood fit has no `cross_check`."""
        return self._cross_check if self.method == "likelihood" and isinstance(self._cross_check, str) else None

    @property
    def transforms(self) -> tuple[BoxCox | None, ...]:
        """The scale on which each column was fitted, whether given or chosen from the data."""
        return tuple(self._job.transforms[j] for j in self._columns)

    @property
    def estimate(self) -> Estimate:
        """The method's own result, in standard units."""
        if len(self.pieces) > 1:
            raise ValueError("An independent fit has one of these for each column: take marginal(column) first.")
        return self.pieces[0][0].estimate

    @property
    def components(self) -> int | None:
        """The number of normal laws in a likelihood fit of three or more columns; None for any other fit."""
        piece = self._job.pieces[0]
        return piece.estimate.components if isinstance(piece, MixtureComponent) else None

    @property
    def frame(self) -> Standardisation:
        return Standardisation(tuple(piece.frame.columns[j] for piece, j in self._places))

    @property
    def steps(self) -> Array:
        """The spacing of each column's raw values where they lie on a lattice, and otherwise 0."""
        return np.array([piece.sample.columns[j].step for piece, j in self._places])

    def _kernel(self, what: str) -> "Fit":
        """The kernel fit that `what` belongs to: this one, or its cross-check."""
        if self.method == "pointwise":
            raise ValueError(f'{what} belongs to method="kernel"; this fit used method="{self.method}".')
        if isinstance(self._cross_check, str):
            raise ValueError(f"{what} belongs to the kernel estimate, which this fit lacks. {self._cross_check}")
        return self._cross_check

    @property
    def bandwidth(self) -> Any:
        """Shape (d,), on the working scale: a matrix's diagonal, a pointwise fit's mean, or the cross-check's."""
        if self.method == "likelihood":
            return self.cross_check and self.cross_check.bandwidth
        return np.array([np.asarray(piece.estimate.bandwidth)[j] for piece, j in self._places]) * self.frame.scale

    @property
    def bandwidth_range(self) -> Array:
        """The (d, 2) least and greatest bandwidths that are worth trying."""
        ranges, fit = [], self._kernel("bandwidth_range")
        for piece, j in fit._places:
            estimate = _kernel_estimate(piece)
            tried, own = estimate.selection.bandwidths[:, j], 1 / estimate.smoother.reach[j]
            ranges.append((max(min(tried.min(), own), rule.finest(estimate.sample)[j]), max(tried.max(), own)))
        return np.array(ranges) * fit.frame.scale[:, None]

    def local_bandwidth(self, x: ArrayLike) -> Array:
        """The bandwidths in use at some points, in the shape of the points."""
        if self.method == "likelihood":
            return self._kernel("local_bandwidth").local_bandwidth(x)
        x = self._points(x)
        points, _ = as_points(x, self.dimension)
        found, start = [], 0
        for piece, columns in self.pieces:
            assert isinstance(piece.estimate, BinnedEstimate)
            standard = piece.to_standard(points[:, start : start + len(columns)], columns)
            standard[:, [j for j in range(standard.shape[1]) if j not in columns]] = 0
            found.append(piece.estimate.local_bandwidth(np.nan_to_num(standard))[:, columns])
            start += len(columns)
        return np.where(np.isnan(points), np.nan, np.hstack(found) * self.frame.scale).reshape(np.shape(x))[()]

    @cached_property
    def selection(self) -> rule.Selection:
        """The Goldenshluger–Lepski criterion: `bandwidths`, `bias`, `penalty` and `criterion`."""
        fit = self._kernel("selection")
        assert isinstance(fit.estimate, KernelEstimate)
        return fit.estimate.selection.scaled(fit.pieces[0][0].frame.scale)

    @property
    def projection(self) -> Projection:
        """How far the raw estimate was moved (`distance`), and the certified `gap`; if independent, their sums."""
        each = [_kernel_estimate(piece).projection for piece, _ in self._kernel("projection").pieces]
        return Projection(each[0].norm, sum(p.distance for p in each), sum(p.gap for p in each), each[0].iterations)

    @cached_property
    def raw(self) -> Distribution | Product:
        """The kernel estimate on the grid before projection, whose masses may be negative."""
        return self._kernel("raw")._assembled(lambda p, columns: p.whole(_kernel_estimate(p).raw).marginal(columns))

    def raw_cdf(self, x: ArrayLike) -> Any:
        """The kernel estimate before projection. It need not rise, nor stay between 0 and 1."""
        pieces = self._kernel("raw_cdf").pieces
        points, shape = as_points(self._points(x), self.dimension)
        parts = np.split(points, len(pieces), axis=1)
        factors = [piece.raw_cdf(part, columns) for (piece, columns), part in zip(pieces, parts)]
        return np.prod(factors, axis=0).reshape(shape)[()]

    # Uncertainty

    def _draws(self, seed: int | None) -> list[Draws]:
        if self._adjusts and self._whole is not None:
            return [population.draws(seed) for population in self._populations]
        return [piece.draws(columns, seed) for piece, columns in self.pieces]

    # What follows from it

    def derive(self, function: Callable[[Any], Any], name: str | None = None) -> "Fit":
        """The one-column fit of a function of the true values, such as a ratio, a sum or a score.

        Parameters
        ----------
        function : from a table of true values, with a column for each name, to one number for each of its rows
            Such as `lambda x: 1000 * x["sodium"] / x["kcal"]`.
        name : text
        """
        from deconv_lab.results.derived import Function

        return Function(self, (function, "derived" if name is None else str(name)), {})

    def given(self, **values: Any) -> "Fit":
        """The fit at some values of covariates, or at some true values of other columns, as in `given(kcal=2000)`.

        Covariates that are not named are as in the rows nearest to these values.
        """
        from deconv_lab.results.derived import Given
        from deconv_lab.results.given_columns import given

        if self.dimension > 1 and ("covariates" not in self.options or values.keys() & set(self.names)):
            return given(self, values)
        if "covariates" not in self.options:
            raise ValueError("This fit has no covariates: pass covariates=, with a frame or the names of columns.")
        if self.dimension > 1:
            raise ValueError("given needs one column: take marginal(column) first.")
        own = {"threshold": float(self.threshold[0]), "side": self.options.get("side")}
        return Given(self, values, {name: value for name, value in own.items() if value is not None})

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
        chosen = partitions.computed([whole.per_row("groups")[0]])[0] == self._job.group
        return [whole.adjusted(j).among(piece.alone(k), chosen) for j, (piece, k) in zip(self._columns, self._places)]

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """Each covariate's effect on the mean of X, with its 95% interval: per unit, or against the first level."""
        import pandas as pd

        if "covariates" not in self.options:
            raise ValueError("This fit has no covariates: pass covariates=, with a frame or the names of columns.")
        tables = {name: self._job.adjusted(j).effects(0.95) for name, j in zip(self.names, self._columns)}
        return tables[self.names[0]] if self.dimension == 1 else pd.concat(tables, names=["column"])

    def regress(
        self,
        outcome: Any,
        family: str = "linear",
        sd: Any = None,
        *,
        below: Any = None,
        above: Any = None,
        level: float = 0.95,
    ) -> "Regression":
        """The regression of an outcome on the true values and the covariates.

        Parameters
        ----------
        outcome : one number for each row
            A Series is matched to the data by index. Rows that lack it, or a covariate, are left out.
        family : "linear", "logistic" or "poisson"
        sd : number, or one for each row
            The outcome's own error bar.
        below, above : one flag for each row
            Where true, the outcome is a limit that it lies below, or above.
        level : number

        References
        ----------
        Carroll, Ruppert, Stefanski and Crainiceanu, *Measurement Error in Nonlinear Models*.

        Examples
        --------
        >>> import numpy as np
        >>> import deconv_lab as dl
        >>> x, error, scatter = np.random.default_rng(0).normal(size=(3, 5000))
        >>> table = dl.deconvolve(x + error, dl.Normal(sd=1)).regress(2 * x + scatter).table
        >>> print(f"{table.loc['x', 'estimate']:.0f}, not {table.loc['x', 'naive']:.0f}")
        2, not 1
        """
        from deconv_lab.results.regression import Regression, Response

        return Regression(self, Response.read(self._job.source, outcome, family, sd, below, above), level)

    def with_regression(self, regression: "Regression") -> "Fit":
        fit = copy.copy(self)
        fit.regression = regression
        return fit

    # Row by row

    def posterior(self, level: float = 0.95, *, above: Any = None) -> "pd.DataFrame":
        """Each row's corrected value and interval, under the data's own index.

        They come from the likelihood fit, and allow for the doubt in it. Rows that were left out hold NaN.

        Parameters
        ----------
        level : number
        above : number, or one for each column
            Adds `p_above`, the chance that the row's true value lies above it.

        Returns
        -------
        A frame with `mean`, `sd`, `lower` and `upper`. With a point mass it has `lfsr`, the local false sign rate: the
        chance that the true value is not on its likelier side of the mass.

        References
        ----------
        Stephens, "False discovery rates: a new deal".
        """
        return rows.frame(self, self._job.source, (), level, above)

    def readings(self) -> "pd.DataFrame":
        """Each row's raw value, as `observed` counts it, in the rows of `posterior`."""
        return rows.readings(self, self._job.source)

    def predict(self, data: Any, noise: Any = None, above: Any = None, level: float = 0.95) -> "pd.DataFrame":
        """As `posterior`, for new readings. `noise` is by default the fit's; new error bars must be given."""
        return rows.frame(self, *self._job.new_rows(data, noise), level, above)

    def misclassification(self, threshold: Any = None, level: float | None = None) -> "pd.Series | pd.DataFrame":
        """How well one reading tells whether the true value lies above the threshold; with `side="below"`, below it.

        Gives the sensitivity, the specificity and both predictive values; with a `level`, a table with their intervals.
        """
        if self.dimension > 1:
            raise ValueError("misclassification needs one column: take marginal(column) first.")
        (piece, j), cut = self._places[0], self.threshold[0] if threshold is None else self._points(threshold)
        return rows.misclassification(piece.alone(j), float(cut), self.options.get("side", "above"), level)

    # For the reader

    def _bulk(self, k: int) -> tuple[Distribution, Distribution, float, float]:
        """Of one column: the raw data; the fit without its strays; and their shares below and above that."""
        piece, j = self._places[k]
        far, knots, scheme = piece.outliers, piece.estimate.distribution.knots[j], piece.sample.prepared.plan.scheme
        lumpy = scheme is not None and not scheme.additive  # Raw counts or amounts may be nearly all 0.
        return (
            piece.distribution if lumpy else piece.sample.observed([j]),
            piece.whole(piece.estimate.distribution, outliers=False).marginal([j]),
            far.masses @ (far.points[:, j] < knots[0]),
            far.masses @ (far.points[:, j] > knots[-1]),
        )

    @cached_property
    def _landmarks(self) -> Array:
        """Quantiles of each column's bulk: near its ends, and at the outer fifths and the quartiles."""
        tail, marks = min(max(0.003, 2 / self.n), 0.1), []
        for k in range(self.dimension):
            raw, _, below, above = self._bulk(k)
            q = below + (1 - below - above) * np.array([tail, 0.2, 0.8, 0.25, 0.75, 1 - tail, 0.05, 0.95])
            scheme = self._places[k][0].sample.prepared.plan.scheme
            if scheme is not None and scheme.additive:  # A fifth of those above a detection limit.
                q[1] += 0.8 * raw.cdf(raw.knots[0][0])
            *values, low, high = raw.ppf(q)
            if scheme is not None and not scheme.additive:  # Leave room for most of the raw data too.
                ends = self.observed.marginal([k]).ppf([0.04, 0.96])
                values[0], values[-1] = min(values[0], ends[0]), max(values[-1], ends[1])
            marks.append(np.clip(values, low - 8 * (high - low), high + 8 * (high - low)) if high > low else values)
        return np.array(marks)

    @cached_property
    def limits(self) -> Array:
        """The (d, 2) range worth drawing. Its ends are round, so they do not show the least or greatest reading."""
        limits = []
        for k, (low, *_, high) in enumerate(self._landmarks):
            bulk = self._bulk(k)[1]
            low, high = min(low, bulk.ppf(0.05)), max(high, bulk.ppf(0.95))
            margin = 0.03 * (high - low)
            step = round_step((high - low) / 35)
            start = 0 if 0 <= low < margin and not self.steps.any() else math.floor((low - margin) / step)
            limits.append((multiple_of(step, start), multiple_of(step, math.ceil((high + margin) / step))))
        return _read_only(limits)

    @cached_property
    def threshold(self) -> Array:
        """The value in each column whose share is reported: as given, or a round one that about a fifth lie beyond."""
        given: Sequence[Any] = self._given_threshold
        if None not in given:
            return _read_only(given)
        return _read_only([usual if own is None else own for own, usual in zip(given, self._usual_threshold)])

    @property
    def _given_threshold(self) -> Sequence[float | None]:
        options = self._job.options
        return [options.thresholds.get(self.group, options.threshold)[j] for j in self._columns]

    @property
    def _usual_threshold(self) -> Sequence[float] | Array:
        if self._whole is not None:
            return self._whole.threshold
        values = []
        for low, *fifths, first, third, high in self._landmarks:
            step = round_step(max(third - first, (high - low) / 40) / 6)
            fifth = fifths[self.side == "above"]
            step = round_step(fifth / 2) if 0 <= low < fifth < step / 2 else step  # Nothing lies below 0.
            values.append(multiple_of(step, round(fifth / step)))
        return values

    @property
    def threshold_varies(self) -> str | None:
        """Which has its own threshold, if any: each "group" or "row". `threshold` is then only a mark on charts."""
        if self._job.by_row:
            return "row"
        return "group" if self._job.options.thresholds and self._job.group is None else None

    @property
    def side(self) -> str:
        """Of the threshold, whose share is reported: "below" or "above"."""
        return str(self.options.get("side", "below"))

    @cached_property
    def checks(self) -> Checks:
        """Whether the model is believable."""
        kernel = None if self.components else self.cross_check  # Beyond two columns its grid is too coarse to judge by.
        pairs = zip(self.pieces, kernel.pieces if kernel else ())
        further = [text for (own, columns), (other, _) in pairs for text in disagreements(own, other, columns)]
        return Checks.of(self._places, further)

    @cached_property
    def groups(self) -> "dict[Any, Fit]":
        """Each group's own fit, by its label. Empty unless `groups` was given."""
        return {
            label: Fit(job, self._columns, self)
            for label, job in self._job.groups.items()
            if label not in self._job.unfitted
        }

    @property
    def unfitted_groups(self) -> dict[Any, str]:
        """Why each group that is not in `groups` could not be fitted, by its label."""
        return dict(self._job.unfitted)

    @property
    def group(self) -> Any:
        """The label of the group that this is the fit of, or None for a fit of all rows."""
        return self._job.label

    def compare(self) -> "pd.DataFrame":
        """The groups' summary tables, with differences from the first; or a row for each independent column."""
        if self.parts and not self.groups and not self.unfitted_groups:
            return summary.overview(self.summary().table)
        if not self.groups and self.unfitted_groups:
            label, reason = next(iter(self.unfitted_groups.items()))
            raise ValueError(f"No group could be fitted. In group {label!r}: {reason}")
        if not self.groups:
            raise ValueError("This fit has no groups: pass groups=, with a label for each row.")
        return summary.compare(self)

    def headline(self, threshold: ArrayLike | None = None, *, intervals: bool = True) -> str:
        """The share on one side of the threshold, corrected and raw, in one sentence."""
        return headline(self, self._points(threshold), intervals)

    def summary(self, *, private: bool = False) -> summary.Summary:
        """Shares, percentiles and moments beside the raw data's, with the checks. `private` shows no single reading."""
        return summary.summarise(self, private)

    def to_frame(self) -> "pd.DataFrame":
        """The grid: a column for each coordinate, then `cdf` and `pdf`."""
        import pandas as pd

        knots = self.distribution.knots
        cdf, pdf = self.distribution.cdf_grid(knots), self.distribution.pdf_grid(knots)
        names = [f"{name} (value)" if name in ("cdf", "pdf") else name for name in self.names]
        columns = dict(zip([*names, "cdf", "pdf"], [*np.meshgrid(*knots, indexing="ij"), np.clip(cdf, 0, 1), pdf]))
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()})

    def plot(self, view: str = "distribution", **choices: Any) -> "Figure":
        """A static matplotlib figure of one of the panel's views."""
        from deconv_lab.report.figures import plot

        return plot(self, view, **choices)

    def panel(self) -> "Panel":
        """The live panel."""
        from deconv_lab.notebook.panel import Panel

        return Panel(self)

    def to_html(self, path: str | os.PathLike[str], title: str | None = None) -> Any:
        """Write a self-contained report, which holds no raw rows."""
        from deconv_lab.report.html import write

        return write(self, path, title)

    def __repr__(self) -> str:
        return f"<Fit of {', '.join(self.names)}: {self.method}, {self.rows:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _kernel_estimate(piece: ComponentFit) -> KernelEstimate:
    assert isinstance(piece.estimate, KernelEstimate)
    return piece.estimate


def _read_only(values: ArrayLike) -> Array:
    array = np.array(values)
    array.flags.writeable = False
    return array
