"""Covariates of an occasion."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl

N, Q = 4000, [0.1, 0.5, 0.9]
RNG = np.random.default_rng(0)
LEVEL, WEEKEND = RNG.normal(7, 0.3, (N, 1)), RNG.random((N, 2)) < 0.7
READINGS = np.exp(LEVEL + 0.5 * WEEKEND + RNG.normal(0, 0.3, (N, 2)))
FRAME = pd.DataFrame(np.c_[READINGS, WEEKEND], columns=["y1", "y2", "w1", "w2"])


def usual(share):
    return np.quantile(np.exp(LEVEL + 0.3**2 / 2) * (1 - share + share * np.exp(0.5)), Q)


@pytest.fixture(scope="module")
def fit():
    return dl.deconvolve(READINGS, dl.Replicates(adjust={"weekend": WEEKEND}, shares={"weekend": 3 / 7}))


def test_the_usual_value_is_at_the_stated_share(fit):
    assert fit.ppf(Q) == pytest.approx(usual(3 / 7), rel=0.025)
    assert dl.deconvolve(READINGS, "replicates").median() > 1.1 * usual(3 / 7)[1]
    for shares, share in [(None, 0.7), ({"weekend": 0}, 0)]:
        other = fit.refit(noise=dl.Replicates(adjust={"weekend": WEEKEND}, shares=shares))
        assert other.ppf(Q) == pytest.approx(usual(share), rel=0.025)
    assert any(note.startswith("For each unit of weekend") for note in fit.summary().notes)


def test_names_long_tables_and_dask_give_one_answer(fit):
    long = pd.wide_to_long(FRAME.reset_index(), ["y", "w"], "index", "day").reset_index()[["index", "y", "w"]]
    for data, subject, weekend in [
        (FRAME, None, ["w1", "w2"]),
        (dd.from_pandas(FRAME, npartitions=2), None, ["w1", "w2"]),
        (long, "index", "w"),
    ]:
        other = dl.deconvolve(data, dl.Replicates(subject, {"weekend": weekend}, {"weekend": 3 / 7}))
        assert other.ppf(Q) == pytest.approx(fit.ppf(Q))


def test_a_rows_corrected_value_allows_for_its_days(fit):
    new = fit.predict(np.full((2, 2), 1500), dl.Replicates(adjust={"weekend": [[0, 0], [1, 1]]}))["mean"]
    assert new[0] / new[1] == pytest.approx(np.exp(0.5 * 2 / 3), rel=0.05)


def test_a_number_with_gaps_in_groups_and_several_quantities():
    rng = np.random.default_rng(1)
    x, hour = rng.standard_normal((N, 3, 1)), rng.uniform(8, 18, (N, 3))
    y = x + 0.3 * (hour[:, None] - 12) * [[1], [-1], [0]] + rng.normal(0, 0.7, (N, 3, 3))
    hour[:40, 0] = np.nan
    noise = dl.Replicates(adjust={"hour": hour}, shares={"hour": 12})
    fit = dl.deconvolve(dict(zip("abc", y.swapaxes(0, 1))), noise, groups=np.arange(N) % 2)
    assert fit.rows == N
    assert fit.groups[1].mean() == pytest.approx(x[1::2].mean(axis=(0, 2)), abs=0.03)
    assert fit.noise.cov == pytest.approx(0.49 * np.eye(3), abs=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adjust": WEEKEND}, "must be a dict"),
        ({"adjust": {"w": WEEKEND[:, 0]}}, "a value for each reading"),
        ({"adjust": {"w": WEEKEND[:9]}}, "has 9 entries"),
        ({"adjust": {"w": WEEKEND * 0}}, "the same for every reading"),
        ({"adjust": {"w": WEEKEND}, "shares": {"w": 3}}, "runs from 0 to 1"),
        ({"shares": {"w": 0.4}}, "not among the covariates"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.deconvolve(READINGS, dl.Replicates(**settings))
