"""The fits and views that answer a panel's state. There is no widget here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from deconv_lab.charts import catalogue, corner, regression
from deconv_lab.charts.catalogue import KERNEL_VIEWS
from deconv_lab.charts.distribution import headline
from deconv_lab.charts.marks import View
from deconv_lab.charts.scene import Scene
from deconv_lab.notebook.state import PanelState
from deconv_lab.results.draft import drafted

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

_DRAFTED = ("cdf", "density", "groups")  # The views that show nothing but distributions.


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A state, fitted and described."""

    state: PanelState
    scene: Scene
    view: View
    headline: str
    notes: tuple[str, ...]
    complete: bool  # False while the intervals, the cross-check and the notes are still to come.
    offered: tuple[str, ...]  # The views. Those of the cross-check may be among what is to come.
    origin: "Fit | None" = None  # If the scene's fit is a draft: the fit that it was carried over from.
    concerns: tuple[str, ...] = ()  # Those of the notes that speak against the fit.

    @property
    def draft(self) -> bool:
        """Whether the scene's fit only stands in for the true one, which is also still to come."""
        return self.origin is not None

    @property
    def awaits_kernel(self) -> bool:
        """Whether it is not yet known if there is a cross-check."""
        return self.scene.fit.traits.cross_checked and not self.complete and "criterion" not in self.offered

    @cached_property
    def fit(self) -> "Fit":
        """The fit, with the state's threshold and box."""
        fit, focus = self.scene.fit, self.state.focus
        if self.origin is not None:
            fit = self.origin.refit(noise_factor=self.state.arguments["noise_factor"])
        if self.state.sets_threshold:
            moved = fit.refit(threshold=dict(zip(fit.names, focus.threshold)))
            fit = moved.with_regression(fit.regression) if fit.regression else moved
        return catalogue.with_box(fit, catalogue.named_box(fit, focus))


class Fitter:
    """Answers states of one fit, keeping what the last answer worked out."""

    def __init__(self, opening: PanelState) -> None:
        self._first = self._last = (opening.arguments, Scene(opening.fit))

    def snapshot(self, state: PanelState, complete: bool) -> Snapshot:
        """Unless `complete`, slow parts such as bands are left out, if they are still to be worked out."""
        draft = None if complete else self._draft(state)
        scene = draft or self._scene(state)
        cross_check = complete or bool(scene.finished) or state.view in KERNEL_VIEWS
        builders = catalogue.builders(scene.fit, cross_check, single_rows=True)
        name = state.view if state.view in builders else catalogue.opening(scene.fit)
        key = (name, state.focus.columns, scene.overlaid(state.focus))
        focus = replace(state.focus, complete=complete or key in scene.finished)
        view, sentence = builders[name](scene, focus), headline(scene, focus)
        if name == "regression":
            sentence = regression.slopes(scene.fit)[focus.columns[0]]
        notes: tuple[str, ...] = ()
        concerns: tuple[str, ...] = ()
        if focus.complete:
            grouped, columns = name == "groups", tuple(corner.shown(scene, focus)) if view.triangle else focus.columns
            notes = scene.keep(("notes", columns, grouped), lambda: _notes(scene.part(*columns), grouped))
            concerns = () if grouped else tuple(scene.part(*columns).checks.concerns)
            if why := catalogue.left_out(scene.fit):
                notes += (why,)
            scene.finished.add(key)
        view = replace(view, findings=tuple(finding for finding in view.findings if finding != sentence))
        origin = None if draft is None else self._last[1].fit
        return Snapshot(state, scene, view, sentence, notes, focus.complete, tuple(builders), origin, concerns)

    def _draft(self, state: PanelState) -> Scene | None:
        """A quick stand-in, where only the size of the noise differs from the last fit's and the view needs no more."""
        arguments, (known, last) = state.arguments, self._last
        changed = [name for name, value in arguments.items() if value != known[name]]
        if changed != ["noise_factor"] or arguments == self._first[0] or state.view not in _DRAFTED:
            return None
        fit = drafted(last.fit, arguments["noise_factor"])
        return None if fit is None else Scene(fit)

    def _scene(self, state: PanelState) -> Scene:
        arguments, last = state.arguments, self._last
        for known, scene in (self._first, last):
            if known == arguments:
                return scene
        # From the last fit, since it has the most work to pass on. Every option is stated, so the path does not matter.
        options = {name: None if value is None else state.options[name] for name, value in arguments.items()}
        options |= {"transform": state.transform, "noise_scale": state.fit.options.get("noise_scale")}
        fit = last[1].fit.refit(**options)
        if regression := state.fit.regression:
            fit = fit.with_regression(type(regression)(fit, regression.response, regression.level))
        scene = Scene(fit, last[1])
        self._last = (arguments, scene)
        return scene


def _notes(fit: "Fit", grouped: bool = False) -> tuple[str, ...]:
    """The summary's notes, less the routine findings of the Check view; if `grouped`, those of each group."""
    if grouped:
        each = {label: " ".join(_notes(group)) for label, group in fit.groups.items()}
        notes = [f"{label}: {text}" for label, text in each.items() if text]
    else:
        routine = set(fit.checks.findings) - set(fit.checks.concerns)
        notes = [note for note in fit.summary().notes if note not in routine]
    if grouped or not fit.groups:  # With no group fitted, there is no Groups view to say so.
        notes += [f"{label}: This group has no fit. {why}" for label, why in fit.unfitted_groups.items()]
    return tuple(notes)
