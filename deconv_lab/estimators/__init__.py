"""Each method as a short recipe over `core`."""

import importlib

from deconv_lab.estimators.base import Estimate

METHODS = ("kernel", "pointwise", "likelihood")


def estimator(method: str) -> type[Estimate]:
    """A method's class. Its module, and the parts of SciPy that it needs, load on first use."""
    found: type[Estimate] = getattr(importlib.import_module(f"{__name__}.{method}"), f"{method.title()}Estimate")
    return found
