"""Covariates, derived fits and regression, each against its known truth or a textbook estimate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import deconv_lab as dl
from deconv_lab.charts.covariates import covariates_view
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.methods.likelihood.conditional import Table


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(21), 2500
    table = pd.DataFrame(
        {"age": rng.uniform(20, 80, n), "sex": rng.choice(["f", "m"], n), "se": rng.lognormal(-0.4, 0.3, n)}
    )
    table["x"] = 10 + 0.03 * table["age"] + (table["sex"] == "m") + rng.normal(0, 0.8, n)
    return table.assign(y=rng.normal(table["x"], table["se"]))


@pytest.fixture(scope="module")
def fit(people):
    return dl.deconvolve(people[["y", "se", "age", "sex"]], dl.Normal(sd="se"), covariates=["age", "sex"], threshold=11)


def test_the_scores_are_the_derivatives_of_the_likelihood(people):
    x = np.where(people["age"] < 45, 0, people["x"] - 9)[:600]
    y = x + (people["y"] - people["x"])[:600]
    adjusted = dl.deconvolve(y, dl.Normal(sd=people["se"]), covariates=people[["age"]])._job.adjusted(0)
    model, rows = adjusted.model, Table(*adjusted.table).only(slice(200))
    assert len(model.split(model.vector).atom) == 2
    scores, steps = model.posteriors(rows, model.vector)[2], 1e-6 * np.eye(len(model.vector))
    slow = [model.posteriors(rows, model.vector + h)[0] - model.posteriors(rows, model.vector - h)[0] for h in steps]
    np.testing.assert_allclose(scores, np.transpose(slow) / 2e-6, atol=5e-3, rtol=1e-2)


def test_effects_are_those_of_a_meta_regression(fit, people):
    design, weights = (
        np.c_[np.ones(2500), people["age"], people["sex"] == "m"],
        1 / (people["se"].to_numpy() ** 2 + 0.64),
    )
    covariance = np.linalg.inv((design.T * weights) @ design)
    expected, errors = (covariance @ (design.T * weights) @ people["y"])[1:], np.sqrt(covariance.diagonal())[1:]
    assert list(fit.effects.index) == ["age", "sex: m"]
    assert (np.abs(fit.effects["estimate"] - expected) < 0.2 * errors).all()
    assert (fit.effects["high"] - fit.effects["low"]).tolist() == pytest.approx(3.92 * errors, rel=0.15)


def test_a_fit_at_given_values_is_a_full_fit(fit):
    given = fit.given(age=50, sex="f")
    share = given.summary().table.loc["share below 11"]
    assert share["low"] < stats.norm.cdf(11, 11.5, 0.8) < share["high"] < share["low"] + 0.1
    assert given.std() == pytest.approx(0.8, abs=0.05)
    assert given.refit(threshold=12).headline().count("below 12") == 1
    assert pickle.loads(pickle.dumps(given)).cdf(11) == given.cdf(11)


def test_the_whole_is_the_mix_of_its_parts(fit, people):
    shares, x = people["sex"].value_counts(normalize=True), np.linspace(9, 15, 7)
    np.testing.assert_allclose(sum(w * fit.given(sex=k).cdf(x) for k, w in shares.items()), fit.cdf(x), atol=1e-4)
    grouped = fit.refit(groups=people["sex"])
    np.testing.assert_allclose(sum(w * grouped.groups[k].cdf(x) for k, w in shares.items()), grouped.cdf(x), atol=1e-4)
    assert grouped.contrast("m", "f").low < 1 < grouped.contrast("m", "f").high


def test_an_effect_may_bend_and_multiply():
    rng = np.random.default_rng(22)
    dose = rng.uniform(-2, 2, 3000)
    x = np.exp(0.5 * np.cos(1.5 * dose)) * rng.gamma(6, 1, 3000)
    fit = dl.deconvolve(rng.normal(x, 1.5), dl.Normal(sd=1.5), covariates={"dose": dose})
    for at in (-1.7, 0, 1):
        truth = np.exp(0.5 * np.cos(1.5 * at)) * stats.gamma(6).ppf([0.1, 0.5, 0.9])
        assert fit.given(dose=at).ppf([0.1, 0.5, 0.9]) == pytest.approx(truth, rel=0.1)


def test_covariates_sharpen_each_rows_value(fit, people):
    rows, plain = fit.posterior(), fit.refit(covariates=None).posterior()
    assert np.std(rows["mean"] - people["x"]) < 0.95 * np.std(plain["mean"] - people["x"])
    assert ((rows["lower"] < people["x"]) & (people["x"] < rows["upper"])).mean() == pytest.approx(0.95, abs=0.015)
    np.testing.assert_allclose(fit.predict(people[:6])["mean"], rows["mean"][:6], atol=0.02)
    lacking = fit.predict(people[:2].assign(age=[np.nan, people["age"][1]]))
    np.testing.assert_allclose(lacking, [plain.iloc[0], rows.iloc[1]], atol=0.02)


def test_a_threshold_for_each_row(people):
    needs = 9.5 + 0.03 * people["age"].round(-1) + (people["sex"] == "m")
    fit = dl.deconvolve(people["y"], dl.Normal(sd=people["se"]), threshold=needs, groups=people["sex"])
    share = fit.summary().table.loc["share below their own threshold"]
    assert share["low"] < stats.norm.cdf(-0.5 / 0.805) < share["high"] < share["low"] + 0.07
    assert share["raw"] == pytest.approx((people["y"] <= needs).mean())
    assert "own threshold" in fit.groups["f"].headline()
    assert "below 11" in fit.refit(threshold=11).headline()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (lambda t: t[["age"]].assign(one=1.0), "'one' is constant"),
        (lambda t: t[["age", "sex"]].assign(months=12 * t["age"]), "'months' is collinear with 'age'"),
        (lambda t: t[["sex"]].assign(male=t["sex"] == "m"), "'male' is collinear with 'sex: m'"),
        (lambda t: t["age"].astype(str), "over the limit"),
    ],
)
def test_bad_covariates_are_named(people, columns, message):
    with pytest.raises(ValueError, match=message):
        dl.deconvolve(people["y"][:300], dl.Normal(sd=0.5), covariates=columns(people))


def test_bad_questions_are_named(fit, people):
    for ask, message in [
        (lambda: fit.given(sex="x"), "no category 'x'"),
        (lambda: fit.given(age=500), "so far outside its range"),
        (lambda: fit.given(height=2), "no covariate 'height'"),
        (lambda: fit.predict(people[:1].assign(sex="x")), "no category 'x'"),
        (lambda: fit.regress(people["age"], "logistic"), "must be 0 or 1"),
        (lambda: fit.regress(people["age"], "poisson"), "must be a count"),
        (lambda: fit.regress(people["age"] > 50, "logistic"), "perfect separation"),
        (lambda: fit.derive(lambda x: np.log(x["y"] - 12)), "no finite value"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


@pytest.fixture(scope="module")
def confounded():
    rng, n = np.random.default_rng(23), 4000
    z = rng.normal(size=n)
    x = 0.5 * z + rng.gamma(3, 0.5, n)
    return x, z, dl.deconvolve(rng.normal(x, 1), dl.Normal(sd=1), covariates={"z": z})


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_a_confounder_gets_no_credit(confounded, family):
    (x, _, fit), rng, slope = confounded, np.random.default_rng(24), 0.4 if family == "poisson" else 1
    eta = slope * x - 1
    outcome = {
        "linear": rng.normal(eta, 0.5),
        "logistic": rng.random(4000) < expit(eta),
        "poisson": rng.poisson(np.exp(eta)),
    }
    table = fit.regress(outcome[family], family).table
    truth = pd.Series({"intercept": -1, "x": slope, "z": 0})
    assert (np.abs(table["estimate"] - truth) < 0.7 * (table["high"] - table["low"])).all()
    assert table.loc["x", "high"] - table.loc["x", "low"] < 0.5 * slope
    assert table.loc["x", "naive"] < 0.55 * slope


def test_the_outcome_may_have_bars_and_limits(confounded):
    (x, _, fit), rng = confounded, np.random.default_rng(25)
    sd = rng.uniform(0.2, 1.5, 4000)
    y = rng.normal(x, np.hypot(sd, 0.7))
    result = fit.regress(np.maximum(y, 0.5), sd=sd, below=y < 0.5)
    assert (result.table.loc["x", "estimate"], result.scatter) == pytest.approx((1, 0.7), abs=0.1)


def test_the_curve_assumes_no_line(confounded):
    x, _, fit = confounded
    result, at = fit.regress(np.random.default_rng(26).normal((x - 1.5) ** 2, 0.5)), np.array([0.5, 1.5, 3])
    _, low, high = result.curve_interval(at)
    assert result.curve(at) == pytest.approx((at - 1.5) ** 2, abs=0.3)
    assert ((low < (at - 1.5) ** 2) & ((at - 1.5) ** 2 < high) & (high - low < [1, 1, 2.5])).all()


def test_two_noisy_values_and_their_ratio():
    rng, n = np.random.default_rng(27), 4000
    x = pd.DataFrame(rng.multivariate_normal([10, 8], [[1, 0.6], [0.6, 1]], n), columns=["a", "b"])
    fit = dl.deconvolve(x + rng.normal(0, 0.7, (n, 2)), dl.Normal(sd=0.7))
    table = fit.regress(x["a"] + rng.normal(0, 0.5, n)).table
    assert table.loc[["a", "b"], "estimate"].tolist() == pytest.approx([1, 0], abs=0.08)
    ratio = fit.derive(lambda v: v["a"] / v["b"], "ratio").refit(threshold=1.4, side="above")
    share = ratio.summary().table.loc["share above 1.4"]
    assert share["low"] < stats.norm.sf(1.2 / np.sqrt(1 + 1.96 - 1.68)) < share["high"] < share["raw"]
    assert fit.derive(lambda v: (v["a"] > 10) * 1.0).cdf(0) == pytest.approx(fit.marginal("a").cdf(10), abs=0.003)


def test_an_effect_may_multiply_a_heavy_tail():
    rng = np.random.default_rng(28)
    z = rng.uniform(-1, 1, 1500)
    x = np.exp(1.5 * z + rng.normal(size=1500))
    fit = dl.deconvolve(rng.normal(x, 0.5), dl.Normal(sd=0.5), covariates={"z": z})
    assert fit.given(z=0.8).mean() == pytest.approx(np.exp(1.2 + 0.5), rel=0.1)


def test_a_covariate_may_be_constant_in_a_group(fit, people):
    whole, men = fit.refit(groups=people["sex"]), people["sex"] == "m"
    group = whole.groups["m"]
    rows = group.posterior()
    pd.testing.assert_frame_equal(rows, whole.posterior().where(men, axis=0))
    np.testing.assert_allclose(group.predict(people[men][:3]), rows[men][:3], atol=0.02)
    assert group.effects["estimate"].to_dict() == pytest.approx({"age": 0.03}, abs=0.005)
    assert list(group.regress(people["x"]).table.index) == ["intercept", "y", "age"]


def test_a_derived_fit_at_given_values(fit):
    doubled = fit.derive(lambda x: 2 * x["y"])
    assert doubled.given(age=30).mean() == pytest.approx(2 * fit.given(age=30).mean(), rel=0.002)
    assert pickle.loads(pickle.dumps(doubled)).median() == doubled.median()
    with pytest.raises(ValueError, match="no effects"):
        _ = doubled.effects
    with pytest.raises(ValueError, match="nothing varies"):
        fit.derive(lambda x: 0 * x["y"])
    assert fit.derive(lambda x: x["y"] > 12).density_band().upper(0.5) == pytest.approx(0, abs=1e-9)


def test_groups_leave_a_regression_as_it_is():
    rng = np.random.default_rng(29)
    group = rng.random(1500) < 0.5
    x = rng.normal(5 + 2 * group, 0.7)
    fit, outcome = dl.deconvolve(rng.normal(x, 1), dl.Normal(sd=1)), rng.normal(x + 3 * group)
    result = fit.refit(groups=group).regress(outcome)
    pd.testing.assert_frame_equal(result.table, fit.regress(outcome).table, rtol=1e-3)
    assert pickle.loads(pickle.dumps(result)).curve(6) == result.curve(6)


@pytest.mark.parametrize("far", [30, 1e4])
def test_far_values_count_in_a_regression(far):
    rng = np.random.default_rng(30)
    x = np.r_[far * np.arange(1, 4), rng.gamma(3, 1, 1000)]
    fit = dl.deconvolve(rng.normal(x, 1), dl.Normal(sd=1))
    assert fit.regress(rng.normal(2 * x)).table.loc["x", "estimate"] == pytest.approx(2, abs=0.03)
    table = fit.regress(rng.random(1003) < expit(x - 3), "logistic").table
    assert table.loc["x", "estimate"] == pytest.approx(1, abs=0.25)


def skewed(rng, n, d, correlation):
    """Lognormal columns of sd 1, and one more normal column that is tied to them."""
    u = correlation**0.5 * rng.normal(size=(n, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(n, d + 1))
    return np.exp(0.6 * u[:, :d]) / 0.788, u[:, d]


@pytest.mark.parametrize(
    "noise",
    [
        dl.Laplace(sd=0.7),
        dl.StudentT(df=1, scale=0.2),
        dl.Correlated(mixing=[[1, 0, 0], [0.6, 0.8, 0], [0, 0, 1]], laws=dl.Gamma(shape=1.5, scale=0.5)),
    ],
    ids=["Laplace", "Cauchy", "skewed and correlated"],
)
def test_three_columns_under_any_noise(noise):
    rng, truth = np.random.default_rng(31), np.array([1, -0.5, 0])
    x = skewed(rng, 2000, 3, 0.5)[0]
    fit = dl.deconvolve(x + noise.rvs(x.size // noise.dimension, rng).reshape(x.shape), noise)
    estimate, low, high, naive = fit.regress(rng.normal(x @ truth, 0.5)).table[1:].to_numpy().T
    assert estimate == pytest.approx(truth, abs=0.1)
    assert (np.abs(estimate - truth) < 0.7 * (high - low)).all()
    assert (high - low < 0.3).all()
    assert naive[0] < 0.8


def test_small_counts_with_root_bars_beside_other_noise():
    rng, n, truth = np.random.default_rng(41), 10_000, np.array([1, -0.5, 0.5, 0])
    x = rng.gamma(0.5, 1.2, (n, 1)) + rng.gamma(0.5, 1.2, (n, 3))
    exposures, z = rng.lognormal(0, [0, 0.7], (n, 2)), rng.normal(x[:, 0] / 2)
    counts = np.where(rng.random((n, 2)) < 0.1, np.nan, rng.poisson(x[:, :2] * exposures))
    y, sd = np.c_[counts / exposures, rng.normal(x[:, 2], 0.6)], np.c_[np.sqrt(counts) / exposures, np.full(n, 0.6)]
    fit = dl.deconvolve(y, dl.Normal(sd=sd), covariates={"z": z})
    estimate, low, high, naive = fit.regress(rng.normal(np.c_[x, z] @ truth, 0.5)).table[1:].to_numpy().T
    assert estimate == pytest.approx(truth, abs=0.08)
    assert (np.abs(estimate - truth) < 0.7 * (high - low)).all()
    assert (high - low < 0.25).all()
    assert naive[0] < 0.5


def test_a_logistic_slope_has_the_small_sample_bias_removed():
    """Without noise it is Firth's estimate, which for two groups adds a half to each cell of their table."""
    x, y = np.repeat([0.0, 1.0], 30), np.r_[np.arange(30) < 4, np.arange(30) < 25]
    table = dl.deconvolve(x + 1e-6 * np.arange(60), dl.Normal(sd=1e-3)).regress(y, "logistic").table
    assert table.loc["x", "naive"] == pytest.approx(np.log(25 / 5 * 26 / 4), abs=0.01)
    assert table.loc["x", "estimate"] == pytest.approx(np.log(25.5 / 5.5 * 26.5 / 4.5), abs=0.02)


