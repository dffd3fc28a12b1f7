import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import deconv_lab as dl
from deconv_lab.measurement.two_part import Amounts, TwoPart

LEVELS = np.array([0.25, 0.5, 0.75, 0.9])
TRUE = np.array([-0.8, np.log(1.4), 0, np.log(0.5), np.arctanh(0.5), np.log(0.7)])


def simulate(n, occasions=2, seed=0):
    rng = np.random.default_rng(seed)
    logits, levels = rng.multivariate_normal([-0.8, 0], [[1.96, 0.35], [0.35, 0.25]], n).T
    some = rng.random((n, occasions)) < special.expit(logits)[:, None]
    return special.expit(logits) * np.exp(levels + 0.245), some * rng.lognormal(levels[:, None], 0.7, some.shape)


def test_quantiles_and_conditional_chances_match_simulation():
    usual, days = simulate(400_000, 1)
    model = TwoPart(Amounts(0, 0, 1, 1), TRUE, np.eye(6), 0)
    assert np.exp(model.quantiles(stats.norm.ppf(LEVELS))) == pytest.approx(np.quantile(usual, LEVELS), rel=0.01)
    x = np.array([0.1, 0.5, 1.5])
    weights, chances, _ = model.given(x)
    slow = [np.mean(days[np.abs(np.log(usual / each)) < 0.05] > 0) for each in x]
    assert (weights * chances).sum(axis=1) == pytest.approx(slow, abs=0.012)


def test_a_pile_of_zeros_gets_the_two_part_model():
    usual, days = simulate(10_000)
    days[::5, 1] = np.nan
    fit = dl.deconvolve(days, "replicates")
    assert fit.cdf(np.quantile(usual, LEVELS)) == pytest.approx(LEVELS, abs=0.035)
    assert fit.mean() == pytest.approx(np.nanmean(days), rel=0.02)
    assert fit.estimate.problem.model.two_part.correlation == pytest.approx(0.5, abs=0.2)
    assert fit.ppf(0.01) > 0
    assert fit.threshold[0] > 0


def test_many_days_show_a_shape_that_the_two_part_model_lacks():
    rng = np.random.default_rng(1)
    chances = rng.choice([0.15, 0.8], 2000)
    fit = dl.deconvolve((rng.random((2000, 14)) < chances[:, None]) * rng.gamma(9, 1 / 9, (2000, 14)), "replicates")
    assert fit.prob(0.3, 0.6) < 0.08


def test_two_days_leave_open_who_never_has_any():
    fit = dl.deconvolve(simulate(2000)[1], "replicates")
    _, low, high = fit.prob_interval(None, 0)
    assert low == 0 < 0.15 < high
    assert fit.ppf_interval(0.05).high < fit.ppf(0.5)
    assert any("who never has any" in note for note in fit.summary().notes)


def test_the_fit_follows_the_units_and_the_shape_of_the_table():
    days = simulate(1000)[1]
    long = pd.DataFrame({"id": np.arange(2000) // 2, "fish": 1000 * days.ravel()})
    wide = dl.deconvolve(days, "replicates").ppf(LEVELS)
    assert dl.deconvolve(long, dl.Replicates(subject="id")).ppf(LEVELS) == pytest.approx(1000 * wide, rel=1e-3)


def test_a_few_zeros_do_not_stop_a_log():
    rng = np.random.default_rng(2)
    usual = rng.lognormal(6, 0.4, 2000)
    days = usual[:, None] * rng.lognormal(-0.08, 0.4, (2000, 2)) * (rng.random((2000, 2)) > 0.002)
    fit = dl.deconvolve(days, "replicates", transform="log")
    assert "episodic" not in fit.noise_description
    assert fit.cdf(np.quantile(usual, LEVELS)) == pytest.approx(LEVELS, abs=0.04)
    assert "episodic" in fit.refit(noise=dl.Replicates(episodic=True)).noise_description


def test_zeros_from_rounding_are_not_episodic():
    rng = np.random.default_rng(3)
    days = np.abs(rng.normal(2, 1, (1000, 1)) + rng.normal(0, 0.7, (1000, 2))).round()
    assert np.mean(days == 0) > 0.05
    assert "episodic" not in dl.deconvolve(days, "replicates").noise_description


@pytest.mark.parametrize(
    ("change", "noise", "message"),
    [
        (lambda days: days - 0.1, dl.Replicates(episodic=True), "cannot be negative"),
        (lambda days: days, dl.Replicates(episodic=False), "are exactly 0, so they are not a true value plus noise"),
        (lambda days: {"fish": days, "salt": days + 1}, "replicates", "'fish' are exactly 0.*independent=True"),
        (lambda days: days > 0, "replicates", "use Binomial"),
        (lambda days: days * (days > 9), "replicates", "at least 10 rows with an amount above 0"),
    ],
)
def test_bad_amounts_are_named(change, noise, message):
    with pytest.raises(ValueError, match=message):
        dl.deconvolve(change(simulate(200)[1]), noise)
