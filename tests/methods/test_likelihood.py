import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.methods.likelihood.estimate import on_knots


def fit(data, noise, **options):
    return dl.deconvolve(data, noise, method="likelihood", **options)


def distance(result, cdf, low=-6, high=12):
    x = np.linspace(low, high, 1001)
    return np.abs(result.cdf(x) - cdf(x)).max()


def pair(rng, n):
    return rng.choice([-1.5, 1.5], n) + 0.6 * rng.standard_normal(n)


def pair_cdf(x):
    return (stats.norm.cdf(x, -1.5, 0.6) + stats.norm.cdf(x, 1.5, 0.6)) / 2


def width(result, x=0.0):
    band = result.band(rng=0, simultaneous=False)
    return band.upper(x) - band.lower(x)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize(
    "noise",
    [
        dl.Normal(sd=0.9),
        dl.Laplace(sd=0.9),
        dl.Uniform(width=3),
        dl.Gamma(shape=1, scale=0.9),
        dl.SymmetricGamma(shape=0.3, scale=1),
        dl.StudentT(df=2, scale=0.5),
        dl.NoNoise(),
    ],
    ids=repr,
)
def test_every_law_is_undone(noise, rng):
    assert distance(fit(pair(rng, 20_000) + noise.rvs(20_000, rng), noise), pair_cdf) < 0.015


def test_skewed_noise_is_learned(rng):
    x, errors = pair(rng, 10_000), rng.gamma(2, 0.6, (10_000, 3)) - 1.2
    assert distance(fit(x + errors[:, 0], dl.FromSample(errors[:2000, 2])), pair_cdf) < 0.025
    assert distance(fit(x[:, None] + errors[:, :2], "replicates"), pair_cdf) < 0.025


def test_each_row_may_have_its_own_error(rng):
    sd = rng.choice([0, 0.5, 1, 3], 8000) * rng.uniform(0.7, 1.3, 8000)
    assert distance(fit(pair(rng, 8000) + rng.normal(0, sd), dl.Normal(sd=sd)), pair_cdf) < 0.02


def test_errors_that_grow_with_the_value_are_allowed_for(rng):
    x = rng.gamma(3, size=8000)
    sd = 0.25 * x * rng.lognormal(0, 0.2, 8000)
    result = fit(x + rng.normal(0, sd), dl.Normal(sd=sd))
    assert "Errors grow with the true value" in result.estimate.notes[0]
    assert distance(result, stats.gamma(3).cdf) < 0.02
    assert 0.015 < width(result, 3.0) < 0.05


def test_bars_worked_out_from_the_readings(rng):
    x = rng.lognormal(0, 0.8, 50_000)
    readings = x * rng.normal(1, 0.15, len(x))
    result = fit(readings, dl.Normal(sd=0.15 * readings))
    grid = np.linspace(0, 15, 500)
    truth = np.searchsorted(np.sort(x), grid) / len(x)
    naive = np.searchsorted(np.sort(readings), grid) / len(x)
    assert np.abs(result.cdf(grid) - truth).sum() < np.abs(naive - truth).sum()
    table = result.posterior()
    assert np.mean((table["lower"] < x) & (x < table["upper"])) > 0.9


def test_coarse_rounding_is_undone(rng):
    readings = 2 * np.round((rng.gamma(4, size=100_000) + rng.normal(0, 0.4, 100_000)) / 2)
    assert distance(fit(readings, dl.Normal(sd=0.4)), stats.gamma(4).cdf) < 0.008


def test_a_sharp_edge_is_found(rng):
    readings = rng.exponential(size=10_000) + rng.normal(0, 0.5, 10_000)
    assert fit(readings, dl.Normal(sd=0.5)).cdf(-0.15) < 0.01 < 0.1 < np.mean(readings < -0.1)


