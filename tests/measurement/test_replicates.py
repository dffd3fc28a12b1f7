import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deconv_lab as dl

X = np.linspace(-3, 3, 61)


def gap(fit):
    return np.abs(fit.cdf(X) - stats.norm.cdf(X)).max()


@pytest.mark.parametrize("law", [dl.Laplace(sd=0.8), dl.Normal(sd=0.8), dl.Gamma(shape=2, scale=0.6)], ids=repr)
def test_the_law_is_learned_with_its_phase(law):
    rng = np.random.default_rng(0)
    y = rng.gamma(3, 0.6, (40_000, 1)) + law.rvs(80_000, rng).reshape(-1, 2)
    fit = dl.deconvolve(y, "replicates", transform=False)
    t = np.array([0.5, 1, 2])
    learned = fit.noise.characteristic(t)
    np.testing.assert_allclose(learned, law.characteristic(t) * np.exp(-1j * t * law.mean), atol=0.025)


def test_skewed_noise_leaves_both_tails_right():
    rng = np.random.default_rng(1)
    fit = dl.deconvolve(rng.standard_normal((200_000, 1)) + rng.gamma(2, 0.866, (200_000, 2)) - 1.732, "replicates")
    assert (fit.cdf(-1.96), fit.sf(1.96)) == pytest.approx((0.025, 0.025), abs=0.005)


@pytest.fixture(scope="module")
def uneven():
    rng = np.random.default_rng(2)
    y = rng.standard_normal((12_000, 1)) + rng.laplace(0, 0.6, (12_000, 3)) + [0, 0.5, -1]
    return pd.DataFrame(np.where(rng.random(y.shape) < 0.35, np.nan, y), columns=["bp_1", "bp_2", "bp_3"])


def test_uneven_readings_and_shifted_occasions(uneven):
    fit = dl.deconvolve(uneven, "replicates")
    assert gap(fit) < 0.015
    assert (fit.names, fit.dropped) == (("bp",), uneven.isna().all(axis=1).sum())
    assert any(note.startswith("bp_2 reads 0.") and "higher than bp_1" in note for note in fit.summary().notes)
    assert fit.observed.cdf(0.3) == pytest.approx((uneven.mean(axis=1).dropna() <= 0.3).mean(), abs=1e-3)
    for reference in ("bp_3", 2, -1):
        assert fit.refit(reference=reference).mean() == pytest.approx(-1, abs=0.04)


def test_order_units_and_empty_columns_change_nothing(uneven):
    other = (1e6 + 1e-3 * uneven.sample(frac=1, random_state=0)).assign(bp_4=np.nan)
    np.testing.assert_allclose(
        dl.deconvolve(other, "replicates").cdf(1e6 + 1e-3 * X), dl.deconvolve(uneven, "replicates").cdf(X), atol=1e-4
    )


def test_a_wild_reading_teaches_nothing(uneven):
    wild = uneven.copy()
    wild.iloc[:5] = [[0.1, -9999, 0.2]] * 5
    fit = dl.deconvolve(wild, "replicates")
    assert fit.checks.concerns[0].startswith("5 reading(s) lay too far")
    assert gap(fit) < 0.015


def test_counts_are_repeated_rows(uneven):
    counts = np.random.default_rng(0).integers(0, 3, len(uneven))
    repeated = dl.deconvolve(uneven.loc[uneven.index.repeat(counts)], "replicates")
    np.testing.assert_allclose(dl.deconvolve(uneven, "replicates", counts=counts).cdf(X), repeated.cdf(X), atol=1e-6)


