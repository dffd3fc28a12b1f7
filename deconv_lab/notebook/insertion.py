"""What the Insert dialog offers, and the cell that its answers make. `labextension/src/picker.ts` draws the form."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from deconv_lab.api import deconvolve
from deconv_lab.notebook import frames
from deconv_lab.notebook.overwriting import require_free
from deconv_lab.notebook.parsing import parse_line, run_body
from deconv_lab.report.code import literal


@dataclass(frozen=True)
class Field:
    """A number to type, or a column: of numbers or of labels in the data's frame, or a sample from any frame."""

    label: str
    takes: Literal["number", "numbers", "labels", "sample"] = "number"


@dataclass(frozen=True)
class NoiseKind:
    """Each ticked column has its own `fields`, whose code fills the braces in `code`."""

    label: str
    code: str
    fields: tuple[Field, ...] = ()
    hint: str = "Tick columns, and give the noise in each one's own units."
    least: int = 1  # Columns to tick.


_SD, _SHAPE, _SCALE, _BARS = Field("Noise sd"), Field("Shape"), Field("Scale"), Field("Error bars", "numbers")
_ONE_SD = "Tick columns, and pick the column that holds each one's error bars, as one sd."
NOISE_KINDS = {
    "replicates": NoiseKind(
        "Repeated readings, a column each", '"replicates"', (), "Tick two or more columns that measure one thing.", 2
    ),
    "long": NoiseKind(
        "Repeated readings, a row each",
        "Replicates(subject={})",
        (Field("Subject", "labels"),),
        "Tick a column, and pick the one that says whose reading each row is.",
    ),
    "bars": NoiseKind("Error bars, normal", "Normal(sd={})", (_BARS,), _ONE_SD),
    "variances": NoiseKind(
        "Variances, normal",
        "Normal(var={})",
        (Field("Variances", "numbers"),),
        "Tick columns, and pick the column that holds the variance of each one's errors.",
    ),
    "laplace bars": NoiseKind("Error bars, Laplace", "Laplace(sd={})", (_BARS,), _ONE_SD),
    "unequal bars": NoiseKind(
        "Error bars, unequal",
        "Normal(sd_minus={}, sd_plus={})",
        (Field("Lower bars", "numbers"), Field("Upper bars", "numbers")),
        _ONE_SD,
    ),
    "sample": NoiseKind(
        "A control sample",
        "FromSample({})",
        (Field("Pure errors", "sample"),),
        "Tick columns, and pick for each a column of pure errors, such as blanks.",
    ),
    "Normal": NoiseKind("Normal, known sd", "Normal(sd={})", (_SD,)),
    "Laplace": NoiseKind("Laplace, known sd", "Laplace(sd={})", (_SD,)),
    "StudentT": NoiseKind("Student's t", "StudentT(df={}, scale={})", (Field("Degrees of freedom"), _SCALE)),
    "Uniform": NoiseKind("Uniform", "Uniform(width={})", (Field("Width"),)),
    "Gamma": NoiseKind("Gamma", "Gamma(shape={}, scale={})", (_SHAPE, _SCALE)),
    "SymmetricGamma": NoiseKind("Symmetric gamma", "SymmetricGamma(shape={}, scale={})", (_SHAPE, _SCALE)),
    "ExpPower": NoiseKind("Exponential power", "ExpPower(shape={}, scale={})", (_SHAPE, _SCALE)),
    "Binomial": NoiseKind(
        "Counts out of trials",
        "Binomial(trials={})",
        (Field("Trials", "numbers"),),
        "Tick the column of successes, and pick the one that holds the trials.",
    ),
    "Poisson": NoiseKind("Counts of events", "Poisson()", (), "Tick the column of counts."),
    "exposure": NoiseKind(
        "Counts of events, with exposure",
        "Poisson(exposure={})",
        (Field("Exposure", "numbers"),),
        "Tick the column of counts, and pick the one that holds the time at risk or the expected count.",
    ),
    "below": NoiseKind(
        "Detection limits, marked in a column",
        "Censored(Normal(sd={}), below={})",
        (_SD, Field("Below the limit", "labels")),
        "Tick one column, and pick the one that is true at its limits. Text such as “<0.5” is read with any noise.",
    ),
    "cut": NoiseKind(
        "Error bars; only readings above a cut were kept",
        "Selected(Normal(sd={}), chance=lambda y: y >= {})",
        (_BARS, Field("Cut")),
        "Tick one column, pick the one that holds its error bars, and give the least reading that could be kept.",
    ),
    "published": NoiseKind(
        "Error bars; significant results were favoured",
        "Selected(Normal(sd={}), chance=lambda y, sd: (abs(y) > 1.96 * sd).clip({}, 1))",
        (_BARS, Field("Chance if not significant")),
        "Tick the estimates, pick their standard errors, and give the chance that one with p > 0.05 was reported.",
    ),
    "NoNoise": NoiseKind("None: exact readings", "NoNoise()", (), "Tick columns."),
}
ROW_SETTINGS = {"groups": Field("Groups", "labels"), "weights": Field("Weights", "numbers")}
_WIDTH = 100  # Letters that a cell shows without scrolling.


