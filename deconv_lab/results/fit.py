"""What `deconvolve` returns."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab.data.covariates import Covariate
from deconv_lab.results import rows, summary
from deconv_lab.results.checks import Checks
from deconv_lab.results.cross_check import disagreements
from deconv_lab.results.headline import headline
from deconv_lab.results.landmarks import Landmarks
from deconv_lab.results.questions import NO_GROUPS
from deconv_lab.results.smoothing import Smoothing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from deconv_lab.notebook.panel import Panel
    from deconv_lab.results.regression import Regression

_NO_COVARIATES = "This fit has no covariates: pass covariates=, with a frame or the names of columns."


class Fit(Smoothing, Landmarks):
    """The estimated distribution of X, in the user's units. It never changes: `refit` makes another.

    `deconvolve` makes it. It has the methods of a SciPy distribution, an interval for any statistic, each row's
    corrected value, and a summary, charts and a report.

    Examples
    --------
    >>> import deconv_lab as dl
    >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
    >>> print(f"{fit.sf(130):.1f} lie above 130")
    0.3 lie above 130
    """

    parent: "Fit | None" = None  # Of a fit from `derive` or `given`.
    regression: "Regression | None" = None  # One for the panel and the report to show.

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._job, self._columns, self._whole)

    # Other fits of the same rows

    def marginal(self, columns: int | str | Sequence[int | str]) -> "Fit":
        """The fit of one column, or of a list of them, by name or position.

        Parameters
        ----------
        columns : a name or position, or a list of them

        Examples
        --------
        >>> import deconv_lab as dl
        >>> people = dl.datasets.nhanes()
        >>> fit = dl.deconvolve({name: people.filter(like=name) for name in ("kcal", "protein")}, "replicates")
        >>> fit.marginal("protein").names
        ('protein',)
        """
        places = [self.place(c) for c in ([columns] if isinstance(columns, str | int | np.integer) else columns)]
        if not places or len(set(places)) < len(places):
            raise ValueError(f"marginal needs one or more different columns; got {columns!r}.")
        chosen = tuple(self._columns[j] for j in places)
        return self if chosen == self._columns else Fit(self._job, chosen, self._whole and self._whole.marginal(places))

    @cached_property
    def full(self) -> "Fit":
        """The fit of all the columns, of which this may be a marginal."""
        if self._columns == tuple(range(len(self._job.names))):
            return self
        return Fit(self._job, None, self._whole and self._whole.full)

    @property
    def parts(self) -> "tuple[Fit, ...] | None":
        """The factors of an independent fit."""
        return tuple(self.marginal(j) for j in range(self.dimension)) if len(self.pieces) > 1 else None

    def refit(self, **options: Any) -> "Fit":
        """A new fit with some of `deconvolve`'s options changed. None returns one to its default.

        Only a change to the noise, the transform, `independent` or an option given row by row reads the rows again. On
        a marginal, options with a value for each column still follow the columns of the whole fit.

        Parameters
        ----------
        **options : any of those of `deconvolve`, and `noise`

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(fit.refit(noise_factor=0.5).std() > fit.std())
        True
        """
        if self._whole is not None and ("covariates" in self.options or self._job.by_row):
            return self._whole.refit(**options)._group(self.group)
        return Fit(self._job.changed(options), self._columns, None if "threshold" in options else self._whole)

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

    # What follows from it

    @property
    def derivation(self) -> str:
        """How the fit came from its `parent`, in a sentence."""
        return ""

    @property
    def condition(self) -> Mapping[str, Any]:
        """The true values of other columns that this fit is `given`."""
        return {}

    def derive(self, function: Callable[[Any], Any], name: str | None = None) -> "Fit":
        """The one-column fit of a function of the true values, such as a ratio, a sum or a score.

        Parameters
        ----------
        function : from a table of true values, with a column for each name, to one number for each of its rows
            Such as `lambda x: 1000 * x["sodium"] / x["kcal"]`.
        name : text

        Examples
        --------
        >>> import deconv_lab as dl
        >>> people = dl.datasets.nhanes()
        >>> fit = dl.deconvolve({name: people.filter(like=name) for name in ("kcal", "protein")}, "replicates")
        >>> energy = fit.derive(lambda x: 400 * x["protein"] / x["kcal"], "% of energy from protein")
        >>> print(14 < energy.median() < 17)
        True
        """
        from deconv_lab.results.derived import Function

        return Function(self, (function, "derived" if name is None else str(name)), {})

    def given(self, **values: Any) -> "Fit":
        """The fit at some values of covariates, or at some true values of other columns, as in `given(kcal=2000)`.

        Covariates that are not named are as in the rows nearest to these values.

        Parameters
        ----------
        **values : a value for each covariate or column that is named

        Examples
        --------
        >>> import deconv_lab as dl
        >>> people = dl.datasets.nhanes()
        >>> fit = dl.deconvolve({name: people.filter(like=name) for name in ("kcal", "protein")}, "replicates")
        >>> print(fit.given(kcal=1500).median() < fit.given(kcal=2500).median())
        True
        """
        from deconv_lab.results.derived import Given
        from deconv_lab.results.given_columns import given

        if self.dimension > 1 and ("covariates" not in self.options or values.keys() & set(self.names)):
            return given(self, values)
        if "covariates" not in self.options:
            raise ValueError(_NO_COVARIATES)
        if self.dimension > 1:
            raise ValueError("given needs one column: take marginal(column) first.")
        own = {"threshold": float(self.threshold[0]), "side": self.options.get("side")}
        return Given(self, values, {name: value for name, value in own.items() if value is not None})

    @property
    def covariates(self) -> dict[str, Covariate]:
        """By name: each one's `values` in all the rows of the data, and any `levels` that they are codes of."""
        return {each.name: each for each in self._job.covariates}

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """Each covariate's effect on the mean of X, with its 95% interval: per unit, or against the first level."""
        import pandas as pd

        if "covariates" not in self.options:
            raise ValueError(_NO_COVARIATES)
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
        """A copy of the fit whose panel and report show a regression that `regress` gave."""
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

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> list(fit.posterior(above=140))
        ['mean', 'sd', 'lower', 'upper', 'p_above']
        """
        return rows.frame(self, None, level, above)

    def readings(self) -> "pd.DataFrame":
        """Each row's raw value, as `observed` counts it, in the rows of `posterior`.

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> len(fit.readings())
        7882
        """
        return rows.readings(self, self._job.source)

    def predict(self, data: Any, noise: Any = None, above: Any = None, level: float = 0.95) -> "pd.DataFrame":
        """As `posterior`, for new readings. `noise` is by default the fit's; new error bars must be given.

        Parameters
        ----------
        data : readings, in the form of those that were fitted
        noise : as for `deconvolve`
        above : number, or one for each column
        level : number

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(fit.predict([[150, 146, 148]], above=140)["p_above"].item() > 0.9)
        True
        """
        return rows.frame(self, self._job.new_rows(data, noise), level, above)

    def misclassification(self, threshold: Any = None, level: float | None = None) -> "pd.Series | pd.DataFrame":
        """How well one reading tells whether the true value lies above the threshold; with `side="below"`, below it.

        Gives the sensitivity, the specificity and both predictive values; with a `level`, a table with their intervals.

        Parameters
        ----------
        threshold : number
            By default the fit's own.
        level : number

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(fit.misclassification(140)["specificity"] > 0.9)
        True
        """
        if self.dimension > 1:
            raise ValueError("misclassification needs one column: take marginal(column) first.")
        (piece, j), cut = self._places[0], self.threshold[0] if threshold is None else self._points(threshold)
        return rows.misclassification(piece.alone(j), float(cut), self.options.get("side", "above"), level)

    # For the reader

    @cached_property
    def checks(self) -> Checks:
        """Whether the model is believable."""
        kernel = None if self.components else self.cross_check  # Beyond two columns its grid is too coarse to judge by.
        pairs = zip(self.pieces, kernel.pieces if kernel else ())
        further = [text for (own, columns), (other, _) in pairs for text in disagreements(own, other, columns)]
        return Checks.of(self._places, further)

    def compare(self) -> "pd.DataFrame":
        """The groups' summary tables, with differences from the first; or a row for each independent column.

        Examples
        --------
        >>> import deconv_lab as dl
        >>> people = dl.datasets.nhanes()
        >>> fit = dl.deconvolve(people.filter(like="systolic"), "replicates", groups=people["sex"])
        >>> print(fit.compare().loc[("male", "median"), "difference"] > 0)
        True
        """
        if self.parts and not self.groups and not self.unfitted_groups:
            return summary.overview(self.summary().table)
        if not self.groups and self.unfitted_groups:
            label, reason = next(iter(self.unfitted_groups.items()))
            raise ValueError(f"No group could be fitted. In group {label!r}: {reason}")
        if not self.groups:
            raise ValueError(NO_GROUPS)
        return summary.compare(self)

    def headline(self, threshold: ArrayLike | None = None, *, intervals: bool = True) -> str:
        """The share on one side of the threshold, corrected and raw, in one sentence.

        Parameters
        ----------
        threshold : number, or one for each column
            By default the fit's own.
        intervals : bool

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(fit.headline(140))  # doctest: +ELLIPSIS
        8...% (...) lie below 140; the raw data say 8...%.
        """
        return headline(self, self._points(threshold), intervals)

    def summary(self, *, private: bool = False) -> summary.Summary:
        """Shares, percentiles and moments beside the raw data's, with the checks. `private` shows no single reading.

        Parameters
        ----------
        private : bool

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> list(fit.summary().table)
        ['corrected', 'low', 'high', 'raw']
        """
        return summary.summarise(self, private)

    def to_frame(self) -> "pd.DataFrame":
        """The grid: a column for each coordinate, then `cdf` and `pdf`.

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> list(fit.to_frame())[1:]
        ['cdf', 'pdf']
        """
        import pandas as pd

        knots = self.distribution.knots
        cdf, pdf = self.distribution.cdf_grid(knots), self.distribution.pdf_grid(knots)
        names = [f"{name} (value)" if name in ("cdf", "pdf") else name for name in self.names]
        columns = dict(zip([*names, "cdf", "pdf"], [*np.meshgrid(*knots, indexing="ij"), np.clip(cdf, 0, 1), pdf]))
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()})

    def plot(self, view: str = "distribution", **choices: Any) -> "Figure":
        """A static matplotlib figure of one of the panel's views.

        Parameters
        ----------
        view : "distribution", or another name of a view, such as "density", "groups" or "check"
        **choices : `columns`, `threshold`, `point`, `box`, `overlay` and `intervals`, as for `charts.view`
            Also `ax`, a matplotlib Axes to draw on.

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> figure = fit.plot("density", threshold=140)
        """
        from deconv_lab.report.figures import plot

        return plot(self, view, **choices)

    def panel(self) -> "Panel":
        """The live panel.

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> panel = fit.panel()
        >>> panel.update(noise_factor=0.5)
        >>> panel.changes
        {'noise_factor': 0.5}
        """
        from deconv_lab.notebook.panel import Panel

        return Panel(self)

    def to_html(self, path: str | os.PathLike[str], title: str | None = None) -> Any:
        """Write a self-contained report, which holds no raw rows.

        Parameters
        ----------
        path : where to write it
        title : text

        Examples
        --------
        >>> import tempfile
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.to_html(f"{folder}/pressure.html").name
        'pressure.html'
        """
        from deconv_lab.report.html import write

        return write(self, path, title)

    def __repr__(self) -> str:
        return f"<Fit of {', '.join(self.names)}: {self.method}, {self.rows:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
