"""The error of the kernel method over a grid of the bandwidth rule's two constants, on the calibration signals.

    python benchmarks/calibrate.py DIMENSION [cdf|density]

Each cell is the geometric mean over cases of the error, as a multiple of that at the constants in use.
"""

import functools
import itertools
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import signals

import deconv_lab as dl
from deconv_lab.methods.kernel import selection

INNER, OUTER = (1.5, 2, 3, 4, 5, 6.5), (0.05, 0.1, 0.2, 0.4, 0.8)
SETTINGS = ((0.3, 700), (0.55, 300), (0.5, 4000), (0.9, 2000), (0.6, 50_000))  # Noise over signal sd, and n.


def line(name, target):
    signal = signals.CALIBRATION[name]
    x, _ = signal.truth
    density = signal.pdf(x)

    def error(fit):
        return signal.w1(fit.cdf) if target == "cdf" else np.trapezoid((fit.pdf(x) - density) ** 2, x) ** 0.5

    return lambda n, rng: signal.rvs(n, rng)[:, None], np.array([signal.sd]), error


def space(name, target, dimension):
    """A 2-D signal, with skewed columns added that depend on it."""

    def rvs(n, rng):
        x = signals.CALIBRATION_2D[name].rvs(n, rng)
        return np.c_[x, x[:, : dimension - 2] + rng.gamma(3, 0.5, (n, dimension - 2)) * x.std(axis=0)[: dimension - 2]]

    draws = rvs(10**6, np.random.default_rng(0))
    axes = [np.linspace(*np.quantile(column, [0.001, 0.999]), (40, 16, 9)[dimension - 2]) for column in draws.T]
    truth = np.histogramdd(draws, [np.r_[-np.inf, axis] for axis in axes])[0] / len(draws)

    def error(fit):
        gap = fit.distribution.cdf_grid(axes) - functools.reduce(np.cumsum, range(dimension), truth)
        if target == "cdf":
            return np.abs(gap).mean()
        return np.linalg.norm(functools.reduce(lambda table, j: np.diff(table, axis=j), range(dimension), gap))

    return rvs, draws.std(axis=0), error


def errors(fit, error, target):
    """The error at the constants in use, and then at each pair."""
    inner, outer = selection.CONSTANTS[target][fit.dimension - 1]
    rule = fit.selection
    at = functools.cache(lambda choice: error(fit.refit(bandwidth=rule.bandwidths[choice])))
    others = (
        replace(rule, allowances=rule.allowances * a / inner, costs=rule.costs * b / outer)
        for a, b in itertools.product(INNER, OUTER)
    )
    return [at(each.choice) for each in (rule, *others)]


def main(dimension, target="cdf"):
    dimension, rows = int(dimension), []
    for name in signals.CALIBRATION if dimension == 1 else signals.CALIBRATION_2D:
        rvs, sd, error = line(name, target) if dimension == 1 else space(name, target, dimension)
        for noise, (ratio, n) in itertools.product(("laplace", "gaussian"), SETTINGS[:: 1 if dimension < 3 else 2]):
            laws = [(dl.Laplace if noise == "laplace" else dl.Normal)(sd=ratio * each) for each in sd]
            runs = []
            for rep in range(5 if dimension == 1 else 1):
                rng = signals.generator("calibrate", name, noise, ratio, n, rep)
                y = rvs(n, rng) + signals.errors(noise, ratio * sd, (n, dimension), rng)
                runs.append(errors(dl.deconvolve(y, laws, method="kernel", target=target), error, target))
            rows.append(np.mean(runs, axis=0))
    scores = np.exp(np.log(rows).mean(axis=0))
    table = (scores[1:] / scores[0]).reshape(len(INNER), len(OUTER))
    print(pd.DataFrame(table, pd.Index(INNER, name="inner"), pd.Index(OUTER, name="outer")).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
