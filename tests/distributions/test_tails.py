import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import LinearBSplines
from deconv_lab.distributions.tails import carried_on


def cut_short(law):
    knots = np.linspace(law.ppf(1e-3), law.ppf(1 - 1e-3), 2000)
    masses = law.pdf(knots) * LinearBSplines(knots).areas
    return Draws((knots,), masses[None] / masses.sum())


def test_a_heavy_tail_goes_on_but_not_past_a_bound():
    law = stats.t(4)
    short = cut_short(law)
    whole, bounded = (carried_on(short, 300, (low, np.inf)) for low in (-np.inf, -9))
    assert 1.02 * short.var() < whole.var() < law.var()
    assert whole.mean() == pytest.approx(0, abs=1e-3)
    assert whole.cdf(law.ppf([0.1, 0.9]))[0] == pytest.approx([0.1, 0.9], abs=0.003)
    assert bounded.knots[0][0] == -9


@pytest.mark.parametrize("law", [stats.norm(), stats.uniform()])
def test_a_light_tail_is_left_alone(law):
    short = cut_short(law)
    assert carried_on(short, 300, (-np.inf, np.inf)).var() == pytest.approx(short.var())


def test_the_sd_of_a_lognormal_signal_is_covered():
    law, covered = stats.lognorm(0.9), 0
    for seed in range(25):
        rng = np.random.default_rng([41, seed])
        _, low, high = dl.deconvolve(rng.normal(law.rvs(80, rng), 0.4), dl.Normal(sd=0.4)).interval("std")
        covered += low < law.std() < high
    assert covered >= 22


@pytest.mark.parametrize(("rows", "events"), [(40, 10), (400, 10), (400, 30)])
def test_rare_events_have_about_the_exact_interval_of_their_mean(rows, events):
    counts = np.bincount(np.random.default_rng(0).integers(0, rows, events), minlength=rows)
    exact = stats.gamma([events, events + 1]).ppf([0.025, 0.975]) / rows
    assert dl.deconvolve(counts, dl.Poisson()).interval("mean")[1:] == pytest.approx(exact, rel=0.3)
