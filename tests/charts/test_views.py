from functools import cache

import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl
from deconv_lab import charts
from deconv_lab.charts.marks import Area, Dot, Line, Map

VIEWS = {
    "kernel": ["cdf", "density", "criterion", "surface", "projection", "check"],
    "pointwise": ["cdf", "density", "criterion", "surface", "check"],
    "likelihood": ["cdf", "density", "criterion", "surface", "projection", "check", "evidence"],
}


def table(d, n=1500):
    rng = np.random.default_rng(d)
    values = (rng.gamma(4, size=(n, d)) + rng.laplace(scale=0.6, size=(n, d))) * 10.0 ** np.arange(d)
    return pd.DataFrame(values, columns=list("abc"[:d]))


@cache
def fitted(d, **options):
    noise = [dl.Laplace(scale=0.6 * 10**j) for j in range(d)]
    return dl.deconvolve(table(d), noise, units="kg", **options)


def labelled(view, label):
    return next(mark for chart in view.charts for mark in chart.marks if getattr(mark, "label", "") == label)


def assert_drawable(view):
    assert view.caption.endswith(".")
    assert ". " not in view.caption
    for chart in view.charts:
        for axis in (chart.x, chart.y):
            assert axis.label or view.triangle
            assert np.isfinite([axis.low, axis.high]).all()
            assert axis.low < axis.high
        for mark in chart.marks:
            if isinstance(mark, Line):
                assert len(mark.x) == len(mark.y)
                assert not np.isinf(mark.y).any()
            elif isinstance(mark, Area):
                assert (mark.low <= mark.high + 1e-12).all()
            elif isinstance(mark, Dot):
                assert chart.holds(mark)
            else:
                assert mark.pixels().shape == (*mark.values.shape[::-1], 4)


@pytest.mark.parametrize(
    ("d", "method", "independent", "columns"),
    [(d, method, False, None) for d in (1, 2) for method in VIEWS]
    + [(3, "kernel", False, ("c", "a")), (2, "kernel", False, "b"), (2, "pointwise", False, "b")]
    + [(3, method, True, (2, 0)) for method in VIEWS],
)
def test_every_view_of_every_method(d, method, independent, columns):
    views = charts.views(fitted(d, method=method, independent=independent), columns=columns)
    pairs = ["pairs"] * (d > 2 and not independent)
    assert [view.name for view in views] == VIEWS[method][:2] + pairs + VIEWS[method][2:]
    for view in views:
        assert_drawable(view)
    assert views[0].charts[0].x.label == {None: "a (kg)", "b": "b (kg)"}.get(columns, "c (kg)")


@pytest.mark.parametrize("method", ["kernel", "pointwise"])
def test_a_marginal_shows_what_the_whole_fit_shows_of_its_column(method):
    fit = fitted(2, method=method)
    for name in ("cdf", "criterion"):
        own, whole = charts.view(fit.marginal("b"), name), charts.view(fit, name, columns="b")
        np.testing.assert_allclose(own.charts[-1].marks[1].x, whole.charts[-1].marks[1].x)
        assert_drawable(own)


def test_the_cdf_view_shows_the_fit_its_band_and_the_share():
    fit = fitted(1, method="kernel")
    view = charts.view(fit, threshold=3, overlay=True)
    curve, band, overlay = (labelled(view, label) for label in ("Corrected", "95% band", "Likelihood fit"))
    np.testing.assert_allclose(curve.y, fit.cdf(curve.x))
    np.testing.assert_allclose(band.low, fit.band().lower(band.x))
    np.testing.assert_allclose(overlay.y, fitted(1, method="likelihood").cdf(overlay.x))
    raw = labelled(view, "Raw data")
    np.testing.assert_allclose(raw.y, (table(1).to_numpy() <= raw.x).mean(axis=0), atol=2e-3)
    assert view.charts[0].marks[-1].y == pytest.approx(fit.cdf(3))


