"""How often nominal 95% intervals hold the truth, and how wide they are.

    python benchmarks/intervals.py signals|edges|tails|root-bars|studies|rows [--runs N] [--method M] [--calibration]

signals: the band, the shares below three true quantiles, those quantiles, the mean and the sd. The width is over the
    ideal: twice the 95th percentile of the estimate's own error. Last comes the density's band, between the 5th and
    the 95th percentile.
edges: the band at jumps and poles, where it is checked at the edge itself and just within.
tails: the sd under heavy tails.
root-bars: counts and rates that come with root bars.
studies: the mean and sd from 5 to 100 studies, beside the Knapp–Hartung and Q-profile intervals.
rows: each row's interval and `p_above`.

With --calibration, the signals and seeds are those on which the constants of the draws were chosen.
"""

import argparse
import itertools
from functools import partial

import field
import numpy as np
import signals
from scipy import optimize, stats

import deconv_lab as dl

LEVELS = np.array([0.1, 0.5, 0.9])
NAMES = ("band", "shares", "quantiles", "mean", "sd", "density")


def stated(law, signal, ratio, n, rng):
    noise = law(sd=ratio * signal.sd)
    return signal.rvs(n, rng) + noise.rvs(n, rng), noise, {}


def replicates(signal, ratio, n, rng):
    errors = signals.errors("laplace", ratio * 2**0.5 * signal.sd, (n, 2), rng)
    return signal.rvs(n, rng)[:, None] + errors, "replicates", {}


def control(signal, ratio, n, rng):
    errors = signals.errors("laplace", ratio * signal.sd, n + 200, rng)
    return signal.rvs(n, rng) + errors[200:], dl.FromSample(errors[:200]), {}


def bars(signal, ratio, n, rng):
    law = dl.Normal(sd=ratio * signal.sd * rng.lognormal(0, 0.5, n))
    return signal.rvs(n, rng) + law.rvs(n, rng), law, {}


def survey(count, signal, ratio, n, rng):
    """Weighted rows in `count` clusters, within which X is correlated at 0.1 on the normal scale."""
    clusters, law = np.arange(n) % count, dl.Normal(sd=ratio * signal.sd)
    levels = stats.norm.cdf(0.1**0.5 * rng.standard_normal(count)[clusters] + 0.9**0.5 * rng.standard_normal(n))
    design = {"weights": rng.lognormal(0, 0.5, n), "clusters": clusters}
    return np.interp(levels, *signal.truth[::-1]) + law.rvs(n, rng), law, design


EXPERIMENTS = {"normal": partial(stated, dl.Normal), "laplace": partial(stated, dl.Laplace)}
EXPERIMENTS |= {f.__name__: f for f in (replicates, control, bars)}
EXPERIMENTS |= {f"{count} clusters": partial(survey, count) for count in (15, 50)}
SETTINGS = [  # The experiment, the noise's sd over the signal's, and n.
    ("normal", 0.5, 1000),
    ("laplace", 0.3, 100),
    ("bars", 1.0, 10),
    ("normal", 2.0, 3000),
    ("replicates", 0.7, 500),
    ("15 clusters", 0.5, 1500),
    ("laplace", 1.0, 10_000),
    ("bars", 0.6, 300),
    ("normal", 1.0, 30),
    ("control", 0.5, 1000),
    ("50 clusters", 0.7, 2000),
    ("normal", 0.3, 100_000),
    ("laplace", 0.5, 1_000_000),
]


def cases(calibration):
    """Each setting twice, with the signals in turn."""
    names = itertools.cycle(signals.CALIBRATION if calibration else signals.HELD_OUT)
    return [(name, *setting) for setting, name in zip(SETTINGS * (3 if calibration else 2), names)]


def sample(name, label, ratio, n, rep):
    signal = (signals.HELD_OUT | signals.CALIBRATION)[name]
    return signal, *EXPERIMENTS[label](signal, ratio, n, signals.generator(name, label, ratio, n, rep))


