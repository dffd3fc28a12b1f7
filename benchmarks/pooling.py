"""The kernel method's error with error bars, as each constant of the pooling of error classes is varied.

    python benchmarks/pooling.py

Each cell is the geometric mean of the error on the calibration signals, over that at the constants in use.
"""

import itertools

import numpy as np
import pandas as pd
import signals

import deconv_lab as dl
from deconv_lab.methods.binned import spectrum

KINDS = ("independent", "following X", "two instruments", "from the reading")
NAMES, FACTORS = ("size", "rate", "doubt"), (0.2, 5)


def sample(signal, kind, n, rng):
    x = signal.rvs(n, rng)
    ranks, jitter = x.argsort().argsort() / n - 0.5, rng.standard_normal(n)
    if kind == "from the reading":
        y = rng.normal(x, signal.sd * 0.4 * np.exp(1.5 * ranks))
        return y, signal.sd * 0.4 * np.exp(1.5 * np.interp(y, np.sort(x), np.sort(ranks)))
    sizes = {
        "independent": 0.5 * np.exp(0.6 * jitter),
        "following X": 0.5 * np.exp(0.4 * jitter + 1.5 * ranks),
        "two instruments": np.where(jitter + 3 * ranks > 0.3, 1.5, 0.2),
    }
    return rng.normal(x, signal.sd * sizes[kind]), signal.sd * sizes[kind]


def main():
    used, rows = np.array(spectrum.POOLING), []
    trials = {"in use": used}
    for j, factor in itertools.product(range(3), FACTORS):
        trials[f"{NAMES[j]} × {factor}"] = used * factor ** np.eye(3)[j]
    for (name, signal), kind, n in itertools.product(signals.CALIBRATION.items(), KINDS, (300, 5000)):
        y, sd = sample(signal, kind, n, signals.generator("pooling", name, kind, n))
        for label, constants in trials.items():
            spectrum.POOLING = tuple(constants)
            rows.append((kind, label, np.log(signal.w1(dl.deconvolve(y, dl.Normal(sd=sd), method="kernel").cdf))))
    table = pd.DataFrame(rows, columns=["bars", "constants", "error"]).pivot_table("error", "constants", "bars")
    print(np.exp(table - table.loc["in use"]).round(3))


if __name__ == "__main__":
    main()
