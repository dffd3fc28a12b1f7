import base64
import csv
import html
import io
import json
import os
import re
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl
from deconv_lab import charts
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.report import downloads as tables
from deconv_lab.report import methods, reader, svg
from deconv_lab.report.html import _views, render
from deconv_lab.report.privacy import PrivateScene
from deconv_lab.results.disclosure import FEWEST

NOISE = dl.Laplace(sd=0.4)


def readings(n=800, d=1):
    rng = np.random.default_rng(1)
    return rng.normal(10, 1, (n, d)) + rng.laplace(scale=0.28, size=(n, d))


def unpacked(page):
    """The page with its downloads decoded."""
    return re.sub(r"utf-8;base64,([\w+/=]+)", lambda match: "," + base64.b64decode(match[1]).decode(), page)


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (1, {"method": "pointwise"}),
        (1, {"method": "likelihood", "groups": np.arange(800) % 2}),
        (3, {"independent": True}),
        (3, {}),
    ],
)
def test_every_kind_of_fit_has_a_whole_report(d, options):
    fit = dl.deconvolve(readings(d=d), NOISE, **options)
    page = render(fit)
    sections = ["finding", "table", "figures", "checks", "methods", "settings", "download"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    assert fit.headline() in html.unescape(page)
    assert page.count("<figure>") >= len(charts.catalogue.builders(fit))
    assert len(page.encode()) < 1.5e6
    series = json.loads(re.search(r'id="curves">(.*?)</script>', page)[1])
    assert len(series) == d * (1 + len(fit.groups))
    assert all(len(each["stops"]) > 5 for each in series[:d])


def test_the_default_report_labels_the_kernel_estimates_views_or_says_why_they_are_absent(monkeypatch):
    page = render(dl.deconvolve(readings(), NOISE))
    assert page.count("<b>Kernel estimate (the cross-check)</b>") == 3
    assert "served as a cross-check" in page
    assert "<h3>Rows" not in page

    def refuse(*_):
        raise ValueError("It cannot be.")

    monkeypatch.setattr(KernelEstimate, "fit", refuse)
    page = render(dl.deconvolve(readings(), NOISE))
    assert "are left out. It cannot be." in page
    assert "Scricciolo" not in page


def test_a_point_mass_is_in_the_reader_the_download_and_the_methods():
    rng = np.random.default_rng(0)
    effects = np.where(rng.random(3000) < 0.6, 1, rng.normal(4, 1, 3000)) + rng.normal(0, 0.5, 3000)
    fit = dl.deconvolve(effects, dl.Normal(sd=0.5), point_mass=1)
    (series,), mass = reader.series(PrivateScene(fit)), pytest.approx(fit.point_mass, abs=1e-4)
    assert series["mass"] == {"place": 1, "share": mass}
    assert np.diff(np.interp([0.999999, 1], series["x"], series["shares"]))[0] == mass
    table = pd.read_csv(io.StringIO(tables.margins(PrivateScene(fit))), index_col="value")
    assert table["point_mass"].sum() == table["point_mass"][1] == mass
    assert table["cdf"].diff()[1] == mass
    assert f"point mass at 1 was weighed by its evidence, and estimated at {fit.point_mass:.0%}" in render(fit)


def test_a_joint_map_draws_the_readings_only_by_their_bins():
    y = readings(40, 2)
    scene, lines = PrivateScene(dl.deconvolve(y, NOISE, method="kernel")), []
    edges, moved = scene.edges(0, 60), y.copy()
    first, second = np.argsort(y[:, 0])[np.searchsorted(np.sort(y[:, 0]), edges[2]) + np.array([1, 3])]
    moved[[first, second], 0] = y[[second, first], 0]  # Two readings of one bin change places.
    for each in (scene, PrivateScene(dl.deconvolve(moved, NOISE, method="kernel"))):
        lines.append([view.charts[0].marks[1].x for view in _views(each)[:2]])
    for before, after in zip(*lines):
        np.testing.assert_allclose(before, after)


@pytest.mark.parametrize("method", ["likelihood", "kernel"])
def test_a_derived_fits_report_tells_of_its_parent_and_its_call_rebuilds_it(method):
    names = {"data": pd.DataFrame(readings(d=2), columns=["a", "b"]), "function": lambda x: x["a"] / x["b"]}
    parent = dl.deconvolve(names["data"], NOISE, method=method, independent=True, threshold=9)
    fit = parent.derive(names["function"], "ratio").refit(threshold=1.1, side="above")
    page = html.unescape(render(fit))
    assert fit.headline() in page
    assert "The joint distribution of a and b was estimated" in page
    assert "# Supply: function, data" in page
    exec(methods.call(fit), names)
    assert names["fit"].headline() == fit.headline()


def test_a_doubt_stands_beside_the_finding():
    fit = dl.deconvolve(readings(), dl.Normal(sd=1))
    finding = html.unescape(render(fit).partition('<section id="table">')[0])
    assert fit.checks.concerns[0] in finding


def test_holds_no_reading():
    y = readings()[:, 0] * 1000
    y[:2] = 987654321.0, -24681357.0
    sd, weights = np.linspace(300.123, 500.456, len(y)), np.linspace(1.0719, 2.0383, len(y))
    page = unpacked(render(dl.deconvolve(y, dl.Laplace(sd=sd), weights=weights)))
    page = re.sub(r'(?s)\s(d|c?[xy][12]?|href(?=="data:image))="[^"]*"', "", page)  # Places on the page.
    numbers = np.array([float(text.replace(",", "")) for text in re.findall(r"-?\d+(?:,\d{3})*(?:\.\d+)?", page)])
    for secret in [*y[:2], y[2:].min(), y[2:].max(), y.mean(), sd[0], weights[0]]:
        assert not np.isclose(numbers, secret, rtol=2e-5, atol=0).any()
    assert "could be worked out" in page


@pytest.mark.parametrize("method", ["kernel", "likelihood"])
@pytest.mark.parametrize("wild", [False, True])
def test_moments_are_judged_on_the_scale_on_which_they_are_printed(method, wild):
    rng = np.random.default_rng(0)
    y, sex = rng.lognormal(7.5, 0.45, 2000), np.tile(["female", "male"], 1000)
    y[0] = 987654 if wild else y[0]
    fit = dl.deconvolve(y, dl.Normal(sd=0.2), transform="log", noise_scale="transformed", groups=sex, method=method)
    page = render(fit)
    assert page.count(">mean<") == page.count(">sd<") == (0 if wild else 3)
    assert ("% of the variance" in page) != wild
    assert "group female (1,000 rows)" in page


def test_a_small_group_gives_no_reading_away():
    rng = np.random.default_rng(0)
    y, groups = rng.normal(2000, 900, 1000), np.where(np.arange(1000) < 12, "few", "many")
    y[:12] = [*rng.normal(1500, 150, 11), 4000]
    fit = dl.deconvolve(y, dl.Normal(sd=20), groups=groups)
    table = fit.groups["few"].summary(private=True).table
    assert list(table["raw"].dropna().index[1:]) == ["median"]
    middle = np.sort(y[:12])[3:9] @ [0.1, 0.2, 0.2, 0.2, 0.2, 0.1]
    assert table.loc["median", "raw"] == pytest.approx(middle, abs=10)
    assert table.max(axis=None) < 3000
    assert "mean" not in fit.summary(private=True).table.index  # With the other group's, it would give this one's.
    scene = PrivateScene(fit)
    assert max(reader.series(scene)[1]["x"]) < 3000
    for chart in next(view for view in _views(scene) if view.name == "groups").charts:
        few, many = (mark.x[np.isfinite(mark.y)].max() for mark in chart.marks[:-3:-1])
        assert few < 3000 < many


def test_a_raw_percentile_is_no_one_reading():
    y = np.array([*range(10), 14, *range(30, 40)], dtype=float)
    raw = dl.deconvolve(y, dl.Normal(sd=0.5)).summary(private=True).table["raw"]
    assert raw["median"] == pytest.approx(np.mean([8, 9, 14, 30, 31]), abs=0.2)


@pytest.mark.parametrize("n", [25, 800])
def test_no_bin_singles_out_a_reading(n):
    y = np.round(10 * readings(n)[:, 0])
    scene = PrivateScene(dl.deconvolve(y, dl.Normal(sd=2)))
    for edges in (scene.edges(0, 160), scene.observed(0)[0]):
        counts, _ = np.histogram(y, edges)
        assert len(counts) > 1
        assert counts.min() >= FEWEST


def test_the_reader_and_the_download_follow_skewed_data():
    rng = np.random.default_rng(0)
    y = rng.lognormal(0, 1.5, 5000) * rng.lognormal(0, 0.3, 5000)
    fit = dl.deconvolve(y, dl.Normal(sd=0.3), transform="log", noise_scale="transformed")
    (series,), at = reader.series(PrivateScene(fit)), fit.ppf(np.linspace(0.02, 0.98, 193))
    np.testing.assert_allclose(np.interp(at, series["x"], series["shares"]), fit.cdf(at), atol=1e-3)
    np.testing.assert_allclose(np.interp(at, series["edges"], series["observed"]), fit.observed.cdf(at), atol=6e-3)
    assert np.histogram(y, series["edges"])[0].min() >= FEWEST
    assert pd.read_csv(io.StringIO(tables.margins(PrivateScene(fit))))["cdf"].diff().max() < 0.02


def test_a_grid_brackets_a_jump(monkeypatch):
    fit = dl.deconvolve(readings() - 10, NOISE)
    scene = PrivateScene(fit)
    scene.axis(0)
    monkeypatch.setattr(fit, "ppf", lambda q: np.maximum(q - 0.3, 0))
    grid = scene.grid(0, 200)
    assert (np.diff(grid) > 0).all()
    assert -1e-6 < grid[list(grid).index(0) - 1] < 0


@pytest.mark.parametrize("d", [1, 2])
def test_slider_stops_are_refits(d):
    y = np.exp(readings(d=d) / 4)
    y[0] = 1e30
    fit = dl.deconvolve(y, dl.Laplace(sd=0.1), transform="log", noise_scale="transformed")
    series = reader.series(PrivateScene(fit))[-1]
    wide = fit.refit(bandwidth=2 * fit.bandwidth).marginal(-1)
    stop = series["stops"][series["start"] + 4]
    assert float(stop["bandwidth"]) == pytest.approx(wide.bandwidth[0], rel=0.01)
    np.testing.assert_allclose(stop["shares"], wide.cdf(series["x"]), atol=2e-5 if d == 1 else 0.015)


def test_the_call_reproduces_the_fit():
    data, weights = readings(), np.arange(800) % 3
    options = {"support": (0, np.inf), "kernel": dl.HigherOrder(4), "noise_factor": 0.9, "units": 'in "x"'}
    fit = dl.deconvolve(data, dl.Gamma(shape=2, scale=0.2), weights=weights, bandwidth=np.array([0.3]), **options)
    names = {"data": data, "weights": weights}
    exec(methods.call(fit), names)
    assert names["fit"].cdf(9.0) == fit.cdf(9.0)
    assert "Gamma(shape=2" in methods.paragraph(fit)
    assert "set by the analyst" in methods.paragraph(fit)


@pytest.mark.parametrize("labels", [["female", "male"], [0, 1], pd.to_datetime(["2020-01-01", "2021-01-01"])])
def test_a_groups_report_names_it_and_rebuilds_it(labels):
    names = {"data": readings(), "groups": pd.Series(list(labels) * 400)}
    label, fit = list(dl.deconvolve(names["data"], NOISE, groups=names["groups"]).groups.items())[1]
    exec(methods.call(fit), names)
    assert (names["fit"].rows, names["fit"].cdf(9.0)) == (400, fit.cdf(9.0))
    assert f"in the group {label}" in re.search("<h1>.*</h1>", render(fit))[0]
    assert f"in the group {label}" in methods.paragraph(fit)


BARS, BLANKS = np.linspace(0.2, 0.5, 800), np.random.default_rng(2).laplace(scale=0.28, size=500)


@pytest.mark.parametrize(
    ("noise", "names", "words"),
    [
        (dl.Normal(sd=BARS), {"sd": BARS}, "Normal with each row's own error bar"),
        (dl.Normal(sd_minus=BARS, sd_plus=0.3), {"sd_minus": BARS}, "Normal with each row's own error bar"),
        (dl.FromSample(BLANKS), {"errors": BLANKS}, "a control sample (500 errors)"),
        ([dl.Laplace(sd=BARS), dl.Laplace(sd=BARS / 2)], {"sd_1": BARS, "sd_2": BARS / 2}, "own error bar"),
    ],
)
def test_a_noise_that_holds_arrays_is_python_in_the_call_and_words_in_the_text(noise, names, words):
    names = {"data": readings(d=len(names)), **names}
    fit = dl.deconvolve(names["data"], noise, independent=True)
    assert f"# Supply: {', '.join(names)}\n" in methods.call(fit)
    exec(methods.call(fit), names)
    assert names["fit"].headline(intervals=False) == fit.headline(intervals=False)
    assert words in methods.paragraph(fit)
    assert "<" not in methods.paragraph(fit) + fit.summary().facts["Noise"]


def test_downloads_hold_the_threshold_and_the_density_of_the_charts():
    fit = dl.deconvolve(readings(d=2), NOISE, method="kernel", threshold=[9.123, 10.456])
    joint = pd.read_csv(io.StringIO(tables.joint(PrivateScene(fit))), index_col=[0, 1])
    assert joint.loc[(9.123, 10.456), "cdf"] == pytest.approx(fit.cdf(fit.threshold), abs=1e-5)
    grid = pd.read_csv(io.StringIO(tables.margins(PrivateScene(fit)))).query("column == @fit.labels[0]")
    assert 9.123 in set(grid["value"])
    curve = charts.view(fit, "density", columns=0).charts[0].marks[-1]
    np.testing.assert_allclose(grid["pdf"], np.interp(grid["value"], curve.x, curve.y), atol=1e-3)


def test_a_report_leaves_global_settings_alone(monkeypatch):
    """The panel saves on a worker thread, so the user may change settings while a chart is being drawn."""
    fit, path = dl.deconvolve(readings(), NOISE), svg.path

    def meanwhile(*arguments):
        matplotlib.rcParams["lines.linewidth"] = 7
        warnings.filterwarnings("ignore", "mine")
        return path(*arguments)

    monkeypatch.setattr(svg, "path", meanwhile)
    with matplotlib.rc_context({"text.usetex": True}):
        render(fit)
        assert matplotlib.rcParams["lines.linewidth"] == 7
    assert warnings.filters[0][1].pattern == "mine"


def test_downloads_match_the_fit_and_hold_no_formula():
    fit = dl.deconvolve(pd.DataFrame(readings(d=2), columns=["=A1", 'a,"b";@c']), NOISE)
    heading, *rows = csv.reader(io.StringIO(tables.joint(PrivateScene(fit))))
    assert heading == ["'=A1", 'a,"b";\'@c', "cdf", "pdf"]
    grid = np.array(rows, dtype=float)
    np.testing.assert_allclose(grid[:, 2], fit.cdf(grid[:, :2]), atol=1e-5)
    assert set(pd.read_csv(io.StringIO(tables.margins(PrivateScene(fit))))["column"]) == set(heading[:2])


def test_a_failed_write_leaves_the_earlier_report(tmp_path, monkeypatch):
    fit, path = dl.deconvolve(readings(), NOISE), tmp_path / "report.html"
    path.write_text("earlier")
    path.chmod(0o600)
    mode = path.stat().st_mode

    def full(_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        fit.to_html(path)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "earlier")]
    assert fit.to_html(path).read_text(encoding="utf-8").startswith("<!doctype html>")
    assert path.stat().st_mode == mode
    with pytest.raises(FileNotFoundError, match="no folder"):
        fit.to_html(tmp_path / "absent" / "report.html")
    with pytest.raises(IsADirectoryError, match="not a file"):
        fit.to_html(tmp_path)