def form(variables: Mapping[str, Any], taken: Sequence[str] = ()) -> dict[str, Any]:
    """The frames that hold numbers, newest first; the kinds of noise; and a name that no variable or cell has."""
    found = []
    for name, frame in reversed(list(variables.items())):
        if frames.is_frame(frame) and name.isidentifier() and not name.startswith("_"):
            columns = [frames.describe(frame, position) for position in range(len(frame.columns))]
            if any(column["numeric"] for column in columns):
                found.append({"name": name, "rows": len(frame), "columns": columns})
    names = (f"fit_{k}" if k > 1 else "fit" for k in itertools.count(1))
    return {
        "frames": found,
        "noises": {key: asdict(kind) for key, kind in NOISE_KINDS.items()},
        "settings": {key: asdict(field) for key, field in ROW_SETTINGS.items()},
        "name": next(name for name in names if name not in variables and name not in taken),
    }


def new_cell(
    variables: Mapping[str, Any],
    name: str,
    frame: str,
    columns: Sequence[Mapping[str, Any]],
    noise: str,
    settings: Mapping[str, Any],
    threshold: float | None = None,
    covariates: Sequence[int] = (),
) -> str:
    """The text of a cell that has been tried, and runs.

    Each of `columns` has a `position`, and `values` for the noise's fields. A value is a number, or for a column its
    frame's name and its position. `covariates` are positions in `frame`.
    """

    def code(field: Field, value: Any) -> str:
        if field.takes == "number":
            return literal(value)
        return frames.select(value[0], variables[value[0]], [value[1]], numbers=field.takes != "labels")

    if not name.isidentifier():
        raise ValueError(f"{name!r} cannot name a variable.")
    require_free(parse_line(name), variables)
    kind = NOISE_KINDS[noise]
    laws = [kind.code.format(*map(code, kind.fields, column["values"])) for column in columns]
    law = laws[0] if len(set(laws)) == 1 else _listed(laws)
    positions = [column["position"] for column in columns]
    limits = any(frames.has_limits(variables[frame], position) for position in positions)
    lines = [
        f"data = {frames.select(frame, variables[frame], positions, numbers=not limits)}",
        f"noise = Censored({law})" if limits and noise != "below" else f"noise = {law}",
        *(f"{key} = {code(ROW_SETTINGS[key], value)}" for key, value in settings.items() if value is not None),
        *([f"covariates = {frames.covariates(frame, variables[frame], covariates)}"] if covariates else []),
        *([] if threshold is None else [f"threshold = {literal(threshold)}"]),
    ]
    if any("pd.to_numeric" in line for line in lines):
        lines.insert(0, "import pandas as pd  # Text that is not a number is read as missing.")
    body = "\n".join(lines)
    fit = deconvolve(**run_body(body, variables))
    for each in (fit, *fit.groups.values()):
        each.headline()
    return f"%%deconv {name}\n{body}"


def _listed(laws: Sequence[str]) -> str:
    """A list, with a law on each line if they would not fit on one."""
    line = f"[{', '.join(laws)}]"
    return line if len(line) <= _WIDTH else "\n    ".join(["[", *(f"{law}," for law in laws)]) + "\n]"
