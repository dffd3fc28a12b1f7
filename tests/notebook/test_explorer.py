import itertools
import math

import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances

import deconv_lab as dl
from deconv_lab.charts import rates


def test_sliders_redraw_the_rate_and_closing_leaves_no_widget():
    before = set(_instances)
    explorer = dl.theory.explorer()
    assert explorer.widget is explorer.widget
    explorer.controls["first_beta"].value = 3.5
    explorer.controls["dimension"].value = 3
    assert f"n^(−{dl.theory.cdf_rate(2, [3.5, 1, 1]).exponent:.3g})" in explorer.view.findings[0]
    explorer.controls["tab"].value = "zones"
    explorer.board.canvases[0]._pick(10_000, 0)  # The corner where r = 1 and p = ∞.
    assert (explorer.settings["r"], explorer.settings["p"]) == (1, math.inf)
    assert "no consistent estimator" in explorer.view.findings[0]
    explorer.close()
    assert set(_instances) == before


def test_a_typed_norm_is_the_one_drawn():
    explorer = dl.theory.explorer("zones")
    assert explorer.widget
    field = explorer.controls["p"].children[1]
    for text, p in [("10", 10), ("2.7", 2.7), ("0.5", 2.7), ("inf", math.inf)]:
        field.value = text
        assert explorer.view.findings == (str(dl.theory.density_rate([1, 1], 2, p)),)
        assert field.value == f"{p:g}".replace("inf", "∞")
    explorer.close()


def test_an_axis_gets_its_labels_before_its_ticks(monkeypatch):
    explorer, sent = dl.theory.explorer(), []
    assert explorer.widget
    explorer.controls["dimension"].value = 10
    axis = explorer.board.canvases[0].figure.axes[1]
    monkeypatch.setattr(axis, "_send", lambda message, buffers=None: sent.append(list(message["state"])))
    explorer.controls["beta"].value = 0.5
    assert sent == [["tick_labels"], ["tick_values"]]
    explorer.close()


def test_the_curse_of_dimension_is_the_papers_figure():
    curve = rates.cdf_rates_view(2, 1.5, 2, 2, 1.5).charts[2].marks[2]
    np.testing.assert_allclose(curve.y, 3 / (3 + curve.x * (1.5 - 0.5)))


@pytest.mark.parametrize("beta", [0, 0.5, 0.55, 4])
def test_the_ends_of_the_sliders_stay_on_the_charts(beta):
    for alpha, dimension in itertools.product((0, 6), (1, 10)):
        view = rates.cdf_rates_view(alpha, beta, dimension, alpha, beta)
        for chart in view.charts:
            for mark in chart.marks:
                places = np.append(chart.x.fraction(mark.x), chart.y.fraction(getattr(mark, "y", [])))
                assert (np.abs(places - 0.5) < 0.5 + 1e-9).all()


def test_a_point_lies_in_the_zone_that_the_theory_names():
    rng = np.random.default_rng(0)
    for _ in range(12):
        beta, (x, y), d, theta = rng.uniform(0.3, 4), rng.random(2), int(rng.integers(1, 5)), rng.choice([None, 0.5])
        rate = dl.theory.density_rate([beta] * d, 1 / x, 1 / y, theta)
        areas = rates.zones_view(beta, 1 / x, 1 / y, d, theta).charts[0].marks[:-1]
        inside = [
            area.label
            for area in areas
            if area.x[0] <= x <= area.x[-1] and np.interp(x, area.x, area.low) < y < np.interp(x, area.x, area.high)
        ]
        assert inside == [rate.zone.capitalize() + (f", {rate.part}" if rate.part else "")]
