import itertools

import numpy as np
import pytest

import deconv_lab as dl
from deconv_lab.methods.binned.kernels import resolve
from deconv_lab.methods.kernel import selection
from deconv_lab.numerics.fourier import transform
from deconv_lab.numerics.grid import Axis, deposit


@pytest.mark.parametrize("sizes", [(8192,), (300,), (200, 150), (60, 50, 40)])
@pytest.mark.parametrize("weighted", [False, True])
def test_binned_sums_match_sums_over_rows(sizes, weighted):
    rng = np.random.default_rng(0)
    n = 70_000 if len(sizes) == 1 else 3000
    points, weights = rng.uniform(-2, 3, (n, len(sizes))), rng.random(n) if weighted else np.ones(n)
    points[:2] = [[-2], [3]]
    axes, table, t = [Axis(-2, 3, size) for size in sizes], np.zeros(sizes), np.array([0, 0.7, -3])
    deposit(table, axes, list(points.T), weights if weighted else None)
    direct = np.exp(1j * np.array(list(itertools.product(t, repeat=len(sizes)))) @ points.T) @ weights
    assert table.sum() == pytest.approx(weights.sum(), rel=1e-12)
    np.testing.assert_allclose(transform(table, axes, [t] * len(sizes)).ravel() / n, direct / n, atol=2e-4)


@pytest.mark.parametrize("d", [1, 2])
def test_the_criterion_is_the_sum_over_the_whole_lattice(d):
    rng, law = np.random.default_rng(0), dl.Gamma(shape=2, scale=0.3)
    y = rng.standard_normal((300, 1)) + law.rvs(300 * d, rng).reshape(300, d)
    fit = dl.deconvolve(y, law, method="kernel")
    rule, scale = fit.selection, fit.frame.scale
    periods = np.ptp(y, axis=0) / scale + 6
    reach = periods / (2 * np.pi * rule.bandwidths.min(axis=0) / scale)
    t = 2 * np.pi * np.array(list(itertools.product(*[range(-int(k), int(k) + 1) for k in reach]))) / periods
    empirical, noise = np.exp(1j * (t / scale) @ y.T).mean(axis=1), law.characteristic(t / scale).prod(axis=1)
    weight = (1 / (t**2 + selection.DISCOUNT**2) / periods).prod(axis=1)
    power = weight * np.abs(empirical / noise) ** 2
    variance = weight * (1 - (np.abs(empirical) ** 2 - 2 / 300).clip(0)) / np.abs(noise) ** 2 / 300
    tapers = np.array([resolve(None).transform(t * h / scale).prod(axis=1) for h in rule.bandwidths])
    inner, outer = selection.CONSTANTS["cdf"][d - 1]
    bias = ((1 - tapers) ** 2 * (power - inner * variance) @ (tapers**2).T).max(axis=1).clip(0)
    np.testing.assert_allclose(rule.penalty, outer * tapers**2 @ variance, rtol=1e-3)
    np.testing.assert_allclose(rule.bias, bias, rtol=1e-2, atol=1e-3 * rule.penalty.min())
