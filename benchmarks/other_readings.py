"""Readings that are not a value plus noise: accuracy, coverage and time on simulated data with a known truth.

    python benchmarks/other_readings.py counts|censored|selected|episodic|time [--runs N] [--seed S]
    python benchmarks/other_readings.py survey --table FILE

Coverage is that of 95% intervals for the CDF, at the true 10th, 25th, 50th, 75th and 90th percentiles. `survey` times
an NHANES table with the columns age, alcohol1, alcohol2, weight_day1, stratum and psu.
"""

import argparse
import functools
import time
import timeit

import field
import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import deconv_lab as dl

LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
SHAPES = {  # Each has an sd of 1.
    "normal": lambda rng, n: rng.normal(3, 1, n),
    "gamma": lambda rng, n: rng.gamma(4, 0.5, n),
    "two peaks": lambda rng, n: rng.normal(rng.choice([2.2, 3.8], n), 0.6),
}
NOISE = dl.Normal(sd=0.5)


def covered(fit, population):
    _, low, high = fit.prob_interval(None, np.quantile(population, LEVELS))
    return np.mean((low <= LEVELS) & (high >= LEVELS))


def largest_gap(fit, population, above=-np.inf):
    levels = np.linspace(0.005, 0.995, 199)
    x = np.quantile(population, levels)
    return np.abs(fit.cdf(x) - levels)[x > above].max()


@functools.cache
def population(shape):
    return SHAPES[shape](np.random.default_rng(0), 400_000)


def report(name, results):
    gaps, coverage = np.transpose(results)
    print(f"{name:32}{gaps.mean():8.3f}{gaps.max():8.3f}{coverage.mean():10.1%}", flush=True)


def counts(runs, seed):
    for job in ("binomial", "poisson"):
        field.score(job, field.REPS, seed, peers=False)
        coverage = [
            covered(field.fit(job, field.sample(job, case, rep, seed)), truth)
            for case in field.JOBS[job]
            for truth in [field.TRUTHS[job][case[0]](np.random.default_rng(0), 400_000)]
            for rep in range(runs)
        ]
        print(f"{job} coverage {np.mean(coverage):.1%}")


def censored(runs, seed):
    """The largest error of the CDF above the limit, with 5,000 rows."""
    rng = np.random.default_rng(seed)
    print(f"{'':32}{'mean':>8}{'worst':>8}{'coverage':>10}")
    for shape, draw in SHAPES.items():
        for share in (0.3, 0.6):
            for noise, size in ((NOISE, 1), ("replicates", 2)):
                results = []
                for _ in range(runs):
                    y = rng.normal(draw(rng, 5000)[:, None], 0.5, (5000, size))
                    limit = float(np.quantile(y, share))
                    fit = dl.deconvolve(y, dl.Censored(noise, below=limit))
                    results.append((largest_gap(fit, population(shape), limit), covered(fit, population(shape))))
                report(f"{shape}, {share:.0%}, {size} reading(s)", results)
    gaps = []
    for _ in range(runs):
        life, watched = rng.weibull(1.5, 5000), rng.exponential(1.5, 5000)
        times, x = np.minimum(life, watched), np.linspace(0, 2, 100)
        kaplan_meier = stats.ecdf(stats.CensoredData.right_censored(times, watched < life)).cdf.evaluate(x)
        fit = dl.deconvolve(times, dl.Censored(dl.NoNoise(), above=watched < life))
        gaps.append(np.abs(fit.cdf(x) - kaplan_meier).max())
    print(f"{'from Kaplan–Meier':32}{np.mean(gaps):8.3f}{np.max(gaps):8.3f}")


def selected(runs, seed):
    """The largest error of the CDF, with 5,000 rows kept."""
    rng = np.random.default_rng(seed)
    print(f"{'':32}{'mean':>8}{'worst':>8}{'coverage':>10}")
    for shape, draw in SHAPES.items():
        low, quartile, middle, high = np.quantile(population(shape), [0.1, 0.25, 0.5, 0.9])
        chances = {
            "falling to 0.1": functools.partial(np.interp, xp=[low, high], fp=[1, 0.1]),
            "lowest quarter lost": functools.partial(np.less, quartile),
            "lower half lost": functools.partial(np.less, middle),
        }
        for name, chance in chances.items():
            results = []
            for _ in range(runs):
                y = rng.normal(draw(rng, 15_000), 0.5)
                fit = dl.deconvolve(y[rng.random(len(y)) < chance(y)][:5000], dl.Selected(NOISE, chance))
                results.append((largest_gap(fit, population(shape)), covered(fit, population(shape))))
            report(f"{shape}, {name}", results)


def two_part(rng, n, power, logit, logit_sd, mean, sd, correlation, error):
    """Usual amounts, and two days of them."""
    first, other = rng.standard_normal((2, n))
    chances = special.expit(logit + logit_sd * first)
    levels = mean + sd * (correlation * first + np.sqrt(1 - correlation**2) * other)

    def amounts(z):
        return special.inv_boxcox(np.maximum(z, -1 / max(power, 1e-9)), power)

    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    usual = chances * (amounts(levels[:, None] + error * nodes) @ weights) / weights.sum()
    return usual, (rng.random((n, 2)) < chances[:, None]) * amounts(rng.normal(levels[:, None], error, (n, 2)))


