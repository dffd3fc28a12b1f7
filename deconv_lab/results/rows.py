"""Each row's corrected value: summaries of its posterior, in the user's units."""

from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.methods.likelihood.posterior import posteriors
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.component import ComponentFit

HEADINGS = ("mean", "sd", "lower", "upper", "p_above", "lfsr")


@single_threaded()
def table(fit: ComponentFit, prepared: Prepared, length: int, level: float, above: Array) -> Array:
    """The (headings, rows, d) summaries under a likelihood fit: NaN in rows that were left out.

    `above` has a (rows or 1, d) threshold.
    """
    result = np.full((len(HEADINGS), length, fit.dimension), np.nan)
    for places, values in fit.problem.model.rows(prepared).sum(partial(_summaries, fit, level, above)):
        result[:, places] = values
    return result


def _summaries(fit: ComponentFit, level: float, above: Array, block: Block) -> list[tuple[Array, Array]]:
    parts, places, cuts = [], block.places, fit.to_standard(above, range(fit.dimension))
    for rows, which, runs in posteriors(fit.problem, fit.problem.average.masses[None], block):
        values = [np.stack([_summary(fit, j, *own, level, cuts[0, j]) for j, own in enumerate(run)], 2) for run in runs]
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
