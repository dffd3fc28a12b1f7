import base64
import csv
import html
import io
import json
import os
import re

import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl
from deconv_lab import charts
from deconv_lab.report import downloads as tables
from deconv_lab.report import methods, reader
from deconv_lab.report.html import render
from deconv_lab.report.privacy import FEWEST, PrivateScene

NOISE = dl.Laplace(sd=0.4)


def readings(n=800, d=1):
    rng = np.random.default_rng(1)
    return rng.normal(10, 1, (n, d)) + rng.laplace(scale=0.28, size=(n, d))


def unpacked(page):
    """The page with its pictures and downloads decoded."""
    return re.sub(r";base64,([\w+/=]+)", lambda match: "," + base64.b64decode(match[1]).decode(), page)


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (1, {"method": "pointwise"}),
        (1, {"method": "likelihood", "groups": np.arange(800) % 2}),
        (3, {"independent": True}),
        (3, {}),
    ],
)
def test_every_kind_of_fit_has_a_whole_report(d, options):
    fit = dl.deconvolve(readings(d=d), NOISE, **options)
    page = render(fit)
    sections = ["finding", "table", "figures", "checks", "methods", "settings", "download"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    assert fit.headline() in html.unescape(page)
    assert page.count("<img ") >= len(charts.catalogue.builders(fit))
    assert len(page.encode()) < 1.5e6
    series = json.loads(re.search(r'id="curves">(.*?)</script>', page)[1])
    assert len(series) == d * (1 + len(fit.groups))
    assert all(len(each["stops"]) > 5 for each in series[:d])


def test_a_doubt_stands_beside_the_finding():
    fit = dl.deconvolve(readings(), dl.Normal(sd=1))
    finding = html.unescape(render(fit).partition('<section id="table">')[0])
    assert fit.checks.concerns[0] in finding


def test_holds_no_reading():
    y = readings()[:, 0] * 1000
    y[:2] = 987654321.0, -24681357.0
    sd, weights = np.linspace(300.123, 500.456, len(y)), np.linspace(1.0719, 2.0383, len(y))
    page = unpacked(render(dl.deconvolve(y, dl.Laplace(sd=sd), weights=weights)))
    page = re.sub(r'(?s)\s(d|x|y|transform|width|height)="[^"]*"', "", page)  # Places on the page.
    numbers = np.array([float(text.replace(",", "")) for text in re.findall(r"-?\d+(?:,\d{3})*(?:\.\d+)?", page)])
    for secret in [*y[:2], y[2:].min(), y[2:].max(), y.mean(), sd[0], weights[0]]:
        assert not np.isclose(numbers, secret, rtol=2e-5, atol=0).any()
    assert "2 rows far outside" in page


@pytest.mark.parametrize("n", [25, 800])
def test_no_bin_singles_out_a_reading(n):
    y = np.round(10 * readings(n)[:, 0])
    counts, _ = np.histogram(y, PrivateScene(dl.deconvolve(y, dl.Normal(sd=2))).edges(0, 160))
    assert len(counts) > 1
    assert counts.min() >= FEWEST


@pytest.mark.parametrize("d", [1, 2])
def test_slider_stops_are_refits(d):
    y = np.exp(readings(d=d) / 4)
    y[0] = 1e30
    fit = dl.deconvolve(y, dl.Laplace(sd=0.1), transform="log", noise_scale="transformed")
    series = reader.series(PrivateScene(fit))[-1]
    wide = fit.refit(bandwidth=2 * fit.bandwidth).marginal(-1)
    stop = series["stops"][series["start"] + 4]
    assert float(stop["bandwidth"]) == pytest.approx(wide.bandwidth[0], rel=0.01)
    np.testing.assert_allclose(stop["shares"], wide.cdf(series["x"]), atol=2e-5 if d == 1 else 0.015)


def test_the_call_reproduces_the_fit():
    data, weights = readings(), np.arange(800) % 3
    options = {"support": (0, np.inf), "kernel": dl.HigherOrder(4), "noise_factor": 0.9, "units": 'in "x"'}
    fit = dl.deconvolve(data, dl.Gamma(shape=2, scale=0.2), weights=weights, bandwidth=np.array([0.3]), **options)
    names = {"data": data, "weights": weights}
    exec(methods.call(fit), names)
    assert names["fit"].cdf(9.0) == fit.cdf(9.0)
    assert "Gamma(shape=2" in methods.paragraph(fit)
    assert "set by the analyst" in methods.paragraph(fit)


def test_downloads_match_the_fit_and_hold_no_formula():
    fit = dl.deconvolve(pd.DataFrame(readings(d=2), columns=["=A1", 'a,"b";@c']), NOISE)
    heading, *rows = csv.reader(io.StringIO(tables.joint(PrivateScene(fit))))
    assert heading == ["'=A1", 'a,"b";\'@c', "cdf", "pdf"]
    grid = np.array(rows, dtype=float)
    np.testing.assert_allclose(grid[:, 2], fit.cdf(grid[:, :2]), atol=1e-5)
    assert set(pd.read_csv(io.StringIO(tables.margins(PrivateScene(fit))))["column"]) == set(heading[:2])


def test_a_failed_write_leaves_the_earlier_report(tmp_path, monkeypatch):
    fit, path = dl.deconvolve(readings(), NOISE), tmp_path / "report.html"
    path.write_text("earlier")
    path.chmod(0o600)
    mode = path.stat().st_mode

    def full(_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        fit.to_html(path)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "earlier")]
    assert fit.to_html(path).read_text(encoding="utf-8").startswith("<!doctype html>")
    assert path.stat().st_mode == mode
    with pytest.raises(FileNotFoundError, match="no folder"):
        fit.to_html(tmp_path / "absent" / "report.html")
    with pytest.raises(IsADirectoryError, match="not a file"):
        fit.to_html(tmp_path)
