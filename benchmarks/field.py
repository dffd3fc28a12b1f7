"""The jobs that specialist tools are built for, as seeded samples with a known truth.

    python benchmarks/field.py [JOB...] [--runs N] [--seed S] [--peers]

`JOBS[job]` lists the cases, `sample(job, case, rep)` draws one, and `error(job, case, cdf)` scores a fitted CDF.
"""

import argparse
import functools
import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import deconv_lab as dl

REPS, SEED = 10, 20270104


def _normals(weights, means, sds):
    def draw(rng, n):
        part = rng.choice(len(weights), n, p=weights)
        return rng.normal(np.take(means, part), np.take(sds, part))

    return draw


def _with_zeros(share, draw):
    return lambda rng, n: np.where(rng.random(n) < share, 0.0, draw(rng, n))


TRUTHS = {
    "studies": {  # a meta-analysis: few estimates, each with its standard error
        "normal": lambda r, n: r.normal(0.3, 0.25, n),
        "narrow": lambda r, n: r.normal(0.3, 0.1, n),
        "skewed": lambda r, n: r.gamma(2, 0.2, n),
        "two kinds": _normals([0.7, 0.3], [0.0, 0.7], [0.1, 0.15]),
    },
    "effects": {  # many tests, most with little or no effect
        "sparse": _with_zeros(0.9, lambda r, n: r.normal(0, 3, n)),
        "half null": _with_zeros(0.5, lambda r, n: 1.2 * r.standard_t(4, n)),
        "spiky": _normals([0.4, 0.2, 0.2, 0.2], [0, 0, 0, 0], [0.25, 0.5, 1, 2]),
        "one-sided": _with_zeros(0.7, lambda r, n: r.gamma(3, 0.8, n)),
        "no nulls": _normals([0.5, 0.5], [-1.5, 2], [1, 0.7]),
    },
    "binomial": {
        "beta": lambda r, n: r.beta(3, 7, n),
        "mostly low": lambda r, n: np.where(r.random(n) < 0.6, r.beta(1, 30, n), r.beta(2, 2, n)),
    },
    "poisson": {
        "gamma": lambda r, n: r.gamma(5, 2, n),
        "two rates": lambda r, n: np.where(r.random(n) < 0.7, r.gamma(4, 0.5, n), r.gamma(20, 0.6, n)),
    },
    "intake": {  # two days of diet, whose spread grows with the usual intake
        "lognormal": lambda r, n: r.lognormal(6.5, 0.4, n),
        "gamma": lambda r, n: r.gamma(5, 150, n),
        "some supplement": lambda r, n: r.lognormal(6.3, 0.3, n) + (r.random(n) < 0.3) * r.gamma(16, 60, n),
    },
}
SIZES = {
    "studies": (10, 30, 100),
    "effects": (1000, 10000),
    "binomial": (200, 2000),
    "poisson": (200, 2000),
    "intake": (500, 5000),
}
JOBS = {job: list(itertools.product(TRUTHS[job], SIZES[job])) for job in TRUTHS}


def sample(job, case, rep, seed=SEED):
    """The truth `x`, the reading `y`, and `se`, `trials` or a second reading `y2` where the job has them."""
    rng = np.random.default_rng([seed, list(JOBS).index(job), JOBS[job].index(case), rep])
    x = TRUTHS[job][case[0]](rng, n := case[1])
    if job == "binomial":
        trials = 1 + rng.negative_binomial(2, 0.1, n)
        return pd.DataFrame({"x": x, "y": rng.binomial(trials, x), "trials": trials})
    if job == "poisson":
        return pd.DataFrame({"x": x, "y": rng.poisson(x)})
    if job == "intake":
        days = x[:, None] * (
            rng.lognormal(-0.125, 0.5, (n, 2)) if case[0] == "lognormal" else rng.gamma(5, 0.2, (n, 2))
        )
        return pd.DataFrame({"x": x, "y": days[:, 0], "y2": days[:, 1]})
    se = rng.lognormal(np.log(0.2), 0.5, n) if job == "studies" else rng.lognormal(0, 0.3, n)
    return pd.DataFrame({"x": x, "y": rng.normal(x, se), "se": se})


