"""method="pointwise" as a user meets it. The rule's formulas are tested in test_local_rule.py."""

import pickle

import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl

X = np.linspace(-5, 5, 2001)
SPIKY = 0.7 * stats.norm.pdf(X) + 0.3 * stats.norm.pdf(X, 1, 0.05)


def fit(data, noise=None, **options):
    return dl.deconvolve(data, noise or dl.NoNoise(), method="pointwise", **options)


def spiky(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(n) < 0.3, rng.normal(1, 0.05, n), rng.normal(size=n))


def squared_error(density, truth):
    return np.trapezoid((density - truth) ** 2, X)


def modes(result, column=0):
    margin = result.marginal(column)
    density = margin.pdf(np.linspace(*margin.ppf([0.01, 0.99]), 3000))
    return int(np.sum((density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])))


def test_it_beats_every_single_bandwidth_on_a_spike_in_a_broad_density():
    data = spiky(3000)
    result = fit(data)
    singles = [squared_error(stats.gaussian_kde(data, h / data.std())(X), SPIKY) for h in (0.012, 0.018, 0.027, 0.04)]
    assert squared_error(result.pdf(X), SPIKY) < 0.8 * min(singles)
    narrow, wide = result.local_bandwidth([1, -1.5])
    assert narrow < result.bandwidth[0] < wide
    assert wide > 4 * narrow


def test_the_default_is_a_continuous_density_where_the_raw_rule_jumps():
    result = fit(np.random.default_rng(1).normal(size=2000))
    x = np.linspace(-8, 8, 8001)
    assert result.pdf(x).min() == 0
    assert np.trapezoid(result.pdf(x), x) == pytest.approx(1, abs=1e-5)
    assert np.abs(np.diff(result.pdf(x))).max() < 1e-3 < np.abs(np.diff(result.refit(blend=False).pdf(x))).max()


def test_each_axis_gets_its_own_local_bandwidth():
    rng = np.random.default_rng(2)
    result = fit(np.column_stack([spiky(8000), rng.normal(size=8000)]), grid=(96, 40))
    (across, along), (broad, _) = result.local_bandwidth([[1, 0], [-1.5, 0]])
    assert along > 3 * across < broad
    assert result.pdf([1, 0]) == pytest.approx(np.interp(1, X, SPIKY) * stats.norm.pdf(0), rel=0.15)
    assert result.estimate.distribution.masses.shape == (96, 40)


@pytest.mark.parametrize("noise", [dl.NoNoise(), dl.Laplace(sd=0.4)], ids=repr)
def test_three_columns(noise):
    rng, cov = np.random.default_rng(3), np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 4]])
    data = rng.multivariate_normal(np.zeros(3), cov, 5000) + noise.rvs(15_000, rng).reshape(-1, 3)
    result = fit(data, noise, grid=16)
    assert result.cov() == pytest.approx(cov, rel=0.15, abs=0.1)
    assert result.cdf([0, 0, 0]) == pytest.approx(1 / 6, abs=0.02)


def test_the_criterion_explains_the_choice():
    points = np.array([[-9.0], [-1.003], [0.5], [1.2], [np.inf]])
    estimate = fit(spiky(1000), blend=False).estimate
    scores = estimate.criterion_at(points)
    assert scores.shape == (5, len(estimate.candidates))
    assert estimate.candidates[scores.argmin(axis=1)] == pytest.approx(estimate.local_bandwidth(points))
    blended = fit(spiky(1000)).estimate
    best = blended.candidates[blended.criterion_at(points).argmin(axis=1)]
    assert np.abs(np.log(best / blended.local_bandwidth(points))).max() < 1
    assert blended.criterion_at(np.empty((0, 1))).shape == (0, len(blended.candidates))


def test_a_larger_penalty_smooths_more_and_the_proofs_most():
    result = fit(spiky(2000))
    assert (np.diff([result.refit(penalty=penalty).bandwidth[0] for penalty in (0.5, 1, 3, "paper")]) > 0).all()


@pytest.mark.parametrize("kernel", [dl.HigherOrder(2), dl.HigherOrder(5), "sinc", "second-order"], ids=str)
@pytest.mark.parametrize("noise", [dl.NoNoise(), dl.Laplace(sd=0.3)], ids=repr)
def test_kernels(kernel, noise):
    rng = np.random.default_rng(4)
    result = fit(rng.normal(size=4000) + noise.rvs(4000, rng), noise, kernel=kernel)
    assert squared_error(result.pdf(X), stats.norm.pdf(X)) < 0.003


@pytest.mark.parametrize("noise", [dl.Laplace(sd=0.5), dl.Normal(sd=0.4), dl.Gamma(shape=2, scale=0.35)], ids=repr)
def test_noise_is_taken_out(noise):
    rng = np.random.default_rng(5)
    data = rng.normal(rng.choice([-1, 1], 10_000), 0.45) + noise.rvs(10_000, rng)
    truth = stats.norm.pdf(X, [[-1], [1]], 0.45).mean(axis=0)
    ignored = fit(data - noise.mean)
    assert squared_error(fit(data, noise).pdf(X), truth) < 0.15 * squared_error(ignored.pdf(X), truth)


def test_error_bars_whether_or_not_they_grow_with_the_value():
    rng = np.random.default_rng(6)
    x = rng.gamma(4, size=10_000)
    for sd in rng.uniform(0.2, 1.5, len(x)), 0.2 * x:
        result = fit(rng.normal(x, sd), dl.Normal(sd=sd))
        assert np.abs(result.cdf(2 * X + 10) - stats.gamma.cdf(2 * X + 10, 4)).max() < 0.02


