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
from deconv_lab.notebook import bridge, insertion
from deconv_lab.notebook.parsing import Line, parse_line
from deconv_lab.notebook.vocabulary import PARAMETERS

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


def ask(name, /, **args):
    return bridge.answer(json.dumps({"name": name, "args": args})).data


def new_cell(frame, noise, columns, name="fit", threshold=None, covariates=(), **settings):
    columns = [{"position": position, "values": values} for position, values in columns.items()]
    choice = {"name": name, "frame": frame, "columns": columns, "noise": noise, "threshold": threshold}
    return ask("new_cell", settings=settings, covariates=covariates, **choice)["source"]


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
        ("\ndata = table['mass', 'mass again']", "two pairs of brackets: table[['mass', 'mass again']]"),
        ("\ndata = table.mas", "no column 'mas': did you mean 'mass'"),
        ("\nnoise = Normal(sigma=3)", "no 'sigma': did you mean 'sd'"),
        ("\nnoise = Gaussian(sd=3)", "is called Normal"),
        ("\ndata = table['mass']\nnoise = table['mass again']", "noise = Normal(sd=table['mass again'])"),
        (f"\n{BODY}\nunits = mmHg", 'quotation marks: "mmHg"'),
        (f"\n{BODY}\ngroups = site", 'write table["site"]'),
        ("\ndata = table['mass'],\nnoise = NoNoise()", "Remove the comma"),
        ("\ndata = table['mass'], noise = NoNoise()", "a line of its own"),
        (f"\n{BODY}\nreport = 'a.html'", "--report FILE.html"),
        (f"\n{BODY}\nbandwidth = 'auto'", "leave this line out"),
        (f"\n{BODY}\nbox = [1, 2]", "a range in each of two columns"),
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


def test_a_comment_above_the_magic_gets_its_cure(shell):
    with pytest.raises(UsageError, match="must be the first line"):
        run(shell, f"# My fit\n%%deconv\n{BODY}")


@pytest.mark.parametrize("line", ["table --quiet", "--panel table", "--quiet --report mine.html"])
def test_nothing_of_the_users_is_replaced(shell, tmp_path, line):
    table, page = shell.user_ns["table"], "<!doctype html><p>My notes on deconv_lab"
    (tmp_path / "mine.html").write_text(page)
    with pytest.raises(UsageError, match="Choose another name"):
        run(shell, f"%%deconv {line}\n{BODY}")
    assert shell.user_ns["table"] is table
    assert (tmp_path / "mine.html").read_text() == page


def test_first_line():
    assert parse_line("") == Line("fit", None, False, None)
    assert parse_line(r'a --report "C:\my #1\b.html" --quiet  # why not') == Line("a", r"C:\my #1\b.html", True, None)


def test_report_flag(shell, tmp_path):
    for unit in ("kg", "stone"):  # The second run replaces the first one's fit and report.
        run(shell, f"%%deconv --quiet --report 'my report.html'\n{BODY}\nunits = {unit!r}")
    assert "stone" in (tmp_path / "my report.html").read_text(encoding="utf-8")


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


@pytest.mark.parametrize(("name", "word"), [("method", "likelihood"), ("noise", "replicates")])
def test_a_choice_is_completed_with_its_quotation_marks(shell, name, word):
    assert completions(shell, f"%%deconv\n{name} = {word[0]}")[0] == f'%%deconv\n{name} = "{word}"'


def test_completion_keeps_to_its_place(shell):
    shell.Completer.use_jedi = False
    assert completions(shell, "bandw") == []
    assert completions(shell, "%%deconv\nbandwidth = 1\nbandw") == []
    assert completions(shell, "%%deconv\n# bandw") == []


def test_the_written_cell_gives_what_is_on_screen(shell):
    body = 'data = table[["mass", "mass again"]]\nnoise = Laplace(sd=0.4)'
    panel = run(shell, f"%%deconv --panel p\n{body}\npenalty = 2  # mine")["p"]
    panel.update(bandwidth=0.4, kernel="sinc")
    panel.show(columns=[1, 0], box=[[0, -1], [1, 2]])
    box = '{"mass again": [0.0, 1.0], "mass": [-1.0, 2.0]}'
    assert panel.source == f'%%deconv --panel p\n{body}\nbandwidth = 0.4\nkernel = "sinc"\nbox = {box}'
    shown, again = repr(panel), run(shell, panel.source)["p"]
    assert "lie within" in shown
    assert (repr(again), again.changes) == (shown, {})
    again.show(threshold=[0.5, 0.5])
    assert "box" not in again.source
    again.close()


def test_a_failed_run_leaves_no_result_to_export(shell):
    run(shell, f"%%deconv mine --quiet\n{BODY}")
    assert ask("result_name", cell="a") == {"name": "mine"}
    shell.run_cell("%%deconv\ndata = absent", cell_id="a")
    with pytest.raises(LookupError, match="Run it first"):
        ask("report", cell="a")


@pytest.mark.parametrize("label", ['a"]; import os #\n', "back\\slash {x} $y", "µ", 3, pd.Timestamp("2020-01-01")])
def test_generated_cell_keeps_a_column_name_as_text(shell, label):
    shell.user_ns["odd"] = shell.user_ns["table"].rename(columns={"mass": label})
    source = new_cell("odd", "Normal", {0: [0.3]})
    assert len(source.splitlines()) == 3
    assert list(run(shell, source.replace("fit", "fit --quiet", 1))["fit"].names) == [str(label)]


def test_the_form_lists_frames_with_numbers_and_a_free_name(shell):
    other = pl.DataFrame({"id": ["a", "b", "3"], "x": ["1", "n.d.", "2"]})
    shell.user_ns.update(other=other, words=pd.DataFrame({"w": ["a"]}), fit=1)
    form = ask("form", taken=["fit_2"])
    found = {f["name"]: {c["label"]: c["stray"] for c in f["columns"] if c["numeric"]} for f in form["frames"]}
    assert found == {"other": {"x": "n.d."}, "table": {"mass": None, "mass again": None}}
    assert form["name"] == "fit_3"


@pytest.mark.parametrize("key", insertion.NOISE_KINDS)
def test_every_kind_of_noise_makes_a_cell_that_runs(shell, key):
    table, kind = shell.user_ns["table"], insertion.NOISE_KINDS[key]
    table["bar"], table["blank"], table["who"] = 0.3, (table["mass"] - table["mass again"]) / 2, table.index // 2
    values = {"number": 0.5, "numbers": ["table", 3], "sample": ["table", 4], "labels": ["table", 5]}
    columns = {j: [values[field.takes] for field in kind.fields] for j in range(kind.least)}
    if key in ("StudentT", "ExpPower"):
        columns = {0: [3 if key == "StudentT" else 1.5, 0.2]}
    if key == "long":
        table["mass"] = table["mass"].to_numpy()[::2].repeat(2) + table["blank"]
    if key in ("Binomial", "Poisson", "exposure"):
        table["mass"], table["bar"] = (2 * table["mass"]).abs().round(), 20
    if key == "cut":
        table["mass"] = table["mass"].abs() + 0.5
    if key == "below":
        table["mass"], table["who"] = table["mass"].clip(-1), table["mass"] < -1
    source = new_cell("table", key, columns)
    assert f"noise = {kind.code.partition('{')[0]}" in source
    assert run(shell, source.replace("fit", "fit --quiet", 1))["fit"].dimension == 1


@pytest.mark.parametrize("library", [pd, pl])
def test_an_inserted_cell_has_groups_weights_and_a_column_with_text(shell, library):
    text = ["n.d.", *map(str, shell.user_ns["table"]["mass"][1:])]
    shell.user_ns["lab"] = library.DataFrame({"lead": text, "sex": ["f", "m"] * 200, "w": [1.0, 2.0] * 200})
    source = new_cell("lab", "Normal", {0: [0.3]}, "lead", 0.5, groups=["lab", 1], weights=["lab", 2])
    fit = run(shell, source.replace("lead", "lead --quiet", 1))["lead"]
    assert (fit.dropped, list(fit.groups), fit.threshold, fit.n < fit.rows) == (1, ["f", "m"], [0.5], True)


@pytest.mark.parametrize("library", [pd, pl])
def test_an_inserted_cell_keeps_detection_limits(shell, library):
    text = ["<0.2" if value < 0.2 else str(value) for value in shell.user_ns["table"]["mass"]]
    shell.user_ns["lab"] = library.DataFrame({"lead": text})
    assert ask("form", taken=[])["frames"][0]["columns"][0]["numeric"]
    fit = run(shell, new_cell("lab", "Normal", {0: [0.3]}).replace("fit", "fit --quiet", 1))["fit"]
    assert (fit.rows, fit.names, fit.noise_code) == (400, ("lead",), "Censored(Normal(sd=0.3))")


def test_no_cell_is_made_that_would_fail(shell):
    shell.user_ns["table"]["empty"] = np.nan
    with pytest.raises(ValueError):
        new_cell("table", "Normal", {3: [0.3]})
    with pytest.raises(UsageError, match="holds your DataFrame"):
        new_cell("table", "Normal", {0: [0.3]}, name="table")
    with pytest.raises(ValueError, match="cannot name a variable"):
        new_cell("table", "Normal", {0: [0.3]}, name="a --report b.html")


def test_terminal_ipython_prints_the_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = "%%deconv\ndata = dl.datasets.nhanes()['systolic_1']\nnoise = Normal(sd=4)"
    code = f"get_ipython().run_cell({cell!r}); print('=====', fit.summary(), sep='')"
    command = [sys.executable, "-X", "utf8", "-m", "IPython", "--ext", "deconv_lab", "-c", code]
    shown, summary = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split("=====")
    assert summary.strip() in shown


def test_inserted_covariates_keep_numbers_with_stray_text_as_numbers(shell):
    rng = np.random.default_rng(0)
    trials = pd.DataFrame({"y": rng.normal(size=60), 'the "dose"': ["n.r.", *range(59)], "site": ["a", "b"] * 30})
    shell.user_ns["trials"] = trials
    assert 'covariates = trials["site"]' in new_cell("trials", "Normal", {0: [0.3]}, covariates=[2])
    cell = new_cell("trials", "Normal", {0: [0.3]}, covariates=[1, 2])
    fit = run(shell, cell.replace("%%deconv fit", "%%deconv fit --quiet"))["fit"]
    assert list(fit.effects.index) == ['the "dose"', "site: b"]
