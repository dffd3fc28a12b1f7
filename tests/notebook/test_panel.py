"""The panel without a browser. With no event loop, each control is answered before it returns."""

import asyncio
import gc
import re
import types
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ipywidgets.widgets.widget import _instances

import deconv_lab as dl
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.methods.likelihood import fitting
from deconv_lab.notebook import live
from deconv_lab.notebook.canvas import SPAN
from deconv_lab.notebook.fitter import Fitter
from deconv_lab.notebook.panel import Panel
from deconv_lab.notebook.state import PanelState
from deconv_lab.report.html import render

NOISE = dl.Laplace(sd=0.7)
DATA = pd.DataFrame(np.random.default_rng(0).gamma(4, size=(1200, 3)), columns=["a", "<b>$b$</b>", "c"])
DATA += NOISE.rvs(DATA.size, rng=1).reshape(DATA.shape)


def fit_of(d=1, method="kernel", **options):
    return dl.deconvolve(DATA.iloc[:, :d], NOISE, method=method, **options)


@pytest.fixture
def opened():
    """Opens panels, and checks afterwards that closing them leaves no widget."""
    before, panels = set(_instances), []

    def open_panel(fit, **options):
        panels.append(Panel(fit, **options))
        assert panels[-1].widget
        assert message(panels[-1]) == ""
        return panels[-1]

    yield open_panel
    for panel in panels * 2:
        panel.close()
    assert set(_instances) <= before


def message(panel):
    return panel._status.message.value


def click(panel, chart, x, y):
    """As the browser reports a click, in fractions of a chart."""
    event = {"event": "element_click", "data": {"click_x": x * SPAN, "click_y": y * SPAN}}
    sheet = panel.board.canvases[chart]._pool["sheet",]
    sheet._handle_custom_msg(event, [])


def test_the_changes_reproduce_the_screen_and_the_first_fit_stays(opened):
    start = {"penalty": 2.0, "kernel": "sinc"}
    fit = fit_of(**start)
    bandwidth, panel, x = fit.bandwidth.copy(), opened(fit), np.linspace(0, 9, 19)
    tuning = panel.tuning
    assert panel.fit is fit
    assert panel.changes == {}
    moves = [
        (tuning.bandwidths[0].slider, 100),
        (tuning.noise.slider, 25),
        (tuning.menus["projection"], "l1"),
        (panel.viewpoint.thresholds[0], 2.5),
        (tuning.menus["target"], "density"),
        (tuning.penalty.slider, 70),
        (tuning.menus["method"], "pointwise"),
        (tuning.blend, False),
        (tuning.menus["method"], "likelihood"),
    ]
    for control, value in moves:
        earlier = panel.changes
        control.value = value
        assert message(panel) == ""
        assert panel.changes != earlier
        again = fit_of(**(start | panel.changes))
        np.testing.assert_allclose(panel.fit.cdf(x), again.cdf(x), atol=1e-9)
        assert panel.fit.headline() == again.headline() == panel._headline.value
    assert fit.bandwidth == bandwidth
    panel.buttons["reset"].click()
    assert panel.fit is fit
    assert tuning.menus["kernel"].value == "sinc"


def test_a_click_on_the_surface_refits_and_the_slider_follows(opened):
    fit = fit_of(2)
    panel = opened(fit)
    panel.viewpoint.tabs.value = "surface"
    (chart,) = panel.view.charts
    click(panel, 0, 0.6, 0.8)
    assert panel.fit.bandwidth == pytest.approx([chart.x.pick(0.6), chart.y.pick(0.8)])
    assert [dial.field.value for dial in panel.tuning.bandwidths] == panel.changes["bandwidth"]
    panel.buttons["automatic"].click()
    assert panel.changes == {}
    assert panel.fit.bandwidth == pytest.approx(fit.bandwidth)


