"""The same rows give the same answer from every kind of table; labels, masks and units count."""

import pickle

import astropy.units as u
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from dask.distributed import Client
from scipy import stats

import deconv_lab as dl
from deconv_lab.measurement import source

N, X = 1200, np.linspace(6, 15, 19)
NOISE = dl.Normal(sd=0.5)


def survey():
    """The weights and the groups follow the value, so any mispairing shows."""
    rng = np.random.default_rng(0)
    x, e = rng.normal(10, 2, N), rng.uniform(0.3, 1, N)
    frame = pd.DataFrame({"y": x + e * rng.standard_normal(N), "e": e, "w": np.exp(x / 4), "g": (x > 10) * 1.0})
    for k, name in enumerate(frame):
        frame.loc[10 * k : 10 * k + 4, name] = np.nan
    return frame


ROWS = survey()
PAIR = pd.DataFrame(np.random.default_rng(1).normal([0, 3], [1, 2], (N, 2)), columns=["a", "b"])


def masked(kind):
    """Masked cells hide a value that would be fitted."""
    columns = {name: MaskedColumn(ROWS[name].fillna(1).to_numpy(), mask=ROWS[name].isna()) for name in ROWS}
    columns["y"].unit, columns["e"] = u.m, MaskedColumn(columns["e"] / 1000, unit=u.km)
    return kind(columns)


def merged():
    keyed = ROWS.rename_axis("id").reset_index()
    left, right = keyed[["id", "y", "g"]], keyed[["id", "e", "w"]].sample(frac=1, random_state=0, ignore_index=True)
    return dd.from_pandas(left, npartitions=3).merge(dd.from_pandas(right, npartitions=3), on="id")[list(ROWS)]


def shuffled():
    return dd.from_pandas(ROWS.assign(id=np.arange(N) % 7), npartitions=3).shuffle("id", ignore_index=True)[list(ROWS)]


KINDS = {
    "nullable": ROWS.convert_dtypes,
    "polars": lambda: pl.from_pandas(ROWS),
    "arrow": lambda: pa.Table.from_pandas(ROWS),
    "record batch": lambda: pa.RecordBatch.from_pandas(ROWS),
    "astropy": lambda: masked(Table),
    "quantities": lambda: masked(QTable),
    "big-endian": lambda: ROWS.to_records(index=False).astype([(name, ">f8") for name in ROWS]),
    "xarray": ROWS.to_xarray,
    "lazy xarray": lambda: ROWS.to_xarray().chunk(500),
    "dask": lambda: dd.from_pandas(ROWS.sample(frac=1, random_state=0), npartitions=3),
    "merge": merged,
    "shuffle": shuffled,
}


def answer(fit):
    return [*fit.cdf(X), fit.rows, fit.dropped, *fit.groups, *(group.mean() for group in fit.groups.values())]


def assert_same(a, b):
    np.testing.assert_allclose(answer(a), answer(b), atol=1e-6)


@pytest.fixture(scope="module")
def expected():
    fit = dl.deconvolve(ROWS["y"], dl.Normal(sd=ROWS["e"]), weights=ROWS["w"], groups=ROWS["g"])
    assert (fit.dropped, fit.mean()) == (20, pytest.approx(11, abs=0.2))
    return fit


def by_name(t):
    return dl.deconvolve(t, dl.Normal(sd="e"), weights="w", groups="g")


def by_column(t):
    return dl.deconvolve(t["y"], dl.Normal(sd=t["e"]), weights=t["w"], groups=t["g"])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_one_answer(kind, expected):
    assert_same(by_name(KINDS[kind]()), expected)
    assert_same(by_column(KINDS[kind]()), expected)


@pytest.mark.parametrize("kind", ["merge", "shuffle"])
def test_rows_too_many_to_hold_stay_paired_in_every_pass(kind, expected, monkeypatch):
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    assert_same(by_column(KINDS[kind]()), expected)


