import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deconv_lab as dl

LEVELS = np.array([0.1, 0.5, 0.9])


@pytest.mark.parametrize("size", [1.0, 7.0, 400.0])
@pytest.mark.parametrize("law", [dl.Binomial(1), dl.Poisson()], ids=repr)
def test_tail_chances_match_scipy(law, size):
    k, edges = np.unique(np.linspace(0, size + 1, 9).round()), np.array([0, 1e-3, 0.05, 0.3, 0.3, 0.32, 0.9, 1])
    x = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(2000) + 0.5) / 2000
    counts = stats.binom(size, x) if law.bounded else stats.poisson(size * x)
    assert law.fewer(k, size, edges) == pytest.approx(counts.cdf(k[:, None, None] - 1).mean(axis=2), abs=1e-5)


def test_posteriors_are_close_to_the_conjugate_ones():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 60, 20_000)
    hits = rng.binomial(trials, rng.beta(3, 7, 20_000))
    rows, exact = dl.deconvolve(hits, dl.Binomial(trials)).posterior(), stats.beta(3 + hits, 7 + trials - hits)
    assert np.abs(rows["mean"] - exact.mean()).mean() < 0.003
    assert np.abs(rows["upper"] - exact.ppf(0.975)).mean() < 0.006


@pytest.mark.parametrize("rate", [1e-4, 1.0, 1e4])
def test_rates_of_any_size_are_recovered(rate):
    rng, truth = np.random.default_rng(1), stats.gamma(3, scale=rate)
    years = rng.lognormal(0, 1, 5000) * max(1 / rate, 1)
    fit = dl.deconvolve(rng.poisson(years * truth.rvs(5000, rng)), dl.Poisson(years))
    assert fit.cdf(truth.ppf(LEVELS)) == pytest.approx(LEVELS, abs=0.025)


def test_busy_hospitals_may_have_lower_death_rates():
    rng = np.random.default_rng(2)
    size = rng.standard_normal(4000)
    cases, risk = np.ceil(np.exp(3.5 + size)), 1 / (1 + np.exp(2 + 0.4 * size + rng.normal(0, 0.3, 4000)))
    fit = dl.deconvolve(rng.binomial(cases.astype(int), risk), dl.Binomial(cases))
    assert fit.cdf(np.quantile(risk, LEVELS)) == pytest.approx(LEVELS, abs=0.04)


def test_those_who_never_claim_are_a_point_mass():
    rng = np.random.default_rng(3)
    claims = rng.poisson(rng.gamma(10, 0.5, 5000) * (rng.random(5000) < 0.7))
    assert dl.deconvolve(claims, dl.Poisson()).point_mass == pytest.approx(0.3, abs=0.03)


def test_rows_with_no_trials_carry_nothing():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"visits": rng.integers(0, 9, 500)})
    table["sales"] = rng.binomial(table["visits"], rng.beta(2, 3, 500))
    fit, rest = (dl.deconvolve(rows, dl.Binomial("visits")) for rows in (table, table.query("visits > 0")))
    assert fit.ppf(LEVELS) == pytest.approx(rest.ppf(LEVELS))
    assert f"{(table['visits'] == 0).sum()} rows with no trials left out." in fit.summary().notes


def test_no_events_give_only_a_bound():
    fit = dl.deconvolve(np.zeros(200), dl.Poisson())
    assert fit.mean() < 3 / 200
    assert any("Every count is 0" in concern for concern in fit.checks.concerns)


@pytest.mark.parametrize(
    ("count", "noise", "message"),
    [
        (-1, dl.Poisson(), "cannot be negative.*got -1 at position 6"),
        (0.4, dl.Poisson(), "whole numbers, not rates.*got 0.4 at position 6"),
        (11, dl.Binomial(10), "above its trials; got 11 at position 6"),
        (1, dl.Binomial(7.5), "trials must be whole"),
        (1, dl.Poisson([1] * 6 + [0]), "0 where the exposure is 0"),
        (1, dl.Poisson([1] * 6 + [-2]), "exposure must be finite and at least 0; got -2"),
    ],
)
def test_impossible_counts_are_named(count, noise, message):
    with pytest.raises(ValueError, match=message):
        dl.deconvolve([0, 1, 2, 3, 4, 5, count], noise)


def test_intervals_allow_for_a_tight_group_of_low_rates():
    rng = np.random.default_rng(12)
    rates = np.where(rng.random(3000) < 0.4, rng.lognormal(-1.3, 0.2, 3000), rng.gamma(8, 0.5, 3000))
    _, low, high = dl.deconvolve(rng.poisson(rates), dl.Poisson()).prob_interval(None, np.quantile(rates, 0.02))
    assert low < 0.02 < high
