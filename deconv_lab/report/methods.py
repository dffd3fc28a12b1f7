"""How a fit was made: a paragraph for a paper, and the call and versions that reproduce it."""

import importlib.metadata
import platform
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

import deconv_lab
from deconv_lab.measurement.scheme import Scheme
from deconv_lab.measurement.standardisation import BoxCox
from deconv_lab.report.code import literal
from deconv_lab.results.derived import OWN_OPTIONS, Derived
from deconv_lab.results.fit import Fit
from deconv_lab.results.job import PerRow
from deconv_lab.results.mixture import MixtureComponent
from deconv_lab.results.wording import figure, law_in_words, percent

_MIXTURE_SOURCE = "Bovy, Hogg and Roweis, “Extreme deconvolution”."
# What a law prints in place of an array or a function, with the name of the argument if it has one.
_ABSENT = re.compile(r"(\w+=|'\w+': )?<(array|lambda|[\d,]+ errors)[^>]*>")
_LISTED = 8  # Columns or groups that a sentence names.


def paragraph(fit: Fit) -> str:
    """The methods section."""
    software = f"Computations used deconv_lab {versions()['deconv_lab']}."
    return " ".join([*_estimation(fit), *_intervals(fit), software])


def _estimation(fit: Fit) -> list[str]:
    if fit.parent:
        return [*_estimation(fit.parent), f"The results are for {fit.labels[0]}.", fit.derivation]
    method = _kernel if fit.traits.one_bandwidth else _pointwise if fit.traits.local_bandwidths else _likelihood
    return [*_data(fit), *_noise(fit), *method(fit), *_structure(fit)]


def reference(fit: Fit) -> str | None:
    if fit.parent:
        return reference(fit.parent)
    return _MIXTURE_SOURCE if fit.components else (fit.cross_check or fit).traits.source


def call(fit: Fit) -> str:
    """The call that made the fit. What has a value in each row is left for the reader to supply."""
    if isinstance(fit, Derived):
        own = ", ".join(f"{name}={literal(fit.options[name])}" for name in OWN_OPTIONS if name in fit.options)
        step = fit.derivation_code(literal) + f".refit({own})" * bool(own)
        supply = "# Supply: function, " if step.startswith(".derive") else "# Supply: "
        return call(fit.parent).replace("# Supply: ", supply, 1) + f"\nfit = fit{step}"
    law, supplied = _with_names(fit.noise_code)
    supplied = ["data", *supplied, *(name for name, value in fit.options.items() if isinstance(value, PerRow))]
    lines = ["data,", f"{law},"]
    lines += [f"{name}={name if isinstance(v, PerRow) else literal(v)}," for name, v in fit.options.items()]
    names = [*fit.names, *fit.condition]
    margin = "" if names == list(fit.full.names) else f".marginal({literal(names)})"
    margin += f".given(**{literal(dict(fit.condition))})" if fit.condition else ""
    text = "\n    ".join(["fit = deconvolve(", *lines]) + f"\n){margin}{_group(fit)}"
    if fit.regression:
        response = fit.regression.response
        extras = {"sd": response.sds, "below": response.sides < 0, "above": response.sides > 0}
        given = [name for name, values in extras.items() if values.any()]
        supplied += ["outcome", *(f"outcome_{name}" for name in given)]
        arguments = ["outcome", literal(response.family), *(f"{name}=outcome_{name}" for name in given)]
        text += f"\nregression = fit.regress({', '.join(arguments)})"
    used = [name for name in deconv_lab.__all__ if re.search(rf"\b{name}\(", text)]
    return f"from deconv_lab import {', '.join(used)}\n\n# Supply: {', '.join(supplied)}\n{text}"


def _with_names(law: str) -> tuple[str, list[str]]:
    """The law with a variable in place of each array or function, and those variables."""

    def stem(match: re.Match[str]) -> str:
        return match[1].strip("=': ") if match[1] else "function" if match[2] == "lambda" else "errors"

    totals, names = Counter(map(stem, _ABSENT.finditer(law))), list[str]()
    seen = Counter[str]()

    def variable(match: re.Match[str]) -> str:
        seen[name := stem(match)] += 1
        names.append(f"{name}_{seen[name]}" if totals[name] > 1 else name)
        return (match[1] or "") + names[-1]

    return _ABSENT.sub(variable, law), names


