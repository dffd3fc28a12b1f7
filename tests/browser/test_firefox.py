"""The panel and the extension in Firefox, worked with the mouse."""

import json
import re

import nbformat
import pytest

import deconv_lab as dl
from tests.browser.bidi import firefox
from tests.browser.harness import IDLE, SOURCES, notebook_of

CELL = """%%deconv
data = dl.datasets.nhanes()[["systolic_1", "kcal_day1"]]
noise = [Normal(sd=4), Laplace(sd=300)]
method = "kernel"
threshold = [120, 2000]"""
HEADLINE = "document.querySelector('.dl-headline:not(.dl-provisional)')?.textContent"


def headline_with(tab, pattern):
    return tab.until(f"(text => new RegExp({json.dumps(pattern)}).test(text) && text)({HEADLINE} ?? '')").strip()


def test_a_grip_a_slider_and_a_box_are_written_to_the_cell(server, tmp_path):
    nbformat.write(notebook_of(["%load_ext deconv_lab", CELL]), server.root / "firefox.ipynb")
    with firefox(tmp_path / "profile") as tab:
        tab.open(server.workspace("firefox"), 1280, 1300)
        tab.until("window.jupyterapp?.restored.then(() => !document.getElementById('jupyterlab-splash'))")
        tab.evaluate("jupyterapp.commands.execute('docmanager:open', {path: 'firefox.ipynb'}).then(() => 0)")
        tab.until(IDLE)
        tab.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        headline_with(tab, "below 120 in")
        grip = ".dl-chart:nth-child(2) .dot"
        tab.until(f"document.querySelector('{grip}')?.getBoundingClientRect().width > 10")
        assert tab.evaluate("document.querySelector('[class^=deconv-still]').checkVisibility()") is False

        tab.drag(grip, 40)
        headline_with(tab, r"below 1[3-5]\d")
        tab.drag(".dl-noise .noUi-handle", -30)
        tab.until("document.querySelector('.dl-noise input').value < 0.8")
        tab.drag(".dl-chart .bqplot", -90, 80)
        headline_with(tab, "lie within")
        tab.click(".dl-write")
        tab.until("document.querySelector('.dl-message').textContent.includes('written into the cell')")
        shown, source = headline_with(tab, "lie within"), tab.evaluate(SOURCES)[1]
        tab.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        assert tab.errors == []

    settings = {}
    exec(source.removeprefix("%%deconv"), {"dl": dl, "Normal": dl.Normal, "Laplace": dl.Laplace}, settings)
    corners = zip(*settings.pop("box").values())
    assert settings["threshold"][0] > 125
    assert settings["noise_factor"] < 0.8
    share = float(re.match(r"[\d.]+", shown)[0]) / 100
    assert dl.deconvolve(**settings).prob(*map(list, corners)) == pytest.approx(share, abs=0.0051)
