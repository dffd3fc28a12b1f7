import numpy as np
import pytest
from scipy import optimize, special
from scipy.interpolate import BSpline

from deconv_lab.latent import atom
from deconv_lab.latent.edges import Edged
from deconv_lab.latent.peaks import Peaks
from deconv_lab.numerics.scoring import Counts, Dense, Prior, fisher_scoring
from deconv_lab.numerics.spline import Spline, basis, extended

KNOTS = np.sinh(np.linspace(-1.5, 2, 9))
LINE, PLANE = Spline([KNOTS], 4), Spline([KNOTS, KNOTS[:7]], 3)


def test_basis_is_scipys():
    x = np.linspace(KNOTS[0], KNOTS[-1], 50)
    assert basis(KNOTS, x) == pytest.approx(BSpline.design_matrix(x, extended(KNOTS), 3).toarray())


def test_third_differences_spare_quadratics_alone():
    x, y = PLANE.points
    rows, _ = PLANE.differences(3)
    assert np.abs(rows @ PLANE.nearest(1 + x - 2 * x * y + y**2)).max() < 1e-8
    assert rows.shape[1] - np.linalg.matrix_rank(rows) == 6


@pytest.mark.parametrize(
    ("family", "size"),
    [
        (LINE, 11),
        (PLANE, 99),
        (Edged(LINE, np.array([[8.0], [-30.0]])), 15),
        (Edged(LINE, np.array([[8.0]]), -0.9), 13),
        (Peaks(LINE.points, LINE.log_volumes), 10),
        (Peaks(PLANE.points, PLANE.log_volumes), 13),
    ],
)
def test_derivatives_match_differences(family, size):
    rng = np.random.default_rng(size)
    coefficients = 0.4 * rng.standard_normal(size)
    logs, derivative = family(coefficients)
    slow = np.array([family(coefficients + h)[0] - family(coefficients - h)[0] for h in 1e-6 * np.eye(size)]) / 2e-6
    rows, weights = rng.random((5, len(logs))), rng.random(len(logs))
    assert derivative.changes(np.eye(size)) == pytest.approx(slow, rel=1e-5, abs=1e-5)
    assert derivative.sums(rows, weights) == pytest.approx((rows * weights) @ slow.T, rel=1e-5, abs=1e-4)


def test_mode_and_evidence_match_brute_force():
    x = np.linspace(-4, 4, 40)
    chances = special.softmax(-(np.subtract.outer(x, x) ** 2), axis=0)
    terms = np.array([x, x**2])
    counts = np.random.default_rng(0).multinomial(2000, chances @ special.softmax(-(x**2) / 2))
    prior = Prior(np.zeros(2), np.diag([1.0, 2.0]))

    def log_posterior(c):
        fitted = special.softmax(c @ terms, axis=-1) @ chances.T
        return np.log(fitted) @ counts - c**2 @ [0.5, 1] + np.log(2**0.5 / (2 * np.pi))

    mode = fisher_scoring(
        Counts(counts, chances), lambda c: (c @ terms, Dense(terms)), prior, np.zeros(2), tolerance=1e-9
    )
    best = optimize.minimize(lambda c: -log_posterior(c), np.zeros(2)).x
    grid = best + np.stack(np.meshgrid(*[np.linspace(-0.25, 0.25, 101)] * 2), axis=-1)
    assert mode.coefficients == pytest.approx(best, abs=1e-4)
    assert mode.log_evidence == pytest.approx(special.logsumexp(log_posterior(grid)) + 2 * np.log(0.005), abs=0.1)


def test_a_narrow_peak_has_the_derivatives_of_its_masses():
    family = atom.peak_fitter(lambda family, *_: family, 0.0, 2 * LINE.edges[0])(LINE, atom.PRIOR, np.zeros(1))
    coefficients = 0.4 * np.random.default_rng(5).standard_normal(14)
    slow = [family(coefficients + h)[0] - family(coefficients - h)[0] for h in 1e-6 * np.eye(14)]
    assert family(coefficients)[1].transpose == pytest.approx(np.array(slow) / 2e-6, abs=1e-5)