def test_the_support_is_kept(rng):
    result = fit(rng.random(3000) + rng.laplace(0, 0.2, 3000), dl.Laplace(scale=0.2), support=(0, 1))
    assert result.cdf([0, 1]) == pytest.approx([0, 1], abs=1e-9)
    assert distance(result, stats.uniform.cdf, 0, 1) < 0.04


def test_heavy_tails_cost_no_resolution(rng):
    noise, clean, mixed = dl.Normal(sd=0.7), 0, 0
    for _ in range(10):
        readings = np.r_[3 * rng.standard_cauchy(250), pair(rng, 4750)] + noise.rvs(5000, rng)
        clean += distance(fit(readings[250:], noise), pair_cdf)
        mixed += distance(fit(readings, noise), lambda x: 0.95 * pair_cdf(x) + 0.05 * stats.cauchy.cdf(x / 3))
    assert mixed < 1.25 * clean


def test_a_few_strays_leave_the_bulk_alone(rng):
    readings, noise = rng.random(4000) + rng.normal(0, 0.15, 4000), dl.Normal(sd=0.15)
    assert distance(fit(np.r_[readings, 3, -4, 6], noise), fit(readings, noise).cdf) < 0.005


def test_overstated_noise_is_a_concern(rng):
    readings = np.r_[rng.normal(0, 0.7, 3000), rng.normal(0, 3, 1000)]
    assert "more than chance allows" in fit(readings, dl.Normal(sd=1)).checks.concerns[0]


def test_many_narrow_modes_get_more_knots(rng):
    readings = rng.integers(10, size=20_000) + rng.normal(0, 0.15 * 2**0.5, 20_000)
    assert (
        distance(fit(readings, dl.Normal(sd=0.15)), lambda x: stats.norm.cdf(x[:, None], range(10), 0.15).mean(1))
        < 0.012
    )


def test_noise_far_above_the_signal(rng):
    result = fit(rng.beta(2, 5, 300_000) + rng.laplace(0, 1, 300_000), dl.Laplace(scale=1))
    assert distance(result, stats.beta(2, 5).cdf, -1, 2) < 0.06
    assert not result.estimate.notes


def test_it_says_when_there_is_no_spread(rng):
    result = fit(3 + rng.standard_normal(5000), dl.Normal(sd=1))
    assert "not its width or shape" in result.checks.concerns[0] or "so little signal" in result.checks.concerns[0]
    assert result.prob(2.5, 3.5) > 0.95


@pytest.mark.parametrize("data", [[1, 1, 1, 1, 2] * 20, [0.0] * 60 + list(np.linspace(1, 5, 40) ** 2)])
def test_ties_give_a_valid_fit(data):
    result = fit(data, dl.Normal(sd=0.1))
    assert result.distribution.masses.min() >= 0
    assert result.mean() == pytest.approx(np.mean(data), rel=0.15)


def test_the_smoothing_maximises_the_evidence(rng):
    estimate = fit(pair(rng, 2000) + rng.normal(0, 0.5, 2000), dl.Normal(sd=0.5)).estimate
    assert np.all(np.diff(estimate.smoothings) > 0)
    assert estimate.smoothings[0] < estimate.smoothing < estimate.smoothings[-1]
    assert estimate.smoothing == estimate.smoothings[estimate.log_evidence.argmax()]


@pytest.mark.parametrize("seed", range(6))
def test_units_shift_and_order_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    readings = np.round(rng.gamma(3, size=400) + rng.normal(0, 0.7, 400), [0, 1, 9][seed % 3])
    plain = fit(readings, dl.Normal(sd=0.7))
    for factor, shift in ((1e-19, 0), (60, 1.7e9)):
        moved = fit(rng.permutation(readings) * factor + shift, dl.Normal(sd=0.7 * factor))
        assert distance(plain, lambda x: moved.cdf(x * factor + shift)) < 1e-5  # noqa: B023


