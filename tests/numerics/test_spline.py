import numpy as np
import pytest

from deconv_lab.numerics.kronecker import Kronecker
from deconv_lab.numerics.spline import Spline


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize("knots", [2, 7, 30])
def test_sums_in_one_column_are_the_plain_product(count, knots):
    rng = np.random.default_rng(0)
    spline = Spline([np.cumsum(rng.random(knots))], 4)
    rows, weights = rng.random((count, *spline.shape)), rng.random(spline.shape)
    np.testing.assert_allclose(spline.sums(rows, weights), (rows * weights) @ spline.bases[0], rtol=1e-12)


def test_a_kronecker_product_acts_as_its_matrix():
    rng = np.random.default_rng(0)
    spline = Spline([np.cumsum(rng.random(size)) for size in (9, 6)], 3)
    first, second = (rng.dirichlet(np.ones(count), size).T for count, size in zip((5, 7), spline.shape))
    kept, weights = np.flatnonzero(rng.random(35) < 0.6), rng.random(np.prod(spline.shape))
    product, whole = Kronecker(first, second, kept, 0.01), np.kron(first, second)
    matrix, basis = np.vstack([whole[kept], 1 - whole[kept].sum(axis=0)]) + 0.01, np.kron(*spline.bases)
    np.testing.assert_allclose(product @ weights, matrix @ weights)
    np.testing.assert_allclose(product @ basis, matrix @ basis)
    for rows in (product, matrix):
        np.testing.assert_allclose(spline.sums(rows, weights), (matrix * weights) @ basis)
