"""Joint fits of three or more columns, as a user meets them."""

import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab import charts
from deconv_lab.data import rows
from deconv_lab.measurement import source
from deconv_lab.methods.mixture import fitting

NAMES = list("abcde")
NOISE = dl.Normal(sd=0.7)


def normal(rng, n, d=5):
    """Unit variances, and correlations of a half."""
    return (rng.standard_normal((n, 1)) + rng.standard_normal((n, d))) / np.sqrt(2)


def read(x, sd, rng):
    return pd.DataFrame(x + sd * rng.standard_normal(x.shape), columns=NAMES[: x.shape[1]])


@pytest.fixture(scope="module")
def clusters():
    """Two clusters, a bar on each cell, and a tenth of the cells missing."""
    rng = np.random.default_rng(0)
    x = normal(rng, 3000) + 4 * (rng.random((3000, 1)) < 0.3) * np.array([1, -1, 0, 0, 0])
    sd = rng.uniform(0.4, 1.2, x.shape)
    y = read(x, sd, rng).mask(rng.random(x.shape) < 0.1)
    return x, y, dl.deconvolve(y, dl.Normal(sd=sd), groups=np.arange(3000) % 2)


def test_it_finds_the_components_and_takes_the_noise_out(clusters):
    x, y, fit = clusters
    assert (fit.method, fit.components, fit.rows) == ("likelihood", 2, 3000)
    assert fit.cov() == pytest.approx(np.cov(x.T), abs=0.1)
    assert np.cov(fit.rvs(50_000, 0).T) == pytest.approx(fit.cov(), abs=0.1)
    estimate, low, high = fit.prob_interval(-1.5, 1.5)
    truth = (np.abs(x) < 1.5).all(axis=1).mean()
    assert low < truth < high < low + 0.07
    assert abs(estimate - truth) < abs((y.dropna().abs() < 1.5).all(axis=1).mean() - truth) / 5
    assert fit.observed.cdf([1] * 5) == pytest.approx((y.dropna() <= 1).all(axis=1).mean())


def test_posteriors_hold_the_truth_in_missing_cells_too(clusters):
    x, y, fit = clusters
    table = fit.posterior(0.9, above=0)
    held = (table["lower"] < x) & (x < table["upper"])
    assert held.to_numpy()[y.isna()].mean() == pytest.approx(0.9, abs=0.03)
    assert held.to_numpy().mean() == pytest.approx(0.9, abs=0.015)
    assert table["p_above"].mean().to_numpy() == pytest.approx((x > 0).mean(axis=0), abs=0.02)
    assert fit.marginal("c").posterior(0.9)["mean"].to_numpy() == pytest.approx(table["mean", "c"].to_numpy())
    assert fit.predict(y.dropna()[:3], dl.NoNoise())["mean"].to_numpy() == pytest.approx(y.dropna()[:3].to_numpy())


def test_groups_bands_and_the_summary(clusters):
    fit = clusters[2]
    estimate, low, high = fit.marginal("a").contrast(0, 1)
    assert low < min(estimate, 0) <= max(estimate, 0) < high
    band = fit.marginal("c").band()
    assert band.lower(1) < stats.norm.cdf(1) < band.upper(1) < band.lower(1) + 0.08
    summary = pickle.loads(pickle.dumps(fit)).summary()
    assert (list(summary.text.index), summary.facts["Method"]) == (NAMES, "likelihood, with 2 normal laws")
    assert fit.checks.concerns == ()
    with pytest.raises(ValueError, match="at most 4 columns"):
        fit.band()


def test_a_function_of_many_columns(clusters):
    fit = clusters[2]
    derived = fit.derive(lambda x: x["a"] + x["b"]).interval("std")
    assert derived == pytest.approx(fit.interval(lambda d: np.sqrt(d.cov()[:2, :2].sum())), abs=0.02)


def test_the_corner_plot_has_every_pair(clusters):
    x, _, fit = clusters
    view = charts.view(fit, "pairs")
    assert (view.triangle, len(view.charts)) == (5, 15)
    assert [(chart.x.label, chart.y.label) for chart in view.charts[10:12]] == [("a", "e"), ("b", "")]
    corrected, raw = map(float, re.findall(r"[\d.]+", view.charts[-2].title))
    assert (corrected, raw) == pytest.approx((np.corrcoef(x.T)[3, 4], 0.3), abs=0.05)
    assert len(fit.marginal([0, 1, 2]).plot("pairs").axes) == 6