def test_pairs_are_chosen_and_a_slider_moves_only_its_column(opened):
    fit = fit_of(3, independent=True)
    panel = opened(fit)
    panel.viewpoint.columns[0].value = 2
    assert [panel.view.charts[0].x.label, panel.view.charts[0].y.label] == ["c", "<b>$b$</b>"]
    assert "<b>" not in panel._headline.value + panel.board.canvases[0]._labels[1].value
    panel.tuning.bandwidths[0].field.value = 0.9
    assert panel.fit.bandwidth == pytest.approx([*fit.bandwidth[:2], 0.9], rel=0.005)
    panel.viewpoint.columns[0].value = 1  # The other one's column: they swap.
    assert panel.view.charts[0].y.label == "c"
    panel.viewpoint.columns[1].value = -1
    assert len(panel.view.charts) == 1


def test_a_marginal_has_a_panel(opened):
    panel = opened(fit_of(2).marginal(1))
    panel.tuning.bandwidths[0].field.value = 0.9
    panel.viewpoint.thresholds[0].value = 3
    assert (panel.fit.bandwidth, panel.fit.threshold) == (pytest.approx([0.9]), [3])


def test_a_view_that_the_new_method_lacks_gives_way(opened):
    panel = opened(fit_of())
    panel.show("projection")
    for method in ("pointwise", "likelihood", "kernel"):  # And no later change of method moves it again.
        panel.tuning.menus["method"].value = method
        assert (panel.view.name, panel.viewpoint.tabs.value) == ("density", "distribution")


def hidden(widget):
    return "dl-hidden" in widget._dom_classes


def test_the_default_panel_has_the_kernel_estimates_views_and_its_controls_make_a_kernel_fit(opened):
    fit = fit_of(method=None)
    panel = opened(fit)
    assert "Kernel estimate (the cross-check)" in panel.board._legend.value
    assert panel.tuning.bandwidths[0].field.value == pytest.approx(fit.cross_check.bandwidth[0], rel=0.005)
    for name in ("criterion", "projection", "surface"):
        panel.viewpoint.tabs.value = name
        assert (panel.view.name, panel.view.subject, panel.fit) == (name, "Kernel estimate (the cross-check)", fit)
    click(panel, 0, 0.7, 0.5)
    assert (panel.view.name, panel.view.subject) == ("surface", "Kernel estimate")
    assert (panel.changes["method"], list(panel.changes)) == ("kernel", ["method", "bandwidth"])
    panel.buttons["reset"].click()
    assert panel.fit is fit
    panel.tuning.penalty.field.value = 2
    assert panel.changes == {"method": "kernel", "penalty": 2}


def test_the_first_picture_does_not_wait_for_the_kernel_estimate(monkeypatch):
    fit, fitted = fit_of(method=None), []
    monkeypatch.setattr(live, "display", lambda bundle, **_: fitted.append("_cross_check" in vars(fit)))
    panel = Panel(fit)
    panel._ipython_display_()
    assert fitted == [False, True]
    assert "criterion" in dict(panel.viewpoint.tabs.options).values()
    panel.close()


def test_without_a_cross_check_its_views_and_controls_give_way_to_the_reason(opened, monkeypatch):
    def refuse(*_):
        raise ValueError("It <cannot> be.")

    monkeypatch.setattr(KernelEstimate, "fit", refuse)
    panel = opened(fit_of(method=None))
    assert [tab for _, tab in panel.viewpoint.tabs.options] == ["distribution", "rows", "check", "evidence"]
    assert "are left out. It &lt;cannot&gt; be." in panel._notes.value
    assert "Kernel" not in panel.board._legend.value
    assert all(map(hidden, (panel.tuning.bandwidths[0].widget, panel.tuning.penalty.widget, panel.viewpoint.overlay)))
    with pytest.raises(ValueError, match="It <cannot> be"):
        panel.show("surface")


