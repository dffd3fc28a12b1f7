"""The live panel of a fit."""

import base64
import itertools
from collections.abc import Callable
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts import catalogue
from deconv_lab.charts.axis import significant
from deconv_lab.charts.marks import View
from deconv_lab.notebook.board import Board
from deconv_lab.notebook.canvas import Picks
from deconv_lab.notebook.controls import Tuning, Viewpoint
from deconv_lab.notebook.fitter import TUNABLE, Fitter, Frame, Wish
from deconv_lab.notebook.kit import reveal
from deconv_lab.notebook.live import Live
from deconv_lab.notebook.runner import Runner, Step

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit


class Panel(Live):
    """Linked views of a fit, with controls that refit it. The fit that it was given never changes.

    `fit` is the fit on screen, and `changes` the arguments in which it differs from the first. `update` and `show` do
    from code what the controls do. With `on_write`, a button passes it the changes, and shows the text that it returns.
    """

    def __init__(self, fit: "Fit", on_write: Callable[[dict[str, Any]], str | None] | None = None) -> None:
        super().__init__()
        self._fitter, self._on_write = Fitter(fit), on_write
        self._wish = self._fitter.opening  # The latest that was asked for,
        self._shown: Frame | None = None  # and the latest that was answered.
        self._written: set[str] = set()

    def __repr__(self) -> str:
        return f"<Panel: {self._frame.headline}>"

    @property
    def _frame(self) -> Frame:
        if self._shown is None:
            self._shown = self._fitter.frame(self._wish, complete=False)
        return self._shown

    @property
    def fit(self) -> "Fit":
        """The fit on screen."""
        return _fit_of(self._frame)

    @property
    def view(self) -> View:
        """What is drawn, as plain data."""
        return self._frame.view

    @property
    def changes(self) -> dict[str, Any]:
        """The arguments of `deconvolve` that were changed here. None means a return to the default."""
        return self._fitter.changes(self._frame)

    def update(self, **options: Any) -> None:
        """Refit and redraw, with any of method, target, bandwidth, kernel, penalty, projection, blend, noise_factor."""
        if unknown := [name for name in options if name not in TUNABLE]:
            raise TypeError(f"A panel can change {', '.join(TUNABLE)}; got {unknown[0]!r}. Use fit.refit for others.")
        self._answer_now(self._wish.moved(**options))

    def show(self, view: str | None = None, **choices: Any) -> None:
        """Turn to another view, or change `columns`, `threshold`, `point` or `overlay`, which are as in `fit.plot`."""
        fit = self._frame.scene.fit
        focus = catalogue.focus_on(fit, self._wish.focus, **choices)
        name = self._wish.view if view is None else catalogue.resolve(fit, view)
        self._answer_now(replace(self._wish, view=name, focus=focus))

    def close(self) -> None:
        if self._root is not None:
            self._saver.stop()
            self._wish = self._wish if self._shown is None else self._shown.wish
        super().close()

    def _build(self) -> list[widgets.Widget]:
        kit, fit, status = self._kit, self._fitter.first.fit, self._status
        self._saver = Runner(status.work)  # Its own, so that a drag does not displace a report.
        self._headline, self._notes = kit.text("headline"), kit.text("notes")
        self.viewpoint = Viewpoint(kit, fit, self._look, self._pick)
        self.board = Board(kit, self._pick, self._box)
        self.tuning = Tuning(kit, fit, lambda **options: self._ask(self._wish.moved(**options)), self._pick)
        buttons = {
            "automatic": (self._automatic, "Automatic bandwidth", "Return to the automatic choice"),
            "reset": (self._reset, "Reset", "Return to the fit that the panel opened with"),
            "write": (self._write, "Write to cell", "Put these settings in the cell, so that it reproduces them"),
            "report": (self._report, "Save report", "Save this fit as one HTML file beside the notebook"),
        }
        self.buttons = {name: kit.button(name, *button) for name, button in buttons.items()}
        reveal(self.buttons["write"], self._on_write is not None)
        actions = kit.box("row actions", *self.buttons.values(), status.progress, status.stop)
        settings = kit.box("settings", self.tuning.sliders, self.tuning.row, actions, status.message)
        return [self._headline, self.viewpoint.tabs, self.viewpoint.row, self.board.widget, settings, self._notes]

    def _open(self) -> None:
        self._draw(self._frame)
        self._runner.submit(*self._steps(self._wish))

    def _still(self) -> tuple[View, str, str]:
        self._answer_now(self._wish)
        summary = self.fit.summary()
        return self.view, summary._repr_html_(), str(summary)

    # From a wish to a picture

    def _ask(self, wish: Wish) -> None:
        self._wish = wish
        self._status.say("")
        self._runner.submit(*self._steps(wish))

    def _steps(self, wish: Wish) -> tuple[Step, Step]:
        def failed(error: Exception) -> None:
            if wish is self._wish:
                self._go_back()
            self._status.fail(error)

        return (
            Step("Fitting", lambda: self._fitter.frame(wish, complete=False), self._draw, failed),
            Step("Adding intervals and comparisons", lambda: self._fitter.frame(wish, True), self._draw, failed),
        )

    def _answer_now(self, wish: Wish) -> None:
        """For calls from code, which wait for their answer and raise their errors."""
        if self._root is not None:
            self._runner.stop()
        self._shown = self._fitter.frame(wish, complete=True)
        self._wish = wish
        if self._root is not None:
            self._draw(self._shown)

    def _draw(self, frame: Frame) -> None:
        self._shown = frame
        self._headline.value = escape(frame.headline)
        self.board.draw(frame.view)
        if frame.notes is not None:
            notes = [note for note in frame.notes if note not in frame.view.findings]
            self._notes.value = escape(" ".join(notes))
        if frame.wish is self._wish:  # Otherwise the controls are ahead of the picture.
            self._match(frame)

    def _match(self, frame: Frame) -> None:
        self.viewpoint.match(frame)
        self.tuning.match(frame)
        fit, changed = frame.scene.fit, bool(self._fitter.changes(frame))
        reveal(self.buttons["automatic"], fit.method == "kernel")
        self.buttons["automatic"].disabled = fit.options.get("bandwidth") is None
        self.buttons["reset"].disabled = not changed
        self.buttons["write"].disabled = not (changed or self._written)

    def _go_back(self) -> None:
        self._wish = self._frame.wish
        self._match(self._frame)

    def _stop(self) -> None:
        super()._stop()
        self._saver.stop()
        self._go_back()
        self._status.say("Stopped.")

    # What the user does

    def _look(self, view: str | None = None, **choices: Any) -> None:
        if "columns" in choices:
            choices["box"] = None
        self._ask(replace(self._wish, view=view or self._wish.view).looking(**choices))

    def _box(self, box: Array | None) -> None:
        self._ask(self._wish.looking(box=box))

    def _pick(self, picks: Picks) -> None:
        wish = self._wish
        for (name, column), value in picks.items():
            if name in ("threshold", "point"):
                values = getattr(wish.focus, name).copy()
                values[column] = value
                wish = wish.looking(**{name: values}, box=None)
            elif name == "bandwidth":
                full = self._frame.scene.fit.full
                widths = wish.options.get("bandwidth")
                widths = [significant(h) for h in (widths if isinstance(widths, tuple) else full.bandwidth)]
                widths[full.place(self._frame.scene.fit.names[column])] = value
                wish = wish.moved(bandwidth=tuple(widths))
            else:
                wish = wish.moved(penalty=None if value == 1 else value, bandwidth=None)
        self._ask(wish)

    def _automatic(self) -> None:
        self._ask(self._wish.moved(bandwidth=None, penalty=self._fitter.opening.options.get("penalty")))

    def _reset(self) -> None:
        first = self._fitter.opening
        self._ask(replace(self._wish, options=first.options).looking(threshold=first.focus.threshold, box=None))

    def _write(self) -> None:
        """Pass on the changes, and undo those that were written earlier and have been taken back since."""
        self._go_back()
        settings = self._fitter.settings(self._frame)
        changes = {name: settings[name] for name in sorted(self._written)} | self.changes
        try:
            reply = self._on_write(changes) if self._on_write else None
            self._written |= changes.keys()
            self._status.say(escape(reply or "The settings were written."))
            self._retake()  # So that a saved notebook shows what its cell now says.
        except Exception as error:
            self._status.fail(error)

    def _report(self) -> None:
        def saved(path: Path) -> None:
            address = f"data:text/html;base64,{base64.b64encode(path.read_bytes()).decode()}"
            self._status.say(f'Saved as {escape(str(path))}. <a download="{path.name}" href="{address}">Download</a>')

        frame = self._frame
        self._status.say("")
        self._saver.submit(Step("Writing the report", lambda: _save(_fit_of(frame)), saved, self._status.fail))


def _fit_of(frame: Frame) -> "Fit":
    fit, threshold = frame.scene.fit, frame.wish.focus.threshold
    if np.array_equal(threshold, fit.threshold):
        return fit
    return frame.scene.keep(("threshold", *threshold), lambda: fit.refit(threshold=dict(zip(fit.names, threshold))))


def _save(fit: "Fit") -> Path:
    """Write the report under the first free name, so that no earlier one is lost."""
    names = (Path.cwd() / f"report{f'-{k}' if k > 1 else ''}.html" for k in itertools.count(1))
    path = next(name for name in names if not name.exists())
    fit.to_html(path)
    return path
