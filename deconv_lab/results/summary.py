"""A fit in words and one table."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.progress import progress
from deconv_lab.measurement.replicates import Quantity
from deconv_lab.measurement.standardisation import Scale
from deconv_lab.results import disclosure
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.headline import LEVEL, headline, limit, reported
from deconv_lab.results.intervals import Interval
from deconv_lab.results.wording import figure, law_in_words, percent, scale_in_words

if TYPE_CHECKING:
    import pandas as pd

    from deconv_lab.results.fit import Fit

PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
_NAMED_OUTLIERS = 5
_STACKED = 3  # More columns than this are shown a row each.


@dataclass(frozen=True, eq=False)
class Summary:
    """`table` has the columns corrected, low, high (its 95% interval) and raw; `text` is that table as it is shown."""

    headline: str
    facts: dict[str, str]
    table: "pd.DataFrame"
    text: "pd.DataFrame"
    notes: tuple[str, ...]
    stacked: "pd.DataFrame"  # The text with a row for each statistic, even where many columns are shown a row each.

    def to_frame(self) -> "pd.DataFrame":
        return self.table.copy()

    def __repr__(self) -> str:
        facts = "\n".join(f"{name}: {value}" for name, value in self.facts.items())
        return "\n\n".join([self.headline, self.text.to_string(), facts, "\n".join(f"- {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        facts = " · ".join(html.escape(f"{name}: {value}") for name, value in self.facts.items())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return (  # The classes keep MathJax from reading dollar signs in column names.
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(self.headline)}</strong></p>'
            f"{self.text.to_html(border=0)}<p>{facts}</p><ul>{notes}</ul></div>"
        )


def summarise(fit: "Fit", private: bool) -> Summary:
    columns = {name: fit.marginal(j) for j, name in enumerate(fit.labels)}
    table, text = _tables(
        columns, map(_statistics, progress(columns.values(), "Drawing intervals", "column")), "column", private
    )
    if fit.dimension == 1:
        table, text = table.droplevel(0), text.droplevel(0)
    stacked = text
    if fit.dimension > _STACKED:
        text = overview(text.drop(index=[f"{p}th percentile" for p in (10, 25, 75, 90)], level=1)).fillna("")
    notes, findings = _data_notes(fit, private), fit.checks.findings
    if private and not all(_may_show_moments(fit.marginal(j)) for j in range(fit.dimension)):
        notes.append(
            "Means and variances are left out where a reading far from the rest could be worked out from them."
        )
        lone = [name for j, name in enumerate(fit.names) if disclosure.has_lone_reading(fit.marginal(j))]
        starts = tuple(f"{name}: " if fit.dimension > 1 else "" for name in lone)
        findings = tuple(
            text
            for text in findings
            if text in fit.checks.concerns or not (text.startswith(starts) and disclosure.NOISE_SHARE in text)
        )
    return Summary(headline(fit), _facts(fit), table, text, (*notes, *findings), stacked)


def compare(fit: "Fit") -> "pd.DataFrame":
    import pandas as pd

    tables = {}
    for j, name in enumerate(fit.labels):
        groups = {label: group.marginal(j) for label, group in fit.groups.items()}
        each = [_statistics(group) for group in progress(groups.values(), "Drawing intervals", "group")]
        tables[name] = _tables(groups, each, "group", False)[0]
        gaps = [Interval.of(own.estimates - each[0].estimates, own.draws - each[0].draws, LEVEL) for own in each]
        tables[name][["difference", "difference_low", "difference_high"]] = np.hstack(gaps).T
    return tables[fit.labels[0]] if fit.dimension == 1 else pd.concat(tables, names=["column"])


def overview(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table of several columns' statistics, turned so that each column has one row."""
    import pandas as pd

    columns, statistics = (table.index.get_level_values(k) for k in (0, 1))
    shares = statistics.str.extract(r"^(share \w+) (.*)")
    turned = table.set_axis(pd.MultiIndex.from_arrays([columns, np.where(shares[0].isna(), statistics, shares[0])]))
    order = pd.MultiIndex.from_product([turned.index.unique(1), table.columns])
    turned = turned.unstack().swaplevel(axis=1).reindex(index=columns.unique(), columns=order)
    turned.insert(0, ("threshold", ""), shares[1].dropna().to_numpy())
    return turned.rename_axis(columns=[None, None])


