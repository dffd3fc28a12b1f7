"""Seeded coverage, in cases where it falls well short without one of the things that the draws allow for."""

import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl


def holds(interval, truth):
    return (interval.low <= truth) & (truth <= interval.high)


def test_six_studies_need_the_exact_posterior_of_location_and_scale():
    rng, held = np.random.default_rng(31), []
    for _ in range(60):
        se = rng.lognormal(np.log(0.15), 0.4, 6)
        fit = dl.deconvolve(rng.normal(rng.normal(1, 0.3, 6), se), dl.Normal(sd=se))
        held.append([holds(fit.interval("mean"), 1), holds(fit.interval("std"), 0.3)])
    assert np.min(np.sum(held, axis=0)) >= 56


def test_modes_under_the_noise_need_rough_draws_and_a_padded_band():
    rng, held = np.random.default_rng(32), []
    x, centres = np.linspace(-4.5, 4.5, 37), np.array([-2.5, 0, 2.5])
    truth = stats.norm.cdf(x[:, None], centres, 0.65).mean(axis=1)
    for _ in range(40):
        fit = dl.deconvolve(rng.normal(rng.choice(centres, 1000), np.hypot(0.65, 1.1)), dl.Normal(sd=1.1))
        band = fit.band()
        held.append(
            [holds(fit.prob_interval(None, x), truth).mean(), all((band.lower(x) <= truth) & (truth <= band.upper(x)))]
        )
    shares, bands = np.mean(held, axis=0)
    assert shares > 0.92
    assert bands >= 0.875


def test_a_heavy_tail_does_not_widen_the_intervals_in_the_bulk():
    rng = np.random.default_rng(33)
    fit = dl.deconvolve(rng.normal(rng.lognormal(0, 2.5, 3000), 0.02), dl.Normal(sd=0.02))
    assert np.ptp(fit.prob_interval(None, 0.2)) < 1.3 * 3.92 * np.sqrt(0.26 * 0.74 / 3000)


def test_an_edge_under_the_noise_needs_draws_that_move_it():
    rng, law, x, held = np.random.default_rng(34), dl.Laplace(sd=0.24), np.linspace(4, 5.1, 111), 0
    for _ in range(25):
        band, truth = dl.deconvolve(4 + rng.beta(2, 1, 10_000) + law.rvs(10_000, rng), law).band(), (x - 4) ** 2
        held += all((band.lower(x) <= truth.clip(0, 1)) & (truth.clip(0, 1) <= band.upper(x) + 1e-9))
    assert held >= 23


@pytest.mark.parametrize(
    ("law", "noise", "n"),
    [(stats.gamma(0.55), dl.Normal(sd=0.25), 4000), (stats.beta(0.6, 2.2, loc=3), dl.Laplace(sd=0.08), 15_000)],
)
def test_a_pole_needs_its_own_family_and_draws_that_harden_its_edge(law, noise, n):
    rng, held = np.random.default_rng(35), 0
    for _ in range(12):
        band = dl.deconvolve(law.rvs(n, random_state=rng) + noise.rvs(n, rng), noise).band()
        held += band.lower(law.ppf(0)) < 0.003
    assert held >= 10
