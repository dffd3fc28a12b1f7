"""Covariates, regression and derived fits, on simulated data with a known truth.

python benchmarks/covariates.py PART [--runs N]

The part `effects` needs R with metafor and lme4.
"""

import argparse
from contextlib import suppress

import numpy as np
import pandas as pd
import signals
from field import in_r
from many_columns import counted, dispersed, rates
from scipy import interpolate, stats
from scipy.special import expit

import deconv_lab as dl


def confounded(kind, rng, n=2000):
    """A skewed X of sd 1, and a covariate that is correlated with it at about 0.5."""
    if kind == "cause":
        z = rng.normal(size=n)
        return 0.5 * z + rng.gamma(3, 0.5, n), z
    x = rng.gamma(2, 0.5**0.5, n) if kind == "effect" else rng.lognormal(0, 0.5, n) / 0.604
    return x, 0.5 * x + rng.normal(0, 0.75**0.5, n)


def regression(runs):
    """Noise of reliability 0.5. The true coefficients are 1 for X and 0 for the covariate."""
    print(f"{'z is X’s':22}{'family':10}{'x':>7}{'±':>7}{'median':>8}{'covers':>8}{'z':>7}{'covers':>8}{'naive':>9}")
    for kind in ("cause", "effect", "effect; replicates"):
        tables = {"linear": [], "logistic": []}
        for rep in range(runs):
            rng = signals.generator(kind, rep)
            x, z = confounded(kind, rng)
            data = (
                (rng.normal(x[:, None], 2**0.5, (2000, 2)), "replicates")
                if ";" in kind
                else (rng.normal(x), dl.Normal(sd=1))
            )
            fit = dl.deconvolve(*data, covariates={"z": z})
            for family, y in zip(tables, (rng.normal(x), rng.random(2000) < expit(x - 1.5))):
                tables[family].append(fit.regress(y, family).table.iloc[1:].assign(true=[1, 0]))
        for family, found in tables.items():
            rows = pd.concat(found).eval("held = low <= true <= high")
            x, z, slopes = rows.loc["x"].mean(), rows.loc["z"].mean(), rows.loc["x", "estimate"]
            print(f"{kind:22}{family:10}{x.estimate:7.3f}{slopes.sem():7.3f}{slopes.median():8.3f}", end="")
            print(f"{x.held:8.1%}{z.estimate:7.3f}{z.held:8.1%}{x.naive:9.3f}", flush=True)


def _slopes(noise, d, correlation, runs):
    """Of Weibull columns with an sd of 1, whose true coefficients are 1, 0, 0.5 and −0.5.

    The noise is a law, or a function that gives readings and their bars.
    """
    truth, law, found = np.array([1, 0, 0.5, -0.5])[:d], stats.weibull_min(1.5), {"linear": [], "logistic": []}
    for rep in range(runs):
        rng = signals.generator("slopes", d, int(100 * correlation), rep)
        scores = rng.normal(correlation**0.5 * rng.normal(size=(2000, 1)), (1 - correlation) ** 0.5, (2000, d))
        x = (law.ppf(stats.norm.cdf(scores)) - law.mean()) / law.std()
        if callable(noise):
            readings, bars = noise(x + law.mean() / law.std(), rng)
            fit = dl.deconvolve(readings, dl.Normal(sd=bars))
        else:
            fit = dl.deconvolve(x + noise.rvs(x.size, rng).reshape(x.shape), noise)
        for family, y in zip(found, (rng.normal(x @ truth, 0.5), rng.random(2000) < expit(x @ truth))):
            with suppress(ValueError):  # Under much noise, a logistic regression may have no finite solution.
                found[family].append(fit.regress(y, family).table.to_numpy()[1:])
    for family, tables in found.items():
        estimate, low, high, naive = np.moveaxis(tables, 2, 0)
        name = getattr(noise, "__name__", noise)
        print(f"{name}, {d} columns, correlation {correlation}, {family}, {len(tables)} solved: ", end="")
        print(f"a true 1 reads {estimate[:, 0].mean():.3f} ± {stats.sem(estimate[:, 0]):.3f}, ", end="")
        print(f"naively {naive[:, 0].mean():.2f}; covers {np.mean((low < truth) & (truth < high)):.1%}", flush=True)


