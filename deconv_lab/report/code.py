"""Values as they would be typed."""

import json
from typing import Any

import numpy as np


def literal(value: Any) -> str:
    """Python source for a setting or a column's name. Text stays text, whatever it holds."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    return repr(value)
