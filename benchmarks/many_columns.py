"""Joint fits of many columns with a bar on each cell, against pygmmis in the same run.

    python benchmarks/many_columns.py [peer] [large] [coverage] [margins] [tails] [slack] [--rows 10000] [--columns 5]

Times are processor time on one thread. pygmmis is told that there are four components, and has tol=1e-5. The gain is
ours less its in the mean log density of 200,000 new true values. Errors are those of `worst_share`.
"""

import argparse
import itertools
import resource
import time
from functools import partial
from multiprocessing.pool import ThreadPool
from unittest import mock

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import deconv_lab as dl
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.search import Search

HELD_OUT = 200_000
LEVELS = np.array([0.02, 0.1, 0.5, 0.9])


def correlation(rng, d):
    factor = rng.standard_normal((d, 2 * d))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return factor @ factor.T


def four_normals(rng, d):
    """Overlapping components of unequal shares and shapes."""
    covariances = np.array([correlation(rng, d) * rng.uniform(0.5, 1.5) for _ in range(4)])
    return Mixture(np.array([0.4, 0.3, 0.2, 0.1]), rng.normal(0, 3 / np.sqrt(d), (4, d)), covariances).rvs


def skewed(rng, d):
    """Correlated lognormal columns, with skewness 1.75."""
    normal = Mixture(np.ones(1), np.zeros((1, d)), correlation(rng, d)[None])
    return lambda n, rng: 2 * np.exp(normal.rvs(n, rng) / 2)


SIGNALS = {"mixture": four_normals, "skewed": skewed}


def measured(signal, n, rng):
    """True values, their readings, and the bars."""
    x = signal(n, rng)
    sd = rng.uniform(0.3, 1, x.shape)
    return x, x + sd * rng.standard_normal(x.shape), sd


def by_pygmmis(y, sd):
    import pygmmis

    peer = pygmmis.GMM(K=4, D=y.shape[1])
    np.random.seed(0)  # noqa: NPY002 (its k-means start draws from the global state)
    with mock.patch("multiprocessing.Pool", lambda: ThreadPool(1)):  # So that its time is this process's.
        pygmmis.fit(peer, y, covar=sd[:, :, None] ** 2 * np.eye(y.shape[1]), init_method="kmeans", tol=1e-5)
    return Mixture(peer.amp, peer.mean, peer.covar)


def warm_up():
    """So that imports are not timed."""
    by_us(*measured(skewed(np.random.default_rng(0), 3), 100, np.random.default_rng(0))[1:])


def by_us(y, sd):
    return dl.deconvolve(y, dl.Normal(sd=sd)).distribution


def worst_share(fitted, x):
    """The largest error in a column's CDF, averaged over the columns."""
    levels = np.linspace(0.01, 0.99, 99)
    return np.mean(
        [np.abs(fitted.marginal([j]).cdf(np.quantile(own, levels)) - levels).max() for j, own in enumerate(x.T)]
    )


def timed(job, *arguments):
    start = time.process_time()
    return job(*arguments), time.process_time() - start


def cases(options):
    for name, make in SIGNALS.items():
        for d in options.columns:
            rng = np.random.default_rng([options.seed, d])
            yield name, d, make(rng, d), rng


def peer(options):
    print("| Signal | Columns | Rows | Components | Time | pygmmis | Ratio | Gain | Error | pygmmis |")
    for name, d, signal, rng in cases(options):
        x = signal(HELD_OUT, rng)
        for n in options.rows:
            data = measured(signal, n, rng)[1:]
            (ours, time_ours), (theirs, time_theirs) = timed(by_us, *data), timed(by_pygmmis, *data)
            gain = np.mean(ours.logpdf(x) - theirs.logpdf(x))
            print(
                f"| {name} | {d} | {n:,} | {len(ours.weights)} | {time_ours:.2f} s | {time_theirs:.1f} s | "
                f"{time_ours / time_theirs:.2f} | {gain:+.4f} | "
                f"{worst_share(ours, x):.3f} | {worst_share(theirs, x):.3f} |",
                flush=True,
            )


def large(options):
    for name, make in SIGNALS.items():
        rng = np.random.default_rng(options.seed)
        fitted, seconds = timed(by_us, *measured(make(rng, 10), 10**6, rng)[1:])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{name}, 10⁶ × 10: {len(fitted.weights)} components, {seconds:.0f} s; the process's peak {peak:.0f} MB")


def spreads(cov):
    """The sds, and the correlations of neighbouring columns."""
    sd = np.sqrt(np.diag(cov))
    return np.array([sd, np.diag(np.roll(cov / np.outer(sd, sd), 1, axis=1))])


def coverage(options):
    """How often 95% intervals hold the truth, over the columns and the runs."""

    def statistics(fit, cuts):
        shares = [fit.marginal(j).cdf(cut) for j, cut in enumerate(cuts.T)]
        return np.array([fit.mean(), *spreads(fit.cov()), *np.transpose(shares)])

    print("| Signal | Columns | Mean | Sd | Correlation | Share at 2% | At 10% | At 50% | At 90% |")
    for name, d, signal, rng in cases(options):
        x = signal(10**6, rng)
        cuts = np.quantile(x, LEVELS, axis=0)
        truth, held = np.array([x.mean(axis=0), *spreads(np.cov(x.T)), *np.outer(LEVELS, np.ones(d))]), []
        for _ in range(options.runs):
            _, y, sd = measured(signal, 2000, rng)
            _, low, high = dl.deconvolve(y, dl.Normal(sd=sd)).interval(partial(statistics, cuts=cuts))
            held.append((low <= truth) & (truth <= high))
        print(f"| {name} | {d} | " + " | ".join(f"{share:.0%}" for share in np.mean(held, axis=(0, 2))) + " |")


