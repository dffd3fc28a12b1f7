"""Counts that come as readings with root bars."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.measurement.barred_counts import Dispersed
from deconv_lab.measurement.root_bars import recognised

RATES = stats.gamma(1.2, scale=1.3)
LEVELS = np.array([0.1, 0.3, 0.5, 0.9])


def counts(seed, n=3000, spread=0.0, dispersion=1.0):
    rng = np.random.default_rng(seed)
    exposures = rng.lognormal(0, spread, n)
    means = RATES.rvs(n, rng) * exposures
    found = rng.poisson(means) if dispersion == 1 else rng.negative_binomial(means / (dispersion - 1), 1 / dispersion)
    return found.astype(float), exposures


@pytest.mark.parametrize("spread", [0, 0.7])
@pytest.mark.parametrize("dispersion", [1, 2])
def test_zeros_are_not_taken_as_exact(spread, dispersion):
    k, t = counts(1, spread=spread, dispersion=dispersion)
    fit = dl.deconvolve(k / t, dl.Normal(sd=np.sqrt(dispersion * k) / t))
    _, low, high = fit.prob_interval(None, RATES.ppf(LEVELS))
    assert ((low < LEVELS) & (high > LEVELS)).sum() >= 3
    assert fit.cdf(RATES.ppf(LEVELS)) == pytest.approx(LEVELS, abs=0.06)
    assert fit.mean() == pytest.approx(k.sum() / t.sum(), rel=0.03)
    assert not fit.checks.concerns
    assert "roots of counts" in str(fit.summary())


@pytest.mark.parametrize(
    "rule",
    [np.sqrt, lambda k: np.sqrt(np.maximum(k, 1)).round(1), lambda k: np.sqrt(k + 1), lambda k: 1 + np.sqrt(k + 0.75)],
)
def test_any_usual_rule_gives_the_poisson_fit(rule):
    k, _ = counts(2, 500)
    fit, x = dl.deconvolve(k / 8, dl.Normal(sd=rule(k) / 8)), np.linspace(0, 1, 30)
    assert fit.cdf(x) == pytest.approx(dl.deconvolve(k, dl.Poisson(8)).cdf(x), abs=1e-4)


def test_a_bar_on_a_zero_shows_its_exposure():
    k, t = counts(3, spread=0.7)
    y, bars = k / t, np.sqrt(k + 1) / t
    assert recognised(y, bars).exposures(y, bars) == pytest.approx(t, rel=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_other_bars_are_not_taken_for_roots(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([5, 12, 100, 3000]))
    smooth, whole = rng.lognormal(1, 0.6, n), rng.integers(1, 12, n).astype(float)
    for y, bars in [
        (smooth, smooth * rng.choice([0.1, 0.2, 0.5, 1], n)),
        (smooth, np.sqrt(smooth)),
        (5 * smooth, np.hypot(1, smooth)),
        (whole, 0.5 * whole),
        (whole, 0.3 * np.sqrt(whole)),
        (whole, np.ones(n)),
        (whole + 110, np.full(n, 11.0)),
        (whole.repeat(3), rng.integers(1, 4, 3 * n).astype(float)),
    ]:
        assert recognised(y, bars) is None


@pytest.mark.parametrize("dispersion", [0, 0.3, 1, 2.5])
def test_the_law_has_its_moments_and_its_chances_are_averaged_over_cells(dispersion):
    law, k = Dispersed(dispersion), np.arange(200.0)
    for mean in (0.2, 3.7, 40.0):
        chances = np.exp(law.log_chance(k, np.full(len(k), mean)))
        assert chances @ k == pytest.approx(mean)
        assert -1e-9 <= chances @ (k - mean) ** 2 - dispersion * mean <= 0.25
    edges = np.array([0, 0.1, 0.5, 2, 2, 5, 30])
    x = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(400) + 0.5) / 400
    below = np.cumsum([np.exp(law.log_chance(np.array(count), 1.5 * x)).mean(axis=1) for count in k[:60]], axis=0)
    assert law.fewer(k[1:61], 1.5, edges) == pytest.approx(below, abs=0.025)


def test_the_noise_can_be_scaled_and_new_rows_predicted():
    k, _ = counts(4)
    fit = dl.deconvolve(k, dl.Normal(var=k))
    sds = [fit.refit(noise_factor=factor).std() for factor in (0, 0.7, 0.99, 1, 1.01, 1.2)]
    assert (np.diff(sds) < 0).all()
    assert sds[2] - sds[4] < 0.04
    new = np.array([0.0, 3, 3])
    means = fit.predict(new, dl.Normal(sd=[0, 3**0.5, 0.05]))["mean"]
    assert means.to_numpy() == pytest.approx([*((1.2 + new[:2]) / (1 + 1 / 1.3)), 3], abs=0.1)


def test_dask_pickles_and_unusable_rows_change_nothing():
    k, t = counts(5, spread=0.5)
    y, bars, x = k / t, np.sqrt(k) / t, RATES.ppf(LEVELS)
    fit = dl.deconvolve(y, dl.Normal(sd=bars))
    lazy = dl.deconvolve(da.from_array(y, 500), dl.Normal(sd=da.from_array(bars, 500)))
    padded = dl.deconvolve(np.r_[y, np.nan, 7], dl.Normal(sd=np.r_[bars, 1, np.inf]))
    for other in (lazy, padded, pickle.loads(pickle.dumps(fit))):
        assert other.cdf(x) == pytest.approx(fit.cdf(x), abs=1e-4)


def test_a_group_of_zeros_is_read_as_the_others_are():
    k, groups = np.r_[counts(6, 600)[0], np.zeros(40)], np.repeat(["some", "none"], [600, 40])
    fit = dl.deconvolve(k, dl.Normal(sd=np.sqrt(k)), groups=groups).groups["none"]
    assert fit.mean() < 0.02 < fit.interval("mean")[2]
    assert fit.interval("median")[2] < 0.25


def test_two_columns_of_counts_keep_their_correlation():
    rng = np.random.default_rng(7)
    rates = RATES.ppf(stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 2000)))
    k = rng.poisson(rates)
    fit = dl.deconvolve(k, dl.Normal(var=k))
    assert fit.cov()[0, 1] / fit.std().prod() == pytest.approx(np.corrcoef(rates.T)[0, 1], abs=0.07)
    assert fit.marginal(0).cdf(RATES.ppf(LEVELS)) == pytest.approx(LEVELS, abs=0.06)
    assert "lie below" in str(fit.summary())


def test_rates_are_recognised_when_rounded_and_bars_with_a_floor_never_are():
    k, t = counts(8, 500, spread=0.5)
    assert recognised((k / t).round(2), (np.sqrt(k) / t).round(2)).dispersion == 1
    for seed in range(50):
        y = stats.invgamma(5, scale=40).rvs(1200, seed)
        assert recognised(y, np.hypot(1, 0.2 * y)) is None
        assert recognised(y.round(), np.hypot(1, 0.2 * y).round()) is None