@pytest.mark.parametrize("start", [{}, {"bandwidth": 1.0}, {"transform": "log"}])
def test_a_panel_keeps_to_its_scale_and_writes_it_where_a_bandwidth_would_change_it(opened, start):
    rng = np.random.default_rng(0)
    days = np.exp(rng.normal(1, 0.4, (600, 1)) + rng.normal(0, 0.25, (600, 2)))
    fit = dl.deconvolve(days, "replicates", **start)
    panel, x = opened(fit), np.linspace(1, 7, 7)
    assert any(fit.transforms) == ("bandwidth" not in start)
    panel.update(bandwidth=None if "bandwidth" in start else 0.2)
    assert panel.fit.transforms == fit.transforms
    assert ("transform" in panel.changes) == ("transform" not in start)
    again = dl.deconvolve(days, "replicates", **(start | panel.changes))
    np.testing.assert_allclose(again.cdf(x), panel.fit.cdf(x), atol=1e-3)
    panel.update(bandwidth=start.get("bandwidth"))
    assert panel.changes == ({} if "bandwidth" in start else {"method": "kernel"})


def test_a_named_point_mass_goes_and_comes_back_with_its_method(opened):
    panel = opened(fit_of(method=None, point_mass=4))
    panel.update(bandwidth=0.8, noise_factor=0.9)
    assert panel.changes == {"method": "kernel", "bandwidth": 0.8, "noise_factor": 0.9, "point_mass": None}
    panel.update(method="likelihood")
    assert (panel.changes, panel.fit.options["point_mass"]) == ({"noise_factor": 0.9}, 4)


def test_the_side_is_a_setting_that_keeps_the_threshold(opened):
    fit = fit_of(method=None)
    panel = opened(fit)
    panel.viewpoint.side.value = "above"
    panel.update(method="kernel")
    assert panel.changes == {"method": "kernel", "side": "above", "threshold": fit.threshold[0]}
    assert panel._headline.value == panel.fit.headline() == fit_of(**panel.changes).headline()
    assert panel.view.charts[0].marks[-1].y == pytest.approx(panel.fit.sf(fit.threshold[0]))
    panel.buttons["reset"].click()
    assert (panel.fit, panel.viewpoint.side.value) == (fit, "below")


def test_each_group_has_its_own_threshold_until_one_is_set_for_all(opened):
    fit = fit_of(method=None, groups=np.arange(len(DATA)) % 2, threshold={0: 2, 1: 5})
    panel = opened(fit)
    panel.show("groups")
    assert (panel._headline.value, panel.changes) == (fit.headline(), {})
    assert panel.view.findings == tuple(f"{label}: {group.headline()}" for label, group in fit.groups.items())
    panel.viewpoint.thresholds[0].value = 3.5
    assert (panel._headline.value, panel.changes) == (panel.fit.headline(), {"threshold": 3.5})
    assert all("below 3.5" in finding for finding in panel.view.findings)
    panel.buttons["reset"].click()
    assert panel._headline.value == fit.headline()


@pytest.mark.parametrize("method", ["likelihood", "kernel"])
def test_a_derived_fit_has_a_panel_whose_controls_refit_its_parent(opened, method):
    def derived(**options):
        return fit_of(2, method, independent=True, **options).derive(lambda x: x.sum(axis=1), "total")

    panel = opened(derived())
    assert [tab for _, tab in panel.viewpoint.tabs.options] == ["distribution"]
    assert hidden(panel.tuning.bandwidths[0].widget)
    panel.viewpoint.shape.value = "density"
    panel.viewpoint.thresholds[0].value = 7
    panel.tuning.noise.field.value = 0.5
    assert message(panel) == ""
    assert panel._headline.value == panel.fit.headline() == derived(noise_factor=0.5).headline(7)


@pytest.mark.parametrize("d", [1, 2])
def test_a_regression_is_drawn_follows_the_noise_size_and_reaches_the_report(opened, d):
    outcome = DATA["a"] + np.random.default_rng(2).normal(size=len(DATA))
    regression = fit_of(d, method=None).regress(outcome.rename("y"))
    panel = opened(regression._shown())
    slope = regression.table.loc["a", "estimate"]
    said = re.match(r"For each extra unit of true a, the mean of y changes by (\S+) \(", panel._headline.value)
    assert float(said[1]) == pytest.approx(slope, abs=0.005)
    corrected = panel.view.charts[0].marks[-1]
    assert (np.diff(corrected.y) / np.diff(corrected.x) if d == 1 else corrected.x) == pytest.approx(slope)
    panel.update(noise_factor=0.5)
    panel.show(threshold=[3] * d)
    assert panel.fit.regression.table.loc["a", "estimate"] < slope
    page = render(panel.fit)
    assert panel._headline.value in page
    assert "regression = fit.regress(outcome" in page


