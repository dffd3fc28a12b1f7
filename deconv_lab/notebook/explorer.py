"""The rate explorer: sliders for smoothness, noise and dimension over the two papers' rates."""

from typing import Any

import ipywidgets as widgets

from deconv_lab.charts import rates
from deconv_lab.charts.marks import View
from deconv_lab.notebook.board import Board
from deconv_lab.notebook.canvas import Gestures, Picks
from deconv_lab.notebook.dial import NORMS, NormDial
from deconv_lab.notebook.kit import reveal
from deconv_lab.notebook.live import Live
from deconv_lab.notebook.runner import Step

_OPENING = {"alpha": 2.0, "beta": 1.0, "first_alpha": 2.0, "first_beta": 2.0, "dimension": 2}
_OPENING |= {"smoothness": 1.0, "r": 2, "p": 2, "theta": 1.0}
_ON_TAB = {
    "cdf": ("first_alpha", "first_beta", "alpha", "beta", "dimension"),
    "zones": ("smoothness", "dimension", "r", "p", "theta"),
}


class RateExplorer(Live):
    """A live picture of the rates of convergence. `settings` holds the sliders' values, and `view` what is drawn."""

    def __init__(self, tab: str = "cdf") -> None:
        if tab not in _ON_TAB:
            raise ValueError(f'tab must be "cdf" or "zones"; got {tab!r}.')
        super().__init__()
        self.settings: dict[str, Any] = {"tab": tab, **_OPENING}
        self.view = _view(self.settings)

    def __repr__(self) -> str:
        return " ".join(self.view.findings)

    def _prepare(self) -> None:
        self.view = _view(self.settings)

    def _build(self) -> list[widgets.Widget]:
        def control(name: str, kind: type, text: str = "", classes: str = "", **traits: Any) -> Any:
            traits |= {"value": self.settings[name], "description": text}
            self.controls[name] = self._kit.control(
                kind, f"{name} {classes}", lambda value: self._move(name, value), **traits
            )
            return self.controls[name]

        def norm(name: str, text: str) -> widgets.Widget:
            self._norms[name] = NormDial(
                self._kit, name, text, lambda value: self._move(name, value), self._status.fail
            )
            self.controls[name] = self._norms[name].widget
            return self.controls[name]

        self.controls: dict[str, Any] = {}
        self._norms: dict[str, NormDial] = {}
        tabs = [("CDF under noise", "cdf"), ("Density zones", "zones")]
        alpha: dict[str, Any] = {"min": 0, "max": 6, "step": 0.25}
        beta: dict[str, Any] = {"min": 0, "max": rates.MOST_BETA, "step": 0.05}
        sliders = (
            control("first_alpha", widgets.FloatSlider, "Smoothness α₁", **alpha),
            control("first_beta", widgets.FloatSlider, "Noise decay β₁", **beta),
            control("alpha", widgets.FloatSlider, "α of the others", **alpha),
            control("beta", widgets.FloatSlider, "β of the others", **beta),
            control("smoothness", widgets.FloatSlider, "Smoothness β", min=0.25, max=6, step=0.25),
            control("dimension", widgets.IntSlider, "Dimension d", min=1, max=rates.MOST_COLUMNS),
            norm("r", "Its norm r"),
            norm("p", "Error's norm p"),
            control("theta", widgets.FloatSlider, "Tail index θ", min=0.05, max=1, step=0.05),
        )
        self.board = Board(self._kit, Gestures(self._pick))
        return [
            control("tab", widgets.ToggleButtons, classes="tabs", options=tabs),
            self.board.widget,
            self._kit.box("settings", self._kit.box("sliders", *sliders), self._status.message),
        ]

    def _open(self) -> None:
        self._draw(self.view)

    def _still(self) -> tuple[View, str, str]:
        return self.view, "", repr(self)

    def _move(self, name: str, value: Any) -> None:
        self.settings = settings = self.settings | {name: value}
        self._status.say("")
        self._runner.submit(Step("Drawing", lambda: _view(settings), self._draw, self._status.fail))

    def _pick(self, picks: Picks) -> None:
        for (name, _), value in picks.items():
            if name in ("r", "p"):  # Their axes are in reciprocals.
                self._move(name, min(NORMS, key=lambda norm: abs(1 / norm - value)))
            else:
                step = self.controls[name].step
                self.controls[name].value = round(round(value / step) * step, 2)

    def _draw(self, view: View) -> None:
        self.view = view
        self.board.draw(view)
        for name, dial in self._norms.items():
            dial.place(self.settings[name])
        for name in _OPENING:
            reveal(self.controls[name], name in _ON_TAB[view.name])


def _view(settings: dict[str, Any]) -> View:
    if settings["tab"] == "cdf":
        # Rounded, since a slider's steps add up to a hair off β = ½, where the rate changes.
        return rates.cdf_rates_view(**{name: round(settings[name], 6) for name in _ON_TAB["cdf"]})
    theta = None if settings["theta"] == 1 else settings["theta"]
    return rates.zones_view(settings["smoothness"], settings["r"], settings["p"], settings["dimension"], theta)
