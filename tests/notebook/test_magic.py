"""The magic, its completion and the extension's questions, in a real IPython shell."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import deconv_lab as dl
from deconv_lab.notebook import bridge
from deconv_lab.notebook.parsing import PARAMETERS, Line, parse_line

BODY = 'data = table["mass"]\nnoise = Laplace(sd=0.4)'


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell puts its own there.
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(400, 1)) + rng.laplace(scale=0.28, size=(400, 2))
    shell.user_ns["table"] = pd.DataFrame(readings, columns=["mass", "mass again"]).assign(site="north")
    shell.run_cell("%load_ext deconv_lab").raise_error()
    yield shell
    InteractiveShell.clear_instance()


def run(shell, source, cell="a"):
    shell.run_cell(source, cell_id=cell).raise_error()
    return shell.user_ns


def ask(name, **args):
    return bridge.answer(json.dumps({"name": name, "args": args})).data


def test_gives_the_functions_result_and_leaks_nothing_else(shell):
    before = set(shell.user_ns)
    names = run(shell, f"%%deconv mine --quiet\n_h = 0.3\n{BODY}\nbandwidth = [_h for _ in range(1)]")
    assert {name for name in set(names) - before if not name.startswith("_i")} == {"mine"}
    expected = dl.deconvolve(names["table"]["mass"], dl.Laplace(sd=0.4), bandwidth=0.3)
    assert names["mine"].cdf(0.3) == expected.cdf(0.3)


def test_only_what_the_body_assigns_is_an_argument(shell):
    run(shell, "bandwidth, penalty = 9.0, 2.0")
    fit = run(shell, f"%%deconv --quiet\nfrom math import sqrt\n{BODY}\npenalty = penalty")["fit"]
    assert fit.options["penalty"] == 2
    assert "bandwidth" not in fit.options


def test_our_laws_shadow_other_classes_but_not_data(shell):
    run(shell, "from statistics import NormalDist as Normal\nGamma = table['mass']")
    assert run(shell, "%%deconv --quiet\ndata = Gamma\nnoise = Normal(sd=0.3)")["fit"].n == 400


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"\n{BODY}\nbandwith = 1", "did you mean 'bandwidth'"),
        (f"\n{BODY}\nx = 1", "underscore: _x"),
        (f"\n{BODY}\nmethod = likelihood", 'quotation marks: "likelihood"'),
        (f"\n{BODY}\nmethod = 'best'", "likelihood"),
        ("\ndata = table['mass']", "must assign noise"),
        ("\nnoise = 'replicates'", "must assign data"),
        ("\ndata = tabel['mass']", "did you mean 'table'"),
        ("\ndata = table[['mas', 'mass']]", "no column 'mas': did you mean 'mass'"),
        ("\ndata = table['mass']\nnoise = normal(sd=1)", "did you mean 'Normal'"),
        ("\ndata = table['mass']\nnoise = Laplace(1)", "Line 3: noise = Laplace(1)"),
        ("\ndata = (1,\n", "plain Python"),
        ("\ndata = table['site']\nnoise = NoNoise()", "site"),
        (f" --quite\n{BODY}", "did you mean '--quiet'"),
        (f" bandwidth=1\n{BODY}", "cell's body"),
        (f" fit --bandwidth 1\n{BODY}", "cell's body"),
        (f" 2fit\n{BODY}", "cannot name a variable"),
        (f" --report data.csv\n{BODY}", "must end in .html"),
        (f" --report 'a.html\n{BODY}", "quotation mark"),
        (f" --quiet --panel p\n{BODY}", "no panel"),
        (f" --quiet --report absent/a.html\n{BODY}", "The result is in fit"),
    ],
)
def test_a_mistake_is_a_short_usage_error(shell, capsys, source, words):
    with pytest.raises(UsageError) as error:
        run(shell, f"%%deconv{source}")
    assert words in str(error.value)
    assert len(str(error.value)) < 450
    assert "Traceback" not in "".join(capsys.readouterr())


def test_first_line():
    assert parse_line("") == Line("fit", None, False, None)
    assert parse_line(r'a --report "C:\my #1\b.html" --quiet  # why not') == Line("a", r"C:\my #1\b.html", True, None)


def test_report_flag(shell, tmp_path):
    run(shell, f"%%deconv --quiet --report 'my report.html'\n{BODY}")
    assert "mass" in (tmp_path / "my report.html").read_text(encoding="utf-8")


def test_help_page_names_every_argument_and_law(shell):
    page = shell.object_inspect("%%deconv")["docstring"]
    assert [word for word in [*PARAMETERS, "--report", "Laplace(sd, scale)", "FromSample("] if word not in page] == []


def completions(shell, text):
    with provisionalcompleter():
        return [text[: c.start] + c.text for c in shell.Completer.completions(text, len(text))]


@pytest.mark.parametrize(
    ("typed", "rest"),
    [
        (" fit --rep", "ort"),
        ("\nbandw", "idth = "),
        ("\nmethod = 'lik", "elihood"),
        ('\nkernel = "flat-', "top"),
        ("\nnoise = ", '"replicates"'),
        ("\nnoise = Lap", "lace"),
        ("\nnoise = [\n  Normal(sd=1),  # it's small\n  Stu", "dentT"),
        ("\nnoise = Gamma(shape=2, sc", "ale="),
        ('\ndata = table[["mass", "mass a', "gain"),
        ("\ndata = tab", "le"),
    ],
)
def test_completes(shell, typed, rest):
    shell.Completer.use_jedi = False
    assert f"%%deconv{typed}{rest}" in completions(shell, f"%%deconv{typed}")


def test_completion_keeps_to_its_place(shell):
    shell.Completer.use_jedi = False
    assert completions(shell, "bandw") == []
    assert completions(shell, "%%deconv\nbandwidth = 1\nbandw") == []
    assert completions(shell, "%%deconv\n# bandw") == []


def test_written_cell_reproduces_the_refit(shell):
    fit = run(shell, f"%%deconv --quiet\n{BODY}\npenalty = 2  # mine")["fit"]
    result = shell.magics_manager.registry["DeconvMagic"].results["a"]
    result.write({"bandwidth": 0.4, "penalty": None, "kernel": "sinc"})
    assert result.sources[-1] == f'%%deconv --quiet\n{BODY}\nbandwidth = 0.4\nkernel = "sinc"'
    expected = fit.refit(bandwidth=0.4, penalty=None, kernel="sinc").cdf(0.3)
    assert run(shell, result.sources[-1])["fit"].cdf(0.3) == pytest.approx(expected)


def test_a_failed_run_leaves_no_result_to_export(shell):
    run(shell, f"%%deconv mine --quiet\n{BODY}")
    assert ask("result_name", cell="a") == {"name": "mine"}
    shell.run_cell("%%deconv\ndata = absent", cell_id="a")
    with pytest.raises(LookupError, match="Run it first"):
        ask("report", cell="a")


@pytest.mark.parametrize("label", ['a"]; import os #\n', "back\\slash {x} $y", "µ", 3, pd.Timestamp("2020-01-01")])
def test_generated_cell_keeps_a_column_name_as_text(shell, label):
    shell.user_ns["odd"] = shell.user_ns["table"].rename(columns={"mass": label})
    source = ask("new_cell", frame="odd", positions=[0], noise="Normal", sds=[0.3])["source"]
    assert len(source.splitlines()) == 3
    assert list(run(shell, source.replace("fit", "fit --quiet", 1))["fit"].names) == [str(label)]


def test_lists_numeric_columns_of_pandas_and_polars_frames(shell):
    shell.user_ns.update(other=pl.DataFrame({"id": ["a"], "x": [1]}), words=pd.DataFrame({"w": ["a"]}))
    frames = {frame["name"]: [column["label"] for column in frame["columns"]] for frame in ask("frames")["frames"]}
    assert frames == {"other": ["x"], "table": ["mass", "mass again"]}


def test_terminal_ipython_prints_the_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = "%%deconv\ndata = dl.datasets.nhanes()['systolic_1']\nnoise = Normal(sd=4)"
    code = f"get_ipython().run_cell({cell!r}); print('=====', fit.summary(), sep='')"
    command = [sys.executable, "-X", "utf8", "-m", "IPython", "--ext", "deconv_lab", "-c", code]
    shown, summary = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split("=====")
    assert summary.strip() in shown