def test_a_likelihood_fit_is_drawn_with_its_cross_check_unless_told_not_to():
    fit, label = fitted(1), "Kernel estimate (the cross-check)"
    curve, density = (labelled(charts.view(fit, name), label) for name in ("cdf", "density"))
    np.testing.assert_allclose(curve.y, fitted(1, method="kernel").cdf(curve.x))
    np.testing.assert_allclose(density.y, fitted(1, target="density").pdf(density.x))
    assert label not in [mark.label for mark in charts.view(fit, overlay=False).legend]


def test_a_point_mass_is_a_step_and_a_labelled_stem():
    rng = np.random.default_rng(0)
    effects = np.where(rng.random(4000) < 0.7, 0, rng.normal(3, 1, 4000)) + rng.normal(0, 0.5, 4000)
    fit = dl.deconvolve(effects, dl.Normal(sd=0.5), groups=np.arange(4000) % 2)
    curve = labelled(charts.view(fit), "Corrected")
    step = np.diff(curve.y).argmax()
    assert curve.x[step : step + 2] == pytest.approx([0, 0], abs=1e-6)
    assert np.diff(curve.y)[step] == pytest.approx(fit.point_mass) == pytest.approx(0.7, abs=0.05)
    top = labelled(charts.view(fit, "density"), "Point mass")
    assert (top.x, top.text) == (0, f"{fit.point_mass:.0%} exactly 0")
    tops = [mark.text for mark in charts.view(fit, "groups").charts[1].marks if isinstance(mark, Dot)]
    assert tops == [f"{group.point_mass:.0%}" for group in fit.groups.values()]


@pytest.mark.parametrize("fraction", [0.02, 0.98])
def test_the_shares_at_a_threshold_in_a_corner_do_not_overlap(fraction):
    fit = fitted(1)
    (chart,) = charts.view(fit, threshold=np.interp(fraction, [0, 1], fit.limits[0])).charts
    first, second = (chart.text_offset(mark)[1] for mark in chart.marks[-2:])
    assert abs(first - second) >= 13


@pytest.mark.parametrize("method", ["likelihood", "kernel"])
def test_the_density_has_its_band(method):
    fit = fitted(1, method=method)
    view, drawn = charts.view(fit, "density"), fit.refit(target="density") if method == "kernel" else fit
    band = labelled(view, "95% band")
    np.testing.assert_allclose(band.high, drawn.density_band().upper(band.x))
    assert (band.low <= labelled(view, "Corrected").y).all()


def test_the_upper_side_turns_the_curves_the_map_and_the_shading():
    fit = fitted(2).refit(side="above", threshold=[5, 50])
    joint, first, _ = (view := charts.view(fit, "cdf")).charts
    assert_drawable(view)
    curve, band = labelled(view, "Corrected"), labelled(view, "95% band")
    np.testing.assert_allclose(curve.y, fit.marginal(0).sf(curve.x))
    assert ((band.low <= curve.y) & (curve.y <= band.high)).all()
    assert first.y.label == "Share above"
    node = [axis.centres(len(joint.map.values))[k] for axis, k in ((joint.x, 30), (joint.y, 50))]
    assert joint.map.values[30, 50] == pytest.approx(fit.sf(node))
    raw = np.column_stack([joint.marks[1].x, joint.marks[1].y])
    raw = raw[np.isfinite(raw).all(axis=1)]
    shares = (table(2).to_numpy()[:, None] > raw).all(axis=2).mean(axis=0)
    assert np.abs(shares[:, None] - [0.1, 0.5, 0.9]).min(axis=1).max() < 0.01
    assert charts.view(fit, "density", columns=0).charts[0].marks[2].x.min() == 5


def test_few_rows_make_a_forest_plot_and_many_a_scatter():
    rng = np.random.default_rng(0)
    effects = pd.Series(rng.normal(0.3, 0.4, 13), [f"study {k}" for k in range(13)])
    effects.iloc[4] = np.nan
    fit = dl.deconvolve(effects, dl.Normal(sd=np.linspace(0.1, 0.4, 13)))
    view, order = charts.view(fit, "rows"), effects.dropna().sort_values().index
    assert list(view.charts[0].y.ticks().values()) == list(order)
    np.testing.assert_allclose(labelled(view, "Reading").x, effects[order])
    np.testing.assert_allclose(labelled(view, "Corrected").x, fit.posterior()["mean"][order])
    np.testing.assert_allclose(labelled(view, "95% interval").x[1::3], fit.posterior()["upper"][order])
    assert fit.plot("rows").axes

    points = labelled(charts.view(fitted(2), "rows", columns="b"), "Corrected")
    corrected = fitted(2).posterior()["mean", "b"].set_axis(table(2)["b"])
    assert len(points.x) == 1000
    np.testing.assert_allclose(points.y, corrected[points.x])


