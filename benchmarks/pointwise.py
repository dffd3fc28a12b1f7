"""The pointwise estimator against its peers: python benchmarks/pointwise.py [marron-wand|spikes|noise|time ...]

Errors are integrated squared errors. "Best single" is a Gaussian kernel with the bandwidth that is best for each
sample, found by knowing the density. None of these densities or seeds served to choose the rule's constants.
"""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd
from KDEpy import FFTKDE
from scipy import fft, optimize, stats

import deconv_lab as dl
from deconv_lab.numerics.grid import Axis, deposit, mesh

SEED = 1992

# (share, mean, sd) triples, from Marron and Wand, "Exact mean integrated squared error", Table 1.
MARRON_WAND = {
    "1 Gaussian": [(1, 0, 1)],
    "2 skewed": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "3 strongly skewed": [(1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)],
    "4 kurtotic": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "5 outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "6 bimodal": [(1 / 2, -1, 2 / 3), (1 / 2, 1, 2 / 3)],
    "7 separated": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "8 skewed bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "9 trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "10 claw": [(1 / 2, 0, 1)] + [(1 / 10, k / 2 - 1, 1 / 10) for k in range(5)],
    "11 double claw": [(49 / 100, m, 2 / 3) for m in (-1, 1)] + [(1 / 350, (k - 3) / 2, 1 / 100) for k in range(7)],
    "12 asymmetric claw": [(1 / 2, 0, 1)] + [(2 ** (1 - k) / 31, k + 1 / 2, 2.0**-k / 10) for k in range(-2, 3)],
    "13 asymmetric double claw": [(46 / 100, m, 2 / 3) for m in (-1, 1)]
    + [(1 / 300, -k / 2, 1 / 100) for k in (1, 2, 3)]
    + [(7 / 300, k / 2, 7 / 100) for k in (1, 2, 3)],
    "14 smooth comb": [(2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)],
    "15 discrete comb": [(2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)]
    + [(1 / 21, 2 * k / 7, 1 / 21) for k in (8, 9, 10)],
}
SPIKES = {
    "one spike": [(0.7, 0, 1), (0.3, -0.5, 0.03)],
    "two spikes": [(0.6, 0, 1.1), (0.2, -1, 0.02), (0.2, 1.5, 0.06)],
    "spike apart": [(0.75, -1, 0.8), (0.25, 2.5, 0.05)],
    "2-D spike": [(0.75, (0, 0), (1, 1)), (0.25, (-0.8, 0.5), (0.1, 0.1))],
    "2-D two spikes": [(0.6, (0, 0), (1.1, 0.8)), (0.2, (1, 1), (0.08, 0.15)), (0.2, (-1, -0.5), (0.2, 0.2))],
    "2-D cross": [(0.5, (0, 0), (1, 1)), (0.25, (1, 0), (0.08, 0.9)), (0.25, (0, -1), (0.9, 0.08))],
}


class Mixture:
    """A normal mixture, with its density on a grid."""

    def __init__(self, parts):
        self.shares, self.means, self.sds = (np.array(column, dtype=float) for column in zip(*parts))
        self.means, self.sds = self.means.reshape(len(parts), -1), self.sds.reshape(len(parts), -1)
        self.d = self.means.shape[1]
        self.axis = Axis(-6.5, 6.5, 8192 if self.d == 1 else 640)
        self.density = sum(
            share * np.prod(np.broadcast_arrays(*map(stats.norm.pdf, mesh([self.axis.nodes] * self.d), mean, sd)), 0)
            for share, mean, sd in zip(self.shares, self.means, self.sds)
        )

    def draw(self, n, rng):
        part = rng.choice(len(self.shares), n, p=self.shares)
        return rng.normal(self.means[part], self.sds[part])

    def error(self, density):
        return np.sum((density - self.density) ** 2) * self.axis.step**self.d

    def error_of(self, fit):
        nodes = self.axis.nodes
        return self.error(fit.pdf(nodes) if self.d == 1 else fit.distribution.pdf_grid([nodes] * self.d))

    def smoother(self, rows):
        """The error of a Gaussian kernel estimate, as a function of the log of its bandwidth on each axis."""
        table = np.zeros(self.density.shape)
        deposit(table, [self.axis] * self.d, list(rows.T.clip(self.axis.low, self.axis.high)), None)
        spectrum = fft.rfftn(table / len(rows) / self.axis.step**self.d)
        kinds = [fft.fftfreq] * (self.d - 1) + [fft.rfftfreq]
        t = mesh([2 * np.pi * kind(self.axis.size, self.axis.step) for kind in kinds])
        return lambda logs: self.error(
            fft.irfftn(spectrum * np.exp(-0.5 * sum((np.exp(log) * u) ** 2 for log, u in zip(logs, t))))
        )

    def best_single(self, rows):
        error = self.smoother(rows)
        start = min(([log] * self.d for log in np.linspace(-5.5, 0, 24)), key=error)
        return optimize.minimize(error, start, method="Nelder-Mead", options={"xatol": 0.02, "fatol": 1}).fun