def test_the_bandwidths_keep_clear_of_a_zero_in_the_characteristic_function():
    rng = np.random.default_rng(7)
    result = fit(rng.normal(size=5000) + rng.uniform(-1, 1, 5000), dl.Uniform(width=2))
    assert result.local_bandwidth(X).min() > 1 / np.pi
    assert squared_error(result.pdf(X), stats.norm.pdf(X)) < 0.001


def test_support_keeps_the_density_up_to_its_bounds():
    rng = np.random.default_rng(8)
    result = fit(rng.exponential(size=5000), support=(0, None))
    assert result.cdf(0) == pytest.approx(0, abs=1e-9)
    assert result.pdf(1e-6) == pytest.approx(1, abs=0.2)
    square = fit(rng.random((3000, 2)), support=[(0, 1), (0, 1)], grid=32)
    assert square.pdf([[1e-6, 1e-6], [0.5, 0.999], [0.5, 0.5], [0.5, 1.01]]) == pytest.approx([1, 1, 1, 0], abs=0.12)
    noise = dl.Laplace(sd=0.15)
    noisy = fit(rng.random(5000) + noise.rvs(5000, rng), noise, support=(0, 1))
    assert noisy.pdf([-0.01, 0.001, 0.5, 0.999]) == pytest.approx([0, 1, 1, 1], abs=0.15)


def test_weights_tilt_the_density_and_their_scale_is_irrelevant():
    data = np.random.default_rng(9).normal(size=10_000)
    result = fit(data, weights=np.exp(data / 2))
    assert squared_error(result.pdf(X), stats.norm.pdf(X, 0.5)) < 5e-4
    assert fit(data, weights=1e9 * np.exp(data / 2)).pdf(X) == pytest.approx(result.pdf(X), abs=1e-5)


@pytest.mark.parametrize("noise", [dl.NoNoise(), dl.Laplace(sd=1)], ids=repr)
@pytest.mark.parametrize(("sd", "step", "share"), [(2, 1, 1), (19, 2, 1), (330, 1, 1), (20, 1, 0.6)])
def test_rounded_data_make_no_comb(sd, step, share, noise):
    rng = np.random.default_rng(10)
    data = rng.normal(120, sd, 300_000) + noise.rvs(300_000, rng)
    result = fit(np.where(rng.random(len(data)) < share, np.round(data / step) * step, data), noise)
    assert modes(result) == 1
    assert squared_error(sd * result.pdf(120 + sd * X), stats.norm.pdf(X)) < 2e-4


def test_one_rounded_column_among_two():
    data = np.random.default_rng(11).normal(0, 2, (50_000, 2))
    assert modes(fit(np.column_stack([data[:, 0].round(), data[:, 1]]), grid=(128, 24))) == 1


@pytest.mark.parametrize("support", [None, (0, None)])
@pytest.mark.parametrize("share", [0.02, 0.3, 0.8])
def test_an_atom_keeps_its_mass(share, support):
    rng = np.random.default_rng(12)
    data = np.where(rng.random(4000) < share, 0, rng.gamma(3, size=4000))
    assert fit(data, support=support).cdf([0.3, 2]) == pytest.approx(np.mean(data[:, None] < [0.3, 2], 0), abs=0.01)


def test_a_line_of_zeros_keeps_its_mass():
    rng = np.random.default_rng(13)
    data = np.column_stack([rng.gamma(4, size=4000) * (rng.random(4000) < 0.4), rng.normal(size=4000)])
    assert fit(data, grid=(96, 24)).marginal(0).cdf(0.7) == pytest.approx(np.mean(data[:, 0] < 0.7), abs=0.01)


def test_heavy_tails_leave_the_bulk_sharp():
    result = fit(np.random.default_rng(14).standard_cauchy(10_000))
    assert squared_error(result.pdf(X), stats.cauchy.pdf(X)) < 4e-4
    assert result.sf(30) == pytest.approx(stats.cauchy.sf(30), rel=0.3)


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (0, 1e-19), (-3, 1e12)])
def test_units_do_not_matter(shift, scale):
    data = spiky(1000)
    clean, moved = fit(data), fit(shift + scale * data)
    assert moved.cdf(shift + scale * X) == pytest.approx(clean.cdf(X), abs=1e-5)
    assert moved.bandwidth == pytest.approx(scale * clean.bandwidth, rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_any_small_sample_gives_a_distribution(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([5, 8, 30, 200]))
    data = np.round(rng.lognormal(0, rng.uniform(0.5, 2), n), rng.choice([1, 9]))
    noise = dl.Laplace(sd=0.1 * stats.iqr(data)) if seed % 2 else dl.NoNoise()
    result = fit(data, noise, support=(0, None) if seed % 3 else None, penalty="paper" if seed > 9 else None)
    masses = result.estimate.distribution.masses
    assert masses.min() >= 0
    assert masses.sum() == pytest.approx(1)
    assert (result.local_bandwidth(data) > 0).all()
    assert pickle.loads(pickle.dumps(result)).cdf(data) == pytest.approx(result.cdf(data))


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        (1, {"target": "cdf"}, "tuned for the density"),
        (1, {"bandwidth": 1}, "bandwidth"),
        (1, {"grid": 10**8}, "GB"),
        (2, {"grid": 2000}, "GB"),
        (3, {"grid": 100}, "GB"),
        (4, {}, "3 columns"),
    ],
)
def test_what_cannot_be_honoured_is_refused(columns, options, words):
    with pytest.raises(ValueError, match=words):
        fit(np.random.default_rng(0).normal(size=(100, columns)), **options)
