import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab import options

NOISE = dl.Laplace(sd=0.5)


def table(n=3000, d=2, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, d)) + np.arange(d) + rng.laplace(0, NOISE.scale, (n, d))
    return pd.DataFrame(values, columns=[f"c{j}" for j in range(d)])


def test_refit_takes_every_argument():
    assert set(inspect.signature(dl.deconvolve).parameters) == {"data", *options.NAMES}


@pytest.mark.parametrize("independent", [False, True])
def test_a_joint_fit_is_coherent(independent):
    fit = dl.deconvolve(table(), NOISE, independent=independent, units={"c1": "kg"})
    assert fit.labels == ("c0", "c1 (kg)")
    assert fit.marginal("c1").cdf(0.7) == pytest.approx(fit.cdf([np.inf, 0.7]))
    assert fit.marginal("c1").raw_cdf(0.7) == pytest.approx(fit.raw_cdf([np.inf, 0.7]))
    assert fit.marginal([1, 0]).cdf([0.7, 0]) == pytest.approx(fit.cdf([0, 0.7]))
    assert fit.sf([0, 1]) == pytest.approx(1 - fit.cdf([0, np.inf]) - fit.cdf([np.inf, 1]) + fit.cdf([0, 1]))
    assert fit.prob([0, None], [None, 1]) == pytest.approx(0.25, abs=0.03)
    assert fit.prob([1, 1], [0, 0]) == 0
    np.testing.assert_allclose(fit.mean(), [0, 1], atol=0.06)
    np.testing.assert_allclose(fit.cov(), np.eye(2), atol=0.12)
    np.testing.assert_allclose(fit.local_bandwidth([[0, 0]]), [fit.bandwidth])
    grid = fit.to_frame()
    np.testing.assert_allclose(grid["cdf"], fit.cdf(grid[["c0", "c1"]]), atol=1e-12)
    assert fit.rvs(7, 0).shape == (7, 2)
    assert fit.projection.norm == ("l1" if independent else "l2")
    with pytest.raises(ValueError, match="marginal"):
        fit.ppf(0.5)


def test_an_independent_fit_takes_any_number_of_columns():
    data = table(500, 40)
    fit = dl.deconvolve(data, NOISE, independent=True)
    assert fit.marginal(33).cdf(33) == dl.deconvolve(data["c33"], NOISE).cdf(33)
    assert fit.cdf(np.arange(40) + 2.5) == pytest.approx(stats.norm.cdf(2.5) ** 40, abs=0.12)
    holed = dl.deconvolve(data.mask(np.eye(500, 40) > 0), NOISE, independent=True)
    assert (holed.n, holed.dropped) == (499, 1)
    assert holed.marginal(3).cdf(3) == dl.deconvolve(data["c3"].drop(3), NOISE).cdf(3)
    with pytest.raises(ValueError, match="fewer columns"):
        fit.to_frame()