def test_weights_counts_grid_and_pickling(rng):
    readings, counts = pair(rng, 500) + rng.normal(0, 0.5, 500), rng.integers(1, 4, 500)
    noise = dl.Normal(sd=0.5)
    result = fit(readings, noise, counts=counts)
    assert distance(result, fit(np.repeat(readings, counts), noise).cdf) < 1e-6
    assert fit(readings, noise, weights=1 + 2 * (readings > 0)).sf(0) == pytest.approx(0.75, abs=0.05)
    assert distance(pickle.loads(pickle.dumps(result)), result.cdf) == 0
    finer = result.refit(grid=500)
    assert len(finer.estimate.distribution.knots[0]) == 500
    assert distance(finer, result.cdf) < 1e-3
    with pytest.raises(ValueError, match="GB"):
        result.refit(grid=10**9)


def test_the_posterior_of_a_normal_signal_is_the_textbook_one(rng):
    readings = rng.normal(0, 2**0.5, 50_000)
    table = fit(readings, dl.Normal(sd=1)).posterior()[np.abs(readings) < 3]
    mean = readings[np.abs(readings) < 3] / 2
    assert table["mean"].to_numpy() == pytest.approx(mean, abs=0.05)
    assert table["sd"].to_numpy() == pytest.approx(0.5**0.5, abs=0.04)
    assert table["upper"].to_numpy() == pytest.approx(mean + 1.96 * 0.5**0.5, abs=0.1)


def test_draws_match_the_scatter_of_estimates(rng):
    results = [fit(pair(rng, 1000) + rng.laplace(0, 0.5, 1000), dl.Laplace(scale=0.5)) for _ in range(40)]
    scatter = np.std([result.cdf(0.0) for result in results])
    assert 0.9 < np.mean([width(result) for result in results[:5]]) / 3.92 / scatter < 1.6


