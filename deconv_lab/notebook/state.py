"""All that a panel's user has set. The screen, the cell's text and the report are each made from one such state."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab.charts import catalogue
from deconv_lab.charts.scene import Focus
from deconv_lab.measurement.standardisation import TRANSFORMS
from deconv_lab.methods import estimator
from deconv_lab.options import STEERING, carried

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

TUNABLE = ("method", "target", "bandwidth", "kernel", "penalty", "projection", "blend", "noise_factor", "side")
_FOLLOWING = (*TUNABLE, "point_mass")  # The last has no control, but goes with its method.


@dataclass(frozen=True, eq=False)
class PanelState:
    """`options` change the estimate, and always name the method. `view` and `focus` say what to look at."""

    fit: "Fit"  # The one that the panel opened with.
    options: Mapping[str, Any]
    view: str
    focus: Focus

    @classmethod
    def opening(cls, fit: "Fit") -> "PanelState":
        return cls(
            fit, _options_of(fit), "regression" if fit.regression else catalogue.opening(fit), catalogue.focus_on(fit)
        )

    def refitted(self, **changes: Any) -> "PanelState":
        """With some options changed. A method's own tuning does not pass to another method.

        Any of the kernel method's own options turns a likelihood fit into a kernel fit.
        """
        options, focus, first = self.options, self.focus, _options_of(self.fit)
        method = carried(options, changes).get("method") or self.fit.refit(method=None).method
        if method != options["method"]:
            shared = {name: options.get(name) for name in ("noise_factor", "side")}
            options = (first if method == first["method"] else {}) | shared
        moved = carried(options, changes | {"method": method})
        if "bandwidth" not in moved:
            focus = replace(focus, penalty=None)
        elif not isinstance(options.get("penalty"), str | None):
            focus = replace(focus, penalty=options["penalty"])
        return replace(self, options=moved, focus=focus)

    def looking(self, **choices: Any) -> "PanelState":
        return replace(self, focus=replace(self.focus, **choices))

    def reset(self) -> "PanelState":
        """With the settings that the panel opened with, on the same view."""
        first = PanelState.opening(self.fit)
        columns = self.focus.columns if first.focus.box is None else first.focus.columns
        focus = replace(first.focus, columns=columns, point=self.focus.point, overlay=self.focus.overlay)
        return replace(self, options=first.options, focus=focus)

    @property
    def defaults(self) -> dict[str, Any]:
        """What the options that have a control stand at, when they are not set."""
        apart = self.fit.options.get("independent") and self.options.get("target") != "density"
        values: dict[str, Any] = {"target": "cdf", "penalty": 1, "noise_factor": 1, "side": "below"}
        values |= {"projection": "l1" if apart else "l2", "blend": self.options.get("penalty") != "paper"}
        return values | ({} if estimator(self.options["method"]).traits.local_bandwidths else {"kernel": "flat-top"})

    @property
    def transform(self) -> Any:
        """The option that keeps the scale that the panel opened with, since a bandwidth stops the data choosing one."""
        given, whole = self.fit.options, (self.fit.parent or self.fit).full
        if not whole.has_replicates or ("bandwidth" in self.options) == ("bandwidth" in given):
            return given.get("transform")
        names = {transform: name for name, transform in TRANSFORMS.items()}
        each = [names.get(transform, transform) if transform else False for transform in whole.transforms]
        return each[0] if len(set(each)) == 1 else each

    @property
    def arguments(self) -> dict[str, Any]:
        """The tunable options as plain values, with None for each that is at its default. The method is named."""
        values, defaults = {name: _plain(self.options.get(name)) for name in _FOLLOWING}, self.defaults
        return {name: None if value == defaults.get(name) else value for name, value in values.items()}

    @property
    def sets_threshold(self) -> bool:
        """Whether the threshold on screen is another than the cell would give. By default that follows the side."""
        if self.fit.threshold_varies:
            return not self.focus.own_thresholds
        turned = self.options.get("side", "below") != self.fit.side
        return turned or not np.array_equal(self.focus.threshold, self.fit.threshold)

    @property
    def settings(self) -> dict[str, Any]:
        """All that a cell must say to give this state: the arguments, the scale, the threshold and the box."""
        threshold = self.focus.threshold if self.sets_threshold else self.fit.options.get("threshold")
        box = catalogue.named_box(self.fit, self.focus)
        return self.arguments | {"transform": _plain(self.transform), "threshold": _plain(threshold), "box": box}

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that differ from those that the panel opened with."""
        focus = replace(self.focus, threshold=self.fit.threshold, own_thresholds=True)
        first = replace(self, options=_options_of(self.fit), focus=focus).settings | {"box": catalogue.box_of(self.fit)}
        changes = {name: value for name, value in self.settings.items() if value != first[name]}
        given = dict(self.fit.options)
        if "method" not in given and _is_tuned(given) and not _is_tuned(given | changes):
            changes["method"] = self.options["method"]  # The tuning that is taken out may be what chose the method.
        return changes


def _options_of(fit: "Fit") -> dict[str, Any]:
    return {name: value for name, value in fit.options.items() if name in _FOLLOWING} | {"method": fit.method}


def _is_tuned(options: Mapping[str, Any]) -> bool:
    return any(options.get(name) is not None for name in STEERING)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return _plain(value[0]) if len(value) == 1 else [_plain(item) for item in value]
    return value
