import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.methods.binned.kernels import resolve

X = np.linspace(-3, 3, 61)


def gap(fit, truth=stats.norm, x=X):
    return np.abs(fit.cdf(x) - truth.cdf(x)).max()


def barred(n, seed=0, low=0.1, high=1.2):
    rng = np.random.default_rng(seed)
    sd = np.exp(rng.uniform(np.log(low), np.log(high), n))
    return rng.standard_normal(n) + sd * rng.standard_normal(n), sd


def test_the_estimate_is_delaigle_and_meisters():
    (y, sd), weights, h = barred(500), np.random.default_rng(1).uniform(0.5, 2, 500), 0.3
    t = (np.arange(400) + 0.5) / 400 / h
    noise = np.exp(-0.5 * np.outer(t, sd) ** 2)
    spectrum = (noise * np.exp(1j * np.outer(t, y))) @ weights / (noise**2 @ weights) * resolve(None).transform(h * t)
    expected = 0.5 - (np.exp(-1j * np.outer(X, t)) * spectrum / t).imag.sum(axis=1) * (t[1] - t[0]) / np.pi
    np.testing.assert_allclose(
        dl.deconvolve(y, dl.Normal(sd=sd), weights=weights, bandwidth=h).raw_cdf(X), expected, atol=1e-3
    )


def test_equal_bars_are_one_law():
    y, _ = barred(2000)
    np.testing.assert_allclose(
        dl.deconvolve(y, dl.Laplace(scale=np.full(2000, 0.3))).cdf(X),
        dl.deconvolve(y, dl.Laplace(scale=0.3)).cdf(X),
        atol=1e-6,
    )


def test_bars_over_many_decades_with_zero_infinite_and_missing_ones():
    y, sd = barred(20_000, low=1e-4, high=1e5)
    sd[sd < 1e-3] = 0
    sd[:3] = np.inf, np.nan, np.nan
    fit = dl.deconvolve(y, dl.Normal(sd=sd))
    assert gap(fit) < 0.02
    assert fit.std() == pytest.approx(1, abs=0.05)
    assert fit.dropped == 2
    assert "1 row with a missing cell or an infinite error bar" in str(fit.summary())


@pytest.mark.parametrize("reading", [0.2, 3e7])
def test_one_absurd_bar_spoils_nothing(reading):
    y, sd = barred(2000)
    spoiled = dl.deconvolve(np.r_[y, reading], dl.Normal(sd=np.r_[sd, 5e7]))
    np.testing.assert_allclose(spoiled.cdf(X), dl.deconvolve(y, dl.Normal(sd=sd)).cdf(X), atol=5e-3)


def test_unequal_bars_point_from_the_reading_to_the_truth():
    rng = np.random.default_rng(2)
    minus, plus = rng.uniform(0.1, 0.4, 20_000), rng.uniform(0.6, 1.2, 20_000)
    up = rng.random(20_000) < plus / (minus + plus)
    y = rng.standard_normal(20_000) - np.abs(rng.standard_normal(20_000)) * np.where(up, plus, -minus)
    assert gap(dl.deconvolve(y, dl.Normal(sd_minus=-minus, sd_plus=plus))) < 0.012


def test_a_covariance_for_each_row():
    rng, n = np.random.default_rng(3), 20_000
    law = dl.Normal(cov=rng.uniform(0.2, 1, (n, 1, 1)) * np.array([[1, 0.9], [0.9, 1]]))
    y = rng.standard_normal((n, 2)) + law.rvs(n, rng)
    for fit in (dl.deconvolve(y, law), dl.deconvolve(y, law, independent=True)):
        assert fit.cdf([0, 0]) == pytest.approx(0.25, abs=0.012)


def test_each_column_has_its_own_bars_or_law():
    (a, sd), rng = barred(10_000), np.random.default_rng(4)
    b, other = barred(10_000, seed=5)
    skewed = dl.Gamma(shape=2, scale=0.4)
    mixed = dl.deconvolve(np.c_[a, rng.standard_normal(10_000) + skewed.rvs(10_000, rng)], [dl.Normal(sd=sd), skewed])
    by_name = dl.deconvolve(pd.DataFrame({"a": a, "b": b}), dl.Normal(sd=pd.DataFrame({"b": other, "a": sd})))
    assert max(gap(fit.marginal(j)) for fit in (mixed, by_name) for j in (0, 1)) < 0.02
    np.testing.assert_allclose(by_name.cov(), dl.deconvolve(np.c_[a, b], dl.Normal(sd=np.c_[sd, other])).cov())


