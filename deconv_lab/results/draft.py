"""A stand-in for a refit at another size of noise, for a panel to draw while that size is being dragged."""

from contextlib import suppress
from dataclasses import replace

from deconv_lab.methods.likelihood import draft
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate, as_distribution
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.fit import Fit
from deconv_lab.results.job import Job


@single_threaded()
def drafted(fit: Fit, noise_factor: float | None) -> Fit | None:
    """Only its distribution and its groups' are of use; its `refit()` is exact.

    None unless it is a likelihood fit on cells that a draft `serves`, and no further model has been made from it.
    """
    job = fit._job
    if fit.parent or fit.condition or fit.regression or fit._adjusts or job.by_row or not fit.noisy:
        return None
    if not all(isinstance(piece.estimate, LikelihoodEstimate) and draft.serves(piece.problem) for piece in job.pieces):
        return None
    changed = job.changed({"noise_factor": noise_factor})
    _carry_over(job, changed)
    return Fit(changed, fit._columns, fit._whole)


def _carry_over(old: Job, new: Job) -> None:
    vars(new)["pieces"] = tuple(_piece(piece, new.options.noise_factor) for piece in old.pieces)
    for label, group in old.groups.items():
        with suppress(ValueError):  # A group that has no room for the noise is refused when it is asked for.
            _carry_over(group, new.groups[label])


def _piece(piece: ComponentFit, factor: float) -> ComponentFit:
    problem, frame = piece.problem, piece.sample.measured_at(factor).frame
    masses = draft.masses(problem, factor / piece.noise_factor)
    estimate = replace(piece.estimate, distribution=as_distribution(problem.grid.edges, masses, problem.grid.place))
    return replace(piece, frame=frame, estimate=estimate, noise_factor=factor)
