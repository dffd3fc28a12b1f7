"""Small CSV files as people save them: each gives the clean file's fit, or a message that names the cause."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import deconv_lab as dl

TABLE = dl.datasets.nhanes()[["protein_day1", "protein_day2"]].head(300)
CLEAN = TABLE.to_csv(index=False)


def quantiles(text, **options):
    return dl.deconvolve(pd.read_csv(io.StringIO(text), **options), "replicates").ppf([0.1, 0.5, 0.9])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.replace("\n", "\n,\n", 9) + ",\n\n", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("\n", "\r\n").replace(",", ", "), {"skipinitialspace": True}),
        (CLEAN, {"dtype_backend": "numpy_nullable"}),
        (TABLE.to_csv(index=False, sep=";", decimal=","), {"sep": ";", "decimal": ","}),
    ],
    ids=["empty rows", "trailing comma", "spaces", "nullable", "semicolons"],
)
def test_the_same_fit(text, options):
    np.testing.assert_allclose(quantiles(text, **options), quantiles(CLEAN))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE.to_csv(index=False, sep=";"), {}, 'sep=";"'),
        (TABLE.dropna().add(0.001).to_csv(index=False, sep=";", decimal=","), {}, 'sep=";"'),
        (TABLE.to_csv(index=False, sep=";", decimal=","), {"sep": ";"}, 'decimal=","'),
        ("Protein survey,\n" + CLEAN, {}, "skiprows"),
        ("Protein survey\n" + CLEAN, {}, "skiprows"),
        (TABLE.to_csv(), {}, "index_col=0"),
        (TABLE.to_csv(index=False, na_rep="-"), {}, "na_values"),
    ],
    ids=["semicolons", "split at decimal commas", "decimal commas", "padded title", "title", "row numbers", "dashes"],
)
def test_the_cause_is_named(text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quantiles(text, **options)


def test_a_fit_loads_no_table_widget_or_plotting_library():
    code = (
        "import sys, deconv_lab as dl; dl.deconvolve(range(50), dl.Normal(sd=1)).cdf(3);"
        "print({'pandas', 'polars', 'dask', 'matplotlib', 'ipywidgets', 'bqplot', 'IPython'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
