"""An outcome's regression on the true values and the covariates, beside the naive one on the readings."""

import html
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.data.covariates import Covariate, linear_terms, require_estimable, stacked, waves
from deconv_lab.data.design import sampling_errors
from deconv_lab.data.rows import Block
from deconv_lab.measurement.prepared import NO_ROWS
from deconv_lab.measurement.source import Source
from deconv_lab.methods.likelihood.outcome import FAMILIES, Diverged, Outcome, Posteriors, Solution, Weakest
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.first_stage import FirstStage
from deconv_lab.results.intervals import Interval, checked

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from deconv_lab.notebook.panel import Panel
    from deconv_lab.results.fit import Fit

_DRAWS = 4000
_WAVES = 20
_SMALLER = 0.93  # The factor on a learned noise at which the coefficients' dependence on its size is measured.


@dataclass(frozen=True, eq=False)
class Response:
    """The outcome, in every row of the user's table."""

    name: str
    family: str
    values: Array
    sds: Array
    sides: Array

    @classmethod
    def read(cls, source: Source | None, outcome: Any, family: str, sd: Any, below: Any, above: Any) -> "Response":
        if source is None:
            raise ValueError(NO_ROWS)

        def column(value: Any, what: str) -> Array:
            if value is None or isinstance(value, Real):
                return np.full(source.table.length, float(value or 0))
            return source.numbers(value, what)[0]

        name = outcome if isinstance(outcome, str) else getattr(outcome, "name", None) or "the outcome"
        sides = (column(above, "above") > 0).astype(int) - (column(below, "below") > 0)
        return cls(str(name), family, column(outcome, "outcome"), column(sd, "sd"), sides)

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise ValueError(f"family must be {' or '.join(map(repr, FAMILIES))}; got {self.family!r}.")
        if self.family != "linear" and (self.sds.any() or self.sides.any()):
            raise ValueError('An outcome\'s error bars and limits are for family="linear".')
        rules = {
            "linear": (np.isinf(self.values), "finite"),
            "logistic": (~np.isin(self.values, [0, 1]), "0 or 1 for a logistic regression"),
            "poisson": ((self.values < 0) | (self.values != np.floor(self.values)), "a count for a Poisson regression"),
        }
        wrong, rule = rules[self.family]
        if (wrong := wrong & ~np.isnan(self.values)).any():
            raise ValueError(f"The outcome must be {rule}; got {self.values[wrong][0]:g} at position {wrong.argmax()}.")
        if (self.sds < 0).any():
            raise ValueError(f"sd cannot be negative; got {self.sds[self.sds < 0][0]:g}.")


class Regression:
    """What `Fit.regress` returns.

    Attributes
    ----------
    table : `estimate`, `low`, `high` and `naive`, for the intercept, each true value and each covariate
    scatter : for a linear regression, the sd about the line, without the outcome's own error
    rows : the number that have the outcome and all the covariates
    """

    def __init__(self, fit: "Fit", response: Response, level: float) -> None:
        self.fit, self.response, self.level = fit, response, checked(level)
        self._line = _Problem(fit, response)
        self.rows, self.scatter = int(self._line.used.sum()), self._line.solution.scatter * self._line.unit
        _ = self.table

    @cached_property
    def _smaller(self) -> "_Problem":
        """The same under a smaller noise."""
        factor = _SMALLER * self.fit.options.get("noise_factor", 1)
        return _Problem(self.fit.refit(noise_factor=factor), self.response)

    def _interval(self, answer: "Callable[[_Problem, bool], Array]", level: float) -> Interval:
        """`answer` gives a problem's estimates, or with True their draws."""
        estimate, draws = answer(self._line, False), answer(self._line, True)
        if self._line.noise_errors.any():
            draws += np.outer(self._line.noise_errors / np.log(_SMALLER), answer(self._smaller, False) - estimate)
        return Interval.of(estimate, draws, level)

    @cached_property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        line = self._line
        columns = self._interval(_Problem.coefficients, self.level)._asdict() | {"naive": line.naive_coefficients}
        return pd.DataFrame(columns, ["intercept", *self.fit.names, *line.names])

    def curve(self, x: ArrayLike) -> Any:
        """The outcome's mean at true values x, assuming no straight line, with the covariates at their means."""
        points = np.asarray(self.fit._points(x), dtype=float)
        return self._line.outcome.mean(self._line.curve(points.ravel(), False))[0].reshape(points.shape)[()]

    def curve_interval(self, x: ArrayLike, level: float = 0.95) -> Interval:
        """`curve` with its confidence interval at each point."""
        points = np.asarray(self.fit._points(x), dtype=float)
        ends = self._interval(lambda problem, drawn: problem.curve(points.ravel(), drawn), level)
        return Interval(*(self._line.outcome.mean(end)[0].reshape(points.shape)[()] for end in ends))

    def line(self, x: ArrayLike, *, naive: bool = False) -> Any:
        """The mean under the table's coefficients, with the covariates at their means. For one column."""
        intercept, slope, *others = self.table["naive" if naive else "estimate"]
        return self._line.outcome.mean(intercept + others @ self._line.means + slope * np.asarray(x, dtype=float))[0]

    @property
    def description(self) -> str:
        scatter = f" The scatter about the line has an sd of {self.scatter:.3g}." * (self.response.family == "linear")
        title = f"{self.response.family.capitalize()} regression of {self.response.name} on the true values"
        text = f"{title}, from {self.rows:,} rows. The naive one uses the readings.{scatter}"
        if self._line.line_draws[1] < (1 - self.level) / 2:
            return text
        others = ["the covariates"] * bool(self._line.names) + ["each other"] * (self.fit.dimension > 1)
        apart = f" apart from {' and '.join(others)}" if others else ""
        return (
            f"{text} The readings do not show that the true values vary{apart}, so the data do not determine their "
            "effect: it may lie even beyond these intervals."
        )

    def __repr__(self) -> str:
        return f"{self.description}\n\n{self.table.to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(border=0, float_format="{:.4g}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.description)}</p>{table}</div>'

    def _shown(self) -> "Fit":
        return self.fit.with_regression(self)

    def plot(self) -> "Figure":
        """The corrected line and curve beside the naive line."""
        return self._shown().plot("regression")

    def panel(self) -> "Panel":
        """The fit's panel, with a view of this regression."""
        return self._shown().panel()

    def to_html(self, path: Any, title: str | None = None) -> Any:
        """The fit's report, with this regression in it."""
        return self._shown().to_html(path, title)