def test_nearly_collinear_values_under_laplace_noise():
    held = []
    for seed in range(8):
        rng = np.random.default_rng([37, seed])
        x = skewed(rng, 2000, 2, 0.99)[0]
        fit = dl.deconvolve(x + rng.laplace(0, 0.35, x.shape), dl.Laplace(scale=0.35))
        _, low, high, _ = fit.regress(rng.normal(x @ [1, -0.5], 0.5)).table.loc["x1"]
        held.append(low < 1 < high)
    assert sum(held) >= 7


@pytest.mark.parametrize("bend", [np.positive, np.exp])
def test_a_confounder_that_is_not_linear_in_several_values(bend):
    rng = np.random.default_rng(38)
    x, z = skewed(rng, 20_000, 3, 0.5)
    x, z = (x, z) if bend is np.positive else (np.log(x) / 0.6, bend(z))
    fit = dl.deconvolve(rng.normal(x, 0.7), dl.Normal(sd=0.7), covariates={"z": z})
    assert fit.regress(rng.normal(x.sum(axis=1), 0.5)).table.loc["z", "estimate"] == pytest.approx(0, abs=0.018)


def test_a_regression_says_when_two_true_values_are_nearly_one():
    rng = np.random.default_rng(36)
    x = rng.normal(size=(1000, 1)) + rng.normal(0, 0.03, (1000, 2))
    result = dl.deconvolve(rng.normal(x, 0.7), dl.Normal(sd=0.7)).regress(rng.normal(x @ [3, -2], 0.5))
    assert result.table.loc["x1", "low"] < 3 < result.table.loc["x1", "high"]
    assert result.table["estimate"][1:].sum() == pytest.approx(1, abs=0.06)
    assert "apart from each other" in result.description


