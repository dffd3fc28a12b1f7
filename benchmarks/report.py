"""The time to write a report, and its size: python benchmarks/report.py

"First" is a fit that has shown nothing yet, so the time includes its intervals. "Again" is one that has them already,
as after its panel or summary. Times are seconds of processor time, with the libraries loaded.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import deconv_lab as dl


def cases():
    survey, rng, noise = dl.datasets.nhanes(), np.random.default_rng(0), dl.Laplace(scale=0.4)
    days = {name: survey[[f"{name}_day1", f"{name}_day2"]] for name in ("kcal", "protein")}

    def clusters(n, d):
        return rng.normal(size=(n, d)) + 2 * rng.integers(2, size=(n, 1)) + rng.laplace(0, 0.4, (n, d))

    yield "NHANES energy", dl.deconvolve(days["kcal"], "replicates")
    yield "NHANES energy, by sex", dl.deconvolve(days["kcal"], "replicates", groups=survey["sex"])
    yield "NHANES energy and protein", dl.deconvolve(days, "replicates")
    for method, most in (("kernel", 4), ("pointwise", 3), ("likelihood", 2)):
        for d in range(1, most + 1):
            yield f"{method}, {d}-D, 5,000 rows", dl.deconvolve(clusters(5000, d), noise, method=method)
    yield "kernel, 1-D, 10⁶ rows", dl.deconvolve(clusters(10**6, 1), noise, method="kernel")
    yield "kernel, 2-D, 10⁶ rows", dl.deconvolve(clusters(10**6, 2), noise, method="kernel")
    yield "10 independent columns", dl.deconvolve(clusters(5000, 10), noise, independent=True)


def timed(fit, path):
    start = time.process_time()
    fit.to_html(path)
    return time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        dl.deconvolve(np.random.default_rng(1).normal(size=(300, 2)), dl.Laplace(sd=0.3)).to_html(path)
        print("| Fit | First (s) | Again (s) | Size (kB) |\n|---|---|---|---|")
        for name, fit in cases():
            first, again = timed(fit, path), timed(fit, path)
            print(f"| {name} | {first:.1f} | {again:.1f} | {path.stat().st_size / 1000:.0f} |", flush=True)


if __name__ == "__main__":
    main()
