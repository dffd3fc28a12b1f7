"""A stand-in for a refit at another size of noise, for a panel to draw while that size is being dragged."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.methods.likelihood import draft
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate, as_distribution
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.fit import Fit
from deconv_lab.results.job import Job


@single_threaded()
def drafted(fit: Fit, noise_factor: float | None) -> Fit | None:
    """Only its distribution and its groups' are of use.

    None unless it is a likelihood fit on cells, and no further model has been made from it.
    """
    job = fit._job
    if fit.parent or fit.condition or fit.regression or job.by_row or not fit.noisy:
        return None
    if not all(isinstance(piece.estimate, LikelihoodEstimate) for piece in job.pieces):
        return None
    return Fit(_carried(fit.full, job.changed({"noise_factor": noise_factor})), fit._columns, fit._whole)


def _carried(old: Fit, new: Job) -> Job:
    """The `new` job with drafts for its fits, and so no need of covariates."""
    groups = dict(new.groups)
    for label, group in old.groups.items():
        with suppress(ValueError):  # A group that has no room for the noise is refused when it is asked for.
            groups[label] = _carried(group, groups[label])
    new = replace(new, given={name: value for name, value in new.given.items() if name != "covariates"}, groups=groups)
    pieces = [piece for piece, _ in old.pieces]
    starts = map(_in_cells, pieces, old._factors) if old._adjusts else (each.problem.average.masses for each in pieces)
    vars(new)["pieces"] = tuple(_piece(*each, new.options.noise_factor) for each in zip(pieces, starts))
    return new


def _in_cells(piece: ComponentFit, distribution: Distribution) -> Array:
    """A distribution of one column, as masses in the cells of that column's fit."""
    edges = piece.to_user(0, piece.problem.grid.edges[0])
    if piece.problem.grid.place is None:
        return np.diff(distribution.cdf(edges)) + 1e-12
    masses = np.diff(distribution.cdf(edges) - distribution.point_mass * (edges >= piece.place))
    return np.append(np.maximum(masses, 1e-12), distribution.point_mass)


def _piece(piece: ComponentFit, fitted: Array, factor: float) -> ComponentFit:
    problem, frame = piece.problem, piece.sample.measured_at(factor).frame
    masses = draft.masses(problem, fitted, factor / piece.noise_factor)
    estimate = replace(piece.estimate, distribution=as_distribution(problem.grid.edges, masses, problem.grid.place))
    return replace(piece, frame=frame, estimate=estimate, noise_factor=factor)
