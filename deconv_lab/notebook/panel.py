"""The live panel of a fit."""

import base64
import itertools
from collections.abc import Callable
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from deconv_lab._types import Array
from deconv_lab.charts import catalogue
from deconv_lab.charts.axis import significant
from deconv_lab.charts.marks import View
from deconv_lab.notebook.board import Board
from deconv_lab.notebook.canvas import Gestures, Picks
from deconv_lab.notebook.controls import FitControls, ViewControls
from deconv_lab.notebook.fitter import Fitter, Snapshot
from deconv_lab.notebook.kit import flag, reveal
from deconv_lab.notebook.live import Live
from deconv_lab.notebook.runner import Runner, Step
from deconv_lab.notebook.state import TUNABLE, PanelState

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit


class Panel(Live):
    """Linked views of a fit, with controls that refit it. The fit that it was given never changes.

    `fit` is the fit on screen, and `changes` the settings in which it differs from the first. `update` and `show` do
    from code what the controls do. With `on_write`, a button passes it the changes, and shows the text that it returns.
    """

    def __init__(self, fit: "Fit", on_write: Callable[[dict[str, Any]], str | None] | None = None) -> None:
        super().__init__()
        self._on_write = on_write
        self._asked = PanelState.opening(fit)  # The latest state that was asked for,
        self._shown: Snapshot | None = None  # the latest that was answered,
        self._complete: Snapshot | None = None  # and the latest that was answered in full.
        self._fitter = Fitter(self._asked)
        self._waiting: dict[str, Callable[[], None]] = {}  # Buttons that were pressed before the answer was in.
        self._written: set[str] = set()

    def __repr__(self) -> str:
        return f"<Panel: {self._snapshot.headline}>"

    @property
    def _snapshot(self) -> Snapshot:
        return self._shown or self._answer_now(self._asked)

    @property
    def _state(self) -> PanelState:
        """What the next change starts from. A view that gave way to another does not come back by itself."""
        shown = self._shown
        return replace(self._asked, view=shown.view.name) if shown and shown.state is self._asked else self._asked

    @property
    def fit(self) -> "Fit":
        """The fit on screen."""
        return self._snapshot.fit

    @property
    def view(self) -> View:
        """What is drawn, as plain data."""
        return self._snapshot.view

    @property
    def changes(self) -> dict[str, Any]:
        """The arguments of `deconvolve` that were changed here, and `box`. None means a return to the default."""
        return self._snapshot.state.changes

    def update(self, **options: Any) -> None:
        """Refit and redraw, with other values of the options that have a control, such as `method` or `bandwidth`."""
        if unknown := [name for name in options if name not in TUNABLE]:
            raise TypeError(f"A panel can change {', '.join(TUNABLE)}; got {unknown[0]!r}. Use fit.refit for others.")
        self._answer_now(self._state.refitted(**options))

    def show(self, view: str | None = None, **choices: Any) -> None:
        """Turn to another view, or change `columns`, `threshold`, `point`, `box` or `overlay`, as in `fit.plot`."""
        state = self._state
        fit = (self._snapshot if self._snapshot.state is self._asked else self._answer_now(state)).scene.fit
        name = state.view if view is None else catalogue.resolve(fit, view)
        self._answer_now(replace(state, view=name, focus=catalogue.focus_on(fit, state.focus, **choices)))

    def close(self) -> None:
        if self._root is not None and self._complete is not None:
            self._saver.stop()
            self._waiting.clear()
            self._shown, self._asked = self._complete, self._complete.state
        super().close()

    def _build(self) -> list[widgets.Widget]:
        kit, fit, status = self._kit, self._asked.fit, self._status
        self._saver = Runner(status.work)  # Its own, so that a drag does not displace a report.
        self._headline, self._notes = kit.text("headline"), kit.text("notes")
        self._spacer = kit.text("spacer")  # The longest headline so far, unseen, so that no chart moves amid a drag.
        self.viewpoint = ViewControls(kit, fit, self._look, self._refit, self._pick)
        self.board = Board(kit, Gestures(self._pick, self._box, lambda why: status.say(escape(why), error=True)))
        self.tuning = FitControls(kit, fit, self._refit, self._pick)
        buttons = {
            "automatic": (self._automatic, "Automatic bandwidth", "Return to the automatic choice"),
            "reset": (lambda: self._ask(self._state.reset()), "Reset", "Return to the fit that the panel opened with"),
            "write": (
                lambda: self._when_complete("Nothing was written.", self._write),
                "Write to cell",
                "Put these settings in the cell, so that it reproduces them",
            ),
            "report": (
                lambda: self._when_complete("No report was saved.", self._report),
                "Save report",
                "Save this fit as one HTML file beside the notebook",
            ),
        }
        self.buttons = {name: kit.button(name, *button) for name, button in buttons.items()}
        reveal(self.buttons["write"], self._on_write is not None)
        actions = kit.box("row actions", *self.buttons.values(), status.progress, status.stop)
        settings = kit.box("settings", self.tuning.sliders, self.tuning.row, actions, status.message)
        top = kit.box("top", self._headline, self._spacer)
        return [top, self.viewpoint.tabs, self.viewpoint.row, self.board.widget, settings, self._notes]

    def _prepare(self) -> None:
        self._shown = self._shown or self._fitter.snapshot(self._asked, complete=False)

    def _finish(self) -> None:
        try:
            if self._complete is None:
                self._answer_now(self._asked)
        except BaseException:
            self._shown = None
            self.close()
            raise

    def _open(self) -> None:
        self._draw(self._snapshot)

    def _still(self) -> tuple[View, str, str]:
        snapshot = self._answer_now(self._asked)
        summary, view = snapshot.fit.summary(), snapshot.view
        if snapshot.state.focus.box is not None:
            view = replace(view, findings=(snapshot.headline, *view.findings))
        return view, summary._repr_html_(), str(summary)

    # From a state to a picture

    def _ask(self, state: PanelState) -> None:
        def failed(error: Exception) -> None:
            if state is self._asked:
                self._status.fail(error, self._go_back())

        self._asked = state
        self._status.say("")
        self._runner.submit(
            Step("Fitting", lambda: self._fitter.snapshot(state, complete=False), self._draw, failed),
            Step("Adding intervals and comparisons", lambda: self._fitter.snapshot(state, True), self._draw, failed),
        )

    def _answer_now(self, state: PanelState) -> Snapshot:
        """For calls from code, which wait for their answer and raise their errors."""
        if self._complete is not None and self._complete.state is state is self._asked:
            return self._complete
        if self._root is not None:
            self._runner.stop()
        try:
            snapshot = self._fitter.snapshot(state, complete=True)
        except BaseException:
            if self._root is not None and self._complete is not None:
                self._status.say(self._go_back())
            raise
        self._asked, self._shown, self._complete = state, snapshot, snapshot
        if self._root is not None:
            self._draw(snapshot)
        return snapshot

    def _draw(self, snapshot: Snapshot) -> None:
        self._shown, current = snapshot, snapshot.state is self._asked  # Otherwise the controls are ahead of it.
        self._headline.value = escape(snapshot.headline)
        self._spacer.value = max(self._spacer.value, self._headline.value, key=len)
        flag(self._headline, "provisional", not snapshot.complete)
        self.board.draw(snapshot.view, current)
        self._notes.value = _footnotes(snapshot) if snapshot.complete else "Intervals and checks follow…"
        if current:
            self._match(snapshot)
        if snapshot.complete:
            self._complete = snapshot
            while current and self._waiting:
                self._waiting.popitem()[1]()

    def _match(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.viewpoint.match(snapshot)
        self.tuning.match(snapshot)
        reveal(self.buttons["automatic"], snapshot.scene.fit.traits.one_bandwidth and not snapshot.scene.fit.parent)
        self.buttons["automatic"].disabled = "bandwidth" not in state.options
        self.buttons["reset"].disabled = not state.changes

    def _go_back(self) -> str:
        """Return to the last complete fit, and tell what was left undone."""
        assert self._complete is not None
        undone, self._waiting = " ".join(self._waiting), {}
        self._asked = self._complete.state
        self._draw(self._complete)
        return undone

    def _when_complete(self, otherwise: str, action: Callable[[], None]) -> None:
        if self._snapshot.complete and self._snapshot.state is self._asked:
            action()
        else:
            self._waiting[otherwise] = action

    def _stop(self) -> None:
        super()._stop()
        self._saver.stop()
        self._status.say(f"Stopped. {self._go_back()}".strip())

    # What the user does

    def _look(self, view: str | None = None, **choices: Any) -> None:
        if "columns" in choices:
            choices["box"] = None
        self._ask(replace(self._state, view=view or self._state.view).looking(**choices))

    def _refit(self, **options: Any) -> None:
        self._ask(self._state.refitted(**options))

    def _box(self, box: Array | None) -> None:
        self._ask(self._state.looking(box=box))

    def _pick(self, picks: Picks) -> None:
        state, fit = self._state, self._snapshot.scene.fit
        for (name, column), value in picks.items():
            if name in ("threshold", "point"):
                values = getattr(state.focus, name).copy()
                values[column] = value
                state = state.looking(**{name: values})
                state = state.looking(box=None, own_thresholds=False) if name == "threshold" else state
            elif name == "bandwidth":
                widths = state.options.get("bandwidth")
                widths = [significant(h) for h in (widths if isinstance(widths, tuple) else fit.full.bandwidth)]
                widths[fit.full.place(fit.names[column])] = value
                state = state.refitted(bandwidth=tuple(widths))
            elif len(picks) > 1:  # A cell of the surface: its bandwidth is fitted, and its penalty looked at.
                state = state.looking(penalty=value)
            else:
                state = state.refitted(penalty=value, bandwidth=None)
        self._ask(state)

    def _automatic(self) -> None:
        state = self._state
        self._ask(state.refitted(bandwidth=None, penalty=state.focus.penalty or state.fit.options.get("penalty")))

    def _write(self) -> None:
        try:
            self._keep(self._snapshot.state)
        except Exception as error:
            self._status.fail(error)

    def _keep(self, state: PanelState) -> None:
        """Pass on the changes, and undo those that were written earlier and have been taken back since."""
        changes = {name: state.settings[name] for name in sorted(self._written)} | state.changes
        reply = self._on_write(changes) if self._on_write else None
        self._written |= changes.keys()
        self._status.say(escape(reply or "The settings were written."))
        self._retake()  # So that a saved notebook shows what its cell now says.

    def _report(self) -> None:
        from deconv_lab.report.html import render

        def save(page: bytes) -> None:
            path, address = _save(page), f"data:text/html;base64,{base64.b64encode(page).decode()}"
            self._status.say(f'Saved as {escape(str(path))}. <a download="{path.name}" href="{address}">Download</a>')

        snapshot = self._snapshot
        self._status.say("")
        self._saver.submit(
            Step("Writing the report", lambda: render(snapshot.fit).encode(errors="replace"), save, self._status.fail)
        )


def _footnotes(snapshot: Snapshot) -> str:
    """The notes that the view does not give: a list of those that speak against the fit, and then the others."""
    notes = [note for note in snapshot.notes if note not in snapshot.view.findings]
    concerns = "".join(f"<li>{escape(note)}</li>" for note in notes if note in snapshot.concerns)
    parting = "<br>" if snapshot.view.name == "groups" else " "
    others = parting.join(escape(note) for note in notes if note not in snapshot.concerns)
    return f'<div class="dl-concerns"><b>Read with care.</b><ul>{concerns}</ul></div>' * bool(concerns) + others


def _save(page: bytes) -> Path:
    """Write the report under the first free name, so that no earlier file is lost."""
    names = (Path.cwd() / f"report{f'-{k}' if k > 1 else ''}.html" for k in itertools.count(1))
    path = next(name for name in names if not name.exists() and not name.is_symlink())
    with path.open("xb") as file:
        file.write(page)
    return path
