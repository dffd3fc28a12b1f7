"""Accuracy and time of method="likelihood".

    python benchmarks/likelihood.py suite|outside|plane|time [--runs N]

Errors are set against those of the noise-free data's ECDF (the floor) and of pygmmis (the peer). The excess is
(ours − floor) / (peer − floor).
"""

import argparse
import functools
import itertools
import time
from collections import defaultdict

import mixture_peer
import numpy as np
import signals
import suite
from scipy.stats import gmean

import deconv_lab as dl

LAWS = {"laplace": dl.Laplace, "gaussian": dl.Normal}


def fit(readings, noise, sd):
    laws = [LAWS[noise](sd=float(size)) for size in np.atleast_1d(sd)]
    return dl.deconvolve(readings, laws if len(laws) > 1 else laws[0], method="likelihood")


def table(cases, *groupings):
    """Print the geometric means of (floor, peer, ours) over the cases that share each part of their key."""
    print(f"{'':16}{'floor':>8}{'peer':>8}{'ours':>8}{'excess':>8}")
    for position in (*groupings, None):
        groups = defaultdict(list)
        for key, errors in cases.items():
            groups["all" if position is None else key[position]].append(errors)
        for name, errors in groups.items():
            floor, peer, ours = gmean(errors)
            print(f"{name!s:16}{floor:8.4f}{peer:8.4f}{ours:8.4f}{(ours - floor) / (peer - floor):8.2f}")
        print()


def three_cdfs(x, y, noise, sd):
    return suite.cdf_from_atoms(x), mixture_peer.cdf(mixture_peer.fit(y, sd, 5)), fit(y, noise, sd).cdf


def on_suite(runs=suite.REPS):
    cases = {}
    for name, noise, n in itertools.product(suite.SIGNALS, suite.NOISES, suite.SIZES):
        cdfs = (three_cdfs(*suite.sample(name, noise, n, rep), noise, suite.noise_sd(name)) for rep in range(runs))
        cases[name, noise, n] = np.mean([[suite.w1(name, cdf) for cdf in three] for three in cdfs], axis=0)
    table(cases, 0, 1, 2)


def outside(runs=10):
    cases = {}
    for name, noise, ratio, n in itertools.product(signals.HELD_OUT, LAWS, (0.3, 0.6, 0.9), suite.SIZES):
        signal = signals.HELD_OUT[name]
        cdfs = (three_cdfs(*signals.sample(name, noise, ratio, n, k), noise, ratio * signal.sd) for k in range(runs))
        errors = np.mean([[signal.w1(cdf) for cdf in three] for three in cdfs], axis=0)
        cases[name, signal.kind, ratio, f"{signal.kind} {ratio}", noise, n] = errors
    table(cases, 0, 1, 2, 3)


def plane(runs=3):
    """The peer is run at its default tolerance and at a tight one, and judged by the better."""
    print(f"{'':16}{'':9}{'floor':>8}{'peer':>8}{'tight':>8}{'ours':>8}{'ratio':>8}{'slowest':>9}")
    for name, signal in signals.HELD_OUT_2D.items():
        cases, slowest = [], 0
        for noise, n in itertools.product(LAWS, (1000, 10_000)):
            errors = []
            for rep in range(runs):
                x, y = signals.sample(name, noise, 0.5, n, rep)
                peers = [mixture_peer.fit(y, 0.5 * signal.sd, 6, tol) for tol in (1e-3, 1e-5)]
                start = time.process_time()
                ours = fit(y, noise, 0.5 * signal.sd).distribution
                slowest = max(slowest, time.process_time() - start)
                cdfs = (
                    signal.ecdf(x),
                    *(mixture_peer.cdf_grid(p, signal.axes) for p in peers),
                    ours.cdf_grid(signal.axes),
                )
                errors.append([signal.error(cdf) for cdf in cdfs])
            cases.append(np.mean(errors, axis=0))
        errors = gmean(cases)
        figures = "".join(f"{error:8.4f}" for error in errors)
        print(f"{name:16}{signal.kind:9}{figures}{errors[3] / min(errors[1:3]):8.2f}{slowest:8.1f}s", flush=True)


def seconds(job, runs):
    """The least processor time of several runs."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def timing(runs=3):
    """The whole call, from the array to the fit, over every held-out signal."""
    for held_out in (signals.HELD_OUT, signals.HELD_OUT_2D):
        for n in (10**4, 10**6):
            times = []
            for (name, signal), noise in itertools.product(held_out.items(), LAWS):
                job = functools.partial(fit, signals.sample(name, noise, 0.5, n, 0)[1], noise, 0.5 * signal.sd)
                times.append(1e3 * seconds(job, runs if held_out is signals.HELD_OUT else 1))
            print(f"{np.size(signal.sd)}-D, n = {n:,}: median {np.median(times):.0f} ms, most {max(times):.0f} ms")
    y = signals.sample("lognormal", "laplace", 0.5, 10**5, 0)[1]
    print(f"1-D fit and band, n = 100,000: {1e3 * seconds(lambda: fit(y, 'laplace', 0.4).band(rng=0), runs):.0f} ms")


if __name__ == "__main__":
    parts = {"suite": on_suite, "outside": outside, "plane": plane, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, help="samples in each case")
    arguments = parser.parse_args()
    parts[arguments.part](*[arguments.runs] * bool(arguments.runs))
