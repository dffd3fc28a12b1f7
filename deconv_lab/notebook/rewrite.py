"""The text of a `%%deconv` cell with some arguments changed, and all else as the user wrote it."""

import ast
import itertools
from collections.abc import Mapping
from typing import Any

from deconv_lab.report.code import literal


def rewrite(body: str, changes: Mapping[str, Any]) -> str:
    """The body with each changed argument assigned its new value. None takes the argument out."""
    for name, value in changes.items():
        body = _assign(body, name, value)
    return body


def _assign(body: str, name: str, value: Any) -> str:
    tree = ast.parse(body)
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]
    own = next((s for s in tree.body if isinstance(s, ast.Assign) and s.targets == uses), None)
    if own is not None and own.end_lineno is not None:
        # Nothing else mentions the name, so its statement can change where it stands. Offsets count UTF-8 bytes.
        text = body.encode()
        starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
        start, end = starts[own.lineno - 1] + own.col_offset, starts[own.end_lineno - 1] + (own.end_col_offset or 0)
        if value is not None:
            return f"{text[:start].decode()}{name} = {literal(value)}{text[end:].decode()}"
        if own.col_offset == 0 and not text[end:].lstrip(b" \t").startswith(b";"):
            return (text[:start] + text[starts[own.end_lineno] :]).decode()
    if value is not None:
        return f"{body.rstrip()}\n{name} = {literal(value)}\n"
    assigned = any(isinstance(use.ctx, ast.Store) for use in uses)
    return f"{body.rstrip()}\n{name} = None\n" if assigned else body
