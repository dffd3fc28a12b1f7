"""How often nominal 95% intervals hold the truth, at n = 1,000 with noise of half the signal's sd.

    python benchmarks/bands.py kernel|likelihood [RUNS]

"band" is the simultaneous band's coverage, "share" and "decile" that of the intervals for the share below the true
lower quartile and for the 10th percentile, and "ratio" the band's greatest half-width over the 95th percentile of the
estimate's largest error.
"""

import sys
from functools import partial

import numpy as np
import signals
from scipy.stats import norm

import deconv_lab as dl

N = 1000


def stated(noise, signal, rng):
    law = (dl.Laplace if noise == "laplace" else dl.Normal)(sd=signal.sd / 2)
    return signal.rvs(N, rng) + law.rvs(N, rng), law, {}


def replicates(signal, rng):
    return signal.rvs(N, rng)[:, None] + signals.errors("laplace", 0.7 * signal.sd, (N, 2), rng), "replicates", {}


def noise_sample(signal, rng):
    errors = signals.errors("laplace", signal.sd / 2, N + 200, rng)
    return signal.rvs(N, rng) + errors[200:], dl.FromSample(errors[:200]), {}


def error_bars(signal, rng):
    law = dl.Laplace(sd=signal.sd * rng.uniform(0.1, 0.9, N))
    return signal.rvs(N, rng) + law.rvs(N, rng), law, {}


def survey(signal, rng):
    """Weighted rows in 50 clusters, within which X is correlated at 0.2 on the normal scale."""
    clusters, law = np.arange(N) % 50, dl.Laplace(sd=signal.sd / 2)
    levels = norm.cdf(0.2**0.5 * rng.standard_normal(50)[clusters] + 0.8**0.5 * rng.standard_normal(N))
    design = {"weights": rng.lognormal(0, 0.5, N), "clusters": clusters}
    return np.interp(levels, *signal.truth[::-1]) + law.rvs(N, rng), law, design


EXPERIMENTS = {noise: partial(stated, noise) for noise in ("laplace", "gaussian")}
EXPERIMENTS |= {f.__name__: f for f in (replicates, noise_sample, error_bars, survey)}


def cover(method, name, label, runs):
    signal = (signals.HELD_OUT | signals.CALIBRATION)[name]
    x, truth = (column[::4] for column in signal.truth)
    decile, quartile = np.interp([0.1, 0.25], *signal.truth[::-1])
    results = []
    for rep in range(runs):
        data, noise, options = EXPERIMENTS[label](signal, signals.generator(name, label, rep))
        fit = dl.deconvolve(data, noise, method=method, **options)
        band, share, point = fit.band(), fit.prob_interval(None, quartile), fit.ppf_interval(0.1)
        lower, upper = band.lower(x), band.upper(x)
        held = np.all((lower <= truth + 1e-9) & (truth <= upper + 1e-9))
        pointwise = share.low <= 0.25 <= share.high, point.low <= decile <= point.high
        results.append((held, *pointwise, np.max(upper - lower) / 2, np.abs(fit.cdf(x) - truth).max()))
    *coverage, width, _ = np.mean(results, axis=0)
    ratio = width / np.quantile(np.array(results)[:, -1], 0.95)
    shares = "".join(f"{share:8.1%}" for share in coverage)
    print(f"{name:16}{signal.kind:12}{label:14}{shares}{width:12.3f}{ratio:8.2f}", flush=True)


def cover_plane(method, name, runs):
    """Two columns with Laplace noise. The share is that below a point 40% of the way along the signal's grid."""
    signal = signals.HELD_OUT_2D[name]
    points = np.stack(np.meshgrid(*signal.axes, indexing="ij"), axis=-1)
    results = []
    for rep in range(runs):
        _, y = signals.sample(name, "laplace", 0.5, N, rep)
        fit = dl.deconvolve(y, dl.Laplace(sd=signal.sd / 2), method=method)
        band, share = fit.band(), fit.prob_interval(None, points[24, 24])
        lower, upper = band.lower(points), band.upper(points)
        held = np.all((lower <= signal.truth) & (signal.truth <= upper))
        error = np.abs(fit.cdf(points) - signal.truth).max()
        results.append((held, share.low <= signal.truth[24, 24] <= share.high, np.max(upper - lower) / 2, error))
    held, shared, width, _ = np.mean(results, axis=0)
    ratio = width / np.quantile(np.array(results)[:, -1], 0.95)
    print(f"{name:16}{'2-D':12}{'laplace':14}{held:8.1%}{shared:8.1%}{'':8}{width:12.3f}{ratio:8.2f}", flush=True)


def main(method, runs=400):
    print(f"{'':42}{'band':>8}{'share':>8}{'decile':>8}{'half-width':>12}{'ratio':>8}")
    for name in ("logistic", "shoulder", "lognormal", "gumbel", "minor_mode", "trimodal", "exponential", "stairs"):
        for label in ("laplace", "gaussian"):
            cover(method, name, label, int(runs))
    for label in list(EXPERIMENTS)[2:]:
        cover(method, "shoulder", label, int(runs))
    for name in ("two_normals", "banana"):
        cover_plane(method, name, int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