def test_a_methods_tuning_stays_with_it(opened):
    panel = opened(fit_of(penalty=2))
    assert "dl-hidden" not in panel.tuning.penalty.widget._dom_classes
    panel.update(penalty=3, kernel="sinc", noise_factor=0.5)
    panel.update(method="pointwise")
    assert panel.changes == {"method": "pointwise", "penalty": None, "noise_factor": 0.5}
    panel.update(method="kernel")
    assert panel.changes == {"noise_factor": 0.5}


@pytest.mark.parametrize("start", [{}, {"kernel": "flat-top", "penalty": 1, "noise_factor": 1.0}])
def test_going_back_to_a_default_is_no_change(opened, start):
    fit = fit_of(**start)
    panel = opened(fit)
    menus, others = panel.tuning.menus, {"kernel": "sinc", "projection": "l1", "target": "density"}
    moves = [(menus[name], value) for name, value in (others | {"method": "pointwise"}).items()]
    for control, value in [*moves, (panel.tuning.noise.field, 0.5), (panel.tuning.penalty.field, 2)]:
        before, control.value = control.value, value
        assert not panel.buttons["reset"].disabled
        control.value = before
        assert panel.buttons["reset"].disabled
        assert panel.fit is fit


def test_a_click_on_a_blank_cell_of_the_surface_is_refused(opened):
    panel = opened(dl.deconvolve(DATA.iloc[:, :2], dl.Normal(sd=1), target="density"))
    panel.show("surface")
    click(panel, 0, 0.001, 0.001)
    assert "blank" in message(panel)
    assert panel.changes == {}


def test_a_click_on_the_surface_lands_in_its_row(opened):
    panel = opened(fit_of())
    panel.show("surface")
    (chart,) = panel.view.charts
    click(panel, 0, 0.7, float(chart.y.fraction(4)))
    used, automatic = panel.view.charts[0].marks[-2:]
    assert (used.x, used.y, panel.tuning.penalty.field.value) == (pytest.approx(chart.x.pick(0.7)), 4, 4)
    assert list(panel.changes) == ["bandwidth"]
    panel.buttons["automatic"].click()
    assert (panel.changes, panel.fit.bandwidth) == ({"penalty": 4}, pytest.approx([automatic.x]))


def test_a_fit_whose_intervals_fail_gives_way_to_the_last_whole_one(opened, monkeypatch):
    panel = opened(fit_of())
    panel.update(noise_factor=0.5)
    before = (panel._headline.value, panel._notes.value, panel.changes)

    def refuse(*_, **__):
        assert "follow" in panel._notes.value  # And not the earlier fit's notes.
        raise ValueError("Too much noise.")

    monkeypatch.setattr(dl.Fit, "band", refuse)
    panel.tuning.noise.field.value = 1.2
    assert "Too much noise." in message(panel)
    assert (panel._headline.value, panel._notes.value, panel.changes) == before
    assert panel.tuning.noise.field.value == 0.5


def test_too_much_noise_names_the_largest_factor_and_check_speaks_against_that(opened):
    panel = opened(fit_of())
    panel.tuning.noise.field.value = 5
    assert "noise_factor=5" in message(panel)
    largest = float(re.search(r"largest factor that fits is (\d+\.?\d*)", message(panel))[1])
    with pytest.raises(ValueError, match="noise_factor"):
        panel.update(noise_factor=largest + 0.02)
    panel.update(noise_factor=largest)
    panel.show("check")
    assert panel.view.charts[0].title == "Noise exceeds all the variance"
    assert "all the variance of the readings" in panel.fit.checks.concerns[0]
    assert "do not speak against" not in " ".join(panel.view.findings)


