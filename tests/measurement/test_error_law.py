import numpy as np
import pytest
from scipy import special, stats

from deconv_lab.measurement import error_law
from deconv_lab.measurement.adjustment import NO_ADJUSTMENT
from deconv_lab.measurement.standardisation import BoxCox


def readings(n, occasions):
    rng = np.random.default_rng(0)
    table = np.exp(rng.normal(0, 0.6, (n, 1)) + rng.gamma(6, 0.12, (n, occasions)))
    table[:, 1:][rng.random((n, occasions - 1)) < 0.2] = np.nan
    table = table[np.argsort(np.nanmean(table, axis=1))]
    return error_law.Readings(table, np.ones(n), 0, np.zeros(table.shape), NO_ADJUSTMENT, np.zeros((n, occasions, 0)))


def integrated(model, table, theta):
    """Each row's log likelihood, by a fine sum over its value."""
    x, sd = np.linspace(-6, 6, 2001), np.exp(theta[1])
    logits, means, logs = theta[model.mixture].reshape(3, -1, 1)
    widths = np.hypot(np.exp(logs), 0.3 * np.median(sd / np.sqrt(np.isfinite(table).sum(axis=1))))
    prior = (special.softmax(logits) * stats.norm.pdf(x, means, widths)).sum(axis=0)
    z = (special.boxcox(table / model.median, theta[0]) * model.median / model.unit) - theta[model.first_shift :]
    densities = np.interp((z[..., None] - x) / sd, *error_law.density(error_law.shares(theta), 0)) / sd
    jacobians = (table / model.median) ** (theta[0] - 1)
    return np.log(np.trapezoid(np.nanprod(densities * jacobians[..., None], axis=1) * prior, x))


def test_the_likelihood_and_its_scores_match_a_plain_integral():
    rows = readings(300, 3)
    model = error_law.estimate(rows, BoxCox(0.2), np.arange(3))
    theta, (likelihood, scores) = model.parameters, model.scores(rows, model.parameters)
    plain = integrated(model, rows.table, theta)
    assert np.std(likelihood - plain) < 0.002
    assert abs(np.mean(likelihood - plain)) < 0.01
    slopes = np.transpose([integrated(model, rows.table, theta + step) - plain for step in 1e-4 * np.eye(len(theta))])
    assert np.abs(scores - slopes / 1e-4).mean(axis=0) == pytest.approx(0, abs=0.05)


def test_rows_in_cells_give_the_fit_of_the_rows_themselves():
    rows = readings(12_000, 2)
    model = error_law.estimate(rows, BoxCox(0), np.arange(2))
    cells = model.in_cells(rows)
    assert len(cells.table) < len(rows.table) / 4
    assert cells.weights.sum() == pytest.approx(12_000)
    by_cells, by_rows = model.fitted(cells, 8), model.fitted(rows, 8)
    own = np.r_[1:10, -2, -1]
    assert (np.abs(by_cells.parameters - by_rows.parameters)[own] < 0.3 * by_rows.standard_errors(own)).all()
