"""Which views apply to a fit, and the way to ask for them."""

import copy
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.charts import corner, covariates, diagnostics, distribution, pointwise, regression, rows, selection
from deconv_lab.charts.marks import View
from deconv_lab.charts.scene import Focus, Scene

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

Builder = Callable[[Scene, Focus], View]
NamedBox = dict[str, list[float]]  # The lower and the upper end in each of two columns, by name.

_BOXES: "weakref.WeakKeyDictionary[Fit, NamedBox]" = weakref.WeakKeyDictionary()


def _of_kernel(build: Builder) -> Builder:
    """A view of the kernel estimate, whether that is the fit or its cross-check."""

    def labelled(scene: Scene, focus: Focus) -> View:
        assert scene.kernel is not None
        role = "" if scene.kernel is scene else " (the cross-check)"
        return replace(build(scene.kernel, focus), subject=f"Kernel estimate{role}")

    return labelled


KERNEL_VIEWS = {
    "criterion": _of_kernel(selection.criterion_view),
    "surface": _of_kernel(selection.surface_view),
    "projection": _of_kernel(diagnostics.projection_view),
}
_POINTWISE_VIEWS = {"criterion": pointwise.criterion_view, "surface": pointwise.surface_view}


def builders(fit: "Fit", cross_check: bool = True, *, single_rows: bool = False) -> dict[str, Builder]:
    """The views that apply to a fit, by name, in reading order.

    Without `cross_check`, that is not waited for. Only with `single_rows` may a view show a row of the data.
    """
    found: dict[str, Builder] = {"cdf": distribution.cdf_view, "density": distribution.density_view}
    if fit.dimension > 2 and not fit.parts:
        found["pairs"] = corner.corner_view
    if fit.groups:
        found["groups"] = distribution.groups_view
    if fit.covariates and not fit.parent:
        found["covariates"] = covariates.covariates_view
    if fit.regression:
        found["regression"] = regression.regression_view
    if fit.parent:  # The others show how the parent was fitted.
        return found
    if single_rows and not fit.condition and fit.noise_code != "NoNoise()":
        found["rows"] = rows.rows_view
    if fit.traits.one_bandwidth or (cross_check and fit.cross_check is not None):
        found |= KERNEL_VIEWS
    if fit.traits.local_bandwidths:
        found |= _POINTWISE_VIEWS
    found["check"] = diagnostics.check_view
    if selection.has_evidence(fit):
        found["evidence"] = selection.evidence_view
    return found


def left_out(fit: "Fit") -> str:
    """Why a fit lacks the kernel estimate's views, if its method would have them."""
    if fit.parent:
        return "The views of the smoothing, the checks and the rows belong to the fit that this one comes from."
    if fit.cross_check_refusal is None:
        return ""
    return (
        "There is no kernel estimate to cross-check this fit, so its criterion, bandwidth surface and projection are "
        f"left out. {fit.cross_check_refusal}"
    )


def opening(fit: "Fit") -> str:
    """The view that "distribution" stands for: the CDF, unless the fit is tuned for the density or needs a map."""
    density = fit.dimension > 1 or fit.traits.local_bandwidths or fit.options.get("target") == "density"
    return "density" if density else "cdf"


def resolve(fit: "Fit", name: str) -> str:
    """The name of a view that applies to the fit."""
    if name in KERNEL_VIEWS and left_out(fit):
        raise ValueError(left_out(fit))
    if name != "distribution" and name not in builders(fit, name in KERNEL_VIEWS, single_rows=True):
        choice = ", ".join(map(repr, ["distribution", *builders(fit, single_rows=True)]))
        raise ValueError(f'view must be one of {choice} for this fit (method="{fit.method}"); got {name!r}.')
    return opening(fit) if name == "distribution" else name


