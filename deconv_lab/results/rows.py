"""Row by row, in the user's units: each row's corrected value, and how often one reading is on the wrong side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.measurement.model import Measurement
from deconv_lab.measurement.prepared import NO_ROWS
from deconv_lab.measurement.source import Source
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate
from deconv_lab.methods.likelihood.posterior import posteriors
from deconv_lab.numerics.knots import midpoints, subdivide
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.intervals import Interval, checked
from deconv_lab.results.mixture import MixtureComponent

if TYPE_CHECKING:
    import pandas as pd

    from deconv_lab.results.fit import Fit

HEADINGS = ("mean", "sd", "lower", "upper", "p_above", "lfsr")
_PRIORS = 128  # The draws over which a row's posterior is averaged.
_RATES = ("sensitivity", "specificity", "positive_predictive_value", "negative_predictive_value")


def frame(fit: "Fit", other: Source | None, level: float, above: Any, group: Any = None) -> "pd.DataFrame":
    """The posteriors of the fit's rows, or of `other` ones, which may be of one `group`."""
    import pandas as pd

    if (source := other or fit._job.source) is None:
        raise ValueError(NO_ROWS)
    if fit._whole is not None and fit._adjusts and "covariates" in source.given:  # The model is that of all rows.
        table = frame(cast("Fit", fit._whole), other, level, above, fit.group)
        if other is None:
            table.loc[fit._job.group_codes != fit._job.group] = np.nan
        return table
    new, everyone = fit._job.prepared(other) if other else [], np.ones(source.table.length, dtype=bool)
    cuts, parts, massed = np.asarray(fit._points(0 if above is None else above), dtype=float), [], False
    if cuts.shape not in ((), (fit.dimension,)) or np.isnan(cuts).any():
        raise ValueError(f"above must be one number, or one for each column; got {above!r}.")
    level, each = checked(level), iter(np.broadcast_to(cuts, fit.dimension))
    for (piece, columns), j in zip(fit.pieces, fit._columns):
        others = new[j if len(new) > 1 else 0] if new else None
        if isinstance(piece, MixtureComponent):
            parts.append(piece.summaries(others, source.table.length, columns, level, np.fromiter(each, float)))
            continue
        # A grid holds no likelihood of three columns, so there each is taken alone.
        for some in [columns] if piece.dimension <= LikelihoodEstimate.max_dimension else [[k] for k in columns]:
            own, places = piece.likelihood(some)
            model, prepared = own.problem.model, own.sample.prepared
            if others is not None:
                prepared = others if own.dimension == piece.dimension else others.only(some[0])
                model = model.for_rows(prepared)
            massed |= own.dimension == 1 and bool(own.estimate.distribution.point_mass)
            values = np.full((len(HEADINGS), source.table.length, own.dimension), np.nan)
            passes: list[tuple[Any, Array]] = [(partial(posteriors, own.problem, *_priors(own)), everyone)]
            if own.dimension == 1 and "covariates" in source.given and fit._job.covariates:
                adjusted = fit._job.adjusted(some[0] if piece.dimension > 1 else j)
                table = adjusted.places, adjusted.table
                table = adjusted.rows_like(model, prepared, source.given["covariates"], group) if new else table
                lacking = adjusted.lacking(source.given["covariates"]) if new else ~everyone
                passes = [(passes[0][0], lacking), (partial(adjusted.posteriors, *table), ~lacking)]
            cut = own.to_standard(np.fromiter(each, float, len(some))[None], places)[0]
            for each_class, chosen in (pair for pair in passes if pair[1].any()):
                with single_threaded():
                    summaries = model.rows(prepared).sum(partial(_summaries, own, model, each_class, level, cut))
                for rows, found in summaries:
                    values[:, rows[chosen[rows]]] = found[:, chosen[rows]]
            parts.append(values[:, :, places])
    shown = (
        [0, 1, 2, 3] + [4] * (above is not None) + [5] * (massed or fit.options.get("point_mass", False) is not False)
    )
    headings = [HEADINGS[k] for k in shown]
    labels = headings if fit.dimension == 1 else pd.MultiIndex.from_product([headings, fit.names])
    return pd.DataFrame(np.hstack(list(np.dstack(parts)[shown])), source.table.index, labels)


def readings(fit: "Fit", source: Source | None) -> "pd.DataFrame":
    import pandas as pd

    if source is None:
        raise ValueError(NO_ROWS)
    values = np.full((source.table.length, fit.dimension), np.nan)
    for k, (piece, j) in enumerate(fit._places):
        for places, found in piece.sample.columns[j].prepared.as_read.sum(_first_column):
            values[places, k] = found
    return pd.DataFrame(values, source.table.index, fit.names)