def test_a_long_tail_or_a_lone_reading_costs_a_catalogue_no_more_than_it_must():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(readings(1500, 2), columns=["a", "b"]).assign(period=rng.lognormal(1, 1.6, 1500))
    data.loc[0, "period"] = 1e5
    fit = dl.deconvolve(data, [dl.Normal(sd=rng.uniform(0.1, 0.2, 1500)) for _ in range(3)])
    view = next(view for view in _views(PrivateScene(fit)) if view.name == "pairs")
    assert [chart.title == "r withheld" for chart in view.charts] == [False, False, False, True, True, False]
    assert view.charts[1].title.startswith("r ")
    assert view.charts[-1].x.high < fit.limits[2, 1] / 2
    summary = fit.summary(private=True)
    assert summary.facts["Noise"] == "Normal with each row's own error bar, in every column"
    assert float(summary.stacked.loc[("period", "median"), "corrected"]) == pytest.approx(np.e, abs=0.4)
    assert "." in summary.stacked.loc[("period", "median"), "corrected"]


def test_a_regression_leads_its_report():
    x = readings()[:, 0]
    fit = dl.deconvolve(x, NOISE, groups=np.arange(800) % 2)
    page = render(fit.with_regression(fit.regress(pd.Series(x + np.arange(800) % 3, name="<i>y"))))
    assert "<h1>Regression of &lt;i&gt;y on " in page
    assert re.search(r'class="finding">(.*?)</p>', page)[1].startswith("For each extra unit of true ")
    assert "<i>y" not in page