def two_part_by_maximum_likelihood(days, start):
    """All seven parameters, from the true ones."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(25)
    eaten = days[days.any(axis=1)]
    some, positive = (eaten > 0).sum(axis=1)[:, None], np.where(eaten > 0, eaten, 1)

    def loss(parameters):
        power, logit, logit_sd, mean, sd, correlation, error = parameters
        z, chances = special.boxcox(positive, power), special.expit(logit + logit_sd * nodes)
        means, variance = z.sum(axis=1)[:, None] / some, sd**2 * (1 - correlation**2) + error**2 / some
        rows = np.exp(-((means - mean - sd * correlation * nodes) ** 2) / variance / 2) / np.sqrt(variance)
        total = np.log((rows * chances**some * (1 - chances) ** (2 - some)) @ weights + 1e-300).sum()
        total += (len(days) - len(eaten)) * np.log((1 - chances) ** 2 @ weights)
        total -= ((z**2).sum() - (some * means**2).sum()) / error**2 / 2 + (some - 1).sum() * np.log(error)
        return -(total + (power - 1) * np.log(positive).sum()) / len(days)

    bounds = [(0, 1), (-9, 9), (0.01, 8), (0, 50), (0.01, 20), (-0.99, 0.99), (0.01, 20)]
    return optimize.minimize(loss, start, bounds=bounds, tol=1e-10).x


def episodic(runs, seed):
    """∫|F̂ − F| / sd(X), against that of the true model fitted by maximum likelihood."""
    rng, levels, ratios = np.random.default_rng(seed), (np.arange(2000) + 0.5) / 2000, []
    print(f"{'zeros':>6}{'rows':>7}{'model':>8}{'ours':>8}{'ratio':>7}{'mean/true':>11}{'coverage':>10}")
    for truth in ((0, 0.5, 1.2, 3, 0.5, 0.5, 0.7), (0.3, -0.55, 1.3, 6, 1.2, 0.2, 1.8), (0, -2, 1.6, 3, 0.5, 0.6, 0.7)):
        usual, all_days = two_part(np.random.default_rng(0), 400_000, *truth)
        quantiles = np.quantile(usual, levels)
        for n in (1000, 5000):
            results = []
            for _ in range(runs):
                days = two_part(rng, n, *truth)[1]
                fit = dl.deconvolve(days, "replicates")
                model = two_part(np.random.default_rng(0), 100_000, *two_part_by_maximum_likelihood(days, truth))[0]
                errors = [np.abs(q - quantiles).mean() for q in (np.quantile(model, levels), fit.ppf(levels))]
                results.append((*np.divide(errors, usual.std()), fit.mean() / usual.mean(), covered(fit, usual)))
            model, ours, mean, coverage = np.mean(results, axis=0)
            ratios.append(ours / model)
            figures = f"{model:8.4f}{ours:8.4f}{ratios[-1]:7.2f}{mean:11.3f}{coverage:10.1%}"
            print(f"{np.mean(all_days == 0):6.0%}{n:7}{figures}", flush=True)
    print(f"{'all':29}{stats.gmean(ratios):7.2f}")


def timing(runs, seed):
    """Processor time for a million rows."""
    rng, n = np.random.default_rng(seed), 10**6
    trials, years, y = 1 + rng.negative_binomial(2, 0.1, n), rng.lognormal(0, 1, n), rng.normal(3, 1.12, n)
    jobs = {
        "binomial": (rng.binomial(trials, rng.beta(3, 7, n)), dl.Binomial(trials)),
        "poisson": (rng.poisson(years * rng.gamma(3, 1, n)), dl.Poisson(years)),
        "censored, by a mask": (y.clip(2.5), dl.Censored(NOISE, below=y < 2.5)),
        "censored, as text": (pd.Series(np.where(y < 2.5, "<2.5", y.round(2))), dl.Censored(NOISE)),
        "selected": (y, dl.Selected(NOISE, special.expit)),
        "episodic": (two_part(rng, n, 0, 0, 1.2, 3, 0.5, 0.5, 0.7)[1], "replicates"),
    }
    for name, job in jobs.items():
        times = timeit.repeat(functools.partial(dl.deconvolve, *job), timer=time.process_time, repeat=3, number=1)
        print(f"{name:22}{min(times):6.2f} s")


def survey(path):
    adults, start = pd.read_csv(path).query("age >= 20"), time.process_time()
    days = adults[["alcohol1", "alcohol2"]]
    fit = dl.deconvolve(
        days, "replicates", weights=adults["weight_day1"], strata=adults["stratum"], clusters=adults["psu"]
    )
    fitted = time.process_time()
    print(fit.summary())
    print(f"fit {fitted - start:.2f} s, with its intervals {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    parts = {"counts": counts, "censored": censored, "selected": selected, "episodic": episodic, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=[*parts, "survey"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=field.SEED)
    parser.add_argument("--table")
    arguments = parser.parse_args()
    if arguments.part == "survey":
        survey(arguments.table)
    else:
        parts[arguments.part](arguments.runs, arguments.seed)