def test_series_are_matched_by_index():
    y, sd = barred(1000)
    table = pd.DataFrame({"y": y, "sd": sd, "w": np.arange(1000) % 3 + 1}, index=np.arange(1000) * 7)
    some, shuffled = table.iloc[200:], table.sample(frac=1, random_state=0)
    expected = dl.deconvolve(some["y"], dl.Normal(sd=some["sd"].to_numpy()), weights=some["w"].to_numpy()).cdf(X)
    np.testing.assert_array_equal(
        dl.deconvolve(some["y"], dl.Normal(sd=shuffled["sd"]), weights=shuffled["w"]).cdf(X), expected
    )
    np.testing.assert_array_equal(
        dl.deconvolve(some[["w", "y"]], dl.Normal(sd=some["sd"]), weights="w").cdf(X), expected
    )
    with pytest.raises(ValueError, match="no entry for 200 of its rows"):
        dl.deconvolve(table["y"], dl.Normal(sd=some["sd"]))
    with pytest.raises(ValueError, match="999 entries"):
        dl.deconvolve(y, dl.Normal(sd=sd[1:]))
    with pytest.raises(ValueError, match="cannot be negative"):
        dl.deconvolve(y, dl.Normal(sd=sd - 0.2))


@pytest.mark.parametrize("basis", ["truth", "reading"])
def test_bars_that_grow_with_the_value(basis):
    rng, truth, x = np.random.default_rng(5), stats.gamma(4), np.linspace(0, 14, 141)
    values = truth.rvs(20_000, random_state=rng)
    y = values * (1 + 0.25 * rng.standard_normal(20_000))
    fit = dl.deconvolve(y, dl.Normal(sd=0.25 * np.abs(values if basis == "truth" else y)))
    assert np.abs(fit.cdf(x) - truth.cdf(x)).mean() < 0.4 * np.abs(fit.observed.cdf(x) - truth.cdf(x)).mean()
    assert ("Errors grow with the true" if basis == "truth" else "worked out from the readings") in str(fit.summary())


def test_a_tail_with_huge_bars_is_not_cut_off():
    rng = np.random.default_rng(6)
    x = rng.lognormal(0, 2, 10_000)
    fit = dl.deconvolve(x * (1 + 0.3 * rng.standard_normal(10_000)), dl.Normal(sd=0.3 * x))
    assert fit.sf(100) == pytest.approx((x > 100).mean(), rel=0.25)


def test_a_transform_needs_the_scale_of_the_noise():
    rng, truth = np.random.default_rng(7), stats.lognorm(0.5, scale=70)
    x = truth.rvs(20_000, random_state=rng)
    y, grid = x * np.exp(rng.normal(0, 0.3, 20_000)), np.linspace(10, 200, 50)
    with pytest.raises(ValueError, match="which scale"):
        dl.deconvolve(y, dl.Normal(sd=0.3), transform="log")
    assert gap(dl.deconvolve(y, dl.Normal(sd=0.3), transform="log", noise_scale="transformed"), truth, grid) < 0.012
    y *= np.exp(-0.045)
    assert gap(dl.deconvolve(y, dl.Normal(sd=0.307 * y), transform="log", noise_scale="original"), truth, grid) < 0.012


def test_a_sample_of_skewed_errors_with_a_mean_in_two_columns():
    rng = np.random.default_rng(8)

    def errors(n):
        return 5 + rng.gamma(2, 0.4, (n, 2)) @ np.array([[1, 0.7], [0, 0.6]])

    data = pd.DataFrame(rng.standard_normal((15_000, 2)) + errors(15_000), columns=["a", "b"])
    fit = dl.deconvolve(data, dl.FromSample(pd.DataFrame(errors(8000), columns=["a", "b"])[["b", "a"]]))
    assert max(gap(fit.marginal(0)), gap(fit.marginal(1)), abs(fit.cdf([0, 0]) - 0.25)) < 0.02