def test_the_panel_and_the_report(clusters, tmp_path):
    fit = clusters[2]
    fit.panel().close()
    assert "mixture of multivariate normal laws" in fit.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("d", "options"), [(2, {}), (2, {"method": "kernel"}), (4, {})])
def test_given_other_columns(d, options):
    rng = np.random.default_rng(1)
    joint = dl.deconvolve(read(normal(rng, 4000, d), 0.7, rng), NOISE, **options)
    fit = joint.given(a=1).marginal("b")
    _, low, high = fit.interval("mean")
    assert low < 0.5 < high < low + 0.3
    assert (fit.mean(), fit.std()) == pytest.approx((0.5, 0.75**0.5), abs=0.2 if options else 0.06)
    assert fit.observed.mean() == pytest.approx(1 / 3, abs=0.08)
    assert fit.summary().facts["Given"] == "a = 1"
    assert pickle.loads(pickle.dumps(fit)).refit(threshold=0).mean() == pytest.approx(fit.mean())
    for values, message in [
        ({"z": 1}, "no column 'z'"),
        ({"a": 50}, "outside the range"),
        ({"a": [0, 1]}, "one finite number"),
        (dict.fromkeys(joint.names, 0), "at least one free"),
    ]:
        with pytest.raises(ValueError, match=message):
            joint.given(**values)


def test_skewed_columns_have_the_right_tails():
    rng = np.random.default_rng(9)
    x, q = 2 * np.exp(normal(rng, 3000) / 2), [0.02, 0.3, 0.9]
    fit = dl.deconvolve(read(x, 0.7, rng), NOISE)
    shares = np.mean([fit.marginal(j).cdf(np.quantile(x[:, j], q)) for j in range(5)], axis=0)
    assert (np.abs(shares - q) < [0.01, 0.03, 0.01]).all()  # The normal laws alone read 2% as 4%.
    x = fit.rvs(200_000, 0)
    assert fit.cov() == pytest.approx(np.cov(x.T), abs=0.03)
    assert np.isfinite(fit.distribution.logpdf(x - 0.5)).all()


def test_the_interval_of_a_share_in_a_short_tail():
    rng = np.random.default_rng(10)
    fit = dl.deconvolve(read(1.5 * np.exp(0.8 * normal(rng, 2000)), 0.7, rng), NOISE)
    cut = stats.lognorm(0.8, scale=1.5).ppf(0.02)
    _, low, high = np.transpose([fit.marginal(j).prob_interval(None, cut) for j in range(5)])
    assert ((low < 0.02) & (high > 0.02) & (high < 0.09)).all()


def test_a_skewed_column_whose_cells_are_missing_because_of_another():
    rng = np.random.default_rng(11)
    x = 2 * np.exp(normal(rng, 6000, 3) / 2)
    y = read(x, 0.7, rng)
    y.loc[y["a"] > 2, "b"] = np.nan
    fit, median = dl.deconvolve(y, NOISE), np.median(x[:, 1])
    assert fit.estimate.margins[1].alone
    assert np.mean(x[y["b"].notna(), 1] < median) > 0.6
    assert fit.marginal("b").cdf(median) == pytest.approx(0.5, abs=0.04)


def test_covariances_on_each_row_with_missing_cells():
    rng = np.random.default_rng(2)
    x, cov = normal(rng, 4000, 3), rng.uniform(0.3, 1.2, (4000, 1, 1)) * (0.2 * np.eye(3) + 0.8)
    y = x + dl.Normal(cov=cov).rvs(4000, rng)
    y[rng.random(4000) < 0.6, 2] = np.nan
    assert dl.deconvolve(y, dl.Normal(cov=cov)).cov() == pytest.approx(np.cov(x.T), abs=0.08)


def test_cells_that_are_missing_because_of_other_columns():
    rng = np.random.default_rng(3)
    y = read(normal(rng, 4000, 3), 0.7, rng)
    y.loc[y["a"] > 0, "b"] = np.nan
    assert y["b"].mean() < -0.25
    assert dl.deconvolve(y, NOISE).mean() == pytest.approx(0, abs=0.13)  # Three standard errors.


