"""The papers' rates of convergence, and simulation studies to set beside them."""

from typing import Any

from deconv_lab.theory.rates import CdfRate, DensityRate, cdf_rate, density_rate

__all__ = ["CdfRate", "DensityRate", "cdf_rate", "density_rate", "explorer"]


def explorer(tab: str = "cdf") -> Any:
    """A live panel: sliders for smoothness, noise and dimension redraw the rates ("cdf") and the map of "zones".

    Parameters
    ----------
    tab : "cdf" or "zones"
        The one that it opens on.

    References
    ----------
    Scricciolo, "Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise filtering, and a
    1-Wasserstein equivalence".

    Goldenshluger and Lepski, "On adaptive minimax density estimation on ℝᵈ".

    Examples
    --------
    >>> import deconv_lab as dl
    >>> explorer = dl.theory.explorer("zones")
    """
    from deconv_lab.notebook.explorer import RateExplorer

    return RateExplorer(tab)