class _Problem:
    """One fit's regression, worked out on standardised terms."""

    @single_threaded()
    def __init__(self, fit: "Fit", response: Response) -> None:
        self.fit, self._covariates = fit, fit._job.covariates
        self.stage = FirstStage.of(fit, self._standard_terms)
        places, prepared = self.stage.places, fit.pieces[0][0].sample.prepared
        found = [np.concatenate(each, axis=-1) for each in zip(*prepared.as_read.sum(_sampled))]
        at = np.searchsorted(found[0], places)
        readings, (weights, squares, clusters) = found[1][fit.pieces[0][1]][:, at].T, found[2][:, at]
        self.names, terms = self._terms(places)
        y, sds = response.values[places], response.sds[places]
        self.used = used = np.isfinite(y + sds) & ~np.isnan(terms).any(axis=1)
        if used.sum() < len(self.names) + fit.dimension + 3 or np.ptp(y[used]) == 0:
            raise ValueError(
                f"The outcome must vary in enough rows for the terms; {used.sum()} have it and all of them."
            )
        require_estimable([Covariate(name, term[used]) for name, term in zip(self.names, terms.T)])
        self.design = clusters.astype(np.intp), squares / weights**2, prepared.plan.strata
        weights = weights * used * (weights[used].sum() / squares[used].sum())
        self.means, linear = np.average(terms[used], axis=0, weights=weights[used]), response.family == "linear"
        self.centre, self.unit = (float(y[used].mean()), float(y[used].std())) if linear else (0.0, 1.0)
        self.centres = np.r_[fit.median(), self.means]
        self.units = np.array([_spread(each[np.isfinite(each)]) for each in (*readings.T, *terms[used].T)])
        d, y, sds = fit.dimension, np.where(used, y - self.centre, 0) / self.unit, np.where(used, sds, 0) / self.unit
        z = np.c_[np.ones(len(y)), np.nan_to_num((terms - self.centres[d:]) / self.units[d:])]
        values, masses, shifts = self.stage.posteriors
        corrected = Posteriors((values - self.centres[:d]) / self.units[:d], masses, shifts / self.units[:d])
        self.outcome = Outcome(response.family, y, sds**2, response.sides[places] * used, z, weights, corrected)
        read = Posteriors(np.nan_to_num((readings - self.centres[:d]) / self.units[:d])[:, None], np.ones((1, 1)))
        naive = replace(self.outcome, posteriors=read, weights=weights * np.isfinite(readings).all(axis=1))
        start = np.zeros(d + z.shape[1])
        start[d] = np.log(y[used].mean()) if response.family == "poisson" else 0
        self.naive = _solved(naive, start, "The readings and the covariates separate the outcome's values perfectly")
        self.solution = _solved(
            self.outcome,
            self.naive.coefficients,
            "The true values separate the outcome's values perfectly, as far as the noise lets one tell",
        )
        if not linear:
            self.solution = self.outcome.solved(self.solution.coefficients, covariance=self.solution.inverse)

    def _terms(self, places: Array) -> tuple[list[str], Array]:
        used = [each.within(places) for each in self._covariates]
        return linear_terms(used, stacked(used, len(places)))

    def _standard_terms(self, places: Array) -> Array:
        terms = self._terms(places)[1]
        return np.c_[np.ones(len(terms)), (terms - np.nanmean(terms, axis=0)) / (np.nanstd(terms, axis=0) + 1e-300)]

    def _in_user_units(self, coefficients: Array) -> Array:
        d = self.fit.dimension
        slopes = np.delete(coefficients, d, axis=-1) * self.unit / self.units
        intercept = self.centre + self.unit * coefficients[..., d] - slopes @ self.centres
        return np.concatenate([intercept[..., None], slopes], axis=-1)

    @property
    def naive_coefficients(self) -> Array:
        return self._in_user_units(self.naive.coefficients)

    @cached_property
    def weakest(self) -> Weakest:
        return self.outcome.weakest()

    @cached_property
    def noise_errors(self) -> Array:
        """In each draw, the error in the log of the noise's size; 0 unless that was learned."""
        doubt = max(piece.alone(j).problem.model.size_doubt for piece, j in self.fit._places)
        return doubt * np.random.default_rng(1).standard_normal(_DRAWS)

    @single_threaded()
    def _draws(self, outcome: Outcome, solution: Solution) -> tuple[Array, float]:
        """By the sandwich formula, with the fit's own doubt, any penalty's, Student's tails and Fieller's.

        With them comes the share of the draws in which the true values have no variance of their own.
        """
        rng, (clusters, squares, strata), weakest = np.random.default_rng(0), self.design, self.weakest
        left = np.maximum(1 - solution.leverages * squares, 1e-6)[:, None]  # As if each row were left out of the fit.
        scores = np.c_[solution.scores / left + self.stage.influence(outcome, solution), weakest.influence]
        pulls, changes = np.split(sampling_errors([(scores, squares, clusters)], strata, _DRAWS, rng), [-1], axis=1)
        pulls += rng.standard_normal(pulls.shape) * np.sqrt(solution.penalty.diagonal())
        combination = weakest.direction[: self.fit.dimension] / self.units[: self.fit.dimension]
        mean, variance = self.stage.excess(combination, weakest.reliability, changes.var())
        # It is the log of the readings' variance whose error is about normal, and v is this share of that variance.
        changes = np.expm1(weakest.reliability * changes[:, 0]) / weakest.reliability
        changes -= 2 * self.noise_errors * (1 / weakest.reliability - 1)  # X loses what the noise gains.
        freedom = max(outcome.weights.sum() - self.fit.dimension - len(self.names) - 2, 1)
        sizes = np.sqrt(freedom / rng.chisquare(freedom, (_DRAWS, 1)))
        bias = rng.normal(mean, np.sqrt(variance), _DRAWS)
        draws = weakest.draws(solution.coefficients, pulls @ solution.inverse * sizes, changes, bias)
        return draws, float(np.mean(1 + changes <= bias))

    @cached_property
    def line_draws(self) -> tuple[Array, float]:
        return self._draws(self.outcome, self.solution)

    def coefficients(self, drawn: bool) -> Array:
        return self._in_user_units(self.line_draws[0] if drawn else self.solution.coefficients)

    @cached_property
    def _range(self) -> Array:
        if self.fit.dimension > 1:
            raise ValueError("A curve needs one column: take marginal(column) before regress.")
        return self.fit.ppf([0.001, 0.999])

    def _spline(self, x: Array) -> Array:
        """A line, and the waves beside it."""
        along = np.clip((x - self._range[0]) / np.ptp(self._range), 0, 1)
        return np.c_[(x - self.centres[0]) / self.units[0], waves(along, _WAVES)]

    @cached_property
    @single_threaded()
    def _curve(self) -> tuple[Outcome, Solution]:
        values, masses, shifts = self.stage.posteriors
        points, means = self._spline(values[0, :, 0])[None], masses @ values[0, :, 0]
        moved = self._spline(means + shifts[:, 0]) - self._spline(means)
        outcome = replace(self.outcome, posteriors=Posteriors(points, masses, moved))
        start = np.insert(self.solution.coefficients, 1, np.zeros(_WAVES))
        rough = np.diag(np.insert(0 * self.solution.coefficients, 1, np.ones(_WAVES)))
        return outcome, _solved(outcome, start, "A curve separates the outcome's values perfectly", rough)

    @cached_property
    def _curve_draws(self) -> Array:
        return self._draws(*self._curve)[0]

    def curve(self, x: Array, drawn: bool) -> Array:
        """On the scale of η."""
        terms, coefficients = np.c_[self._spline(x), np.ones(len(x))].T, self._curve[1].coefficients
        return self.centre + self.unit * (self._curve_draws if drawn else coefficients)[..., : len(terms)] @ terms


def _spread(values: Array) -> float:
    """About the sd of the bulk, which a few far values do not inflate."""
    return float(np.ptp(np.quantile(values, [0.02, 0.98])) / 4 or values.std() or 1)


def _solved(outcome: Outcome, start: Array, cause: str, roughness: Array | None = None) -> Solution:
    try:
        return outcome.solved(start, roughness)
    except Diverged:
        if outcome.family == "linear":
            raise ValueError(
                "The regression has no stable solution: the data say too little of the true values."
            ) from None
        raise ValueError(f"{cause}, so a coefficient has no finite estimate (perfect separation).") from None


def _sampled(block: Block) -> list[tuple[Array, Array, Array]]:
    """The places; the readings; and the weights, their squares and the clusters."""
    masses, sides = block.masses, block.sides
    design = np.array([masses, block.squares, sides.get("clusters", 0 * masses)])
    return [(block.places, np.array(block.values), design)]
