import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deconv_lab.notebook.rewrite import rewrite
from deconv_lab.report.code import literal


@pytest.mark.parametrize(
    ("body", "changes", "expected"),
    [
        ("data = y\n", {"bandwidth": 0.5}, "data = y\nbandwidth = 0.5\n"),
        ("bandwidth = 1  # mine\ndata = y", {"bandwidth": [1.0, 2.0]}, "bandwidth = [1.0, 2.0]  # mine\ndata = y"),
        ("bandwidth = (\n    1\n)\ndata = y", {"bandwidth": 2}, "bandwidth = 2\ndata = y"),
        ("data = y\nbandwidth = [\n  1,\n]  # old\nnoise = e", {"bandwidth": None}, "data = y\nnoise = e"),
        ("data = y", {"bandwidth": None}, "data = y"),
        ('data = t["µ²"]; kernel = "x"', {"kernel": "sinc"}, 'data = t["µ²"]; kernel = "sinc"'),
        ("_h = 1\nbandwidth = _h", {"bandwidth": 2, "penalty": 3}, "_h = 1\nbandwidth = 2\npenalty = 3\n"),
    ],
)
def test_changes_only_what_it_must(body, changes, expected):
    assert rewrite(body, changes) == expected


@pytest.mark.parametrize(
    "body",
    [
        "bandwidth = 1; penalty = 2",
        "penalty = 2; bandwidth = 1",
        "bandwidth = 1\npenalty = 2 * bandwidth",
        "bandwidth, penalty = 1, 2",
        "bandwidth = penalty = 2",
        "penalty = 2\nif penalty:\n    bandwidth = 1",
        "bandwidth = 1\nbandwidth *= 3\npenalty = 2",
        "bandwidth: float = 1\npenalty = 2",
        "_note = '''\nbandwidth = 7\n'''\npenalty = 2",
    ],
)
@pytest.mark.parametrize("value", [0.25, None])
def test_other_arguments_keep_their_values(body, value):
    names = {}
    exec(rewrite(body, {"bandwidth": value}), names)
    assert (names.get("bandwidth"), names["penalty"]) == (value, 2)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.recursive(st.text() | st.floats(allow_nan=False, allow_infinity=False), st.lists, max_leaves=4))
def test_literals_read_back(value):
    assert ast.literal_eval(literal(value)) == value


def test_numpy_values_need_no_import():
    assert eval(literal([np.array([[1.5, 2]]), np.float64(3), (0, np.inf)]), {}) == [[[1.5, 2]], 3, (0, np.inf)]
