import contextvars
import sys
import threading
import time
import types

import numpy as np
import pytest

import deconv_lab as dl
from deconv_lab.data import progress

READINGS = np.random.default_rng(0).normal(0, 2, (600, 2))


def clocks_end():
    clocks = [thread for thread in threading.enumerate() if thread.name == "deconv_lab clock"]
    for clock in clocks:
        clock.join(10)
    return not any(clock.is_alive() for clock in clocks)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    assert clocks_end()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e-3)
    yield
    assert not progress._OPEN


@pytest.mark.parametrize(
    "ask",
    [lambda fit, _: fit.compare(), lambda fit, path: fit.to_html(path), lambda fit, _: fit.plot("groups")],
    ids=["compare", "report", "plot"],
)
def test_the_intervals_of_groups_are_counted(ask, capsys, tmp_path, monkeypatch):
    fit = dl.deconvolve(READINGS[:, 0], dl.Normal(sd=1), groups=np.arange(600) % 3)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_OPEN", [None])  # No clock, which would spin.
    ask(fit, tmp_path / "report.html")
    progress._OPEN.clear()
    assert "Drawing intervals:   0%" in capsys.readouterr().err


def test_one_long_fit_shows_a_clock_and_wipes_it(capsys):
    fit = dl.deconvolve(READINGS, dl.Normal(sd=1))
    shown = capsys.readouterr().err
    assert "\rFitting: " in shown and shown.endswith(" \r")
    fit.band()
    assert "\rDrawing intervals: " in capsys.readouterr().err


def test_a_clock_stops_with_an_error_and_is_silent_on_other_threads(capsys):
    with pytest.raises(ValueError, match="noise"):
        dl.deconvolve(READINGS, dl.Normal(sd=50))
    capsys.readouterr()
    assert clocks_end()
    worker = threading.Thread(target=progress.elapsed("Waiting")(time.sleep), args=[0.05])
    worker.start()
    worker.join()
    assert capsys.readouterr().err == ""


def test_a_clock_that_runs_on_prints_in_the_context_of_the_work_in_hand(monkeypatch):
    cell, seen, shown = contextvars.ContextVar("cell"), [], threading.Event()

    def write(text):
        if "Second" in text:
            seen.append(cell.get(None))
            shown.set()

    monkeypatch.setattr(sys, "stderr", types.SimpleNamespace(write=write, flush=lambda: None))
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.1)
    cell.set(1)
    progress.elapsed("First")(lambda: None)()
    cell.set(2)
    progress.elapsed("Second")(shown.wait)(10)
    assert set(seen) == {2}
