"""Time and peak memory through every door, with the peers in the same run.

    python benchmarks/speed.py [targets] [peers] [table] [large] [imports] [--rows 1000 100000] [--rscript PATH]

`targets` sets the default fit against its targets, in processor time; ashr is run if `Rscript` has it. Elsewhere,
times are the median wall time of warm runs. Memory is the peak of what Python and NumPy allocate beyond the data, in a
run of its own. "first picture" is the whole cell up to the panel's live picture, in the kernel; panel_latency.py adds
the browser.
"""

import argparse
import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import field
import mixture_peer
import numpy as np
import signals
from IPython.core.interactiveshell import InteractiveShell
from KDEpy import FFTKDE
from threadpoolctl import threadpool_limits

import deconv_lab as dl

SD = 1.1
POINTS = 10**6


def seconds(job, budget=0.5, clock=time.perf_counter):
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        start = clock()
        job()
        times.append(clock() - start)
        if times[0] > 3:
            return times[0]
    return float(np.median(times[1:]))


def megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def show(label, job):
    print(f"{label:44}{1e3 * seconds(job):12,.1f} ms{megabytes(job):10,.0f} MB", flush=True)


def truth(n, d, rng):
    """Two clusters, apart in every column."""
    return rng.standard_normal((n, d)) + rng.choice([-2.0, 2.0], (n, 1))


def kdepy(y):
    y = y.squeeze()
    return (
        FFTKDE(bw="ISJ").fit(y).evaluate(1024)
        if y.ndim == 1
        else FFTKDE(bw=0.1).fit(y).evaluate(128 if y.shape[1] == 2 else 32)
    )


def peers(_):
    """The kernel method beside KDEpy."""
    rng = np.random.default_rng(0)
    for n, d in ((10**3, 1), (10**6, 1), (10**6, 2), (10**6, 3)):
        for law in (dl.Normal(sd=SD), dl.Laplace(sd=SD)):
            y = truth(n, d, rng) + law.rvs(n * d, rng).reshape(n, d)
            jobs = (partial(dl.deconvolve, y, law, method="kernel"), partial(kdepy, y))
            ours, theirs = np.median([[seconds(job, 0.3) for job in jobs] for _ in range(3)], axis=0)
            print(
                f"n = {n:<9,} d = {d}  {law!r:16}{1e3 * ours:8.1f} ms   KDEpy {1e3 * theirs:7.1f} ms   "
                f"ratio {ours / theirs:.2f}   {megabytes(jobs[0]):.0f} MB"
            )


def noises(x, rng):
    """Each kind of noise: a label, the readings and the law."""
    (n, d), errors = x.shape, rng.normal(0, SD, x.shape)
    yield "Normal", x + errors, dl.Normal(sd=SD)
    stated = [
        dl.Laplace(sd=SD),
        dl.Gamma(shape=2, scale=0.7),
        dl.ExpPower(shape=1.5, scale=1),
        dl.StudentT(df=5, scale=0.8),
    ]
    for law in stated:
        yield type(law).__name__, x + law.rvs(n * d, rng).reshape(n, d), law
    if d > 1:
        law = dl.Correlated(mixing=np.tri(d), laws=dl.Laplace(sd=0.7))
        yield "Correlated", x + law.rvs(n, rng), law
    bars = rng.uniform(0.3, 1.5, x.shape)
    yield "error bars", x + bars * errors, dl.Normal(sd=SD * bars)
    yield "FromSample", x + errors, dl.FromSample(rng.normal(0, SD, (5000, d)))
    yield "replicates", {f"x{j}": x[:, [j]] + rng.normal(0, SD, (n, 2)) for j in range(d)}, "replicates"


def notebook():
    shell = InteractiveShell.instance()
    shell.kernel = None  # The magic makes a panel only for a front end that has a kernel.
    shell.run_line_magic("load_ext", "deconv_lab")
    return shell


def first_picture(shell, y, clock=time.perf_counter):
    shell.user_ns["y"] = y
    shown, publish = [], shell.display_pub.publish
    shell.display_pub.publish = lambda *_, **__: shown.append(clock())
    start = clock()
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell_magic("deconv", "fit --panel panel", f"data = y\nnoise = Normal(sd={SD})")
    shell.display_pub.publish = publish
    shell.user_ns.pop("panel").close()
    return shown[0] - start