def test_a_strong_covariate_leaves_the_right_spread():
    rng = np.random.default_rng(32)
    z = rng.uniform(0, 1, 600)
    fit = dl.deconvolve(rng.normal(200 * z, 2**0.5), dl.Normal(sd=1), covariates={"z": z})
    assert fit.given(z=0.5).std() == pytest.approx(1, abs=0.15)


def test_a_skewed_covariate_may_bend_where_its_rows_are():
    rng = np.random.default_rng(33)
    income = rng.lognormal(0, 1.5, 1500)
    fit = dl.deconvolve(rng.normal(20 + 2 * np.log(income), 2**0.5), dl.Normal(sd=1), covariates={"income": income})
    assert fit.given(income=0.3).std() == pytest.approx(1, abs=0.25)


def test_the_effect_of_a_curve_depends_on_the_rows_sampled():
    rng = np.random.default_rng(34)
    z = rng.uniform(-1, 1, 1000)
    y = rng.normal(10 * z**2 + 5, 2**0.5)
    _, low, high = dl.deconvolve(y, dl.Normal(sd=1), covariates={"z": z}).effects.loc["z"]
    assert high - low == pytest.approx(3.92 * np.linalg.norm(z * (y - y.mean())) / (z @ z), rel=0.2)


def test_the_sd_of_a_heavy_tail_where_the_scale_is_least_and_greatest():
    rng = np.random.default_rng([2, 5])
    z = rng.uniform(-1, 1, 1500)
    x = np.exp(1.5 * z + rng.normal(size=1500))
    fit = dl.deconvolve(rng.normal(x, 0.5), dl.Normal(sd=0.5), covariates={"z": z})
    for at in (-0.5, 0.8):
        _, low, high = fit.given(z=at).interval("std")
        assert low < stats.lognorm(1, scale=np.exp(1.5 * at)).std() < high < 3 * low


def test_a_regression_says_when_the_covariates_determine_the_true_values(confounded):
    rng = np.random.default_rng(35)
    z = rng.normal(size=1000)
    x = rng.normal(z, 0.03)
    result = dl.deconvolve(rng.normal(x, 1), dl.Normal(sd=1), covariates={"z": z}).regress(rng.normal(x, 0.5))
    assert result.table.loc["x", "low"] < -3 < 3 < result.table.loc["x", "high"]
    assert "do not show that the true values vary apart from the covariates" in result.description
    assert "do not show" not in confounded[2].regress(confounded[0]).description


def test_the_curves_against_a_covariate_fill_their_chart():
    people = dl.datasets.nhanes()[:1500]
    fit = dl.deconvolve(people.filter(like="cholesterol"), "replicates", covariates=people[["age"]])
    (chart,) = covariates_view(Scene(fit), Focus((0,), fit.threshold, fit.threshold)).charts
    band = chart.marks[0]
    assert chart.y.fraction([band.low.min(), band.high.max()]) == pytest.approx([0.08, 0.92], abs=0.01)