def pointwise(rows, noise=None, **options):
    return dl.deconvolve(rows, noise or dl.NoNoise(), method="pointwise", **options)


def geometric(errors, by, over):
    """Geometric means of each column's ratio to one of them."""
    logs = np.log(errors.div(errors[over], axis=0).drop(columns=over))
    return np.exp(logs.groupby(by, sort=False).mean()).round(2)


def compare(densities, sizes, repeats, score):
    rows = {}
    for number, (name, parts) in enumerate(densities.items()):
        mixture = Mixture(parts)
        for n in sizes:
            for repeat in range(repeats):
                rng = np.random.default_rng([SEED, number, n, repeat])
                rows[name, n, repeat] = score(mixture, mixture.draw(n, rng), rng)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["density", "n", "repeat"])


def marron_wand(repeats):
    def score(mixture, rows, _):
        x, fit = rows[:, 0], pointwise(rows)
        return {
            "pointwise": mixture.error_of(fit),
            "unblended": mixture.error_of(fit.refit(blend=False)),
            "paper": mixture.error_of(fit.refit(penalty="paper")),
            "best single": mixture.best_single(rows),
            # gaussian_kde's own bandwidth, on the binned sample: summing its kernels row by row gives the same.
            "gaussian_kde": mixture.smoother(rows)([0.5 * np.log(stats.gaussian_kde(x).covariance[0, 0])]),
            "ISJ": mixture.error(FFTKDE(bw="ISJ").fit(x).evaluate(mixture.axis.nodes)),
        }

    errors = compare(MARRON_WAND, (1000, 10_000), repeats, score)
    print("Squared error over that of KDEpy's ISJ")
    print(geometric(errors, ["density", "n"], "ISJ")[["pointwise", "best single", "gaussian_kde"]].unstack(sort=False))
    print(geometric(errors, "n", "ISJ"))


def spikes(repeats):
    def score(mixture, rows, _):
        return {"pointwise": mixture.error_of(pointwise(rows)), "best single": mixture.best_single(rows)}

    errors = compare(SPIKES, (1000, 10_000), max(repeats // 2, 1), score)
    print("Squared error over that of the best single bandwidth (in 2-D, one for each axis)")
    print(geometric(errors, ["density", "n"], "best single").unstack(sort=False))


def noise(repeats):
    laws = {"Laplace 0.1": dl.Laplace(sd=0.1), "Laplace 0.4": dl.Laplace(sd=0.4), "Normal 0.3": dl.Normal(sd=0.3)}

    def score(mixture, rows, rng):
        errors = {}
        for name, law in laws.items():
            fit = pointwise(rows + law.rvs(len(rows), rng)[:, None], law)
            errors[name] = mixture.error_of(fit) / mixture.error_of(fit.refit(method="kernel", target="density"))
        return errors | {"kernel": 1.0}

    errors = compare(MARRON_WAND, (1000, 10_000), max(repeats // 2, 1), score)
    print('With noise: squared error over that of method="kernel", target="density"')
    print(geometric(errors, "density", "kernel"), geometric(errors, "n", "kernel"), sep="\n")


def timings(_):
    rng, rows = np.random.default_rng(SEED), {}
    pointwise(rng.normal(size=100))
    for n, d, grid in (10**3, 1, None), (10**6, 1, None), (10**5, 2, 128), (10**5, 3, 32):
        x = rng.normal(size=(n, d)) * rng.choice([0.2, 1], (n, 1), p=[0.2, 0.8])
        for name, law in {"none": dl.NoNoise(), "Laplace": dl.Laplace(sd=0.3)}.items():
            readings, seconds = x + law.rvs(x.size, rng).reshape(x.shape), []
            for _ in range(3):
                start = time.process_time()
                pointwise(readings, law, grid=grid)
                seconds.append(time.process_time() - start)
            tracemalloc.start()
            pointwise(readings, law, grid=grid)
            rows[n, d, name] = {"seconds": np.median(seconds), "peak MB": tracemalloc.get_traced_memory()[1] / 2**20}
            tracemalloc.stop()
    print("The whole call of deconvolve, in processor time")
    print(pd.DataFrame.from_dict(rows, orient="index").rename_axis(["n", "d", "noise"]).round(3))


PARTS = {"marron-wand": marron_wand, "spikes": spikes, "noise": noise, "time": timings}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    pd.set_option("display.width", 160, "display.max_columns", None)
    for part in arguments.parts:
        PARTS[part](arguments.repeats)
        print()
