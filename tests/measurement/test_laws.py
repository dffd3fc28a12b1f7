import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import deconv_lab as dl

LAWS = [
    dl.NoNoise(),
    dl.Normal(sd=0.7),
    dl.Normal(sd_minus=0.3, sd_plus=1),
    dl.Normal(cov=[[1, -0.6], [-0.6, 0.5]]),
    dl.Laplace(sd=0.7),
    dl.Laplace(scale=0.7),
    dl.Gamma(shape=1.5, scale=0.5),
    dl.SymmetricGamma(shape=0.2, scale=1),
    dl.ExpPower(shape=0.7, scale=0.3),
    dl.ExpPower(shape=1.6, scale=0.5, folds=3),
    dl.ExpPower(shape=2, scale=1),
    dl.StudentT(df=7, scale=0.6),
    dl.StudentT(df=3000, scale=0.6),
    dl.Uniform(width=2),
    dl.Correlated(mixing=[[1, 0], [0.5, -1]], laws=[dl.Laplace(sd=0.5), dl.Gamma(shape=2, scale=0.3)]),
    dl.FromSample(np.random.default_rng(0).gamma(2, 0.4, 20_000)),
    dl.FromSample(np.random.default_rng(0).gamma(2, 0.4, (20_000, 2)) @ [[1, 0.5], [0, 1]]),
]


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_draws_match_the_characteristic_function_and_moments(law):
    law = pickle.loads(pickle.dumps(law))
    draws = law.rvs(200_000, 1).reshape(200_000, -1)
    t = np.array([[0, 0], [0.4, 1], [-1.3, 0.5], [2.5, -1]])[:, : law.dimension]
    np.testing.assert_allclose(law.characteristic(*t.T), np.exp(1j * draws @ t.T).mean(axis=0), atol=0.007)
    np.testing.assert_allclose(law.mean, draws.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(law.cov, np.atleast_2d(np.cov(draws.T)), rtol=0.04, atol=1e-9)


@pytest.mark.parametrize("law", [law for law in LAWS[:11] if law.dimension == 1 and not law.supersmooth], ids=repr)
def test_beta_is_the_rate_of_decay(law):
    near, far = np.abs(law.characteristic(np.array([200, 2000])))
    assert np.log10(near / far) == pytest.approx(law.beta, abs=0.06)


def test_which_laws_are_supersmooth():
    assert [law.supersmooth for law in (dl.Normal(sd=1), dl.StudentT(df=2, scale=1), dl.Laplace(sd=1))] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("shape", [0.5, 1, 1.5, 1.99])
def test_exp_power_against_quadrature(shape):
    t = np.array([0.3, 2, 6, 30])
    exact = [2 * integrate.quad(stats.gennorm(shape).pdf, 0, np.inf, weight="cos", wvar=u, epsabs=1e-11)[0] for u in t]
    np.testing.assert_allclose(dl.ExpPower(shape=shape, scale=1).characteristic(t), exact, rtol=2e-3)


@pytest.mark.parametrize("known", [dl.Gamma(shape=1.5, scale=1e-9), dl.Normal(sd=30), dl.Uniform(width=1)], ids=repr)
def test_a_bare_characteristic_function_yields_its_moments_and_beta(known):
    law = dl.FromCharacteristic(known.characteristic)
    assert (law.mean[0], law.sd[0], law.beta) == pytest.approx(
        (known.mean[0], known.sd[0], known.beta), rel=0.01, abs=0
    )
    with pytest.raises(ValueError, match="cannot be sampled"):
        law.rvs(3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dl.Laplace(0.5), r"Laplace\(sd=...\) or Laplace\(scale=...\)"),
        (lambda: dl.Laplace(sd=1, scale=1), "one of these ways"),
        (lambda: dl.Normal(sd=-1), "at least 0"),
        (lambda: dl.Normal(sd=True), "one number"),
        (lambda: dl.Normal(cov=[[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: dl.Gamma(shape=1, scale=np.ones(9)), "scale must be one number"),
        (lambda: dl.ExpPower(shape=3, scale=1), "zeros"),
        (lambda: dl.FromCharacteristic(lambda t: 2 + 0 * t), "no characteristic function"),
        (lambda: dl.FromCharacteristic(lambda t: 1 if t == 0 else np.sin(t) / t), "array of frequencies"),
        (lambda: dl.FromSample([1, 2, 3]), "at least 10"),
        (lambda: dl.Correlated(mixing=np.eye(2), laws=[dl.NoNoise()]), "as many laws"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
