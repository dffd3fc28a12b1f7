import numpy as np
import pytest

from deconv_lab.numerics import transport


@pytest.mark.parametrize("seed", range(5))
def test_all_rows_at_once_are_as_one_at_a_time(seed):
    rng = np.random.default_rng(seed)
    masses, own = rng.random((7, 12)), np.arange(13)
    ranks = np.sort(rng.uniform(*rng.choice([(0, 12), (3, 8)]), (7, 13)), axis=1)
    running = np.pad(masses.cumsum(axis=1), [(0, 0), (1, 0)])
    slow = np.diff([np.interp(x, own, row) for x, row in zip(ranks, running)])
    assert transport.between(masses, ranks) == pytest.approx(slow)
    slow = np.array([np.interp(own, x, own) for x in ranks])
    assert transport.inverse(ranks) == pytest.approx(slow)


def test_moving_keeps_the_mass_where_edges_crowd_at_the_ends():
    ranks = np.array([[0, 0, 0, 2.5, 4], [0, 1, 4, 4, 4.0]])
    assert transport.between(np.ones((2, 4)), transport.inverse(ranks)).sum(axis=1) == pytest.approx(4)
