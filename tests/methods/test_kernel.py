import functools

import numpy as np
import pytest
from scipy import integrate, stats

import deconv_lab as dl
from deconv_lab.methods.binned.kernels import resolve

deconvolve = functools.partial(dl.deconvolve, method="kernel")
KERNELS = ["flat-top", "second-order", "sinc", dl.HigherOrder(4)]


def sample(n, laws, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, len(laws))) + rng.choice([-1.5, 1.5], (n, 1))
    return x + np.column_stack([law.rvs(n, rng) for law in laws])


def integrated_kernel(u, law, kernel, h):
    """∫ up to u of the deconvolution kernel, straight from the definition."""
    t = (np.arange(4000) + 0.5) / 4000 / h
    terms = (np.exp(-1j * np.outer(u, t)) * resolve(kernel).transform(h * t) / law.characteristic(t)).imag / t
    return 0.5 - terms.sum(axis=1) * (t[1] - t[0]) / np.pi


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(
    "laws",
    [[dl.Laplace(sd=0.7)], [dl.Gamma(shape=2, scale=0.5)], [dl.Normal(sd=0.5), dl.Gamma(shape=1.5, scale=0.4)]],
    ids=repr,
)
def test_raw_cdf_is_the_definition(kernel, laws):
    y, h = sample(40, laws), [0.25, 0.35][: len(laws)]
    points = np.array([[-30, 1], [-2, 3], [0.3, -1], [1.7, 2], [9, 8]])[:, : len(laws)]
    expected = [
        np.prod([integrated_kernel(x[j] - y[:, j], law, kernel, h[j]) for j, law in enumerate(laws)], axis=0).mean()
        for x in points
    ]
    fit = deconvolve(y, laws, kernel=kernel, bandwidth=h)
    np.testing.assert_allclose(fit.raw_cdf(points.squeeze()), expected, atol=5e-5)


def test_a_bandwidth_matrix_and_correlated_noise_follow_the_definition():
    law = dl.Correlated(mixing=[[1, 0], [0.8, 0.5]], laws=[dl.Laplace(sd=0.5), dl.Gamma(shape=2, scale=0.2)])
    y, matrix = sample(30, [dl.NoNoise()] * 2) + law.rvs(30, 1), np.array([[0.4, 0.15], [0.15, 0.5]])
    step = 0.04
    s, t = np.meshgrid(*[(np.arange(-100, 100) + 0.5) * step] * 2, indexing="ij")
    taper = np.prod([resolve(None).transform(row[0] * s + row[1] * t) for row in matrix], axis=0)
    spectrum = (
        taper * np.exp(1j * (s[..., None] * y[:, 0] + t[..., None] * y[:, 1])).mean(axis=2) / law.characteristic(s, t)
    )
    box = (np.exp(2j * s) - np.exp(-0.5j * s)) * (np.exp(1j * t) - np.exp(-2j * t)) / (1j * s * 1j * t)
    expected = (spectrum * box).sum().real * (step / (2 * np.pi)) ** 2
    corners = deconvolve(y, law, bandwidth=matrix).raw_cdf([[0.5, 2], [-2, -1], [-2, 2], [0.5, -1]])
    assert corners @ [1, 1, -1, -1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_the_grid_holds_the_raw_estimate_and_every_box_has_mass(d):
    fit = deconvolve(sample(3000, [dl.Laplace(sd=0.5)] * d), dl.Laplace(sd=0.5), bandwidth=0.5)
    points = np.random.default_rng(1).normal(0.5, 1.5, (50, d)).squeeze()
    np.testing.assert_allclose(
        fit.raw.cdf(points), fit.raw_cdf(points).clip(0, 1), atol=[1e-4, 3e-4, 1e-3, 8e-3][d - 1]
    )
    assert fit.distribution.masses.min() >= 0
    assert fit.distribution.masses.sum() == pytest.approx(1)
    assert 0 <= fit.projection.gap <= 0.5 / np.sqrt(3000)


@pytest.mark.parametrize("d", [3, 4])
def test_many_columns_have_intervals(d):
    fit = deconvolve(sample(2000, [dl.Laplace(sd=0.5)] * d), dl.Laplace(sd=0.5), bandwidth=0.5)
    _, low, high = fit.prob_interval(None, np.zeros(d))
    truth = (stats.norm.cdf(1.5) ** d + stats.norm.cdf(-1.5) ** d) / 2
    assert low < truth < high < low + 0.07


@pytest.mark.parametrize("d", [2, 3, 4])
def test_joint_fits_beat_the_raw_data(d):
    y, points = sample(5000, [dl.Laplace(sd=0.9)] * d), np.random.default_rng(1).normal(0.5, 1.5, (200, d))
    truth = np.mean([stats.norm.cdf(points, centre).prod(axis=1) for centre in (-1.5, 1.5)], axis=0)
    raw = (y[None] <= points[:, None]).all(axis=2).mean(axis=1)
    assert np.abs(deconvolve(y, dl.Laplace(sd=0.9)).cdf(points) - truth).mean() < 0.45 * np.abs(raw - truth).mean()


def test_each_column_gets_its_own_bandwidth():
    rng = np.random.default_rng(0)
    x = np.c_[rng.choice([-1, 1], 20_000) + rng.normal(0, 0.15, 20_000), rng.standard_normal(20_000)]
    fit = deconvolve(x + rng.laplace(0, 0.15, x.shape), dl.Laplace(scale=0.15))
    assert fit.bandwidth[0] < 0.5 * fit.bandwidth[1]
    selection = fit.selection
    np.testing.assert_allclose(selection.criterion, selection.bias + selection.penalty)
    np.testing.assert_allclose(selection.bandwidths[selection.criterion.argmin()], fit.bandwidth)


def test_the_search_goes_below_its_first_candidates_for_fine_detail():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(50_000) < 0.3, rng.normal(0, 0.005, 50_000), rng.standard_normal(50_000))
    assert deconvolve(x, dl.NoNoise()).prob(-0.02, 0.02) == pytest.approx(0.311, abs=0.02)