def test_a_two_worker_cluster_gives_that_answer(expected, monkeypatch):
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        assert_same(by_column(merged()), expected)
        assert_same(by_name(shuffled()), expected)
        monkeypatch.setattr(source, "HELD_CELLS", 0)
        repeats = PAIR.assign(b=PAIR["a"] + PAIR["b"] / 4)
        assert_same(*(dl.deconvolve(t, "replicates") for t in (repeats, dd.from_pandas(repeats, npartitions=2))))


def test_a_column_made_from_whole_rows_shares_their_merge():
    frame = merged()
    weights = frame.apply(lambda row: row["w"], axis=1, meta=("w", float))
    assert_same(dl.deconvolve(frame["y"], NOISE, weights=weights), dl.deconvolve(ROWS["y"], NOISE, weights=ROWS["w"]))


def test_a_series_is_matched_to_dask_and_xarray_by_index():
    mixed, expected = ROWS.sample(frac=1, random_state=0), dl.deconvolve(ROWS["y"], NOISE, weights=ROWS["w"])
    assert_same(dl.deconvolve(dd.from_pandas(mixed, npartitions=3)["y"], NOISE, weights=mixed["w"]), expected)
    assert_same(dl.deconvolve(ROWS["y"].to_xarray(), NOISE, weights=mixed["w"].to_xarray()), expected)
    assert_same(dl.deconvolve(mixed["y"], NOISE, weights=dd.from_pandas(ROWS["w"], npartitions=2)), expected)


def test_columns_that_may_not_be_aligned_are_refused():
    frame, plain = merged(), dd.from_pandas(ROWS, npartitions=3)
    for data, weights in [
        (frame["y"], ROWS["w"]),
        (frame["y"], np.ones(N)),
        (frame["y"], shuffled()["w"]),
        (frame["y"].to_dask_array(lengths=True), frame["w"].to_dask_array(lengths=True)),
        (ROWS["y"], frame["w"]),
        (plain.reset_index(drop=True)["y"], ROWS["w"]),
    ]:
        with pytest.raises(ValueError, match=r"(one Dask|that) frame"):
            dl.deconvolve(data, NOISE, weights=weights)


def test_lists_of_masked_rows():
    values = np.ma.masked_greater(PAIR.to_numpy(), 5)
    expected = dl.deconvolve(values.filled(np.nan), NOISE, bandwidth=1)
    for data in (list(values), Masked(values.data * u.m, values.mask), list(Table(values))):
        fit = dl.deconvolve(data, NOISE, bandwidth=1)
        assert (fit.dropped, fit.cdf([0, 3])) == (values.mask.sum(), pytest.approx(expected.cdf([0, 3])))


def test_whatever_has_labels_is_matched_by_them():
    cov = pd.DataFrame([[0.1, 0.05], [0.05, 1]], ["a", "b"], ["a", "b"])
    expected = dl.deconvolve(PAIR, dl.Normal(cov=cov.to_numpy()), bandwidth=[0.3, 0.6])
    turned = {"bandwidth": pd.Series({"b": 0.6, "a": 0.3}), "threshold": pd.Series({"b": 3, "a": 0})}
    fit = dl.deconvolve(PAIR, dl.Normal(cov=cov[["b", "a"]]), **turned)
    assert fit.threshold.tolist() == fit.options["threshold"] == [0, 3]
    point = pd.DataFrame({"b": [3.0], "other": "text", "a": [0.0]})
    for x in (point, pl.from_pandas(point), turned["threshold"], {"b": 3, "a": 0}):
        for query in ("cdf", "pdf", "sf", "raw_cdf"):
            assert getattr(fit, query)(x) == pytest.approx(getattr(expected, query)([0, 3]))
    matrix = dl.deconvolve(PAIR, NOISE, bandwidth=cov.loc[["b", "a"], ["b", "a"]] + 0.1)
    assert matrix.options["bandwidth"] == pytest.approx(cov.to_numpy() + 0.1)
    by_name = dl.deconvolve(PAIR, dl.Normal(sd=pd.Series({"b": 1, "a": 0.3})))
    assert by_name.std() == pytest.approx(dl.deconvolve(PAIR, dl.Normal(sd=[0.3, 1])).std())
    with pytest.raises(ValueError, match="no entry for 'a'"):
        fit.cdf(point[["b", "other"]])