def test_leaving_out_intervals_keeps_their_place_in_the_legend():
    assert not labelled(charts.view(fitted(1), intervals=False), "95% band").x.size


def test_the_criterion_is_the_sum_of_its_terms_and_least_at_the_choice():
    fit = fitted(2)
    for j in range(2):
        view = charts.view(fit, "criterion", columns=j)
        total, bias, penalty = (labelled(view, label) for label in ("Sum", "Blur (bias D)", "Noise (penalty)"))
        np.testing.assert_allclose(total.y, bias.y + penalty.y)
        assert total.x[total.y.argmin()] == pytest.approx(fit.bandwidth[j])


def test_the_path_of_choices_is_what_refits_choose():
    fit = fitted(1)
    path = charts.view(fit, "criterion").charts[1].marks[1]
    np.testing.assert_allclose(path.y[::5], [fit.refit(penalty=float(c)).bandwidth[0] for c in path.x[::5]])


@pytest.mark.parametrize("columns", [(0, 1), (1, 0)])
def test_the_surface_is_palest_at_the_choice_and_blank_where_excluded(columns):
    fit = fitted(2)
    (chart,) = charts.view(fit, "surface", columns=columns).charts
    values = chart.map.values
    place = [axis.fraction(fit.bandwidth[j]) for axis, j in zip((chart.x, chart.y), columns)]
    assert values[tuple(int(p * size) for p, size in zip(place, values.shape))] == 1 == np.nanmin(values)
    assert np.isnan(values).any() == (not fit.selection.admissible.all())
    assert chart.x.pick(float(place[0]) + 0.005) == pytest.approx(fit.bandwidth[columns[0]], rel=0.005)


def test_the_pointwise_surface_traces_the_local_bandwidth():
    fit = fitted(1, method="pointwise", blend=False)
    view = charts.view(fit, "surface", point=4)
    line, criterion = labelled(view, "Local bandwidth"), labelled(view, "Criterion")
    np.testing.assert_allclose(line.y, fit.local_bandwidth(line.x))
    assert criterion.x[np.nanargmin(criterion.y)] == pytest.approx(fit.local_bandwidth(4.0), rel=1e-4)


def test_the_projection_view_compares_both_norms():
    fit = fitted(1, bandwidth=0.25)
    view = charts.view(fit, "projection")
    for norm, label in (("l2", "L² projection"), ("l1", "L¹ projection")):
        move = labelled(view, label)
        np.testing.assert_allclose(move.y, fit.refit(projection=norm).cdf(move.x) - fit.raw.cdf_grid([move.x]))
    assert labelled(view, "Negative mass").low.min() < 0


def test_too_much_assumed_noise_leaves_the_grey_zone():
    def outside(fit):
        zone, _, gap = charts.view(fit, "check").charts[1].marks
        return np.abs(gap.y).max() > zone.high[0]

    assert not outside(fitted(1))
    assert outside(fitted(1, noise_factor=2.4, bandwidth=1.0))


def test_groups_share_one_figure():
    data = table(1)["a"] + np.tile([0, 3], 750)
    fit = dl.deconvolve(data, dl.Laplace(scale=0.6), groups=np.tile(["near", "far"], 750))
    view = charts.view(fit, "groups")
    assert_drawable(view)
    for label, group in fit.groups.items():
        curve = labelled(view, label)
        np.testing.assert_allclose(curve.y, group.cdf(curve.x))
        assert any(finding.startswith(f"{label}: {group.headline()}") for finding in view.findings)


def test_rounded_readings_make_no_comb():
    rng = np.random.default_rng(0)
    fit = dl.deconvolve(2 * np.round(rng.normal(60, 8, 50_000)), dl.Normal(sd=3))
    heights = labelled(charts.view(fit, "density"), "Raw data").high[::2]
    assert np.abs(np.diff(heights, 2)).max() < 0.2 * heights.max()


def test_no_chart_reaches_a_wild_reading():
    data = np.append(table(1)["a"], 987_654.0)
    for view in charts.views(dl.deconvolve(data, dl.Laplace(scale=0.6))):
        for chart in view.charts:
            assert all(
                np.nanmax(mark.x) < 100 or view.name == "evidence" for mark in chart.marks if not isinstance(mark, Map)
            )


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"name": "groups"}, "view must be one of"),
        ({"columns": "z"}, "no column 'z'"),
        ({"columns": (0, 0)}, "two different ones"),
        ({"threshold": 1}, "one finite number for each of the 2"),
        ({"point": [1, np.nan]}, "one finite number"),
        ({"box": [[2, 2], [1, 3]]}, "lower and an upper corner"),
    ],
)
def test_bad_choices_are_named(choices, message):
    with pytest.raises(ValueError, match=message):
        charts.view(fitted(2), **choices)


def test_effects_and_slopes_are_worded_by_their_kind():
    rng = np.random.default_rng(0)
    levels = [f"A long name, level {k}" for k in range(4)]
    covariates = pd.DataFrame({"age": rng.uniform(20, 80, 400), "school": [levels[3], *levels[:3] * 133]})
    x = rng.normal(5000, 1000, 400)
    fit = dl.deconvolve(
        pd.Series(rng.normal(x, 400), name="salt"), dl.Normal(sd=400), covariates=covariates, units="mg"
    )
    view = charts.view(fit, "covariates")
    assert_drawable(view)
    age, school = view.charts
    assert (age.y.low, age.y.high) == (school.y.low, school.y.high)
    assert list(school.x.ticks().values()) == ["A", "B", "C"]
    assert f"C\xa0=\xa0{levels[2]}" in school.x.label

    regression = fit.regress(pd.Series(rng.normal(x / 500), name="bp"))
    view = charts.view(fit.with_regression(regression), "regression")
    assert_drawable(view)
    slope = 1000 * regression.table.estimate["salt"]
    assert view.findings[0].startswith("For each extra 1,000 mg of true salt")
    assert float(view.findings[0].split("changes by ")[1].split()[0]) == pytest.approx(slope, abs=0.01)
    assert view.findings[2].startswith(f"Where school is {levels[1]} rather than {levels[0]}, the mean of bp")
    assert levels[3] not in " ".join(view.findings)  # One row has it.
    assert any("fewer than 5 rows" in finding for finding in view.findings)
    band = labelled(view, "Its 95% interval")
    assert view.charts[0].y.low < band.low.min() < band.high.max() < view.charts[0].y.high


def test_a_forest_plot_keeps_the_ends_of_names_and_gives_the_pooled_mean():
    names = pd.Index([f"García-Fernández and others {year}" for year in range(2000, 2020)], name="Study")
    fit = dl.deconvolve(pd.Series(np.random.default_rng(0).normal(5, 1, 20), names), dl.Normal(sd=0.5))
    view = charts.view(fit, "rows")
    assert view.charts[0].y.label == "Study"
    assert len(set(view.charts[0].y.ticks().values())) == 20
    assert float(view.findings[0].split("a mean of ")[1].split()[0]) == pytest.approx(fit.mean(), abs=0.01)


def test_views_with_no_stem_give_a_point_mass_in_words():
    rng = np.random.default_rng(0)
    effects = rng.normal(np.where(rng.random(2000) < 0.8, 0, rng.normal(0, 4, 2000)), 1)
    fit = dl.deconvolve(effects, dl.Normal(sd=1), covariates={"z": rng.normal(size=2000)})
    for name in ("rows", "covariates"):
        assert f"About {fit.point_mass:.0%} of the true values" in " ".join(charts.view(fit, name).findings)
