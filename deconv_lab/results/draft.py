"""A stand-in for a slow refit at another size of noise, for a panel to draw while that size is being dragged."""

from dataclasses import replace

from deconv_lab.distributions.gridded import Distribution
from deconv_lab.methods.likelihood import draft
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate, on_knots
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.fit import Fit


@single_threaded()
def drafted(fit: Fit, noise_factor: float | None) -> Fit | None:
    """None unless this is a likelihood fit of two columns. Only its distribution is of use; `refit()` is exact."""
    piece = fit.pieces[0][0]
    if fit.parent or not (isinstance(piece.estimate, LikelihoodEstimate) and piece.dimension == 2):
        return None
    job = fit._job.changed({"noise_factor": noise_factor})
    factor = job.options.noise_factor
    model = piece.sample.measured_at(factor)
    distribution = Distribution(*on_knots(piece.problem.grid.edges, draft.masses(piece.problem, model), None))
    estimate = replace(piece.estimate, distribution=distribution)
    vars(job)["pieces"] = (replace(piece, frame=model.frame, estimate=estimate, noise_factor=factor),)
    return Fit(job, fit._columns, fit._whole)