def _group(fit: Fit) -> str:
    """The code that picks a group's fit from the fit of all rows. A label such as a date is found by its text."""
    label = fit.group
    if label is None:
        return ""
    if isinstance(label, str | int | float | np.number | np.bool_):
        return f".groups[{literal(label)}]"
    return f"\nfit = {{str(label): each for label, each in fit.groups.items()}}[{literal(str(label))}]"


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for name in ("deconv_lab", "numpy", "scipy"):
        try:
            found[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found[name] = "(not installed: run from source)"
    return found


def _schemes(fit: Fit) -> list[Scheme]:
    return [scheme for piece, _ in fit.pieces if (scheme := piece.sample.prepared.plan.scheme)]


def _listed(items: list[str]) -> str:
    items = items if len(items) <= _LISTED else [*items[: _LISTED - 1], f"{len(items) - _LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _data(fit: Fit) -> Iterator[str]:
    kind = "joint distribution" if fit.dimension > 1 else "distribution"
    dropped = f", after leaving out {fit.dropped:,} with missing values" if fit.dropped else ""
    group = "" if fit.group is None else f" in the group {fit.group}"
    yield f"The {kind} of {_listed(list(fit.labels))}{group} was estimated from {fit.rows:,} rows{dropped}."
    if "counts" in fit.options:
        yield "Each row counted as often as it occurred."
    if "weights" in fit.options:
        yield f"Rows carried sampling weights, for an effective sample size of {fit.n:,.0f}."
    if fit.far:
        yield f"Rows far outside the rest ({fit.far:,}) were kept as read, with no correction."


def _scale(transform: BoxCox | None) -> str:
    if transform is None:
        return "original"
    if not transform.shift and transform.power in (0, 0.5):
        return "square-root" if transform.power else "logarithmic"
    return f"Box–Cox (power {transform.power:g}" + (f", shift {transform.shift:g})" if transform.shift else ")")


def _noise(fit: Fit) -> Iterator[str]:
    schemes = _schemes(fit)
    if not schemes or len(schemes) < len(fit.pieces) or schemes[0].additive:
        yield from _added_error(fit, repr(schemes[0].noise) if schemes else fit.noise_code)
    yield from dict.fromkeys(scheme.account for scheme in schemes)
    if fit.traits.cross_checked or fit.components:
        counted = (
            piece.alone(j) for piece, own in fit.pieces for j in own if piece.sample.prepared.plan.only(j).counted
        )
        yield from dict.fromkeys(note for each in counted for note in each.problem.model.notes)
    if (
        fit.traits.cross_checked
        and not fit.components
        and any(piece.problem.joint is not None for piece, _ in fit.pieces)
    ):
        yield "The distribution could depend on the size of a row's error, under a prior that shrinks that effect."


def _added_error(fit: Fit, law: str) -> Iterator[str]:
    scales = [_scale(column.transform) for column in fit.frame.columns]
    if not any(fit.transforms):
        where = ""
    else:
        where = f", on the {scales[0]} scale" if len(set(scales)) == 1 else f", on {_listed(scales)} scales in turn"
    yield f"Each reading was modelled as the true value plus an error{where}."
    if fit.has_replicates:
        scale = "" if "transform" in fit.options or "bandwidth" in fit.options else ", the Box–Cox power"
        yield (
            f"The law of the error, its skew included{scale} and any shifts between occasions were estimated by the "
            "likelihood of all the readings in each row."
        )
        if names := list(fit.pieces[0][0].sample.prepared.plan.adjust):
            yield f"So were the effects of {_listed(names)}, and usual values were averaged over occasions."
    if not all(fit.marginal(j).has_replicates for j in range(fit.dimension)):
        original = ", in the data's own units" if fit.options.get("noise_scale") == "original" else ""
        lead = "The errors were, by quantity," if law.startswith("{") else "The law of the error was taken to be"
        yield f"{lead} {law_in_words(law)}{original}."
    if fit.options.get("noise_factor", 1) != 1:
        yield f"The size of the error was then multiplied by {fit.options['noise_factor']:g}."
    if any(column.errors is not None for column in fit.frame.columns):
        yield "Results were carried back to the original scale as the mean reading that each value gives rise to."


def _penalty(fit: Fit) -> str:
    penalty = fit.options.get("penalty", 1)
    if penalty == "paper":
        return ", with the paper's own penalty"
    return "" if penalty == 1 else f", with {penalty:g} times the default penalty"


def _bandwidths(fit: Fit) -> str:
    return _listed([f"{h:.3g}" for h in fit.bandwidth]) + " on the transformed scale" * any(fit.transforms)


def _kernel(fit: Fit) -> Iterator[str]:
    density = fit.options.get("target") == "density"
    target = "density" if density else "distribution function"
    kernel = fit.options.get("kernel", "flat-top")
    kernel = f"the {kernel} kernel" if isinstance(kernel, str) else f"the kernel {literal(kernel)}"
    yield f"The {target} was obtained by deconvolution kernel estimation (Scricciolo), with {kernel}."
    sizes = _bandwidths(fit)
    subject = f"The bandwidth, {sizes}, was" if fit.dimension == 1 else f"The bandwidths, {sizes}, were"
    if "bandwidth" not in fit.options:
        yield f"{subject} chosen from the data by a Goldenshluger–Lepski rule{_penalty(fit)}."
    elif np.ndim(fit.options["bandwidth"]) == 2:
        yield f"The analyst set a bandwidth matrix, whose diagonal was {sizes}."
    else:
        yield f"{subject} set by the analyst."
    norm = {"l1": "L¹", "l2": "L²"}[fit.projection.norm]
    yield f"The estimate was then projected in {norm} onto the nearest proper distribution function."


def _pointwise(fit: Fit) -> Iterator[str]:
    yield (
        "The density was obtained by kernel estimation with a bandwidth for each point, chosen from the data by the "
        f"rule of Goldenshluger and Lepski{_penalty(fit)}."
    )
    if fit.noisy:
        yield "Deconvolution kernels removed the error."
    if fit.options.get("blend", fit.options.get("penalty") != "paper"):
        yield "Estimates whose criterion was near the least were blended, so that the result has no jumps."
    yield "The estimate was then made non-negative, with a total mass of one."


def _mixture(fit: Fit) -> Iterator[str]:
    piece = fit.pieces[0][0]
    assert isinstance(piece, MixtureComponent)
    names, estimate = piece.sample.names, piece.estimate
    heavy = " or, for replicates with heavy tails, as one of two normal laws"
    heavy *= any(fit.marginal(j).has_replicates for j in range(fit.dimension))
    yield (
        f"The true values were modelled as a mixture of multivariate normal laws ({fit.components} in all), fitted by "
        "penalised likelihood (Bovy, Hogg and Roweis). Components were split and merged for as long as each parameter "
        "gained two units of log likelihood."
    )
    rough = [names[j] for j in sorted(estimate.problem.units.bars.from_readings)]
    if rough:
        yield (
            f"The error bars of {_listed(rough)} were functions of the readings, which entered the mixture on a scale "
            "that made their errors about normal and of one size. Covariances were then moved towards the unbiased "
            "estimates that the readings give."
        )
    if len(rough) < len(names):
        yield f"A row's {'other errors were' if rough else 'error was'} taken as normal{heavy}."
    if alone := [name for name, margin in zip(names, estimate.margins) if margin.alone]:
        yield (
            f"For {_listed(alone)}, the mixture gave only the copula: each distribution came from a fit of that "
            "quantity alone, by the exact likelihood of its readings."
        )


def _likelihood(fit: Fit) -> Iterator[str]:
    yield from _mixture(fit) if fit.components else _families(fit)
    if fit.cross_check is not None:
        yield (
            "A deconvolution kernel estimate (Scricciolo), with its bandwidth chosen by a Goldenshluger–Lepski rule "
            f"({_bandwidths(fit.cross_check)}), served as a cross-check."
        )


def _families(fit: Fit) -> Iterator[str]:
    single = fit.pieces[0][0].dimension == 1
    yield (
        "Each row's likelihood was that of its readings, integrated over the density of the true values. Several "
        "models of that density were fitted by penalised likelihood: cubic B-splines for its logarithm at a range of "
        f"smoothness, {'densities with an unknown edge, ' * single}and mixtures of a few peaks. The fits were averaged "
        "by their marginal likelihood."
    )
    yield from _point_masses(fit)


def _point_masses(fit: Fit) -> Iterator[str]:
    """Those that the fit has, and one that the analyst asked about."""
    place = figure(fit.options.get("point_mass", 0))
    shares = {name: share for j, name in enumerate(fit.names) if (share := fit.marginal(j).point_mass)}
    if shares:
        sizes = _listed([percent(share) + f" of {name}" * (fit.dimension > 1) for name, share in shares.items()])
        yield f"A point mass at {place} was weighed by its evidence, and estimated at {sizes}."
    elif fit.options.get("point_mass", False) is not False:
        yield f"A point mass at {place} was weighed by its evidence, and left out of the estimate."


def _structure(fit: Fit) -> Iterator[str]:
    if "support" in fit.options:
        yield f"True values were confined to {literal(fit.options['support'])}."
    if fit.condition:
        values = _listed([f"{name} is {value:g}" for name, value in fit.condition.items()])
        yield f"The results are conditional: they hold where the true value of {values}."
    if fit.covariates:
        yield (
            f"The location and scale of one shared shape followed {_listed(list(fit.covariates))}, with curves and "
            "interactions shrunk by their evidence."
        )
    if fit.regression:
        response = fit.regression.response
        yield (
            f"The {response.family} regression of {response.name} on the true values was fitted by quasi-likelihood, "
            "integrating over each row's posterior."
        )
    if fit.parts:
        yield "The columns were assumed to be independent, so each was fitted alone."
    if fit.groups:
        how = "had its own shrunken effect" if "covariates" in fit.options else "was also fitted alone, in the same way"
        yield f"Each group ({_listed([str(label) for label in fit.groups])}) {how}."


def _intervals(fit: Fit) -> Iterator[str]:
    design = [name.replace("_", " ") for name in ("clusters", "strata", "replicate_weights") if name in fit.options]
    learned = (fit.parent or fit).has_replicates or "FromSample" in fit.noise_description
    yield (
        "Pointwise 95% intervals and simultaneous 95% bands were quantiles over draws of the whole distribution"
        + (f", following the survey's {' and '.join(design)}" if design else "")
        + ("; they include the uncertainty of the error's law." if learned else "; they take the error's law as known.")
    )
