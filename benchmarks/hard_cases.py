"""Ordinary data that a careless fit gets wrong.

    python benchmarks/hard_cases.py [METHOD] [NAME...]

A case returns true values, readings, the noise, and a range (low, high] whose share is asked for. Over 20 samples it
holds if the 95% interval covers that share at least 16 times, and the largest CDF error averages at most 1.15 times the
raw data's.
"""

import sys

import numpy as np

import deconv_lab as dl

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def skewed_nutrient(r, n=2000):
    x = r.lognormal(6.3, 0.45, n)
    return x, x[:, None] * r.lognormal(-0.18, 0.6, (n, 2)), "replicates", (None, 300)


@case
def proportional_error(r, n=20000):
    x = r.lognormal(0, 1, n)
    return x, x[:, None] * np.abs(1 + 0.2 * r.normal(size=(n, 2))), "replicates", (None, 0.3)


@case
def only_high_readings_retested(r, n=5000):
    x = r.normal(size=n)
    y = x[:, None] + r.normal(0, 0.7, (n, 2))
    y[y[:, 0] < 1, 1] = np.nan
    return x, y, "replicates", (1, None)


@case
def two_of_thirty_days(r, n=200):
    x = r.normal(size=n)
    y = x[:, None] + r.normal(size=(n, 30))
    y[r.random((n, 30)).argsort(1) >= 2] = np.nan
    return x, y, "replicates", (None, 0)


@case
def rounded_replicates(r, n=5000):
    x = r.normal(10, 1, n)
    return x, np.round(x[:, None] + r.normal(0, 0.15, (n, 2))), "replicates", (9.9, 10.1)


@case
def valley_with_bars_that_grow(r, n=3000):
    x = np.log(np.where(r.random(n) < 0.45, 1.35, 2.5)) + 0.15 * r.normal(size=n)
    se = 0.12 * np.exp(0.7 * r.normal(size=n) + 0.6 * (x - 0.64))
    return x, r.normal(x, se), dl.Normal(sd=se), (np.log(1.7), np.log(2))


@case
def precision_predicts_value(r, n=700):
    size = r.normal(size=n)
    x = -0.5 * size + r.normal(0, 0.5, n)
    return x, r.normal(x, np.exp(size)), dl.Normal(sd=np.exp(size)), (None, -1)


@case
def two_instruments(r, n=400):
    coarse = r.random(n) < 0.4
    x, se = r.normal(size=n) + coarse, np.where(coarse, 3, 0.2)
    return x, r.normal(x, se), dl.Normal(sd=se), (None, 0.5)


@case
def bars_a_share_of_the_value(r, n=20000):
    x = r.lognormal(0, 0.7, n)
    return x, r.normal(x, 0.15 * x), dl.Normal(sd=0.15 * x), (None, 0.4)


@case
def bars_a_share_of_the_reading(r, n=5000):
    x = r.lognormal(0, 0.7, n)
    y = np.abs(r.normal(x, 0.25 * x))
    return x, y, dl.Normal(sd=0.25 * y), (None, 0.4)


@case
def few_studies(r, n=20):
    x, se = r.normal(0.1, 0.14, n), r.lognormal(np.log(0.2), 0.5, n)
    return x, r.normal(x, se), dl.Normal(sd=se), (None, 0)


@case
def mostly_null_effects(r, n=5000):
    x, se = np.where(r.random(n) < 0.8, 0, r.normal(0, 2, n)), r.lognormal(0, 0.5, n)
    return x, r.normal(x, se), dl.Normal(sd=se), (0, None)


@case
def noise_above_the_signal(r, n=3000):
    x = r.normal(5, 1, n)
    return x, r.normal(x, 1.9), dl.Normal(sd=1.9), (None, 4)


@case
def distant_cluster(r, n=20000):
    x = r.normal(size=n) + 200 * (r.random(n) < 0.04)
    return x, r.normal(x, 0.1), dl.Normal(sd=0.1), (200.5, None)


@case
def distant_third(r, n=5000):
    x = r.normal(size=n) - 9999 * (r.random(n) < 0.3)
    return x, r.normal(x, 0.4), dl.Normal(sd=0.4), (-1, 1)


@case
def six_decades(r, n=50000):
    x = r.lognormal(0, 3, n)
    return x, r.normal(x, 0.01), dl.Normal(sd=0.01), (None, 0.05)


@case
def uniform_noise(r, n=2000):
    x = r.normal(size=n)
    return x, x + r.uniform(-0.15, 0.15, n), dl.Uniform(width=0.3), (None, -1)


def trial(draw, seeds=range(20), **options):
    """Whether a case holds, and a line that says how it went."""
    truth, _, _, (low, high) = draw(np.random.default_rng(999), 400_000)
    truth = np.sort(truth)
    points = np.quantile(truth, np.linspace(0.005, 0.995, 199))
    cdf = np.searchsorted(truth, points, side="right") / len(truth)
    share = np.mean((truth > (-np.inf if low is None else low)) & (truth <= (np.inf if high is None else high)))
    rows = []
    for seed in seeds:
        _, y, noise, _ = draw(np.random.default_rng(seed))
        try:
            fit = dl.deconvolve(y, noise, **options)
            estimate, lower, upper = fit.prob_interval(low, high)
        except ValueError as error:
            return False, f"refused: {str(error)[:90]}"
        raw = np.sort(y if y.ndim == 1 else np.nanmean(y, axis=1))
        raw_cdf = np.searchsorted(raw, points, side="right") / len(raw)
        rows.append(
            (
                estimate,
                upper - lower,
                lower <= share <= upper,
                np.abs(fit.cdf(points) - cdf).max(),
                np.abs(raw_cdf - cdf).max(),
            )
        )
    estimate, width, covered, error, raw_error = np.mean(rows, axis=0)
    line = f"share {estimate:.3f} (true {share:.3f}), interval {width:.3f} wide, covers {covered:.0%}"
    line += f"; error over raw {error / raw_error:.2f}"
    return covered >= 0.8 and error <= 1.15 * raw_error, line


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word in CASES] or CASES
    method = next((word for word in sys.argv[1:] if word not in CASES), None)
    for name in names:
        holds, line = trial(CASES[name], method=method)
        print(f"{'holds' if holds else 'FAILS'}  {name:28} {line}", flush=True)
