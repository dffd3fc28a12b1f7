import functools

import numpy as np
import pytest
from scipy import optimize

from deconv_lab.methods.kernel.projection import project_cdf
from deconv_lab.numerics.grid import accumulate


def problem(shape, seed):
    rng = np.random.default_rng(seed)
    masses = rng.dirichlet(np.full(np.prod(shape), 0.5)) + rng.normal(0, 0.6 / np.prod(shape), np.prod(shape))
    return accumulate(masses.reshape(shape) / masses.sum()), [rng.uniform(0.5, 2, size) for size in shape]


def optimum(cdf, widths, norm):
    """By a general solver, on the dense matrix of running sums."""
    sums = functools.reduce(np.kron, [np.tri(size) for size in cdf.shape])
    weights, size = functools.reduce(np.kron, [w / w.sum() for w in widths]), cdf.size
    if norm == "l2":
        root = np.sqrt(weights)
        masses, _ = optimize.nnls(np.vstack([root[:, None] * sums, np.full(size, 1e4)]), np.r_[root * cdf.ravel(), 1e4])
        return np.linalg.norm(root * (sums @ masses - cdf.ravel()))
    equalities = np.block([[sums, np.eye(size), -np.eye(size)], [np.ones(size), np.zeros(2 * size)]])
    return optimize.linprog(np.r_[np.zeros(size), weights, weights], A_eq=equalities, b_eq=np.r_[cdf.ravel(), 1]).fun


@pytest.mark.parametrize("norm", ["l2", "l1"])
@pytest.mark.parametrize("shape", [(40,), (9, 7), (5, 4, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_the_gap_certifies_the_true_optimum(norm, shape, seed):
    cdf, widths = problem(shape, seed)
    masses, found = project_cdf(cdf, widths, norm, 2e-5)
    assert masses.min() >= 0
    assert masses.sum() == pytest.approx(1)
    assert found.distance - found.gap - 1e-7 <= optimum(cdf, widths, norm) <= found.distance + 1e-7
    assert found.gap < (0.03 if norm == "l2" else 0.12) * found.distance
    weights = functools.reduce(np.multiply.outer, [w / w.sum() for w in widths])
    power = 2 if norm == "l2" else 1
    assert found.distance == pytest.approx((weights * np.abs(accumulate(masses) - cdf) ** power).sum() ** (1 / power))


def test_a_distribution_is_its_own_projection():
    masses = np.random.default_rng(0).dirichlet(np.ones(30)).reshape(5, 6)
    projected, found = project_cdf(accumulate(masses), [np.ones(5), np.ones(6)], "l2", 1e-6)
    np.testing.assert_allclose(projected, masses, atol=1e-12)
    assert found.distance < 1e-12
