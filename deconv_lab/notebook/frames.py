"""The user's pandas and polars frames: their columns, and the code that selects them."""

from collections.abc import Sequence
from typing import Any

from deconv_lab.data.bounds import LIMIT
from deconv_lab.report.code import literal

_LOOKED_AT = 10_000  # Rows of a column of text, to tell whether it holds numbers.


def is_frame(value: object) -> bool:
    """Whether a value is a pandas or polars DataFrame, told without importing either or touching the value."""
    return any(
        kind.__name__ == "DataFrame" and kind.__module__.split(".")[0] in ("pandas", "polars")
        for kind in type(value).__mro__
    )


def column_names(frame: object) -> list[str]:
    """Those of a data frame's columns that are named by text; nothing for any other value."""
    return [name for name in getattr(frame, "columns", []) if isinstance(name, str)] if is_frame(frame) else []


def describe(frame: Any, position: int) -> dict[str, Any]:
    """A column's label, whether it is mostly numbers, and one of its cells that is not. A limit is a number."""
    kind, label = frame.dtypes.iloc[position] if _is_pandas(frame) else frame.dtypes[position], frame.columns[position]
    numeric, stray = _is_numeric(kind), None
    if str(kind).lower() in ("object", "str", "string"):
        import pandas as pd

        cells = frame.iloc[:_LOOKED_AT, position] if _is_pandas(frame) else frame[:_LOOKED_AT, position]
        text = pd.Series(cells.to_list(), dtype=object).dropna().astype(str)
        others = text[pd.to_numeric(text, errors="coerce").isna()]
        strays = others[[LIMIT.fullmatch(cell) is None for cell in others]] if len(others) else others
        numeric = len(strays) < len(text) / 2
        stray = strays.iloc[0][:20] if numeric and len(strays) and len(strays) == len(others) else None
    return {"label": str(label), "numeric": numeric, "stray": stray}


def has_limits(frame: Any, position: int) -> bool:
    """Whether any cell of a column is text such as "<0.5"."""
    column = frame.iloc[:, position] if _is_pandas(frame) else frame[:, position]
    return not _is_numeric(column.dtype) and any(LIMIT.fullmatch(str(cell)) for cell in set(column.to_list()))


def select(name: str, frame: Any, positions: Sequence[int], numbers: bool = True) -> str:
    """Code for some columns. With `numbers`, text in them becomes numbers, or else missing; pandas is then `pd`."""
    labels, kinds, one = list(frame.columns), list(frame.dtypes), len(positions) == 1
    picked = [labels[position] for position in positions]
    if all(isinstance(label, str | int) and labels.count(label) == 1 for label in picked):
        code = f"{name}[{literal(picked[0] if one else picked)}]"
    else:
        code = f"{name}.iloc[:, {literal(positions[0] if one else list(positions))}]"
    if not numbers or all(_is_numeric(kinds[position]) for position in positions):
        return code
    if not _is_pandas(frame):
        return f"{code}.cast(float, strict=False)"
    return f'pd.to_numeric({code}, errors="coerce")' if one else f'{code}.apply(pd.to_numeric, errors="coerce")'


def covariates(name: str, frame: Any, positions: Sequence[int]) -> str:
    """Code for columns of numbers and of categories. Stray text must not turn a number into a category."""
    columns = {position: describe(frame, position) for position in positions}
    if all(column["stray"] is None for column in columns.values()):
        return select(name, frame, positions, numbers=False)
    entries = (f"{literal(c['label'])}: {select(name, frame, [k], c['numeric'])}" for k, c in columns.items())
    return f"{{{', '.join(entries)}}}"


def _is_pandas(frame: Any) -> bool:
    return hasattr(type(frame), "iloc")


def _is_numeric(kind: Any) -> bool:
    return bool(kind.is_numeric() if hasattr(kind, "is_numeric") else kind.kind in "iuf")
