"""What every kind of reading that is more than a value plus noise must do."""

import pickle

import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl
from deconv_lab.charts import catalogue
from deconv_lab.notebook.parsing import run_body

N = 1500


def binomial(rng):
    truth, trials = rng.beta(3, 5, N), rng.integers(5, 40, N)
    return truth, {"y": rng.binomial(trials, truth), "trials": trials}, 'Binomial(trials="trials")'


def poisson(rng):
    truth, years = rng.gamma(4, 1, N), rng.uniform(0.5, 4, N)
    return truth, {"y": rng.poisson(years * truth), "years": years}, 'Poisson(exposure="years")'


def censored(rng):
    truth, bars, limits = rng.gamma(6, 1, N), rng.uniform(0.5, 1.5, N), rng.choice([3.0, 4.5], N)
    y = rng.normal(truth, bars)
    return truth, {"y": np.maximum(y, limits), "e": bars, "low": y < limits}, 'Censored(Normal(sd="e"), below="low")'


def censored_replicates(rng):
    truth = rng.normal(5, 1, N)
    days = {f"day{k}": ["<4.2" if y < 4.2 else f"{y:.3f}" for y in rng.normal(truth, 0.6)] for k in (1, 2)}
    return truth, days, 'Censored("replicates")'


def completeness(y):
    return np.interp(y, [4, 6], [0.3, 1])


def selected(rng):
    truth, bars = rng.normal(5, 1, 2 * N), rng.uniform(0.3, 0.8, 2 * N)
    y = rng.normal(truth, bars)
    lost = rng.random(2 * N) > completeness(y)
    table = {"y": y[~lost], "e": bars[~lost]}
    return np.r_[truth[~lost], truth[lost]], table, 'Selected(Normal(sd="e"), chance=completeness)'


def episodic(rng):
    first, second = rng.multivariate_normal([0, 0], [[1.5, 0.3], [0.3, 0.3]], N).T
    chances = 1 / (1 + np.exp(-first))
    days = {f"day{k}": (rng.random(N) < chances) * rng.lognormal(second - 0.18, 0.6) for k in (1, 2, 3)}
    return chances * np.exp(second), days, '"replicates"'


class Case:
    def __init__(self, simulate):
        self.truth, columns, self.code = simulate(np.random.default_rng(0))
        self.table = pd.DataFrame(columns)
        self.noise = run_body(f"data = table\nnoise = {self.code}", {"table": self.table, **globals()})["noise"]
        self.fit, self.cuts = dl.deconvolve(self.table, self.noise), np.quantile(self.truth, [0.4, 0.6, 0.9])


@pytest.fixture(
    scope="module",
    params=[binomial, poisson, censored, censored_replicates, selected, episodic],
    ids=lambda simulate: simulate.__name__,
)
def case(request):
    return Case(request.param)


def test_the_truth_is_recovered_within_the_band(case):
    band, shares = case.fit.band(), np.array([0.4, 0.6, 0.9])
    assert case.fit.cdf(case.cuts) == pytest.approx(shares, abs=0.06)
    assert (band.lower(case.cuts) < shares).all()
    assert (band.upper(case.cuts) > shares).all()
    assert case.fit.checks.gap < case.fit.checks.tolerance


def test_counts_stand_for_repeated_rows(case):
    counts = np.random.default_rng(1).integers(0, 3, len(case.table))
    counted = dl.deconvolve(case.table, case.noise, counts=counts)
    repeated = dl.deconvolve(case.table.loc[case.table.index.repeat(counts)], case.noise)
    assert counted.cdf(case.cuts) == pytest.approx(repeated.cdf(case.cuts), abs=0.005)


def test_weights_move_the_fit(case):
    weights = np.where(np.arange(len(case.table)) % 2, 1.0, 0.0)
    weighted, half = case.fit.refit(weights=7 * weights), dl.deconvolve(case.table[weights > 0], case.noise)
    assert weighted.cdf(case.cuts) == pytest.approx(half.cdf(case.cuts), abs=0.005)


def test_clusters_of_copies_get_the_intervals_of_the_originals(case):
    copies = case.table.loc[case.table.index[:300].repeat(5)]
    fits = dl.deconvolve(case.table[:300], case.noise), dl.deconvolve(copies, case.noise, clusters=copies.index.values)
    plain, clustered = (np.ptp(fit.prob_interval(None, case.cuts[1])) for fit in fits)
    assert clustered == pytest.approx(plain, rel=0.25)


def test_each_group_has_the_fit_of_its_own_rows(case):
    labels = np.arange(len(case.table)) % 2
    group, alone = case.fit.refit(groups=labels).groups[1], dl.deconvolve(case.table[labels == 1], case.noise)
    assert group.rows == alone.rows
    assert group.cdf(case.cuts) == pytest.approx(alone.cdf(case.cuts), abs=0.03)


def test_posterior_intervals_hold_the_rows_values(case):
    rows, truth = case.fit.posterior(0.9), case.truth[: len(case.table)]
    assert np.mean((rows["lower"] <= truth) & (truth <= rows["upper"])) == pytest.approx(0.9, abs=0.05)


def test_new_rows_are_corrected_as_the_fits_own_are(case):
    new, own = case.fit.predict(case.table[:40], case.noise), case.fit.posterior()[:40]
    assert new["mean"].to_numpy() == pytest.approx(own["mean"], abs=0.1 * case.fit.std())


def test_one_reading_classifies_better_than_chance(case):
    rates = case.fit.misclassification(case.cuts[1])
    assert 1.2 < rates["sensitivity"] + rates["specificity"] < 2


def test_a_pickled_fit_is_the_same(case):
    assert pickle.loads(pickle.dumps(case.fit)).cdf(case.cuts) == pytest.approx(case.fit.cdf(case.cuts))


def test_partitions_add(case):
    dd = pytest.importorskip("dask.dataframe")
    fit = dl.deconvolve(dd.from_pandas(case.table, npartitions=3), case.noise)
    assert fit.cdf(case.cuts) == pytest.approx(case.fit.cdf(case.cuts), abs=1e-3)


def test_the_kernel_estimate_is_refused_with_the_reason(case):
    assert case.fit.cross_check is None
    with pytest.raises(ValueError, match="need readings that are a true value plus noise"):
        case.fit.refit(method="kernel")


def test_views_and_report(case, tmp_path):
    assert len(catalogue.views(case.fit)) >= 3
    case.fit.to_html(tmp_path / "report.html")
    assert case.fit.pieces[0][0].sample.prepared.plan.scheme.account[:40] in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )
