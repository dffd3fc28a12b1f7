"""Each quantity with its own kind of noise."""

import pickle

import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl

N = 1500
RNG = np.random.default_rng(0)
Z = (RNG.standard_normal((N, 1)) + RNG.standard_normal((N, 4))) / np.sqrt(2)
BARS = pd.Series(RNG.uniform(0.4, 1, N))
TRUTH = pd.DataFrame({"sbp": Z[:, 0], "age": Z[:, 1], "mass": Z[:, 2], "salt": np.exp(Z[:, 3] / 2 + 0.4**2 / 2)})
DATA = {
    "sbp": pd.DataFrame(Z[:, :1] + RNG.standard_normal((N, 3))).mask(RNG.random((N, 3)) < 0.3),
    "age": TRUTH["age"].sample(frac=1, random_state=0),
    "mass": Z[:, 2] + BARS * RNG.standard_normal(N),
    "salt": pd.DataFrame(np.exp(Z[:, 3:] / 2 + 0.4 * RNG.standard_normal((N, 2)))),
}
NOISE = {"age": dl.NoNoise(), "mass": dl.Normal(sd=BARS), "sbp": "replicates", "salt": dl.Replicates()}


def fitted(names, **options):
    return dl.deconvolve({name: DATA[name] for name in names}, {name: NOISE[name] for name in names}, **options)


@pytest.mark.parametrize(
    "names",
    [["sbp", "age"], ["mass", "salt"], ["age", "mass"], ["sbp", "age", "mass", "salt"]],
    ids=str,
)
def test_joint_fits_recover_the_truth(names):
    fit, truth = fitted(names), TRUTH[names]
    assert fit.names == tuple(names)
    assert fit.mean() == pytest.approx(truth.mean().to_numpy(), abs=0.05)
    assert fit.cov() == pytest.approx(truth.cov().to_numpy(), abs=0.1)
    table = fit.posterior(0.9).sort_index()
    held = ((table["lower"] - 0.01 < truth) & (truth < table["upper"] + 0.01)).mean()
    assert held.drop("age", errors="ignore").to_numpy() == pytest.approx(0.9, abs=0.03)
    new = fit.predict({name: DATA[name] for name in names[::-1]}, {name: NOISE[name] for name in names})
    assert new["mean"].sort_index().to_numpy() == pytest.approx(table["mean"].to_numpy(), nan_ok=True, abs=0.02)


def test_independent_columns_are_as_each_alone():
    fit = fitted(["mass", "salt", "age"], independent=True)
    for name in ("mass", "salt"):
        assert fit.marginal(name).std() == pytest.approx(dl.deconvolve(DATA[name], NOISE[name]).std())
    assert [bool(each) for each in fit.transforms] == [False, True, False]
    assert fit.noise["salt"].sd == pytest.approx(0.4, abs=0.03)


def test_groups_refits_the_kernel_method_and_the_report(tmp_path):
    fit = pickle.loads(pickle.dumps(fitted(["sbp", "age"], groups=np.arange(N) % 2)))
    assert fit.groups[1].std() == pytest.approx(1, abs=0.1)
    assert fit.cross_check.cdf([0, 0]) == pytest.approx(1 / 3, abs=0.03)
    assert fit.refit(noise={"sbp": "replicates", "age": dl.Normal(sd=0.6)}, groups=None).std()[1] == pytest.approx(
        0.8, abs=0.05
    )
    page = fit.refit(groups=None).to_html(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "sbp: learned from replicates, age: NoNoise()" in page


def test_a_frame_with_named_bars():
    frame = TRUTH[["age"]].assign(mass=DATA["mass"], e=BARS)
    fit = dl.deconvolve(frame, {"mass": dl.Normal(sd="e"), "age": dl.NoNoise()}, independent=True)
    assert fit.std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"sbp": "replicates"}, "no entry for 'age'"),
        ({"sbp": "replicates", "age": dl.NoNoise(), "bmi": dl.NoNoise()}, "noise names 'bmi'"),
        ({"sbp": "repeats", "age": dl.NoNoise()}, "must be 'replicates' or a law"),
        ({"sbp": dl.NoNoise(), "age": dl.NoNoise()}, r"data\['sbp'\] has 3 columns"),
        ({"sbp": "replicates", "age": "replicates"}, r"data\['age'\] has only one"),
        ({"sbp": "replicates", "age": dl.Poisson()}, "fit 'age' alone"),
    ],
)
def test_mistakes_are_named(noise, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.deconvolve({name: DATA[name] for name in ("sbp", "age")}, noise)