def test_units_are_converted_and_label_the_output():
    y = PAIR["b"].to_numpy()
    expected = dl.deconvolve(y, NOISE, support=(-9, None), bandwidth=0.7)
    sizes = {"support": (-900 * u.cm, None), "bandwidth": 70 * u.cm, "threshold": 0.002 * u.km}
    for noise in (dl.Normal(sd=50 * u.cm), dl.Normal(var=2500 * u.cm**2), dl.Normal(cov=[[2500]] * u.cm**2)):
        fit = pickle.loads(pickle.dumps(dl.deconvolve(y * u.m, noise, **sizes)))
        assert fit.cdf(0.002 * u.km) == fit.prob(None, 200 * u.cm) == pytest.approx(expected.cdf(2))
    assert "below 2 m" in fit.headline()
    assert dl.wasserstein(100 * y * u.cm, fit) == pytest.approx(dl.wasserstein(y, expected))
    errors = NOISE.rvs(300, 0)
    assert_same(dl.deconvolve(y * u.m, dl.FromSample(100 * errors * u.cm)), dl.deconvolve(y, dl.FromSample(errors)))
    both = dl.deconvolve(QTable({"a": PAIR["a"].to_numpy() * u.kg, "b": y * u.m}), dl.Normal(sd=[500 * u.g, 0.5 * u.m]))
    assert both.cdf([0 * u.g, 300 * u.cm]) == pytest.approx(dl.deconvolve(PAIR, NOISE).cdf([0, 3]))
    with pytest.raises(ValueError, match=r"in s, which cannot be converted to the data's m"):
        fit.cdf(1 * u.s)
    with pytest.raises(ValueError, match="the data have no unit"):
        dl.deconvolve(y, dl.Normal(sd=1 * u.m))
    with pytest.raises(ValueError, match="convert them to km first"):
        fit.refit(units="km")
    assert fit.refit(units="metres above the sea").units == ("metres above the sea",)


def test_xarray_is_read_lazily_with_its_labels(monkeypatch):
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    array = xr.DataArray(da.from_array(PAIR.to_numpy(), 500), {"q": ["a", "b"]}, ("row", "q"), attrs={"units": "K"})
    fit = dl.deconvolve(array, NOISE)
    assert (fit.labels, fit.pieces[0][0].sample.prepared.rows.kind) == (("a (K)", "b (K)"), "dask")
    assert dl.deconvolve(xr.DataArray(PAIR.to_numpy()), NOISE).std() == pytest.approx(fit.std())


def test_a_lazy_number_is_computed():
    lazy = dd.from_pandas(ROWS, npartitions=2)
    assert dl.Normal(sd=lazy["e"].mean()).sd == pytest.approx([ROWS["e"].mean()])


@pytest.mark.parametrize("cells", [pl.Series([[1.0, 2.0]] * 9, dtype=pl.Array(float, 2)), pl.Series([{"a": 1}] * 9)])
def test_nested_columns_are_named(cells):
    with pytest.raises(TypeError, match="'y' holds several values in each cell"):
        dl.deconvolve(pl.DataFrame({"y": cells}), NOISE)


@pytest.mark.parametrize(
    "column",
    [list, pl.Series, pa.array, lambda v: pd.array(v, "Int64"), lambda v: np.ma.masked_equal([k or 0 for k in v], 0)],
)
def test_labels_never_pass_through_floats(column):
    fit = dl.deconvolve(PAIR["a"], NOISE, groups=column([None, *(2**60 + k % 3 for k in range(N - 1))]))
    assert (list(fit.groups), fit.dropped) == ([2**60, 2**60 + 1, 2**60 + 2], 1)


def test_wide_arrays_are_fitted_where_that_makes_sense():
    rng = np.random.default_rng(0)
    assert dl.deconvolve(rng.standard_normal((50, 100)), NOISE, independent=True, bandwidth=1).dimension == 100
    fit = dl.deconvolve(rng.standard_normal((60, 1)) + rng.standard_normal((60, 200)), "replicates")
    assert (fit.rows, fit.std()) == (60, pytest.approx(1, abs=0.25))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, lambda t: dd.from_pandas(t, npartitions=2)])