def test_draws_follow_learned_noise_and_the_design(rng):
    readings, noise = rng.normal(10, 1.25, 4000), dl.Normal(sd=0.75)  # Far from 0, where a point mass adds doubt.
    plain = width(fit(readings, noise), 10)
    assert width(fit(readings, dl.FromSample(noise.rvs(100, rng))), 10) > 2 * plain
    assert width(fit(readings, noise, clusters=np.argsort(np.argsort(readings)) // 100), 10) > 3 * plain
    assert width(fit(readings, noise, weights=rng.lognormal(0, 1, 4000)), 10) > 1.25 * plain


def test_two_columns_with_correlated_noise(rng):
    first = rng.standard_normal(4000)
    x = np.c_[first, 0.5 * first**2 + rng.normal(0, 0.5, 4000)]
    noise = dl.Normal(cov=[[0.3, -0.2], [-0.2, 0.3]])
    readings = x + noise.rvs(4000, rng)
    result = fit(readings, noise)
    points = x[:300]
    assert result.cdf(points) == pytest.approx((x <= points[:, None]).all(axis=2).mean(axis=1), abs=0.025)
    assert result.cov() == pytest.approx(np.cov(x.T), abs=0.06)
    rows = result.posterior(0.8)
    assert ((rows["lower"] < x) & (x < rows["upper"])).mean().tolist() == pytest.approx([0.8, 0.8], abs=0.03)


@pytest.mark.parametrize("law", [dl.Normal(sd=0.5), dl.Laplace(sd=0.5)], ids=repr)
def test_independent_errors_are_applied_a_column_at_a_time_to_the_same_effect(law):
    rng = np.random.default_rng(0)
    y = rng.gamma(4, 0.5, (800, 2)) + law.rvs(1600, rng).reshape(-1, 2)
    problem = dl.deconvolve(y, law).estimate.problem
    quick = problem.data.fixed
    assert quick.factored is not None
    plain = replace(quick, factored=None)
    for mode in (candidate.mode for candidate in problem.average.candidates):
        expected = plain.expected(mode.masses)
        np.testing.assert_allclose(quick.expected(mode.masses), expected, atol=1e-7)
        scores = plain.scores(mode.masses, mode.derivative, expected)
        np.testing.assert_allclose(mode.scores[quick.counts > 0], scores[quick.counts > 0], atol=1e-4)
    assert dl.deconvolve(y, dl.Normal(cov=[[0.2, 0.1], [0.1, 0.2]])).estimate.problem.data.factored is None


def test_a_cusp_at_zero_is_no_point_mass(rng):
    result = fit(rng.normal(rng.laplace(size=20_000), 0.7), dl.Normal(sd=0.7))
    assert result.point_mass == 0
    assert distance(result, stats.laplace.cdf) < 0.01


def test_a_mode_at_zero_that_is_narrower_than_the_noise_is_no_point_mass():
    rng, x, ratios, held = np.random.default_rng(41), np.linspace(-4, 7, 400), [], []

    def cdf(x):
        return 0.75 * stats.norm.cdf(x, 0, 0.5) + 0.25 * stats.norm.cdf(x, 2.5)

    for _ in range(10):
        y = rng.normal(np.where(rng.random(2500) < 0.75, rng.normal(0, 0.5, 2500), rng.normal(2.5, 1, 2500)), 0.9)
        result = fit(y, dl.Normal(sd=0.9))
        ratios.append(np.abs(result.cdf(x) - cdf(x)).sum() / np.abs(result.observed.cdf(x) - cdf(x)).sum())
        _, low, high = result.prob_interval(-0.25, 0.25)
        held.append((result.point_mass == 0, low < cdf(0.25) - cdf(-0.25) < high))
    assert np.mean(ratios) < 0.3
    assert np.min(np.sum(held, axis=0)) >= 9


def test_a_mean_near_zero_is_not_pulled_to_it(rng):
    y = rng.normal(size=5000)
    y += 0.025 - y.mean()
    assert fit(y, dl.Normal(sd=0.5)).mean() == pytest.approx(0.025, abs=0.002)


def test_the_density_keeps_the_variance_of_its_cells():
    edges = np.sinh(np.linspace(-2.5, 2.5, 81))
    masses = np.diff(stats.logistic.cdf(edges, 0, 0.4))
    masses /= masses.sum()
    slow = masses @ (np.diff(edges**3) / 3 / np.diff(edges))
    assert Distribution(*on_knots([edges], masses, None)).var() == pytest.approx(slow, rel=1e-4)


def test_copies_within_clusters_count_once(rng):
    y = rng.normal(rng.gamma(4, 1, 300), 1)
    copied = fit(y.repeat(8), dl.Normal(sd=1), clusters=np.arange(300).repeat(8))
    assert copied.estimate.problem.data.n == pytest.approx(300, rel=0.01)
    assert distance(copied, fit(y, dl.Normal(sd=1)).cdf) < 0.01


def test_the_band_holds_a_narrow_peak_near_zero():
    rng, x, held = np.random.default_rng(42), np.linspace(-1, 1, 201), 0
    truth = (stats.norm.cdf(x, 0.3, 0.4) + stats.gamma.cdf(x, 6, scale=0.6)) / 2
    for _ in range(12):
        values = np.where(rng.random(2500) < 0.5, rng.normal(0.3, 0.4, 2500), rng.gamma(6, 0.6, 2500))
        band = fit(rng.normal(values, 1.1), dl.Normal(sd=1.1)).band()
        held += all((band.lower(x) <= truth) & (truth <= band.upper(x)))
    assert held >= 10


def test_two_columns_close_to_a_line_keep_their_scatter_about_it():
    rng = np.random.default_rng(11)
    x = rng.normal(size=(20_000, 1)) + np.c_[np.zeros(20_000), rng.normal(0, 0.05, 20_000)]
    fit = dl.deconvolve(rng.normal(x, 0.1), dl.Normal(sd=0.1))
    assert np.sqrt(fit.cov() @ [1, -1] @ [1, -1]) == pytest.approx(0.05, rel=0.15)
