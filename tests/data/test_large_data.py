import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl
from deconv_lab.data import rows
from deconv_lab.measurement import source

X = np.linspace(-3, 3, 31)


@pytest.fixture(autouse=True)
def lazy_tables_stay_lazy(monkeypatch):
    monkeypatch.setattr(source, "HELD_CELLS", 0)


@pytest.fixture(scope="module")
def table():
    """Sorted, so that no partition is like the whole, with a wild value and a missing one."""
    rng, n = np.random.default_rng(0), 20_000
    x, sd = rng.standard_normal(n), rng.uniform(0.2, 0.8, n)
    frame = pd.DataFrame(
        {"a": x + sd * rng.standard_normal(n), "b": x + sd * rng.standard_normal(n), "sd": sd, "w": rng.random(n)}
    )
    frame.loc[:1, "a"] = 1e9, np.nan
    return frame.sort_values("a", ignore_index=True)


FITS = {
    "law": lambda t: dl.deconvolve(t["a"], dl.Normal(sd=0.5)),
    "joint": lambda t: dl.deconvolve(t[["a", "b", "w"]], dl.Laplace(sd=0.5), weights="w"),
    "independent": lambda t: dl.deconvolve(t[["a", "b"]], dl.Normal(sd=t["sd"]), independent=True),
    "bars": lambda t: dl.deconvolve(t["a"], dl.Normal(sd=t["sd"]), weights=t["w"], method="likelihood"),
    "replicates": lambda t: dl.deconvolve(t[["a", "b"]], "replicates", method="pointwise"),
}


def assert_same(a, b):
    points = X if a.dimension == 1 else np.c_[X, X]
    np.testing.assert_allclose(a.cdf(points), b.cdf(points), atol=1e-5)
    assert (a.rows, a.dropped, a.far, a.names) == (b.rows, b.dropped, b.far, b.names)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_dask_frames(table, fit):
    assert_same(fit(dd.from_pandas(table, npartitions=5)), fit(table))


def test_dask_arrays_with_many_and_empty_chunks(table):
    y = table["a"].to_numpy()
    lazy = da.from_array(y, chunks=500)
    assert_same(dl.deconvolve(lazy[lazy > -1], dl.NoNoise()), dl.deconvolve(y[y > -1], dl.NoNoise()))


def test_text_in_a_partition_is_named(table):
    with pytest.raises(TypeError, match=r"'note'.*'n/a'"):
        dl.deconvolve(dd.from_pandas(table.assign(note="n/a")[["a", "note"]], npartitions=3), dl.NoNoise())


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_streamed_rows(table, fit, monkeypatch):
    expected = fit(table)
    monkeypatch.setattr(rows, "HELD_CELLS", 0)
    monkeypatch.setattr(rows, "_BLOCK_CELLS", 9000)
    assert_same(fit(table), expected)


def test_a_memory_map_is_neither_copied_nor_pickled(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "HELD_CELLS", 1000)
    y = np.random.default_rng(0).standard_normal(2_000_000).astype(np.float32)
    np.save(tmp_path / "y.npy", y)
    fit = dl.deconvolve(np.load(tmp_path / "y.npy", mmap_mode="r"), dl.Laplace(sd=0.3))
    assert_same(fit, dl.deconvolve(y, dl.Laplace(sd=0.3)))
    stored = pickle.dumps(fit)
    assert len(stored) < 0.8 * y.nbytes  # The likelihood's tables, whose size hardly grows with the rows.
    assert pickle.loads(stored).refit(bandwidth=0.3).std() == pytest.approx(0.954, abs=0.01)
    with pytest.raises(ValueError, match="without its rows"):
        pickle.loads(stored).refit(noise=dl.NoNoise())


@pytest.mark.parametrize("span", [50, 2**62])
def test_a_tally_is_a_sum_for_each_key(span):
    rng = np.random.default_rng(0)
    keys, terms = rng.choice(rng.integers(-span, span, 900), 5000), rng.random((2, 5000))
    tally = rows.Tally.of(keys, terms)
    np.testing.assert_array_equal(tally.keys, np.unique(keys))
    np.testing.assert_allclose(tally.sums, terms @ (keys[:, None] == tally.keys))
    others = np.r_[keys, keys + 1]
    np.testing.assert_array_equal(rows.look_up(tally.keys, others), np.searchsorted(tally.keys[:-1], others))


@pytest.mark.parametrize("count", [0, 1, 500])
def test_a_term_with_one_entry_stands_for_every_row(count):
    keys = np.random.default_rng(0).integers(2**40, size=20).repeat(25)[:count]
    short, full = (rows.Tally.of(keys, [term]) for term in (np.array([2.5]), np.full(count, 2.5)))
    np.testing.assert_array_equal(short.sums, full.sums)


@pytest.mark.parametrize("different", [30, 400, 20_000])
def test_the_least_distinct_keys_are_those_of_a_full_sort(different):
    keys = rows.scrambled(np.random.default_rng(0).integers(different, size=50_000))
    np.testing.assert_array_equal(rows.least_distinct(keys, 100), np.unique(keys)[:100])


@pytest.mark.parametrize("length", [0, 5, rows.CACHED + 1])
def test_a_function_in_parts_is_the_function_of_the_whole(length):
    x, one = np.arange(length), np.array([3])
    np.testing.assert_array_equal(rows.in_parts(np.add, one, x), x + 3)