def test_taking_out_the_last_tuning_names_the_method(opened):
    panel = opened(dl.deconvolve(DATA["a"], NOISE, penalty=2))
    panel.update(penalty=3)
    assert panel.changes == {"penalty": 3}
    panel.update(penalty=None)
    assert panel.changes == {"penalty": None, "method": "kernel"}


def test_the_groups_tab_has_each_groups_own_concerns_and_bandwidth(opened):
    narrow = np.arange(len(DATA)) < 400
    values = np.where(narrow, 4 + NOISE.rvs(len(DATA), rng=2) * 1.05, DATA["a"])
    fit = dl.deconvolve(values, NOISE, groups=np.where(narrow, "<i>narrow", "wide"), method="kernel")
    panel = opened(fit)
    panel.show("groups")
    group = fit.groups["<i>narrow"]
    assert f"&lt;i&gt;narrow: {group.checks.concerns[0]}" in panel._notes.value
    assert f"Bandwidth {group.bandwidth[0]:.3g}" in panel.view.findings[0]
    assert "dl-hidden" in panel.tuning.bandwidths[0].widget._dom_classes
    panel.update(noise_factor=1.8)
    assert "&lt;i&gt;narrow: This group has no fit." in panel._notes.value
    assert panel.fit.groups["wide"].group == "wide"


