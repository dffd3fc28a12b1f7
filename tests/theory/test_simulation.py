import math

import joblib
import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.theory.signals import Signal, Truth
from deconv_lab.theory.study import ORACLE, Study

NOISE = dl.Laplace(sd=0.5)


def quick(signal=None, noise=NOISE, sizes=(100, 400), methods="kernel", **options):
    options = {"repeats": 3, "oracle": False, "progress": False} | options
    return dl.simulate(stats.gamma(2) if signal is None else signal, noise, sizes, methods, **options)


@pytest.fixture(scope="module")
def study():
    return quick(sizes=(200, 2000, 20_000), repeats=8, oracle=True)


def test_risk_falls_near_the_theorys_slope_and_the_oracle_is_never_beaten(study):
    assert study.methods == ("kernel", ORACLE)
    assert study.theory_slope == -dl.theory.cdf_rate(2, 2).exponent
    assert -0.6 < study.slopes.loc["kernel", "slope"] < -0.25
    assert (study.errors[1] <= study.errors[0]).all()
    assert 1 < study.table.loc[("kernel", 2000), "over oracle"] < 1.6
    assert study.table.loc[("kernel", 200), "bandwidth"] > study.table.loc[("kernel", 20_000), "bandwidth"]


def test_it_shows_a_table_and_a_log_log_plot(study):
    (axes,) = study.plot().axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert any(np.array_equal(line.get_ydata(), study.risk[0]) for line in axes.lines)
    assert "<img" in study._repr_html_()
    assert ORACLE in repr(study)


def test_labels_stay_text():
    assert "<b>" not in quick(methods={"<b>$x": {}})._repr_html_()


def test_rows_needed_inverts_a_power_law():
    sizes = np.array([100, 400, 1600])
    errors = np.repeat(sizes[None, :, None] ** -0.5, 2, axis=2)
    study = Study("cdf", ("kernel",), sizes, errors, errors[..., None], np.ones(1), -0.5)
    assert study.slopes.loc["kernel", "slope"] == pytest.approx(-0.5)
    for rows in 30, 100, 250, 1600, 10_000:
        assert study.rows_needed(rows**-0.5) == pytest.approx(rows, abs=1)
    for error, words in (0.001, "larger sizes"), (5, "smaller sizes"), (-1, "positive"):
        with pytest.raises(ValueError, match=words):
            study.rows_needed(error)


def test_a_sample_depends_only_on_the_seed_and_its_size():
    errors = quick().errors
    assert np.array_equal(quick(sizes=[400], repeats=4).errors[:, 0, :3], errors[:, 1])
    assert not np.array_equal(quick(rng=1).errors, errors)
    assert quick(n_jobs=2).errors == pytest.approx(errors, rel=1e-9)


def test_it_runs_on_a_dask_cluster():
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, scheduler_port=0) as client:
        with joblib.parallel_config(backend="dask"):
            errors = quick(repeats=6).errors
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert errors == pytest.approx(quick(repeats=6).errors, rel=1e-9)


def test_progress_is_shown(capsys):
    quick(progress=True)
    assert "Simulating" in capsys.readouterr().err


@pytest.mark.parametrize("loss", ["cdf", "kolmogorov", "density"])
def test_every_method_under_every_loss(loss):
    study = quick(sizes=[2000], methods=["kernel", "pointwise", "likelihood"], loss=loss, repeats=2)
    assert (study.errors < 0.12).all()
    assert math.isnan(study.theory_slope) == (loss == "kolmogorov")
    assert np.isnan(study.table["bandwidth"]).tolist() == [False, False, True]


def test_two_columns_and_a_fit_as_the_signal():
    study = quick([stats.uniform(), stats.norm()], [dl.Laplace(sd=0.1), dl.NoNoise()], [300], repeats=2, oracle=True)
    assert study.theory_slope == -dl.theory.cdf_rate([1, math.inf], [2, 0]).exponent
    assert study.bandwidths.shape == (2, 1, 2, 2)
    pilot = dl.deconvolve(np.random.default_rng(0).normal(size=500), dl.NoNoise())
    assert quick(pilot, smoothness=2).risk.max() < 0.3


def gaussian(d, shift):
    knots = np.linspace(-7, 7, 701)
    factors = [stats.norm.pdf(knots, shift), stats.norm.pdf(knots)][:d]
    return Distribution.from_density([knots] * d, np.outer(*factors) if d == 2 else factors[0])


@pytest.mark.parametrize("signal", [stats.norm(), [(1, stats.norm()), (3, stats.norm())]])
def test_losses_against_closed_forms(signal):
    truth = Truth.of(Signal.read(signal), np.zeros(1))
    assert truth.error(gaussian(1, 0.3), "cdf") == pytest.approx(0.3, rel=1e-3)
    assert truth.error(gaussian(1, 0.3), "kolmogorov") == pytest.approx(2 * stats.norm.cdf(0.15) - 1, rel=1e-3)
    distance = math.sqrt((1 - math.exp(-(0.3**2) / 4)) / math.sqrt(math.pi))
    assert truth.error(gaussian(1, 0.3), "density") == pytest.approx(distance, rel=1e-3)


@pytest.mark.parametrize("signal", [[stats.norm(), stats.norm()], stats.multivariate_normal([0, 0])])
def test_losses_in_two_columns(signal):
    truth = Truth.of(Signal.read(signal), np.zeros(2))
    assert truth.error(gaussian(2, 0.3), "cdf") == pytest.approx(0.3 * truth.edges[1][-1], rel=5e-3)
    distance = math.sqrt((1 - math.exp(-(0.3**2) / 4)) / (2 * math.pi))
    assert truth.error(gaussian(2, 0.3), "density") == pytest.approx(distance, rel=5e-3)


@pytest.mark.parametrize(
    ("signal", "in_l1", "in_l2"),
    [
        (stats.uniform(), 1, 0.5),
        (stats.laplace(), 2, 1.5),
        (stats.gamma(3.5), 3.5, 3),
        (stats.cauchy(), math.inf, math.inf),
        ([(0.5, stats.norm()), (0.5, stats.expon())], 1, 0.5),
    ],
)
def test_smoothness_is_measured(signal, in_l1, in_l2):
    source = Signal.read(signal)
    edges = Truth.of(source, np.zeros(1)).edges
    assert (source.smoothness(edges, 1)[0], source.smoothness(edges, 2)[0]) == (in_l1, in_l2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"signal": stats.poisson(3)}, "continuous"),
        ({"signal": [1, 2, 3]}, "continuous"),
        ({"signal": [(-1, stats.norm())]}, "positive"),
        ({"signal": [(1, stats.norm()), (1, [stats.norm()] * 2)]}, "same columns"),
        ({"signal": [stats.norm()] * 4}, "up to 3"),
        ({"noise": "replicates"}, "one law"),
        ({"noise": dl.Normal(sd=[1, 2])}, "one law"),
        ({"noise": [NOISE, NOISE]}, "1 column"),
        ({"sizes": [10.5]}, "whole"),
        ({"sizes": [10**10]}, "GB"),
        ({"methods": []}, "methods"),
        ({"methods": "kernal"}, "kernel"),
        ({"repeats": 1}, "repeats"),
        ({"loss": "l7"}, "loss"),
        ({"smoothness": [1, 2]}, "smoothness"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        quick(**options)