def several(runs):
    """Three and four columns whose noise is not normal."""
    for noise, d in ((dl.Laplace(sd=0.7), 4), (dl.StudentT(df=4, scale=0.5), 3), (dl.Gamma(shape=2, scale=0.5), 3)):
        _slopes(noise, d, 0.4, runs)


def counts(runs):
    """Three columns of counts with root bars, whose mean is 1.5."""
    for read in (counted, rates, dispersed):
        _slopes(read, 3, 0.4, runs)


def collinear(runs):
    """Two columns that are nearly one."""
    for correlation in (0.9, 0.97, 0.99):
        _slopes(dl.Laplace(sd=0.4), 2, correlation, runs)


def determined(runs):
    """A covariate leaves X this sd, beside a noise of sd 1."""
    for sd in (0.03, 0.2, 0.35, 0.6):
        found = []
        for rep in range(runs):
            rng = signals.generator("determined", rep)
            z = rng.normal(size=1000)
            x = rng.normal(z, sd)
            result = dl.deconvolve(rng.normal(x), dl.Normal(sd=1), covariates={"z": z}).regress(rng.normal(x, 0.5))
            _, low, high, _ = result.table.loc["x"]
            found.append([low < 1 < high, "do not determine" in result.description])
        print("sd {}: covers {:.0%}; said to be undetermined in {:.0%}".format(sd, *np.mean(found, axis=0)), flush=True)


def tails(runs):
    """The sd of a heavy-tailed X, at a low and a high value of a covariate that multiplies it."""
    for name, law, slope in (("lognormal", stats.lognorm(1), 1.2), ("Student", stats.t(5), 0.5)):
        found = []
        for rep in range(runs):
            rng = signals.generator("tails", name, rep)
            z = rng.uniform(-1, 1, 1500)
            y = rng.normal(np.exp(slope * z) * law.rvs(1500, rng), 0.5)
            fit = dl.deconvolve(y, dl.Normal(sd=0.5), covariates={"z": z})
            found.append([fit.given(z=at).interval("std") / (np.exp(slope * at) * law.std()) for at in (-0.6, 0.7)])
        estimate, low, high = np.moveaxis(found, 2, 0)
        print(f"{name}: {estimate.mean(axis=0).round(2)} of the truth; covers {((low < 1) & (high > 1)).mean(axis=0)}")


def curve(runs):
    """The squared error over X's middle 90%, beside a least-squares spline on the readings."""
    for name, truth in {
        "sine": lambda x: np.sin(1.5 * x),
        "bowl": lambda x: (x - 1.5) ** 2 / 2,
        "step": lambda x: 2 * expit(4 * x - 6),
    }.items():
        found = []
        for rep in range(runs):
            rng = signals.generator(name, rep)
            x = confounded("cause", rng)[0]
            w, y, at = rng.normal(x), rng.normal(truth(x), 0.5), np.quantile(x, np.linspace(0.05, 0.95, 37))
            knots = np.r_[[w.min()] * 4, np.quantile(w, [0.25, 0.5, 0.75]), [w.max()] * 4]
            naive = interpolate.make_lsq_spline(np.sort(w), y[np.argsort(w)], knots)(at)
            ours, low, high = dl.deconvolve(w, dl.Normal(sd=1)).regress(y).curve_interval(at)
            found.append(
                np.mean(
                    [(ours - truth(at)) ** 2, (naive - truth(at)) ** 2, (low < truth(at)) & (truth(at) < high)], axis=1
                )
            )
        ours, naive, held = np.mean(found, axis=0)
        print(f"{name:8} squared error over the smoother's {ours / naive:.2f}; the band covers {held:.1%}", flush=True)


