"""What a panel's user asks for, and the fits and views that answer it. There is no widget here."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab.charts import catalogue
from deconv_lab.charts.distribution import headline
from deconv_lab.charts.marks import View
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.options import carried

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

TUNABLE = ("method", "target", "bandwidth", "kernel", "penalty", "projection", "blend", "noise_factor")


@dataclass(frozen=True, eq=False)
class Wish:
    """The tunable options that are set, and what to look at."""

    options: dict[str, Any]
    view: str
    focus: Focus

    def moved(self, **options: Any) -> "Wish":
        """With the options that a refit would have."""
        return replace(self, options=carried(self.options, options))

    def looking(self, **choices: Any) -> "Wish":
        return replace(self, focus=replace(self.focus, **choices))


@dataclass(frozen=True, eq=False)
class Frame:
    """The answer to a wish."""

    wish: Wish
    scene: Scene
    view: View
    headline: str
    notes: tuple[str, ...] | None  # The summary's, or None if they are yet to be worked out.


class Fitter:
    """Answers wishes about one fit, keeping what the last answer worked out."""

    def __init__(self, fit: "Fit") -> None:
        self.first = Scene(fit)
        options = {name: value for name, value in fit.options.items() if name in TUNABLE}
        self.opening = Wish(options, "distribution", catalogue.focus_on(fit))
        self._last = (options, self.first)

    def frame(self, wish: Wish, complete: bool) -> Frame:
        """Unless `complete`, slow parts such as bands are left out, if they are still to be worked out."""
        scene = self._scene(wish.options)
        builders = catalogue.builders(scene.fit)
        name = wish.view if wish.view in builders else catalogue.opening(scene.fit)
        overlay = wish.focus.overlay and scene.fit.method != "likelihood"
        key = (name, wish.focus.columns, overlay)
        focus = replace(wish.focus, overlay=overlay, complete=complete or key in scene.finished)
        view, notes = builders[name](scene, focus), None
        if focus.complete:
            notes = scene.keep(("notes", focus.columns), lambda: _notes(scene.part(*focus.columns)))
            scene.finished.add(key)
        return Frame(wish, scene, view, headline(scene, focus), notes)

    def _scene(self, options: dict[str, Any]) -> Scene:
        before, last = self._last
        if options is self.opening.options:
            return self.first
        if options is before:
            return last
        # From the last fit, since it has the most work to pass on. Every option is stated, so the path does not matter.
        scene = Scene(last.fit.refit(**{name: options.get(name) for name in TUNABLE}), last)
        self._last = (options, scene)
        return scene

    def changes(self, frame: Frame) -> dict[str, Any]:
        """The arguments in which a frame's fit differs from the first, as plain values. None is the default."""
        old, new = self.settings(None), self.settings(frame)
        return {name: value for name, value in new.items() if value != old[name]}

    def settings(self, frame: Frame | None) -> dict[str, Any]:
        """Every argument that a panel can change, as it is in a frame, or else in the first fit."""
        fit = (self.first if frame is None else frame.scene).fit
        values = {name: fit.options.get(name) for name in (*TUNABLE, "threshold")}
        if frame is not None and not np.array_equal(frame.wish.focus.threshold, self.first.fit.threshold):
            values["threshold"] = frame.wish.focus.threshold
        values["method"] = None if fit.method == "kernel" else fit.method
        return {name: _plain(value) for name, value in values.items()}


def _notes(fit: "Fit") -> tuple[str, ...]:
    """The summary's notes, less the routine findings of the Check view."""
    routine = set(fit.checks.findings) - set(fit.checks.concerns)
    return tuple(note for note in fit.summary().notes if note not in routine)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return _plain(value[0]) if len(value) == 1 else [_plain(item) for item in value]
    return value