def measure(case, runs, method):
    """The coverage and the relative width of each kind of interval."""
    held, widths, errors = [], [], []
    for rep in range(runs):
        signal, data, noise, options = sample(*case, rep)
        fit, (x, truth) = dl.deconvolve(data, noise, method=method, **options), (c[::8] for c in signal.truth)
        points, band = np.interp(LEVELS, *signal.truth[::-1]), fit.band()
        lower, upper = band.lower(x), band.upper(x)
        intervals = fit.prob_interval(None, points), fit.ppf_interval(LEVELS), fit.interval("mean"), fit.interval("std")
        estimate, low, high = np.hstack([np.reshape(each, (3, -1)) for each in intervals])
        true = np.r_[LEVELS, points, signal.mean, signal.sd]
        held.append([((lower <= truth + 1e-9) & (truth <= upper + 1e-9)).all(), *((low <= true) & (true <= high))])
        widths.append([np.max(upper - lower), *(high - low)])
        errors.append([np.abs(fit.cdf(x) - truth).max(), *np.abs(estimate - true)])
        x, band = x[np.abs(truth - 0.5) < 0.45], fit.density_band()
        lower, upper, truth = band.lower(x), band.upper(x), signal.pdf(x)
        held[-1].append(((lower <= truth) & (truth <= upper)).all())
        widths[-1].append(np.max(upper - lower))
        errors[-1].append(np.abs(fit.pdf(x) - truth).max())
    results = np.mean(held, axis=0), np.mean(widths, axis=0) / np.quantile(errors, 0.95, axis=0) / 2
    return np.array([[part.mean() for part in np.split(each, [1, 4, 7, 8, 9])] for each in results])


def line(title, coverage, width):
    print(f"{title:44}" + "".join(f"{c:7.1%} {w:4.1f}" for c, w in zip(coverage, width)), flush=True)


def on_signals(runs, method, calibration):
    print(" " * 44 + "".join(f"{name:>12}" for name in NAMES))
    results = []
    for case in cases(calibration):
        results.append(measure(case, runs, method))
        line("{:16}{:13}{:4}{:10,}".format(*case), *results[-1])
    line("mean", *np.mean(results, axis=0))
    line("least", *np.min(results, axis=0))


def on_edges(runs, method, _):
    for name, law, noise, ratio, n in (
        ("gamma 0.4", stats.gamma(0.4), dl.Laplace, 0.4, 3000),
        ("gamma 0.8, from 2", stats.gamma(0.8, loc=2), dl.Normal, 0.5, 20_000),
        ("Weibull 0.75", stats.weibull_min(0.75), dl.Normal, 0.25, 1000),
        ("beta(3, 0.7)", stats.beta(3, 0.7), dl.Laplace, 0.3, 10_000),
        ("half-logistic", stats.halflogistic(), dl.Normal, 0.3, 100_000),
        ("Pareto 6", stats.pareto(6), dl.Laplace, 0.5, 5000),
        ("Weibull 0.6, from 1", stats.weibull_min(0.6, loc=1), dl.Laplace, 0.15, 6000),
        ("beta(0.7, 0.8)", stats.beta(0.7, 0.8), dl.Normal, 0.4, 8000),
        ("χ²(1), reflected", stats.pearson3(-(8**0.5)), dl.Normal, 0.35, 500),
        ("power 0.5", stats.powerlaw(0.5, loc=-3), dl.Laplace, 0.6, 50_000),
    ):
        noise, levels, misses = noise(sd=ratio * law.std()), np.linspace(0, 1, 1001), []
        for rep in range(runs):
            rng = signals.generator(name, rep)
            band = dl.deconvolve(law.rvs(n, random_state=rng) + noise.rvs(n, rng), noise, method=method).band()
            misses.append(np.max([band.lower(x := law.ppf(levels)) - levels, levels - band.upper(x)]))
        print(f"{name:20}{n:9,}{np.mean(np.less(misses, 1e-9)):8.1%}, at worst {100 * max(misses):.1f} points out")


def on_tails(runs, method, _):
    """The sd under heavy tails. None of these signals was used to choose how tails are drawn."""
    for name, law, ratio, n in (
        ("Student 3.5", stats.t(3.5), 0.4, 500),
        ("lognormal 0.9", stats.lognorm(0.9), 0.5, 150),
        ("lognormal 1.2", stats.lognorm(1.2), 0.3, 5000),
        ("log-logistic 3.5", stats.fisk(3.5), 0.5, 1000),
        ("Weibull 0.6", stats.weibull_min(0.6), 0.3, 300),
    ):
        noise, rngs = dl.Normal(sd=ratio * law.std()), (signals.generator(name, rep) for rep in range(runs))
        fits = (dl.deconvolve(law.rvs(n, random_state=rng) + noise.rvs(n, rng), noise, method=method) for rng in rngs)
        estimate, low, high = np.transpose([fit.interval("std") for fit in fits]) - law.std()
        line(
            f"{name:20}{n:9,}", [np.mean(low * high < 0)], [np.mean(high - low) / np.quantile(abs(estimate), 0.95) / 2]
        )


