"""Standard errors from the draws, over those from a full refit for each jackknife replicate.

    python benchmarks/survey.py FILE

FILE is a CSV of NHANES with `age`, `weight_2day`, `stratum`, `psu`, and nutrients as `kcal1`, `kcal2` and so on.
"""

import sys

import numpy as np
import pandas as pd

import deconv_lab as dl


def main(path):
    table = pd.read_csv(path).query("age >= 20 and weight_2day > 0")
    weights, strata, clusters = table["weight_2day"], table["stratum"], table["psu"]
    units = table[["stratum", "psu"]].drop_duplicates().itertuples(index=False)
    replicates = pd.concat(
        [weights * np.where(strata == s, 2 * (clusters != c), 1) for s, c in units], axis=1, ignore_index=True
    )
    design = dl.ReplicateWeights(replicates, "jackknife")
    print(f"{'':10}{'mean':>8}{'sd':>8}{'10th':>8}{'median':>8}{'90th':>8}{'share':>8}")
    for name in ("kcal", "sodium", "calcium", "vit_a"):
        days = table[[f"{name}1", f"{name}2"]]
        fit = dl.deconvolve(days, "replicates", weights=weights, replicate_weights=design)

        def statistics(d, cut=fit.threshold[0]):
            return np.r_[d.mean(), d.std(), d.ppf([0.1, 0.5, 0.9]), d.cdf(cut)]

        refits = np.array([statistics(dl.deconvolve(days, "replicates", weights=replicates[k])) for k in replicates])
        _, low, high = fit.interval(statistics, level=0.6827)
        ratios = (high - low) / 2 / np.sqrt(np.square(refits - statistics(fit)).sum(axis=0) / 2)
        print(f"{name:10}" + "".join(f"{ratio:8.2f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
