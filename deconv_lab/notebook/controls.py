"""The panel's tabs, sliders and menus. They report what the user does, and are set to match each snapshot."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from deconv_lab.charts import catalogue
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.selection import PENALTIES, multiple
from deconv_lab.methods import METHODS, estimator
from deconv_lab.notebook.dial import Dial
from deconv_lab.notebook.fitter import Snapshot
from deconv_lab.notebook.kit import Kit, reveal
from deconv_lab.options import CHOICES
from deconv_lab.results.wording import round_step

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

_TABS = {
    "distribution": "Distribution",
    "pairs": "Pairs",
    "groups": "Groups",
    "covariates": "Covariates",
    "regression": "Regression",
    "rows": "Rows",
    "criterion": "Criterion",
    "surface": "Bandwidth surface",
    "projection": "Projection",
    "check": "Check",
    "evidence": "Evidence",
}
_MENUS = {"method": "Method", "kernel": "Kernel", "projection": "Projection", "target": "Tuned for"}
_WORDS = {"l2": "L²", "l1": "L¹", "cdf": "CDF"}
_UNSMOOTHED = ("covariates", "regression", "rows")  # The views on which a bandwidth has no bearing.
_OWN = "as given"  # Stands for a kernel that has no name in the menu.


class ViewControls:
    """What to look at: the view, the columns, the threshold and the overlay."""

    def __init__(
        self,
        kit: Kit,
        fit: "Fit",
        show: Callable[..., None],
        update: Callable[..., None],
        pick: Callable[[dict[tuple[str, int], float]], None],
    ) -> None:
        self._kit, self._show = kit, show
        self._columns: tuple[int, ...] = ()
        self.tabs = kit.control(widgets.ToggleButtons, "tabs", self._tab)
        shapes = [("Share", "cdf"), ("Density", "density")]
        self.shape = kit.control(widgets.ToggleButtons, "switch", show, options=shapes)
        self.overlay = kit.control(widgets.Checkbox, "overlay", lambda on: show(overlay=on), indent=False)
        names = [(str(name), j) for j, name in enumerate(fit.names)]
        menus = {"Show": names, "against": [("nothing", -1), *names]} if fit.dimension > 1 else {}
        self.columns = [
            kit.control(widgets.Dropdown, "column", self._column, description=text, options=options)
            for text, options in menus.items()
        ]
        self.thresholds = [
            kit.control(widgets.FloatText, "number", lambda v, k=k: pick({("threshold", self._columns[k]): v}))  # type: ignore[misc]
            for k in range(min(fit.dimension, 2))
        ]
        self.side = kit.control(
            widgets.Dropdown, "side", lambda side: update(side=side), description="Count", options=CHOICES["side"]
        )
        self.row = kit.box("row", self.shape, *self.columns, kit.box("row", *self.thresholds), self.side, self.overlay)

    def _tab(self, tab: str) -> None:
        self._show(self.shape.value if tab == "distribution" else tab)

    def _column(self, _: int) -> None:
        first, second = (menu.value for menu in self.columns)
        if first == second:  # Choosing the other one's column swaps the two.
            self._show(columns=self._columns[::-1])
        else:
            self._show(columns=(first,) if second < 0 else (first, second))

    def match(self, snapshot: Snapshot) -> None:
        fit, focus, name, assign = snapshot.scene.fit, snapshot.state.focus, snapshot.view.name, self._kit.set
        answer, self._columns = name in ("cdf", "density"), focus.columns
        tabs = tuple((text, tab) for tab, text in _TABS.items() if tab in ("distribution", *snapshot.offered))
        if tabs != self.tabs.options and not (snapshot.awaits_kernel and self.tabs.options):
            assign(self.tabs, options=tabs)
        assign(self.tabs, value="distribution" if answer else name)
        if answer:
            assign(self.shape, value=name)
        other = "Kernel cross-check" if fit.traits.cross_checked else "Likelihood fit"
        assign(self.overlay, value=snapshot.scene.overlaid(focus), description=other)
        for menu, column in zip(self.columns, (*focus.columns, -1)):
            assign(menu, value=column)
        marked = answer or name in ("groups", "rows")
        assign(self.side, value=fit.side)
        reveal(self.side, marked and name != "rows")
        for k, field in enumerate(self.thresholds):
            reveal(field, k < len(focus.columns) and marked)
            if k < len(focus.columns):
                j = focus.columns[k]
                low, high = fit.limits[j]
                text = "Threshold" if k == 0 else "and"
                assign(field, value=float(focus.threshold[j]), step=round_step((high - low) / 100), description=text)
        reveal(self.shape, answer)
        reveal(self.overlay, answer and (snapshot.awaits_kernel or not fit.cross_check_refusal))
        reveal(self.row, marked or (bool(self.columns) and snapshot.view.triangle < fit.dimension))


class FitControls:
    """The options that change the estimate."""

    def __init__(
        self,
        kit: Kit,
        fit: "Fit",
        update: Callable[..., None],
        pick: Callable[[dict[tuple[str, int], float]], None],
    ) -> None:
        self._kit = kit
        self._columns: tuple[int, ...] = ()
        self.bandwidths = [
            Dial(kit, "bandwidth", 150, lambda h, k=k: pick({("bandwidth", self._columns[k]): h}))  # type: ignore[misc]
            for k in range(min(fit.dimension, 2))
        ]
        self.penalty = Dial(kit, "penalty", 100, lambda constant: pick({("penalty", 0): constant}))
        self.noise = Dial(kit, "noise", 40, lambda factor: update(noise_factor=factor))
        self.menus = {
            name: kit.control(widgets.Dropdown, f"menu-{name}", self._chooser(name, update), description=text)
            for name, text in _MENUS.items()
        }
        self._given = fit.options.get("kernel")
        self.blend = kit.control(
            widgets.Checkbox, "blend", lambda on: update(blend=on), description="Blend bandwidths", indent=False
        )
        self.sliders = kit.box("sliders", *(dial.widget for dial in (*self.bandwidths, self.noise, self.penalty)))
        self._aside = kit.text("aside hidden")
        self._aside.value = "Bandwidth and penalty are the kernel estimate's: moving one makes that the fit."
        self.row = kit.box("row", *self.menus.values(), self.blend, self._aside)
        for dial in (*self.bandwidths, self.penalty):
            reveal(dial.widget, False)

    def _chooser(self, name: str, update: Callable[..., None]) -> Callable[[str], None]:
        return lambda value: update(**{name: self._given if value == _OWN else value})

    def match(self, snapshot: Snapshot) -> None:
        fit, self._columns = snapshot.scene.fit, snapshot.state.focus.columns
        settings = snapshot.state.defaults | dict(snapshot.state.options)
        what_if = "What if the noise were smaller or larger than assumed?"
        self.noise.place(settings["noise_factor"], Axis("Noise size ×", 0, 2), what_if)
        reveal(self.noise.widget, snapshot.scene.noisy or "noise_factor" in fit.options)
        self._kit.set(self.blend, value=settings["blend"])
        reveal(self.blend, fit.traits.local_bandwidths)
        self._match_menus(snapshot, settings)
        if not snapshot.awaits_kernel or snapshot.view.name in _UNSMOOTHED:
            self._match_smoothing(snapshot)

    def _match_smoothing(self, snapshot: Snapshot) -> None:
        fit = snapshot.scene.fit
        kernel = None if fit.traits.cross_checked and snapshot.view.name in _UNSMOOTHED else snapshot.scene.kernel
        apart = snapshot.view.name == "groups" and "bandwidth" not in fit.options  # Each group then has its own.
        for k, dial in enumerate(self.bandwidths):
            reveal(dial.widget, kernel is not None and k < len(self._columns) and not apart)
            if kernel is not None and k < len(self._columns):
                j = self._columns[k]
                text = "Bandwidth" if fit.dimension == 1 else f"Bandwidth {'xy'[k]}"
                low, high = kernel.part(j).bandwidth_range[0] * (1.005, 1)  # Rounding must not go under the least.
                tooltip = f"How much the kernel estimate smooths {fit.names[j]}"
                dial.place(kernel.fit.bandwidth[j], Axis(text, low, high, log=True), tooltip)
        text = "Paper's penalty" if fit.options.get("penalty") == "paper" else "Penalty ×"
        penalties = Axis(text, PENALTIES[0], PENALTIES[-1], log=True)
        smoother = "A larger penalty makes the automatic choice smoother"
        self.penalty.place(multiple(fit, snapshot.state.focus), penalties, smoother)
        reveal(self.penalty.widget, kernel is not None or (fit.traits.local_bandwidths and not fit.parent))
        reveal(self._aside, kernel not in (None, snapshot.scene))

    def _match_menus(self, snapshot: Snapshot, settings: dict[str, Any]) -> None:
        fit, assign = snapshot.scene.fit, self._kit.set
        chosen: dict[str, Any] = {"method": fit.method}
        if fit.traits.one_bandwidth or (fit.traits.cross_checked and snapshot.view.name in catalogue.KERNEL_VIEWS):
            chosen |= {"kernel": settings["kernel"], "target": settings["target"]}
            if chosen["target"] == "cdf":
                chosen["projection"] = settings["projection"]
        joint = fit.full.pieces[0][0].dimension
        methods = [name for name in METHODS if name == "likelihood" or joint <= estimator(name).max_dimension]
        for name, menu in self.menus.items():
            reveal(menu, name in chosen)
            if name in chosen:
                own = name == "kernel" and not isinstance(self._given, str | None)
                values = methods if name == "method" else CHOICES[name]
                entries = tuple((_WORDS.get(value, value), value) for value in (*values, *[_OWN] * own))
                if entries != menu.options:
                    assign(menu, options=entries)
                assign(menu, value=chosen[name] if isinstance(chosen[name], str) else _OWN)
