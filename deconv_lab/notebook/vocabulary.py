"""The words that have a meaning in a `%%deconv` cell."""

import inspect
from typing import Any

import deconv_lab
from deconv_lab.api import deconvolve
from deconv_lab.measurement.laws import LAWS

PARAMETERS = inspect.signature(deconvolve).parameters
SETTINGS = (*PARAMETERS, "box")  # The names that the body may assign.
NOISES = (*LAWS, "Replicates", "Binomial", "Poisson", "Censored", "Selected")
BUILDERS: dict[str, Any] = {name: getattr(deconv_lab, name) for name in (*NOISES, "HigherOrder", "BoxCox")}
FLAGS = ("--report", "--quiet", "--panel")
USAGE = "%%deconv [NAME] [--report FILE.html] [--quiet] [--panel NAME]"


def keywords(builder: str) -> list[str]:
    """The names of a law's, kernel's or transform's parameters."""
    parameters = inspect.signature(BUILDERS[builder]).parameters
    return [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_POSITIONAL]