@pytest.mark.parametrize("d", [2, 3])
def test_errors_that_are_correlated_on_an_occasion(d):
    rng, n = np.random.default_rng(3), 15_000
    y = rng.standard_normal((n, 1, d)) + rng.laplace(0, 0.7, (n, 2, 1)) + rng.normal(0, 0.3, (n, 2, d))
    y[rng.random(y.shape) < 0.05] = np.nan
    data = {f"q{j}": pd.DataFrame(y[..., j]).sample(frac=1, random_state=j) for j in range(d)}
    fit = dl.deconvolve(data, "replicates")
    assert fit.cdf(np.zeros(d)) == pytest.approx(0.5**d, abs=0.015)
    assert fit.observed.cdf(np.zeros(d)) > 0.5**d + 0.04
    assert gap(dl.deconvolve(data, "replicates", independent=True).marginal("q1")) < 0.02


@pytest.mark.parametrize("transform", ["log", dl.BoxCox(0.3)], ids=str)
def test_x_is_what_readings_average_to_in_the_users_units(transform):
    rng = np.random.default_rng(4)
    inverse = np.exp if transform == "log" else transform.inverse
    level, errors = rng.normal(7, 0.5, (20_000, 1)), rng.normal(0, 0.5, (20_000, 2))
    usual = inverse(level + 0.5 * stats.norm.ppf(np.arange(0.005, 1, 0.01))).mean(axis=1)
    fit, q = dl.deconvolve(inverse(level + errors), "replicates", transform=transform), [0.1, 0.5, 0.9]
    np.testing.assert_allclose(fit.ppf(q), np.quantile(usual, q), rtol=0.025)
    np.testing.assert_allclose(fit.raw_cdf(fit.cross_check.ppf(q)), q, atol=0.003)


def test_the_power_is_chosen_and_reported():
    rng = np.random.default_rng(5)
    y = np.exp(rng.normal(0, 0.5, (4000, 1)) + rng.normal(0, 0.3, (4000, 2)))
    fit = dl.deconvolve(y, "replicates")
    assert fit.transforms[0].power < 0.08
    assert "chosen from the data" in fit.summary().facts["Scale"]
    assert fit.refit(method="kernel").transforms == fit.transforms
    assert fit.refit(transform=False).transforms == dl.deconvolve(np.log(y), "replicates").transforms == (None,)


def test_readings_at_one_visit_raise_a_concern():
    rng = np.random.default_rng(7)
    y = rng.normal(0, 1, (1500, 1)) + rng.normal(0, 0.5, (1500, 2)).repeat(2, axis=1) + rng.normal(0, 0.5, (1500, 4))
    assert "errors are correlated" in " ".join(dl.deconvolve(y, "replicates").checks.concerns)
    assert not dl.deconvolve(y[:, ::2], "replicates").checks.concerns


def test_occasions_that_no_row_links_are_named():
    rng = np.random.default_rng(8)
    y = pd.DataFrame(rng.normal(0, 1, (800, 1)) + rng.normal(0, 0.5, (800, 4)), columns=list("abcd"))
    y.iloc[:400, :2] = y.iloc[400:, 2:] = np.nan
    assert "No row links c, d to a" in " ".join(dl.deconvolve(y, "replicates").checks.concerns)


def test_refusals(uneven):
    z = np.random.default_rng(6).standard_normal((500, 2))
    for data, options, message in [
        (z[:, 0], {}, "only one"),
        (np.c_[z[:, 0], z[:, 0]], {}, "copies"),
        (np.c_[z[:, 0], z[:, 0] + 1], {}, "copies|fixed shift"),
        (np.c_[z[:, 0], -z[:, 0] + 0.5 * z[:, 1]], {}, "less alike"),
        (z * [1, 1000], {}, "do not look like readings of one quantity"),
        (np.where(np.eye(2)[np.arange(500) % 2] > 0, z, np.nan), {}, "at least 10 rows with two readings"),
        (z * (np.abs(z) > 1.4), {}, "8.% of the readings.*exactly 0"),
        (uneven, {"reference": "bp_9"}, "reference must be one of"),
        (z, {"transform": "log"}, "down to.*shift"),
    ]:
        with pytest.raises(ValueError, match=message):
            dl.deconvolve(data, "replicates", **options)