def test_a_larger_penalty_smooths_more_and_a_refit_equals_a_fresh_fit():
    y, law = sample(2000, [dl.Laplace(sd=0.7)]), dl.Laplace(sd=0.7)
    fit = deconvolve(y, law)
    assert fit.refit(penalty=0.2).bandwidth < fit.bandwidth < fit.refit(penalty=30).bandwidth
    for options in (
        {"penalty": 30},
        {"penalty": "paper"},
        {"kernel": "sinc"},
        {"target": "density"},
        {"support": (-2, 9)},
    ):
        np.testing.assert_allclose(fit.refit(**options).cdf(y[:20]), deconvolve(y, law, **options).cdf(y[:20]))


def test_the_papers_rule_has_its_grid_and_its_penalty():
    fit = deconvolve(sample(4000, [dl.Laplace(sd=0.5)]), dl.Laplace(sd=0.5), penalty="paper")
    k = fit.frame.scale / fit.selection.bandwidths[:, 0]
    np.testing.assert_allclose(k, np.arange(15, 0, -1))
    np.testing.assert_allclose(fit.selection.penalty, k**1.5 / np.sqrt(4000))
    with pytest.raises(ValueError, match="finite smoothness"):
        fit.refit(noise=dl.Normal(sd=0.5))


def test_the_density_target_gives_a_better_density():
    y, x = sample(5000, [dl.Normal(sd=0.5)]), np.linspace(-5, 5, 201)
    fit = deconvolve(y, dl.Normal(sd=0.5), target="density")
    assert np.abs(fit.pdf(x) - (stats.norm.pdf(x, -1.5) + stats.norm.pdf(x, 1.5)) / 2).max() < 0.025


@pytest.mark.parametrize("scale", [0, 2])
def test_heaps_on_round_numbers_are_not_chased(scale):
    rng = np.random.default_rng(0)
    y = rng.normal(0, 10, 400_000) + rng.laplace(0, scale, 400_000)
    fit, x = (
        deconvolve(np.where(rng.random(len(y)) < 0.3, 5 * np.round(y / 5), y), dl.Laplace(scale=scale)),
        np.arange(-15, 15, 0.3),
    )
    np.testing.assert_allclose(fit.pdf(x), stats.norm.pdf(x, 0, 10), rtol=0.1)


@pytest.mark.parametrize(
    ("noise", "options", "message"),
    [
        (dl.FromCharacteristic(lambda t: np.sin(t) / t), {"bandwidth": 0.2}, "zeros"),
        (dl.Normal(sd=1), {"bandwidth": 0.02}, "too small for this noise"),
        (dl.NoNoise(), {"bandwidth": 1e-9}, "too small.*limit"),
    ],
)
def test_refusals(noise, options, message):
    with pytest.raises(ValueError, match=message):
        deconvolve(sample(500, [dl.Normal(sd=1)]), noise, **options)


def test_zeros_beyond_the_band_are_no_obstacle():
    assert deconvolve(sample(500, [dl.Uniform(width=2)]), dl.Uniform(width=2), bandwidth=0.4).std() == pytest.approx(
        1.8, 0.1
    )


@pytest.mark.parametrize("order", [2, 3, 4, 6])
def test_higher_order_kernels_cancel_their_moments(order):
    """Moments are derivatives of the transform at 0, so 1 − φ_K grows as u to the first moment that is left."""
    loss = 1 - dl.HigherOrder(order).transform(np.array([0.004, 0.008]))
    assert np.log2(loss[1] / loss[0]) == pytest.approx(order + order % 2, abs=0.15)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_transforms_live_on_the_unit_interval(kernel):
    transform = resolve(kernel).transform
    np.testing.assert_allclose(transform(np.array([-5, -1, 0, 1, 1.01])), [0, 0, 1, 0, 0], atol=1e-12)
    assert integrate.quad(lambda u: transform(np.array(u)) - transform(np.array(-u)), 0, 1)[0] == 0
