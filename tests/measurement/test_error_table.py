import numpy as np
import pytest
from scipy import stats

from deconv_lab.measurement.error_table import tabulate
from deconv_lab.measurement.laws.algebra import Independent
from deconv_lab.measurement.laws.bars import Laplace, Normal
from deconv_lab.measurement.laws.formulas import Gamma, NoNoise, StudentT, Uniform
from deconv_lab.measurement.laws.sampled import FromSample
from deconv_lab.numerics.knots import midpoints

READINGS = 3 * np.sinh(np.linspace(-3, 3.1, 31))
VALUES = np.sinh(np.linspace(-2, 2, 12))


def slow_matrix(cdf):
    """The chance of each cell of readings, averaged over many points in each cell of X."""
    x = VALUES[:-1, None] + np.diff(VALUES)[:, None] * (np.arange(2000) + 0.5) / 2000
    return np.diff(cdf(READINGS[:, None, None] - x).mean(axis=2), axis=0)


def table_of(law):
    return tabulate(law, [70] * law.dimension)


@pytest.mark.parametrize(
    ("law", "cdf", "tolerance"),
    [
        (Normal(sd=0.5), stats.norm(0, 0.5).cdf, 1e-4),
        (Laplace(scale=0.4), stats.laplace(0, 0.4).cdf, 1e-4),
        (Uniform(width=2), stats.uniform(-1, 2).cdf, 1e-3),
        (Gamma(shape=2, scale=0.3), stats.gamma(2, scale=0.3).cdf, 2e-4),
        (Gamma(shape=0.5, scale=1), stats.gamma(0.5).cdf, 2e-2),
        (StudentT(df=1, scale=0.3), stats.cauchy(0, 0.3).cdf, 3e-3),
        (NoNoise(), lambda x: x > 0, 1e-3),
    ],
)
def test_matrix_matches_the_law(law, cdf, tolerance):
    assert np.abs(table_of(law).matrix([READINGS], [VALUES]) - slow_matrix(cdf)).max() < tolerance


def test_heavy_tails_are_right_far_out():
    matrix = table_of(StudentT(df=1, scale=0.05)).matrix([READINGS], [VALUES])
    assert matrix[[0, -1]] == pytest.approx(slow_matrix(stats.cauchy(0, 0.05).cdf)[[0, -1]], rel=0.1)


def test_independent_columns_multiply():
    law = Independent((Gamma(shape=4, scale=0.15), Laplace(scale=0.4)))
    exact = np.kron(slow_matrix(stats.gamma(4, scale=0.15).cdf), slow_matrix(stats.laplace(0, 0.4).cdf))
    table = table_of(law)
    matrix = table.matrix([READINGS] * 2, [VALUES] * 2)
    assert np.abs(matrix - exact).max() < 3e-3


def test_correlation_is_kept():
    cov = np.array([[0.3, -0.2], [-0.2, 0.5]])
    table = table_of(Normal(cov=cov))
    first, second = map(midpoints, table.edges)
    assert first @ table.masses @ second == pytest.approx(-0.2, abs=1e-3)


def test_an_empirical_law_has_the_moments_of_its_errors():
    errors = np.random.default_rng(0).gamma(2, size=150)
    table = table_of(FromSample(errors - errors.mean()))
    x = midpoints(table.edges[0])
    assert table.masses.min() >= 0
    assert table.masses @ x**2 == pytest.approx(errors.var(), rel=0.01)
    assert table.masses @ x**3 == pytest.approx(stats.moment(errors, 3), rel=0.05)
