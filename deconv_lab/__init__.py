"""The distribution of what you meant to measure, from noisy measurements. Start with `deconvolve`."""

import importlib
from typing import TYPE_CHECKING, Any

from deconv_lab import datasets
from deconv_lab.data.replicate_weights import ReplicateWeights
from deconv_lab.measurement.laws import (
    Correlated,
    ExpPower,
    FromCharacteristic,
    FromSample,
    Gamma,
    Laplace,
    Noise,
    NoNoise,
    Normal,
    StudentT,
    SymmetricGamma,
    Uniform,
)
from deconv_lab.measurement.occasions import Replicates
from deconv_lab.methods.binned.kernels import HigherOrder

if TYPE_CHECKING:
    from deconv_lab import theory
    from deconv_lab.api import deconvolve
    from deconv_lab.measurement.censored import Censored
    from deconv_lab.measurement.counts import Binomial, Poisson
    from deconv_lab.measurement.selected import Selected
    from deconv_lab.measurement.standardisation import BoxCox
    from deconv_lab.results.fit import Fit
    from deconv_lab.results.transport import wasserstein
    from deconv_lab.theory.simulation import simulate

__all__ = [
    "Binomial",
    "BoxCox",
    "Censored",
    "Correlated",
    "ExpPower",
    "Fit",
    "FromCharacteristic",
    "FromSample",
    "Gamma",
    "HigherOrder",
    "Laplace",
    "NoNoise",
    "Noise",
    "Normal",
    "Poisson",
    "ReplicateWeights",
    "Replicates",
    "Selected",
    "StudentT",
    "SymmetricGamma",
    "Uniform",
    "datasets",
    "deconvolve",
    "simulate",
    "theory",
    "wasserstein",
]

_ON_FIRST_USE = {
    "Binomial": "measurement.counts",
    "BoxCox": "measurement.standardisation",
    "Censored": "measurement.censored",
    "Fit": "results.fit",
    "Poisson": "measurement.counts",
    "Selected": "measurement.selected",
    "deconvolve": "api",
    "simulate": "theory.simulation",
    "wasserstein": "results.transport",
}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(importlib.import_module(f"deconv_lab.{_ON_FIRST_USE[name]}"), name)
    if name == "theory":
        return importlib.import_module("deconv_lab.theory")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("deconv_lab")
    raise AttributeError(f"module 'deconv_lab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext deconv_lab` calls."""
    from deconv_lab.notebook.magic import load

    load(shell)
