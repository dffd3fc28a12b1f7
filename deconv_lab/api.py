"""The one entry point."""

from typing import Any

from deconv_lab.results.fit import Fit
from deconv_lab.results.job import Job


def deconvolve(
    data: Any,
    noise: Any,
    *,
    method: str | None = None,
    target: str | None = None,
    bandwidth: Any = None,
    kernel: Any = None,
    penalty: float | str | None = None,
    projection: str | None = None,
    independent: bool = False,
    weights: Any = None,
    counts: Any = None,
    support: Any = None,
    transform: Any = None,
    grid: Any = None,
    blend: bool | None = None,
    point_mass: float | bool | None = None,
    noise_scale: str | None = None,
    noise_factor: float | None = None,
    reference: str | int | None = None,
    clusters: Any = None,
    strata: Any = None,
    replicate_weights: Any = None,
    groups: Any = None,
    covariates: Any = None,
    threshold: Any = None,
    side: str | None = None,
    units: Any = None,
) -> Fit:
    """Estimate the distribution of X from noisy readings Y = X + ε.

    Time is linear in the number of rows. A joint fit takes up to 20 columns if the noise is normal or learned from
    replicates, and otherwise 4 ("pointwise" 3); an independent fit, any number. A row counts for the cells that it has.
    None means the method's default.

    Parameters
    ----------
    data : list, array, series or table (pandas, polars, Arrow, astropy, xarray or Dask), of shape (n,) or (n, d)
        The readings. With replicates, a column for each repeat, or a dict of such tables for several quantities.
    noise : law, list of one law for each column, "replicates" or Replicates(...)
        Such as Normal(sd=0.5), Laplace(sd=table["error"]), Normal(var="column") or FromSample(blanks).
        A dict by name gives each quantity its own kind: {"sbp": "replicates", "age": NoNoise()}.
        For counts, limits and selected rows, see Binomial, Poisson, Censored and Selected.
    method : "likelihood", "kernel" or "pointwise"
        By default the likelihood, which is the most accurate; but the kernel method if one of its own options is given,
        or for three or four columns whose noise is not normal. "pointwise" suits a density with sharp and broad parts.
    target : "cdf" or "density"
        What the smoothing is tuned for.
    bandwidth : number, one for each column, or a matrix
        In the data's units, or the transform's. By default it is chosen by the Goldenshluger–Lepski rule.
    kernel : "flat-top", "second-order", "sinc" or HigherOrder(order), or one for each column
    penalty : number or "paper"
        A multiple of the rule's calibrated constant (more is smoother), or the paper's own rule.
    projection : "l2" or "l1"
        The norm in which the estimate is moved to the nearest true distribution.
    independent : bool
        Fit each column alone, and multiply.
    weights : one number for each row, or a column's name
        Sampling weights. A Series is matched to the data by index.
    counts : one whole number for each row, or a column's name
        How often each row occurred.
    support : (low, high), or one pair for each column
        Bounds on X, in the data's units. None is an open end.
    transform : "log", "sqrt", BoxCox(power, shift) or False, or one for each column
        The scale on which the noise is additive. Results are still in the data's units. With replicates the data
        choose it, unless it is False or a bandwidth is given.
    grid : whole number, or one for each column
        Nodes on each axis of the result.
    blend : bool
        For "pointwise": False gives the paper's exact choice at each point, which jumps.
    point_mass : number or False
        Where many true values may be exactly equal. By default a mass at 0 is considered, and weighed by its evidence.
    noise_scale : "transformed" or "original"
        The scale that a stated noise is on. Required with a transform, except for NoNoise().
    noise_factor : number
        Multiplies the size of the noise, to see how much the answer depends on it.
    reference : a column's name or position
        With replicates, the occasion that the others are shifted to match. By default the first.
    clusters, strata : one label for each row, or a column's name
        A survey's design, for the intervals.
    replicate_weights : ReplicateWeights(table, kind, fay)
        The same, for a survey that ships replicate weights.
    groups : one label for each row, a column's name, or a list of columns
        Also fit each group alone: see `Fit.groups` and `Fit.compare`.
    covariates : a frame, or names of columns
        What the distribution of X depends on, numeric or categorical: see `Fit.given`, `effects` and `regress`.
    threshold : number, one for each column, a dict by the groups' labels, or one for each row
        The value whose share the summary, the panel and the report give.
    side : "below" or "above"
        Which side of the threshold that share is on.
    units : text, or one for each column
        Units of measurement, for labels. By default the data's own.

    References
    ----------
    Scricciolo, "Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise filtering, and a
    1-Wasserstein equivalence".

    Goldenshluger and Lepski, "On adaptive minimax density estimation on ℝᵈ".

    Examples
    --------
    >>> import numpy as np
    >>> import deconv_lab as dl
    >>> rng = np.random.default_rng(0)
    >>> readings = rng.normal(10, 2, 20_000) + rng.laplace(0, 1, 20_000)
    >>> fit = dl.deconvolve(readings, dl.Laplace(scale=1))
    >>> print(f"{fit.cdf(8):.2f}, not {np.mean(readings <= 8):.2f}")
    0.16, not 0.20
    """
    given = {name: value for name, value in locals().items() if value is not None and name not in ("data", "noise")}
    if given.get("independent") is False:
        del given["independent"]
    return Fit(Job.start(data, noise, given))
