import numpy as np
import pytest
from scipy import integrate, stats

from deconv_lab.distributions.gridded import Distribution
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.distributions.product import Product


def uneven(*sizes, seed=0):
    rng = np.random.default_rng(seed)
    masses = rng.random(sizes) * (rng.random(sizes) < 0.7)
    return Distribution(tuple(np.cumsum(rng.uniform(0.1, 1, size)) for size in sizes), masses / masses.sum())


@pytest.mark.parametrize("seed", range(5))
def test_one_column_is_coherent(seed):
    law = uneven(12, seed=seed)
    x = np.linspace(law.knots[0][0], law.knots[0][-1], 40_001)
    np.testing.assert_allclose(integrate.cumulative_trapezoid(law.pdf(x), x, initial=0), law.cdf(x), atol=1e-6)
    q = np.linspace(0, 1, 101)
    np.testing.assert_allclose(law.cdf(law.ppf(q)), q, atol=1e-9)
    mean = np.trapezoid(x * law.pdf(x), x)
    assert law.mean() == pytest.approx(mean)
    assert law.cov().item() == pytest.approx(np.trapezoid((x - mean) ** 2 * law.pdf(x), x), rel=1e-5)
    assert stats.kstest(law.rvs(5000, seed), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("law", [uneven(5, 6, 4), Product((uneven(5), uneven(6, seed=1), uneven(4, seed=2)))])
def test_several_columns_agree_with_their_draws(law):
    draws, lower, upper = law.rvs(200_000, 0), np.array([[1, -np.inf, 0.8]]), np.array([[2, 2.2, np.inf]])
    assert law.prob(lower, upper) == pytest.approx(((draws > lower) & (draws < upper)).all(axis=1).mean(), abs=0.004)
    np.testing.assert_allclose(law.cov(), np.cov(draws.T), atol=0.01)
    np.testing.assert_allclose(law.marginal([2, 0]).mean(), draws.mean(axis=0)[[2, 0]], atol=0.01)
    point, step = np.array([[1.31, 1.52, 1.13]]), 1e-3
    assert law.prob(point - step, point + step) / (2 * step) ** 3 == pytest.approx(law.pdf(point), rel=1e-3)
    assert law.cdf_grid(list(point.T)).item() == pytest.approx(law.cdf(point))


def test_outliers_join_a_table_where_they_lie():
    bulk, points = uneven(8, 8), np.array([[-500, 2], [1e9, 1e9], [2, 70]])
    whole = Outliers(points, np.array([0.01, 0.02, 0.03]), np.ones(3)).attached(bulk)
    reach = np.maximum(0.01 * np.abs(points), 3) * (np.abs(points) > 10) + 10 * (np.abs(points) < 10)
    np.testing.assert_allclose(whole.prob(points - reach, points + reach), [0.01, 0.02, 0.03], atol=1e-12)
    assert whole.prob(np.array([[-9, -9]]), np.array([[2.5, 3]])) == pytest.approx(0.94 * bulk.cdf([2.5, 3]), abs=1e-3)