def focus_on(
    fit: "Fit",
    start: Focus | None = None,
    *,
    columns: int | str | Sequence[int | str] | None = None,
    threshold: ArrayLike | None = None,
    point: ArrayLike | None = None,
    box: ArrayLike | None = None,
    overlay: bool | None = None,
    intervals: bool = True,
) -> Focus:
    """The reader's choices, checked, over those of `start` or the defaults. See `view`."""
    if start is None:
        axes = [Scene(fit).axis(j) for j in range(fit.dimension)]
        middle = [axis.pick(float(axis.fraction(fit.observed.marginal([j]).ppf(0.5)))) for j, axis in enumerate(axes)]
        start = Focus(tuple(range(min(fit.dimension, 2))), np.array(fit.threshold, dtype=float), np.array(middle))
        start = replace(start, own_thresholds=fit.threshold_varies is not None)
        if own := box_of(fit):
            start = replace(start, columns=tuple(map(fit.place, own)), box=np.array([*own.values()]).T)
    chosen = start.columns
    if columns is not None:
        chosen = tuple(fit.place(c) for c in ([columns] if isinstance(columns, str | int | np.integer) else columns))
    if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
        raise ValueError(f"columns must be one column or two different ones; got {columns!r}.")
    corners = None if box is None else np.asarray(box, dtype=float)
    if corners is not None and not (len(chosen) == 2 and corners.shape == (2, 2) and (corners[0] < corners[1]).all()):
        raise ValueError(f"box needs a lower and an upper corner, in two columns on show; got {box!r}.")
    if box is None and threshold is None and chosen == start.columns:
        corners = start.box
    return Focus(
        chosen,
        _placed("threshold", threshold, start.threshold, chosen),
        _placed("point", point, start.point, chosen),
        corners,
        start.overlay if overlay is None else bool(overlay),
        intervals,
        start.penalty,
        start.own_thresholds and threshold is None,
    )


def named_box(fit: "Fit", focus: Focus) -> NamedBox | None:
    return None if focus.box is None else {fit.names[j]: side.tolist() for j, side in zip(focus.columns, focus.box.T)}


def box_of(fit: "Fit") -> NamedBox | None:
    return _BOXES.get(fit)


def with_box(fit: "Fit", box: Any) -> "Fit":
    """The same fit, but that its plots, its panel and its report open on a box, or on none."""
    if box is not None:
        try:
            sides = np.array([*box.values()] if isinstance(box, Mapping) else [], dtype=float)
        except (TypeError, ValueError):
            sides = np.empty(0)
        if sides.shape != (2, 2) or not np.isfinite(sides).all() or (sides[:, 0] >= sides[:, 1]).any():
            raise ValueError(
                f'box needs a range in each of two columns, as in {{"a": [1, 2], "b": [0, 5]}}; got {box!r}.'
            )
        box = {fit.names[fit.place(column)]: side.tolist() for column, side in zip(box, sides)}
    if box == box_of(fit):
        return fit
    fit = copy.copy(fit)
    if box is not None:
        _BOXES[fit] = box
    return fit


def view(fit: "Fit", name: str = "distribution", **choices: Any) -> View:
    """One view of a fit.

    Parameters
    ----------
    name : "distribution", or one of "cdf", "density", "pairs", "groups", "rows", "criterion", "surface", "projection",
        "check", "evidence", "covariates" and "regression"
    columns : one or two names or positions; by default the first two
    threshold : the value whose share is marked, one for each column on show
    point : where a pointwise fit's criterion is shown, one value for each column on show
    box : the lower and the upper corner of a region to outline on a map
    overlay : whether to draw a likelihood fit's cross-check (by default, yes), or the likelihood fit over another (no)
    intervals : whether to draw bands and the other slow parts
    """
    return builders(fit, name in KERNEL_VIEWS, single_rows=True)[resolve(fit, name)](
        Scene(fit), focus_on(fit, **choices)
    )


def views(fit: "Fit", **choices: Any) -> list[View]:
    """Every view that applies to a fit, in reading order, but for that of the rows. `choices` are those of `view`."""
    scene, focus = Scene(fit), focus_on(fit, **choices)
    return [build(scene, focus) for build in builders(fit).values()]


def _placed(name: str, given: ArrayLike | None, default: ArrayLike, columns: tuple[int, ...]) -> Array:
    """A value for every column: those given for the columns on show, and the default for the rest."""
    values = np.array(default, dtype=float)
    if given is not None:
        numbers = np.atleast_1d(np.asarray(given, dtype=float))
        if numbers.shape != (len(columns),) or not np.isfinite(numbers).all():
            raise ValueError(
                f"{name} needs one finite number for each of the {len(columns)} column(s) on show; got {given!r}."
            )
        values[list(columns)] = numbers
    return values
