import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.results.intervals import Interval

NOISE = dl.Laplace(sd=0.5)
X = np.linspace(-5, 5, 101)


def readings(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape) + rng.laplace(0, NOISE.scale, shape)


def width(fit, cut=0.0):
    _, low, high = fit.prob_interval(None, cut)
    return high - low


@pytest.fixture(params=["kernel", "pointwise", "likelihood"])
def method(request):
    return request.param


def test_bands_nest_rise_and_hold_the_fit(method):
    fit = dl.deconvolve(np.r_[readings(1000), 1e6], NOISE, method=method)
    wide, narrow = fit.band(0.99), fit.band(0.8, simultaneous=False)
    curves = np.array([wide.lower(X), narrow.lower(X), fit.cdf(X), narrow.upper(X), wide.upper(X)])
    assert np.diff(curves[:, 30:70], axis=0).min() >= 0
    assert np.diff(curves, axis=1).min() > -1e-12
    assert (wide.lower(X) <= stats.norm.cdf(X)).all()
    assert (wide.upper(X) >= stats.norm.cdf(X)).all()
    np.testing.assert_array_equal(wide.upper([-np.inf, np.nan, np.inf]), [0, np.nan, 1])
    np.testing.assert_array_equal(fit.band(rng=3).lower(X), fit.band(rng=3).lower(X))
    estimate, low, high = fit.ppf_interval([0.1, 0.5, 2])
    assert (low[:2] <= estimate[:2]).all()
    assert np.isnan(low[2])
    assert high[1] - low[1] == pytest.approx(width(fit) / 0.4, rel=0.25)


def test_without_noise_the_interval_is_about_the_binomial_one():
    assert 0.8 < width(dl.deconvolve(readings(4000), dl.NoNoise())) / (2 * 1.96 * 0.5 / np.sqrt(4000)) < 1.1


def test_weights_and_clusters_widen_and_strata_narrow(method):
    y = readings(600)
    plain = dl.deconvolve(np.tile(y, 9), NOISE, method=method)
    alone = width(dl.deconvolve(y, NOISE, method=method))
    assert width(plain) < 0.7 * alone
    assert width(plain.refit(clusters=np.tile(np.arange(600), 9))) > 0.75 * alone
    assert width(plain.refit(weights=np.where(np.arange(5400) < 600, 1, 1e-6))) == pytest.approx(alone, rel=0.25)
    assert width(plain.refit(strata=np.tile(y.argsort().argsort() // 20, 9))) < 0.8 * width(plain)


def test_few_clusters_get_students_quantile():
    y, clusters = readings(4000), np.arange(4000) % 4
    means = [y[clusters == k].mean() for k in range(4)]
    found = np.ptp(dl.deconvolve(y, dl.NoNoise(), clusters=clusters).interval("mean"))
    assert found == pytest.approx(2 * stats.t.ppf(0.975, 3) * stats.sem(means), rel=0.2)


def test_learned_noise_adds_its_own_uncertainty(method):
    y = readings(20_000)
    learned = dl.deconvolve(y, dl.FromSample(NOISE.rvs(100, 1)), method=method)
    assert width(learned) > 2.5 * width(dl.deconvolve(y, NOISE, method=method))
    pairs = np.random.default_rng(0).standard_normal((20_000, 1)) + NOISE.rvs(40_000, 2).reshape(-1, 2)
    few = np.where(np.arange(20_000)[:, None] < [20_000, 60], pairs, np.nan)
    assert width(dl.deconvolve(few, "replicates", method=method), -1) > 1.3 * width(
        dl.deconvolve(pairs[:, 0], NOISE, method=method), -1
    )


@pytest.mark.parametrize("independent", [False, True])
def test_two_columns(method, independent):
    fit = dl.deconvolve(readings((2000, 2)), NOISE, method=method, independent=independent)
    estimate, low, high = fit.prob_interval([-1, 0], [1, None])
    assert low <= min(estimate, 0.3413) <= max(estimate, 0.3413) <= high < low + 0.1
    points, band = np.c_[X, X[::-1] + 1], fit.band()
    truth = stats.norm.cdf(points).prod(axis=1)
    assert ((band.lower(points) <= truth) & (truth <= band.upper(points))).all()
    assert (band.upper(points) - band.lower(points)).max() < 0.15


def test_refusals():
    fit = dl.deconvolve(readings(200), NOISE)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.band(95)


@pytest.mark.parametrize("shape", [(800,), (7, 3), (100, 2, 2)])
def test_an_interval_lies_between_the_quantiles_of_its_draws(shape):
    values = np.random.default_rng(0).standard_normal(shape)
    values.reshape(len(values), -1)[0, 1:2] = np.nan
    _, *ends = Interval.of(np.median(values, axis=0), values, 0.9)
    np.testing.assert_allclose(ends, np.quantile(values, [0.05, 0.95], axis=0, method="weibull"), rtol=1e-12)