def effects(runs):
    """On normal data, beside R: the distance in the peer's standard errors, the width over its, and the coverage."""
    truth = np.array([0.2, 0.3])
    for peer, n in (("metafor", 15), ("metafor", 60), ("metafor", 1000), ("lme4", 50), ("lme4", 500)):
        samples, ours = [], []
        for rep in range(runs):
            rng = signals.generator(peer, n, rep)
            z = pd.DataFrame({"dose": rng.normal(size=n), "blind": rng.permutation(n) % 2})
            x, se = rng.normal(3 + z @ truth, 0.25), rng.lognormal(np.log(0.2), 0.5 * (peer == "metafor"), n)
            y = rng.normal(x[:, None], 2**0.5 * se[:, None], (n, 2))
            data = (y.mean(axis=1), dl.Normal(sd=se)) if peer == "metafor" else (y, "replicates")
            ours.append(dl.deconvolve(*data, covariates=z).effects)
            samples.append(z.assign(subject=z.index, first=y[:, 0], second=y[:, 1], mean=y.mean(axis=1), se=se))
        (estimate, low, high), (slopes, errors) = (np.moveaxis(each, 2, 0) for each in (ours, in_r(peer, samples)))
        distance, width = np.abs(estimate - slopes) / errors, np.median((high - low) / 3.92 / errors)
        print(f"{peer:8}{n:6}: distance {distance.mean():.2f}, under 0.2 in {np.mean(distance < 0.2):.0%}; ", end="")
        print(f"width {width:.2f}; covers {np.mean((low < truth) & (truth < high)):.1%}", flush=True)


def groups(runs):
    """Two days of a nutrient, in sixteen age-by-sex groups of 100."""
    age, male, found = np.arange(1600) % 8 * 10 + 10, np.arange(1600) // 800, []
    centres = 6.2 + 0.2 * male + 0.25 * np.sin((age - 10) / 25) + 0.04 * male * (age < 40)
    truth = pd.Series(stats.norm.cdf(np.log(550), centres, 0.3)).groupby([age, male]).mean().to_numpy()
    for rep in range(runs):
        rng = signals.generator("groups", rep)
        days = rng.lognormal(centres, 0.3)[:, None] * rng.lognormal(-0.08, 0.4, (1600, 2))
        alone = dl.deconvolve(days, "replicates", groups=[age, male])
        shared = alone.refit(covariates={"age": age, "male": male})
        ends = np.array([each.prob_interval(None, 550) for each in shared.groups.values()]).T
        own = np.array([each.cdf(550) for each in alone.groups.values()])
        found.append([(ends[0] - truth) ** 2, (own - truth) ** 2, (ends[1] < truth) & (truth < ends[2])])
    shared, alone, held = np.mean(found, axis=(0, 2))
    print(f"RMSE {shared**0.5:.4f}, over that of each group alone {(shared / alone) ** 0.5:.2f}; covers {held:.1%}")


def ratio(runs):
    """The share above 2,000 mg of sodium per 1,000 kcal, from two days of each."""

    def usual(rng, n):
        kcal = rng.lognormal(7.6, 0.25, n)
        return kcal, kcal * rng.lognormal(np.log(1.63), 0.15, n)

    truth, found = stats.norm.sf(np.log(2 / 1.63) / 0.15), []
    for rep in range(runs):
        rng = signals.generator("ratio", rep)
        (kcal, sodium), day = usual(rng, 4000), rng.lognormal(-0.045, 0.3, (4000, 2))
        days = {"kcal": kcal[:, None] * day, "sodium": sodium[:, None] * day * rng.lognormal(-0.03125, 0.25, (4000, 2))}
        fit = dl.deconvolve(days, "replicates").derive(lambda x: 1000 * x["sodium"] / x["kcal"])
        found.append([*fit.prob_interval(2000), fit.observed.sf(2000)])
    estimate, low, high, raw = np.transpose(found)
    print(
        f"true {truth:.1%}; ours {estimate.mean():.1%}, off by {100 * np.abs(estimate - truth).mean():.1f} points; ",
        end="",
    )
    print(f"covers {np.mean((low < truth) & (truth < high)):.0%}; raw {raw.mean():.1%}")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (regression, several, counts, collinear, determined, tails, curve, effects, groups, ratio)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.runs)
