import numpy as np
import pytest
from scipy import stats

from deconv_lab.distributions.mixture import Mixture
from deconv_lab.distributions.mixture_draws import MixtureDraws
from deconv_lab.measurement.standardisation import BoxCox


def mixture(d, seed=0):
    rng = np.random.default_rng(seed)
    roots = rng.normal(0, 0.4, (3, d, d + 2))
    return Mixture(np.array([0.5, 0.3, 0.2]), rng.normal(0, 0.5, (3, d)), roots @ roots.mT)


def by_scipy(law, function, *points, **options):
    parts = [stats.multivariate_normal(mean, cov, seed=0) for mean, cov in zip(law.means, law.covariances)]
    return law.weights @ [getattr(part, function)(*points, **options) for part in parts]


@pytest.mark.parametrize("d", [1, 2, 4])
def test_shares_and_densities_are_scipys(d):
    law, x = mixture(d), np.random.default_rng(1).normal(0.5, 0.5, (3, d))
    assert law.pdf(x).ravel() == pytest.approx(by_scipy(law, "pdf", x))
    assert law.cdf(x).ravel() == pytest.approx(by_scipy(law, "cdf", x), abs=5e-4)
    assert law.prob(x - 1, x) == pytest.approx(by_scipy(law, "cdf", x, lower_limit=x - 1), abs=5e-4)
    assert law.cdf_grid(list(x.T))[(np.arange(3),) * d] == pytest.approx(law.cdf(x).ravel(), abs=2e-3)


def test_a_transformed_mixture_agrees_with_its_own_sample():
    plain = mixture(2)
    law = Mixture(plain.weights, plain.means, plain.covariances / 4, (BoxCox(0), None))
    x = law.rvs(400_000, 0)
    assert law.mean() == pytest.approx(x.mean(axis=0), abs=0.01)
    assert law.cov() == pytest.approx(np.cov(x.T), rel=0.03)
    assert law.marginal([0]).ppf([0.1, 0.9]) == pytest.approx(np.quantile(x[:, 0], [0.1, 0.9]), rel=0.01)
    assert (law.cdf([-1, 0]), law.pdf([-1, 0])) == (0, 0)
    assert law.given({0: 1.0}).pdf(0.3) == pytest.approx(law.pdf([1, 0.3]) / law.marginal([0]).pdf(1))


def test_draws_answer_together_as_each_would_alone():
    each = [mixture(3, seed) for seed in range(4)]
    draws, low, high = MixtureDraws(each[0], each), np.full((1, 3), -1.0), np.ones((1, 3))
    assert draws.prob(low, high) == pytest.approx(np.array([law.prob(low, high) for law in each]), abs=5e-3)
    q = np.array([0.05, 0.6])
    assert draws.marginal([1]).ppf(q) == pytest.approx(np.array([law.marginal([1]).ppf(q) for law in each]))
    assert draws.given({0: 0, 2: 1}).mean() == pytest.approx([law.given({0: 0, 2: 1}).mean()[0] for law in each])
