import numpy as np

from deconv_lab.distributions.draws import Draws


def test_shifted_draws_match_a_loop_over_their_histograms():
    rng, knots, places = np.random.default_rng(0), np.linspace(0, 1, 30) ** 2, np.array([-np.inf, 0.2, 0.3, 0.8])
    draws, shifts = Draws((knots,), rng.dirichlet(np.ones(30), 8)), rng.normal(0, 0.1, (8, 4))
    edges = np.r_[0, draws.tents[0].areas.cumsum()]
    for masses, row, moved in zip(draws.masses, shifts, draws.shifted(0, places, shifts).masses):
        sources = np.r_[0, (edges - np.interp(edges, places[1:], row[1:]))[1:-1], 1]
        running = np.interp(np.maximum.accumulate(sources), edges, np.r_[0, masses.cumsum()])
        np.testing.assert_allclose(moved, np.diff(running), atol=1e-12)