def one_size(n, d, shell, folder):
    rng = np.random.default_rng([n, d])
    print(f"\nn = {n:,}, d = {d}")
    for label, data, noise in noises(truth(n, d, rng), rng):
        show(f"default, {label}", partial(dl.deconvolve, data, noise))
        show(f"kernel, {label}", partial(dl.deconvolve, data, noise, method="kernel"))
        if label == "Normal":
            y, law = data, noise
    show("pointwise", partial(dl.deconvolve, y, law, method="pointwise"))
    kernel, fit = dl.deconvolve(y, law, method="kernel"), dl.deconvolve(y, law)
    points, levels = truth(POINTS, d, rng).squeeze(), rng.random(POINTS)
    show("kernel, refit at another bandwidth", lambda: kernel.refit(bandwidth=1.2 * kernel.bandwidth))
    show("refit at another noise size", lambda: fit.refit(noise_factor=rng.uniform(0.8, 1)))
    show("band", lambda: fit.band(rng=1))
    show("cdf at a million points", lambda: fit.cdf(points))
    show("ppf at a million levels", lambda: fit.marginal(0).ppf(levels))
    show("a million draws", lambda: fit.rvs(POINTS, 1))
    print(f"{'first picture':44}{1e3 * np.median([first_picture(shell, y) for _ in range(3)]):12,.1f} ms")
    show("refit and report", lambda: fit.refit(noise_factor=rng.uniform(0.8, 1)).to_html(folder / "report.html"))
    if d < 3 or n <= 10**6:  # Beyond that it takes minutes.
        show("KDEpy", lambda: kdepy(y))
    if n <= 10**5:
        taken = seconds(lambda: mixture_peer.fit(y, SD, 4))
        print(f"{'pygmmis, 1 to 4 components':44}{1e3 * taken:12,.1f} ms")


def table(arguments):
    shell = notebook()
    with tempfile.TemporaryDirectory() as folder:
        for n in arguments.rows:
            for d in (1, 2, 3):
                one_size(n, d, shell, Path(folder))


def large(_):
    rng, law = np.random.default_rng(0), dl.Normal(sd=SD)
    with tempfile.TemporaryDirectory() as folder:
        y = np.lib.format.open_memmap(Path(folder) / "y.npy", "w+", float, (10**8,))
        for start in range(0, len(y), POINTS):
            y[start : start + POINTS] = truth(POINTS, 1, rng)[:, 0] + law.rvs(POINTS, rng)
        for n in (10**7, 3 * 10**7, 10**8):
            show(f"memory map, n = {n:,}", lambda n=n: dl.deconvolve(y[:n], law))
        for n in (10**7, 3 * 10**7, 10**8):
            lazy = da.random.default_rng(0).normal(0, 2, n, chunks=2 * POINTS)
            show(f"Dask, drawn anew in each pass, n = {n:,}", lambda lazy=lazy: dl.deconvolve(lazy, law))
            bars = da.random.default_rng(1).uniform(0.3, 1.5, n, chunks=2 * POINTS)
            errors = da.random.default_rng(2).normal(0, 1, n, chunks=2 * POINTS)
            show("    with error bars", partial(dl.deconvolve, lazy + bars * errors, dl.Normal(sd=bars)))


def ashr(rscript, rows, folder):
    """The processor time of ashr's default fit, the second time that it is run; NaN without it."""
    rows.to_csv(path := folder / "effects.csv")
    code = "d <- read.csv(commandArgs(TRUE)); for (k in 1:2) t <- system.time(ashr::ash(d$y, d$se)); cat(sum(t[1:2]))"
    if not shutil.which(rscript):
        return np.nan
    done = subprocess.run([rscript, "-e", code, str(path)], capture_output=True, text=True, check=False)
    return np.nan if done.returncode else float(done.stdout)


def by_groups():
    """Ten columns of two days each, by sixteen groups, with a survey's intervals: as large as a cycle of NHANES."""
    rng, n = np.random.default_rng(0), 6500
    usual = rng.lognormal(6, 0.4, (10, n, 1))
    days = {f"nutrient {j}": x * rng.gamma(3 + j, 1 / (3 + j), (n, 2)) for j, x in enumerate(usual)}
    design = {
        "weights": rng.lognormal(0, 0.8, n),
        "strata": rng.integers(15, size=n),
        "clusters": rng.integers(2, size=n),
    }
    return [dl.deconvolve(each, "replicates", groups=np.arange(n) % 16, **design).compare() for each in days.values()]