def test_bars_of_zero_among_others():
    y, sd = barred(3000, low=0.5, high=0.5001)
    y[::2], sd[::2] = np.random.default_rng(1).standard_normal(1500), 0
    assert gap(dl.deconvolve(y, dl.Normal(sd=sd))) < 0.025


def test_a_few_large_values_with_large_bars_are_kept():
    y, sd = barred(2000)
    values = np.geomspace(1e3, 1e5, 9)
    fit = dl.deconvolve(np.r_[y, values], dl.Normal(sd_minus=np.r_[sd, values / 9], sd_plus=np.r_[sd, values / 2]))
    assert fit.sf(500) == pytest.approx(9 / 2009, rel=0.1)
    assert fit.posterior()["mean"][-9:].tolist() == pytest.approx(values, rel=0.4)


def test_overstated_bars_are_reported_and_spare_the_other_rows():
    y, sd = barred(4000, high=0.4)
    y[:1000], sd[:1000] = 0.3 * y[:1000], 0.8
    fit = dl.deconvolve(y, dl.Normal(sd=sd))
    assert "25% of the rows have error bars of a size that" in " ".join(fit.checks.concerns)
    assert fit.sf(1.2) == pytest.approx(0.75 * stats.norm.sf(1.2), abs=0.012)


def test_readings_that_heavy_tailed_noise_threw_far_out_are_not_kept():
    rng, law = np.random.default_rng(0), dl.StudentT(df=1, scale=0.3)
    fit = dl.deconvolve(rng.standard_normal(20_000) + law.rvs(20_000, rng), law)
    assert fit.far == 0
    assert gap(fit) < 0.015
    assert fit.std() == pytest.approx(1, abs=0.1)
    assert dl.deconvolve(np.r_[rng.standard_normal(20_000) + law.rvs(20_000, rng), 1e12], law).far == 1


@pytest.mark.parametrize("law", [dl.NoNoise(), dl.Laplace(sd=0.3), dl.StudentT(df=3, scale=0.2)], ids=repr)
def test_a_one_sided_heavy_tail_is_kept_whole(law):
    x = np.random.default_rng(0).lognormal(0, 2, 20_000)
    fit = dl.deconvolve(x + law.rvs(20_000, 1), law)
    assert 0.97 * x.mean() < fit.mean() < np.exp(2)  # The true mean is 5% above the sample's,
    assert 0.88 * x.std() < fit.std() < 1.2 * x.std()  # and the true sd 44%.
    assert np.abs(fit.cdf(np.sort(x)) - np.arange(20_000) / 20_000).max() < 0.025


def percentage(x, share, rng):
    y = x * (1 + share * rng.standard_normal(x.shape))
    return dl.deconvolve(y, dl.Normal(sd=share * np.abs(y)))


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_percentage_bars_leave_a_heavy_tail_whole(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.5, 2000)
    fit = percentage(x, 0.25, rng)
    assert fit.mean() == pytest.approx(x.mean(), rel=0.07)
    assert fit.ppf(0.9995) > 0.7 * np.sort(x)[-2]


def test_a_lone_value_with_a_percentage_bar_counts_as_a_row():
    rng = np.random.default_rng(3)
    x = np.r_[20_000, rng.lognormal(1, 0.4, 3000)]
    assert percentage(x, 0.2, rng).mean() == pytest.approx(x.mean(), rel=0.35)


def test_percentage_bars_in_two_columns():
    rng = np.random.default_rng(4)
    law, levels = stats.lognorm(0.5), np.array([0.1, 0.5, 0.9])
    x = np.exp(rng.multivariate_normal([0, 0], [[0.25, 0.15], [0.15, 0.25]], 20_000))
    assert percentage(x, 0.25, rng).marginal(0).cdf(law.ppf(levels)) == pytest.approx(levels, abs=0.008)


def test_a_sorted_table_does_not_pass_for_bars_from_the_readings():
    rng = np.random.default_rng(5)
    bars = rng.choice([0.3, 0.6], (300, 2))
    y = rng.normal(rng.normal(size=(300, 2)), bars)
    order = np.argsort(y[:, 0])
    assert dl.deconvolve(y[order], dl.Normal(sd=bars[order])).components is None