def test_bars_that_grow_with_the_true_value():
    rng = np.random.default_rng(4)
    x = normal(rng, 3000, 3)
    sd = 0.7 * np.exp(0.5 * x * [1, 0, 0] + rng.normal(0, 0.3, x.shape))
    fit = dl.deconvolve(read(x, sd, rng), dl.Normal(sd=sd))
    assert fit.mean() == pytest.approx(x.mean(axis=0), abs=0.04)
    assert fit.std() == pytest.approx(x.std(axis=0), abs=0.04)
    assert fit.estimate.notes == ("The error bars of a depend on the true values, which was allowed for.",)


def test_bars_that_are_a_share_of_the_reading():
    rng = np.random.default_rng(12)
    x = 10 * np.exp(normal(rng, 3000, 3) / 2)
    y = read(x, 0.25 * x, rng).mask(rng.random(x.shape) < 0.1)
    fit = dl.deconvolve(y, dl.Normal(sd=0.25 * y.abs()), support=(0, None))
    assert fit.mean() == pytest.approx(x.mean(axis=0), rel=0.02)
    assert fit.std() == pytest.approx(x.std(axis=0), rel=0.06)
    rows = fit.posterior()
    assert np.mean((rows["lower"].to_numpy() < x) & (x < rows["upper"].to_numpy())) == pytest.approx(0.95, abs=0.02)
    assert "a, b, c seem to have been worked out from the readings" in fit.estimate.notes[0]


def test_low_shares_under_bars_that_are_a_share_of_the_reading():
    rng, q = np.random.default_rng(13), [0.02, 0.1]
    x = np.exp(normal(rng, 20_000, 3) / 2)
    y = read(x, 0.25 * x, rng)
    fit = dl.deconvolve(y, dl.Normal(sd=0.25 * y.abs()))
    shares = np.mean([fit.marginal(j).cdf(np.quantile(x[:, j], q)) for j in range(3)], axis=0)
    assert shares == pytest.approx(q, abs=0.003)


def test_a_lone_wild_value_counts_though_its_bar_is_a_share_of_it():
    rng = np.random.default_rng(14)
    x = np.exp(normal(rng, 1500, 3) / 2)
    y = read(x, 0.2 * x, rng)
    y.loc[0, "a"] = 1e4
    fit = dl.deconvolve(y, dl.Normal(sd=0.2 * y.abs()))
    assert fit.marginal("a").sf(1000) == pytest.approx(1 / 1500, rel=0.5)
    assert fit.posterior()["mean", "a"][0] == pytest.approx(1e4, rel=0.2)
    assert fit.marginal("a").median() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("least", [0, 1])
def test_counts_with_many_zeros_and_root_bars(least):
    rng, law = np.random.default_rng(15), stats.gamma(0.8, scale=1.5)
    x = law.ppf(stats.norm.cdf(normal(rng, 3000, 3)))
    y = rng.poisson(x)
    fit = dl.deconvolve(y, dl.Normal(sd=np.sqrt(np.maximum(y, least))))
    for q in (0.1, 0.5):
        _, low, high = np.transpose([fit.marginal(j).prob_interval(None, law.ppf(q)) for j in range(3)])
        assert ((low < q) & (q < high) & (high < low + 0.3)).all()
    assert fit.cov() == pytest.approx(np.cov(x.T), abs=0.2)
    assert fit.checks.concerns == ()


def test_rates_with_root_bars_and_unequal_exposures():
    rng = np.random.default_rng(16)
    x, exposures = stats.gamma(2, scale=1.5).ppf(stats.norm.cdf(normal(rng, 2000, 3))), rng.uniform(0.5, 2, (2000, 3))
    counts = rng.poisson(x * exposures)
    fit = dl.deconvolve(counts / exposures, dl.Normal(sd=np.sqrt(counts) / exposures))
    assert [fit.marginal(j).cdf(np.median(x)) for j in range(3)] == pytest.approx([0.5] * 3, abs=0.06)
    assert fit.std() == pytest.approx(x.std(axis=0), rel=0.1)


def test_many_small_counts_keep_their_dependence():
    rng, law = np.random.default_rng(18), stats.gamma(0.8, scale=1.5)
    x, exposures = law.ppf(stats.norm.cdf(normal(rng, 20_000, 3))), rng.lognormal(0, [0, 0, 0.7], (20_000, 3))
    dispersions = np.array([1, 2, 1])
    counts = rng.poisson(np.c_[x[:, 0], rng.gamma(x[:, 1]), x[:, 2]] * exposures)
    fit = dl.deconvolve(counts / exposures, dl.Normal(sd=np.sqrt(dispersions * counts) / exposures))
    assert fit.mean() == pytest.approx(x.mean(axis=0), rel=0.03)
    assert fit.cov() == pytest.approx(np.cov(x.T), abs=0.12)
    for cut in law.ppf([0.2, 0.5, 0.8]):
        assert fit.cdf([cut] * 3) == pytest.approx((x < cut).all(axis=1).mean(), abs=0.02)


