"""Statistics, contrasts, thresholds and row-by-row answers, each against its known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deconv_lab as dl

NOISE = dl.Normal(sd=0.6)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(11)
    male = rng.random(4000) < 0.5
    x = rng.normal(10 + male, 1)
    return pd.DataFrame({"x": x, "y": rng.normal(x, 0.6), "sex": np.where(male, "m", "f")})


@pytest.fixture(scope="module")
def fit(table):
    return dl.deconvolve(table["y"], NOISE, groups=table["sex"], threshold=10)


def holds(interval, truth, width):
    return interval.low < truth < interval.high < interval.low + width


def test_named_statistics_are_in_the_summary(fit):
    assert holds(fit.interval("mean"), 10.5, 0.1)
    assert holds(fit.interval("std"), 1.25**0.5, 0.1)
    table = fit.summary().table
    for row, name in {"mean": "mean", "sd": "std", "median": "median"}.items():
        assert table.loc[row, ["corrected", "low", "high"]].tolist() == pytest.approx(fit.interval(name), abs=1e-3)
    with pytest.raises(ValueError, match="function of a distribution"):
        fit.interval("mode")


def test_a_statistic_worked_out_for_all_draws_at_once_is_that_of_each(fit):
    def statistic(d):
        return np.r_[d.ppf([0.1, 0.9]), d.cdf(9.5), d.sf(d.mean()), d.std()]

    slow = [np.r_[d.ppf([0.1, 0.9]), d.cdf(9.5), d.sf(d.mean()), d.std()] for d in fit._draws(None)[0]]
    ends = np.quantile(slow, [0.025, 0.975], axis=0, method="weibull")
    np.testing.assert_allclose(fit.interval(statistic)[1:], ends, atol=2e-3)


def test_the_density_band_holds_the_density(fit):
    x, band = np.linspace(8, 13, 51), fit.density_band()
    truth = (stats.norm.pdf(x, 10) + stats.norm.pdf(x, 11)) / 2
    assert ((band.lower(x) <= truth) & (truth <= band.upper(x))).all()
    assert (band.upper(x) - band.lower(x)).max() < 0.25


def test_a_contrast_has_the_error_of_two_independent_groups(fit):
    estimate, low, high = fit.contrast("m", "f", "mean")
    assert low < 1 < high
    assert high - low == pytest.approx(3.92 * np.sqrt(1.36 * 2 / 2000), rel=0.12)
    shown = fit.compare().loc[("m", "mean"), ["difference", "difference_low", "difference_high"]]
    assert shown.tolist() == pytest.approx([estimate, low, high])
    with pytest.raises(ValueError, match=r"no group 'x'.*'f', 'm'"):
        fit.contrast("m", "x")


def test_what_groups_share_in_a_cluster_cancels_in_their_contrast(table):
    clusters = np.arange(4000) % 40
    y = table["y"] + np.random.default_rng(1).normal(0, 1, 40)[clusters]
    fit = dl.deconvolve(y, NOISE, groups=table["sex"], clusters=clusters)
    assert np.ptp(fit.contrast("m", "f")) < 0.4 * np.ptp(fit.groups["m"].interval("mean"))


def test_the_side_and_a_threshold_for_each_group(fit):
    above = fit.refit(side="above")
    assert above.headline(intervals=False).startswith(f"{fit.sf(10):.0%} lie above 10;")
    own = above.refit(threshold={"f": 11, "m": 12})
    assert own.groups["m"].summary().table.index[0] == "share above 12"
    share = own.summary().table.loc["share above their own threshold"]
    assert share["low"] < stats.norm.sf(1) < share["high"] < share["low"] + 0.05
    assert share["raw"] == pytest.approx(stats.norm.sf(1 / 1.36**0.5), abs=0.015)
    with pytest.raises(ValueError, match="no value for group 'm'"):
        fit.refit(threshold={"f": 11})


def test_either_is_given_beside_both():
    y = np.random.default_rng(2).normal(0, 1.36**0.5, (1500, 2))
    fit = dl.deconvolve(y, NOISE, threshold=0.5, side="above")
    both, either = fit.sf([0.5, 0.5]), 1 - fit.cdf([0.5, 0.5])
    assert fit.headline(intervals=False).startswith(f"{both:.0%}" if both >= 0.095 else f"{both:.1%}")
    assert f"In at least one column, {either:.0%} do" in fit.headline(intervals=False)
    assert holds(fit.interval(lambda d: d.marginal(1).mean()), 0, 0.15)


def test_many_quantities_have_a_row_each():
    data = pd.DataFrame(np.random.default_rng(3).normal(range(5), 1.2, (300, 5)), columns=list("vwxyz"))
    fit = dl.deconvolve(data, NOISE, independent=True)
    assert list(fit.summary().text.index) == list(fit.compare().index) == list("vwxyz")
    assert fit.compare()["mean", "corrected"].tolist() == pytest.approx(fit.mean())


def test_rows_get_the_textbook_chances(table):
    women = table[table["sex"] == "f"]
    fit = dl.deconvolve(women["y"], NOISE)
    mean, sd = 10 + (women["y"] - 10) / 1.36, 0.6 / 1.36**0.5
    assert np.abs(fit.posterior(above=11)["p_above"] - stats.norm.sf(11, mean, sd)).max() < 0.05
    pd.testing.assert_frame_equal(fit.predict(women[:3], above=11), fit.posterior(above=11)[:3])
    assert fit.predict([12.0], dl.Normal(sd=[1.0]))["mean"].item() == pytest.approx(11, abs=0.1)
    assert fit.predict([12.0, 12.0], dl.Normal(sd=[1.0, np.inf]))["mean"].tolist() == pytest.approx([11, 10], abs=0.1)


def test_new_rows_need_their_own_bars(table):
    fit = dl.deconvolve(table["y"], dl.Normal(sd=np.linspace(0.5, 0.7, 4000)))
    with pytest.raises(ValueError, match="pass noise="):
        fit.predict(table["y"])
    assert fit.predict([13.0], dl.Normal(sd=0.01))["mean"].item() == pytest.approx(13, abs=0.01)


def test_one_new_reading_is_shrunk_more_than_two():
    rng = np.random.default_rng(4)
    days = pd.DataFrame(rng.normal(0, 1, (3000, 1)) + rng.normal(0, 1, (3000, 2)), columns=["a", "b"])
    fit = dl.deconvolve(days, "replicates")
    assert fit.noise.sd == pytest.approx([1], abs=0.04)
    assert fit.predict([1.5])["mean"].item() == pytest.approx(0.75, abs=0.08)
    assert fit.predict([[1.5, 1.5]])["mean"].item() == pytest.approx(1, abs=0.08)
    pd.testing.assert_frame_equal(fit.predict(days[["b", "a"]][:5]), fit.posterior()[:5], atol=0.01)
    x = rng.normal(0, 1, 10**6)
    true, read = x > 1, rng.normal(x, 1) > 1
    expected = [read[true].mean(), 1 - read[~true].mean(), true[read].mean(), 1 - true[~read].mean()]
    assert fit.misclassification(1).tolist() == pytest.approx(expected, abs=0.045)
    assert fit.misclassification(1, 0.95).eval("low < estimate < high").all()


def test_the_false_sign_rate_is_calibrated():
    rng = np.random.default_rng(5)
    x = np.where(rng.random(4000) < 0.7, 0, rng.normal(0, 3, 4000))
    rows = dl.deconvolve(rng.normal(x, 1), dl.Normal(sd=1)).posterior()
    called = rows["lfsr"] < 0.3
    assert (np.sign(rows["mean"]) != np.sign(x))[called].mean() == pytest.approx(rows["lfsr"][called].mean(), abs=0.025)


@pytest.mark.parametrize("kind", ["jackknife", "paired", "brr", "fay"])
def test_replicate_weights_give_the_designs_interval(kind, table):
    from scipy.linalg import hadamard

    rng, clusters = np.random.default_rng(6), np.arange(4000) % 30
    strata, half, weights = clusters // 2, 2 * (clusters % 2) - 1, rng.uniform(1, 3, 4000)
    y, own = table["y"] + rng.normal(0, 0.3, 30)[clusters], np.eye(15)[strata] * half[:, None]
    changes = {"jackknife": np.c_[own, -own], "paired": own}.get(kind, own @ hadamard(16)[1:])
    fay = 0.3 * (kind == "fay")
    given = dl.ReplicateWeights(
        weights[:, None] * (1 + (1 - fay) * changes), "brr" if len(changes.T) == 16 else "jackknife", fay
    )
    expected = dl.deconvolve(y, NOISE, weights=weights, clusters=clusters, strata=strata).interval("mean")
    found = dl.deconvolve(y, NOISE, weights=weights, replicate_weights=given).interval("mean")
    assert np.ptp(found) == pytest.approx(np.ptp(expected), rel=0.15)
    with pytest.raises(ValueError, match="Pass the full sample's"):
        dl.deconvolve(y, NOISE, weights=9 * weights, replicate_weights=given)


def test_three_studies_give_about_students_interval():
    y = np.array([1.0, 2.1, 2.9])
    _, low, high = dl.deconvolve(y, dl.Normal(sd=[0.1, 0.12, 0.15])).interval("mean")
    assert 1 < (high - low) / (2 * 4.303 * y.std(ddof=1) / 3**0.5) < 2.3


def test_a_doubtful_point_mass_leaves_the_mean_its_interval():
    y = [-0.279, -0.832, 0.054, -0.309, -0.505, -0.029, 0.285, 0.723, 0.054, -0.053]
    sd = [0.208, 0.29, 0.055, 0.254, 0.676, 0.07, 0.172, 0.329, 0.217, 0.269]
    _, low, high = dl.deconvolve(y, dl.Normal(sd=sd)).interval("mean")
    assert -0.8 < low < 0 < high < 0.8
