"""Data that even bins and Fourier division suit badly: the papers' methods get them right, or say why they cannot."""

import functools

import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl

LEVELS = np.linspace(0.005, 0.995, 100)


@pytest.fixture(params=["kernel", "pointwise"])
def fit(request):
    return functools.partial(dl.deconvolve, method=request.param)


def largest_error(result, x):
    return np.abs(result.cdf(np.quantile(x, LEVELS)) - LEVELS).max()


@pytest.mark.parametrize("seed", range(24, 32))
def test_a_few_precise_studies_do_not_collapse_the_spread(fit, seed):
    rng = np.random.default_rng(seed)
    se = np.exp(rng.normal(np.log(0.25), 0.5, 80))
    y = 0.2 + 0.3 * rng.normal(size=80) + se * rng.normal(size=80)
    assert 0.2 < fit(y, dl.Normal(sd=se)).std() < 0.47


def test_a_core_narrower_than_the_noise_makes_no_staircase(fit):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(3000) < 0.3, rng.normal(0, 0.04, 3000), rng.normal(0, 0.22, 3000)).round(2)
    density = fit(y, dl.Normal(sd=0.08)).pdf(np.linspace(-0.15, 0.15, 61))
    assert np.count_nonzero(np.diff(np.sign(np.diff(density)))) == 1


@pytest.mark.parametrize(("distance", "share"), [(200, 0.04), (-9999, 0.3), (1e7, 0.5)])
def test_a_distant_cluster_is_corrected_like_the_rest(fit, distance, share):
    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000) + distance * (rng.random(20_000) < share)
    result = fit(rng.normal(x, 0.5), dl.Normal(sd=0.5))
    for centre, mass in (0, 1 - share), (distance, share):
        assert result.prob(centre - 1, centre + 1) / mass == pytest.approx(0.683, abs=0.04)  # As read: 0.629.


@pytest.mark.parametrize("sign", [1, -1])
def test_six_decades(fit, sign):
    rng = np.random.default_rng(2)
    x = sign * rng.lognormal(0, 3, 20_000)
    assert largest_error(fit(rng.normal(x, 0.01), dl.Normal(sd=0.01)), x) < 0.02


def test_a_zero_of_the_characteristic_function_beyond_the_band_is_no_obstacle(fit):
    rng = np.random.default_rng(3)
    x = rng.normal(size=2000)
    assert largest_error(fit(x + rng.uniform(-0.15, 0.15, 2000), dl.Uniform(width=0.3)), x) < 0.025


def test_skewed_columns_keep_their_edge_and_its_blur_is_named():
    rng = np.random.default_rng(4)
    y = rng.normal(rng.lognormal(0, 1.5, (20_000, 4)), 0.05)
    column = dl.deconvolve(y, dl.Normal(sd=0.05), method="kernel").marginal(0)
    x = np.array([0, 0.1, 0.3, 1, 3, 10, 50])
    assert np.abs(column.cdf(x) - stats.lognorm.cdf(x, 1.5)).max() < 0.04
    assert "coarse grid" in column.checks.concerns[0]


@pytest.mark.parametrize("basis", ["value", "reading"])
def test_bars_that_are_a_share_of_the_value_or_of_the_reading(fit, basis):
    rng = np.random.default_rng(5)
    x = rng.lognormal(0, 0.7, 10_000)
    y = np.abs(rng.normal(x, 0.25 * x))
    assert largest_error(fit(y, dl.Normal(sd=0.25 * (x if basis == "value" else y))), x) < 0.02


def test_bars_on_values_over_many_decades(fit):
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 2.5, 3000)
    for sd in rng.lognormal(-1, 1, 3000), 0.3 * np.sqrt(x):
        y = rng.normal(x, sd)
        raw = np.abs((y[:, None] <= np.quantile(x, LEVELS)).mean(axis=0) - LEVELS).max()
        assert largest_error(fit(y, dl.Normal(sd=sd)), x) < raw


def test_a_coarse_instrument_that_saw_other_values_still_counts(fit):
    rng = np.random.default_rng(6)
    coarse = rng.random(5000) < 0.4
    x, sd = rng.normal(size=5000) + 2 * coarse, np.where(coarse, 1.5, 0.2)
    assert largest_error(fit(rng.normal(x, sd), dl.Normal(sd=sd)), x) < 0.06  # Plain pooling misses by 0.2.


def test_rows_with_huge_bars_do_not_blur_the_rest(fit):
    rng = np.random.default_rng(7)
    x, sd = rng.normal(size=4000), np.where(rng.random(4000) < 0.3, 1e4, 0.5)
    assert largest_error(fit(rng.normal(x, sd), dl.Normal(sd=sd)), x) < 0.03


@pytest.mark.parametrize("sizes", [[1e3], [1e3, 1e6], [30, 1e12]])
def test_bars_that_all_dwarf_the_readings_are_too_wide(fit, sizes):
    y = np.random.default_rng(8).normal(size=600)
    with pytest.raises(ValueError, match=r"The noise in .* has an sd of .* but the data"):
        fit(y, dl.Normal(sd=np.resize(sizes, 600)))


@pytest.mark.parametrize("chosen", [lambda y: y > 1, lambda y: y < -0.5, lambda y: np.abs(y) > 1.2])
def test_retesting_by_the_first_reading_is_refused_but_not_by_chance_or_the_true_value(fit, chosen):
    rng = np.random.default_rng(9)
    x = rng.normal(size=3000)
    y = rng.normal(x[:, None], 0.7, (3000, 2))

    def retested(mask):
        return fit(np.c_[y[:, 0], np.where(mask, y[:, 1], np.nan)], "replicates", transform=False)

    with pytest.raises(ValueError, match=r"read again seems to depend on its first reading.*likelihood"):
        retested(chosen(y[:, 0]))
    for mask in chosen(rng.normal(size=3000)), np.abs(x) > 1:
        assert largest_error(retested(mask), x) < 0.04