def test_a_lone_value_a_hundred_times_the_others_moves_the_mean_and_not_the_dependence(tmp_path):
    rng = np.random.default_rng(19)
    x = np.exp(normal(rng, 1000, 5) / 2)
    x[0, 0] = 100
    y = read(x, 0.2 * x, rng)
    fit = dl.deconvolve(y, dl.Normal(sd=0.2 * y.abs()))
    assert fit.mean() == pytest.approx(y.mean().to_numpy(), abs=0.02)
    assert fit.marginal(["a", "b"]).cdf([1, 1]) == pytest.approx((x[:, :2] < 1).all(axis=1).mean(), abs=0.02)
    text = fit.marginal(["a", "b"]).to_html(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "were functions of the readings" in text
    assert "taken as normal" not in text


def test_a_column_with_true_zeros_keeps_them():
    rng = np.random.default_rng(20)
    z = normal(rng, 2000, 3)
    x = np.c_[np.where(z[:, 0] < -0.5, 0, np.exp(z[:, 0] / 2 + 1)), z[:, 1:]]
    fit = dl.deconvolve(read(x, 0.4, rng), dl.Normal(sd=0.4))
    assert fit.marginal("a").point_mass == pytest.approx(np.mean(x[:, 0] == 0), abs=0.03)
    assert fit.cdf([0, 0, np.inf]) == pytest.approx((x[:, :2] <= 0).all(axis=1).mean(), abs=0.03)


def test_columns_that_are_fitted_alone_still_err_together():
    rng = np.random.default_rng(21)
    y = pd.DataFrame(rng.normal(2 * np.exp((normal(rng, 1000, 6) + rng.standard_normal((1000, 1))) / 2), 0.3))
    fit = dl.deconvolve(y, dl.Normal(sd=0.3))
    assert all(margin.alone for margin in fit.estimate.margins)
    for signs in ([1] * 6, [1, -1, 0, 0, 0, 0]):
        _, low, high = fit.interval(lambda each, signs=signs: each.mean() @ signs)
        assert high - low == pytest.approx(2 * 1.96 * (y @ signs).sem(), rel=0.3)


def test_replicates_with_correlated_errors_and_a_transform_each():
    rng = np.random.default_rng(5)
    z, lost = normal(rng, 2000, 9) * 0.4, rng.random(2000) < 0.3
    days = np.stack([z + 0.5 * normal(rng, 2000, 9) for _ in range(2)], axis=2)
    days[lost, :, 1] = np.nan
    days[:, ::2], z[:, ::2] = np.exp(days[:, ::2]), np.exp(z[:, ::2] + 0.5**2 / 2)
    fit = dl.deconvolve({f"q{j}": days[:, j] for j in range(9)}, "replicates")
    assert [each is not None and each.power < 0.1 for each in fit.transforms] == [True, False] * 4 + [True]
    assert fit.std() == pytest.approx(z.std(axis=0), rel=0.12)
    assert (fit.cov() / np.outer(fit.std(), fit.std()))[np.triu_indices(9, 1)].mean() == pytest.approx(0.49, abs=0.04)
    assert fit.noise.cov[1, 3] == pytest.approx(0.125, abs=0.02)


def test_weights_counts_and_clusters():
    rng = np.random.default_rng(6)
    y, counts = read(normal(rng, 600, 3), 0.7, rng), rng.integers(1, 3, 600)
    counted, repeated = dl.deconvolve(y, NOISE, counts=counts), dl.deconvolve(y.loc[y.index.repeat(counts)], NOISE)
    assert counted.cov() == pytest.approx(repeated.cov(), abs=0.01)
    weights = np.exp(y["a"] / 3)
    assert dl.deconvolve(y, NOISE, weights=weights).mean() == pytest.approx(np.average(y, 0, weights), abs=0.01)
    copies = y.loc[y.index.repeat(4)]
    for fit, rows_ in [
        (dl.deconvolve(copies, NOISE), 2400),
        (dl.deconvolve(copies, NOISE, clusters=copies.index), 600),
    ]:
        _, low, high = fit.interval("mean")
        assert high - low == pytest.approx(2 * 1.96 * np.sqrt(1.49 / rows_), rel=0.2)


def test_a_stray_row_leaves_the_rest_alone():
    rng = np.random.default_rng(7)
    y = read(normal(rng, 2000, 3), 0.7, rng)
    clean = dl.deconvolve(y, NOISE).cdf([0.5, 0, 1])
    y.loc[0, "b"] = -99999
    fit = dl.deconvolve(y, NOISE)
    assert fit.cdf([0.5, 0, 1]) == pytest.approx(clean, abs=0.005)
    assert "b: 1 row far outside the rest kept as read, with no correction: -99999" in repr(fit.summary())


def test_blocks_and_partitions_give_one_answer(monkeypatch):
    rng = np.random.default_rng(8)
    sd = rng.uniform(0.3, 1, (5000, 1))
    table = read(np.exp(normal(rng, 5000, 3) / 2) * 2, sd, rng).assign(sd=sd)
    monkeypatch.setattr(fitting, "SEARCH_ROWS", 1000)
    expected = dl.deconvolve(table, dl.Normal(sd="sd"))
    for module, name, value in [(rows, "HELD_CELLS", 0), (source, "HELD_CELLS", 0), (rows, "_BLOCK_CELLS", 5000)]:
        monkeypatch.setattr(module, name, value)
    for data in (table, dd.from_pandas(table.sort_values("a", ignore_index=True), npartitions=3)):
        assert dl.deconvolve(data, dl.Normal(sd="sd")).cdf([2, 2, 3]) == pytest.approx(expected.cdf([2, 2, 3]))


def test_support_and_the_noise_factor(clusters):
    fit = clusters[2]
    bounded = fit.refit(support={"c": (-1, None)}).marginal("c")
    assert bounded.cdf([-1.01, 0]) == pytest.approx([0, fit.marginal("c").cdf(0)])
    assert fit.refit(noise_factor=0).var()[2] == pytest.approx(clusters[1]["c"].var(), rel=0.02)


def test_other_noise_goes_to_the_kernel_method_or_is_refused(clusters):
    y = clusters[1].dropna()[:500]
    fit = dl.deconvolve(y[NAMES[:3]], dl.Laplace(sd=0.5))
    assert fit.method == "kernel"
    assert "needs normal noise" in repr(fit.summary())
    assert fit.posterior()["mean"].notna().all(axis=None)
    for data, noise, message in [
        (y, dl.Laplace(sd=0.5), "not normal; the data have 5.*Normal noise"),
        (np.tile(y, 5), NOISE, "up to 20 columns"),
        (y.assign(c=1.0), NOISE, "'c' is constant"),
        (y, dl.Normal(sd=[1, 1, 3, 1, 1]), "The noise in 'c' has an sd of 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            dl.deconvolve(data, noise)


def test_heavy_tails_do_not_move_the_bulk_of_the_draws():
    rng = np.random.default_rng(0)
    fit = dl.deconvolve(rng.normal(rng.lognormal(0, 1.5, (5000, 3)), 0.05), dl.Normal(sd=0.05))
    widths = [np.ptp(fit.marginal(j).prob_interval(None, 0.5)) for j in range(3)]
    assert np.mean(widths) < 0.09


def test_a_very_heavy_tail_leaves_the_low_shares_right():
    rng, q = np.random.default_rng(22), [0.02, 0.1]
    x, sd = np.exp(1.5 * normal(rng, 3000, 4)), rng.uniform(0.05, 0.2, (3000, 4))
    fit = dl.deconvolve(read(x, sd, rng), dl.Normal(sd=sd))
    shares = np.mean([fit.marginal(j).cdf(np.quantile(x[:, j], q)) for j in range(4)], axis=0)
    assert shares == pytest.approx(q, abs=0.008)


def test_a_very_heavy_tail_leaves_the_bulk_as_sure_as_the_column_alone():
    rng = np.random.default_rng(17)
    y = read(np.exp(1.5 * normal(rng, 3000, 4)), 0.05, rng)
    fit, cut = dl.deconvolve(y, dl.Normal(sd=0.05)), stats.lognorm(1.5).ppf(0.1)
    for name in "ab":
        alone = dl.deconvolve(y[name], dl.Normal(sd=0.05))
        assert np.ptp(fit.marginal(name).prob_interval(None, cut)) < 1.5 * np.ptp(alone.prob_interval(None, cut))
