import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import deconv_lab as dl

NOISE = dl.Normal(sd=0.5)
POINTS = np.array([0.0, 0.5, 1.5])


def readings(n, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal(n)
    return truth, rng.normal(truth, 0.5), rng


def test_the_matrix_holds_the_chance_of_each_cell():
    _, y, rng = readings(500)
    limits = rng.choice([-1.0, 0.0], 500)
    problem = dl.deconvolve(np.clip(y, limits, 1.5), dl.Censored(NOISE, y < limits, y > 1.5)).estimate.problem
    cells, model, x = problem.cells, problem.model, np.array([-1.0, 0.2, 1.0])
    held = np.unique(cells.members)
    law = stats.norm(x, 0.5 / model.frame.scale[0])
    slow = law.cdf(cells.highs[0, held, None]) - law.cdf(cells.lows[0, held, None])
    assert model.matrix(cells, [x.repeat(2) + np.tile([0, 1e-6], 3)])[held, ::2] == pytest.approx(slow, abs=2e-3)
    assert np.count_nonzero(np.abs(cells.highs[0, held] - cells.lows[0, held]) > 1e9) == 3


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_the_shape_is_found_above_the_limit_and_left_open_below(share):
    _, y, _ = readings(5000)
    limit = float(np.quantile(y, share))
    fit = dl.deconvolve(y, dl.Censored(NOISE, below=limit))
    assert fit.cdf(limit + POINTS) == pytest.approx(stats.norm.cdf(limit + POINTS), abs=0.02)
    _, low, high = fit.prob_interval(None, limit - 1.2)
    assert low < stats.norm.cdf(limit - 1.2) / 3 < 2 * stats.norm.cdf(limit - 1.2) < high
    assert any("is unknown" in note for note in fit.summary().notes)
    assert not fit.checks.concerns


@pytest.mark.parametrize("decimals", [8, 1])
def test_exact_times_agree_with_kaplan_meier(decimals):
    rng = np.random.default_rng(1)
    life, watched = (np.round(times, decimals) for times in (rng.weibull(1.5, 5000), rng.exponential(1.5, 5000)))
    times, alive, points = np.minimum(life, watched), watched < life, np.array([0.25, 0.65, 1.05, 1.85])
    slow = stats.ecdf(stats.CensoredData.right_censored(times, alive)).cdf.evaluate(points)
    assert dl.deconvolve(times, dl.Censored(dl.NoNoise(), above=alive)).cdf(points) == pytest.approx(slow, abs=0.012)


@pytest.mark.parametrize("table", [list, np.array, pd.Series, pl.Series, lambda cells: pl.DataFrame({"y": cells})])
def test_text_is_read_as_the_masks_are(table):
    _, y, _ = readings(300)
    text = ["< -0.5" if value < -0.5 else "≥1" if value > 1 else str(value) for value in y]
    masked = dl.deconvolve(y.clip(-0.5, 1), dl.Censored(NOISE, below=y < -0.5, above=y > 1))
    assert dl.deconvolve(table(text), dl.Censored(NOISE)).cdf(POINTS) == pytest.approx(masked.cdf(POINTS), abs=1e-6)


def test_posteriors_of_limits_match_quadrature():
    _, y, _ = readings(20_000)
    rows, x = dl.deconvolve(y, dl.Censored(NOISE, above=2)).posterior(), np.linspace(-6, 6, 2001)
    slow = np.average(x, weights=stats.norm.pdf(x) * stats.norm.sf(2, x, 0.5))
    assert rows["mean"][y > 2].to_numpy() == pytest.approx(slow, abs=0.05)


def test_a_limit_with_no_error_bar_bounds_the_true_value():
    truth, y, rng = readings(4000)
    limits = rng.uniform(-1.5, 0.5, 4000)
    below = truth < limits
    fit = dl.deconvolve(np.where(below, limits, y), dl.Censored(dl.Normal(sd=np.where(below, np.nan, 0.5)), below))
    assert fit.rows == 4000
    assert fit.cdf(POINTS - 0.5) == pytest.approx(stats.norm.cdf(POINTS - 0.5), abs=0.025)
    assert (fit.posterior()["upper"][below] <= limits[below] + 0.01).all()


def test_bare_limits_that_bound_the_readings_are_a_concern():
    _, y, _ = readings(1000)
    fit = dl.deconvolve(y.clip(0), dl.Censored(dl.Normal(sd=np.where(y < 0, np.nan, 0.5)), y < 0))
    assert any("give those rows the error bar" in concern for concern in fit.checks.concerns)


def test_nearly_all_limits_still_give_the_upper_tail():
    _, y, _ = readings(3000)
    fit = dl.deconvolve(y, dl.Censored(NOISE, below=2.5))
    _, low, high = fit.prob_interval(2.5, None)
    assert low < stats.norm.sf(2.5) < high < 0.03


def test_limits_follow_a_transform():
    _, y, _ = readings(3000)
    fit = dl.deconvolve(np.exp(y), dl.Censored(NOISE, below=1), transform="log", noise_scale="transformed")
    assert fit.cdf(np.exp(POINTS)) == pytest.approx(stats.norm.cdf(POINTS), abs=0.025)


def test_the_error_is_learned_from_censored_replicates_in_a_long_table():
    truth, _, rng = readings(3000)
    y = rng.normal(truth.repeat(2), 0.5)
    table = pd.DataFrame({"id": np.arange(6000) // 2, "y": y.clip(-0.2), "low": y < -0.2})
    fit = dl.deconvolve(table, dl.Censored(dl.Replicates(subject="id"), below="low"))
    assert fit.pieces[0][0].sample.prepared.replication.quantities[0].sd == pytest.approx(0.5, abs=0.03)
    assert fit.cdf(POINTS) == pytest.approx(stats.norm.cdf(POINTS), abs=0.03)


@pytest.mark.parametrize("independent", [False, True])
def test_two_columns_have_their_own_limits(independent):
    rng = np.random.default_rng(2)
    y = rng.multivariate_normal([0, 0], [[1.25, 0.6], [0.6, 1.25]], 3000)
    below = y < [-1, 0]
    fit = dl.deconvolve(np.maximum(y, [-1, 0]), dl.Censored(NOISE, below), independent=independent)
    truth = stats.multivariate_normal([0, 0], np.eye(2) + (1 - np.eye(2)) * 0.6 * (not independent))
    assert fit.cdf([0.3, 0.3]) == pytest.approx(truth.cdf([0.3, 0.3]), abs=0.03)
    assert fit.posterior()["mean"].notna().all(axis=None)


@pytest.mark.parametrize(
    ("cells", "noise", "message"),
    [
        (["1", "2", "<1", "3", "4", "ND"], dl.Censored(NOISE), "'ND' at position 5, which is neither"),
        (["1", "2", "<1", "3", "4", "5"], NOISE, r"wrap the noise in Censored"),
        (["<1"] * 5 + ["<2"], dl.Censored(NOISE), "Every reading of 'x' is below its limit"),
        ([1, 2, 3, 4, 5, 6], dl.Censored(NOISE, below=[0.5] * 6), "true or false for each reading; got 0.5"),
        (np.eye(6)[:, :3], dl.Censored(NOISE, below=0), "up to 2 columns jointly"),
        ([1, 2, 3, 4, 5, 6], dl.Censored(NOISE, below=[True] * 5), "has 5 entries"),
        ([1, 2, 3, 4, 5, 6], dl.Censored(NOISE, [True] * 6, [True] * 6), "both below and above"),
        ([1, 2, 3, 4, 5, np.nan], dl.Censored(NOISE, [False] * 5 + [True]), "must hold it; got nan at position 5"),
    ],
)
def test_bad_limits_are_named(cells, noise, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.deconvolve(cells, noise)