@threadpool_limits.wrap(limits=1)
def targets(arguments):
    """Each figure is the median over several signals, beside the greatest."""
    cpu, rng, shell = partial(seconds, budget=0, clock=time.process_time), np.random.default_rng(1), notebook()

    def line(label, times, target, peer=None):
        figures, unit, form = (
            (1e3 * np.array(times), "ms", "9.0f") if peer is None else (np.divide(times, peer), "×", "9.2f")
        )
        beside = "" if peer is None else f"  ({1e3 * np.median(times):.0f} ms over {1e3 * np.median(peer):.0f})"
        print(f"{label:50}{np.median(figures):{form}}{np.max(figures):{form}}{target:>8} {unit}{beside}", flush=True)

    def refit(fit):
        return cpu(lambda: fit.refit(noise_factor=rng.uniform(0.7, 1)))

    print(f"{'':50}{'median':>9}{'most':>9}{'target':>8}")
    times, n = [], POINTS
    for signal in list(signals.HELD_OUT.values())[::2]:
        x, sd = signal.rvs(n, rng), signal.sd / 2
        y, bars, law = rng.normal(x, sd), sd * rng.lognormal(0, 0.4, n), dl.Normal(sd=sd)
        cases = (y, law), (rng.normal(x, bars), dl.Normal(sd=bars)), (rng.normal(x, sd, (2, n)).T, "replicates")
        cases += (y[:1000], law), (cases[2][0][:500], "replicates")
        fits = [cpu(partial(dl.deconvolve, *case)) for case in cases]
        picture = min(first_picture(shell, y * (SD / sd), time.process_time) for _ in range(2))
        times.append([cpu(partial(kdepy, y)), *fits, refit(dl.deconvolve(y, law)), picture])
    peer, stated, with_bars, repeated, few, few_repeated, refits, pictures = np.transpose(times)
    line("10⁶ rows, a stated law, over KDEpy", stated, 1.5, peer)
    line("    with error bars", with_bars, 5, peer)
    line("    with two replicates", repeated, 10, peer)
    line("1,000 rows, a stated law", few, "")
    line("500 rows of two replicates", few_repeated, "")
    line("A refit at another noise size, 10⁶ rows", refits, 100)
    line("A cell's first picture, 10⁶ rows", pictures, 700)
    times = []
    for name, signal in signals.HELD_OUT_2D.items():
        y, laws = signals.sample(name, "gaussian", 0.5, 10**4, 1)[1], [dl.Normal(sd=sd / 2) for sd in signal.sd]
        times.append([cpu(partial(dl.deconvolve, y, laws)), refit(dl.deconvolve(y, laws))])
    line("Two columns, 10⁴ rows", np.transpose(times)[0], 250)
    line("    a refit at another noise size", np.transpose(times)[1], 300)
    with tempfile.TemporaryDirectory() as name:
        folder, tests = Path(name), [field.sample("effects", (kind, 10**4), 0) for kind in field.TRUTHS["effects"]]
        peer = [ashr(arguments.rscript, rows, folder) for rows in tests]
        line(
            "10⁴ effects with bars, over ashr", [cpu(partial(field.fit, "effects", rows)) for rows in tests], 0.05, peer
        )
        y, groups = truth(10**4, 1, rng) + rng.normal(0, SD, (10**4, 1)), np.arange(10**4) % 20
        report = cpu(lambda: dl.deconvolve(y, dl.Normal(sd=SD), groups=groups).to_html(folder / "report.html"))
        line("A fit and report with 20 groups", [report], 2000)
    line("Ten nutrients by 16 groups, with survey intervals", [cpu(by_groups)], 10_000)
    wide = partial(dl.deconvolve, rng.normal(0, 2, (200, 10**4)), dl.Normal(sd=SD), method="kernel", independent=True)
    line("10,000 independent columns of 200 rows, kernel", [cpu(wide)], 15_000)


def imports(_):
    for step in ("import deconv_lab", "import deconv_lab; deconv_lab.deconvolve"):
        code = f"import numpy, time; start = time.perf_counter(); {step}; print(time.perf_counter() - start)"
        times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
        print(f"{step:44}{1e3 * np.median(times):12,.1f} ms beyond NumPy")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, peers, table, large, imports)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", nargs="+", type=int, default=[10**3, 10**5, 10**7])
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)