def test_replicates_in_a_long_table(kind):
    wide = ROWS[["w", "g"]].assign(y1=ROWS["y"], y2=ROWS["y"] + PAIR["a"], id=[f"s{k:04}" for k in range(N)])
    long = wide.melt(["id", "w", "g"], value_name="y").drop(columns="variable")
    fit = dl.deconvolve(kind(long), dl.Replicates(subject="id"), weights="w", groups="g")
    assert_same(fit, dl.deconvolve(wide.drop(columns="id"), dl.Replicates(), weights="w", groups="g"))
    assert fit.names == ("y",)
    with pytest.raises(ValueError, match=r"weights must be the same.*'s0000'"):
        fit.refit(weights=np.arange(2 * N))
    for data in (long[["id", "y"]], long[["y"]].assign(id=np.arange(2 * N) % N), long["y"]):
        with pytest.raises((TypeError, ValueError), match=r"Replicates\(subject="):
            dl.deconvolve(data, "replicates")


def test_variances_and_names_of_columns():
    expected = dl.deconvolve(ROWS["y"], dl.Normal(sd=ROWS["e"]))
    frame = ROWS[["y"]].assign(v=ROWS["e"] ** 2)
    for data in (frame, dd.from_pandas(frame, npartitions=2)):
        assert_same(dl.deconvolve(data, dl.Normal(var="v")), expected)
    assert dl.Normal(var=4).sd == [2]
    named = dl.deconvolve(PAIR.assign(ea=0.3, eb=1.0), dl.Normal(sd=["ea", "eb"]))
    assert named.std() == pytest.approx(dl.deconvolve(PAIR, dl.Normal(sd=np.tile([0.3, 1], (N, 1)))).std())
    for noise, message in ((dl.Normal(var=-frame["v"]), "negative"), (dl.Normal(sd="error"), "not a column")):
        with pytest.raises(ValueError, match=message):
            dl.deconvolve(ROWS["y"], noise)


def test_several_columns_as_groups():
    frame = ROWS[["y", "g"]].assign(sex=["m", "f"] * (N // 2))
    expected = dl.deconvolve(frame["y"][(frame["g"] == 1) & (frame["sex"] == "f")], NOISE)
    for data, groups in [
        (frame, ["g", "sex"]),
        (dd.from_pandas(frame, npartitions=2), ["g", "sex"]),
        (frame["y"], frame[["g", "sex"]]),
        (frame["y"], [frame["g"], frame["sex"]]),
    ]:
        fit = dl.deconvolve(data, NOISE, groups=groups)
        assert list(fit.groups) == [(0, "f"), (0, "m"), (1, "f"), (1, "m")]
        assert fit.groups[1, "f"].cdf(X) == pytest.approx(expected.cdf(X))
    assert len(fit.compare()) == 4 * len(fit.summary().table)


def test_exact_readings_need_no_noise_scale():
    fit = dl.deconvolve(np.exp(PAIR["a"]), dl.NoNoise(), transform="log")
    assert fit.median() == pytest.approx(1, abs=0.1)
    with pytest.raises(ValueError, match="which scale"):
        fit.refit(noise=NOISE)


def test_scipys_habits():
    fit = dl.deconvolve(ROWS["y"], NOISE)
    assert dl.wasserstein(fit, stats.Binomial(n=20, p=0.5)) == pytest.approx(dl.wasserstein(fit, stats.binom(20, 0.5)))
    for law in (fit, NOISE):
        assert law.rvs(3, random_state=0).tolist() == law.rvs(3, 0).tolist()


def test_simulate_on_the_multiprocessing_backend():
    settings = {"sizes": [100], "repeats": 2, "oracle": False, "progress": False}
    with joblib.parallel_config("multiprocessing"):
        study = dl.simulate(stats.norm(), NOISE, n_jobs=2, **settings)
    np.testing.assert_allclose(study.risk, dl.simulate(stats.norm(), NOISE, **settings).risk)
