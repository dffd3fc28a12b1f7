"""Cells such as "<0.5", which hold a limit and not a value."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import tables
from deconv_lab.data.partitions import is_lazy, is_partitioned

LIMIT = re.compile(r"\s*(?:(?P<below><=?|≤)|>=?|≥)\s*(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


def parsed(data: Any) -> tuple[Any, Any]:
    """The data with numbers in place of text, and marks of the same shape; None if there was no text.

    A mark is −1 for a reading below its limit, 1 for one above it, and otherwise 0.
    """
    if isinstance(data, Mapping) and tables.split(data) is None:
        pairs = {name: parsed(part) for name, part in data.items()}
        marks = {name: marks for name, (_, marks) in pairs.items() if marks is not None}
        return {name: numbers for name, (numbers, _) in pairs.items()}, marks or None
    if frame := tables.split(data):
        if not any(map(_has_text, frame.by_name.values())):
            return data, None
        pairs = {name: _column(column, f"Column {name!r}") for name, column in frame.by_name.items()}
        numbers, signs = (tables.Columns({name: pair[k] for name, pair in pairs.items()}) for k in (0, 1))
        return numbers, signs
    return _column(data, "data") if _has_text(data) else (data, None)


def _has_text(column: Any) -> bool:
    if isinstance(column, list | tuple):
        return any(isinstance(cell, str) for cell in np.array(column, dtype=object).flat)
    kind = getattr(column, "dtype", getattr(column, "type", ""))
    return getattr(kind, "kind", "") in ("O", "U", "T") or bool(re.search("string|categor", str(kind), re.IGNORECASE))


def _column(column: Any, label: str) -> tuple[Any, Any]:
    """The numbers and the marks, each with the column's name and index."""
    import pandas as pd

    if is_partitioned(column):
        numbers, marks = (column.map_partitions(_part, label, k, meta=(column.name, float)) for k in (0, 1))
        return numbers, marks
    if not _has_text(column):
        return column, np.zeros(len(column))
    cells = np.array(column.compute() if is_lazy(column) else column, dtype=object)
    both = np.reshape(_cells(cells.ravel(), label, cells[:1].size), (2, *cells.shape))
    if cells.ndim != 1:
        return both[0], both[1]
    index, name = tables.index_of(column), getattr(column, "name", None)
    if index is None and not name:
        return both[0], both[1]
    return pd.Series(both[0], index, name=name), pd.Series(both[1], index, name=name)


def _part(column: Any, label: str, k: int) -> Any:
    import pandas as pd

    return (
        pd.Series(_column(column, label)[k], column.index, float, column.name)
        if _has_text(column)
        else (1 - k) * column
    )


def _cells(cells: Array, label: str, width: int) -> tuple[Array, Array]:
    import pandas as pd

    codes, distinct = pd.factorize(cells)
    numbers, marks = np.append(pd.to_numeric(distinct, errors="coerce"), np.nan), np.zeros(len(distinct) + 1)
    for k in np.flatnonzero(np.isnan(numbers[:-1])):
        text = str(distinct[k])
        if match := LIMIT.fullmatch(text):
            numbers[k], marks[k] = float(match["number"]), -1 if match["below"] else 1
        elif text.strip().lower() not in ("", "nan"):
            cure = 'Write the limit itself, as in "<0.5"; or, if that marks a missing value, make it NaN.'
            raise ValueError(
                f"{label} holds {reprlib.repr(distinct[k])} at position {int((codes == k).argmax()) // width}, which "
                f"is neither a number nor a limit. {'Use a decimal point, and no comma.' if ',' in text else cure}"
            )
    return numbers[codes], marks[codes]