def test_a_refit_carries_over_what_the_new_method_takes():
    fit = dl.deconvolve(table(d=1), NOISE, bandwidth=0.3, kernel="sinc", support=(-2, None))
    assert dict(fit.refit(method="likelihood").options) == {"support": (-2, None), "method": "likelihood"}
    assert dict(fit.refit(penalty=2, support=None).options) == {"kernel": "sinc", "penalty": 2}
    assert fit.bandwidth == pytest.approx([0.3])
    assert fit.refit(noise_factor=0.5).cdf(1) == pytest.approx(fit.refit(noise=dl.Laplace(sd=0.25)).cdf(1))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "kernal"}, "Did you mean 'kernel'"),
        ({"method": "likelihood", "bandwidth": 1}, "no use for bandwidth"),
        ({"blend": False}, 'no use for blend.*"pointwise"'),
        ({"bandwidth": 1, "penalty": 2}, "no use when bandwidth"),
        ({"bandwidth": [1, 2, 3]}, "one for each of the 2"),
        ({"bandwidth": [[1, 2], [2, 1]]}, "positive definite"),
        ({"bandwidth": -1}, "above 0"),
        ({"kernel": "gaussian"}, "kernel must be"),
        ({"support": (3, 1)}, "low < high"),
        ({"support": (100, None)}, "leaves out all"),
        ({"support": (2, None)}, "cannot be right.*'c0' centre on"),
        ({"bandwidth": 1e200}, "a million times"),
        ({"reference": 0}, "only for"),
        ({"noise_scale": "original"}, "together with a transform"),
        ({"counts": np.full(3000, 0.5)}, "whole numbers"),
        ({"weights": "w"}, "not a column"),
        ({"noise": [NOISE] * 3}, "3 law.*2 column"),
        ({"noise": 0.5}, "Normal"),
        ({"noise": dl.Normal}, "Call the noise law"),
        ({"noise": "replicate"}, "Did you mean 'replicates'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_are_refused_by_name(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.deconvolve(table(), **{"noise": NOISE, **given})


def test_groups_are_fitted_alone_and_compared():
    y = table(d=1)["c0"]
    sex = pd.Series(np.where(np.arange(len(y)) % 3, "f", "m")).mask(np.arange(len(y)) < 4)
    y = y + (sex == "m")
    fit = dl.deconvolve(y, NOISE, groups=sex, threshold=0)
    assert (list(fit.groups), fit.dropped) == (["f", "m"], 4)
    assert fit.groups["m"].cdf(0) == pytest.approx(dl.deconvolve(y[sex == "m"], NOISE).cdf(0))
    assert fit.compare().loc[("m", "share below 0"), "corrected"] == pytest.approx(fit.groups["m"].cdf(0))
    assert fit.refit(bandwidth=0.4).groups["f"].bandwidth == pytest.approx([0.4])
    uneven = fit.refit(groups=["rare", *["usual"] * 2999])
    assert (list(uneven.groups), list(uneven.unfitted_groups)) == (["usual"], ["rare"])
    assert "only 1 usable row" in uneven.unfitted_groups["rare"]
    apart = dl.deconvolve(y + 5 * (sex == "f"), NOISE, groups=sex).refit(support=(3, None))
    assert (list(apart.groups), list(apart.unfitted_groups)) == (["f"], ["m"])


def test_the_summary_says_what_changed_and_keeps_names_as_text():
    fit = dl.deconvolve(table(d=2).rename(columns={"c0": "<b>x"}), NOISE, threshold=-1, units="kg")
    one = fit.marginal(0)
    assert (
        one.headline(intervals=False)
        == f"{one.cdf(-1):.0%} lie below -1 kg; the raw data say {one.observed.cdf(-1):.0%}."
    )
    assert one.summary().table.loc["median", "corrected"] == pytest.approx(one.median())
    assert "<b>" not in fit._repr_html_()


def test_the_checks_tell_right_noise_from_wrong():
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 20_000) + rng.normal(0, 0.2, 20_000) + rng.laplace(0, 0.2, 20_000)
    right, wrong = (dl.deconvolve(y, law).checks for law in (dl.Laplace(scale=0.2), dl.Normal(sd=0.7)))
    assert right.noise_share == pytest.approx([0.08 / y.var()], rel=1e-3)
    assert "do not speak against" in right.findings[1]
    assert "more than chance" in wrong.findings[1]


def test_a_pile_of_zeros_is_told_from_rounding():
    rng = np.random.default_rng(0)
    piled, whole = rng.gamma(3, 1, 2000) * (rng.random(2000) < 0.7), rng.normal(0, 2, 2000).round()
    assert "% of the readings are exactly 0" in str(dl.deconvolve(piled, NOISE).summary())
    assert "exactly 0" not in str(dl.deconvolve(whole, NOISE).summary())


def test_posteriors_come_under_the_datas_index():
    y = pd.Series([np.nan, 1e6, *table(d=1)["c0"]], index=np.arange(3002) * 2)
    posterior = dl.deconvolve(y, NOISE, method="likelihood").posterior()
    assert posterior.index.equals(y.index)
    assert posterior.iloc[0].isna().all()
    assert posterior.iloc[1].tolist() == pytest.approx([1e6, 0.5, 1e6 - 1.06, 1e6 + 1.06], abs=0.03)
    assert posterior["mean"].iloc[2:].std() == pytest.approx(0.9, abs=0.04)
    pd.testing.assert_frame_equal(dl.deconvolve(y, NOISE, method="kernel").posterior(), posterior)


def test_wasserstein_in_one_column_is_exact():
    a, b = (dl.deconvolve(table(d=1, seed=seed), NOISE) for seed in (0, 1))
    x = np.linspace(-9, 9, 400_001)
    assert dl.wasserstein(a, b) == pytest.approx(np.trapezoid(np.abs(a.cdf(x) - b.cdf(x)), x), rel=1e-7)
    assert dl.wasserstein(a, stats.norm()) == pytest.approx(
        np.trapezoid(np.abs(a.cdf(x) - stats.norm.cdf(x)), x), rel=1e-5
    )
    assert dl.wasserstein([0, 1, 3], [5, 6]) == pytest.approx(stats.wasserstein_distance([0, 1, 3], [5, 6]))


@pytest.mark.parametrize(
    ("independent", "cost", "length", "error"),
    [(True, "l1", 0.7, 1e-9), (False, "l1", 0.7, 0.02), (False, "l2", 0.5, 0.03)],
)
def test_wasserstein_of_a_shift_is_its_length(independent, cost, length, error):
    a, b = (dl.deconvolve(table() + shift, NOISE, independent=independent) for shift in ([0, 0], [0.3, 0.4]))
    assert dl.wasserstein(a, b, cost) == pytest.approx(length, rel=error)
