import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import deconv_lab as dl
from deconv_lab import charts
from deconv_lab.report.figures import draw

NAME = r"_cost in $ or $\nonsense{"


@pytest.fixture(scope="module")
def fit():
    values = np.random.default_rng(0).normal(size=(800, 2))
    return dl.deconvolve(pd.DataFrame(values, columns=[NAME, "b"]), dl.Laplace(sd=0.4))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["density", "surface", "check"])
def test_a_view_is_drawn_with_names_as_plain_text(fit, name):
    view = charts.view(fit, name)
    figure = draw(view)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert NAME in figure.axes[0].get_xlabel()
    assert figure.axes[0].get_xlim() == (view.charts[0].x.low, view.charts[0].x.high)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [mark.label for mark in view.legend]


def test_plot_draws_the_fit_on_given_axes(fit):
    ax = Figure().subplots()
    assert fit.plot("cdf", columns="b", ax=ax) is ax.figure
    curves = [line.get_data() for line in ax.lines if len(line.get_xdata()) > 2]
    assert any(np.allclose(y, fit.marginal("b").cdf(x)) for x, y in curves)
    with pytest.raises(ValueError, match="ax holds one chart"):
        fit.plot("check", ax=ax)


def test_long_labels_stay_within_the_figure():
    labels = [f"Other Race - Including Multi-Racial {'and more ' * k}" for k in range(5)]
    fit = dl.deconvolve(np.random.default_rng(0).normal(size=500), dl.Laplace(sd=0.4), groups=labels * 100)
    figure = fit.plot("groups")
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().x1 < figure.bbox.x1


def test_a_figure_never_calls_tex(fit, monkeypatch):
    monkeypatch.setattr("matplotlib.texmanager.TexManager.make_dvi", None)
    with matplotlib.rc_context({"text.usetex": True}):
        assert fit.plot("cdf")._repr_png_()


def test_a_figure_shows_itself_without_pyplot(fit):
    assert fit.marginal("b").plot()._repr_png_().startswith(b"\x89PNG")