def test_a_box_is_a_setting_of_the_groups_the_report_and_reset(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = fit_of(2, groups=np.arange(len(DATA)) % 2)
    panel = opened(fit)
    panel.show(box=[[2, 3], [5, 6]])
    assert panel.changes == {"box": {"a": [2, 5], "<b>$b$</b>": [3, 6]}}
    panel.viewpoint.tabs.value = "groups"
    assert panel.view.findings[0].startswith(f"0: {fit.groups[0].prob([2, 3], [5, 6]):.0%}")
    panel.buttons["report"].click()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f'<p class="finding">{panel._headline.value}</p>' in page
    assert f"<dd>{fit.groups[1].prob([2, 3], [5, 6]):.0%}" in page
    panel.buttons["reset"].click()
    assert panel.fit is fit
    assert "lie below" in repr(fit.panel())


@pytest.mark.parametrize(("factor", "expected"), [(0.5, [{"noise_factor": 0.5}]), (-1, [])])
def test_write_waits_for_a_change_that_is_under_way(opened, factor, expected):
    written = []
    panel = opened(fit_of(), on_write=written.append)

    async def main():
        panel.tuning.noise.field.value = factor
        panel.buttons["write"].click()
        async with asyncio.timeout(60):
            while not message(panel):
                await asyncio.sleep(0.01)

    asyncio.run(main())
    assert written == expected
    assert ("Nothing was written" in message(panel)) == (not expected)


def test_a_click_opens_a_points_own_criterion(opened):
    panel = opened(fit_of(method="pointwise"))
    panel.show("surface")
    click(panel, 0, 0.7, 0.5)
    at = panel.view.charts[0].handle
    assert at == panel.view.charts[0].x.pick(0.7)
    assert panel.view.charts[1].marks[0].x[0] == pytest.approx(panel.fit.local_bandwidth(at))
    assert panel.changes == {}


def test_an_error_shows_and_the_controls_go_back(opened):
    panel = opened(fit_of())
    field = panel.tuning.bandwidths[0].field
    before, field.value = field.value, -1
    assert "bandwidth must be" in message(panel)
    assert (field.value, panel.changes) == (before, {})
    field.value = 0.8
    assert (message(panel), panel.changes) == ("", {"bandwidth": 0.8})


def test_calls_from_code_raise_and_change_nothing():
    panel = Panel(fit_of())
    with pytest.raises(ValueError, match="too small"):
        panel.update(bandwidth=1e-9)
    with pytest.raises(TypeError, match="A panel can change"):
        panel.update(support=(0, None))
    with pytest.raises(ValueError, match="view must be"):
        panel.show("nothing")
    assert panel.changes == {}


def test_writing_back_undoes_what_was_written_and_taken_back(opened):
    written = []
    panel = opened(fit_of(penalty=2), on_write=lambda changes: written.append(changes) or "Done <now>.")
    panel.update(bandwidth=0.8)
    panel.buttons["write"].click()
    assert "Done &lt;now&gt;." in message(panel)
    panel.buttons["reset"].click()
    panel.buttons["write"].click()
    assert written == [{"bandwidth": 0.8, "penalty": None}, {"bandwidth": None, "penalty": 2}]


def test_the_report_button_overwrites_nothing(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("earlier")
    panel = opened(fit_of(method="likelihood"))
    panel.show(threshold=3.25)
    panel.buttons["report"].click()
    assert (tmp_path / "report.html").read_text() == "earlier"
    assert "below 3.25" in (tmp_path / "report-2.html").read_text(encoding="utf-8")
    assert "report-2.html" in message(panel)


def test_dragging_makes_no_widgets_and_keeps_no_old_fits(opened):
    panel = opened(fit_of())
    panel.show("surface")
    panel.update(bandwidth=0.5)
    count, old = len(_instances), weakref.ref(panel.fit.estimate)
    for notch in range(60, 70):
        panel.tuning.bandwidths[0].slider.value = notch
    gc.collect()
    assert (len(_instances), old()) == (count, None)


def test_a_cell_run_again_closes_its_last_panel_and_no_other(monkeypatch):
    outputs, shell, fit = [], types.SimpleNamespace(), fit_of()
    monkeypatch.setattr(live, "get_ipython", lambda: shell)
    monkeypatch.setattr(live, "display", lambda bundle, **_: outputs.append(bundle))

    def run(cell, number, *panels):
        shell.parent_header = {"metadata": {"cellId": cell}, "header": {"msg_id": number}}
        for panel in panels:
            panel._ipython_display_()

    first, shared, second = panels = [Panel(fit) for _ in range(3)]
    run("A", "1", first, shared)
    run("B", "2", shared)
    run("A", "3", second)
    assert [panel._root is not None for panel in panels] == [False, True, True]
    assert fit.headline() in outputs[-1]["text/html"]
    assert "data:image/png" in outputs[-1]["text/html"]
    for panel in panels:
        panel.close()


def test_a_terminal_gets_the_summary(monkeypatch, capsys):
    monkeypatch.setattr(live, "get_ipython", type("TerminalInteractiveShell", (), {}))
    fit, before = fit_of(), len(_instances)
    Panel(fit)._ipython_display_()
    assert fit.headline() in capsys.readouterr().out
    assert len(_instances) == before


BARS = np.random.default_rng(1).lognormal(-0.5, 0.4, 4000)
DEPENDENT = np.random.default_rng(2).normal(2 * np.log(BARS), np.hypot(0.6, BARS))
AGES = np.random.default_rng(3).normal(50, 10, len(DATA))
DRAFTED = {
    "a law": (DATA.iloc[:, :2], NOISE, {}),
    "bars": (DATA.iloc[:, :2], dl.Normal(sd=np.linspace(0.5, 0.9, len(DATA))), {}),
    "one column": (DATA.iloc[:, 0], NOISE, {}),
    "independent": (DATA.iloc[:, :2], NOISE, {"independent": True}),
    "a point mass": (np.random.default_rng(0).normal(np.resize([0, 0, 4], 3000), 1), dl.Normal(sd=1), {}),
    "dependent bars": (DEPENDENT, dl.Normal(sd=BARS), {}),
    "covariates": (DATA.iloc[:, 0], NOISE, {"covariates": pd.DataFrame({"age": AGES})}),
}


@pytest.mark.parametrize("case", DRAFTED)
def test_a_drag_of_the_noise_draws_a_draft_and_settles_on_the_fit(case):
    data, noise, options = DRAFTED[case]
    fit, exact = (dl.deconvolve(data, noise, noise_factor=factor, **options) for factor in (None, 0.3))
    opening, points = PanelState.opening(fit), np.asarray(data)[:200]
    fitter, state = Fitter(opening), opening.refitted(noise_factor=0.3)
    first = fitter.snapshot(state, complete=False)
    assert first.draft and not first.complete
    gaps = [np.abs(each.cdf(points) - exact.cdf(points)).max() for each in (first.scene.fit, fit)]
    assert gaps[0] < 0.3 * gaps[1]
    for snapshot in (first, fitter.snapshot(state, complete=True)):
        np.testing.assert_array_equal(snapshot.fit.cdf(points), exact.cdf(points))
    assert not fitter.snapshot(state, complete=False).draft
    assert not fitter.snapshot(replace(opening.refitted(noise_factor=0.6), view="check"), complete=False).draft


@pytest.mark.parametrize("view", ["cdf", "groups"])
def test_a_draft_fits_no_group_and_leaves_nothing_in_the_fit(view, monkeypatch):
    options = {"data": DATA.iloc[:, 0], "noise": NOISE, "groups": np.arange(len(DATA)) % 2}
    opening = replace(PanelState.opening(dl.deconvolve(**options)), view=view)
    fitter, state = Fitter(opening), opening.refitted(noise_factor=0.3)
    fitter.snapshot(opening, complete=False)
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "fit", None)
        assert fitter.snapshot(state, complete=False).draft
    settled = fitter.snapshot(state, complete=True).fit
    pd.testing.assert_frame_equal(settled.compare(), dl.deconvolve(**options, noise_factor=0.3).compare())


def test_a_draft_starts_from_groups_that_have_borrowed_strength():
    options = {"covariates": pd.DataFrame({"age": AGES}), "groups": np.arange(len(DATA)) % 4}
    fit, x = dl.deconvolve(DATA.iloc[:, 0], NOISE, **options), np.linspace(*DATA.iloc[:, 0].quantile([0.1, 0.9]))
    opening = PanelState.opening(fit)
    draft = Fitter(opening).snapshot(opening.refitted(noise_factor=0.99), complete=False).scene.fit
    for label, group in fit.groups.items():
        assert draft.groups[label].cdf(x) == pytest.approx(group.cdf(x), abs=0.005)


def test_there_is_no_draft_from_a_fit_without_noise():
    opening = PanelState.opening(dl.deconvolve(DATA.iloc[:, 0], NOISE, noise_factor=0))
    assert not Fitter(opening).snapshot(opening.refitted(noise_factor=0.5), complete=False).draft


def test_concerns_stand_apart_from_other_notes(opened):
    data = DATA.iloc[:, :2].mul(DATA.index >= 150, axis=0)
    panel = opened(dl.deconvolve(data, NOISE, method="kernel"))
    concerns = re.search(r'<div class="dl-concerns">.*</div>', panel._notes.value)[0]
    assert concerns.count("<li>") == len(panel.fit.checks.concerns) > 0
    assert "&lt;b&gt;$b$&lt;/b&gt;: " in concerns


def test_a_regression_leads_with_its_slope_and_hides_the_bandwidth(opened):
    panel = opened(fit_of(method="likelihood").regress(DATA["a"] + DATA["c"]).panel().fit)
    assert panel._headline.value.startswith("For each extra unit of true a, the mean of the outcome changes by +")
    assert "dl-hidden" in panel.tuning.bandwidths[0].widget._dom_classes
    panel.show("cdf")
    assert "lie below" in panel._headline.value
    assert "dl-hidden" not in panel.tuning.bandwidths[0].widget._dom_classes


def test_the_menu_offers_only_methods_that_take_so_many_columns(opened):
    panel = opened(dl.deconvolve(np.random.default_rng(0).normal(size=(300, 4)), dl.Normal(sd=0.3)))
    assert [value for _, value in panel.tuning.menus["method"].options] == ["kernel", "likelihood"]
