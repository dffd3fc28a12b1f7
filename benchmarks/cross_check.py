"""How often the default fit is said to disagree with its cross-check, and what that check costs.

    python benchmarks/cross_check.py [alarms] [cost]

A fit counts as right if its largest CDF error is at most 1.25 times the kernel estimate's, plus half a point.
"""

import itertools
import sys
import time
from collections import Counter

import numpy as np
import signals

import deconv_lab as dl
from deconv_lab.results.cross_check import disagreements

LEVELS = np.linspace(0.01, 0.99, 99)
KINDS = ("normal", "laplace", "bars", "growing bars", "replicates")


def readings(kind, x, sd, rng):
    if kind == "replicates":
        return x[:, None] + rng.laplace(0, sd, (len(x), 2)), "replicates"
    if kind == "laplace":
        return x + rng.laplace(0, sd / 2**0.5, len(x)), dl.Laplace(sd=sd)
    if kind != "normal":
        ranks = x.argsort().argsort() / len(x) - 0.5
        sd = sd * np.exp(0.4 * rng.standard_normal(len(x)) + 1.5 * ranks * (kind == "growing bars"))
    return rng.normal(x, sd), dl.Normal(sd=sd)


def alarms():
    counts = Counter()
    for (name, signal), kind, n, ratio in itertools.product(signals.HELD_OUT.items(), KINDS, (200, 5000), (0.25, 0.7)):
        rng = signals.generator("cross_check", name, kind, n, ratio)
        fit = dl.deconvolve(*readings(kind, signal.rvs(n, rng), ratio * signal.sd, rng))
        if fit.cross_check is not None:
            points = np.quantile(signal.rvs(200_000, rng), LEVELS)
            own, kernel = (np.abs(each.cdf(points) - LEVELS).max() for each in (fit, fit.cross_check))
            raised = any("kernel estimate" in text for text in fit.checks.concerns)
            counts[own <= 1.25 * kernel + 0.005, raised] += 1
            if raised:
                print(f"raised: {name}, {kind}, n = {n}, noise {ratio}: errors {own:.3f} and {kernel:.3f}", flush=True)
    for right, label in (True, "right"), (False, "other"):
        print(f"raised in {counts[right, True]} of {counts[right, True] + counts[right, False]} {label} fits")


def cost():
    """CPU time of the fit with its summary, and of the cross-check within it."""
    rng = np.random.default_rng(0)
    dl.deconvolve(*readings("normal", rng.standard_normal(100), 0.5, rng)).summary()
    for kind, n in itertools.product(("normal", "bars", "replicates"), (10**3, 10**6)):
        data = readings(kind, rng.gamma(4, 0.5, n), 0.5, rng)
        start = time.process_time()
        fit = dl.deconvolve(*data)
        fit.summary()
        whole = time.process_time() - start
        start = time.process_time()
        vars(fit.pieces[0][0].sample).pop("reduction")
        list(disagreements(fit.pieces[0][0], fit.refit(method="kernel").pieces[0][0], [0]))
        print(f"{kind:12}n = {n:<10,}{1e3 * whole:6.0f} ms, of which {1e3 * (time.process_time() - start):.0f} ms")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("alarms", "cost"):
        {"alarms": alarms, "cost": cost}[name]()
