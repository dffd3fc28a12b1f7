"""The kernel method's accuracy: on the suite, outside it, in several columns, and with noise that it has to learn.

python benchmarks/accuracy.py [suite] [held_out] [clusters] [learned] [tails] [correlated] [growing_bars]
"""

import functools
import itertools
import sys

import numpy as np
import pandas as pd
import signals
import suite
from scipy import stats

import deconv_lab as dl

kernel = functools.partial(dl.deconvolve, method="kernel")
LAWS = {"laplace": dl.Laplace, "gaussian": dl.Normal}


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def on_the_suite():
    def error(signal, noise, n, rep):
        _, y = suite.sample(signal, noise, n, rep)
        return suite.w1(signal, kernel(y, LAWS[noise](sd=suite.noise_sd(signal))).cdf)

    cases = itertools.product(suite.SIGNALS, suite.NOISES, suite.SIZES)
    print(f"score {geometric_mean([np.mean([error(*case, rep) for rep in range(suite.REPS)]) for case in cases]):.4f}")


def held_out():
    rows = []
    for (name, signal), noise, ratio, n in itertools.product(
        signals.HELD_OUT.items(), LAWS, (0.3, 0.6, 0.9), (500, 5000)
    ):
        runs = []
        for rep in range(5):
            x, y = signals.sample(name, noise, ratio, n, rep)
            fit = kernel(y, LAWS[noise](sd=ratio * signal.sd))
            runs.append([signal.w1(cdf) for cdf in (fit.cdf, suite.cdf_from_atoms(y), suite.cdf_from_atoms(x))])
        rows.append((ratio, *np.mean(runs, axis=0)))
    print(
        pd.DataFrame(rows, columns=["noise / signal", "kernel", "raw", "no noise"])
        .groupby("noise / signal")
        .agg(geometric_mean)
        .round(4)
    )


def over_naive(fit, y, points, truth):
    naive = np.array([(y <= point).all(axis=1).mean() for point in points])
    return np.abs(fit.cdf(points) - truth).mean(), np.abs(naive - truth).mean()


def lattice(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def clusters():
    """Two round clusters at ±1 on the diagonal, with an sd of 0.5; Laplace noise of half the signal's sd."""
    for d in (2, 3):
        points, runs = lattice(*[np.linspace(-2.5, 2.5, 25 if d == 2 else 11)] * d), []
        truth = np.mean([stats.norm.cdf(points, centre, 0.5).prod(axis=1) for centre in (-1, 1)], axis=0)
        for rep in range(20):
            rng, law = signals.generator("clusters", d, rep), dl.Laplace(sd=0.5 * 1.25**0.5)
            y = rng.choice([-1, 1], (5000, 1)) + rng.normal(0, 0.5, (5000, d)) + law.rvs(5000 * d, rng).reshape(-1, d)
            runs.append(over_naive(kernel(y, law), y, points, truth))
        print(f"{d}-D: {np.divide(*np.mean(runs, axis=0)):.3f} of the naive error")


def correlated():
    mixing, points, runs = np.array([[1, 0], [0.95, 0.3]]), lattice(*[np.linspace(-3, 3, 25)] * 2), []
    law = dl.Correlated(mixing=mixing, laws=dl.Laplace(sd=0.7))
    for rep in range(20):
        rng = signals.generator("correlated", rep)
        y = rng.standard_normal((50_000, 2)) + law.rvs(50_000, rng)
        runs.append(over_naive(kernel(y, law), y, points, stats.norm.cdf(points).prod(axis=1)))
    print(f"{np.divide(*np.mean(runs, axis=0)):.3f} of the naive error")


def learned(n=8000):
    """A Gamma(3) signal and Laplace noise of half its sd."""
    signal, runs = signals.Signal("skewed", stats.gamma(3)), []
    law = dl.Laplace(sd=0.5 * signal.sd)
    for rep in range(40):
        rng = signals.generator("learned", rep)
        x, errors = signal.rvs(n, rng), law.rvs(3 * n, rng).reshape(3, n)
        y, bars = x + errors[0], rng.uniform(0.3, 1.5, n) / 0.9644  # These factors have a mean square of 1.
        uneven = np.where(rng.random((3, n)) < [[0], [0.5], [0.75]], np.nan, x + errors + [[0], [0.4], [-0.2]])
        fits = {
            "known": kernel(y, law),
            "two readings": kernel((x + errors[:2]).T, "replicates"),
            "one to three readings, shifted": kernel(uneven.T, "replicates"),
            "error bars": kernel(x + bars * errors[0], dl.Laplace(sd=bars * law.sd)),
            "8,000 errors": kernel(y, dl.FromSample(errors[1])),
            "2,000 errors": kernel(y, dl.FromSample(errors[1, :2000])),
        }
        runs.append({name: signal.w1(fit.cdf) for name, fit in fits.items()})
    means = pd.DataFrame(runs).mean()
    print((means / means["known"]).round(2).to_string())


def tails(n=200_000):
    """A normal signal, and two readings with centred Gamma(2) noise of 1.5 times its variance."""
    scale, cut, runs = 0.75**0.5, stats.norm.ppf(0.975), []
    for rep in range(20):
        rng = signals.generator("tails", rep)
        fit = kernel(rng.standard_normal((n, 1)) + rng.gamma(2, scale, (n, 2)) - 2 * scale, "replicates")
        runs.append(100 * np.array([fit.cdf(-cut), fit.sf(cut)]) - 2.5)
    print(f"lower and upper 2.5% tails, largest error in points: {np.abs(runs).max(axis=0).round(2)}")


def growing_bars(n=5000):
    """Normal error bars in proportion to the value: the true one, or the reading."""
    signal = signals.Signal("skewed", stats.lognorm(0.5))
    for share, basis in itertools.product((0.15, 0.3), ("truth", "reading")):
        runs = []
        for rep in range(20):
            rng = signals.generator("growing_bars", share, rep)
            x = signal.rvs(n, rng)
            y = x * (1 + share * rng.standard_normal(n))
            fit = kernel(y, dl.Normal(sd=share * (x if basis == "truth" else np.abs(y))))
            runs.append([signal.w1(fit.cdf), signal.w1(suite.cdf_from_atoms(y))])
        print(f"sd = {share} × {basis}: {np.divide(*np.mean(runs, axis=0)):.2f} of the naive error")


if __name__ == "__main__":
    parts = {"suite": on_the_suite} | {
        f.__name__: f for f in (held_out, clusters, correlated, learned, tails, growing_bars)
    }
    for name in sys.argv[1:] or parts:
        print(f"\n{name}")
        parts[name]()
