from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special
from scipy.interpolate import BSpline

from deconv_lab.latent import atom
from deconv_lab.latent.background import Background
from deconv_lab.latent.edges import Edged
from deconv_lab.latent.peaks import Peaks
from deconv_lab.numerics.scoring import Counts, Dense, Prior, fisher_scoring
from deconv_lab.numerics.spline import Spline, basis, extended

KNOTS = np.sinh(np.linspace(-1.5, 2, 9))
LINE, PLANE = Spline([KNOTS], 4), Spline([KNOTS, KNOTS[:7]], 3)
BACKGROUND = replace(Background.of(LINE, LINE(np.zeros(11))[0], 100), needed=True)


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
        (Edged(LINE, LINE.transpose, np.array([[8.0], [-30.0]])), 15),
        (Edged(LINE, LINE.transpose, np.array([[8.0]]), -0.9), 13),
        (Peaks(LINE.points, LINE.log_volumes), 10),
        (Peaks(PLANE.points, PLANE.log_volumes), 13),
        (atom.with_atom(LINE), 12),
        (atom.peak_fitter(lambda family, *_: family, 0.0, 2 * LINE.edges[0])(LINE, atom.PRIOR, np.zeros(1)), 14),
        (BACKGROUND.under(lambda family, *_, **__: family, LINE, atom.PRIOR, np.zeros(1), 0.0), 13),
    ],
)
def test_derivatives_match_differences(family, size):
    rng = np.random.default_rng(size)
    coefficients = 0.4 * rng.standard_normal(size)
    masses, derivative = family(coefficients)
    assert masses.sum() == pytest.approx(1)
    slow = np.log([family(coefficients + h)[0] / family(coefficients - h)[0] for h in 1e-6 * np.eye(size)]) / 2e-6
    slow += derivative.total(masses)[:, None]  # The derivative need not keep the total at 1,
    held = masses > 1e-80  # nor allow for the floor under the masses.
    rows, weights = rng.random((5, len(masses))), rng.random(len(masses)) * held
    assert derivative.changes(np.eye(size))[:, held] == pytest.approx(slow[:, held], rel=1e-5, abs=1e-5)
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

    def family(c):
        return special.softmax(c @ terms), Dense(lambda: terms)

    mode = fisher_scoring(Counts(counts, chances), family, prior, np.zeros(2), tolerance=1e-9)
    best = optimize.minimize(lambda c: -log_posterior(c), np.zeros(2)).x
    grid = best + np.stack(np.meshgrid(*[np.linspace(-0.25, 0.25, 101)] * 2), axis=-1)
    assert mode.coefficients == pytest.approx(best, abs=1e-4)
    assert mode.log_evidence == pytest.approx(special.logsumexp(log_posterior(grid)) + 2 * np.log(0.005), abs=0.1)