def _first_column(block: Block) -> list[tuple[Array, Array]]:
    return [(block.places, block.values[0])]


def _priors(fit: ComponentFit) -> tuple[Sequence[Array], Array]:
    """Draws of the fit. Like the estimate, they all have the point mass or all lack it."""
    edges, masses = fit.kept_masses
    if fit.problem.grid.place is not None:
        masses = masses[(masses[:, -1] > 0) == (fit.problem.average.masses[-1] > 0)]
    return edges, masses[:_PRIORS]


def _summaries(
    fit: ComponentFit, model: Measurement, each_class: Callable[..., Any], level: float, cuts: Array, block: Block
) -> list[tuple[Array, Array]]:
    parts, places = [], block.places
    for rows, which, runs in each_class(block, model):
        values = [np.stack([_summary(fit, j, x, p, level, cuts[j]) for j, (x, p) in enumerate(run)], 2) for run in runs]
        parts.append((places[rows], np.concatenate(values, axis=1)[:, which]))
    return parts


def _summary(fit: ComponentFit, j: int, edges: Array, masses: Array, level: float, cut: float) -> Array:
    """The (headings, m) summaries of m posteriors of one column."""
    user, running, rows = fit.to_user(j, edges), masses.cumsum(axis=1), np.arange(len(masses))
    widths = np.diff(user)
    centres = user[:, :-1] + widths / 2
    mean = np.einsum("mq,mq->m", masses, centres)
    sd = np.sqrt(np.einsum("mq,mq->m", masses, (centres - mean[:, None]) ** 2 + widths**2 / 12))

    def quantile(q: float) -> Array:
        at = rows, np.minimum((running < q).sum(axis=1), masses.shape[1] - 1)
        return user[at] + widths[at] * np.clip(1 - (running[at] - q) / masses[at], 0, 1)

    def cdf(z: float, *, strictly: bool = False) -> Array:
        inner = edges[:, 1:-1]
        at = rows, (inner < z if strictly else inner <= z).sum(axis=1)
        width = edges[rows, at[1] + 1] - edges[at]
        along = np.clip(
            np.divide(z - edges[at], width, out=np.full(len(rows), float(not strictly)), where=width > 0), 0, 1
        )
        return running[at] - masses[at] * (1 - along)

    null = fit.problem.grid.place
    wrong = np.full(len(rows), np.nan) if null is None else np.minimum(cdf(null), 1 - cdf(null, strictly=True))
    shares = np.clip([1 - cdf(cut), wrong], 0, 1)
    return np.array([mean, sd, quantile((1 - level) / 2), quantile((1 + level) / 2), *shares])


def misclassification(fit: ComponentFit, cut: float, side: str, level: float | None) -> "pd.Series | pd.DataFrame":
    """For a likelihood fit of one column. A positive is a value on that `side` of the cut."""
    import pandas as pd

    if not np.isfinite(cut):
        raise ValueError(f"threshold must be a finite number; got {cut}.")
    problem, standard = fit.problem, float(fit.frame.to_standard(0, cut))
    data, grid, model = problem.data, problem.grid, problem.model

    def rates(edges: Array, masses: Array) -> Array:
        fine = np.union1d(subdivide(edges, 4), np.clip(standard, edges[0], edges[-1]))
        cells, x = np.searchsorted(edges[1:-1], midpoints(fine)), midpoints(fine)
        masses = np.c_[masses[:, cells] * np.diff(fine) / np.diff(edges)[cells], masses[:, len(edges) - 1 :]]
        chances = model.exceedance(problem.cells, cut, fine)
        if grid.place is not None:
            x, chances = (
                np.r_[x, grid.place],
                np.c_[chances, model.exceedance(problem.cells, cut, np.full(2, grid.place))],
            )
        high = (chances * data.model.chances(data.values)[:, grid.nearest(fine)]).sum(axis=0).clip(0, 1)
        read, true = (high, x > standard) if side == "above" else (1 - high, x <= standard)
        hits, misses, alarms, passes = (masses @ (a * b) for b in (true, ~true) for a in (read, 1 - read))
        with np.errstate(invalid="ignore"):
            return np.array([hits, passes, hits, passes]) / [
                hits + misses,
                passes + alarms,
                hits + alarms,
                passes + misses,
            ]

    estimate = rates(grid.edges[0], problem.average.masses[None])[:, 0]
    if level is None:
        return pd.Series(estimate, _RATES)
    (edges,), masses = fit.kept_masses
    return pd.DataFrame(Interval.of(estimate, rates(edges, masses).T, level)._asdict(), _RATES)