def on_root_bars(runs, method, _):
    """Counts and rates that come with root bars: the error over the raw data's, and the coverage of shares."""
    for name, law, n, spread, dispersion in (
        ("counts", stats.weibull_min(1.3, scale=1.5), 2000, 0, 1),
        ("rates", stats.lognorm(0.7, scale=0.9), 2000, 0.6, 1),
        ("overdispersed counts", stats.invgauss(0.5, scale=5), 1000, 0, 2.5),
        ("overdispersed rates", stats.gamma(2.5, scale=0.8), 4000, 0.5, 1.5),
    ):
        x, results = np.linspace(0, law.ppf(0.999), 500), []
        for rep in range(runs):
            rng = signals.generator(name, rep)
            means = law.rvs(n, random_state=rng) * (exposures := rng.lognormal(0, spread, n))
            k = rng.poisson(means if dispersion == 1 else rng.gamma(means / (dispersion - 1), dispersion - 1))
            fit = dl.deconvolve(k / exposures, dl.Normal(sd=np.sqrt(dispersion * k) / exposures), method=method)
            errors = [np.abs(each.cdf(x) - law.cdf(x)).sum() for each in (fit, fit.observed)]
            _, low, high = fit.prob_interval(None, law.ppf(LEVELS))
            results.append([errors[0] / errors[1], *((low <= LEVELS) & (high >= LEVELS))])
        print(f"{name:24}" + "".join(f"{each:7.2f}" for each in np.mean(results, axis=0)), flush=True)


def textbook(y, se):
    """Knapp and Hartung's interval for the mean, at Paule and Mandel's τ; and the Q-profile interval for τ."""

    def tau(target):
        def excess(t):
            weights = 1 / (se**2 + t**2)
            return weights @ (y - np.average(y, weights=weights)) ** 2 - target

        return optimize.brentq(excess, 0, 1e3) if excess(0) > 0 else 0.0

    weights, freedom = 1 / (se**2 + tau(len(y) - 1) ** 2), len(y) - 1
    mean = np.average(y, weights=weights)
    half = stats.t.ppf(0.975, freedom) * np.sqrt(np.average((y - mean) ** 2, weights=weights) / freedom)
    return (mean - half, mean + half), [tau(stats.chi2.ppf(q, freedom)) for q in (0.975, 0.025)]


def on_studies(runs, method, calibration):
    print(f"{'':16}{'mean':>8}{'K–H':>8}{'width':>7}{'sd':>8}{'Q':>8}{'width':>7}   (widths: median, ours over theirs)")
    effects = {"normal": stats.norm(0.3, 0.25), "narrow": stats.norm(0.3, 0.1), "skewed": stats.gamma(2, scale=0.2)}
    for (name, law), n in itertools.product(effects.items(), (5, 13, 30, 100)):
        ends = []
        for rep in range(runs):
            rng = signals.generator(name, n, rep, calibration)
            se = rng.lognormal(np.log(0.2), 0.5, n)
            y = rng.normal(law.rvs(n, random_state=rng), se)
            fit, theirs = dl.deconvolve(y, dl.Normal(sd=se), method=method), textbook(y, se)
            ends.append([[fit.interval(statistic)[1:], other] for statistic, other in zip(("mean", "std"), theirs)])
        (low, high), true = np.moveaxis(ends, -1, 0), np.array([[law.mean()], [law.std()]])
        rows = zip(((low <= true) & (true <= high)).mean(axis=0), np.median(high - low, axis=0))
        print(f"{name:10}{n:6}" + "".join(f"{a:8.1%}{b:8.1%}{c / d:7.2f}" for (a, b), (c, d) in rows), flush=True)


def on_rows(runs, method, calibration):
    for job, cut in (("effects", 1.0), ("studies", 0.4), ("intake", 800.0)):
        found = []
        for case, rep in itertools.product(field.JOBS[job], range(runs if job == "studies" else field.REPS)):
            rows = field.sample(job, case, rep, field.SEED + calibration)
            found.append(field.fit(job, rows).posterior(above=cut).assign(x=rows["x"], case=str(case)))
        table = field.pd.concat(found).eval("held = lower <= x <= upper").eval("square = (mean - x) ** 2")
        deciles = table.assign(miss=table["p_above"] - (table["x"] > cut)).groupby(table["p_above"] // 0.10001)["miss"]
        held, squares = (table.groupby("case")[name].mean() for name in ("held", "square"))
        print(
            f"{job:8} intervals cover {held.mean():.1%} ({held.min():.1%} to {held.max():.1%}); "
            f"p_above is off by at most {100 * deciles.mean().abs().max():.1f} points in a decile; "
            f"RMSE {np.sqrt(squares).mean():.3f}"
        )


if __name__ == "__main__":
    parts = {"signals": on_signals, "edges": on_edges, "studies": on_studies, "rows": on_rows}
    parts |= {"tails": on_tails, "root-bars": on_root_bars}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--method")
    parser.add_argument("--calibration", action="store_true")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.runs, arguments.method, arguments.calibration)