def _tables(
    fits: "dict[Any, Fit]", statistics: "Iterable[_Statistics]", level: str, private: bool
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """The numbers and the text for some 1-D fits, one under another."""
    import pandas as pd

    index, numbers, text = [], [], []
    for (key, fit), own in zip(fits.items(), statistics):
        spread = float(np.ptp(disclosure.limits(fit) if private else fit.limits[0])) / 8
        # A long tail stretches the limits, and would leave the bulk's percentiles with no digits.
        spread = float(np.clip(2 * np.ptp(fit.observed.ppf([0.25, 0.75])), spread / 10, spread))
        for name, row in _rows_of(fit, own, private).items():
            shown = [f"{x:.1%}" if name.startswith("share") else figure(x, spread) for x in row]
            index.append((key, name))
            numbers.append(row)
            text.append((shown[0], "" if np.isnan(row[1]) else f"{shown[1]} to {shown[2]}", shown[3]))
    rows = pd.MultiIndex.from_tuples(index, names=[level, None])
    words = pd.DataFrame(text, rows, ["corrected", f"{LEVEL:.0%} interval", "raw data"])
    return pd.DataFrame(numbers, rows, ["corrected", "low", "high", "raw"]), words


class _Statistics(NamedTuple):
    """The reported share, the percentiles, the mean and the sd, along the last axis."""

    estimates: Array
    raw: Array
    draws: Array


def _statistics(fit: "Fit") -> _Statistics:
    q, share, (draws,) = np.array(PERCENTILES) / 100, reported(fit), fit._draws(None)
    return _Statistics(
        np.r_[share.estimate, fit.ppf(q), fit.mean(), fit.std()],
        np.r_[share.raw, fit.observed.ppf(q), fit.observed.mean(), np.sqrt(fit.observed.cov()[0])],
        np.c_[np.resize(np.asarray(share.draws), len(draws)), draws.ppf(q), draws.mean(), np.sqrt(draws.var())],
    )


def _rows_of(fit: "Fit", statistics: _Statistics, private: bool) -> dict[str, Array]:
    estimates, raw, draws = statistics
    values = np.array([*Interval.of(estimates, draws, LEVEL), raw])
    names = [f"share {fit.side} {limit(fit)}", *("median" if p == 50 else f"{p}th percentile" for p in PERCENTILES)]
    if private:  # Out in a tail, a percentile can be a single reading.
        (low, high), shown = disclosure.limits(fit), values[:, 1:-2]
        shown[3] = disclosure.percentiles(fit, np.array(PERCENTILES) / 100)
        shown[(shown < low) | (shown > high)] = np.nan
        shown[1:3, np.isnan(shown[1:3]).any(axis=0)] = np.nan
    return dict(zip(names + ["mean", "sd"] * (not private or _may_show_moments(fit)), values.T))


def _may_show_moments(fit: "Fit") -> bool:
    """One group's lone reading counts too: that group's moments follow from those of all rows and the other groups."""
    return not any(map(disclosure.has_lone_reading, [fit, *fit.groups.values()]))


def _facts(fit: "Fit") -> dict[str, str]:
    facts = {} if fit.group is None else {"Group": str(fit.group)}
    if fit.condition:
        facts["Given"] = ", ".join(f"{name} = {figure(value)}" for name, value in fit.condition.items())
    facts["Rows"] = f"{fit.rows:,}"
    if round(fit.n) != fit.rows:
        facts["Effective sample size"] = f"{fit.n:,.0f}"
    facts["Noise"] = law_in_words(fit.noise_description)
    facts["Method"] = fit.method + (", with independent columns" if fit.parts else "")
    if fit.covariates:
        facts["Covariates"] = ", ".join(fit.covariates)
    if fit.components:
        facts["Method"] += ", with " + ("one normal law" if fit.components == 1 else f"{fit.components} normal laws")
    if any(fit.transforms):
        facts["Scale"] = ", ".join(map(scale_in_words, fit.transforms[:12]))
        facts["Scale"] += " (chosen from the data)" * ("transform" not in fit.options)
    if fit.dimension == 1 and fit.point_mass and not fit.parent:
        facts[f"Exactly {figure(fit.options.get('point_mass', 0))}"] = percent(fit.point_mass)
    if fit.traits.one_bandwidth and not fit.parent:
        how = "as given" if "bandwidth" in fit.options else "chosen from the data"
        scale = ", on the transformed scale" if any(fit.transforms) else ""
        facts["Bandwidth"] = f"{', '.join(f'{h:.3g}' for h in fit.bandwidth[:12])} ({how}{scale})"
    return facts


def _data_notes(fit: "Fit", private: bool) -> list[str]:
    notes = [fit.derivation] * bool(fit.derivation)
    for piece, columns in fit.pieces:
        counts, prefix = piece.row_counts, f"{piece.sample.names[0]}: " if fit.parts else ""
        notes += [f"{_rows(count)} {why} left out." for why, count in counts.left_out.items()]
        if counts.partial:
            notes.append(
                f"{prefix}{_rows(counts.partial)} with a missing cell or an infinite error bar kept, using the other "
                "cells."
            )
        # A mixture gives a far row a normal law of its own, and only the column's own fit can tell which it is.
        for own in map(piece.alone, columns) if fit.components else [piece]:
            if own.outliers.count:
                values = "" if private else f": {_named(own)}"
                notes.append(
                    f"{prefix if own is piece else f'{own.sample.names[0]}: '}{_rows(own.outliers.count)} far outside "
                    f"the rest kept as read, with no correction{values}. Such values sway the mean and sd; if they are "
                    "slips or codes for missing, make them NaN."
                )
        for j, quantity in piece.sample.prepared.learned.items():
            scale, name = piece.frame.columns[j], piece.sample.names[j] if fit.full.dimension > 1 else "a reading"
            notes += _shifts(quantity, scale) + _effects(quantity, scale, name)
        notes += [prefix + note for note in piece.estimate.notes]
    if fit._job.options.fallback:
        notes.append("The kernel method was used, since a likelihood fit of three or more columns needs normal noise.")
    notes += [f"Group {label} could not be fitted. {why}" for label, why in fit.unfitted_groups.items()]
    return list(dict.fromkeys(notes))


def _shifts(quantity: Quantity, scale: Scale) -> list[str]:
    """The occasions that read plainly higher or lower than the reference."""
    sizes, reference = np.abs(quantity.shifts), quantity.labels[quantity.reference]
    plain = np.flatnonzero(sizes > quantity.sd * max(0.01, 2 / np.sqrt(quantity.count / len(sizes))))
    return [
        f"{quantity.labels[k]} reads {_shift(quantity.shifts[k], scale)} than {reference}, and was moved to match it."
        for k in plain
    ]


def _effects(quantity: Quantity, scale: Scale, name: str) -> list[str]:
    """What each covariate of an occasion does to a reading. A group's fit takes the effects of all rows as known."""
    usual, notes = quantity.model.adjustment, []
    for covariate, mean, effect, error in zip(usual.names, usual.means, *quantity.effects):
        low, high = (_shift(effect + sign * 1.96 * error, scale).removeprefix("typically ") for sign in (-1, 1))
        interval = f" ({low} to {high})" if error else ""
        notes.append(
            f"For each unit of {covariate}, {name} is {_shift(effect, scale)}{interval}. That was taken out: usual "
            f"values are for a mean {covariate} of {mean:.3g}."
        )
    return notes


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _named(piece: ComponentFit) -> str:
    points = piece.outliers.points
    farthest = points[np.argsort(-np.abs(points).max(axis=1))[:_NAMED_OUTLIERS]]
    columns = [scale.reading(z) for scale, z in zip(piece.frame.columns, farthest.T)]
    shown = [", ".join(f"{value:.6g}" for value in point) for point in zip(*columns)]
    return ", ".join(shown if len(columns) == 1 else (f"({point})" for point in shown)) + (
        ", …" if len(points) > _NAMED_OUTLIERS else ""
    )


def _shift(shift: float, scale: Scale) -> str:
    side, transform = "higher" if shift > 0 else "lower", scale.transform
    if transform is not None and transform.power == 0 and not transform.shift:
        return f"{abs(np.expm1(shift)):.1%} {side}"
    size = abs(float(np.diff(scale.reading(np.array([0, shift / scale.scale])))[0]))
    return f"{'' if transform is None else 'typically '}{figure(size, size)} {side}"
