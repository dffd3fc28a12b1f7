import numpy as np

from deconv_lab.numerics.knots import equidistributed, graded


def test_graded_gaps_are_the_least_over_all_places():
    rng = np.random.default_rng(0)
    gaps, rises = rng.lognormal(0, 2, 60), rng.random(59)
    places = np.r_[0, rises.cumsum()]
    np.testing.assert_allclose(graded(gaps, rises), (gaps + np.abs(places[:, None] - places)).min(axis=1))


def test_each_gap_gets_points_as_its_pace_is():
    np.testing.assert_allclose(equidistributed(np.array([0, 3, 4]), np.array([1, 2]), 4), [0, 3, 3.5, 4])
