"""The three estimators."""

import importlib
from functools import cache

from deconv_lab.methods.base import Estimate

METHODS = ("kernel", "pointwise", "likelihood")


@cache
def estimator(method: str) -> type[Estimate]:
    """A method's class. Its module, and the parts of SciPy that it needs, load on first use."""
    found: type[Estimate] = getattr(
        importlib.import_module(f"{__name__}.{method}.estimate"), f"{method.title()}Estimate"
    )
    return found
