"""One set of checks that every method passes, through the function and through the magic."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from scipy import stats

import deconv_lab as dl

METHODS = ["kernel", "pointwise", "likelihood"]
NOISE = dl.Laplace(sd=0.5)
X = np.linspace(-4, 4, 81)
REFUSED = (ValueError, TypeError, UsageError)


def readings(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(n) + NOISE.rvs(n, rng)


Y = readings()


def through_magic(data, noise, **options):
    shell = InteractiveShell.instance()
    shell.run_line_magic("reload_ext", "deconv_lab")
    shell.user_ns["given"] = given = {"data": data, "noise": noise, **options}
    shell.run_cell_magic("deconv", "result --quiet", "\n".join(f"{name} = given[{name!r}]" for name in given))
    return shell.user_ns.pop("result")


@pytest.fixture(
    params=[(method, door) for method in METHODS for door in (dl.deconvolve, through_magic)],
    ids=lambda p: f"{p[0]}-{p[1].__name__}",
)
def fit(request):
    method, door = request.param
    return lambda data, noise=NOISE, **options: door(data, noise, method=method, **options)


def assert_same(a, b, tolerance=1e-6):
    np.testing.assert_allclose(a.cdf(X), b.cdf(X), atol=tolerance)


def assert_valid(result):
    x = np.linspace(*result.ppf([0, 1]), 2001)
    cdf = result.cdf(x)
    assert (cdf[0], cdf[-1]) == pytest.approx((0, 1), abs=1e-9)
    assert np.diff(cdf).min() > -1e-12
    assert result.pdf(x).min() >= 0


def test_beats_the_raw_data(fit):
    rng = np.random.default_rng(1)
    y = rng.standard_normal(20_000) + rng.laplace(0, 0.6, 20_000)
    raw = np.abs((y[:, None] <= X).mean(axis=0) - stats.norm.cdf(X)).mean()
    assert np.abs(fit(y, dl.Laplace(scale=0.6)).cdf(X) - stats.norm.cdf(X)).mean() < 0.4 * raw


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-19), (-3e15, 1e14)])
def test_offsets_and_units(fit, offset, unit):
    moved = fit(offset + unit * Y, dl.Laplace(sd=0.5 * unit))
    np.testing.assert_allclose(moved.cdf(offset + unit * X), fit(Y).cdf(X), atol=1e-5)
    assert (moved.mean() - offset) / unit == pytest.approx(fit(Y).mean(), abs=1e-4)


def test_columns_on_very_different_scales(fit):
    y, units = np.c_[Y, readings(seed=1)][:400], np.array([1e-12, 1e9])
    scaled, points = fit(y * units, [dl.Laplace(sd=0.5 * unit) for unit in units]), np.c_[X, X[::-1] + 1]
    np.testing.assert_allclose(scaled.cdf(points * units), fit(y).cdf(points), atol=1e-4)


def test_wild_values_keep_their_mass_and_spare_the_bulk(fit):
    wild, clean = fit(np.r_[Y, -9999, -9999, 1e12]), fit(Y)
    np.testing.assert_allclose((1503 * wild.cdf(X) - 2) / 1500, clean.cdf(X), atol=1e-3)
    assert wild.prob(-10_000, -9998) == pytest.approx(2 / 1503)
    assert wild.prob(0.99e12, 1.01e12) == pytest.approx(1 / 1503)
    assert "-9999" in str(wild.summary())
    assert "1e+12" in str(wild.summary())
    private = str(wild.summary(private=True))
    assert "3 rows far outside" in private
    assert "9999" not in private
    assert "mean " not in wild.summary(private=True).table.index


def test_cauchy_tails(fit):
    rng = np.random.default_rng(2)
    result, x = fit(rng.standard_cauchy(20_000) + NOISE.rvs(20_000, rng)), np.r_[X, -300, -30, 30, 300]
    assert np.abs(result.cdf(x) - stats.cauchy.cdf(x)).max() < 0.02
    assert result.sf(300) == pytest.approx(stats.cauchy.sf(300), rel=0.6)


@pytest.mark.parametrize("data", [[1, 1, 1, 1, 2] * 20, [0] * 990 + list(range(1, 11)), [True, False, False] * 10])
def test_mostly_ties(fit, data):
    result = fit(data, dl.NoNoise())
    assert_valid(result)
    assert result.median() == pytest.approx(np.median(data), abs=0.5)


@pytest.mark.parametrize("noise", [dl.NoNoise(), dl.Laplace(sd=1)], ids=repr)
def test_whole_numbers_make_no_comb(fit, noise):
    rng = np.random.default_rng(3)
    result = fit(np.round(rng.normal(0, 3, 300_000) + noise.rvs(300_000, rng)), noise)
    x = np.linspace(-4, 4, 161)
    np.testing.assert_allclose(result.pdf(x), stats.norm.pdf(x, 0, 3), rtol=0.12)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([-0.100865] * 5, "constant.*-0.100865"),
        ([0.1 + 0.2, 0.3] * 5, "constant"),
        ([1.0], "only 1 usable row.*at least 3"),
        ([], "no rows"),
        ([np.nan] * 9, "no usable rows.*9 with missing"),
        (np.r_[Y, np.inf], "finite.*inf at position 1500"),
        (pd.Series([*Y[:9], -np.inf], index=list("abcdefghij"), name="v"), "'v'.*-inf at index 'j'"),
        (np.c_[Y, Y].T, "transposed"),
        (np.ones((4, 4, 4)), r"shape \(n,\) or \(n, d\)"),
        (pd.DataFrame({"kcal": ["1,5", "2,5"] * 5}), "'kcal'.*'1,5'.*decimal"),
        (pd.DataFrame({"lead": ["0.3", "<0.1"] * 5}), "'lead'.*'<0.1'.*detection limit"),
        (pd.DataFrame({"My survey": ["kcal", *"123456789"]}), "'My survey'.*'kcal'.*skiprows"),
        (pl.DataFrame({"kcal": list("123456789")}), "'kcal'.*'1'.*to_numeric"),
        (pd.DataFrame({"when": pd.date_range("2020", periods=9)}), "'when'.*dates.*2020"),
        (pd.DataFrame(np.c_[Y, Y], columns=["a", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"a": Y, "b": np.nan}), "'b' has no values"),
        (Y + 1j, "not a number"),
        ("readings.csv", "read_csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_by_name(fit, data, message):
    with pytest.raises(REFUSED, match=message):
        fit(data)


@pytest.mark.parametrize(
    "holed",
    [
        lambda y: [None, *y, np.nan],
        lambda y: pd.Series([pd.NA, *y, None], dtype="Float64"),
        lambda y: pd.DataFrame({"a $b": [pd.NA, *y, None]}, dtype=object),
        lambda y: np.ma.masked_equal(np.r_[7e7, y, 7e7], 7e7),
        lambda y: pl.Series("a", [None, *y.tolist(), None]),
    ],
)
def test_missing_rows_are_left_out_and_counted(fit, holed):
    result = fit(holed(Y))
    assert (result.n, result.dropped) == (1500, 2)
    assert_same(result, fit(Y), 1e-12)


@pytest.mark.parametrize("kind", [np.int8, np.uint16, np.float32, "Int64"])
def test_number_types_give_one_answer_and_stay_untouched(fit, kind):
    whole, x = np.round(8 * Y.clip(-6, 6)) + 60, 8 * X + 60
    data = pd.Series(whole, dtype=kind) if isinstance(kind, str) else whole.astype(kind)
    if not isinstance(kind, str):
        data.flags.writeable = False
    np.testing.assert_allclose(fit(data, dl.Laplace(sd=4)).cdf(x), fit(whole, dl.Laplace(sd=4)).cdf(x), atol=1e-12)
    np.testing.assert_array_equal(np.asarray(data, dtype=float), whole)


def test_weights_and_counts(fit):
    k = np.random.default_rng(4).integers(0, 4, len(Y))
    assert_same(fit(Y, counts=k), fit(np.repeat(Y, k)))
    assert_same(fit(np.where(k > 0, Y, np.inf), weights=k > 0), fit(Y[k > 0]))
    assert_same(fit(Y, weights=k), fit(Y, weights=1e-9 * k))
    assert fit(Y, counts=k).n == k.sum()
    assert fit(Y, weights=k).n == pytest.approx(k.sum() ** 2 / (k**2).sum())
    for weights, message in (
        (np.eye(len(Y))[0], "weight"),
        (1e-9 + np.eye(len(Y))[0], "weights"),
        (k - 1, "at least 0"),
    ):
        with pytest.raises(REFUSED, match=message):
            fit(Y, weights=weights)


def test_noise_wider_than_the_data_is_refused(fit):
    for noise in (dl.Normal(sd=1.5), dl.Laplace(sd=np.full(len(Y), 2.0)), dl.Normal(sd=np.full(len(Y), 1e3))):
        with pytest.raises(REFUSED, match=r"sd of only 1\.\d+.*variance as an sd.*units"):
            fit(Y, noise)


def test_local_privacy_still_fits(fit):
    rng = np.random.default_rng(5)
    result = fit(rng.random(50_000) + rng.laplace(0, 4, 50_000), dl.Laplace(scale=4))
    assert_valid(result)
    assert result.median() == pytest.approx(0.5, abs=0.3)
    assert np.diff(result.ppf([0.25, 0.75])) < 3


def test_queries_follow_scipy(fit):
    result, x = fit(Y), [-np.inf, -1e300, np.nan, 1e300, np.inf]
    np.testing.assert_array_equal(result.cdf(x), [0, 0, np.nan, 1, 1])
    np.testing.assert_array_equal(result.sf(x), [1, 1, np.nan, 0, 0])
    np.testing.assert_array_equal(result.pdf(x), [0, 0, np.nan, 0, 0])
    assert np.isnan(result.ppf([-0.1, np.nan, 1.1])).all()
    for function in (result.cdf, result.pdf, result.sf, result.ppf):
        assert isinstance(function(0.5), float)
        assert function([]).shape == (0,)
        assert function(np.full((2, 3), 0.5)).shape == (2, 3)


def test_requests_past_the_memory_limit_are_refused(fit):
    with pytest.raises(REFUSED, match="limit"):
        fit(Y, grid=10**9)
    with pytest.raises(REFUSED, match="limit"):
        fit(np.c_[Y, Y[::-1]], grid=10**5)
    with pytest.raises(REFUSED, match=r"independent=True.*pairs"):
        fit(np.column_stack([Y] * 5))


def test_support_holds_all_the_mass(fit):
    rng = np.random.default_rng(6)
    result = fit(np.r_[rng.exponential(1, 3000) + NOISE.rvs(3000, rng), -9999], support=(0, None))
    assert result.cdf(0) == 0
    assert result.rvs(1000, 0).min() >= 0
    assert np.abs(result.cdf(X[45:]) - stats.expon.cdf(X[45:])).max() < 0.05


def test_pickles(fit):
    result = fit(Y, dl.FromCharacteristic(lambda t: 1 / (1 + t**2 / 8)))
    copy = pickle.loads(pickle.dumps(result))
    assert_same(copy, result, 0)
    assert_same(copy.refit(method="kernel", weights=np.ones(len(Y))), dl.deconvolve(Y, NOISE, method="kernel"))


def test_later_changes_to_the_inputs_do_not_reach_a_fit(fit):
    y, weights = Y.copy(), np.ones(len(Y))
    result = fit(y, weights=weights)
    y[:], weights[::2] = 0, 0
    assert_same(result.refit(noise=dl.Laplace(sd=0.5)), result)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15, deadline=None, derandomize=True, database=None, phases=["generate"])
@given(
    seed=st.integers(0, 2**16),
    n=st.integers(5, 400),
    law=st.sampled_from([stats.norm, stats.expon, stats.cauchy, stats.uniform, stats.poisson(3), stats.lognorm(2)]),
    share=st.just(0) | st.floats(0.001, 0.4),
    exponent=st.integers(-30, 30),
    offset=st.floats(-1e3, 1e3),
)
def test_any_sample_gives_a_distribution_that_ignores_order_and_units(method, seed, n, law, share, exponent, offset):
    rng = np.random.default_rng(seed)
    sd, unit = share * float(np.diff(law.ppf([0.25, 0.75]))[0]), 10.0**exponent
    y = law.rvs(size=n, random_state=rng) + rng.normal(0, sd, n)
    options = {"point_mass": False} if method == "likelihood" else {"method": method}  # A mass at 0 cannot shift.
    first = dl.deconvolve(y, dl.Normal(sd=sd), **options)
    second = dl.deconvolve(unit * (rng.permutation(y) + offset), dl.Normal(sd=sd * unit), **options)
    assert_valid(first)
    x = first.ppf([0.05, 0.3, 0.5, 0.8])
    np.testing.assert_allclose(first.cdf(x), [0.05, 0.3, 0.5, 0.8], atol=1e-7)
    np.testing.assert_allclose(second.cdf(unit * (x + offset)), first.cdf(x), atol=1e-4)