@functools.cache
def truth(job, name):
    """A fine grid, the true CDF on it, and the true sd."""
    x = np.sort(TRUTHS[job][name](np.random.default_rng(1), 4_000_000))
    grid = x.mean() + x.std() * np.linspace(-25, 25, 20001)
    return grid, np.searchsorted(x, grid, side="right") / len(x), x.std()


def error(job, case, cdf):
    """∫|cdf − F| / sd(X). A job's score is the geometric mean, over its cases, of the mean error."""
    grid, true, sd = truth(job, case[0])
    return float(np.trapezoid(np.abs(cdf(grid) - true), grid) / sd)


def nci(days):
    """The CDF by the NCI method's model: normal person and day effects on a Box-Cox scale."""

    def fitted(power):
        z = (days**power - 1) / power
        within, between = np.var(z[:, 0] - z[:, 1]) / 2, 2 * z.mean(axis=1).var()
        return (
            (power - 1) * np.log(days).sum() - len(z) * np.log(within * between) / 2,
            power,
            z.mean(),
            within,
            between,
        )

    _, power, mean, within, between = max(map(fitted, np.linspace(0.01, 1, 100)))
    normal = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    z = mean + np.sqrt(max(between - within, 0) / 2) * normal[:, None] + np.sqrt(within) * normal[20::40]
    usual = (np.maximum(power * z + 1, 0) ** (1 / power)).mean(axis=1)
    return lambda x: np.searchsorted(usual, x) / len(usual)


def fit(job, rows):
    """The default fit."""
    if job == "intake":
        return dl.deconvolve(rows[["y", "y2"]], "replicates")
    if job == "binomial":
        return dl.deconvolve(rows["y"], dl.Binomial(trials=rows["trials"]))
    return dl.deconvolve(rows["y"], dl.Poisson() if job == "poisson" else dl.Normal(sd=rows["se"]))


def in_r(job, samples):
    """The table that a job of peers.R makes of each sample."""
    with tempfile.TemporaryDirectory() as folder:
        for k, rows in enumerate(samples):
            rows.to_csv(Path(folder, f"{k}.csv"))
        subprocess.run(["Rscript", Path(__file__).with_name("peers.R"), job, folder], check=True)
        return [pd.read_csv(Path(folder, f"{k}.out")) for k in range(len(samples))]


def peer(job, samples):
    """The CDFs by the field's own tool. All but the NCI model need R, with ashr, metafor and deconvolveR."""
    if job == "intake":
        return [nci(rows[["y", "y2"]].to_numpy()) for rows in samples]
    tables = in_r(job, samples)
    if job in ("binomial", "poisson"):  # Each mass is spread over its cell.
        tables = [table.assign(x=table["x"] + table["x"].diff().mean() / 2) for table in tables]
    return [functools.partial(np.interp, xp=table["x"], fp=table["cdf"], left=0, right=1) for table in tables]


def raw(rows):
    values = rows.filter(["y", "y2"]).mean(axis=1) / rows.get("trials", 1)
    return stats.ecdf(values).cdf.evaluate


def score(job, runs, seed, peers):
    print(f"{job:29}{'ours':>9}{'raw':>9}" + f"{'peer':>9}" * peers)
    means = []
    for case in JOBS[job]:
        samples = [sample(job, case, rep, seed) for rep in range(runs)]
        cdfs = [[fit(job, rows).cdf for rows in samples], map(raw, samples), *([peer(job, samples)] if peers else [])]
        means.append([np.mean([error(job, case, cdf) for cdf in each]) for each in cdfs])
        print(f"    {case[0]:18}{case[1]:7}" + "".join(f"{mean:9.4f}" for mean in means[-1]), flush=True)
    print(f"{'    score':29}" + "".join(f"{mean:9.4f}" for mean in stats.gmean(means)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--runs", type=int, default=REPS)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--peers", action="store_true", help="also run each field's own tool")
    arguments = parser.parse_args()
    for name in arguments.jobs:
        score(name, arguments.runs, arguments.seed, arguments.peers)