def percent(share):
    def read(x, rng):
        y = rng.normal(x, share * x)
        return y, share * np.abs(y)

    return read


def counted(x, rng):
    y = rng.poisson(x)
    return y, np.sqrt(y)


def rates(x, rng):
    exposures = rng.lognormal(0, 0.8, x.shape)
    counts = rng.poisson(x * exposures)
    return counts / exposures, np.sqrt(counts) / exposures


def dispersed(x, rng):
    y = rng.poisson(rng.gamma(x / 1.25, 1.25))
    return y, 1.5 * np.sqrt(y)


def barred(x, rng):
    sd = rng.uniform(0.05, 0.2, x.shape)
    return rng.normal(x, sd), sd


# Each has the columns' quantile function, their number, and the way in which they are read.
MARGINS = {
    "lognormal 0.5, bars 25% of the reading": (stats.lognorm(0.5).ppf, 3, percent(0.25)),
    "Weibull 1.5, bars 15% of the reading": (stats.weibull_min(1.5).ppf, 3, percent(0.15)),
    "counts, Weibull 0.8": (stats.weibull_min(0.8).ppf, 3, counted),
    "counts, lognormal 1.2": (stats.lognorm(1.2, scale=0.6).ppf, 3, counted),
    "rates, Weibull 0.8": (stats.weibull_min(0.8).ppf, 3, rates),
    "overdispersed counts, Weibull 0.8": (stats.weibull_min(0.8).ppf, 3, dispersed),
    "counts, two peaks": (lambda q: stats.gamma(4).ppf(q) * np.where(q < 0.4, 0.1, 1), 3, counted),
    "lognormal 1.5": (stats.lognorm(1.5).ppf, 4, barred),
    "log-logistic 1.5": (stats.fisk(1.5).ppf, 4, barred),
}


def dependent(quantiles, correlations, n, rng):
    """Columns with a normal copula."""
    normal = Mixture(np.ones(1), np.zeros((1, len(correlations))), correlations[None])
    return quantiles(stats.norm.cdf(normal.rvs(n, rng)))


def shares(name, seed, run):
    """The (columns, levels, 3) estimates and intervals in 3,000 rows."""
    (quantiles, d, read), rng = MARGINS[name], np.random.default_rng([seed, run])
    y, sd = read(dependent(quantiles, correlation(rng, d), 3000, rng), rng)
    joint = dl.deconvolve(y, dl.Normal(sd=sd))
    return np.array([np.transpose(joint.marginal(j).prob_interval(None, quantiles(LEVELS))) for j in range(d)])


def margins(options):
    """Shares under awkward bars and tails. Counts have root bars."""
    print("| Columns | Shares at 2, 10, 50 and 90%: bias in points | Coverage, % |")
    for name in MARGINS:
        estimate, low, high = np.moveaxis([shares(name, options.seed, run) for run in range(options.runs)], 3, 0)
        bias, held = (100 * each.mean(axis=(0, 1)) for each in (estimate - LEVELS, (low < LEVELS) & (high > LEVELS)))
        print(
            f"| {name} | {', '.join(map('{:+.1f}'.format, bias))} | {', '.join(map('{:.0f}'.format, held))} |",
            flush=True,
        )


def tails(options):
    """Sds and correlations of lognormal columns with σ = 1.5, beside a bootstrap of the true values themselves."""
    (quantiles, d, read), held = MARGINS["lognormal 1.5"], []
    for run in range(options.runs):
        rng = np.random.default_rng([options.seed, run])
        x = dependent(quantiles, logs := correlation(rng, d), 3000, rng)
        (y, sd), truth = read(x, rng), spreads(np.exp(1.5**2) * np.expm1(1.5**2 * logs))
        ours = dl.deconvolve(y, dl.Normal(sd=sd)).interval(lambda fit: spreads(fit.cov()))[1:]
        ideal = np.quantile([spreads(np.cov(rng.choice(x, len(x)).T)) for _ in range(400)], [0.025, 0.975], axis=0)
        held.append([(low < truth) & (truth < high) for low, high in (ours, ideal)])
    for name, (sds, correlations) in zip(("joint fit", "bootstrap without noise"), np.mean(held, axis=(0, 3))):
        print(f"{name}: sds covered in {sds:.0%}, correlations in {correlations:.0%}")


def slack(options):
    """What further components gain from counts whose rates are truly one normal law on the root scale."""
    rng, n = np.random.default_rng(options.seed), 10_000
    for read, root in itertools.product((counted, rates, dispersed), (0.5, 1, 1.5, 2, 3, 5)):
        roots = dependent(stats.norm(root, root / 3).ppf, (1 + np.eye(3)) / 2, n, rng)
        y, sd = read(np.maximum(roots, 0) ** 2, rng)
        problem = dl.deconvolve(y, dl.Normal(sd=sd)).estimate.problem
        search = Search(problem.held, problem.prior)
        gain = search.grown(search.start(), True).sums.log_likelihood - search.fit(search.start()).sums.log_likelihood
        print(f"{read.__name__}, root {root}: {gain / y.size:.3f} a cell, {gain / np.sum(y == 0):.3f} a zero")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, large, coverage, margins, tails, slack)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, nargs="+", default=[10**4, 10**5])
    parser.add_argument("--columns", type=int, nargs="+", default=[5, 10])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=100)
    chosen = parser.parse_args()
    with threadpool_limits(1):
        warm_up()
        for part in chosen.parts:
            parts[part](chosen)
