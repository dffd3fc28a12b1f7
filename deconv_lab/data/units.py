"""Units of measurement: astropy's, which convert, and text such as xarray's, which can only be compared."""

from typing import Any

import numpy as np


def unit_of(values: Any) -> Any:
    """The unit of an astropy quantity or column, or of an xarray variable; otherwise None."""
    if is_xarray(values):
        return values.attrs.get("units") or None
    unit = getattr(values, "unit", None) if isinstance(values, np.ndarray) else None
    return unit if unit is not None and str(unit) else None


def is_xarray(data: Any) -> bool:
    return hasattr(type(data), "coords")


def converted(values: Any, unit: Any, target: Any, what: str) -> Any:
    """Numbers in `unit`, as numbers in `target`. Those with no unit are in the target's already."""
    if unit is None or str(unit) == str(target):
        return values
    if target is None:
        raise ValueError(f"{what} is in {unit}, but the data have no unit. Attach theirs, or pass plain numbers.")
    try:
        return unit.to(target, values)
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"{what} is in {unit}, which cannot be converted to the data's {target}.") from None


def factor(unit: Any, target: Any, what: str, power: int = 1) -> float:
    """What turns a difference in `unit`, such as an error bar, into one in `target` to some power."""
    unit, target = (getattr(each, "function_unit", each) for each in (unit, target))  # AB magnitudes differ by mag.
    if target is not None and power != 1:
        target = f"{target}{power}" if isinstance(target, str) else target**power
    return float(converted(1.0, unit, target, what))


def label(given: Any, own: Any) -> str:
    """The text for a column's unit: the user's, unless it names a unit of another size than the column's own."""
    if given is None:
        return "" if own is None else str(own)
    try:
        same = np.isclose(own.to(given), 1)
    except (AttributeError, TypeError, ValueError):  # Free text, or no unit to set it against.
        same = True
    if not same:
        raise ValueError(f"units only labels the output, and the data are in {own}: convert them to {given} first.")
    return str(given)


def has_unit(value: Any) -> bool:
    """Whether a value, or anything in a list or dict of them, has a unit."""
    if isinstance(value, dict | list | tuple):
        return any(map(has_unit, value.values() if isinstance(value, dict) else value))
    return unit_of(value) is not None


def plain(value: Any, target: Any, what: str) -> Any:
    """A value, or a list of them, as plain numbers in `target`."""
    if not has_unit(value):
        return value
    if isinstance(value, list | tuple):
        return type(value)(plain(each, target, what) for each in value)
    return np.asarray(converted(np.asarray(value), unit_of(value), target, what)).tolist()
