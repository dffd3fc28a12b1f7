"""Time and peak memory through every door, with the peers in the same run.

    python benchmarks/speed.py [peers] [table] [large] [imports] [--rows 1000 100000]

Times are the median wall time of warm runs. Memory is the peak of what Python and NumPy allocate beyond the data, in a
run of its own. "first picture" is the whole cell up to the panel's live picture, in the kernel; panel_latency.py adds
the browser.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import dask.array as da
import mixture_peer
import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from KDEpy import FFTKDE

import deconv_lab as dl

SD = 1.1
POINTS = 10**6


def seconds(job, budget=0.5):
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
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
    rng = np.random.default_rng(0)
    for n, d in ((10**3, 1), (10**6, 1), (10**6, 2), (10**6, 3)):
        for law in (dl.Normal(sd=SD), dl.Laplace(sd=SD)):
            y = truth(n, d, rng) + law.rvs(n * d, rng).reshape(n, d)
            jobs = (lambda y=y, law=law: dl.deconvolve(y, law), lambda y=y: kdepy(y))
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


def first_picture(shell, y):
    shell.user_ns["y"] = y
    shown, publish = [], shell.display_pub.publish
    shell.display_pub.publish = lambda *_, **__: shown.append(time.perf_counter())
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell_magic("deconv", "fit --panel panel", f"data = y\nnoise = Normal(sd={SD})")
    shell.display_pub.publish = publish
    shell.user_ns.pop("panel").close()
    return shown[0] - start


def one_size(n, d, shell, folder):
    rng = np.random.default_rng([n, d])
    print(f"\nn = {n:,}, d = {d}")
    for label, data, noise in noises(truth(n, d, rng), rng):
        show(f"kernel, {label}", lambda data=data, noise=noise: dl.deconvolve(data, noise))
        if label == "Normal":
            y, law = data, noise
    for method in ("pointwise", "likelihood"):
        alone = method == "likelihood" and d > 2
        show(method + ", independent" * alone, lambda m=method, a=alone: dl.deconvolve(y, law, method=m, independent=a))
    fit, points, levels = dl.deconvolve(y, law), truth(POINTS, d, rng).squeeze(), rng.random(POINTS)
    show("refit at another bandwidth", lambda: fit.refit(bandwidth=1.2 * fit.bandwidth))
    show("band", lambda: fit.band(rng=1))
    show("cdf at a million points", lambda: fit.cdf(points))
    show("ppf at a million levels", lambda: fit.marginal(0).ppf(levels))
    show("a million draws", lambda: fit.rvs(POINTS, 1))
    print(f"{'first picture':44}{1e3 * np.median([first_picture(shell, y) for _ in range(3)]):12,.1f} ms")
    show("report", lambda: fit.refit().to_html(folder / "report.html"))
    if d < 3 or n <= 10**6:  # Beyond that it takes minutes.
        show("KDEpy", lambda: kdepy(y))
    if n <= 10**5:
        taken = seconds(lambda: mixture_peer.fit(y, SD, 4))
        print(f"{'pygmmis, 1 to 4 components':44}{1e3 * taken:12,.1f} ms")


def table(rows):
    shell = InteractiveShell.instance()
    shell.kernel = None  # The magic makes a panel only for a front end that has a kernel.
    shell.run_line_magic("load_ext", "deconv_lab")
    with tempfile.TemporaryDirectory() as folder:
        for n in rows:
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


def imports(_):
    for step in ("import deconv_lab", "import deconv_lab; deconv_lab.deconvolve"):
        code = f"import numpy, time; start = time.perf_counter(); {step}; print(time.perf_counter() - start)"
        times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
        print(f"{step:44}{1e3 * np.median(times):12,.1f} ms beyond NumPy")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, table, large, imports)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", nargs="+", type=int, default=[10**3, 10**5, 10**7])
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.rows)
